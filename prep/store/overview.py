"""`prep show`: what a store holds, in a few lines."""

from collections.abc import Iterator, Mapping
from typing import Any

from prep import units
from prep.manifest.record import Manifest
from prep.schema import summary
from prep.store import inventory
from prep.store.folder import Folder

_CURVES = {
    "none": "d itself",
    "linear": "(d - near) / (far - near)",
    "log": "log(1 + d - near) / log(1 + far - near)",
    "zbuffer": "far (d - near) / (d (far - near))",
}


def _depth(found: Mapping[str, Any]) -> Iterator[str]:
    depth, measured = found["depth"], found["depth_statistics"]
    if not depth or not measured:
        return
    metric = depth["unit"] == "metres"
    kind = "z-depth" if depth["kind"] == "z" else "distance along the ray"
    bounds = f", with d clipped to near {depth['near']:g} and far {depth['far']:g}" if depth["far"] else ""
    yield f"Depth: d is {kind}, {'in metres' if metric else 'relative, in a unit of each scene'}"
    yield f"  stored as {_CURVES[depth['curve']]}{bounds}"
    if "farthest" in measured:
        low, middle, high = (units.distance(measured[key], metric) for key in ("nearest", "median", "farthest"))
        yield f"  from {low} to {high}, median {middle}"
    yield "  pixels: " + ", ".join(f"{measured[f'{kind}_share']:.1%} {kind}" for kind in ("valid", "sky", "clipped"))


def lines(location: str, folder: Folder) -> Iterator[str]:
    found, files = Manifest.in_store(folder, lambda _: False).summary, inventory.read(folder)
    recipe, size = found["recipe"]["name"], sum(file.size for file in files.values())
    yield f"{units.path(location)}: {recipe}, {units.samples(found['samples'])} ({summary.splits(found['splits'])})"
    yield f"{units.size(size)} in {len(files):,} files, digest {found['digest'][:12]}"
    options = {**found["options"], "limit": found["limit"]}
    if listed := ", ".join(
        f"{name} {units.value(value)}" for name, value in options.items() if value not in (None, "")
    ):
        yield f"Options: {listed}"
    yield f"Splits: {found['splits_from']}"
    yield from summary.fields(found)
    yield from _depth(found)
    yield from summary.masks(found)
    if waiting := summary.unmasked(found):
        yield f"No terrain mask yet on {units.samples(waiting)}: run prep masks {units.path(location)}"
    yield from summary.not_written(found)
    yield from summary.remarks(found)


def text(location: str, folder: Folder) -> str:
    return units.printable("\n".join(lines(location, folder)))
