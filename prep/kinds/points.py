"""The kinds of points: in space, in pairs within one image, and matched between two."""

from collections.abc import Iterator

import cv2
import numpy as np

from prep.fields import Array, Size, Window
from prep.geometry import epipolar, resample
from prep.kinds.base import Context, Finite, Kind
from prep.kinds.cameras import shift, stretch
from prep.kinds.drawing import FAR, NEAR, Canvas, Panel

_MOST_DRAWN = 50


def ends(pairs: Array) -> Array:
    """The y and x of both points of each pair."""
    return pairs[:, :4].reshape(-1, 2)


def pairs_within(pairs: Array, window: Window) -> Array:
    """The pairs whose two points lie in the window, counted from its corner."""
    (top, height), (left, width) = ((part.start, part.stop - part.start) for part in window)
    moved = pairs - np.array([top, left, top, left, 0], pairs.dtype)
    return np.asarray(moved[((moved[:, :4] >= 0) & (moved[:, :4] < [height, width] * 2)).all(axis=1)])


class Points(Kind):
    """x, y and z in the camera's frame or the world's, as a list or for each pixel."""

    shapes, dtypes, is_list = (("n", 3), ("y", "x", 3)), "f", True

    def flip(self, values: Array, old: Context) -> Array:
        values = super().flip(values, old)
        values[..., 0] *= -1
        return values


class PointPairs(Kind):
    """Rows of yA, xA, yB, xB, and +1 if A is farther or -1 if it is nearer."""

    shapes, dtypes, is_list, refuses = (("n", 5),), "i", True, ("undistort",)

    def resize(self, values: Array, old: Context, size: Size) -> Array:
        moved = resample.moved_points(ends(values), old.size, size)
        return np.column_stack([moved.reshape(-1, 4), values[:, 4]]).astype(values.dtype)

    def crop(self, values: Array, old: Context, window: Window) -> Array:
        return pairs_within(values, window)

    def flip(self, values: Array, old: Context) -> Array:
        last = old.size[1] - 1
        return np.asarray(values * [1, -1, 1, -1, 1] + [0, last, 0, last, 0], values.dtype)

    def tensor(self, values: Array) -> tuple[Array, Array | None]:
        return super().tensor(values.astype(np.int64))

    @property
    def picture_titles(self) -> list[str]:
        return [self.title]

    def panels(self, values: Array, canvas: Canvas) -> Iterator[Panel]:
        image = canvas.photo.copy()
        for ya, xa, yb, xb, sign in values[:_MOST_DRAWN].tolist():
            cv2.line(image, (xa, ya), (xb, yb), (255, 255, 255), 1, cv2.LINE_AA)
            for point, farther in (((xa, ya), sign > 0), ((xb, yb), sign < 0)):
                for radius, colour in ((7, (255, 255, 255)), (5, FAR if farther else NEAR)):
                    cv2.circle(image, point, radius, colour, -1, cv2.LINE_AA)
        note = f"{_MOST_DRAWN} of {len(values):,} are drawn." * (len(values) > _MOST_DRAWN)
        yield Panel("Point pairs", image, key=[(NEAR, "nearer"), (FAR, "farther")], note=note)


class Matches(Finite):
    """Rows of x, y in a stereo pair's left view and x, y in its right one. SIFT's differ between processors."""

    shapes, refuses, reproducible, is_list = (("n", 4),), ("flip", "undistort"), False, True

    def resize(self, values: Array, old: Context, size: Size) -> Array:
        return epipolar.moved(values, *[stretch(old.size, size)] * 2)

    def crop(self, values: Array, old: Context, window: Window) -> Array:
        rows, columns = (part.stop - part.start for part in window)
        return epipolar.within(epipolar.moved(values, *[shift(window)] * 2), (rows, columns))
