"""One sample's arrays, which change their geometry together."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from prep.errors import PrepError
from prep.fields import Array, Field, Sample, Size, Window
from prep.geometry.undistort import PinholeView
from prep.kinds import lookup, maps
from prep.kinds.base import Change, Kind

type Normalization = tuple[tuple[float, ...], tuple[float, ...]]
"""The mean and the deviation of each channel."""
_NORMALISED = 4  # no photo of 0 to 1 passes this, even once it is normalised


@dataclass(frozen=True)
class Frame:
    """One sample's NumPy arrays, as a transform takes and returns them.

    `arrays` are by name. Per-pixel ones are (height, width, ...) on a grid of `size`, and floats are NaN where unknown.
    `fields` declares them, and `camera_model` says what `distortion` means. `plain` names the fields without a kind
    that hold no geometry. `whites` has the value of full intensity for colours that a transform has made floats.
    `normalization` is the mean and deviation of a `Normalize`, which is applied after all transforms.
    """

    arrays: Sample
    fields: Mapping[str, Field]
    size: Size
    camera_model: str | None = None
    plain: Collection[str] = ()
    whites: Mapping[str, float] = field(default_factory=dict)
    normalization: Normalization | None = None

    def but(self, arrays: Sample, size: Size | None = None) -> "Frame":
        """A copy with these arrays replaced or added. Give `size` if they are on another grid of pixels."""
        return replace(self, arrays=self.arrays | arrays, size=size or self.size)

    def kind(self, name: str) -> Kind:
        """An array's kind. One that a transform has added has none."""
        if name in self.fields:
            return lookup.of(self.fields[name])
        return lookup.of(Field("", "float32", ("y", "x") if np.shape(self.arrays[name])[:2] == self.size else ()))

    def of_kind(self, kind: str) -> Array | None:
        """The first array of this kind, such as "pairs", or None."""
        return next((array for name, array in self.arrays.items() if self.kind(name).field.kind == kind), None)

    def pictures(self) -> Sample:
        """The arrays that have a value for each pixel, by name."""
        return {name: array for name, array in self.arrays.items() if self.kind(name).field.per_pixel}

    def white(self, name: str) -> float:
        """The value that stands for full intensity in an array of colours."""
        dtype = self.arrays[name].dtype
        return np.iinfo(dtype).max if dtype.kind == "u" else self.whites.get(name, 1)

    def with_colours(self, arrays: Sample) -> "Frame":
        """Like `but`, for colours. Floats are taken as final, from 0 to 1 or normalised, and are not rescaled."""
        return replace(self.but(arrays), whites={**self.whites, **dict.fromkeys(arrays, 1)})

    def _white_of_floats(self, name: str, before: "Frame") -> float:
        new, top = self.arrays[name], np.iinfo(self.fields[name].dtype).max
        low, high = float(new.min()), float(new.max())
        if low >= 0:  # A dark photo is no brighter than one of 0 to 1, so it is held against what it was.
            was = float(before.arrays[name].max()) / before.white(name)
            return top if high > min(_NORMALISED, was * top**0.5) else 1
        if max(high, -low) <= _NORMALISED or abs(new.mean()) < 1e-3 * new.std():
            return 1
        raise PrepError(
            f"A transform leaves `{name}` from {low:g} to {high:g}, so its scale is in doubt. Clip it to 0 to {top}, "
            "or if these are the values that you want, return `frame.with_colours({...})`."
        )

    def with_whites_since(self, before: "Frame") -> "Frame":
        """The frame, knowing of each colour that is now floats whether it has its stored scale or runs from 0 to 1."""
        if self.whites is not before.whites:
            return self
        changed = [name for name, old in before.arrays.items() if self.arrays.get(name, old) is not old]
        colours = [n for n in changed if isinstance(kind := self.kind(n), maps.Layer) and kind.field.dtype[0] == "u"]
        found = {name: self._white_of_floats(name, before) for name in colours if self.arrays[name].dtype.kind != "u"}
        return replace(self, whites={**self.whites, **found})

    def finished(self, name: str) -> Array:
        """An array, with colours that a transform has made floats brought to 0 to 1."""
        values = np.asarray(self.arrays[name])
        is_scaled = name in self.whites and values.dtype.kind != "u" and self.whites[name] > 1
        return np.divide(values, self.whites[name], dtype=np.float32).clip(0, 1) if is_scaled else values

    def refusing(self, change: Change) -> list[str]:
        """The arrays that a change would leave untrue."""
        kinds = {name: self.kind(name) for name in sorted(self.arrays)}
        plain = {name for name in self.plain if name in kinds and not kinds[name].field.kind}
        return [n for n, k in kinds.items() if k.field.has_stray_axes or (change in k.refuses and n not in plain)]

    def refuse(self, names: list[str], transform: object) -> None:
        if names:
            remedy = " It has no kind that suits it. Give it one, or if it holds no geometry, name it in `plain`."
            raise PrepError(
                f"{type(transform).__name__} cannot keep `{names[0]}` true. Leave out the field or the transform."
                + remedy * (not self.kind(names[0]).field.kind)
            )

    def resized(self, size: Size) -> "Frame":
        """A copy at another size, with each array resampled or rescaled as its kind requires."""
        if size == self.size:
            return self
        return self.but({name: self.kind(name).resize(array, self, size) for name, array in self.arrays.items()}, size)

    def cropped(self, window: Window) -> "Frame":
        """The frame within `window`, to which its per-pixel arrays are already cut."""
        height, width = (part.stop - part.start for part in window)
        arrays = {name: self.kind(name).crop(array, self, window) for name, array in self.arrays.items()}
        return self.but(arrays, (height, width))

    def flipped(self) -> "Frame":
        """A copy that is mirrored left to right, with each array changed as its kind requires."""
        return self.but({name: self.kind(name).flip(array, self) for name, array in self.arrays.items()})

    def undistorted(self, view: PinholeView) -> "Frame":
        arrays = {name: self.kind(name).undistort(array, view) for name, array in self.arrays.items()}
        return replace(self.but(arrays, view.part.shape), camera_model="opencv")


type Transform = Callable[[Frame, np.random.Generator], Frame]
"""A function from a frame and a generator to a frame. It must use no other randomness, and edit no array in place."""
