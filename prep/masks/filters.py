"""From class probabilities and depth to the mask of pixels whose depth can be trusted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from prep.fields import Array
from prep.geometry import resample
from prep.masks import haze, skyline
from prep.masks.settings import Settings

DISTANT = 500.0  # metres: nearer water is streams and ponds, which an elevation model does not resolve
FAR = 3000.0  # metres: beyond this, margins give way to thin ranges
_JUMP = 1.3  # ratio of the distances of neighbouring pixels
_ISLAND = 3e-4  # share of the map
_SURFACES = ("mountain", "snow", "ground", "water", "road")
# What it costs to keep a class by mistake; 1 for those not named. The depth of a hiker or a hut is far off, that of a
# road or a pond is nearly right, and a distant slope that may be forest is only a tree's height off.
_COSTS = {"building": 2.5, "object": 2.5, "water": 0.1, "road": 0.05}
_DISTANT_TREE = 0.25
_TRACE = 0.25  # probability of sky that is enough to cost a range its place
_MARGIN_SIDE = 512
_WORKING_SIDE = 1024  # twice what the network sees: a finer grid would cost time and show nothing new
_GUIDE_RADIUS = 4
_GUIDE_NOISE = 0.03


@dataclass(frozen=True)
class TerrainMask:
    """One photo's mask, which is empty if `pose_wrong`.

    `sky_agreement` runs from 0 to 1, and is None without enough skyline.
    """

    terrain: Array
    sky_agreement: float | None
    pose_wrong: bool


def _total(probabilities: Array, class_names: Sequence[str], wanted: Collection[str]) -> Array:
    return np.asarray(probabilities[[name in wanted for name in class_names]].sum(axis=0, dtype=np.float32))


def _scores(
    probabilities: Array, class_names: Sequence[str], accepted: Collection[str], metres: Array | None
) -> tuple[Array, Array]:
    """The shares of the accepted classes, and of those that hide the ground, with each other class times its cost."""
    distant = metres is not None and resample.nearest(metres, probabilities.shape[1:]) >= DISTANT
    wanted, hiding, flat = np.zeros((3, *probabilities.shape[1:]), np.float32)
    for name, plane in zip(class_names, probabilities, strict=True):
        counted = plane * (name in accepted and (distant if name == "water" else True))
        wanted += counted
        rest = flat if name in _SURFACES else hiding
        cost = np.where(distant, _DISTANT_TREE, 1.0) if name == "tree" else _COSTS.get(name, 1.0)
        rest += cost * (plane - counted)
    total = wanted + hiding + flat
    return wanted / total, hiding / total


def _guided_filter(score: Array, photo: Array) -> Array:
    """`score` on the photo's grid, with its edges moved onto the photo's: a guided filter (He, Sun and Tang)."""
    grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY)
    size, coarse = resample.size_of(grey), resample.fitted(resample.size_of(grey), _MARGIN_SIDE)
    guide, score = resample.smooth(grey, coarse) / np.float32(255), resample.bilinear(score, coarse)
    window = (2 * round(_GUIDE_RADIUS * max(coarse) / _MARGIN_SIDE) + 1,) * 2
    mean_guide, mean_score = cv2.blur(guide, window), cv2.blur(score, window)
    variance = cv2.blur(guide * guide, window) - mean_guide**2
    slope = (cv2.blur(guide * score, window) - mean_guide * mean_score) / (variance + _GUIDE_NOISE**2)
    offset = mean_score - slope * mean_guide
    slope, offset = (resample.bilinear(cv2.blur(values, window), size) for values in (slope / 255, offset))
    return np.asarray(slope * grey + offset)


def _jumps(metres: Array) -> Array:
    """Pixels with a much nearer neighbour: the ground just behind a ridge."""
    nearest = cv2.erode(np.where(np.isnan(metres), np.float32("inf"), metres), np.ones((3, 3), np.uint8))
    return np.asarray(metres / _JUMP > nearest)


def _clear_of(edges: Array, margin: float, far: Array | None) -> Array:
    """The pixels over `margin` from `edges`. A thinner far band loses only a sixth of its width on each side."""
    distance = cv2.distanceTransform((~edges).view(np.uint8), cv2.DIST_L2, 3)
    clear: Array = distance > margin
    if far is not None and far.any():
        half_width = cv2.dilate(distance, np.ones((2 * round(3 * margin) + 1,) * 2, np.uint8))
        clear |= far & (distance > half_width / 3)
    return clear


def _without_islands(keep: Array) -> Array:
    _, regions, stats, _ = cv2.connectedComponentsWithStats(keep.view(np.uint8))
    large = stats[:, cv2.CC_STAT_AREA] >= _ISLAND * keep.size
    return keep if large[1:].all() else keep & large.take(np.asarray(regions, np.int32))


def terrain(
    probabilities: Array,
    class_names: Sequence[str],
    settings: Settings,
    rgb: Array,
    metres: Array | None,
    sky: Array | None,
) -> TerrainMask:
    """The mask on the grid of `rgb`, `metres` (NaN where there is no depth) and `sky` (the depth map's).

    `probabilities` is (classes, h, w) on any grid over the same frame. `settings` comes from `Weights.resolve`.
    """
    full = resample.size_of(rgb)
    size = resample.fitted(full, _WORKING_SIDE)
    depth = None if metres is None else resample.nearest(metres, size)
    photo = resample.smooth(rgb, size)

    agreement, faint = None, None
    if sky is not None and "sky" in class_names:
        small = resample.smooth(photo, resample.fitted(size, skyline.SIDE))
        seen_sky, seen_land = (
            _guided_filter(_total(probabilities, class_names, of), small) for of in (["sky"], _SURFACES)
        )
        agreement = skyline.agreement(seen_sky, seen_land, sky, metres)
        if agreement is not None and agreement < skyline.WRONG_BELOW:
            return TerrainMask(np.zeros(full, bool), agreement, True)
        if depth is not None and "mountain" in settings.classes:
            pale = (seen_sky > _TRACE) & (seen_sky + seen_land > 1 - _TRACE)
            faint = haze.faint_ranges(small, resample.nearest(depth, seen_sky.shape), pale)

    coarse, hiding = _scores(probabilities, class_names, settings.classes, depth)
    score, hiding = _guided_filter(coarse, photo), resample.bilinear(hiding, size)
    accepted = score > settings.threshold
    if faint is not None:
        accepted |= resample.nearest(faint, size)
    keep, far = accepted, None
    if depth is not None:
        keep, far = keep & ~np.isnan(depth), depth >= FAR
    keep = _without_islands(keep)

    if settings.margin:
        # A road or a shore needs no margin: it hides nothing, and the depth beside it is right.
        edges = ~accepted & (2 * hiding > 1 - score)
        if depth is not None:
            edges |= np.isnan(depth) | _jumps(depth)
        if sky is not None:
            edges |= resample.nearest(sky, size)
        keep = keep & _clear_of(edges, settings.margin * max(size) / _MARGIN_SIDE, far)
        # Margins cut a far range into strips, which are not islands.
        keep = _without_islands(keep) if far is None else _without_islands(keep) | (keep & far)

    if size != full:
        keep = resample.bilinear(keep.view(np.uint8) * 255, full) > 127
    if metres is not None:
        keep = keep & np.isfinite(metres)
    return TerrainMask(keep if sky is None else keep & ~sky, agreement, False)
