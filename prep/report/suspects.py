"""Which samples a page shows: first those most likely to be wrong, then some from all over the store."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from prep.checking.suspects import Suspect
from prep.fields import Array
from prep.store.tables import column

COLUMNS = ("id", "status", "depth_pixels", "valid_pixels", "sky_pixels", "clipped_pixels", "sky_agreement")


def samples_to_show(written: pa.Table, checked: list[Suspect], each: int, ordinary: int) -> dict[str, str]:
    """Ids, with the reason for showing each.

    `written` is the manifest's table of the written samples, and `checked` has the suspects of `prep check`.
    """

    def values(name: str) -> Array:
        return np.asarray(column(written, name).to_numpy(), float)

    # Sky is no fault, so it counts neither way.
    ground = np.maximum(values("depth_pixels") - np.nan_to_num(values("sky_pixels")), 1)
    valid, clipped = values("valid_pixels") / ground, values("clipped_pixels") / ground
    skyline = values("sky_agreement")
    rankings = (
        ("Least valid pixels: {:.1%} outside the sky", valid, 1 - valid),
        ("Most clipped: {:.1%} outside the sky", clipped, clipped),
        ("Worst skyline agreement: {:.0%}", skyline, 1 - skyline),
    )
    reasons: dict[int, list[str]] = {}
    for reason, shown, badness in rankings:
        for row in np.argsort(-badness, kind="stable")[:each].tolist():
            if badness[row] > 0:
                reasons.setdefault(row, []).append(reason.format(shown[row]))
    others = np.setdiff1d(np.arange(len(written)), list(reasons))
    spread = others[np.linspace(0, len(others) - 1, min(ordinary, len(others))).astype(int)]
    cards = defaultdict[str, list[str]](list)
    for suspect in checked[: 3 * each**2]:
        cards[suspect.id].append(f"Suspect, {suspect.kind} ({suspect.score:.2f}): {suspect.evidence}")
    for row in [*reasons, *spread.tolist()]:
        cards[written["id"][row].as_py()] += reasons.get(row, [])
    return {id: ". ".join(why) for id, why in cards.items()}
