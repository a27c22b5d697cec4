"""Intrinsics and poses, in OpenCV's axes: x right, y down, z forward, pixel centres at whole numbers."""

import math
from collections.abc import Sequence

import numpy as np

from prep.errors import Damaged
from prep.fields import Array, Size

_WGS84_RADIUS, _WGS84_ECCENTRICITY2 = 6378137.0, 6.69437999014e-3
_ROUNDING = 1e-5  # ARKit's poses end in 0.99999994, and a matrix that was inverted has few exact zeros


def intrinsics(fx: float, fy: float, cx: float, cy: float) -> Array:
    """The 3x3 matrix K, from focal lengths and a principal point in pixels."""
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], np.float64)


def _is_last_row(values: Array) -> bool:
    """Whether four values are 0, 0, 0 and 1, but for rounding. No values at all pass too."""
    return bool((np.abs(values - (0, 0, 0, 1)) < _ROUNDING).all())


def checked(k: Array) -> Array:
    """Check a matrix of intrinsics that was read from a file, and return it as float64."""
    triangular = k.shape == (3, 3) and _is_last_row(np.array([k[1, 0], *k[2]]))
    if not triangular or not np.isfinite(k).all() or min(k[0, 0], k[1, 1]) <= 0:
        raise Damaged("not a matrix of intrinsics", str(k.tolist())[:120])
    return np.array(k, np.float64)


def centred(fx: float, fy: float, size: Size) -> Array:
    """Intrinsics whose principal point is the middle of the image."""
    return intrinsics(fx, fy, (size[1] - 1) / 2, (size[0] - 1) / 2)


def from_field_of_view(horizontal: float, size: Size) -> Array:
    """Centred intrinsics with square pixels, from the horizontal field of view in radians."""
    if not 0 < horizontal < math.pi:
        raise Damaged("impossible field of view", f"{math.degrees(horizontal):g} degrees")
    focal = round(size[1] / 2 / math.tan(horizontal / 2), 9)
    return centred(focal, focal, size)


def rescaled(k: Array, old: Size, new: Size) -> Array:
    """Intrinsics after the image is stretched, edge to edge, from one size to another."""
    scale = np.array([new[1] / old[1], new[0] / old[0]])
    out = k.copy()
    out[:2] *= scale[:, None]
    out[:2, 2] += (scale - 1) / 2
    return out


def product(a: Array, b: Array) -> Array:
    """A matrix product that is the same on every processor, which BLAS's is not."""
    return np.asarray((a[:, :, None] * b[None]).sum(axis=1))


def pose(rotation: Array, position: Sequence[float] | Array) -> Array:
    """The 4x4 transform with this 3x3 rotation and this translation."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, position
    return matrix


def rigid(matrix: Array) -> Array:
    """Check that a 3x4 or 4x4 matrix from a file is a rotation and a translation, and return it as 4x4."""
    if matrix.shape in ((3, 4), (4, 4)) and np.isfinite(matrix).all() and _is_last_row(matrix[3:]):
        rotation = matrix[:3, :3]
        if np.abs(product(rotation, rotation.T) - np.eye(3)).max() < 1e-3 and np.linalg.det(rotation) > 0:
            return pose(rotation, matrix[:3, 3])
    raise Damaged("camera pose is not a rigid transform")


def inverted(matrix: Array) -> Array:
    """The inverse of a rigid transform, given as 3x4 or 4x4."""
    matrix = rigid(matrix)
    rotation = matrix[:3, :3].T
    return pose(rotation, -product(rotation, matrix[:3, 3:])[:, 0])


def _unit_quaternion(quaternion: Sequence[float]) -> list[float]:
    length = math.sqrt(math.fsum(part * part for part in quaternion))
    if not 0.9 < length < 1.1:
        raise Damaged("quaternion is not of unit length", f"{length:g}")
    return [part / length for part in quaternion]


def from_quaternion(wxyz: Sequence[float]) -> Array:
    """The 3x3 rotation of a quaternion whose scalar comes first."""
    w, x, y, z = _unit_quaternion(wxyz)
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
        ]
    )


def slerp(first: Sequence[float], second: Sequence[float], share: float) -> list[float]:
    """The rotation `share` of the way between two quaternions, the short way round."""
    a, b = _unit_quaternion(first), _unit_quaternion(second)
    cosine = math.fsum(p * q for p, q in zip(a, b, strict=True))
    angle = math.acos(min(abs(cosine), 1.0))
    wa, wb = (math.sin(s * angle) / math.sin(angle) if angle > 1e-6 else s for s in (1 - share, share))
    # Rounding hides the last bit of sin and acos, which differs between maths libraries.
    return [round(wa * p + math.copysign(wb, cosine) * q, 12) for p, q in zip(a, b, strict=True)]


def _sin_cos(radians: float) -> tuple[float, float]:
    return round(math.sin(radians), 13), round(math.cos(radians), 13)


def from_rotation_vector(vector: Sequence[float]) -> Array:
    """The rotation about this axis, by its length in radians."""
    angle = math.sqrt(math.fsum(part * part for part in vector))
    sine, cosine = _sin_cos(angle / 2)
    return from_quaternion([cosine, *(part * sine / (angle or 1) for part in vector)])


def factored(projection: Array) -> tuple[Array, Array]:
    """The intrinsics and the rotation whose product is this matrix from rays to pixels, up to a positive factor."""
    k, rotation = np.zeros((3, 3)), np.zeros((3, 3))
    for row in (2, 1, 0):
        k[row] = product(rotation, projection[row, :, None])[:, 0]
        rest = projection[row] - product(k[row, None], rotation)[0]
        k[row, row] = math.sqrt(math.fsum(rest * rest))
        rotation[row] = rest / k[row, row]
    return k / k[2, 2] + 0, rotation


def from_heading(heading: float, pitch: float, roll: float) -> Array:
    """The rotation from camera to east-north-up, from angles in radians.

    Heading runs clockwise from north and pitch upward. Roll turns the camera counter-clockwise, seen from behind.
    """
    (sh, ch), (sp, cp), (sr, cr) = _sin_cos(heading), _sin_cos(pitch), _sin_cos(roll)
    right, up = np.array([ch, -sh, 0]), np.array([-sh * sp, -ch * sp, cp])
    return np.stack([cr * right + sr * up, sr * right - cr * up, np.array([sh * cp, ch * cp, sp])], axis=1)


def ecef_pose(latitude: float, longitude: float, height: float, rotation: Array) -> Array:
    """An Earth-centred (WGS84) pose, from degrees, metres and a camera to east-north-up rotation."""
    (sa, ca), (so, co) = _sin_cos(math.radians(latitude)), _sin_cos(math.radians(longitude))
    local = np.array([[-so, -sa * co, ca * co], [co, -sa * so, ca * so], [0, ca, sa]])
    radius = _WGS84_RADIUS / math.sqrt(1 - _WGS84_ECCENTRICITY2 * sa * sa)
    across = (radius + height) * ca
    position = [across * co, across * so, (radius * (1 - _WGS84_ECCENTRICITY2) + height) * sa]
    return pose(product(local, rotation), position)
