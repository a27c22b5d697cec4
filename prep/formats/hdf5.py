"""HDF5 files, which MATLAB's v7.3 files are too. Only the parts that are asked for are read."""

import io
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import imagecodecs
import numpy as np

from prep.errors import Damaged
from prep.fields import Array
from prep.formats.checks import check_shape, decoding

_SMALL_CHUNK = 1 << 14  # bytes


def _inflated(dataset: Any, index: tuple[int, ...]) -> Array | None:
    """Part of a dataset whose only filter is gzip, inflated much faster than by HDF5's zlib. Else None."""
    if any(i >= length for i, length in zip(index, dataset.shape, strict=False)):
        return None
    if dataset.compression != "gzip" or dataset.id.get_create_plist().get_nfilters() != 1:
        return None
    shape, chunk = dataset.shape[len(index) :], dataset.chunks
    check_shape(chunk)
    within = tuple(i % step for i, step in zip(index, chunk, strict=False))
    first = tuple(i - offset for i, offset in zip(index, within, strict=True))
    out, block = np.empty(shape, dataset.dtype), np.empty(chunk, dataset.dtype)
    part, raw, read = block[within], block.reshape(-1).view(np.uint8).data, dataset.id.read_direct_chunk
    # zlib-ng is the quicker to start on a block, and libdeflate the quicker to go through a long one.
    inflate = imagecodecs.zlibng_decode if len(raw) <= _SMALL_CHUNK else imagecodecs.deflate_decode
    starts = [range(0, side, step) for side, step in zip(shape, part.shape, strict=True)]
    cuts = ([slice(start, start + axis.step) for start in axis] for axis in starts)
    for corner, cut in zip(itertools.product(*starts), itertools.product(*cuts), strict=True):
        try:
            skipped, data = read(first + corner)
        except (RuntimeError, OSError, ValueError):  # never written, or damaged: HDF5 tells which
            return None
        if skipped or len(inflate(data, out=raw)) != len(raw):
            return None
        place = out[cut]
        place[...] = part if place.shape == part.shape else part[tuple(map(slice, place.shape))]
    return out


class Variables:
    """The datasets of an open file. MATLAB's appear with their axes reversed."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def __contains__(self, name: str) -> bool:
        return name in self._file

    def names(self) -> list[str]:
        """The names at the top of the file, without MATLAB's own, which start with "#"."""
        return [name for name in self._file if not name.startswith("#")]

    def shape(self, name: str) -> tuple[int, ...]:
        """A dataset's shape, without reading its values."""
        return tuple(self._dataset(name).shape)

    def array(self, name: str, *index: int) -> Array:
        """A dataset of numbers, or the part of it at a leading index."""
        dataset = self._dataset(name)
        if dataset.dtype.kind not in "uif":
            raise Damaged(f"{name} does not hold numbers", str(dataset.dtype))
        check_shape(dataset.shape[len(index) :])
        inflated = _inflated(dataset, index)
        return np.asarray(dataset[index]) if inflated is None else inflated

    def strings(self, name: str) -> list[str]:
        """A MATLAB cell array of strings: references to arrays of UTF-16 codes."""
        cells = self._dataset(name)[()].ravel()
        return [self._file[cell][()].astype("<u2").tobytes().decode("utf-16-le") for cell in cells]

    def _dataset(self, name: str) -> Any:
        if name not in self:
            raise Damaged(f"no variable {name}", f"it has {', '.join(self.names()) or 'none'}")
        return self._file[name]


@contextmanager
def opened(source: IO[bytes] | bytes) -> Iterator[Variables]:
    """Open an HDF5 file in a `with` block, from its bytes or a stream. A broken one raises `Damaged`."""
    import h5py

    source = source or io.BytesIO()  # of no bytes, h5py would make a new file
    with decoding("HDF5 file"), h5py.File.in_memory(source) if isinstance(source, bytes) else h5py.File(source) as file:
        yield Variables(file)


def grid(data: bytes, name: str, shape: tuple[int, ...] | None = None, *index: int) -> Array:
    """One dataset of a small file, or its part at a leading index. It has this `shape`, or else any of two axes."""
    with opened(data) as file:
        values = file.array(name, *index)
    if shape and values.shape != shape:
        raise Damaged(f"{name} has the wrong shape", f"{values.shape}, not {shape}")
    if not shape and values.ndim != 2:
        raise Damaged(f"{name} is not a map", f"shape {values.shape}")
    return values
