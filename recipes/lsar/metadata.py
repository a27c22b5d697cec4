"""The camera files of LandscapeAR."""

import math

import numpy as np

from prep.errors import Damaged, Unusable
from prep.fields import Array, Size
from prep.formats import text
from prep.geometry import cameras


def _matrix(data: bytes) -> Array:
    return np.reshape(text.all_numbers(data, 16), (4, 4))


def projection(data: bytes, size: Size) -> Array:
    """Intrinsics from an OpenGL projection matrix."""
    matrix = _matrix(data)
    return cameras.checked(cameras.centred(matrix[0, 0] * size[1] / 2, matrix[1, 1] * size[0] / 2, size))


def modelview(data: bytes) -> Array:
    """The pose, from an OpenGL world-to-camera matrix, whose y points up and z backward."""
    return cameras.inverted(_matrix(data) * [[1], [-1], [-1], [1]])


def check_above_ground(data: bytes) -> None:
    if any([field.rstrip(":") for field in row] == ["isAboveGround", "0"] for _, row in text.rows(data, text.SMALL)):
        raise Unusable("camera is underground")


def field_of_view(data: bytes) -> float:
    """Radians, from the fifth field of the PFM release's info.txt, which is in degrees."""
    line, row = next(text.rows(data, text.SMALL), (1, []))
    if len(row) < 5:
        raise Damaged("info.txt has fewer than five fields")
    return math.radians(text.numbers(row[4:5], line)[0])
