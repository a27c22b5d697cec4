"""From class probabilities and depth to the mask of pixels whose depth can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from prep.fields import Array
from prep.geometry import resample
from prep.masks import haze, pose, ridges, scores
from prep.masks.settings import Settings
from prep.masks.shot import Shot

FAR = 3000.0  # metres: beyond this, margins give way to thin ranges
_ISLAND = 3e-4  # share of the map
_WORKING_SIDE = 1024  # twice what the network sees: a finer grid would cost time and show nothing new


@dataclass(frozen=True)
class TerrainMask:
    """One photo's mask, which is empty if `pose_wrong`.

    `sky_agreement` runs from 0 to 1, and is None without enough skyline.
    """

    terrain: Array
    sky_agreement: float | None
    pose_wrong: bool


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
    render: Array | None = None,
    *,
    measured: bool = False,
) -> TerrainMask:
    """The mask on the grid of `rgb`, `metres` (NaN where there is no depth), and the map's `sky` and `render`.

    `probabilities` is (classes, h, w) on any grid over the same frame. `settings` comes from `Weights.resolve`.
    Depth that is `measured`, and not rendered from an elevation model, has its ridges where they are.
    """
    full = resample.size_of(rgb)
    size = resample.fitted(full, _WORKING_SIDE)
    if metres is not None:
        metres = np.where((metres > 0) & (metres < np.inf), metres, np.nan)
    depth = None if metres is None else resample.nearest(metres, size)
    photo = resample.smooth(rgb, size)

    coarse, hiding = scores.shares(probabilities, class_names, settings.classes, depth)
    score, hiding = scores.guided(coarse, photo), resample.bilinear(hiding, size)
    accepted, agreement, doubted = score > settings.threshold, None, np.zeros((1, 1), bool)
    if sky is not None or depth is not None:
        shot = Shot.of(probabilities, class_names, photo, depth, sky, render)
        doubted = np.zeros_like(shot.sky) if measured else ridges.misplaced(shot)
        if sky is not None and "sky" in class_names:
            agreement, is_wrong, moves = pose.judge(shot)
            if is_wrong:
                return TerrainMask(np.zeros(full, bool), agreement, True)
            doubted |= pose.displaced(shot, moves)
            if "mountain" in settings.classes:
                accepted |= resample.nearest(haze.faint_ranges(shot), size)

    keep, far = accepted, None
    if depth is not None:
        keep, far = keep & ~np.isnan(depth), depth >= FAR
    keep = _without_islands(keep) & ~resample.nearest(doubted, size)

    if settings.margin:
        # A road or a shore needs no margin: it hides nothing, and the depth beside it is right.
        edges = ~accepted & (2 * hiding > 1 - score)
        if depth is not None:
            edges |= np.isnan(depth) | ridges.behind(depth)
        if sky is not None:
            edges |= resample.nearest(sky, size)
        keep = keep & _clear_of(edges, settings.margin * max(size) / scores.SIDE, far)
        # Margins cut a far range into strips, which are not islands.
        keep = _without_islands(keep) if far is None else _without_islands(keep) | (keep & far)

    if size != full:
        keep = resample.bilinear(keep.view(np.uint8) * 255, full) > 127
    if metres is not None:
        keep = keep & np.isfinite(metres)
    return TerrainMask(keep if sky is None else keep & ~sky, agreement, False)
