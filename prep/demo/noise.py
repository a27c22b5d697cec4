"""Random numbers and textures, all from one integer hash."""

import hashlib
from collections.abc import Sequence
from functools import cache

import numpy as np

from prep.fields import Array

SIDE = 512
LEVELS = 7


class Random:
    """A stream of numbers that depends on nothing but `key`."""

    def __init__(self, *key: str | int) -> None:
        self._state = repr(key).encode()

    def below(self, limit: int) -> int:
        self._state = hashlib.sha256(self._state).digest()
        return int.from_bytes(self._state) % limit

    def __call__(self, low: float, high: float) -> float:
        return low + (high - low) * self.below(1 << 24) / (1 << 24)

    def choice[T](self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]


def hashed(a: Array, b: Array, seed: int = 0) -> Array:
    """A float32 in [0, 1) for each pair of whole numbers."""
    h = a.astype(np.int32).view(np.uint32) * 0x9E3779B1 + (b.astype(np.int32).view(np.uint32) * 0x85EBCA77 + seed)
    for factor in (0x7FEB352D, 0x846CA68B):
        h ^= h >> 15
        h *= factor
    return (h >> 8).view(np.int32).astype(np.float32) / (1 << 24)


def white_noise(shape: tuple[int, ...], seed: int, top: int = 0) -> Array:
    """White noise for the rows of a picture from `top` on."""
    return hashed(np.arange(top, top + shape[0])[:, None], np.arange(shape[1]), seed)


def ramp(x: Array, low: float, high: float) -> Array:
    """0 at `low`, 1 at `high`, and level beyond them."""
    return np.asarray(np.clip((x - low) / (high - low), 0, 1))


def mix(a: Array, b: Array, share: Array | float) -> Array:
    blend: Array = a + (b - a) * share
    return blend


def _octave(cells: int) -> Array:
    """Gradient noise that tiles, as (cell row, row in it, cell column, column in it) until the last step."""
    t = np.arange(SIDE // cells, dtype=np.float32) / (SIDE // cells)
    ease = t * t * (3 - 2 * t)
    slopes = [white_noise((cells, cells), cells + axis) * 4 - 2 for axis in (0, 1)]

    def corner(i: int, j: int) -> Array:
        down, across = (np.roll(slope, (-i, -j), (0, 1))[:, None, :, None] for slope in slopes)
        plane: Array = down * (t - i)[:, None, None] + across * (t - j)
        return plane

    upper, lower = (mix(corner(i, 0), corner(i, 1), ease) for i in (0, 1))
    return np.roll(mix(upper, lower, ease[:, None, None]).reshape(SIDE, SIDE), (37 * cells // 4, 91 + cells), (0, 1))


@cache
def _table(ridged: bool) -> Array:
    """Fractal noise at each level of detail, finest first, with a row and a column repeated for interpolation."""
    total: Array = np.zeros((SIDE, SIDE), np.float32)
    weight, levels = total + 1, []
    for level in range(LEVELS):
        octave = _octave(4 << level)
        if ridged:
            crest = np.square(1 - np.minimum(np.abs(octave) * 1.2, 1))
            total = total + (crest - 0.45) * weight
            weight = weight * (0.36 + 0.26 * crest)
        else:
            total = total + octave * weight
            weight = weight * 0.85
        levels.append(np.pad(total, (0, 1), mode="wrap"))
    return np.stack(levels[::-1]).ravel()


def fractal(u: Array, v: Array, texel: float, footprint: Array | None = None, ridged: bool = False) -> Array:
    """Noise of about -1 to 1 at (u, v). Detail finer than a pixel's `footprint` is left out, since it would alias."""
    u, v = u / texel, v / texel
    column, row = np.floor(u), np.floor(v)
    index = (row.astype(np.int32) & (SIDE - 1)) * (SIDE + 1) + (column.astype(np.int32) & (SIDE - 1))
    if footprint is not None:
        exponent = ((footprint / texel).view(np.int32) >> 23) - 126
        index += np.clip(exponent, 0, LEVELS - 1) * (SIDE + 1) ** 2
    index, across = index.astype(np.intp), u - column
    a, b, c, d = (_table(ridged)[skip:].take(index) for skip in (0, 1, SIDE + 1, SIDE + 2))
    return mix(mix(a, b, across), mix(c, d, across), v - row)
