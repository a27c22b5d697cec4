"""The car's poses, from the records of its OXTS unit of GPS and IMU."""

import math
from contextlib import suppress

from prep.errors import Damaged
from prep.fields import Array
from prep.formats import text
from prep.geometry import cameras
from prep.source import File, Source

from .._kitti.drives import DRIVE

_EARTH_RADIUS = 6_378_137.0


def fix(data: bytes) -> list[float] | None:
    """Latitude and longitude in degrees, altitude in metres, and roll, pitch and yaw in radians.

    None for a damaged record, which is no reason to lose the frame's depth.
    """
    with suppress(Damaged):
        line, row = next(text.rows(data, text.SMALL), (1, []))
        if len(row) > 6 and abs((numbers := text.numbers(row[:6], line))[0]) < 90:
            return numbers
    return None


def records(raw: Source) -> tuple[dict[str, File], dict[str, list[float]]]:
    """The files by drive and frame, and each drive's first sound fix."""
    files, starts = raw.find(rf"{DRIVE}/oxts/data", r"(\d+)\.txt", key=str.lower), {}
    for key in sorted(files):
        if (drive := key.partition("/")[0]) not in starts and (first := files[key].read(fix)):
            starts[drive] = first
    return files, starts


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
