"""Cameras in text files: lists of poses as TUM has them, and single matrices."""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from prep.errors import Damaged
from prep.fields import Array
from prep.formats import text
from prep.geometry import cameras

_HEADINGS = ["tx", "ty", "tz", "qx", "qy", "qz", "qw"]
_NUMBER, _SUFFIX = re.compile(r"0*(\d+)(?:\.(\d*))?"), re.compile(r"\.(png|jpe?g)$", re.IGNORECASE)


def from_record(record: Sequence[float]) -> Array:
    """The matrix of tx, ty, tz, qx, qy, qz and qw, or of the rows of a 3x4 or 4x4 rigid transform."""
    if len(record) > 7:
        return cameras.rigid(np.reshape(record, (-1, 4)))
    return cameras.pose(cameras.from_quaternion([record[6], *record[3:6]]), record[:3])


def _is_lost(words: Iterable[str]) -> bool:
    """Whether a pose is not finite, which is how trackers mark a frame that they lost."""
    return any(word.lower().lstrip("+-") in ("inf", "nan") for word in words)


def _spelling(name: str) -> str:
    """One spelling for a frame's name: without an image's suffix, and for a number without needless zeros."""
    name = _SUFFIX.sub("", name)
    return f"{number[1]}.{number[2] or ''}".rstrip("0").rstrip(".") if (number := _NUMBER.fullmatch(name)) else name


def _by_name(rows: list[tuple[int, list[str]]]) -> dict[str, list[float] | None]:
    found: dict[str, list[float] | None] = {}
    has_headings = bool(rows) and [word.lower() for word in rows[0][1][1:]] in (_HEADINGS, [*"xyz", *_HEADINGS[3:]])
    for line, (name, *words) in rows[has_headings:]:
        if len(words) != 7:
            raise text.bad_line(line, [name, *words], f"a frame's name and then {' '.join(_HEADINGS)}, or a matrix")
        record = None if _is_lost(words) else text.numbers(words, line)
        if found.setdefault(_spelling(name), record) != record:
            raise Damaged("a frame has two poses", f"line {line}, {name}")
    return found


def of_frames(frames: Collection[str], data: bytes) -> dict[str, list[float] | None]:
    """Each frame's record in a list. A line has a name and seven numbers, or is the matrix of the frame of its number.

    A list that seems to be keyed otherwise than the frames are named is refused, since some keys would match by chance.
    """
    rows, names = list(text.rows(data)), {frame: _spelling(frame) for frame in frames}
    numbers = {int(name) for name in names.values() if name.isdecimal()}
    if rows and len(rows[0][1]) in (12, 16):
        records = (None if _is_lost(row) else text.numbers(row, line, len(rows[0][1])) for line, row in rows)
        listed = {str(number): record for number, record in enumerate(records)}
        fits = bool(numbers) and max(numbers) < len(rows) and (0 in numbers or max(numbers) == len(rows) - 1)
    else:
        listed = _by_name(rows)
        keys = {int(name) for name in listed if name.isdecimal()}
        in_seconds = len(numbers) == len(names) and any("." in name for name in filter(_NUMBER.fullmatch, listed))
        fits = not in_seconds and not (len(keys) > 1 and any(keys == {n + step for n in numbers} for step in (1, -1)))
    if not fits or listed.keys().isdisjoint(names.values()):
        ours, theirs = (", ".join([*each][:3]) or "none" for each in (listed, frames))
        raise Damaged("its lines are not named or numbered like the frames", f"{ours}, against {theirs}")
    return {frame: listed.get(name) for frame, name in names.items()}


def matrix(data: bytes) -> Array | None:
    """The 3x4 or 4x4 rigid transform of one frame, or None if that was lost."""
    is_lost = _is_lost(word for _, row in text.rows(data, text.SMALL) for word in row)
    return None if is_lost else from_record(text.all_numbers(data, 12, 16))


def intrinsics(data: bytes) -> Array:
    """K from fx, fy, cx and cy, or from a 3x3 or 4x4 matrix."""
    numbers = np.array(text.all_numbers(data, 4, 9, 16))
    if len(numbers) == 4:
        return cameras.checked(cameras.intrinsics(*numbers))
    square = numbers.reshape(round(len(numbers) ** 0.5), -1)
    if square[:3, 3:].any():
        raise Damaged("not a matrix of intrinsics", str(square.tolist())[:120])
    return cameras.checked(square[:3, :3])
