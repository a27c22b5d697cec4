"""Two of KITTI's cameras as a stereo rig."""

from prep.errors import Damaged
from prep.fields import Array, Size
from prep.formats.kitti import Calibration
from prep.geometry import cameras
from prep.geometry.stereo import Rig


def _calibration(data: bytes, size_keys: list[str], size: Size) -> Calibration:
    calibration = Calibration(data)
    for key in size_keys:
        if (expected := calibration.size(key)) != size:
            sizes = f"photo {size[1]}x{size[0]}, {key} {expected[1]}x{expected[0]}"
            raise Damaged("photos are not of the size that was calibrated", sizes)
    return calibration


def rectified(data: bytes, pair: tuple[str, str], size: Size) -> Rig:
    """The rig of `_sync` photos. The colour cameras are not level to the millimetre, so all of P_rect counts."""
    calibration = _calibration(data, [f"S_rect_{camera}" for camera in pair], size)
    return Rig.rectified(*(calibration.matrix(f"P_rect_{camera}", 3, 4) for camera in pair))


def unrectified(data: bytes, pair: tuple[str, str], size: Size) -> tuple[Rig, list[Array]]:
    """The rig of `_extract` photos, and each lens's distortion."""
    matrix = _calibration(data, [f"S_{camera}" for camera in pair], size).matrix
    left, right = (cameras.checked(matrix(f"K_{camera}", 3, 3)) for camera in pair)
    # R and T take camera 0's frame to each camera's own.
    to_left, to_right = (cameras.rigid(cameras.pose(matrix(f"R_{c}", 3, 3), matrix(f"T_{c}", 3))) for c in pair)
    rig = Rig(left, right, cameras.product(to_right, cameras.inverted(to_left)))
    return rig, [matrix(f"D_{camera}", 5) for camera in pair]
