"""What every kind does unless it says otherwise."""

from collections.abc import Iterator
from typing import ClassVar, Literal, Protocol

import cv2
import numpy as np

from prep.errors import Damaged
from prep.fields import Array, Field, Size, Window
from prep.geometry import resample
from prep.geometry.undistort import PinholeView
from prep.kinds import drawing
from prep.kinds.drawing import Canvas, Panel

type Change = Literal["resize", "crop", "flip", "undistort"]


class Context(Protocol):
    """The sample that a field belongs to, as it is before a change."""

    @property
    def size(self) -> Size: ...
    @property
    def camera_model(self) -> str | None: ...
    def of_kind(self, kind: str) -> Array | None: ...


class Kind:
    """Values that do not depend on the image's geometry. If they are per pixel, they move with their pixels."""

    shapes: ClassVar[tuple[tuple[int | str, ...], ...]] = ()
    """The shapes that a field of this kind may have. With none, it may have any."""
    dtypes: ClassVar[str] = "biuf"
    """NumPy's letters for the types that it may have."""
    refuses: ClassVar[tuple[Change, ...]] = ()
    """The changes that cannot keep it true."""
    moves_with: ClassVar[str] = ""
    """The kind of another field that a change needs."""
    reproducible: ClassVar[bool] = True
    """Whether every processor gives the same values, so that they count in the content digest."""
    is_list: ClassVar[bool] = False
    """Whether a batch pads it to one length."""
    drawn_with: ClassVar[tuple[str, ...]] = ()
    """The kinds of the other fields that its pictures need."""
    shown_by: ClassVar[tuple[str, ...]] = ()
    """The kinds whose pictures show the standard field of this kind too, so that a page needs no more of it."""

    def __init__(self, field: Field) -> None:
        self.field, self.name, self.title = field, field.name, field.name.replace("_", " ").capitalize()

    @classmethod
    def fits(cls, field: Field) -> bool:
        return (not cls.shapes or field.shape in cls.shapes) and np.dtype(field.dtype).kind in cls.dtypes

    def check(self, values: Array) -> None:
        """Raise `Damaged` for values that cannot be of this kind."""

    def size(self, values: Array) -> Size | None:
        """The pixel grid that the values lie on, if any."""
        return resample.size_of(values) if self.field.per_pixel else None

    @property
    def decoded_field(self) -> Field:
        """The field as a reader gets it."""
        return self.field

    def decode(self, values: Array) -> Array:
        return values

    def resize(self, values: Array, old: Context, size: Size) -> Array:
        return resample.nearest(values, size) if self.field.per_pixel else values

    def crop(self, values: Array, old: Context, window: Window) -> Array:
        """The values within `window`. Per-pixel values come already cut to it, as only its tiles are read."""
        return values

    def flip(self, values: Array, old: Context) -> Array:
        """The values for the mirror image, which shows a world that is mirrored in x. The result is a new array."""
        if not self.field.per_pixel:
            return np.array(values)
        if values.shape[2:] in ((2,), (3,)) and values.dtype.name in ("uint8", "float32"):
            return cv2.flip(values, 1)  # NumPy copies such short runs of channels ten times more slowly
        return values[:, ::-1].copy()

    def undistort(self, values: Array, view: PinholeView) -> Array:
        """The values as a pinhole camera in the same place sees them."""
        if not self.field.per_pixel:
            return values
        # Of any type, as whole pixels of bytes.
        pixels = np.ascontiguousarray(values).reshape(*values.shape[:2], -1).view(np.uint8)
        return view.depth(pixels).view(values.dtype).reshape(*view.part.shape, *values.shape[2:])

    def tensor(self, values: Array) -> tuple[Array, Array | None]:
        """The values as training takes them, and where they are valid if they can have holes."""
        if values.dtype.kind == "u" and values.itemsize > 1:
            values = values.astype(np.int64)
        if not self.field.per_pixel:
            if self.is_list or (self.field.shape[:1] == ("n",) and not self.shapes):
                return values, np.asarray(np.isfinite(values).all(axis=tuple(range(1, values.ndim))))
            can_have_holes = values.dtype.kind == "f" and not any(self.shapes)
            return values, np.asarray(np.isfinite(values)) if can_have_holes else None
        if values.dtype.kind != "f":
            return values, None
        values = values.astype(np.float32, copy=False)
        finite = np.isfinite(values)
        if finite.ndim > 2:  # plane by plane, which is much faster than `all` over a short last axis
            finite = np.logical_and.reduce(list(np.moveaxis(finite.reshape(*finite.shape[:2], -1), 2, 0)))
        return values, finite

    @property
    def picture_titles(self) -> list[str]:
        """A title for each picture that `panels` can give."""
        return [self.title] * self.field.per_pixel

    def panels(self, values: Array, canvas: Canvas) -> Iterator[Panel]:
        """Its pictures. `values` have the size of the picture."""
        if not self.field.per_pixel:
            return
        whole = canvas.whole[self.name]
        planes = whole.reshape(*whole.shape[:2], -1)[..., :3].astype(float)
        known = planes[np.isfinite(planes)]
        low, high = (float(known.min()), float(known.max())) if known.size else (0, 1)
        shares = (resample.nearest(planes, resample.size_of(values)) - low) / ((high - low) or 1)
        if planes.shape[2] == 1:
            ticks = [f"{value:.3g}" for value in np.linspace(low, high, 5)]
            yield Panel(self.title, drawing.coloured(shares[..., 0], drawing.UNKNOWN), ticks)
            return
        colours = np.pad(shares.clip(0, 1), ((0, 0), (0, 0), (0, 3 - planes.shape[2])))
        note = f"The first channels as red, green and blue, from {low:.3g} to {high:.3g}."
        yield Panel(self.title, drawing.eight_bit(colours), note=note)


class Finite(Kind):
    """The base of kinds that have no holes."""

    dtypes = "f"

    def check(self, values: Array) -> None:
        if not np.isfinite(values).all():
            raise Damaged(f"`{self.name}` holds NaN or infinity")


class Scalar(Kind):
    """One number that does not depend on the image's geometry."""

    shapes = ((),)


class Unknown(Kind):
    """A field that names no kind. It might hold lengths in pixels, so no change of geometry may carry it along."""

    refuses = ("resize", "crop", "flip", "undistort")

    def holds_shares(self, values: Array) -> bool:
        """Whether this is one map of values from 0 to 1, such as a confidence, and so plainly no lengths in pixels."""
        return self.field.shape == ("y", "x") and not ((values < 0) | (values > 1)).any()
