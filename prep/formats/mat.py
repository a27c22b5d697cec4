"""Small MATLAB files, of version 5 or 7.3."""

import io
import math
import struct
from collections.abc import Iterator

import cv2
import numpy as np
from isal import isal_zlib

from prep.errors import Damaged
from prep.fields import Array
from prep.formats import hdf5
from prep.formats.checks import check_shape, decoding

# Version 5 has one code for a variable's class, and another for the type that its values are saved in.
CLASSES = {6: "f8", 7: "f4", 8: "i1", 9: "u1", 10: "i2", 11: "u2", 12: "i4", 13: "u4", 14: "i8", 15: "u8"}
TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_COMPRESSED, _LOGICAL, _COMPLEX = 15, 0x200, 0x800
_HEAD = 8192  # bytes that hold a variable's class, shape and name


def _chosen(names: list[str], name: str) -> str:
    if name in names or (not name and len(names) == 1):
        return name or names[0]
    reason = f"no variable {name}" if name else "not exactly one numeric variable"
    raise Damaged(reason, f"it has {', '.join(names) or 'none'}")


def reversed_axes(values: Array) -> Array:
    """`values.T` in row order. MATLAB keeps images as planes of columns, which NumPy is slow to turn."""
    if values.dtype not in ("uint8", "uint16", "float32", "float64") or min(values.shape[-2:], default=0) < 16:
        return np.array(values.T, values.dtype.newbyteorder("="), order="C")
    if values.ndim == 3 and 1 < len(values) <= 4:
        return np.asarray(cv2.merge([cv2.transpose(plane) for plane in values]))
    return np.asarray(cv2.transpose(values)) if values.ndim == 2 else np.ascontiguousarray(values.T)


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """Yields the type and the bytes of each element of version 5. One of up to four bytes may lie in its own tag."""
    while data:
        kind, size = struct.unpack_from(f"{order}2I", data)
        start, kind, size = (4, kind & 0xFFFF, kind >> 16) if kind >> 16 else (8, kind, size)
        if (end := start + size) > len(data):
            raise ValueError("it is cut short")
        yield kind, data[start:end]
        data = data[end if kind == _COMPRESSED else end + -end % 8 :]


def _version_5(data: bytes, name: str) -> Array:
    """Reads a variable with its axes reversed, as they lie in the file."""
    if not (order := {b"IM": "<", b"MI": ">"}.get(data[126:128])):
        raise ValueError("it has no header of version 5 or 7.3")
    variables = {}
    for kind, body in _elements(memoryview(data)[128:], order):
        head = memoryview(isal_zlib.decompressobj().decompress(body, _HEAD))[8:] if kind == _COMPRESSED else body
        parts = (part for _, part in _elements(head, order))
        (flags,) = struct.unpack_from(f"{order}I", next(parts))
        if flags & 0xFF in CLASSES and not flags & _LOGICAL:
            shape = np.frombuffer(next(parts), f"{order}i4").tolist()
            variables[str(next(parts), "latin-1")] = kind, body, flags, shape
    kind, body, flags, shape = variables[_chosen(list(filter(None, variables)), name)]
    check_shape(shape)
    if flags & _COMPLEX:
        raise ValueError("its numbers are complex")
    if kind == _COMPRESSED:
        stream = isal_zlib.decompressobj()
        body = memoryview(stream.decompress(body, _HEAD + 8 * math.prod(shape)))[8:]
        if not stream.eof:
            raise ValueError("its compressed data do not end with its values")
    _, _, _, (saved, values) = _elements(body, order)
    # MATLAB saves doubles that are whole as small integers, which would make the type vary from file to file.
    return np.frombuffer(values, order + TYPES[saved]).astype(CLASSES[flags & 0xFF], copy=False).reshape(shape[::-1])


def array(data: bytes, name: str = "") -> Array:
    """A variable with MATLAB's axes and class. Without a name, the file's only numeric one."""
    if data.startswith(b"MATLAB 7.3"):
        with hdf5.opened(io.BytesIO(data)) as file:
            return reversed_axes(file.array(_chosen(file.names(), name)))
    with decoding("MAT file"), np.errstate(all="raise"):
        return reversed_axes(_version_5(data, name))
