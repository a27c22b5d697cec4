"""Whether the sky of a photo ends where the sky of its depth map does."""

import cv2
import numpy as np

from prep.fields import Array
from prep.geometry import resample

WRONG_BELOW = 0.5
_SIDE = 512
_TOLERANCE = 0.012  # of the longer side
_SURE = 0.6
_ENOUGH_COLUMNS = 0.15


def agreement(photo_sky: Array, photo_land: Array, sky: Array, metres: Array | None) -> float | None:
    """The share of the skyline's columns in which photo and depth agree, or None if too few columns can tell.

    The first two are probabilities on any grid. Trees and houses prove nothing, as the depth map has neither.
    """
    size = resample.fitted(resample.size_of(sky), _SIDE)
    tolerance = _TOLERANCE * max(size)
    seen_sky, seen_land = (cv2.resize(values, size[::-1]) > _SURE for values in (photo_sky, photo_land))
    depth_sky = resample.nearest(sky, size)
    depth_land = ~depth_sky if metres is None else np.isfinite(resample.nearest(metres, size))
    # Only sky that reaches the top: a cloud that lies in front of a slope says nothing about the pose.
    open_sky = seen_sky & ~np.logical_or.accumulate(seen_land & (depth_land | depth_sky), axis=0)
    wrong = np.maximum((seen_land & depth_sky).sum(axis=0), (open_sky & depth_land).sum(axis=0)) > tolerance
    reach = np.ones((2 * round(tolerance) + 1, 1), np.uint8)
    under_sky = cv2.dilate((seen_sky & depth_sky).view(np.uint8), reach).view(bool)
    over_land = cv2.dilate((seen_land & depth_land).view(np.uint8), reach).view(bool)
    right = (under_sky & over_land).any(axis=0) & ~wrong
    judged = right | wrong
    return float(right.sum() / judged.sum()) if judged.mean() >= _ENOUGH_COLUMNS else None
