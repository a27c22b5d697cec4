"""KITTI's calibration files, and the names of its drives."""

import math

import numpy as np

from prep.errors import Damaged
from prep.fields import Array, Size
from prep.formats import text
from prep.places import Places

DATE = r"\d{4}_\d\d_\d\d"
PLACES = Places(dataset="kitti")


def _drives(numbers: dict[str, tuple[int, ...]]) -> frozenset[str]:
    """Drives' names, without _sync or _extract."""
    return frozenset(f"{date}_drive_{number:04}" for date in numbers for number in numbers[date])


# The test set of Eigen et al. (2014).
EIGEN_TEST_DRIVES = _drives(
    {
        "2011_09_26": (2, 9, 13, 20, 23, 27, 29, 36, 46, 48, 52, 56, 59, 64, 84, 86, 93, 96, 101, 106, 117),
        "2011_09_28": (2,),
        "2011_09_29": (71,),
        "2011_09_30": (16, 18, 27),
        "2011_10_03": (27, 47),
    }
)
# The depth benchmark's folder `val`. Seven of them are Eigen test drives too.
VAL_DRIVES = _drives(
    {
        "2011_09_26": (2, 5, 13, 20, 23, 36, 79, 95, 113),
        "2011_09_28": (37,),
        "2011_09_29": (26,),
        "2011_09_30": (16,),
        "2011_10_03": (47,),
    }
)


def split_of(drive: str, eigen: bool = True) -> str:
    """The split of a drive, named without _sync or _extract. With `eigen`, the Eigen test drives are held out."""
    return "test" if eigen and drive in EIGEN_TEST_DRIVES else "val" if drive in VAL_DRIVES else "train"


class Calibration:
    """The `key: numbers` lines of a file such as calib_cam_to_cam.txt. Not all of them hold numbers."""

    def __init__(self, data: bytes) -> None:
        parts = ((line, *content.partition(":")) for line, content in text.lines(data, text.SMALL))
        self._lines = {key.strip(): (line, values) for line, key, _, values in parts}

    def matrix(self, key: str, *shape: int) -> Array:
        if key not in self._lines:
            raise Damaged("calibration lacks an entry", key)
        line, values = self._lines[key]
        return np.reshape(text.numbers(values.split(), line, math.prod(shape)), shape)

    def size(self, key: str) -> Size:
        width, height = self.matrix(key, 2)
        return round(height), round(width)
