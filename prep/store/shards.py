"""The hot path: shards by the Zarr v3 specification, with no thread or event loop, so that it survives a fork.

A shard is its chunks, then an index of (offset, length) for every chunk as little-endian uint64, then the index's
CRC-32C. A chunk is its compressed bytes and their CRC-32C.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any, NamedTuple, cast

import google_crc32c
import imagecodecs
import numpy as np
import xxhash

from prep.errors import DamagedStore
from prep.fields import Array
from prep.schema.layout import Grid
from prep.store.folder import Fingerprint, Folder

type Ranges = Callable[[int, int], bytes]
"""A function from offset and length to a file's bytes."""
ABSENT = 2**64 - 1
_ZSTD_LEVEL = 1
# Blosc's shuffle and level for each codec. The level only tells LZ4 how far to skip over what it cannot match.
_BLOSC = {"bitshuffle": ("bitshuffle", 7), "shuffle": ("shuffle", 5), "lz4": ("noshuffle", 9)}


def codec(grid: Grid) -> dict[str, Any]:
    """The Zarr metadata of what `_compress` does."""
    if grid.field.codec == "zstd":
        return {"name": "zstd", "configuration": {"level": _ZSTD_LEVEL, "checksum": False}}
    shuffle, level = _BLOSC[grid.field.codec]
    blosc = {"cname": "lz4", "clevel": level, "shuffle": shuffle, "blocksize": 0}
    return {"name": "blosc", "configuration": {"typesize": grid.dtype.itemsize} | blosc}


def _compress(grid: Grid, chunk: Array) -> bytes:
    if grid.field.codec == "zstd":
        return bytes(imagecodecs.zstd_encode(_flat(chunk), _ZSTD_LEVEL))
    shuffle, level = _BLOSC[grid.field.codec]
    # Not flattened to bytes: the shuffle goes by the array's own item size, whatever `typesize` says.
    return bytes(imagecodecs.blosc_encode(cast(Any, chunk), level, compressor="lz4", shuffle=shuffle, numthreads=1))


def _decompress(grid: Grid, data: Any, out: Array) -> None:
    if grid.field.codec == "zstd":
        written = imagecodecs.zstd_decode(data, out=_flat(out))
    else:
        # Blosc 2 reads the chunks of Blosc 1, and undoes their bit shuffle in half the time.
        written = imagecodecs.blosc2_decode(data, numthreads=1, out=_flat(out))
    if len(written) != out.nbytes:
        raise DamagedStore("has a chunk of the wrong size")


def _flat(array: Array) -> Any:
    return array.reshape(-1).view(np.uint8)


def crc(data: Any) -> bytes:
    return int(google_crc32c.value(data)).to_bytes(4, "little")


def is_whole(data: memoryview) -> bool:
    """Whether a chunk or an index ends in its checksum."""
    return len(data) > 4 and crc(data[:-4]) == data[-4:]


def _checked(data: memoryview, what: str) -> memoryview:
    if not is_whole(data):
        raise DamagedStore(f"has {what} that fails its checksum")
    return data[:-4]


class _Piece(NamedTuple):
    """A chunk's number in its row, and its overlap with a box, as slices of the chunk and of the box."""

    number: int
    inside: tuple[slice, ...]
    outside: tuple[slice, ...]


