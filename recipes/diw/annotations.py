"""DIW's annotations: a line with an image's path, then a line for each relation."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from prep.errors import Damaged
from prep.fields import PAIRS, Array, Size
from prep.formats import text

_NUMBER = r"(\d{1,9})(?:\.0*)?"  # pandas saves a column that has empty cells as floats
_RELATION = re.compile(" ".join([*[_NUMBER] * 4, r"([<>])\S*", _NUMBER, _NUMBER]), re.ASCII)
_SIGN = re.compile(r"""[<>]|[,;\s"]=[,;\s"]""")
_FIELDS = ("ya", "xa", "yb", "xb", "relation", "width", "height")
_SPELLINGS = {"y1": "ya", "x1": "xa", "y2": "yb", "x2": "xb", "rel": "relation", "w": "width", "h": "height"}
_COORDINATE = re.compile(r"(?<![a-z])(?:[xyuv]|rows?|col(?:umn)?s?)[ab]?(?![a-z])|(?<![a-z])[ab][xy](?![a-z])", re.I)
_MOST_HEADINGS = 5


def _columns(line: int, heading: str) -> list[int] | None:
    """Where a line of headings has the seven fields of a relation. None if it gives no other order than the usual."""
    names = [re.sub(r"[\W_]", "", name.lower()) for name in _cells(heading)]
    names = [_SPELLINGS.get(name, name) for name in names]
    if set(_FIELDS) <= set(names):
        return [names.index(name) for name in _FIELDS]
    named = (word.lower().replace("_", "") for word in text.words(heading))
    if [name for word in named if (name := _SPELLINGS.get(word, word)) in _FIELDS[:4]] == list(_FIELDS[:4]):
        return None
    if len(_COORDINATE.findall(heading)) >= 4:  # read in the usual order, its points might be transposed
        raise text.bad_line(line, [heading], "the headings y_A, x_A, y_B, x_B, relation, width and height")
    return None


def _cells(line: str) -> list[str]:
    separator = max(",;\t", key=line.count)
    return text.cells(line, separator) if separator in line else line.split()


def _relation(line: str, columns: list[int] | None) -> list[str]:
    """A relation's fields in their usual order. Without headings, they must come first and in that order."""
    if not columns:
        return text.words(line)[: len(_FIELDS)]
    cells = _cells(line)
    if len(cells) == len(_FIELDS):  # any other heading is that of the path, on its own line
        columns = [sorted(columns).index(column) for column in columns]
    return [cells[column] for column in columns if column < len(cells) and cells[column]]


def records(data: bytes) -> dict[str, str]:
    """Each image's stem, with its relation lines as one string, which keeps half a million of them small.

    A path may repeat. The lines are left for `pairs` to check, so that a bad one costs only its own image.
    """
    found: dict[str, str] = {}
    further = defaultdict[str, list[str]](list)
    stem, columns = None, None
    for position, (line, content) in enumerate(text.lines(data, longest=text.LONGEST_ROW, comments=True)):
        head, suffix, rest = content.lower().rpartition(".thumb")
        fields = []
        if content.startswith("#"):
            if stem is None:  # NumPy writes headings as a comment
                columns = columns or _columns(line, content.lstrip("# "))
        elif suffix:
            stem = head[max(map(head.rfind, '/\\,;"\t')) + 1 :]
            found.setdefault(stem, "")
            if _SIGN.search(content):  # a table with one row for each relation
                fields = _relation(content if columns else rest, columns)
        elif stem is not None:
            fields = _relation(content, columns)
        elif position < _MOST_HEADINGS and "<" not in content and ">" not in content:
            columns = columns or _columns(line, content)  # YouTube3D's copy starts with other headings
        else:
            raise text.bad_line(line, [content], "the path of a .thumb file")
        if stem is not None and fields:
            if found[stem]:
                further[stem].append(" ".join(fields) + "\n")
            else:
                found[stem] = " ".join(fields) + "\n"
    for stem, lines in further.items():
        found[stem] += "".join(lines)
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
    if relations.count("\n") > PAIRS.most:
        raise Damaged(f"over the limit of {PAIRS.most:,} relations for one image")
    return np.array(list(_rows(relations, size)), np.int32)
