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


def _lead(duel: Mapping[str, Any]) -> float:
    return float(duel["seconds"][duel["rival"]] / duel["seconds"]["prep"])


def headline(results: Mapping[str, Any]) -> Iterator[str]:
    yield _table("recipe", "samples", "prep", "fastest rival", "prep is faster by")
    for recipe, result in results.items():
        duel = result["duel"]
        ours, theirs = (f"{duel['seconds'][name]:.0f} s" for name in ("prep", duel["rival"]))
        yield _row(recipe, f"{duel['count']:,}", ours, f"{theirs}, {NAMES[duel['rival']]}", f"{_lead(duel):.2f}x")
    mean = geometric_mean(_lead(result["duel"]) for result in results.values())
    yield _row("**geometric mean**", "", "", "", f"**{mean:.2f}x**")


def conversion(results: Mapping[str, Any]) -> Iterator[str]:
    yield _table("recipe", "same decoders", "of the limit", "small input", "rerun", "size", "worker")
    for recipe, result in results.items():
        duel, small = result["duel"], dict(result["small"])
        seconds, ours, quick = duel["seconds"], duel["seconds"]["prep"], small.pop("prep")
        limit = max("decode", "write", key=seconds.get)
        yield _row(
            recipe,
            f"{seconds['same decoders'] / ours:.1f}x",
            f"{seconds[limit] / ours:.0%} ({limit})",
            f"{min(small.values()) / quick:.2f}x ({quick:.1f} s)",
            f"{seconds['rerun'] / ours:.1%}",
            f"{duel['bytes']['prep'] / duel['bytes']['raw']:.2f}",
            f"{duel['worker_memory'] / 1e6:.0f} MB",
        )
    yield _table("recipe", "samples", *map(NAMES.get, _WRITERS))
    for recipe, result in results.items():
        heats = result["heats"]
        yield _row(recipe, f"{heats['count']:,}", *(f"{1000 * heats['each'][name]:.1f}" for name in _WRITERS))


def reading(results: Mapping[str, Any]) -> Iterator[str]:
    yield _table("recipe", "read", "prep, per s", "`prep.training`", "MB", *map(NAMES.get, _READERS), "no loader")
    for recipe, result in ((recipe, each["reading"]) for recipe, each in results.items()):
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
        yield from headline(recipes)
        yield from conversion(recipes)
        yield from reading(recipes)
    if parts := results.get("commands"):
        yield _table("what", "figure")
        yield from (_row(*figure) for figures in parts.values() for figure in figures)
