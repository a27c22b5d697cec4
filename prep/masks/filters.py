"""From class probabilities and depth to the mask of pixels whose depth can be trusted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from prep.fields import Array, Size
from prep.geometry import resample
from prep.masks import skyline
from prep.masks.settings import Settings

DISTANT_WATER = 500.0  # metres: nearer water is streams and ponds, which an elevation model does not resolve
FAR = 3000.0  # metres: beyond this, margins give way to thin ranges
_JUMP = 1.3  # ratio of the distances of neighbouring pixels
_ISLAND = 3e-4  # share of the map
_SURFACES = ("mountain", "snow", "ground", "water", "road")
_MARGIN_SIDE = 512
_WORKING_SIDE = 1024  # twice what the network sees: a finer grid would cost time and show nothing new
_GUIDE_RADIUS = 4
_GUIDE_NOISE = 0.03


@dataclass(frozen=True)
class Mask:
    """`sky_agreement` runs from 0 to 1, and is None without enough skyline. With `pose_wrong`, `terrain` is empty."""

    terrain: Array
    sky_agreement: float | None
    pose_wrong: bool


def enlarged(values: Array, size: Size) -> Array:
    return cv2.resize(values, size[::-1], interpolation=cv2.INTER_LINEAR)


def _total(probabilities: Array, class_names: Sequence[str], wanted: Collection[str]) -> Array:
    return np.asarray(probabilities[[name in wanted for name in class_names]].sum(axis=0, dtype=np.float32))


def _refined(score: Array, photo: Array) -> Array:
    """`score` on the photo's grid, with its edges moved onto the photo's: a guided filter (He, Sun and Tang)."""
    grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
    size, coarse = resample.size_of(grey), resample.fitted(resample.size_of(grey), _MARGIN_SIDE)
    guide, score = resample.smooth(grey, coarse) / np.float32(255), enlarged(score, coarse)
    window = (2 * round(_GUIDE_RADIUS * max(coarse) / _MARGIN_SIDE) + 1,) * 2
    mean_guide, mean_score = cv2.blur(guide, window), cv2.blur(score, window)
    variance = cv2.blur(guide * guide, window) - mean_guide**2
    slope = (cv2.blur(guide * score, window) - mean_guide * mean_score) / (variance + _GUIDE_NOISE**2)
    offset = mean_score - slope * mean_guide
    slope, offset = (enlarged(cv2.blur(values, window), size) for values in (slope / 255, offset))
    return np.asarray(slope * grey + offset)


def _jumps(metres: Array) -> Array:
    """Pixels with a much nearer neighbour: the ground just behind a ridge."""
    nearest = cv2.erode(np.where(np.isnan(metres), np.float32("inf"), metres), np.ones((3, 3), np.uint8))
    return np.asarray(metres / _JUMP > nearest)


def _clear_of(edges: Array, margin: float, far: Array | None) -> Array:
    """More than `margin` from `edges`. A far band too thin for that loses only a sixth of its width on each side."""
    distance = cv2.distanceTransform((~edges).view(np.uint8), cv2.DIST_L2, 3)
    clear: Array = distance > margin
    if far is not None and far.any():
        half_width = cv2.dilate(distance, np.ones((2 * round(3 * margin) + 1,) * 2, np.uint8))
        clear |= far & (distance > half_width / 3)
    return clear


def _without_islands(keep: Array) -> Array:
    _, regions, stats, _ = cv2.connectedComponentsWithStats(keep.view(np.uint8))
    large = stats[:, cv2.CC_STAT_AREA] >= _ISLAND * keep.size
    return keep if large[1:].all() else keep & large.take(regions)


def terrain(
    probabilities: Array,
    class_names: Sequence[str],
    settings: Settings,
    rgb: Array,
    metres: Array | None,
    sky: Array | None,
) -> Mask:
    """The mask on the grid of `rgb`, `metres` (NaN where there is no depth) and `sky` (the depth map's).

    `probabilities` is (classes, h, w) on any grid over the same frame. `settings` comes from `Weights.resolve`.
    """
    full = resample.size_of(rgb)
    size = resample.fitted(full, _WORKING_SIDE)
    depth = None if metres is None else resample.nearest(metres, size)

    agreement = None
    if sky is not None and "sky" in class_names:
        photo_sky, photo_land = (_total(probabilities, class_names, names) for names in (["sky"], _SURFACES))
        agreement = skyline.agreement(photo_sky, photo_land, sky, metres)
        if agreement is not None and agreement < skyline.WRONG_BELOW:
            return Mask(np.zeros(full, bool), agreement, True)

    photo = resample.smooth(rgb, size)
    score = _refined(_total(probabilities, class_names, set(settings.classes) - {"water"}), photo)
    if depth is not None and "water" in settings.classes:
        score += enlarged(_total(probabilities, class_names, ["water"]), size) * (depth >= DISTANT_WATER)
    accepted = score > settings.threshold
    keep, far = accepted, None
    if depth is not None:
        keep, far = keep & ~np.isnan(depth), depth >= FAR
    keep = _without_islands(keep)

    if settings.margin:
        # A road or a shore needs no margin: it hides nothing, and the depth beside it is right.
        hiding = 1 - _total(probabilities, class_names, (*settings.classes, *_SURFACES))
        edges = ~accepted & (2 * enlarged(hiding, size) > 1 - score)
        if depth is not None:
            edges |= np.isnan(depth) | _jumps(depth)
        if sky is not None:
            edges |= resample.nearest(sky, size)
        keep = keep & _clear_of(edges, settings.margin * max(size) / _MARGIN_SIDE, far)
        # Margins cut a far range into strips, which are not islands.
        keep = _without_islands(keep) if far is None else _without_islands(keep) | (keep & far)

    if size != full:
        keep = enlarged(keep.view(np.uint8) * 255, full) > 127
    if metres is not None:
        keep = keep & np.isfinite(metres)
    return Mask(keep if sky is None else keep & ~sky, agreement, False)
