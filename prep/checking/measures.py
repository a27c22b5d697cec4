"""What is measured of each sample alone. Suspects come from comparing these with its neighbours'."""

import math
from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from prep.checking import copies, edges
from prep.checking.selection import Reader, stored_digest
from prep.checking.views import Surface, View
from prep.fields import Array

_VERSION = 1  # raise it whenever a measure changes, so that kept ones are made again
NUMBERS = ("contrast", "sharpness", "fit", "shifted_fit", "shift", "turned_fit", "low", "high")
SCHEMA = pa.schema(
    {"id": pa.string(), "key": pa.uint64(), "fingerprint": pa.binary(copies.BITS // 8), "turn": pa.string()}
    | dict.fromkeys(NUMBERS, pa.float32())
)
BLANK = 8  # grey levels
_FEW = 0.002  # of the pixels


def keys(reader: Reader, table: pa.Table) -> pa.Array:
    """For each sample, a digest of all that its measures depend on."""
    found = np.full(len(table), xxhash.xxh3_64_intdigest(f"{_VERSION} {reader.depth.curve}".encode()), np.uint64)
    for name in names(reader):
        found = (found ^ pc.fill_null(stored_digest(table, name), 0).to_numpy()) * np.uint64(0x9E3779B185EBCA87)
        found ^= found >> np.uint64(32)
    return pa.array(found)


def names(reader: Reader) -> list[str]:
    """The fields that are read."""
    return [reader.roles[role] for role in ("image", "depth", "sky", "mask") if role in reader.roles]


def _of_photo(grey: Array) -> dict[str, Any]:
    low, high = np.percentile(grey[::2, ::2], (1, 99))
    if high - low < BLANK:
        return {"contrast": high - low}
    # Blurring takes much from a sharp edge's slope, and little from one that is blurred already.
    plain = grey.astype(np.float32)
    slopes = (cv2.norm(cv2.Laplacian(each, -1)) for each in (plain, cv2.GaussianBlur(plain, (0, 0), 1.5)))
    sharpness = next(slopes) / max(next(slopes), 1e-6)
    return {"contrast": high - low, "sharpness": sharpness, "fingerprint": copies.fingerprint(grey)}


def _of_depth(surface: Surface, far: float) -> dict[str, Any]:
    """The distances between which all but a few pixels lie."""
    if not (known := surface.logarithm[surface.logarithm == surface.logarithm]).size:
        return {}
    low, high = np.exp(np.quantile(known, (_FEW, 1 - _FEW)))
    return {"low": low, "high": far if surface.beyond.mean() > _FEW and math.isfinite(far) else high}


def _of_both(grey: Array, surface: Surface) -> dict[str, Any]:
    photo, relief = edges.of_photo(grey), edges.Relief.of(surface)
    if not relief.has_edges or not (fits := edges.fits(photo, relief)).any():
        return {}
    found = {"fit": edges.in_place(fits), "shifted_fit": fits.max(), "shift": np.hypot(*edges.peak(fits))}
    if found["shifted_fit"] > edges.BEYOND_CHANCE:
        return found
    turned = {turn: edges.in_place(edges.fits(photo, relief.turned(turn)), 4 * edges.SLACK) for turn in edges.FLIPS}
    return found | {"turn": max(turned, key=turned.__getitem__), "turned_fit": max(turned.values())}


def of(view: View, reader: Reader) -> dict[str, Any]:
    found = {} if view.grey is None else _of_photo(view.grey)
    if view.surface:
        found |= _of_depth(view.surface, reader.depth.curve.far)
        if view.grey is not None and min(view.size) >= edges.SMALLEST:
            found |= _of_both(view.grey, view.surface)
    return {"id": view.id} | {name: float(value) if name in NUMBERS else value for name, value in found.items()}


def tabulated(rows: Iterable[dict[str, Any]]) -> pa.Table:
    return pa.Table.from_pylist(list(rows), SCHEMA)
