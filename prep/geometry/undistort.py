"""Removing lens distortion, with the same pixels on every processor."""

from functools import lru_cache

import cv2
import numpy as np

from prep.fields import Array, Size
from prep.geometry.resample import size_of

_STEPS = cv2.INTER_TAB_SIZE  # positions within a pixel, in OpenCV's fixed-point maps


@lru_cache(maxsize=4)
def _maps(size: Size, lens: tuple[float, ...]) -> tuple[Array, Array]:
    # OpenCV's own maps use fused multiply-adds where a processor has them, and so round some pixels differently.
    fx, fy, cx, cy, k1, k2, p1, p2, k3 = lens
    x, y = (np.arange(size[1]) - cx) / fx, (np.arange(size[0])[:, None] - cy) / fy
    square = x * x + y * y
    radial = 1 + square * (k1 + square * (k2 + square * k3))
    u = fx * (x * radial + 2 * p1 * x * y + p2 * (square + 2 * x * x)) + cx
    v = fy * (y * radial + 2 * p2 * x * y + p1 * (square + 2 * y * y)) + cy
    whole, part = np.divmod(np.rint(np.dstack([u, v]).clip(-2, max(size) + 1) * _STEPS).astype(np.int32), _STEPS)
    return whole.astype(np.int16), (part[..., 1] * _STEPS + part[..., 0]).astype(np.uint16)


def undistorted(image: Array, intrinsics: Array, distortion: Array) -> Array:
    """What a pinhole camera with the same intrinsics sees, given k1, k2, p1, p2 and k3. Black where there is none."""
    (fx, _, cx), (_, fy, cy), _ = intrinsics.tolist()
    return cv2.remap(image, *_maps(size_of(image), (fx, fy, cx, cy, *distortion.tolist())), cv2.INTER_LINEAR)
