"""DIW's annotations: a line with an image's path, then a line for each relation."""

import re
from collections.abc import Iterator

import numpy as np

from prep.errors import Damaged
from prep.fields import Array, Size
from prep.formats import text

_RELATION = re.compile(r"(\d{1,9}) (\d{1,9}) (\d{1,9}) (\d{1,9}) ([<>])\S* (\d+) (\d+)", re.ASCII)


def records(data: bytes) -> dict[str, str]:
    """Each image's stem, with its relation lines as one string, which keeps half a million of them small.

    A path may repeat. The lines are left for `pairs` to check, so that a bad one costs only its own image.
    """
    found: dict[str, str] = {}
    stem = None
    for position, (line, content) in enumerate(text.lines(data)):
        head, suffix, _ = content.lower().rpartition(".thumb")
        if suffix:
            stem = head[max(head.rfind("/"), head.rfind("\\")) + 1 :]
            found.setdefault(stem, "")
        elif stem is not None:
            found[stem] += " ".join(content.replace(",", " ").split()) + "\n"
        elif position:  # YouTube3D's copy starts with one line of headings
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
