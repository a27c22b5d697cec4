"""The samples that are most likely to be wrong.

Each kind has a degree, which is 1 where a sample becomes suspect. Its score is degree / (1 + degree).
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep import units
from prep.checking import copies, edges, measures
from prep.checking.views import medians
from prep.fields import DEPTH_MASK, Array
from prep.places import SPLITS
from prep.store.tables import numbers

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
        usual[own] = medians(near)
        apart: Array = near - usual[own, None]
        spread[own] = medians(abs(apart))
    return usual, spread


def _spikes(values: Array, scenes: Array) -> tuple[Array, Array]:
    """How far each value stands above or below both of the two beside it, and the usual step there."""
    held, spikes, steps = np.flatnonzero(values == values), np.zeros(len(values)), np.full(len(values), np.nan)
    same_scene: Array = scenes[held[1:]] == scenes[held[:-1]]
    within = np.where(same_scene, np.diff(values[held]), np.nan)
    up, down, steps[held[1:]] = within[:-1], -within[1:], np.abs(within)
    spikes[held[1:-1]] = np.where(up * down > 0, np.where(np.abs(up) < np.abs(down), up, down), 0)
    return spikes, _usual(steps, scenes)[0]


def _degrees(table: pa.Table, metric: bool) -> Iterator[tuple[str, Array, Callable[[int], str]]]:
    """Each kind with every sample's degree, or NaN, and a function that words a sample's evidence."""
    scenes = pc.dictionary_encode(table["scene"].combine_chunks()).indices.to_numpy()
    values = partial(numbers, table)

    contrast = values("contrast")
    yield (
        "blank",
        np.where(contrast < measures.BLANK, _CERTAIN, 0),
        lambda n: f"{contrast[n]:.0f} grey levels in the photo",
    )

    known = np.fmin(values("valid_pixels"), values(f"{DEPTH_MASK.name}_pixels"))
    ground: Array = values("depth_pixels") - np.nan_to_num(values("sky_pixels"))
    known = (known / ground.clip(min=1)).clip(0, 1)
    usually = _usual(known, scenes)[0]
    degree = np.where(known == 0, _CERTAIN, np.sqrt(usually / known) / 2)
    yield "empty", degree, lambda n: f"{known[n]:.1%} of the pixels outside the sky have usable depth"

    sharpness = np.log(values("sharpness"))
    usual, spread = _usual(sharpness, scenes)
    duller = usual - sharpness
    degree = duller / (3 * spread).clip(min=math.log(1.5))
    yield "blurred", degree, lambda n: f"{math.exp(-duller[n]):.0%} of the usual sharpness"

    fit, turned, shifted, shift = map(values, ("fit", "turned_fit", "shifted_fit", "shift"))
    better = np.maximum(1.5 * fit, 6)
    yield "misaligned", (turned / better) ** 4, lambda n: f"depth looks {table['turn'][n].as_py()}"
    gain: Array = shifted / (better + 2)
    degree = np.minimum(gain, shift / (3 * edges.SLACK))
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
    spike, step = _spikes(median, scenes)  # for a camera that moves, and so spreads its neighbours
    degree = np.abs(spike) / np.maximum(math.log(1.5), 4 * step)
    yield "scale", degree, lambda n: f"median depth is {np.exp(spike[n]):.3g} times that before and after it"

    nearest, low, high, farthest = map(values, ("nearest", "low", "high", "farthest"))

    def span(first: Array, second: Array, n: int) -> str:
        return " to ".join(units.distance(each[n], metric) for each in (first, second))

    degree = np.log(np.fmax(farthest / high, low / nearest)).clip(0, 7) / math.log(10)
    yield "outlier", degree, lambda n: f"depth spans {span(nearest, farthest, n)}, but nearly all {span(low, high, n)}"


def _within(table: pa.Table, metric: bool) -> list[Suspect]:
    """The suspects among samples `in_sequence`, from their `COLUMNS` and their measures. Each has its worst kind."""
    found: dict[int, Suspect] = {}
    with np.errstate(all="ignore"):
        for kind, degrees, evidence in _degrees(table, metric):
            for n in np.flatnonzero(degrees >= 1).tolist():
                if n not in found or _score(degrees[n]) > found[n].score:
                    found[n] = Suspect(table["id"][n].as_py(), kind, _score(float(degrees[n])), evidence(n))
    return list(found.values())


def _duplicates(tables: Mapping[str, pa.Table]) -> Iterator[tuple[str, Suspect]]:
    """Each photo that is a copy of one in a less held-out split of any of the stores, with its own store."""
    parts = (
        t.select(["id", "split", "fingerprint"]).append_column("store", pa.repeat(n, len(t)))
        for n, t in enumerate(tables.values())
    )
    both, places = pa.concat_tables(parts).drop_null(), list(tables)
    for rank in range(1, len(SPLITS)):
        sides = [both.filter(pc.is_in(both["split"], pa.array(some))) for some in (SPLITS[:rank], [SPLITS[rank]])]
        prints = (np.frombuffer(b"".join(side["fingerprint"].to_pylist()), np.uint64).reshape(-1, 4) for side in sides)
        originals, apart = copies.nearest(*prints)
        found = np.flatnonzero(originals >= 0)
        rows = (side.take(some).to_pylist() for side, some in zip(sides, (originals[found], found), strict=True))
        for original, copy, bits in zip(*rows, apart[found].tolist(), strict=True):
            where = f" of {units.path(places[original['store']])}" * (original["store"] != copy["store"])
            evidence = f"this {copy['split']} photo is the {original['split']} photo {original['id']}{where}"
            yield places[copy["store"]], Suspect(copy["id"], "duplicate", round(1 - bits / 100, 3), evidence)


def among(tables: Mapping[str, pa.Table], metric: Collection[str]) -> dict[str, list[Suspect]]:
    """The suspects of each store, the likeliest first. `metric` names the stores whose scenes share one unit."""
    found = {place: _within(table, place in metric) for place, table in tables.items()}
    for place, duplicate in _duplicates(tables):
        found[place].append(duplicate)
    return {place: sorted(some, key=lambda each: (-each.score, each.id)) for place, some in found.items()}
