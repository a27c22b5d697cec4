"""SIFT matches between two photos."""

import cv2
import numpy as np

from prep.fields import Array

KEYPOINTS, RATIO = 1000, 0.7


def sift_matches(left: Array, right: Array, keypoints: int = KEYPOINTS, ratio: float = RATIO) -> Array:
    """Distinct float32 rows of x, y left and x, y right that pass Lowe's ratio test, the most distinctive first.

    No geometry takes part, so some are wrong.
    """
    # Two layers an octave find as many matches as three, sooner. The usual upscaling shifts points by 1/4 pixel.
    sift = cv2.SIFT.create(keypoints, nOctaveLayers=2, enable_precise_upscale=True)
    (ours, first), (theirs, second) = (
        sift.detectAndCompute(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), None) for photo in (left, right)
    )
    candidates = cv2.BFMatcher().knnMatch(first, second, k=2) if ours and len(theirs) > 1 else ()
    ranked = sorted(
        (best.distance / next_best.distance, (*ours[best.queryIdx].pt, *theirs[best.trainIdx].pt))
        for best, next_best in candidates
        if best.distance < ratio * next_best.distance
    )
    # A point with two dominant directions is described, and matched, twice.
    return np.array(list(dict.fromkeys(match for _, match in ranked)), np.float32).reshape(-1, 4)
