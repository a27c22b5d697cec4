"""KITTI's calibration files, and the names of its drives."""

import math
from collections.abc import Collection

import numpy as np

from prep.errors import Damaged
from prep.fields import Array, Size
from prep.formats import text
from prep.places import Places

DATE = r"\d{4}_\d\d_\d\d"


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
# The first and last scene of Stereo 2015's folder `training` that were cut from each raw drive, by the development
# kit's mapping/train_mapping.txt. It names no drive for the other 58.
_STEREO_2015_SCENES = {
    "2011_09_26": {
        5: (2, 3), 9: (7, 12), 11: (13, 17), 13: (18, 21), 14: (22, 33), 15: (34, 42), 17: (43, 46), 18: (47, 53),
        19: (54, 56), 22: (57, 59), 27: (60, 61), 28: (62, 69), 29: (70, 71), 32: (72, 81), 36: (83, 84), 46: (85, 86),
        51: (88, 98), 56: (105, 111), 57: (112, 117), 59: (118, 127), 70: (128, 129), 84: (130, 132), 96: (141, 143),
        101: (144, 148), 104: (149, 150),
    },
    "2011_09_28": {2: (155, 155)},
    "2011_09_29": {4: (157, 164), 71: (168, 169)},
    "2011_10_03": {47: (199, 199)},
}  # fmt: skip
PLACES = Places(
    same={
        f"training/{scene:06}": f"{date}_drive_{number:04}_sync"
        for date, drives in _STEREO_2015_SCENES.items()
        for number, (first, last) in drives.items()
        for scene in range(first, last + 1)
    },
    dataset="kitti",
)


def split_of(drive: str, eigen: bool = True, more_val: Collection[str] = ()) -> str:
    """The split of a drive, named without _sync or _extract. With `eigen`, the Eigen test drives are held out."""
    if eigen and drive in EIGEN_TEST_DRIVES:
        return "test"
    return "val" if drive in VAL_DRIVES or drive in more_val else "train"


def describe_splits(more_val: Collection[str], eigen: bool = True) -> str:
    """The source of these splits, as a manifest names it. A rerun that changes it may move no sample unasked."""
    val = " and ".join(["official val drives", *sorted(more_val)])
    return val + (", with the Eigen test drives as test" if eigen else "")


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
