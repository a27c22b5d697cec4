"""Lists and tables in text files, whatever their line ends, byte-order mark and spacing."""

import csv
import io
import math
import operator
from collections.abc import Iterator, Sequence

from prep.errors import Damaged
from prep.locations import Location, read_limited

SMALL = 1
"""The limit, in MB, for a text file that describes one sample or one camera."""
LONGEST_ROW = 10_000
_MOST_LINES, LIST_LINES, _LIST_MEGABYTES = 5_000_000, 2_000_000, 100


def _check_lines(data: bytes, most: int) -> None:
    if max(data.count(b"\n"), data.count(b"\r")) > most:
        raise Damaged(f"over the limit of {most:,} lines")


def read_list(location: Location) -> bytes:
    """Read a file in which the user lists samples, within the limits on its size."""
    data = read_limited(location, _LIST_MEGABYTES)
    _check_lines(data, LIST_LINES)
    return data


def lines(
    data: bytes, megabytes: int = 1000, longest: float = math.inf, comments: bool = False
) -> Iterator[tuple[int, str]]:
    """Number and stripped text of each line that is not blank. Lines that start with # come only with `comments`."""
    if len(data) > megabytes * 10**6:
        raise Damaged(f"over the limit of {megabytes:,} MB for such a text file", f"{len(data):,} bytes")
    _check_lines(data, _MOST_LINES)
    try:
        for number, line in enumerate(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig"), 1):
            if (line := line.strip()) and (comments or not line.startswith("#")):
                if len(line) > longest:
                    raise bad_line(number, [line[:80]], f"at most {longest:,} characters")
                yield number, line
    except UnicodeDecodeError:
        raise Damaged("not UTF-8 text", "save it as UTF-8") from None


def names(location: Location) -> list[str]:
    """The names in a user's list that has one on each line, perhaps as a spreadsheet saves a column."""
    return names_in(read_list(location))


def names_in(data: bytes) -> list[str]:
    found = (line.rstrip(",;\t ").strip('"') for _, line in lines(data, longest=LONGEST_ROW))
    return list(filter(None, found))


def words(line: str) -> list[str]:
    """The fields of a line in which none holds a separator: spaces, tabs, commas and semicolons. Quotes are dropped."""
    return line.replace(",", " ").replace(";", " ").replace('"', " ").split()


def cells(line: str, separator: str) -> list[str]:
    """The cells of a line of CSV."""
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error as error:
        raise Damaged("unreadable line", str(error)) from None


def rows(data: bytes, megabytes: int = 1000) -> Iterator[tuple[int, list[str]]]:
    """Number and `words` of each line."""
    for number, line in lines(data, megabytes, LONGEST_ROW):
        if fields := words(line):
            yield number, fields


def numbers(fields: Sequence[str], line: int, count: int | None = None) -> list[float]:
    """Fields as finite numbers, `count` of them if that is given."""
    try:
        values = list(map(float, fields))
    except ValueError:
        values = [math.nan]
    if not all(map(math.isfinite, values)) or count not in (None, len(values)):
        raise bad_line(line, fields, f"{count} number(s)" if count else "numbers")
    return values


def number_rows(data: bytes, count: int) -> Iterator[list[float]]:
    """Each line of a list that has `count` numbers on every one."""
    return (numbers(fields, line, count) for line, fields in rows(data))


def all_numbers(data: bytes, *counts: int) -> list[float]:
    """A small matrix of one of these lengths, however it is spread over lines."""
    values = [value for line, fields in rows(data, SMALL) for value in numbers(fields, line)]
    if len(values) not in counts:
        raise Damaged("wrong count of numbers", f"{len(values)}, expected {' or '.join(map(str, counts))}")
    return values


def table(data: bytes, *headings: str) -> Iterator[tuple[int, tuple[str, ...]]]:
    """The number and these cells, two or more, of each line of a CSV file that starts with its headings."""
    start, first = next(lines(data, longest=LONGEST_ROW), (1, ""))
    names = cells(first, separator := max(",;\t", key=first.count))
    if lacking := [heading for heading in headings if heading not in names]:
        raise Damaged("its first line lacks a heading", lacking[0])
    wanted = operator.itemgetter(*map(names.index, headings))
    reader = csv.reader(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig"), delimiter=separator, skipinitialspace=True)
    try:
        yield from ((reader.line_num, wanted(row)) for row in filter(any, reader) if reader.line_num > start)
    except (csv.Error, IndexError, UnicodeDecodeError):
        raise Damaged("unreadable line", f"line {reader.line_num} is not {len(names)} cells of UTF-8 text") from None


def bad_line(line: int, fields: Sequence[str], expected: str) -> Damaged:
    return Damaged("unreadable line", f"line {line} has {' '.join(fields)[:80]!r}, expected {expected}")
