"""The samples that are most likely to be wrong.

Each kind has a degree, which is 1 where a sample becomes suspect. Its score is degree / (1 + degree).
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep import units
from prep.checking import copies, edges, measures
from prep.fields import DEPTH_MASK, Array
from prep.store.tables import column

COLUMNS = ("depth_pixels", "valid_pixels", "sky_pixels", f"{DEPTH_MASK.name}_pixels", "nearest", "median", "farthest")
"""Those of the manifest that tell something of every sample, with no pixel read."""
_CERTAIN, _NEIGHBOURS = 49.0, (-4, -3, -2, -1, 1, 2, 3, 4)


class Suspect(NamedTuple):
    """One sample that may be wrong. `score` runs from 0.5, for barely suspect, to 1."""

    id: str
    kind: str
    score: float
    evidence: str


def _score(degree: float) -> float:
    return round(1 - 1 / (1 + min(degree, _CERTAIN)), 3)


def _medians(rows: Array) -> Array:
    counts, ordered = np.count_nonzero(rows == rows, axis=1), np.sort(rows, axis=1)
    return np.asarray(
        ordered[np.arange(len(rows)), np.maximum(counts - 1, 0) // 2] / 2
        + ordered[np.arange(len(rows)), counts // 2] / 2
    )


def _usual(values: Array, scenes: Array, across_scenes: bool = True) -> tuple[Array, Array]:
    """The median of each sample's neighbours in its scene, and their spread. Without three, it is the whole store's."""
    held = np.flatnonzero(values == values)
    usual, spread = np.full(len(values), np.nan), np.full(len(values), np.nan)
    if across_scenes and len(held) > 2:
        usual[:] = np.median(values[held])
        spread[:] = np.median(np.abs(values[held] - usual[0]))
    for block in np.array_split(np.arange(len(held)), len(held) // 50_000 + 1):
        places = block[:, None] + _NEIGHBOURS
        others = held[places.clip(0, len(held) - 1)]
        there = (places >= 0) & (places < len(held)) & (scenes[others] == scenes[held[block], None])
        enough = there.sum(axis=1) >= (3 if across_scenes else 2)
        near, own = np.where(there, values[others], np.nan)[enough], held[block][enough]
        usual[own] = _medians(near)
        spread[own] = _medians(np.abs(near - usual[own, None]))
    return usual, spread


def _degrees(table: pa.Table, metric: bool) -> Iterator[tuple[str, Array, Callable[[int], str]]]:
    """Each kind with every sample's degree, or NaN, and a function that words a sample's evidence."""
    scenes = pc.dictionary_encode(table["scene"].combine_chunks()).indices.to_numpy()

    def values(name: str) -> Array:
        return np.asarray(column(table, name).to_numpy(), float)

    contrast = values("contrast")
    yield (
        "blank",
        np.where(contrast < measures.BLANK, _CERTAIN, 0),
        lambda n: f"{contrast[n]:.0f} grey levels in the photo",
    )

    known = np.fmin(values("valid_pixels"), values(f"{DEPTH_MASK.name}_pixels"))
    known = (known / np.maximum(values("depth_pixels") - np.nan_to_num(values("sky_pixels")), 1)).clip(0, 1)
    usually = _usual(known, scenes)[0]
    degree = np.where(known == 0, _CERTAIN, np.sqrt(usually / known) / 2)
    yield "empty", degree, lambda n: f"{known[n]:.1%} of the pixels outside the sky have usable depth"

    sharpness = np.log(values("sharpness"))
    usual, spread = _usual(sharpness, scenes)
    duller = usual - sharpness
    yield (
        "blurred",
        duller / np.maximum(math.log(1.5), 3 * spread),
        lambda n: f"{np.exp(-duller[n]):.0%} of the usual sharpness",
    )

    fit, turned, shifted, shift = map(values, ("fit", "turned_fit", "shifted_fit", "shift"))
    better = np.maximum(1.5 * fit, 6)
    yield "misaligned", (turned / better) ** 4, lambda n: f"depth looks {table['turn'][n].as_py()}"
    degree = np.minimum(shifted / (better + 2), shift / (3 * edges.SLACK))
    yield "misaligned", degree, lambda n: "depth looks shifted against the photo"
    expected = _usual(fit, scenes)[0]
    degree = np.where(expected > edges.BEYOND_CHANCE - 2, np.sqrt(expected / np.maximum(fit, 3) / 2.5).clip(0, 1.5), 0)
    yield (
        "misaligned",
        degree,
        lambda n: f"edges fit by {fit[n]:.1f} standard deviations, and usually by {expected[n]:.0f}",
    )

    median = np.log(values("median"))
    level, scatter = _usual(median, scenes, metric)
    degree = np.abs(median - level) / np.maximum(math.log(1.5), 5 * scatter)
    yield "scale", degree, lambda n: f"median depth is {np.exp(median[n] - level[n]):.3g} times the usual"

    nearest, low, high, farthest = map(values, ("nearest", "low", "high", "farthest"))

    def span(first: Array, second: Array, n: int) -> str:
        return " to ".join(units.distance(each[n], metric) for each in (first, second))

    degree = np.log(np.fmax(farthest / high, low / nearest)).clip(0, 7) / math.log(10)
    yield "outlier", degree, lambda n: f"depth spans {span(nearest, farthest, n)}, but nearly all {span(low, high, n)}"


def within(table: pa.Table, metric: bool) -> list[Suspect]:
    """The suspects among samples `in_sequence`, from their `COLUMNS` and their measures. Each has its worst kind."""
    found: dict[int, Suspect] = {}
    with np.errstate(all="ignore"):
        for kind, degrees, evidence in _degrees(table, metric):
            for n in np.flatnonzero(degrees >= 1).tolist():
                if n not in found or _score(degrees[n]) > found[n].score:
                    found[n] = Suspect(table["id"][n].as_py(), kind, _score(float(degrees[n])), evidence(n))
    return list(found.values())


def duplicates(tables: Mapping[str, pa.Table]) -> Iterator[tuple[str, Suspect]]:
    """Each store with each of its held-out samples whose photo is a copy of a training one, in any of the stores."""
    parts = (
        t.select(["id", "split", "fingerprint"]).append_column("store", pa.repeat(n, len(t)))
        for n, t in enumerate(tables.values())
    )
    both, places = pa.concat_tables(parts).drop_null(), list(tables)
    train, held_out = (both.filter(test(both["split"], "train")) for test in (pc.equal, pc.not_equal))
    prints = (
        np.frombuffer(b"".join(each["fingerprint"].to_pylist()), np.uint64).reshape(-1, 4) for each in (train, held_out)
    )
    originals, apart = copies.nearest(*prints)
    found = np.flatnonzero(originals >= 0)
    rows = (table.take(some).to_pylist() for table, some in ((held_out, found), (train, originals[found])))
    for copy, original, bits in zip(*rows, apart[found].tolist(), strict=True):
        where = f" of {units.path(places[original['store']])}" * (original["store"] != copy["store"])
        evidence = f"this {copy['split']} photo is the train photo {original['id']}{where}"
        yield places[copy["store"]], Suspect(copy["id"], "duplicate", round(1 - bits / 100, 3), evidence)
