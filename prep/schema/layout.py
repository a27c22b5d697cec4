"""How a store's fields are cut into shards and chunks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from prep.fields import Field, Size


@dataclass(frozen=True)
class Grid:
    """One array: a shard holds `rows` samples, and each sample has room for `counts` chunks of shape `chunk`.

    A scalar is stored as an array of one value, so that its shape can say whether a sample has it.
    """

    field: Field
    rows: int
    chunk: tuple[int, ...]
    counts: tuple[int, ...]

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.field.dtype)

    @cached_property
    def per_row(self) -> int:
        return math.prod(self.counts)

    @property
    def room(self) -> tuple[int, ...]:
        return tuple(length * count for length, count in zip(self.chunk, self.counts, strict=True))

    @property
    def fill(self) -> Any:
        return math.nan if self.dtype.kind == "f" else self.dtype.type(0).item()

    def is_stored_like(self, other: "Grid") -> bool:
        """Whether a sample's chunks are the same bytes in both."""
        ours, theirs = ((g.dtype, g.field.codec, g.field.shape, g.chunk, g.counts) for g in (self, other))
        return ours == theirs

    def file(self, shard: int) -> str:
        # Dots and not slashes, which would cost up to three folders for each shard.
        return f"{self.field.name}/c.{shard}{'.0' * len(self.chunk)}"


@dataclass(frozen=True)
class Layout:
    fields: tuple[Field, ...]
    rows: int
    tile: Size
    largest: Size

    @cached_property
    def grids(self) -> dict[str, Grid]:
        return {field.name: self.grid(field) for field in self.fields}

    def grid(self, field: Field) -> Grid:
        axes = {
            "y": (self.tile[0], self.largest[0]),
            "x": (self.tile[1], self.largest[1]),
            "n": (field.step, field.most),
        }
        cuts = [axes[axis] if isinstance(axis, str) else (axis, axis) for axis in field.shape or (1,)]
        return Grid(field, self.rows, tuple(step for step, _ in cuts), tuple(-(-most // step) for step, most in cuts))

    def with_fields(self, fields: Iterable[Field]) -> "Layout":
        return replace(self, fields=tuple(fields))

    def compressed_like(self, other: "Layout") -> "Layout":
        """This layout with the codecs that the other has for fields of the same names."""
        codecs = {field.name: field.codec for field in other.fields}
        return self.with_fields(field.but(codec=codecs.get(field.name, field.codec)) for field in self.fields)
