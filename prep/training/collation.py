"""From samples to a batch, and from the views of a scene to a sample."""

import threading
import weakref
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import default_collate

from prep.errors import PrepError
from prep.fields import Array
from prep.training.tensors import Place, mask_name

type Samples = Sequence[Mapping[str, Any]]


def _stacked(name: str, samples: Samples) -> Any:
    holder = next(sample for sample in samples if name in sample)
    if not isinstance(first := holder[name], Tensor):
        given = [sample.get(name) for sample in samples]
        return given if isinstance(first, list) or any(each is None for each in given) else default_collate(given)
    values = [sample[name] if name in sample else torch.zeros_like(first) for sample in samples]
    mask = holder.get(mask_name(name.removesuffix("_valid")))
    if isinstance(mask, Tensor) and mask.ndim == 1 and len({value.shape[1:] for value in values}) == 1:
        # a list, where a map's mask has two axes
        return pad_sequence(values, batch_first=True)
    if len(shapes := {tuple(value.shape) for value in values}) > 1:
        raise PrepError(
            f"`{name}` has several shapes in one batch: {' and '.join(map(str, sorted(shapes)[:2]))}. "
            "Give the dataset a Resize or a Crop, or use batch_size=1."
        )
    if first.ndim >= 3 and not first.is_contiguous() and first.movedim(-3, -1).is_contiguous():
        # Channels stay last in memory, as the store has them, so stacking is a plain copy.
        return default_collate([value.movedim(-3, -1) for value in values]).movedim(-1, -3)
    return default_collate(values)


def unmasked(sample: Mapping[str, Any]) -> list[str]:
    """The keys of the tensors that have no mask, and are none."""
    masks = set(map(mask_name, sample))
    return [k for k, v in sample.items() if isinstance(v, Tensor) and k not in masks and mask_name(k) not in sample]


def _flags(samples: Samples) -> dict[str, Tensor]:
    """For each tensor with no mask of its own that some samples lack, which have it."""
    if all(sample.keys() == samples[0].keys() for sample in samples):
        return {}
    held = {name: [name in sample for sample in samples] for each in samples for name in unmasked(each)}
    return {mask_name(name): torch.tensor(which) for name, which in held.items() if not all(which)}


def _keys(samples: Samples) -> list[str]:
    return list(dict.fromkeys(name for sample in samples for name in sample))


def collate(samples: Samples) -> dict[str, Any]:
    """Stack samples into a batch: the `collate_fn` for PyTorch's DataLoader.

    Lists of unequal length, and fields that a sample lacks, are padded with zeros whose mask is false.
    """
    return {name: _stacked(name, samples) for name in _keys(samples)} | _flags(samples)


class Rows:
    """Memory in which several samples make their maps side by side, so that collating them copies nothing."""

    def __init__(self, count: int, allocate: Place) -> None:
        self._count, self._allocate, self._lock = count, allocate, threading.Lock()
        self._arrays: dict[str, Array] = {}

    def place(self, row: int, key: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        with self._lock:
            if key not in self._arrays:
                self._arrays[key] = self._allocate(key, (self._count, *shape), dtype)
        fits = (whole := self._arrays[key]).shape[1:] == shape and whole.dtype == dtype
        return np.asarray(whole[row]) if fits else np.empty(shape, dtype)

    def _whole(self, key: str, samples: Samples) -> Any:
        if (array := self._arrays.get(key)) is None:
            return _stacked(key, samples)
        # Pinned memory stays its own tensor's, by which PyTorch knows when a copy from it is done.
        whole = array.base if isinstance(array.base, Tensor) else torch.from_numpy(array)
        held = {row: sample[key] for row, sample in enumerate(samples) if key in sample}
        if any(one.data_ptr() != whole.data_ptr() + row * array.strides[0] for row, one in held.items()):
            return _stacked(key, samples)
        for row in set(range(self._count)) - held.keys():
            array[row] = 0
        one = held[min(held)]
        return whole.as_strided((self._count, *one.shape), (one.numel(), *one.stride()))

    def collated(self, samples: Samples) -> dict[str, Any]:
        """What `collate` gives for the samples that were made here, in the order of their rows."""
        return {key: self._whole(key, samples) for key in _keys(samples)} | _flags(samples)


class Recycler:
    """Hands out memory again once no array or tensor refers to it. New memory would have to be paged in."""

    def __init__(self) -> None:
        self._free = deque[memoryview](maxlen=32)  # which takes no lock, as a block may return during any allocation

    def _block(self, size: int) -> memoryview:
        with suppress(IndexError):
            for _ in range(len(self._free)):
                if size <= len(block := self._free.popleft()) <= 2 * size:
                    return block
                self._free.append(block)
        return np.empty(size, np.uint8).data

    def __call__(self, key: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        block = self._block((count := int(np.prod(shape))) * dtype.itemsize)
        root = np.frombuffer(block, dtype, count)  # the base of every view that is made from it
        weakref.finalize(root, self._free.append, block).atexit = False
        return root.reshape(shape)
