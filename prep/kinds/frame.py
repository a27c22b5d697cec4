"""One sample's arrays, which change their geometry together."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from prep.errors import PrepError
from prep.fields import Array, Field, Sample, Size, Window
from prep.kinds import lookup
from prep.kinds.base import Change, Kind


@dataclass(frozen=True)
class Frame:
    """What a transform takes and returns. `arrays` are (height, width, ...) on a grid of `size`, NaN where unknown.

    `camera_model` says what `distortion` means. `plain` names fields without a kind that hold no geometry.
    """

    arrays: Sample
    fields: Mapping[str, Field]
    size: Size
    camera_model: str | None = None
    plain: Collection[str] = ()

    def but(self, arrays: Sample, size: Size | None = None) -> "Frame":
        """The frame with these arrays replaced or added."""
        return replace(self, arrays=self.arrays | arrays, size=size or self.size)

    def kind(self, name: str) -> Kind:
        """An array's kind. One that a transform has added has none."""
        if name in self.fields:
            return lookup.of(self.fields[name])
        return lookup.of(Field("", "float32", ("y", "x") if np.shape(self.arrays[name])[:2] == self.size else ()))

    def of_kind(self, kind: str) -> Array | None:
        return next((array for name, array in self.arrays.items() if self.kind(name).field.kind == kind), None)

    def pictures(self) -> Sample:
        return {name: array for name, array in self.arrays.items() if self.kind(name).field.per_pixel}

    def refusing(self, change: Change) -> list[str]:
        """The arrays that a change would leave untrue."""
        kinds = {name: self.kind(name) for name in sorted(self.arrays)}
        return [n for n, k in kinds.items() if k.field.has_stray_axes or (change in k.refuses and n not in self.plain)]

    def refuse(self, names: list[str], transform: object) -> None:
        if names:
            remedy = " It has no kind that suits it. Give it one, or if it holds no geometry, name it in `plain`."
            raise PrepError(
                f"{type(transform).__name__} cannot keep `{names[0]}` true. Leave out the field or the transform."
                + remedy * (not self.kind(names[0]).field.kind)
            )

    def resized(self, size: Size) -> "Frame":
        if size == self.size:
            return self
        return self.but({name: self.kind(name).resize(array, self, size) for name, array in self.arrays.items()}, size)

    def cropped(self, window: Window) -> "Frame":
        """The frame within `window`, to which its per-pixel arrays are already cut."""
        height, width = (part.stop - part.start for part in window)
        arrays = {name: self.kind(name).crop(array, self, window) for name, array in self.arrays.items()}
        return self.but(arrays, (height, width))

    def flipped(self) -> "Frame":
        return self.but({name: self.kind(name).flip(array, self) for name, array in self.arrays.items()})


type Transform = Callable[[Frame, np.random.Generator], Frame]
"""It draws only from the generator that it is given, and changes no array in place."""
