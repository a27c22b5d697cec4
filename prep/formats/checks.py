"""Checks that the readers share."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from prep.errors import BadSample, Damaged

MAX_PIXELS = 120_000_000
TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels"


def check_size(height: int, width: int) -> None:
    """Refuse a header before anything is allocated for it."""
    if height <= 0 or width <= 0:
        raise Damaged("header gives no size", f"{width}x{height}")
    if height * width > MAX_PIXELS:
        raise Damaged(TOO_LARGE, f"{width}x{height}")


def check_shape(shape: Sequence[int]) -> None:
    """The same for an array with axes in any order, of which one may hold up to four channels."""
    sides = sorted(shape)
    if len(sides) > 2 and 0 < sides[0] <= 4:
        del sides[0]
    check_size(math.prod(sides[:-1]), sides[-1] if sides else 1)


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """Around a library that decodes bytes in memory, where any failure but a lack of memory means bad bytes."""
    try:
        yield
    except (BadSample, MemoryError):
        raise
    except Exception as error:
        raise Damaged(f"unreadable {what}", str(error)) from error
