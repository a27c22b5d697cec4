"""What the kinds draw with."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from prep import fields, units
from prep.fields import Array, Size
from prep.geometry import resample

type Colour = tuple[int, int, int]
SKY, UNKNOWN, NEAR, FAR, MARK = (205, 222, 238), (24, 24, 24), (255, 120, 0), (0, 140, 255), (255, 0, 200)
# Near is red and far is blue. The darkest ends are left out, as they would pass for holes.
PALETTE = cv2.applyColorMap(np.linspace(240, 12, 256).astype(np.uint8), cv2.COLORMAP_TURBO).reshape(256, 3)[:, ::-1]
_FEW, WILD = 0.002, 10  # A wild distance is this many times beyond all but that share of the others.
_MOST_RINGS = 50


class Panel(NamedTuple):
    """One picture of a field. `ticks` label a colour bar, at equal steps. `key` names flat colours."""

    title: str
    image: Array
    ticks: Sequence[str] = ()
    key: Sequence[tuple[Colour, str]] = ()
    note: str = ""


class Canvas(NamedTuple):
    """The sample that is being drawn.

    `photo`, and the standard fields `by_kind`, have the size of the picture. `whole` has the fields by name at their
    full `size`, and every figure comes from there. `ends` has the ends of the colour bar for the store's depth, and
    `metric` names the maps that are in metres.
    """

    photo: Array
    size: Size
    by_kind: Mapping[str, Array]
    whole: Mapping[str, Array]
    ends: Mapping[str, tuple[float, float]]
    metric: Sequence[str]

    @property
    def sky(self) -> Array:
        """The mask of the sky at full size, which is all false if the sample has none."""
        sky = self.whole.get(fields.SKY.name)
        return sky.astype(bool, copy=False) if sky is not None and sky.shape == self.size else np.zeros(self.size, bool)


def span(values: Array) -> tuple[float, float]:
    """The ends of a colour bar of distances: their extremes, but for wild ones that would leave the rest one colour."""
    least, most = (
        float(np.fmin.reduce(values, axis=None, initial=np.inf)),
        float(np.fmax.reduce(values, None, initial=0)),
    )
    some = values.ravel()[:: values.size // 300_000 * 2 + 1]
    if not (some := some[(some > 0) & (some < np.inf)]).size:
        some = values[(values > 0) & (values < np.inf)]
    if not some.size:
        return 1.0, 10.0
    low, high = (np.quantile(some, (_FEW, 1 - _FEW)) * (1 / WILD, WILD)).tolist()
    least = least if least >= low else float(values.min(where=values >= low, initial=np.inf))
    most = most if most <= high else float(values.max(where=values <= high, initial=0))
    return least, max(most, least * 1.01)


def pooled(flags: Array, size: Size) -> Array:
    """A mask at a smaller size, in which even a single true pixel stays true."""
    return flags if flags.shape == size else np.asarray(resample.smooth(flags.astype(np.float32), size) > 0)


def highlighted(image: Array, flags: Array) -> Array:
    """The picture with the pixels of a full-size mask painted in. A few small spots are also ringed."""
    flags = pooled(flags, resample.size_of(image))
    image, radius = np.where(flags[..., None], np.array(MARK, np.uint8), image), max(8, max(flags.shape) // 70)
    count, _, boxes, centres = cv2.connectedComponentsWithStats(flags.view(np.uint8))
    if count <= _MOST_RINGS and flags.mean() < 0.01:
        for x, y in centres[1:][boxes[1:, 2:4].max(axis=1) < radius].round().astype(int).tolist():
            cv2.circle(image, (x, y), radius, (255, 255, 255), radius // 2, cv2.LINE_AA)
            cv2.circle(image, (x, y), radius, MARK, radius // 4, cv2.LINE_AA)
    return image


def grown(values: Array, reach: int) -> Array:
    """The map with the holes closed that lie within reach of a value, by the least such value."""
    closed = cv2.erode(np.nan_to_num(values, nan=np.inf), np.ones((reach, reach), np.uint8))
    return np.where(np.isnan(values) & (closed < 1e38), closed, values)


def coloured(shares: Array, behind: Array | Colour) -> Array:
    colours = PALETTE[(np.nan_to_num(shares).clip(0, 1) * 255).astype(np.uint8)]
    return np.where(np.isnan(shares)[..., None], np.asarray(behind, np.uint8), colours)


def log_shares(values: Array, ends: tuple[float, float]) -> Array:
    """The places of distances along a colour bar, from 0 to 1."""
    return np.asarray(np.log(np.maximum(values, ends[0]) / ends[0]) / math.log(ends[1] / ends[0]))


def distances(
    title: str, values: Array, whole: Array, ends: tuple[float, float], metric: bool, slack: float = 1
) -> Panel:
    """The picture of a map's `values`. Pixels of the `whole` map that are `slack` times beyond the bar are ringed."""
    image, key = coloured(log_shares(values, ends), UNKNOWN), []
    if (wild := (whole < ends[0] / slack) | (whole > ends[1] * slack)).any():
        extremes = dict.fromkeys(units.distance(each, metric) for each in (whole[wild].min(), whole[wild].max()))
        key.append((MARK, f"{units.pixels(int(wild.sum()))} far beyond the bar, at {' to '.join(extremes)}"))
        image = highlighted(image, wild)
    ticks = [units.distance(amount, metric) for amount in np.geomspace(*ends, 5)]
    return Panel(title, image, ticks if (whole > 0).any() else (), key)


def eight_bit(values: Array) -> Array:
    """An image of any precision as 8-bit RGB."""
    if values.dtype.kind == "f":
        values = np.nan_to_num(values)
        values = 255 * (values / max(1, values.max())).clip(0, 1)
    elif values.itemsize > 1:
        values = values >> 8 * (values.itemsize - 1)
    planes: Array = np.atleast_3d(values)
    planes = planes[..., :3] if planes.shape[2] > 2 else planes[..., :1].repeat(3, axis=2)
    return np.ascontiguousarray(planes, np.uint8)
