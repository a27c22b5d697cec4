"""The calib.txt of Middlebury's stereo format, which ETH3D's two-view pairs have too."""

import re

import numpy as np

from prep.errors import Damaged
from prep.fields import Size
from prep.formats import text
from prep.geometry import cameras
from prep.geometry.stereo import Rig


def rig(data: bytes, size: Size, first_centre: float = 0.0) -> Rig:
    """The rectified cameras, in metres, of photos of this size. The file has the first pixel at `first_centre`."""
    parts = ((line, *content.partition("=")) for line, content in text.lines(data, text.SMALL))
    entries = {key.strip(): (re.sub(r"[\[\];,]", " ", values).split(), line) for line, key, _, values in parts}

    def numbers(key: str, count: int) -> list[float]:
        if key not in entries:
            raise Damaged("calibration lacks an entry", key)
        return text.numbers(*entries[key], count)

    (width,), (height,), (millimetres,) = (numbers(key, 1) for key in ("width", "height", "baseline"))
    if (height, width) != size:
        sizes = f"photo {size[1]}x{size[0]}, calibration {width:g}x{height:g}"
        raise Damaged("photos are not of the size that was calibrated", sizes)
    shift = np.array([[0, 0, first_centre], [0, 0, first_centre], [0, 0, 0]])
    left, right = (cameras.checked(np.reshape(numbers(key, 9), (3, 3))) - shift for key in ("cam0", "cam1"))
    if abs(right[0, 2] - left[0, 2] - numbers("doffs", 1)[0]) > 0.01:
        raise Damaged("doffs is not the distance between the principal points")
    return Rig(left, right, cameras.pose(np.eye(3), [-millimetres / 1000, 0, 0]))
