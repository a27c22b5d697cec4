"""Curves between distance and the stored training target."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import cv2
import numpy as np
import numpy.typing as npt

from prep.errors import Damaged, PrepError
from prep.fields import Array
from prep.schema.records import DepthMeaning

type CurveName = Literal["log", "zbuffer", "linear"]
_ROUNDING = 1e-6  # a recipe may compute its curve in float32
_BLOCK = 1 << 15  # values at a time, so that the float64 copy stays in the cache


@dataclass(frozen=True)
class Curve:
    """Maps distance to the stored `depth`: it clips to `near`..`far`, and maps that range to 0..1.

    "linear" does so evenly, "log" by log(1 + distance - near), and "zbuffer" evenly in 1 / distance. "none" only clips.
    """

    name: CurveName | Literal["none"] = "none"
    near: float = 0.0
    far: float = math.inf

    def __post_init__(self) -> None:
        if not 0 <= self.near < self.far:
            raise PrepError(f"`near` ({self.near:g}) must be 0 or more, and below `far` ({self.far:g}).")
        if self.name != "none" and math.isinf(self.far):
            raise PrepError(f"`far` must be finite, since the {self.name} curve maps it to 1.")
        if self.name == "zbuffer" and self.near == 0:
            raise PrepError("`curve` zbuffer is constant at `near` 0. Give `near` above 0, or use `curve` log.")

    def encode(self, distance: npt.ArrayLike) -> Array:
        """Turn distances into float32 values to store. NaN stays NaN, and all else is clipped and counts as valid."""
        return self._in_blocks(np.asarray(distance), lambda block: block)

    def encode_known(self, distance: Array, above: float = 0.0, below: float = math.inf) -> Array:
        """`encode(known(distance, above, below))`, in one pass over a large map."""
        return self._in_blocks(distance, lambda block: known(block, above, below))

    def _in_blocks(self, values: Array, first: Callable[[Array], Array]) -> Array:
        target = np.empty(values.shape, np.float32)
        flat, out = values.reshape(-1), target.reshape(-1)
        # A clip, or one division by a float32, comes out the same in float32 as by way of float64.
        one_division = self.name == "linear" and not self.near and self.far == float(np.float32(self.far))
        is_float32 = (self.name == "none" or one_division) and values.dtype == np.float32
        for start in range(0, flat.size, _BLOCK):
            block = out[start : start + _BLOCK]
            part = first(flat[start : start + _BLOCK])
            part = part if is_float32 else part.astype(np.float64)
            block[:] = self._encode(part.clip(self.near, self.far, out=block if is_float32 else part))
            cv2.patchNaNs(block, math.nan)  # one bit pattern, for the digests
        return target

    def _encode(self, d: Array) -> Array:
        """Apply the curve to clipped distances, which it may overwrite."""
        # float64 and one rounding: float32 logarithms differ between processors.
        if self.name == "zbuffer":
            d = self.far * (d - self.near) / (d * (self.far - self.near))
        elif self.name == "log":
            d -= self.near
            d += 1
            np.log(d, out=d, where=d == d)  # NaN would take a slow path
            d /= math.log(self.far - self.near + 1)
        elif self.name == "linear":
            d -= self.near
            d /= self.far - self.near
        return d

    def decode(self, target: npt.ArrayLike) -> Array:
        """Turn stored values back into float32 distances."""
        if self.name == "none":
            return np.array(target, np.float32)
        z = np.asarray(target, np.float64)
        span = self.far - self.near
        if self.name == "zbuffer":
            z = self.far * self.near / (self.near + (1 - z) * span)
        elif self.name == "log":
            z = np.expm1(z * math.log1p(span)) + self.near
        else:
            z = z * span + self.near
        return np.asarray(z, np.float32)

    def check(self, target: Array) -> None:
        """Reject a target with values that `encode` cannot give, such as infinity, or metres where 0..1 is declared."""
        low, high = np.fmin.reduce(target, axis=None), np.fmax.reduce(target, axis=None)
        least, most = (self.near, self.far) if self.name == "none" else (0.0, 1.0)
        if low < np.float32(least) * (1 - _ROUNDING) or high > np.float32(most) * (1 + _ROUNDING) or np.isinf(high):
            raise Damaged("depth is outside its declared curve", f"{low:g} to {high:g}, not {least:g} to {most:g}")

    def encode_counts(self, counts: Array, per_metre: float, below: float = math.inf) -> Array:
        """Encode a 16-bit sensor image with `per_metre` counts to the metre. 0 and counts from `below` on give NaN."""
        row: Array = np.reshape(counts, (1, -1)).astype(np.uint16, casting="same_value", copy=False)
        return cv2.LUT(row, _table(self, per_metre, below)).reshape(np.shape(counts))


@lru_cache(maxsize=8)
def _table(curve: Curve, per_metre: float, below: float) -> Array:
    return curve.encode(known(np.arange(1 << 16), below=below) / per_metre)


def known(distance: Array, above: float = 0.0, below: float = math.inf) -> Array:
    """`distance` with NaN wherever it is not strictly between the bounds."""
    return only_where(distance, (distance > above) & (distance < below))


def only_where(distance: Array, valid: Array) -> Array:
    """`distance` with NaN wherever the mask `valid` is false."""
    if distance.dtype != np.float32:
        return np.where(valid, distance, np.nan)
    # All bits set is a NaN, and setting them takes no branch, which scattered holes would make slow.
    return np.asarray(distance.view(np.int32) | (valid.view(np.int8) - 1)).view(np.float32)


RECIPE_SCALE = Curve()
"""Stands for the recipe's `scale` in a `Depth` that names no curve. It is told from an equal curve by identity."""


@dataclass(frozen=True)
class Depth:
    """What a store's `depth` means. In a recipe, leave out `curve`: it is the recipe's `scale`.

    `kind` is "z" along the optical axis, or "ray" from the camera's centre. A "relative" `unit` is each scene's own.
    """

    curve: Curve = RECIPE_SCALE
    kind: Literal["z", "ray"] = "z"
    unit: Literal["metres", "relative"] = "metres"

    def to_record(self) -> DepthMeaning:
        far = self.curve.far if math.isfinite(self.curve.far) else None
        return DepthMeaning(self.curve.name, self.curve.near, far, self.unit, self.kind)

    @classmethod
    def of(cls, record: DepthMeaning) -> "Depth":
        return cls(Curve(record.curve, record.near, record.far or math.inf), record.kind, record.unit)
