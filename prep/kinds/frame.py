"""What a transform takes and returns: one sample's NumPy arrays, as the store lays them out."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from prep.errors import PrepError
from prep.fields import Field, Sample, Size


@dataclass(frozen=True)
class Frame:
    """`arrays` are (height, width, ...) on a grid of `size`, with NaN where a value is missing.

    `camera_model` says what `distortion` means. `plain` names a custom recipe's fields that hold no geometry.
    """

    arrays: Sample
    fields: Mapping[str, Field]
    size: Size
    camera_model: str | None = None
    plain: Collection[str] = ()

    def but(self, arrays: Sample, size: Size | None = None) -> "Frame":
        """The frame with these arrays replaced or added."""
        return replace(self, arrays=self.arrays | arrays, size=size or self.size)

    def pictures(self) -> Sample:
        return {name: array for name, array in self.arrays.items() if self.fields[name].per_pixel}

    def allow_only(self, known: Collection[str], transform: object) -> None:
        """Refuse a field that `transform` would leave untrue."""
        if unknown := sorted(self.arrays.keys() - {*known, *self.plain}):
            raise PrepError(
                f"{type(transform).__name__} cannot keep `{unknown[0]}` true. Leave out the field or the transform. "
                "If it is a field of your own recipe and holds no geometry, name it in the dataset's `plain`."
            )


Transform: TypeAlias = Callable[[Frame, np.random.Generator], Frame]
"""It draws only from the generator that it is given, and changes no array in place."""
