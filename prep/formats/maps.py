"""A map of numbers in whichever file people keep depth: PNG, NPY, PFM, TIFF or EXR. The bytes tell which."""

import io
import math
import re
from contextlib import suppress
from typing import Any

import imagecodecs
import numpy as np

from prep.errors import Damaged
from prep.fields import Array
from prep.formats import floats, images
from prep.formats.checks import check_shape, decoding

_DEPTH_CHANNEL, _MOST_PARTS = re.compile(r"(?i)z|(.*\.)?depth(\.[zvy])?"), 64
_NPY_HEADERS = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}


def npy(data: bytes) -> Array:
    """An array of numbers, as a view of the file's bytes."""
    with decoding("NPY file"):
        stream = io.BytesIO(data)
        shape, by_columns, dtype = _NPY_HEADERS[np.lib.format.read_magic(stream)[0]](stream)
    if dtype.kind not in "uif":
        raise Damaged("NPY file does not hold numbers", str(dtype))
    check_shape(shape)
    if len(data) != (expected := stream.tell() + math.prod(shape) * dtype.itemsize):
        raise Damaged("wrong length", f"{len(data)} bytes, where {shape} of {dtype} takes {expected}")
    return np.frombuffer(data, dtype, offset=stream.tell()).reshape(shape, order="F" if by_columns else "C")


def _tiff(data: bytes) -> Array:
    with decoding("TIFF"):
        check_shape(imagecodecs.tiff_info(data)["shape"])
        return np.asarray(imagecodecs.tiff_decode(data))


def _exr(data: bytes) -> Array:
    """The channel that is named for depth, in whichever part of the file. Without one, the file's only picture."""
    with decoding("EXR file"):
        parts = list[dict[str, Any]]()
        with suppress(IndexError):
            while len(parts) < _MOST_PARTS:
                parts.append(imagecodecs.exr_info(data, index=len(parts)))
        channels = [(index, name) for index, part in enumerate(parts) for name in part["channels"]]
        named = [(index, name) for index, name in channels if _DEPTH_CHANNEL.fullmatch(name)]
        is_picture = len(channels) == 1 or "".join(name for _, name in channels) in ("BGR", "ABGR", "AY")
        if len(named) != 1 and not is_picture:
            raise Damaged("no single channel of the EXR file is named for depth", ", ".join(n for _, n in channels))
        index, name = (named or channels)[0]
        check_shape(parts[index]["shape"][:2])
        values = np.atleast_3d(imagecodecs.exr_decode(data, index=index))
    # The decoder reorders the channels of a plain picture, and no others.
    return values if is_picture else values[..., parts[index]["channels"].index(name)]


_DECODERS = (
    ((b"\x89PNG",), images.unconverted),
    ((b"\x93NUMPY",), npy),
    ((b"Pf", b"PF"), floats.pfm),
    ((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), _tiff),
    ((b"v/1\x01",), _exr),
)


def one_channel(data: bytes) -> Array:
    """The map in the file's own type of numbers. Three equal channels count as one, and alpha is dropped."""
    if not (decode := next((decode for starts, decode in _DECODERS if data.startswith(starts)), None)):
        raise Damaged("depth is no PNG, NPY, PFM, TIFF or EXR file", f"{len(data)} bytes, starting {data[:8]!r}")
    values = decode(data)
    if values.ndim == 3 and len(values) == 1:
        values = values[0]
    elif values.ndim == 3 and values.shape[2] <= 4:
        first, *others = np.moveaxis(values[..., : 3 if values.shape[2] > 2 else 1], 2, 0)
        if not all(np.array_equal(first, other, equal_nan=True) for other in others):
            raise Damaged("depth is a picture in colours, not a map of numbers")
        values = first
    if values.ndim != 2 or values.dtype.kind not in "uif":
        raise Damaged("depth is not a map with one channel", f"{values.dtype} {values.shape}")
    return np.ascontiguousarray(values, values.dtype.newbyteorder("="))
