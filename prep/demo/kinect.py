"""A Kinect's frame size, and the holes in its depth."""

import numpy as np

from prep.demo.noise import fractal
from prep.fields import Array

SIZE = (480, 640)


def has_depth(depth: Array) -> Array:
    """Where a Kinect has a reading: not at the frame's margin, beside a step in depth, or on some dull patches."""
    height, width = depth.shape
    valid = np.zeros(depth.shape, bool)
    valid[height // 16 : height - height // 60, width // 32 : width - width // 20] = True
    gap = max(width // 160, 1)
    valid[:, :-gap] &= depth[:, :-gap] < depth[:, gap:] + 0.25
    across = np.arange(width, dtype=np.float32) / width
    dull = fractal(across + depth, np.arange(height, dtype=np.float32)[:, None] / width, 0.004) > 1.25
    return valid & ~dull
