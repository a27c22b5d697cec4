"""Checks that the readers share."""

import math
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from prep.errors import BadSample, Damaged

MAX_PIXELS = 120_000_000
TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels"


def check_size(height: int, width: int) -> None:
    """Refuse a header's size if it is empty or too large, before anything is allocated for it."""
    if height <= 0 or width <= 0:
        raise Damaged("header gives no size", f"{width}x{height}")
    if height * width > MAX_PIXELS:
        raise Damaged(TOO_LARGE, f"{width}x{height}")


def check_shape(shape: Sequence[int]) -> None:
    """Refuse an array's shape if it is empty or too large. Its axes may have any order, and one may hold channels."""
    sides = sorted(shape)
    if len(sides) > 2 and 0 < sides[0] <= 4:
        del sides[0]
    check_size(math.prod(sides[:-1]), sides[-1] if sides else 1)


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """Turn a decoder's errors into `Damaged`. It works in memory, so any failure but a lack of that means bad bytes."""
    try:
        yield
    except (BadSample, MemoryError):
        raise
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # a half-opened HDF5 file in them would crash Python at its exit
        raise Damaged(f"unreadable {what}", str(error)) from error
