"""Resize, crop and flip. Each moves all the fields of a frame together, or refuses."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import cv2
import numpy as np

from prep.errors import PrepError
from prep.fields import STEREO, Array, Size
from prep.geometry import cameras, epipolar, resample
from prep.kinds.frame import Frame

Window: TypeAlias = tuple[slice, slice]

_MAPS = {"rgb", "render", "shading", "albedo", "normals", "depth", "ordinal", "flow", "sky", "terrain"}
_MONOCULAR = _MAPS | {"segmentation", "instances", "pairs", "intrinsics", "distortion", "pose"}
_STEREO = {field.name for field in STEREO}
# The coefficients whose terms are even in x: p2, the thin prism's along x, and OpenCV's tilt about y.
_MIRRORED_COEFFICIENTS = {"opencv": (3, 8, 9, 13), "thin_prism_fisheye": (3, 6)}


def _size(size: int | Sequence[int]) -> Size:
    sides = list(size) if isinstance(size, Sequence) else [size, size]
    if len(sides) != 2 or not all(isinstance(side, int | np.integer) and side > 0 for side in sides):
        raise PrepError(f"`size` is a whole number of pixels, or a height and a width, not {size!r}.")
    return operator.index(sides[0]), operator.index(sides[1])


def _resized(frame: Frame, size: Size) -> Frame:
    return replace(frame, arrays=resample.resize(frame.arrays, frame.fields, frame.size, size), size=size)


class Resize:
    """Stretch to `size`, or shrink to `max_side` exactly as `prep run --max-side` does."""

    def __init__(self, size: int | Sequence[int] | None = None, *, max_side: int | None = None) -> None:
        if (size is None) == (max_side is None):
            raise PrepError("Give Resize either a `size` or a `max_side`.")
        self.size = None if size is None else _size(size)
        self.max_side = 0 if max_side is None else _size(max_side)[0]

    def __call__(self, frame: Frame, random: np.random.Generator) -> Frame:
        frame.allow_only(_MONOCULAR | _STEREO, self)
        return _resized(frame, self.size or resample.fitted(frame.size, self.max_side))


class Crop:
    """A random window, as `size` pixels. As a dataset's first transform it reads only the window's tiles.

    Pixels keep their size, unless the frame is too small and has to be enlarged. With `cover`, the window's sides are
    instead a random share, between those bounds, of the largest window of that shape, and it is resized to `size`.
    Where there are point pairs, the window holds one of them if it can.
    """

    def __init__(
        self, size: int | Sequence[int], *, cover: Sequence[float] | None = None, centre: bool = False
    ) -> None:
        if cover is not None and not (len(cover) == 2 and 0 < cover[0] <= cover[1] <= 1):
            raise PrepError(f"`cover` is a lowest and a highest share, above 0 and at most 1, not {cover!r}.")
        self.size, self.cover, self.centre = _size(size), cover, centre

    def __call__(self, frame: Frame, random: np.random.Generator) -> Frame:
        window = self.window(frame, random)
        return self.finish(frame.but({name: array[window] for name, array in frame.pictures().items()}), window)

    def window(self, frame: Frame, random: np.random.Generator) -> Window:
        """Choose the rows and columns, without looking at a pixel."""
        fit = min(have / want for have, want in zip(frame.size, self.size, strict=True))
        zoom = fit * random.uniform(self.cover[0], self.cover[1]) if self.cover else min(fit, 1)
        sides = np.array([max(1, round(side * zoom)) for side in self.size])
        low, high = np.zeros(2, int), frame.size - sides
        if not self.centre and "pairs" in frame.arrays:
            ends = frame.arrays["pairs"][:, :4].reshape(-1, 2, 2)
            if len(ends := ends[(np.ptp(ends, axis=1) < sides).all(axis=1)]):
                pair = ends[random.integers(len(ends))]
                low, high = np.maximum(low, pair.max(axis=0) - sides + 1), np.minimum(high, pair.min(axis=0))
        top, left = (high // 2 if self.centre else random.integers(low, high + 1)).tolist()
        return slice(top, top + int(sides[0])), slice(left, left + int(sides[1]))

    def finish(self, frame: Frame, window: Window) -> Frame:
        """Move everything else, in a frame whose per-pixel arrays are already cut to `window`."""
        frame.allow_only(_MONOCULAR | _STEREO, self)
        (top, height), (left, width) = ((part.start, part.stop - part.start) for part in window)
        old, shift = frame.arrays, cameras.intrinsics(1, 1, -left, -top)
        new = {name: shift @ old[name] for name in old.keys() & {"intrinsics", "intrinsics_right"}}
        new |= epipolar.moved(old, shift, shift)
        if "matches" in new:
            new["matches"] = epipolar.within(new["matches"], (height, width))
        if "pairs" in old:
            pairs = old["pairs"] - np.array([top, left, top, left, 0], np.int32)
            new["pairs"] = pairs[((pairs[:, :4] >= 0) & (pairs[:, :4] < [height, width] * 2)).all(axis=1)]
            if "ordinal" in old:
                # A point is near or far only beside its partner.
                points = tuple(new["pairs"][:, :4].reshape(-1, 2).T)
                new["ordinal"] = np.full((height, width), np.nan, np.float32)
                new["ordinal"][points] = old["ordinal"][points]
        return _resized(frame.but(new, (height, width)), self.size)


class Flip:
    """Mirror left and right, with this `probability`.

    The result shows a world that is mirrored in its x axis, so poses stay rigid, and normals stay true whether they
    are in the camera's frame or the world's. Stereo pairs are refused: their right camera would end up on the left.
    """

    def __init__(self, probability: float = 0.5) -> None:
        if not 0 <= probability <= 1:
            raise PrepError(f"Flip takes a probability from 0 to 1, not {probability!r}.")
        self.probability = probability

    def __call__(self, frame: Frame, random: np.random.Generator) -> Frame:
        frame.allow_only(_MONOCULAR, self)
        if random.random() >= self.probability:
            return frame
        old, last = frame.arrays, frame.size[1] - 1
        new = {name: _mirrored(array) for name, array in frame.pictures().items()}
        if "flow" in new:
            new["flow"][..., 0] *= -1
        if "normals" in new:
            new["normals"][..., 0] = _opposite_x(new["normals"])
        if "pairs" in old:
            new["pairs"] = (old["pairs"] * [1, -1, 1, -1, 1] + [0, last, 0, last, 0]).astype(np.int32)
        if "intrinsics" in old:
            new["intrinsics"] = cameras.intrinsics(-1, 1, last, 0) @ old["intrinsics"] * [-1, 1, 1]
        if "pose" in old:
            new["pose"] = old["pose"] * np.outer([-1, 1, 1, 1], [-1, 1, 1, 1])
        if "distortion" in old:
            if frame.camera_model not in _MIRRORED_COEFFICIENTS:
                raise PrepError(
                    f"Flip cannot mirror the `distortion` of the camera model {frame.camera_model!r}. "
                    "Leave out the field or the transform."
                )
            mirrored = np.isin(np.arange(len(old["distortion"])), _MIRRORED_COEFFICIENTS[frame.camera_model])
            new["distortion"] = np.where(mirrored, -old["distortion"], old["distortion"])
        return frame.but(new)


def _mirrored(array: Array) -> Array:
    if array.ndim == 3 and array.shape[2] in (2, 3) and array.dtype.name in ("uint8", "float32"):
        return cv2.flip(array, 1)  # NumPy copies such short runs of channels ten times more slowly
    return array[:, ::-1].copy()


def _opposite_x(normals: Array) -> Array:
    """Whole numbers span -1 to 1 over their range. In any type, three zeros mean no normal."""
    probe = normals[::8, ::8].reshape(-1, 3)
    probe = probe[probe.any(axis=1) & np.isfinite(probe).all(axis=1)]
    top = np.iinfo(normals.dtype).max if normals.dtype.kind == "u" else 0
    lengths = np.linalg.norm(probe / top * 2 - 1 if top else probe, axis=1)
    if np.count_nonzero(np.abs(lengths - 1) > 0.1) > len(lengths) / 2:
        raise PrepError(
            "Flip cannot mirror `normals` that are not unit vectors, as their encoding is unknown. "
            "Leave out the field or the transform."
        )
    return np.where(normals.any(axis=2), top - normals[..., 0], 0) if top else -normals[..., 0]
