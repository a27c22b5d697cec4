"""The car's poses, from the records of its OXTS unit of GPS and IMU."""

import math

from prep.errors import Damaged
from prep.fields import Array
from prep.formats import text
from prep.geometry import cameras

_EARTH_RADIUS = 6_378_137.0


def fix(data: bytes) -> list[float]:
    """Latitude and longitude in degrees, altitude in metres, and roll, pitch and yaw in radians."""
    line, row = next(text.rows(data, text.SMALL), (1, []))
    numbers = text.numbers(row[:6], line, 6)
    if abs(numbers[0]) >= 90:
        raise Damaged("impossible latitude", f"{numbers[0]:g}")
    return numbers


def pose(now: list[float], start: list[float]) -> Array:
    """From the IMU to east, north and up, in metres from its place at `start`, on KITTI's Mercator map."""
    radius = _EARTH_RADIUS * math.cos(math.radians(start[0]))
    # The difference of two log tan(45 + latitude / 2), in a form that loses no digits to cancelling.
    half_step, middle = math.radians(now[0] - start[0]) / 2, math.radians(now[0] + start[0]) / 2
    north = 2 * math.atanh(math.sin(half_step) / math.cos(middle))
    place = (radius * math.radians(now[1] - start[1]), radius * north, now[2] - start[2])
    roll, pitch, yaw = (cameras.from_rotation_vector([now[3 + i] * (i == j) for j in range(3)]) for i in range(3))
    # Rounding hides the last bit, which differs between maths libraries.
    return cameras.pose(cameras.product(yaw, cameras.product(pitch, roll)), [round(metres, 6) + 0 for metres in place])
