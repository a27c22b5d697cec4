"""SIFT matches between two photos."""

from collections.abc import Sequence

import cv2
import numpy as np

from prep.fields import Array

type Features = tuple[Sequence[cv2.KeyPoint], Array]
"""A photo's points, and their descriptors."""
KEYPOINTS, RATIO = 1000, 0.7
_HALVED_FROM = 1200  # pixels of the longer side
_PATCH, _MOST_SHIFT = (15, 15), 2.0  # pixels


def sift_matches(left: Array, right: Array, keypoints: int = KEYPOINTS, ratio: float = RATIO) -> Array:
    """Distinct float32 rows of x, y left and x, y right that pass Lowe's ratio test, the most distinctive first.

    No geometry takes part, so some are wrong.
    """
    views = [cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) for photo in (left, right)]
    if max(views[0].shape) < _HALVED_FROM or min(*views[0].shape, *views[1].shape) < 2:
        return _matched(views, keypoints, ratio)
    # SIFT doubles a photo first, which is three quarters of its work. A large one has enough points without that.
    return _refined(views, 2 * _matched(list(map(_halved, views)), keypoints, ratio) + 0.5)


def _halved(grey: Array) -> Array:
    height, width = (side // 2 for side in grey.shape)
    return np.asarray(cv2.resize(grey[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA))


def features(grey: Array, keypoints: int) -> Features:
    # Two layers an octave find as many matches as three, sooner. The usual upscaling shifts points by 1/4 pixel.
    return cv2.SIFT.create(keypoints, nOctaveLayers=2, enable_precise_upscale=True).detectAndCompute(grey, None)


def _matched(views: list[Array], keypoints: int, ratio: float) -> Array:
    return matches_of(features(views[0], keypoints), features(views[1], keypoints), ratio)


def matches_of(left: Features, right: Features, ratio: float) -> Array:
    (ours, first), (theirs, second) = left, right
    candidates = cv2.BFMatcher().knnMatch(first, second, k=2) if ours and len(theirs) > 1 else ()
    ranked = sorted(
        (best.distance / next_best.distance, (*ours[best.queryIdx].pt, *theirs[best.trainIdx].pt))
        for best, next_best in candidates
        if best.distance < ratio * next_best.distance
    )
    # A point with two dominant directions is described, and matched, twice.
    return np.array(list(dict.fromkeys(match for _, match in ranked)), np.float32).reshape(-1, 4)


def _refined(views: list[Array], matches: Array) -> Array:
    """Move each right point to where Lucas-Kanade finds the left point's patch at full size, if that is near."""
    if not len(matches) or views[0].shape != views[1].shape:
        return matches
    ours, theirs = matches[:, :2].copy(), matches[:, 2:].copy()
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        views[0], views[1], ours, theirs.copy(), winSize=_PATCH, maxLevel=0, flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    near = found.ravel().astype(bool) & (np.hypot(*(moved - theirs).T) < _MOST_SHIFT)
    near &= ((moved >= 0) & (moved <= np.subtract(views[1].shape[::-1], 1))).all(axis=1)
    return np.c_[ours, np.where(near[:, None], moved, theirs)].astype(np.float32)
