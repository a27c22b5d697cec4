"""Maps of floats: PFM, Sintel's formats, bare dumps and text grids."""

import io
import struct
from typing import IO

import numpy as np
from isal import igzip

from prep.errors import Damaged
from prep.fields import Array, Size
from prep.formats.checks import check_size, decoding

_UNKNOWN_FLOW = 1e9  # Middlebury's mark
_GRID_SIDE, _GRID_BYTES = 8192, 480_000_000
_ROWS_AT_ONCE = 64


def _stream(data: bytes) -> IO[bytes]:
    """The bytes as a stream, gunzipped if they are gzip. The name cannot tell, as browsers gunzip without renaming."""
    return igzip.open(io.BytesIO(data)) if data[:2] == b"\x1f\x8b" else io.BytesIO(data)


def _exactly(data: bytes, shape: tuple[int, ...], dtype: str = "<f4", offset: int = 0) -> Array:
    expected = offset + int(np.prod(shape)) * np.dtype(dtype).itemsize
    if len(data) != expected:
        raise Damaged("wrong length", f"{len(data)} bytes, where {shape[1]}x{shape[0]} takes {expected}")
    return np.frombuffer(data, dtype, offset=offset).reshape(shape)


def pfm(data: bytes) -> Array:
    """A one-channel PFM, gzipped or not, with its top row first."""
    with decoding("PFM"), _stream(data) as stream:
        if stream.readline(16).strip() != b"Pf":
            raise Damaged("not a one-channel PFM")
        width, height = map(int, stream.readline(64).split())
        check_size(height, width)
        order = "<" if float(stream.readline(64)) < 0 else ">"
        body = stream.read(4 * height * width + 1)
    return _exactly(body, (height, width), order + "f4")[::-1].astype(np.float32)


def headerless(data: bytes, size: Size) -> Array:
    """A map from little-endian float32 rows with no header."""
    return _exactly(data, size)


def _tagged(data: bytes, *channels: int) -> Array:
    if data[:4] != b"PIEH" or len(data) < 12:
        raise Damaged("no PIEH header")
    width, height = struct.unpack_from("<ii", data, 4)
    check_size(height, width)
    return _exactly(data, (height, width, *channels), offset=12)


def dpt(data: bytes) -> Array:
    """A depth map in Sintel's .dpt format."""
    return _tagged(data)


def flo(data: bytes) -> Array:
    """A .flo file's flow in pixels, x then y, NaN where unknown."""
    flow = _tagged(data, 2)
    if flow.min() > -_UNKNOWN_FLOW and flow.max() < _UNKNOWN_FLOW:
        return flow
    return np.where((np.abs(flow) < _UNKNOWN_FLOW).all(axis=2, keepdims=True), flow, np.float32("nan"))


def cam(data: bytes) -> tuple[Array, Array]:
    """Sintel's intrinsics and its 3x4 world-to-camera matrix."""
    if data[:4] != b"PIEH" or len(data) != 172:
        raise Damaged("not a .cam file", f"{len(data)} bytes")
    numbers = np.frombuffer(data, "<f8", offset=4).copy()
    return numbers[:9].reshape(3, 3), numbers[9:].reshape(3, 4)


def text_grid(data: bytes) -> Array:
    """Rows of numbers as text, gzipped or not, top row first."""
    with decoding("depth text"), _stream(data) as stream:
        rows = _grid_rows(stream)
        grid = np.empty((len(rows), len(rows[0].split())), np.float32)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            grid[start : start + _ROWS_AT_ONCE] = _parsed(rows[start : start + _ROWS_AT_ONCE], grid.shape[1])
        return grid


def _parsed(rows: list[bytes], width: int) -> Array:
    """Lines of `width` numbers each. Arrow reads them faster than NumPy, and to the same values."""
    import pyarrow as pa

    stripped = [row.strip() for row in rows]
    text = b" " + b" ".join(stripped) + b" "
    if b"\r" in text:
        raise ValueError("its lines end in a bare carriage return")
    codes = np.frombuffer(text, np.uint8)
    blank = (codes == ord(" ")) | (codes - ord("\t") <= 3)  # up to the form feed
    edges = np.flatnonzero(blank[1:] != blank[:-1]).astype(np.int32)  # where each word starts and ends
    counts = np.diff(edges.searchsorted(np.cumsum([len(row) + 1 for row in stripped])), prepend=0) // 2
    if others := set(counts.tolist()) - {width}:
        raise ValueError(f"it has rows of {width} and of {min(others)} numbers")
    # The words stay where they are, in a list whose every other string is a gap that counts as null.
    buffers = np.full(len(edges) // 8 + 1, 0b01010101, np.uint8), edges, codes[1:]
    words = pa.Array.from_buffers(pa.string(), len(edges) - 1, list(map(pa.py_buffer, buffers)))
    numbers = words.cast(pa.float64()).cast(pa.float32())  # by way of float64, as other readers round
    return np.frombuffer(numbers.buffers()[1], np.float32, len(words))[::2].reshape(-1, width)


def _grid_rows(stream: IO[bytes]) -> list[bytes]:
    """The lines of a grid, measured before they are parsed, since a small gzip file can hold billions of numbers."""
    longest, too_large = 64 * _GRID_SIDE, Damaged(f"depth text is over the limit of {_GRID_SIDE} numbers a side")
    rows, size = list[bytes](), 0
    for number, line in enumerate(iter(lambda: stream.readline(longest), b"")):
        if not (row := line.removeprefix(b"\xef\xbb\xbf")).isspace() and row:
            rows.append(row)
        size += len(line)
        if len(line) == longest or len(rows) > _GRID_SIDE or number > 2 * _GRID_SIDE:
            raise too_large
        if size > _GRID_BYTES:
            raise Damaged(f"over the limit of {_GRID_BYTES // 10**6} MB of text")
    if not rows:
        raise Damaged("depth text has no rows")
    if len(rows[0].split()) > _GRID_SIDE:
        raise too_large
    return rows