@lru_cache(maxsize=64)  # as most reads and writes are of whole frames, which have few sizes
def _pieces(chunk: tuple[int, ...], counts: tuple[int, ...], *box: range) -> list[_Piece]:
    """The chunks that `box` touches, on a grid with this `chunk` and these `counts`."""
    axes, stride = [], math.prod(counts)
    for span, step, count in zip(box, chunk, counts, strict=True):
        stride //= count
        parts = []
        for edge in range(span.start // step * step, span.stop if span else 0, step):
            low, high = max(edge, span.start), min(edge + step, span.stop)
            parts.append(
                (edge // step * stride, slice(low - edge, high - edge), slice(low - span.start, high - span.start))
            )
        axes.append(parts)
    combinations = (zip(*combination, strict=True) for combination in itertools.product(*axes))
    return [_Piece(sum(numbers), inside, outside) for numbers, inside, outside in combinations]


@lru_cache(maxsize=64)  # as NumPy is slow to name a type
def _description(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    return f"{dtype.name}{shape}".encode()


def digest(array: Array) -> int:
    """A digest of an array's type, shape and values."""
    state = xxhash.xxh3_64(_description(array.dtype, array.shape))
    state.update(_flat(np.ascontiguousarray(array)))
    return state.intdigest()


class ShardWriter:
    """Streams one shard. It stores every chunk within a sample's true shape, so a reader can tell a lost one."""

    def __init__(self, grid: Grid, append: Callable[[bytes], object]) -> None:
        self._grid, self._append, self._size = grid, append, 0
        self._index = np.full((grid.rows, grid.per_row, 2), ABSENT, "<u8")
        self._digest = xxhash.xxh3_64()
        self._chunk = np.empty(grid.chunk, grid.dtype)
        self._held: tuple[int, ...] = ()

    def _put(self, data: bytes) -> None:
        for part in (data, crc(data)):
            self._append(part)
            self._digest.update(part)
            self._size += len(part)

    def _as_chunk(self, part: Array, inside: tuple[slice, ...]) -> Array:
        """A part of an array as a whole, contiguous chunk, which is valid until the next call."""
        if part.shape == self._grid.chunk and part.flags.c_contiguous:
            return part
        if part.shape not in (self._grid.chunk, self._held):  # else the padding is still there, or there is none
            self._chunk.fill(self._grid.fill)
        self._chunk[inside], self._held = part, part.shape
        return self._chunk

    def add(self, row: int, array: Array) -> None:
        array, grid = np.atleast_1d(array), self._grid
        for number, inside, outside in _pieces(grid.chunk, grid.counts, *map(range, array.shape)):
            start = self._size
            self._put(_compress(grid, self._as_chunk(array[outside], inside)))
            self._index[row, number] = start, self._size - start

    def finish(self) -> Fingerprint:
        self._put(self._index.tobytes())
        return Fingerprint(self._size, self._digest.hexdigest())


class ArrayReader:
    """Reads the samples of one array, by their row in the store."""

    def __init__(self, folder: Folder, grid: Grid) -> None:
        self._folder, self._grid = folder, grid
        self._index_starts: dict[int, int] = {}

    def _ranges(self, name: str) -> AbstractContextManager[Ranges]:
        return self._folder.ranges(name)

    def _size(self, name: str) -> int:
        return self._folder.size(name)

    def _fetch(self, read: Ranges, shard: int, spans: list[list[int]]) -> Iterable[memoryview]:
        return fetched(read, spans, 0, 1 << 20)  # as much as stays in the processor's cache

    def _from_shard[T](self, shard: int, take: Callable[..., T], *arguments: object) -> T:
        """Call `take` with the open file of a shard, the shard and these arguments. Damage is given the file's name."""
        name = self._grid.file(shard)
        try:
            with self._ranges(name) as read:
                return take(read, shard, *arguments)
        except FileNotFoundError:
            raise DamagedStore(f"{name} is missing") from None
        except DamagedStore as error:
            raise DamagedStore(f"{name} {str(error).removeprefix(f'{name} ')}") from None

    def read(self, row: int, box: Sequence[range]) -> Array:
        return self._from_shard(row // self._grid.rows, self._read, row % self._grid.rows, box)

    def whole(self, row: int, shape: Sequence[int]) -> Array:
        return self.read(row, [range(length) for length in shape])

    def together(self, shard: int, shapes: Mapping[int, Sequence[int]]) -> list[Array]:
        """The arrays of several rows of one shard, by a single read of all of it."""
        return self._from_shard(shard, self._together, shapes)

    def _together(self, read: Ranges, shard: int, shapes: Mapping[int, Sequence[int]]) -> list[Array]:
        data = read(0, self._size(self._grid.file(shard)))
        boxes = ((row % self._grid.rows, list(map(range, shape))) for row, shape in shapes.items())
        return [self._read(lambda at, length: data[at : at + length], shard, *box) for box in boxes]

    def _index(self, read: Ranges, shard: int) -> memoryview:
        """A shard's whole index, checked: in a cut shard, its misplaced entries could name another sample's chunks."""
        length = 16 * self._grid.per_row * self._grid.rows + 4
        start = self._size(self._grid.file(shard)) - length
        index = _checked(memoryview(read(start, length) if start >= 0 else b""), "an index")
        self._index_starts[shard] = start
        return index

    def _entries(self, read: Ranges, shard: int, row: int) -> Array:
        length = 16 * self._grid.per_row
        if shard not in self._index_starts:
            self._index(read, shard)
        entries = read(self._index_starts[shard] + row * length, length)
        if len(entries) != length:
            raise DamagedStore("is cut short")
        return np.frombuffer(entries, "<u8").reshape(-1, 2)

    def _read(self, read: Ranges, shard: int, row: int, box: Sequence[range]) -> Array:
        grid, entries = self._grid, self._entries(read, shard, row)
        pieces, end = _pieces(grid.chunk, grid.counts, *box), self._index_starts[shard]
        spans = [entries[piece.number].tolist() for piece in pieces]
        if max(map(sum, spans), default=0) > end:
            raise DamagedStore("lacks a chunk")
        chunk, shape = np.empty(grid.chunk, grid.dtype), tuple(map(len, box))
        # Most of a chunk's first rows are handed out where they lie.
        direct = len(pieces) == 1 and shape[1:] == grid.chunk[1:] and pieces[0].inside[0].start == 0
        direct = direct and shape[0] > 0.9 * grid.chunk[0]
        out = chunk[: shape[0]] if direct else np.empty(shape, grid.dtype)
        for (_, inside, outside), data in zip(pieces, self._fetch(read, shard, spans), strict=True):
            _decompress(grid, _checked(data, "a chunk"), chunk)
            if not direct:
                out[outside] = chunk[inside]
        return out if grid.field.shape else out.reshape(())


def fetched(read: Ranges, spans: list[list[int]], gap: int, most: int) -> Iterator[memoryview]:
    """The bytes of each span, with one read for those that are within `gap` bytes, up to about `most` bytes."""
    start, block = 0, memoryview(b"")
    for position, (offset, length) in enumerate(spans):
        if not start <= offset <= start + len(block) - length:
            start, end = offset, offset + length
            for following, more in itertools.islice(spans, position + 1, None):
                if not 0 <= following - end <= gap or end - start > most:
                    break
                end = following + more
            block = memoryview(read(start, end - start))
        yield block[offset - start : offset - start + length]
