"""`prep show`: what a store holds, in a few lines."""

from collections.abc import Callable, Iterator

from prep import units
from prep.schema import summary
from prep.schema.manifest import DepthStatistics, Summary
from prep.store import inventory, metadata
from prep.store.folder import Folder

type Median = Callable[[DepthStatistics], tuple[float, bool]]
"""Gives the median of all depth pixels, and whether it is exact."""
_CURVES = {
    "none": "d itself",
    "linear": "(d - near) / (far - near)",
    "log": "log(1 + d - near) / log(1 + far - near)",
    "zbuffer": "far (d - near) / (d (far - near))",
}


def _depth(found: Summary, median: Median) -> Iterator[str]:
    depth, measured = found.depth, found.depth_statistics
    if not depth or not measured:
        return
    metric = depth.unit == "metres"
    kind = "z-depth" if depth.kind == "z" else "distance along the ray"
    bounds = f", with d clipped to near {depth.near:g} and far {depth.far:g}" if depth.far else ""
    yield f"Depth: d is {kind}, {'in metres' if metric else 'relative, in a unit of each scene'}"
    yield f"  stored as {_CURVES[depth.curve]}{bounds}"
    if measured.farthest is not None:
        value, is_exact = median(measured)
        low, high, middle = (units.distance(each or 0, metric) for each in (measured.nearest, measured.farthest, value))
        yield f"  from {low} to {high}, median {'' if is_exact else 'about '}{middle}"
    shares = measured.valid_share, measured.sky_share, measured.clipped_share
    yield "  pixels: {:.1%} valid, {:.1%} sky, {:.1%} clipped".format(*shares)


def lines(location: str, folder: Folder, median: Median) -> Iterator[str]:
    found, files, place = metadata.read_summary(folder), inventory.read(folder), units.path(location)
    yield f"{place}: {found.recipe.name}, {units.samples(found.samples)} ({summary.splits(found.splits)})"
    yield f"{units.size(sum(file.size for file in files.values()))} in {len(files):,} files, digest {found.digest[:12]}"
    given = {name: value for name, value in (found.options | {"limit": found.limit}).items() if value not in (None, "")}
    if given:
        yield "Options: " + ", ".join(f"{name} {units.value(value)}" for name, value in given.items())
    yield f"Splits: {found.splits_from}"
    yield from summary.fields(found)
    yield from _depth(found, median)
    yield from summary.derived(found)
    if waiting := summary.unmasked(found):
        yield f"No {found.depth_mask} mask yet on {units.samples(waiting)}: run prep masks {place}"
    yield from summary.not_written(found)
    yield from summary.remarks(found)
