"""Resize, crop, flip and undistort. Each moves all the fields of a frame together, or refuses."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from prep.errors import Damaged, PrepError
from prep.fields import Size, Window
from prep.geometry import resample
from prep.geometry.lens import Lens
from prep.geometry.undistort import PinholeView
from prep.kinds import Frame


def size_of(size: int | Sequence[int]) -> Size:
    sides = list(size) if isinstance(size, Sequence) else [size, size]
    if len(sides) != 2 or not all(isinstance(side, int | np.integer) and side > 0 for side in sides):
        raise PrepError(f"`size` is a whole number of pixels, or a height and a width, not {size!r}.")
    return int(sides[0]), int(sides[1])


class Resize:
    """Resize all fields together. Give one of `size`, `short_side` and `max_side`.

    `size` stretches to a height and a width, or to a square. `short_side` scales the shorter side to that length, and
    `max_side` shrinks a frame whose longer side exceeds it. With `multiple`, each side is then rounded to the nearest
    multiple of that, such as a transformer's 14 pixels.
    """

    def __init__(
        self,
        size: int | Sequence[int] | None = None,
        *,
        max_side: int | None = None,
        short_side: int | None = None,
        multiple: int = 1,
    ) -> None:
        if [size, max_side, short_side].count(None) != 2:
            raise PrepError("Give Resize either a `size`, a `max_side` or a `short_side`.")
        self.size = None if size is None else size_of(size)
        self.max_side, self.short_side = (0 if side is None else size_of(side)[0] for side in (max_side, short_side))
        self.multiple = size_of(multiple)[0]

    def __call__(self, frame: Frame, random: np.random.Generator) -> Frame:
        frame.refuse(frame.refusing("resize"), self)
        scaled = [side * self.short_side / min(frame.size) for side in frame.size]
        sides = self.size or (scaled if self.short_side else resample.fitted(frame.size, self.max_side))
        height, width = (max(1, int(side / self.multiple + 0.5)) * self.multiple for side in sides)
        return frame.resized((height, width))


class Crop:
    """Cut a random window out of all fields, or with `centre` the middle one. `size` is a side, or a height and width.

    Pixels keep their size, unless the frame is too small and has to be enlarged. With `cover`, the window's sides are
    instead a random share, between those bounds, of the largest window of that shape, and it is resized to `size`.
    Where there are point pairs, a random window holds one of them if it can. As a dataset's first transform, it reads
    only the window's tiles.
    """

    def __init__(
        self, size: int | Sequence[int], *, cover: Sequence[float] | None = None, centre: bool = False
    ) -> None:
        if cover is not None and not (len(cover) == 2 and 0 < cover[0] <= cover[1] <= 1):
            raise PrepError(f"`cover` is a lowest and a highest share, above 0 and at most 1, not {cover!r}.")
        self.size, self.cover, self.centre = size_of(size), cover, centre

    def __call__(self, frame: Frame, random: np.random.Generator) -> Frame:
        window = self.window(frame, random)
        return self.finish(frame.but({name: array[window] for name, array in frame.pictures().items()}), window)

    def window(self, frame: Frame, random: np.random.Generator) -> Window:
        """Choose the rows and columns, without looking at a pixel."""
        fit = min(have / want for have, want in zip(frame.size, self.size, strict=True))
        zoom = fit * random.uniform(self.cover[0], self.cover[1]) if self.cover else min(fit, 1)
        sides = np.array([max(1, round(side * zoom)) for side in self.size])
        low, high = np.zeros(2, int), frame.size - sides
        if not self.centre and (pairs := frame.of_kind("pairs")) is not None:
            ends = pairs[:, :4].reshape(-1, 2, 2)
            if len(ends := ends[(np.ptp(ends, axis=1) < sides).all(axis=1)]):
                pair = ends[random.integers(len(ends))]
                low, high = np.maximum(low, pair.max(axis=0) - sides + 1), np.minimum(high, pair.min(axis=0))
        top, left = (high // 2 if self.centre else random.integers(low, high + 1)).tolist()
        return slice(top, top + int(sides[0])), slice(left, left + int(sides[1]))

    def finish(self, frame: Frame, window: Window) -> Frame:
        """Move everything else, in a frame whose per-pixel arrays are already cut to `window`."""
        frame.refuse(frame.refusing("crop"), self)
        return frame.cropped(window).resized(self.size)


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
        frame.refuse(frame.refusing("flip"), self)
        return frame.flipped() if random.random() < self.probability else frame


@lru_cache(maxsize=4)
def _pinhole(
    model: str | None, intrinsics: tuple[float, ...], distortion: tuple[float, ...], size: Size
) -> PinholeView:
    if not (lens := Lens.of(np.reshape(intrinsics, (3, 3)), model, np.array(distortion))):
        raise PrepError(f"Undistort does not know the camera model {model!r}. Leave out the transform.")
    try:
        return PinholeView.of(lens, size)
    except Damaged as error:
        raise PrepError(f"The {error}. Put Undistort before any crop.") from None


class Undistort:
    """Remove lens distortion, which leaves a pinhole camera of the same focal length, and no blank pixel.

    The frame's size changes by a few percent. Put it first: it then works out each camera's lens only once.
    """

    def __call__(self, frame: Frame, random: np.random.Generator) -> Frame:
        distortion = frame.arrays.get("distortion", np.zeros(0))
        if (
            "intrinsics" not in frame.arrays
            or not distortion.size
            or (frame.camera_model != "thin_prism_fisheye" and not distortion.any())
        ):
            return frame
        frame.refuse(frame.refusing("undistort"), self)
        return frame.undistorted(
            _pinhole(frame.camera_model, tuple(frame.arrays["intrinsics"].ravel()), tuple(distortion), frame.size)
        )
