"""From a sample's arrays to tensors with no NaN, and from samples to a batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import default_collate

from prep import kinds
from prep.errors import PrepError
from prep.fields import Array, Field


def mask_name(field: str) -> str:
    return "valid" if field == "depth" else f"{field}_valid"


def _zeroed(values: Array, valid: Array) -> Array:
    # Clearing the bits takes one pass with no branch, which beats np.where among scattered holes.
    keep = valid.reshape(valid.shape + (1,) * (values.ndim - valid.ndim))
    return np.asarray(np.multiply(values.view(f"i{values.itemsize}"), keep)).view(values.dtype)


def tensors(field: Field, values: Array, within: Array | None = None, uint8: bool = False) -> dict[str, Tensor]:
    """The field as a tensor, channels first, and its mask if it can have holes. It is valid only `within`."""
    values, valid = kinds.of(field).tensor(values, uint8)
    if valid is not None:
        valid = valid if within is None else valid & within
        values = _zeroed(values, valid) if values.dtype.kind == "f" and not valid.all() else values
    tensor = torch.from_numpy(np.asarray(values, order="C"))
    out = {field.name: tensor.permute(2, 0, 1) if field.per_pixel and tensor.ndim == 3 else tensor}
    return out if valid is None else out | {mask_name(field.name): torch.from_numpy(np.asarray(valid))}


def _stacked(name: str, samples: Sequence[Mapping[str, Any]]) -> Any:
    values = [sample[name] for sample in samples]
    if not isinstance(values[0], Tensor):
        return default_collate(values)
    mask = samples[0].get(mask_name(name.removesuffix("_valid")))
    if isinstance(mask, Tensor) and mask.ndim == 1 and len({value.shape[1:] for value in values}) == 1:
        # a list, where a map's mask has two axes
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
    """A DataLoader's `collate_fn`. It pads lists, such as `pairs`, with zeros, where their masks are false."""
    return {name: _stacked(name, samples) for name in samples[0]}
