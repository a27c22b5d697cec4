"""Which samples a page shows: the suspects, then the extremes, and then some from all over the store."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from prep.checking.suspects import Suspect
from prep.fields import DEPTH_MASK, Array
from prep.store.tables import numbers

MASK_SHARE = f"{DEPTH_MASK.name}_share"
_COUNTS = ("depth", "valid", "sky", "clipped", DEPTH_MASK.name)
COLUMNS = ("id", "status", "sky_agreement", "pose_wrong", *(f"{name}_pixels" for name in _COUNTS))
_MOSTLY = 0.9


def shares(table: pa.Table) -> dict[str, Array]:
    """The manifest's counts of pixels as shares, which are NaN for a sample that has no such count.

    Sky is no fault, so valid pixels are a share of those outside it. Clipped and masked ones are a share of the valid.
    """
    pixels, valid, sky, clipped, kept = (numbers(table, f"{name}_pixels") for name in _COUNTS)
    sky, known = np.nan_to_num(sky), np.maximum(valid, 1)
    found = {"valid_share": valid / np.maximum(pixels - sky, 1), "sky_share": sky / pixels}
    return found | {"clipped_share": clipped / known, MASK_SHARE: kept / known}


def warnings(written: pa.Table, checked: list[Suspect]) -> dict[str, list[str]]:
    """What is wrong with each sample that has a fault, with the likeliest suspects first.

    `written` is the manifest's table of the written samples, and `checked` has the suspects of `prep check`.
    """
    found = defaultdict[str, list[str]](list)
    for each in checked:
        found[each.id].append(f"Suspect, {each.kind} ({each.score:.2f}): {each.evidence}")
    faults = {
        "No pixel has valid depth": numbers(written, "valid_pixels") == 0,
        "Nearly all of its depth is clipped": shares(written)["clipped_share"] >= _MOSTLY,
        "Its mask is empty, as the photo does not bear out the depth's pose": numbers(written, "pose_wrong") == 1,
    }
    for fault, rows in faults.items():
        for id in written["id"].filter(rows).to_pylist():
            found[id].append(fault)
    return dict(found)


def samples_to_show(written: pa.Table, warned: list[str], each: int, ordinary: int) -> dict[str, list[str]]:
    """Ids, with notes on them: some of the `warned`, `each` of every extreme, and some `ordinary` ones."""
    cards = defaultdict[str, list[str]](list, {id: [] for id in warned[: 3 * each**2]})
    found = shares(written)
    rankings = (
        ("Among the fewest valid pixels: {:.1%} of those outside the sky", found["valid_share"], 1),
        ("Among the most clipped: {:.1%} of the valid pixels", found["clipped_share"], -1),
        ("Among the smallest masks: {:.1%} of the valid pixels", found[MASK_SHARE], 1),
        ("Among the lowest skyline agreements: {:.0%}", numbers(written, "sky_agreement"), 1),
    )
    for note, values, sign in rankings:
        order = np.argsort(sign * values, kind="stable")[: np.count_nonzero(values == values)]
        for row in order[:each].tolist():
            if abs(values[row] - values[order[len(order) // 2]]) >= 0.005 and row in order[: len(order) // 2]:
                cards[written["id"][row].as_py()].append(note.format(values[row]))
    spread = np.linspace(0, len(written) - 1, min(ordinary, len(written))).astype(int)
    return dict(cards) | {id: cards[id] for id in written["id"].take(spread).to_pylist()}
