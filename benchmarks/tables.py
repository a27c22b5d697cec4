"""Results as Markdown tables. A ratio above 1 means that prep is faster."""

from collections.abc import Iterator, Mapping
from statistics import geometric_mean
from typing import Any

NAMES = {
    "files": "PNG+npy",
    "hdf5": "HDF5",
    "zarr": "Zarr",
    "litdata": "LitData",
    "webdataset": "WebDataset",
    "raw": "originals",
}
_WRITERS, _READERS = ("files", "hdf5", "zarr", "litdata"), ("raw", "hdf5", "zarr", "webdataset", "litdata")


def _table(*heads: object) -> str:
    return f"\n{_row(*heads)}\n|{'---|' * len(heads)}"


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def _lead(seconds: Mapping[str, float], rivals: tuple[str, ...] = _WRITERS) -> float:
    return min(seconds[name] for name in rivals if name in seconds) / seconds["prep"]


def conversion(results: Mapping[str, Any]) -> Iterator[str]:
    rivals = (NAMES[name] for name in _WRITERS)
    yield _table(
        "recipe", "samples", "prep, s", *rivals, "fastest", "of the limit", "small input", "size", "rerun", "worker"
    )
    for recipe, result in results.items():
        large = result["large"]
        seconds, ours = large["seconds"], large["seconds"]["prep"]
        yield _row(
            recipe,
            f"{large['count']:,}",
            f"{ours:.1f}",
            *(f"{seconds[name] / ours:.1f}" for name in _WRITERS),
            f"**{_lead(seconds):.2f}**",
            f"{seconds['decode'] / ours:.0%}",
            f"{_lead(result['small']['seconds']):.2f}",
            f"{large['bytes']['prep'] / large['bytes']['raw']:.2f}",
            f"{result['rerun'] / ours:.0%}",
            f"{large['worker_memory'] / 1e6:.0f} MB",
        )
    means = [
        geometric_mean(_lead(result["large"]["seconds"], rivals) for result in results.values())
        for rivals in (_WRITERS, _WRITERS[1:])
    ]
    yield f"\nGeometric mean over the fastest rival: {means[0]:.2f}. Without the uncompressed `.npy`: {means[1]:.2f}."


def reading(results: Mapping[str, Any]) -> Iterator[str]:
    yield _table("recipe", "read", "prep, per s", "`prep.training`", "MB", *map(NAMES.get, _READERS), "no loader")
    for recipe, result in results.items():
        sizes = result["bytes"]
        for kind in dict.fromkeys(key.partition(",")[0] for key in result["rates"]):
            both = [result["rates"][f"{kind}, {cache}"] for cache in ("warm", "cold")]
            ours = (" / ".join(f"{rates[name]:,.0f}" for rates in both) for name in ("prep", "prep.training"))
            theirs = (
                " / ".join(f"{rates['prep'] / rates[name]:.1f}" for rates in both)
                + f" ({sizes[name] / sizes['prep']:.2f})"
                for name in _READERS
            )
            direct = f"{result['direct']['prep'] / result['direct']['raw']:.1f}" if kind == "whole" else ""
            yield _row(recipe, kind, *ours, f"{sizes['prep'] / 1e6:,.0f}", *theirs, direct)


def lines(results: Mapping[str, Any]) -> Iterator[str]:
    if recipes := results.get("recipes"):
        yield from conversion(recipes)
        yield from reading(recipes)
    if parts := results.get("commands"):
        yield _table("what", "figure")
        yield from (_row(*figure) for figures in parts.values() for figure in figures)
