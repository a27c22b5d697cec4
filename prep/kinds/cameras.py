"""The kinds of camera parameters."""

from collections.abc import Iterator

import cv2
import numpy as np

from prep.errors import PrepError
from prep.fields import Array, Size, Window
from prep.geometry import cameras, epipolar
from prep.geometry.undistort import PinholeView
from prep.kinds import drawing
from prep.kinds.base import Context, Finite
from prep.kinds.drawing import Canvas, Panel

# The coefficients whose terms are even in x: p2, the thin prism's along x, and OpenCV's tilt about y.
_MIRRORED_COEFFICIENTS = {"opencv": (3, 8, 9, 13), "thin_prism_fisheye": (3, 6)}
_LINES = 10


def shift(window: Window) -> Array:
    """The homography from a frame's pixels to those of a window in it."""
    return cameras.intrinsics(1, 1, -window[1].start, -window[0].start)


def stretch(old: Size, new: Size) -> Array:
    """The homography from a frame's pixels to those of the frame at another size."""
    return cameras.rescaled(np.eye(3), old, new)


class Intrinsics(Finite):
    """The matrix K, in OpenCV's axes, with pixel centres at whole numbers."""

    shapes = ((3, 3),)

    def check(self, values: Array) -> None:
        cameras.checked(values)

    def resize(self, values: Array, old: Context, size: Size) -> Array:
        return cameras.rescaled(values, old.size, size)

    def crop(self, values: Array, old: Context, window: Window) -> Array:
        return np.asarray(shift(window) @ values, values.dtype)

    def flip(self, values: Array, old: Context) -> Array:
        return np.asarray(cameras.intrinsics(-1, 1, old.size[1] - 1, 0) @ values * [-1, 1, 1], values.dtype)

    def undistort(self, values: Array, view: PinholeView) -> Array:
        return view.intrinsics.astype(values.dtype)


class RightIntrinsics(Intrinsics):
    refuses = ("flip", "undistort")


class Distortion(Finite):
    """The coefficients of the lens model that the store names. They act before K, so only a flip changes them."""

    shapes = (("n",), *((length,) for length in range(1, 15)))

    def flip(self, values: Array, old: Context) -> Array:
        if old.camera_model not in _MIRRORED_COEFFICIENTS:
            raise PrepError(
                f"Flip cannot mirror the `{self.name}` of the camera model {old.camera_model!r}. "
                "Leave out the field or the transform."
            )
        return np.where(np.isin(np.arange(len(values)), _MIRRORED_COEFFICIENTS[old.camera_model]), -values, values)

    def undistort(self, values: Array, view: PinholeView) -> Array:
        return np.zeros_like(values)


class Pose(Finite):
    """A rigid transform, such as from the camera to the world."""

    shapes = ((4, 4), (3, 4))

    def check(self, values: Array) -> None:
        cameras.rigid(values)

    def flip(self, values: Array, old: Context) -> Array:
        return np.asarray(values * np.outer([-1, 1, 1, 1], [-1, 1, 1, 1])[: len(values)], values.dtype)


class RelativePose(Pose):
    """The transform from a stereo pair's left camera to its right one."""

    refuses = ("flip",)


class Fundamental(Finite):
    """The matrix that takes a pixel of a stereo pair's left view to its line in the right one."""

    shapes, refuses, drawn_with = ((3, 3),), ("flip", "undistort"), ("right_image", "matches")

    def resize(self, values: Array, old: Context, size: Size) -> Array:
        return epipolar.warped(values, *[stretch(old.size, size)] * 2).astype(values.dtype)

    def crop(self, values: Array, old: Context, window: Window) -> Array:
        return epipolar.warped(values, *[shift(window)] * 2).astype(values.dtype)

    @property
    def picture_titles(self) -> list[str]:
        return ["Matches, left", "Their epipolar lines, right"]

    def panels(self, values: Array, canvas: Canvas) -> Iterator[Panel]:
        if "right_image" not in canvas.by_kind:
            return
        left, right = canvas.photo.copy(), drawing.eight_bit(canvas.by_kind["right_image"]).copy()
        if (matches := canvas.by_kind.get("matches")) is None:
            yield Panel("Right photo", right)
            return
        width = left.shape[1]
        some = matches[np.argsort(matches[:, 1])][len(matches) // (2 * _LINES) :: max(1, len(matches) // _LINES)]
        for index, (x, y, u, v) in enumerate(some.tolist()):
            colour = drawing.PALETTE[index * 97 % 256].tolist()
            a, b, c = values @ (x, y, 1)
            if abs(b) > 1e-3 * abs(a):
                cv2.line(right, (0, round(-c / b)), (width, round(-(c + a * width) / b)), colour, 1, cv2.LINE_AA)
            for image, point in ((left, (x, y)), (right, (u, v))):
                cv2.circle(image, (round(point[0]), round(point[1])), 4, colour, 2, cv2.LINE_AA)
        yield Panel(self.picture_titles[0], left, note=f"{len(some)} of {len(matches):,} are drawn.")
        yield Panel(self.picture_titles[1], right)
