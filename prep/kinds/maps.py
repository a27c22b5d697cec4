"""The kinds of images, masks, labels and per-pixel vectors."""

from collections.abc import Iterator

import cv2
import numpy as np

from prep import fields
from prep.errors import PrepError
from prep.fields import Array, Field, Size
from prep.geometry import resample
from prep.geometry.undistort import PinholeView
from prep.kinds import drawing
from prep.kinds.base import Context, Kind
from prep.kinds.drawing import MARK, SKY, Canvas, Panel

_LABEL_COLOURS = np.random.default_rng(0).integers(50, 256, (4096, 3), np.uint8)


def _shares(values: Array) -> Array:
    """Whole numbers as 0 to 1."""
    return np.divide(values, np.iinfo(values.dtype).max, dtype=np.float32) if values.dtype.kind == "u" else values


class Layer(Kind):
    """Colour that is a training target, such as albedo."""

    shapes, dtypes = (("y", "x", 3), ("y", "x")), "uf"

    def resize(self, values: Array, old: Context, size: Size) -> Array:
        if values.dtype.name in ("uint8", "uint16", "float32", "float64"):
            return resample.smooth(values, size)
        return resample.smooth(values.astype(np.float64), size).astype(values.dtype)  # OpenCV lacks the others

    def undistort(self, values: Array, view: PinholeView) -> Array:
        return view.photo(values if values.dtype.kind == "u" else values.astype(np.float32)).astype(values.dtype)

    def tensor(self, values: Array) -> tuple[Array, Array | None]:
        return super().tensor(_shares(values))

    def panels(self, values: Array, canvas: Canvas) -> Iterator[Panel]:
        yield Panel(self.title, drawing.eight_bit(values))


class Image(Layer):
    """A photo or a render: a network's input."""


class RightImage(Image):
    """The right view of a stereo pair, which a mirror would put on the left."""

    refuses, shown_by = ("flip", "undistort"), ("fundamental",)


class ImageFile(Kind):
    """The bytes of an image file, under the name `<image>_file`. It is decoded before any change of geometry."""

    shapes, refuses = (("n",),), ("resize", "crop", "flip")

    @classmethod
    def fits(cls, field: Field) -> bool:
        return super().fits(field) and field.dtype == "uint8" and fields.decoded_name(field.name) != field.name

    def size(self, values: Array) -> Size:
        from prep.formats import images

        return images.size(values.tobytes())

    @property
    def decoded_field(self) -> Field:
        return fields.RGB.but(name=fields.decoded_name(self.name))

    def decode(self, values: Array) -> Array:
        from prep.formats import images

        return images.rgb(values.tobytes())


class Mask(Kind):
    """True or false for each pixel."""

    shapes, dtypes, drawn_with = (("y", "x"),), "b", ("sky",)

    def panels(self, values: Array, canvas: Canvas) -> Iterator[Panel]:
        photo, whole = canvas.photo, canvas.whole[self.name]
        tinted = cv2.addWeighted(photo, 0.45, np.full_like(photo, MARK), 0.55, 0)
        image, key, sky = np.where(values[..., None], photo, tinted), [(MARK, "outside the mask")], canvas.sky & ~whole
        if sky.any():
            image[resample.nearest(sky, resample.size_of(values))] = SKY
            key.append((SKY, "sky"))
        note = f"The mask covers {whole.mean():.1%} of the frame."
        yield Panel(f"{self.title} mask", image, key=key, note=note)


class Sky(Mask):
    """The mask of the sky."""

    shown_by = ("depth", "sparse_depth")


class Label(Kind):
    """The number of each pixel's class or object, with 0 for none."""

    shapes, dtypes = (("y", "x"),), "iu"

    def tensor(self, values: Array) -> tuple[Array, Array | None]:
        return values.astype(np.int64), values != 0

    def panels(self, values: Array, canvas: Canvas) -> Iterator[Panel]:
        yield Panel(self.title, _LABEL_COLOURS[values.astype(np.int64) % 4096] * (values > 0)[..., None])


class Flow(Kind):
    """Motion in pixels, x then y."""

    shapes, dtypes, refuses = (("y", "x", 2),), "f", ("undistort",)

    def resize(self, values: Array, old: Context, size: Size) -> Array:
        scale = np.array([size[1] / old.size[1], size[0] / old.size[0]], np.float32)
        return resample.nearest(values, size) * scale

    def flip(self, values: Array, old: Context) -> Array:
        values = super().flip(values, old)
        values[..., 0] *= -1
        return values

    def panels(self, values: Array, canvas: Canvas) -> Iterator[Panel]:
        whole = canvas.whole[self.name].astype(np.float32)
        longest = max(float(np.percentile(np.hypot(*np.nan_to_num(whole, posinf=0, neginf=0).T), 99)), 1e-3)
        values = resample.nearest(whole, resample.size_of(values))
        x, y = (np.nan_to_num(values[..., axis]) for axis in (0, 1))
        length, angle = cv2.cartToPolar(x, y, angleInDegrees=True)
        wheel = np.dstack([angle, (length / longest).clip(0, 1), np.isfinite(values).all(axis=2)]).astype(np.float32)
        key = [((255, 0, 0), "right"), ((128, 255, 0), "down"), ((0, 255, 255), "left"), ((128, 0, 255), "up")]
        image = (255 * cv2.cvtColor(wheel, cv2.COLOR_HSV2RGB)).astype(np.uint8)
        yield Panel(self.title, image, key=key, note=f"Full colour is {longest:.3g} pixels or more.")


class Normals(Kind):
    """Unit vectors, x first. Whole numbers span -1 to 1 over their range. In any type, three zeros mean none."""

    shapes, dtypes = (("y", "x", 3),), "uf"

    def flip(self, values: Array, old: Context) -> Array:
        probe, valid = self.tensor(values[::8, ::8])
        lengths = np.linalg.norm(probe[valid], axis=1)
        if np.count_nonzero(np.abs(lengths - 1) > 0.1) > len(lengths) / 2:
            raise PrepError(
                f"Flip cannot mirror `{self.name}` that are not unit vectors, as their encoding is unknown. "
                "Leave out the field or the transform."
            )
        values = super().flip(values, old)
        top = np.iinfo(values.dtype).max if values.dtype.kind == "u" else 0
        values[..., 0] = np.where(values.any(axis=2), top - values[..., 0], 0) if top else -values[..., 0]
        return values

    def tensor(self, values: Array) -> tuple[Array, Array | None]:
        vectors, finite = super().tensor(_shares(values) * 2 - 1 if values.dtype.kind == "u" else values)
        return vectors, np.asarray(finite) & values.any(axis=2)

    def panels(self, values: Array, canvas: Canvas) -> Iterator[Panel]:
        yield Panel(self.title, drawing.eight_bit((values + 1) / 2 if (values < 0).any() else values))
