"""Whether the sky of a photo ends where the sky of its depth map does."""

import cv2
import numpy as np

from prep.fields import Array
from prep.geometry import resample
from prep.masks.haze import HAZY

WRONG_BELOW = 0.6
SIDE = 512
# The camera's position and the elevation model are both off by tens of metres, which moves a near skyline a lot. A far
# one depends only on where the camera points. Tolerances are shares of the longer side, which spans about one radian.
_LEAST_TOLERANCE, _MOST_TOLERANCE = 0.003, 0.02
_MISPLACED = 100.0  # metres
_ASSUMED_DISTANCE = 10_000.0  # metres, for a map that has only its sky
_NEARER = 1.3  # ratio of the distances of separate ridges
_SURE = 0.6
_ENOUGH_COLUMNS = 0.15


def _tolerance(distance: Array, side: int) -> Array:
    """How many pixels a skyline may be off, if it is `distance` metres away."""
    return np.asarray(side * np.minimum(_LEAST_TOLERANCE + _MISPLACED / distance.clip(min=1), _MOST_TOLERANCE))


def _lost_in_haze(open_sky: Array, metres: Array) -> Array:
    """Columns in which the photo's sky covers a far range, and ends at the crest of a nearer ridge."""
    skyline = len(open_sky) - open_sky[::-1].argmax(axis=0)
    rows, columns = np.nonzero((metres[:-1] > HAZY) & (metres[1:] < metres[:-1] / _NEARER))
    matched = np.abs(rows + 1 - skyline[columns]) <= _tolerance(metres[rows + 1, columns], max(metres.shape))
    return np.bincount(columns[matched], minlength=len(skyline)) > 0


def agreement(photo_sky: Array, photo_land: Array, sky: Array, metres: Array | None) -> float | None:
    """The share of the skyline's columns in which photo and depth agree, or None if too few columns can tell.

    The first two are probabilities on any grid. Trees and houses prove nothing, as the depth map has neither.
    """
    size = resample.fitted(resample.size_of(sky), SIDE)
    seen_sky, seen_land = (resample.bilinear(values, size) > _SURE for values in (photo_sky, photo_land))
    depth_sky = resample.nearest(sky, size)
    depth = np.where(depth_sky, np.nan, _ASSUMED_DISTANCE if metres is None else resample.nearest(metres, size))
    depth_land = np.isfinite(depth)
    distance = np.nan_to_num(depth[depth_land.argmax(axis=0), np.arange(size[1])], nan=_ASSUMED_DISTANCE)
    tolerance = _tolerance(distance, max(size))

    # Only sky that reaches the top: a cloud that lies in front of a slope says nothing about the pose.
    open_sky = seen_sky & ~np.logical_or.accumulate(seen_land & (depth_land | depth_sky), axis=0)
    missing = (open_sky & depth_land).sum(axis=0) > tolerance
    hazy = missing & _lost_in_haze(open_sky, depth)
    wrong = ((seen_land & depth_sky).sum(axis=0) > tolerance) | (missing & ~hazy)
    window = np.ones((2 * round(_MOST_TOLERANCE * max(size)) + 1, 1), np.uint8)
    under_sky = cv2.dilate((seen_sky & depth_sky).view(np.uint8), window).view(bool)
    over_land = cv2.dilate((seen_land & depth_land).view(np.uint8), window).view(bool)
    right = ((under_sky & over_land).any(axis=0) | hazy) & ~wrong
    judged = right | wrong
    return float(right.sum() / judged.sum()) if judged.mean() >= _ENOUGH_COLUMNS else None
