"""What the kinds draw with."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from prep.fields import Array

type Colour = tuple[int, int, int]
SKY, UNKNOWN, NEAR, FAR, MARK = (205, 222, 238), (24, 24, 24), (255, 120, 0), (0, 140, 255), (255, 0, 200)
# Near is red and far is blue. The darkest ends are left out, as they would pass for holes.
PALETTE = cv2.applyColorMap(np.linspace(240, 12, 256).astype(np.uint8), cv2.COLORMAP_TURBO).reshape(256, 3)[:, ::-1]


class Panel(NamedTuple):
    """One picture of a field. `ticks` label a colour bar, at equal steps. `key` names flat colours."""

    field: str
    title: str
    image: Array
    ticks: Sequence[str] = ()
    key: Sequence[tuple[Colour, str]] = ()


class Canvas(NamedTuple):
    """The sample that is being drawn: its photo, and its standard fields by kind.

    `ends` has the ends of the colour bar for each map of distances, and `metric` names those that are in metres.
    """

    photo: Array | None
    by_kind: Mapping[str, Array]
    ends: Mapping[str, tuple[float, float]]
    metric: Sequence[str]


def span(*maps: Array) -> tuple[float, float]:
    """The ends of a colour bar of distances. They are the extremes, so that one wild pixel shows in the labels."""
    values = np.concatenate([np.ravel(each) for each in maps])
    values = values[(values > 0) & (values < np.inf)]
    return (float(values.min()), float(max(values.max(), values.min() * 1.01))) if values.size else (1.0, 10.0)


def grown(values: Array, reach: int) -> Array:
    """The map with the holes closed that lie within reach of a value, by the least such value."""
    closed = cv2.erode(np.nan_to_num(values, nan=np.inf), np.ones((reach, reach), np.uint8))
    return np.where(np.isnan(values) & (closed < 1e38), closed, values)


def coloured(shares: Array, behind: Array | Colour) -> Array:
    colours = PALETTE[(np.nan_to_num(shares).clip(0, 1) * 255).astype(np.uint8)]
    return np.where(np.isnan(shares)[..., None], np.asarray(behind, np.uint8), colours)


def eight_bit(values: Array) -> Array:
    """An image of any precision as 8-bit RGB."""
    if values.dtype.kind == "f":
        values = np.nan_to_num(values)
        values = 255 * (values / max(1, values.max())).clip(0, 1)
    elif values.itemsize > 1:
        values = values >> 8 * (values.itemsize - 1)
    return np.ascontiguousarray(np.broadcast_to(np.atleast_3d(values), (*values.shape[:2], 3)), np.uint8)
