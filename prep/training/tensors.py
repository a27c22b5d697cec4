"""From a sample's arrays to tensors with no NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from prep import kinds
from prep.fields import Array, Field
from prep.kinds.frame import Normalization

type Place = Callable[[str, tuple[int, ...], np.dtype[Any]], Array]
"""Gives the memory for a map of this key, shape and type, such as a row of its batch."""

PHOTOS = ("image", "right_image")
"""The kinds that are a network's input."""


def mask_name(field: str) -> str:
    return "valid" if field == "depth" else f"{field}_valid"


def _placed(key: str, values: Array, place: Place | None) -> Array:
    if place is None:
        return np.asarray(values, order="C")
    np.copyto(out := place(key, values.shape, values.dtype), values)
    return out


def _tensor(values: Array, is_map: bool) -> Tensor:
    return torch.from_numpy(values.transpose(2, 0, 1) if is_map and values.ndim == 3 else values)


def scale_and_offset(white: float, normalization: Normalization) -> Array:
    """For each channel, what takes values that are `white` at full intensity to normalised ones."""
    mean, deviation = np.array(normalization)
    return np.array([1 / (white * deviation), -mean / deviation], np.float32)


def photo(
    name: str, values: Array, white: float, normalization: Normalization | None, uint8: bool, place: Place | None
) -> Tensor:
    """A photo whose full intensity is `white`, as floats from 0 to 1, normalised, or with `uint8` as it is stored."""
    if values.dtype.kind != "u" and white > 1:
        values = values.clip(0, white)
        values = np.rint(values).astype(np.min_scalar_type(int(white))) if uint8 else values
    if uint8:
        return _tensor(_placed(name, values, place), True)
    out = place(name, values.shape, np.dtype(np.float32)) if place else np.empty(values.shape, np.float32)
    if normalization is None:
        return _tensor(np.divide(values, white, out=out, dtype=np.float32), True)
    # Along whole rows, as NumPy is slow over a last axis of three.
    rows, each = out.reshape(len(out), -1), scale_and_offset(white, normalization)[:, : np.atleast_3d(out).shape[2]]
    scale, offset = np.tile(each, values.shape[1])
    np.multiply(values.reshape(rows.shape), scale, out=rows, dtype=np.float32)
    np.add(rows, offset, out=rows)
    return _tensor(out, True)


def tensors(field: Field, values: Array, within: Array | None = None, place: Place | None = None) -> dict[str, Tensor]:
    """The field as a tensor, channels first, and its mask if it can have holes. It is valid only `within`."""
    (values, valid), place = kinds.of(field).tensor(values), place if field.per_pixel else None
    if valid is None:
        return {field.name: _tensor(_placed(field.name, values, place), field.per_pixel)}
    valid = _placed(mask_name(field.name), valid if within is None else valid & within, place)
    if values.dtype.kind == "f":
        # Clearing the bits takes one pass with no branch, which beats np.where among scattered holes.
        out = place(field.name, values.shape, values.dtype) if place else np.empty(values.shape, values.dtype)
        keep, bits = valid.reshape(valid.shape + (1,) * (values.ndim - valid.ndim)), f"i{values.itemsize}"
        np.multiply(values.view(bits), keep, out=out.view(bits))
    else:
        out = _placed(field.name, values, place)
    return {field.name: _tensor(out, field.per_pixel), mask_name(field.name): torch.from_numpy(valid)}
