"""GeoPose3K's text files: each sample's info.txt, and the split lists."""

import math

from prep.errors import Damaged, PrepError
from prep.fields import Array, Size
from prep.formats import text
from prep.geometry import cameras
from prep.source import File


def camera(data: bytes, size: Size) -> tuple[Array, Array]:
    """Intrinsics and pose from info.txt. Its last four lines, the values before refinement, are not used."""
    rows = list(text.rows(data, text.SMALL))[1:6]
    if len(rows) < 5:
        raise Damaged("info.txt has fewer than six lines")
    yaw, pitch, roll = text.numbers(rows[0][1], rows[0][0], 3)
    latitude, longitude, elevation, view = (text.numbers(row, line, 1)[0] for line, row in rows[1:])
    rotation = cameras.from_heading(1.5 * math.pi - yaw, pitch, roll)  # yaw 0 faces west, and grows counter-clockwise
    return cameras.from_field_of_view(view, size), cameras.ecef_pose(latitude, longitude, elevation, rotation)


def official_splits(lists: dict[str, File]) -> dict[str, str]:
    """Split by sample name, with _ for the colons that copies unpacked on Windows have lost."""
    splits: dict[str, str] = {}
    for split, file in lists.items():
        for _, name in file.read(lambda data: list(text.lines(data))):
            if splits.setdefault(name.replace(":", "_"), split.lower()) != split.lower():
                raise PrepError(
                    f"{name} is in two of GeoPose3K's split lists. Remove it from one, such as {file.place}."
                )
    return splits
