"""From the network's classes to the one score that a mask needs, with outlines that follow the photo."""

from collections.abc import Collection, Sequence

import cv2
import numpy as np

from prep.fields import Array
from prep.geometry import resample

SIDE = 512
"""The longer side of the grid on which lengths in pixels are given. It spans about one radian."""
DISTANT = 500.0  # metres: nearer water is streams and ponds, which an elevation model does not resolve
HAZY = 20_000.0  # metres: a range beyond this may be lost in haze
SURFACES = ("mountain", "snow", "ground", "water", "road")
# What it costs to keep a class by mistake; 1 for those not named. The depth of a hiker or a hut is far off, that of a
# road or a pond is nearly right, and a distant slope that may be forest is only a tree's height off.
_COSTS = {"building": 2.5, "object": 2.5, "water": 0.1, "road": 0.05}
_DISTANT_TREE = 0.25
_HAZY_SKY = 0.3  # a range that far away always looks a little like sky
_HILLSIDE = 0.025  # how likely mountain must be, beside ground, for that ground to count as mountain
_GUIDE_RADIUS = 4
_GUIDE_NOISE = 0.03


def total(probabilities: Array, class_names: Sequence[str], wanted: Collection[str]) -> Array:
    return np.asarray(probabilities[[name in wanted for name in class_names]].sum(axis=0, dtype=np.float32))


def shares(
    probabilities: Array, class_names: Sequence[str], accepted: Collection[str], metres: Array | None
) -> tuple[Array, Array]:
    """The shares of the accepted classes, and of those that hide the ground, with each other class times its cost."""
    distance = np.array(np.nan) if metres is None else resample.nearest(metres, probabilities.shape[1:])
    distant, near = distance >= DISTANT, distance < DISTANT
    planes = dict(zip(class_names, probabilities, strict=True))
    counts: dict[str, Array | bool] = {name: distant if name == "water" else True for name in accepted}
    if "mountain" in accepted and "ground" in planes and "ground" not in accepted:
        # The network wavers between the two on any bare slope. Only the map can say that one is near.
        counts["ground"] = ~near & (planes["mountain"] > _HILLSIDE * planes["ground"])
    costs: dict[str, Array | float] = {**_COSTS, "tree": np.where(distant, _DISTANT_TREE, 1.0)}
    costs["sky"] = np.where(distance > HAZY, _HAZY_SKY, 1.0)
    wanted, hiding, flat = np.zeros((3, *probabilities.shape[1:]), np.float32)
    for name, plane in planes.items():
        counted = plane * counts.get(name, False)
        wanted += counted
        rest = flat if name in SURFACES else hiding
        rest += costs.get(name, 1.0) * (plane - counted)
    whole = wanted + hiding + flat
    return wanted / whole, hiding / whole


def guided(score: Array, photo: Array) -> Array:
    """`score` on the photo's grid, with its edges moved onto the photo's: a guided filter (He, Sun and Tang)."""
    grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
    size, coarse = resample.size_of(grey), resample.fitted(resample.size_of(grey), SIDE)
    guide, score = resample.smooth(grey, coarse) / np.float32(255), resample.bilinear(score, coarse)
    window = (2 * round(_GUIDE_RADIUS * max(coarse) / SIDE) + 1,) * 2
    mean_guide, mean_score = cv2.blur(guide, window), cv2.blur(score, window)
    variance = cv2.blur(guide * guide, window) - mean_guide**2
    slope = (cv2.blur(guide * score, window) - mean_guide * mean_score) / (variance + _GUIDE_NOISE**2)
    offset = mean_score - slope * mean_guide
    slope, offset = (resample.bilinear(cv2.blur(values, window), size) for values in (slope / 255, offset))
    return np.asarray(slope * grey + offset)
