"""KITTI's calibration files, read as one camera's intrinsics or as a stereo rig."""

import math

import numpy as np

from prep.errors import Damaged
from prep.fields import Array, Size
from prep.formats import text
from prep.geometry import cameras, stereo
from prep.geometry.stereo import Rig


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


def rectified_camera(data: bytes, camera: str, size: Size, placed: bool) -> tuple[Array | None, Array]:
    """A camera's intrinsics, if they are for images of this size, and if `placed` the transform from camera 0 to it.

    K_0x is for the unrectified images. Every rectified camera has the rotation of camera 0.
    """
    calibration = Calibration(data)
    k, offset = stereo.split_projection(calibration.matrix(f"P_rect_{camera}", 3, 4))
    to_camera = cameras.pose(calibration.matrix("R_rect_00", 3, 3), offset) if placed else np.eye(4)
    return k if calibration.size(f"S_rect_{camera}") == size else None, to_camera


def transform(data: bytes) -> Array:
    """The transform in calib_velo_to_cam.txt or calib_imu_to_velo.txt."""
    calibration = Calibration(data)
    return cameras.rigid(cameras.pose(calibration.matrix("R", 3, 3), calibration.matrix("T", 3)))


def cropped_intrinsics(data: bytes) -> Array:
    """The intrinsics of one of the benchmark's cropped frames."""
    return cameras.checked(np.reshape(text.all_numbers(data, 9), (3, 3)))


def _calibration(data: bytes, size_keys: list[str], size: Size) -> Calibration:
    calibration = Calibration(data)
    for key in size_keys:
        if (expected := calibration.size(key)) != size:
            sizes = f"photo {size[1]}x{size[0]}, {key} {expected[1]}x{expected[0]}"
            raise Damaged("photos are not of the size that was calibrated", sizes)
    return calibration


def rectified_rig(data: bytes, pair: tuple[str, str], size: Size) -> Rig:
    """The rig of `_sync` photos. The colour cameras are not level to the millimetre, so all of P_rect counts."""
    calibration = _calibration(data, [f"S_rect_{camera}" for camera in pair], size)
    return Rig.rectified(*(calibration.matrix(f"P_rect_{camera}", 3, 4) for camera in pair))


def unrectified_rig(data: bytes, pair: tuple[str, str], size: Size) -> tuple[Rig, list[Array]]:
    """The rig of `_extract` photos, and each lens's distortion."""
    matrix = _calibration(data, [f"S_{camera}" for camera in pair], size).matrix
    left, right = (cameras.checked(matrix(f"K_{camera}", 3, 3)) for camera in pair)
    # R and T take camera 0's frame to each camera's own.
    to_left, to_right = (cameras.rigid(cameras.pose(matrix(f"R_{c}", 3, 3), matrix(f"T_{c}", 3))) for c in pair)
    rig = Rig(left, right, cameras.product(to_right, cameras.inverted(to_left)))
    return rig, [matrix(f"D_{camera}", 5) for camera in pair]
