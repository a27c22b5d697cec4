"""Cameras in text files: lists of poses as TUM has them, and single matrices."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from prep.errors import Damaged
from prep.fields import Array
from prep.formats import text
from prep.geometry import cameras

_HEADINGS = ["tx", "ty", "tz", "qx", "qy", "qz", "qw"]
_NUMBER, _SUFFIX = re.compile(r"0*(\d+)(?:\.(\d*))?"), re.compile(r"\.(png|jpe?g)$", re.IGNORECASE)


def from_record(record: Sequence[float]) -> Array:
    """The matrix of tx, ty, tz, qx, qy, qz and qw."""
    return cameras.pose(cameras.from_quaternion([record[6], *record[3:6]]), record[:3])


def keyed_records(data: bytes) -> Iterator[tuple[int, str, list[float]]]:
    """The number, the first word and the seven numbers of each line. A first line of the usual headings is passed."""
    for position, (line, row) in enumerate(text.rows(data)):
        if position or [word.lower() for word in row[1:]] not in (_HEADINGS, [*"xyz", *_HEADINGS[3:]]):
            if len(row) != 8:
                raise text.bad_line(line, row, f"a frame's name or stamp, and then {' '.join(_HEADINGS)}")
            yield line, row[0], text.numbers(row[1:], line)


def spelling(name: str) -> str:
    """One spelling for a frame's name: without an image's suffix, and for a number without needless zeros."""
    name = _SUFFIX.sub("", name)
    return f"{number[1]}.{(number[2] or '').rstrip('0')}" if (number := _NUMBER.fullmatch(name)) else name


def by_name(data: bytes) -> dict[str, list[float]]:
    """The records of a list, by the `spelling` of their frames."""
    found: dict[str, list[float]] = {}
    for line, name, record in keyed_records(data):
        if found.setdefault(spelling(name), record) != record:
            raise Damaged("a frame has two poses", f"line {line}, {name}")
    return found


def matrix(data: bytes) -> Array | None:
    """A 3x4 or 4x4 rigid transform. None if it is not finite, which is how trackers mark a frame that they lost."""
    rows = list(text.rows(data, text.SMALL))
    if any(word.lower().lstrip("+-") in ("inf", "nan") for _, row in rows for word in row):
        return None
    return cameras.rigid(np.reshape(text.all_numbers(data, 12, 16), (-1, 4)))


def intrinsics(data: bytes) -> Array:
    """K from fx, fy, cx and cy, or from a 3x3 or 4x4 matrix."""
    numbers = np.array(text.all_numbers(data, 4, 9, 16))
    if len(numbers) == 4:
        return cameras.checked(cameras.intrinsics(*numbers))
    square = numbers.reshape(round(len(numbers) ** 0.5), -1)
    if square[:3, 3:].any():
        raise Damaged("not a matrix of intrinsics", str(square.tolist())[:120])
    return cameras.checked(square[:3, :3])
