"""From a sample's arrays to tensors with no NaN, and from samples to a batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import default_collate

from prep.errors import PrepError
from prep.fields import Array, Field

_PHOTOS = ("rgb", "rgb_right", "render")
_COLOURS = (*_PHOTOS, "shading", "albedo")
_LABELS = ("segmentation", "instances")
_LISTS = ("pairs", "matches")


def mask_name(field: str) -> str:
    return "valid" if field == "depth" else f"{field}_valid"


def _zeroed(values: Array, valid: Array) -> Array:
    # Clearing the bits takes one pass with no branch, which beats np.where among scattered holes.
    keep = valid if values.ndim == 2 else valid[..., None]
    return np.asarray(np.multiply(values.view(np.int32), keep)).view(np.float32)


def _picture(name: str, values: Array, within: Array | None, uint8: bool) -> tuple[Array, Array | None]:
    if name in _LABELS:
        return values.astype(np.int64), values != 0
    valid = values.any(axis=2) if name == "normals" else None
    if values.dtype.kind == "u" and name in (*_COLOURS, "normals") and not (uint8 and name in _PHOTOS):
        values = np.divide(values, np.iinfo(values.dtype).max, dtype=np.float32)
        if name in _PHOTOS:
            return values, None
        values = values * 2 - 1 if name == "normals" else values
    if values.dtype.kind != "f":
        return values.astype(np.int64) if values.dtype.kind == "u" and values.itemsize > 1 else values, None
    values = values.astype(np.float32, copy=False)
    finite = np.isfinite(values)
    if finite.ndim == 3:
        finite = np.logical_and.reduce([finite[..., channel] for channel in range(finite.shape[2])])
    for mask in (valid, within):
        if mask is not None:
            finite &= mask
    return values if finite.all() else _zeroed(values, finite), finite


def tensors(field: Field, values: Array, within: Array | None = None, uint8: bool = False) -> dict[str, Tensor]:
    """The field as a tensor, channels first, and its mask if it can have holes. It is valid only `within`."""
    valid = None
    if field.per_pixel:
        values, valid = _picture(field.name, values, within, uint8)
    elif field.name in _LISTS:
        values, valid = values.astype(np.int64 if field.name == "pairs" else values.dtype), np.ones(len(values), bool)
    tensor = torch.from_numpy(np.ascontiguousarray(values))
    out = {field.name: tensor.permute(2, 0, 1) if field.per_pixel and tensor.ndim == 3 else tensor}
    return out if valid is None else out | {mask_name(field.name): torch.from_numpy(valid)}


def _stacked(name: str, values: list[Any]) -> Any:
    if not isinstance(values[0], Tensor):
        return default_collate(values)
    if name.removesuffix("_valid") in _LISTS:
        return pad_sequence(values, batch_first=True)
    if len(shapes := {tuple(value.shape) for value in values}) > 1:
        raise PrepError(
            f"`{name}` has several shapes in one batch: {' and '.join(map(str, sorted(shapes)[:2]))}. "
            "Give the dataset a Resize or a Crop, or use batch_size=1."
        )
    if values[0].ndim == 3:
        # Channels stay last in memory, as the store has them, so stacking is a plain copy.
        return default_collate([value.permute(1, 2, 0) for value in values]).permute(0, 3, 1, 2)
    return default_collate(values)


def collate(samples: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """A DataLoader's `collate_fn`. It pads `pairs` and `matches` with zeros, where their masks are false."""
    return {name: _stacked(name, [sample[name] for sample in samples]) for name in samples[0]}
