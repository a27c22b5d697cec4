"""DIW's annotations: a line with an image's path, then a line for each relation."""

import re
from collections.abc import Iterator

import numpy as np

from prep.errors import Damaged
from prep.fields import Array, Size
from prep.formats import text

_NUMBER = r"(\d{1,9})(?:\.0*)?"  # pandas saves a column that has empty cells as floats
_RELATION = re.compile(" ".join([*[_NUMBER] * 4, r"([<>])\S*", _NUMBER, _NUMBER]), re.ASCII)
_FIELDS = ("ya", "xa", "yb", "xb", "relation", "width", "height")
_MOST_HEADINGS = 5


def _columns(heading: str) -> list[int] | None:
    """Where a line of headings has the seven fields of a relation, if it names them all."""
    names = [name.lower().replace("_", "") for name in _cells(heading)]
    return [names.index(name) for name in _FIELDS] if set(_FIELDS) <= set(names) else None


def _cells(line: str) -> list[str]:
    return text.cells(line, max(",;\t", key=line.count))


def _relation(line: str, columns: list[int] | None) -> list[str]:
    """A relation's fields in their usual order. Without headings, they must come first and in that order."""
    if not columns:
        return text.words(line)[: len(_FIELDS)]
    cells = _cells(line)
    return [cells[column] for column in columns if column < len(cells) and cells[column]]


def records(data: bytes) -> dict[str, str]:
    """Each image's stem, with its relation lines as one string, which keeps half a million of them small.

    A path may repeat. The lines are left for `pairs` to check, so that a bad one costs only its own image.
    """
    found: dict[str, str] = {}
    stem, columns = None, None
    for position, (line, content) in enumerate(text.lines(data, longest=text.LONGEST_ROW)):
        head, suffix, rest = content.lower().rpartition(".thumb")
        if suffix:
            stem = head[max(map(head.rfind, '/\\,;"\t')) + 1 :]
            found.setdefault(stem, "")
            if "<" in content or ">" in content:  # a table with one row for each relation
                found[stem] += " ".join(_relation(content if columns else rest, columns)) + "\n"
        elif stem is not None:
            if fields := _relation(content, columns):
                found[stem] += " ".join(fields) + "\n"
        elif position < _MOST_HEADINGS and "<" not in content and ">" not in content:
            columns = columns or _columns(content)  # YouTube3D's copy starts with other headings
        else:
            raise text.bad_line(line, [content], "the path of a .thumb file")
    return found


def _rows(relations: str, size: Size) -> Iterator[tuple[int, ...]]:
    for line in relations.splitlines():
        if not (match := _RELATION.fullmatch(line)):
            raise Damaged("unreadable relation", f"{line[:80]!r}, expected y, x, y, x, < or >, width, height")
        ya, xa, yb, xb, width, height = map(int, match.group(1, 2, 3, 4, 6, 7))
        if (height, width) != size:
            raise Damaged("image and CSV differ in size", f"image {size[1]}x{size[0]}, CSV {width}x{height}")
        if min(ya, xa, yb, xb) < 1 or max(ya, yb) > height or max(xa, xb) > width:
            raise Damaged("relation has a point outside the image", line)
        if (ya, xa) == (yb, xb):
            raise Damaged("relation compares a point with itself", line)
        yield ya - 1, xa - 1, yb - 1, xb - 1, 1 if match[5] == ">" else -1


def pairs(relations: str, size: Size) -> Array:
    """One image's relations: yA, xA, yB, xB from 0, then +1 if A is farther and -1 if it is nearer."""
    return np.array(list(_rows(relations, size)), np.int32)
