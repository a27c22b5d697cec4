"""GeoPose3K's info.txt."""

import math

from prep.errors import Damaged
from prep.fields import Array, Size
from prep.formats import text
from prep.geometry import cameras


def camera(data: bytes, size: Size) -> tuple[Array, Array]:
    """Intrinsics and pose from info.txt. Its last four lines, the values before refinement, are not used."""
    rows = list(text.rows(data, text.SMALL))[1:6]
    if len(rows) < 5:
        raise Damaged("info.txt has fewer than six lines")
    yaw, pitch, roll = text.numbers(rows[0][1], rows[0][0], 3)
    latitude, longitude, elevation, view = (text.numbers(row, line, 1)[0] for line, row in rows[1:])
    rotation = cameras.looking(1.5 * math.pi - yaw, pitch, roll)  # yaw 0 faces west, and grows counter-clockwise
    return cameras.from_field_of_view(view, size), cameras.on_earth(latitude, longitude, elevation, rotation)
