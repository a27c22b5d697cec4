"""Lists and tables in text files, whatever their line ends, byte-order mark and spacing."""

import io
import math
from collections.abc import Iterator, Sequence

from prep.errors import Damaged


def lines(data: bytes) -> Iterator[tuple[int, str]]:
    """Number and stripped text of each line that is neither blank nor a # comment."""
    try:
        for number, line in enumerate(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig"), 1):
            if (line := line.strip()) and not line.startswith("#"):
                yield number, line
    except UnicodeDecodeError:
        raise Damaged("not UTF-8 text", "save it as UTF-8") from None


def rows(data: bytes) -> Iterator[tuple[int, list[str]]]:
    """Number and fields of each line. Spaces, tabs and commas separate fields."""
    for number, line in lines(data):
        if fields := line.replace(",", " ").split():
            yield number, fields


def numbers(fields: Sequence[str], line: int, count: int | None = None) -> list[float]:
    """Fields as finite numbers, `count` of them if that is given."""
    try:
        values = [float(field) for field in fields]
    except ValueError:
        values = [math.nan]
    if not all(map(math.isfinite, values)) or count not in (None, len(values)):
        raise bad_line(line, fields, f"{count} number(s)" if count else "numbers")
    return values


def all_numbers(data: bytes, count: int) -> list[float]:
    """A small matrix, however it is spread over lines."""
    values = [value for line, fields in rows(data) for value in numbers(fields, line)]
    if len(values) != count:
        raise Damaged("wrong count of numbers", f"{len(values)}, expected {count}")
    return values


def bad_line(line: int, fields: Sequence[str], expected: str) -> Damaged:
    return Damaged("unreadable line", f"line {line} has {' '.join(fields)[:80]!r}, expected {expected}")
