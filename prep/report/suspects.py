"""Which samples a page shows: the suspects, then the extremes, and then some from all over the store."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from prep.checking.suspects import Suspect
from prep.fields import DEPTH_MASK, Array
from prep.store.tables import column

MASK_SHARE = f"{DEPTH_MASK.name}_share"
_COUNTS = ("depth", "valid", "sky", "clipped", DEPTH_MASK.name)
COLUMNS = ("id", "status", "sky_agreement", "pose_wrong", *(f"{name}_pixels" for name in _COUNTS))
_MOSTLY = 0.9


class Remarks(NamedTuple):
    """Why a sample is shown. Only `warnings` say that something is wrong with it."""

    warnings: list[str]
    notes: list[str]


def _values(table: pa.Table, name: str) -> Array:
    return np.asarray(column(table, name).cast(pa.float64()).to_numpy(), float)


def shares(table: pa.Table) -> dict[str, Array]:
    """The manifest's counts of pixels as shares, which are NaN for a sample that has no such count.

    Sky is no fault, so valid pixels are a share of those outside it. Clipped and masked ones are a share of the valid.
    """
    pixels, valid, sky, clipped, kept = (_values(table, f"{name}_pixels") for name in _COUNTS)
    sky, known = np.nan_to_num(sky), np.maximum(valid, 1)
    found = {"valid_share": valid / np.maximum(pixels - sky, 1), "sky_share": sky / pixels}
    return found | {"clipped_share": clipped / known, MASK_SHARE: kept / known}


def faults(table: pa.Table) -> dict[str, Array]:
    """What the manifest alone shows to be wrong, with the rows that it is true of."""
    return {
        "No pixel has valid depth": _values(table, "valid_pixels") == 0,
        "Nearly all of its depth is clipped": shares(table)["clipped_share"] >= _MOSTLY,
        "Its mask is empty, as the photo does not bear out the depth's pose": _values(table, "pose_wrong") == 1,
    }


def warning(suspect: Suspect) -> str:
    return f"Suspect, {suspect.kind} ({suspect.score:.2f}): {suspect.evidence}"


def samples_to_show(written: pa.Table, checked: list[Suspect], each: int, ordinary: int) -> dict[str, Remarks]:
    """Ids, with the reasons for showing each.

    `written` is the manifest's table of the written samples, and `checked` has the suspects of `prep check`.
    """
    cards = defaultdict[str, Remarks](lambda: Remarks([], []))
    for suspect in checked[: 3 * each**2]:
        cards[suspect.id].warnings.append(warning(suspect))
    for fault, rows in faults(written).items():
        for row in np.flatnonzero(rows)[:each].tolist():
            cards[written["id"][row].as_py()].warnings.append(fault)
    found = shares(written)
    rankings = (
        ("Among the fewest valid pixels: {:.1%} of those outside the sky", found["valid_share"], 1),
        ("Among the most clipped: {:.1%} of the valid pixels", found["clipped_share"], -1),
        ("Among the smallest masks: {:.1%} of the valid pixels", found[MASK_SHARE], 1),
        ("Among the lowest skyline agreements: {:.0%}", _values(written, "sky_agreement"), 1),
    )
    for note, values, sign in rankings:
        order = np.argsort(sign * values, kind="stable")[: np.count_nonzero(values == values)]
        for row in order[:each].tolist():
            if abs(values[row] - values[order[len(order) // 2]]) >= 0.005 and row in order[: len(order) // 2]:
                cards[written["id"][row].as_py()].notes.append(note.format(values[row]))
    spread = np.linspace(0, len(written) - 1, min(ordinary, len(written))).astype(int)
    return dict(cards) | {id: cards[id] for id in written["id"].take(spread).to_pylist()}
