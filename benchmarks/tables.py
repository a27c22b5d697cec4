"""Results as Markdown tables. A ratio above 1 means that prep is faster."""

from collections import defaultdict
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
        rival = NAMES[duel["rival"]] + " (no other ran)" * ("heats" not in result)
        yield _row(recipe, f"{duel['count']:,}", ours, f"{theirs}, {rival}", f"{_lead(duel):.2f}x")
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


def heats(results: Mapping[str, Any]) -> Iterator[str]:
    yield _table("recipe", "samples", *map(NAMES.get, _WRITERS))
    for recipe, heat in ((recipe, each["heats"]) for recipe, each in results.items()):
        yield _row(recipe, f"{heat['count']:,}", *(f"{1000 * heat['each'][name]:.1f}" for name in _WRITERS))


def reading(results: Mapping[str, Any]) -> Iterator[str]:
    heads = "`Loader`, per s", "cold", "`DataLoader`", "busy", "originals, `DataLoader`"
    yield _table("recipe", "read", *heads, *map(NAMES.get, _READERS), "best rival", "cold")
    leads = defaultdict[str, list[float]](list)
    for recipe, result in ((recipe, each["reading"]) for recipe, each in results.items()):
        for kind, rates in (each for each in result.items() if each[0] != "bytes"):
            ours, best = rates["loader"], {name: max(rates[name].values()) for name in _READERS}
            own = [f"{rates[name]:,.0f}" for name in ("loader", "cold", "prep")]
            own.append(" / ".join(f"{rate:,.0f}" for rate in rates["busy"]))
            files = max(rates["raw"]["bytes"], rates["raw"]["floats"])
            leads[kind].append(ours / max(best.values()))
            ratios = [ours / files, *(ours / rate for rate in best.values()), leads[kind][-1]]
            ratios.append(rates["cold"] / rates["rival cold"])
            yield _row(recipe, kind, *own, *(f"{ratio:.1f}" for ratio in ratios))
    for kind, some in leads.items():
        yield _row(
            "**geometric mean**", kind, *[""] * (len(heads) + len(_READERS)), f"**{geometric_mean(some):.2f}**", ""
        )


def sizes(results: Mapping[str, Any]) -> Iterator[str]:
    yield _table("recipe", "prep, MB", *map(NAMES.get, _READERS))
    for recipe, held in ((recipe, each["reading"]["bytes"]) for recipe, each in results.items()):
        yield _row(recipe, f"{held['prep'] / 1e6:,.0f}", *(f"{held[name] / held['prep']:.2f}" for name in _READERS))


def lines(results: Mapping[str, Any]) -> Iterator[str]:
    if recipes := results.get("recipes"):
        yield from headline(recipes)
        yield from conversion(recipes)
        with_all = {recipe: each for recipe, each in recipes.items() if "heats" in each}
        for table in (heats, reading, sizes):
            yield from table(with_all)
    if parts := results.get("commands"):
        yield _table("what", "figure")
        yield from (_row(*figure) for figures in parts.values() for figure in figures)
