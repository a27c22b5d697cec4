"""Zarr v3 metadata, and the single chunk of an array that lists samples. Tests hold both to zarr-python."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import imagecodecs
import numpy as np

from prep.fields import Array
from prep.schema.layout import Grid
from prep.store import shards

type Document = dict[str, Any]
_CRC = {"name": "crc32c"}
_ZSTD = {"name": "zstd", "configuration": {"level": 1, "checksum": False}}
_TEXT = np.dtypes.StringDType()


def text(document: Document) -> bytes:
    return json.dumps(document, indent=2).encode()


def group(attributes: Document, arrays: Mapping[str, Document]) -> Document:
    """The root's metadata, which repeats that of the arrays, or xarray and zarr-python would warn on opening."""
    ordered = {name: arrays[name] for name in sorted(arrays, key=str.casefold)}
    repeated = {"consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": ordered}}
    return {"attributes": attributes, "zarr_format": 3, **(repeated if arrays else {}), "node_type": "group"}


def _serializer(dtype: np.dtype[Any]) -> Document:
    if dtype == _TEXT:
        return {"name": "vlen-utf8", "configuration": {}}
    return {"name": "bytes", "configuration": {"endian": "little"}} if dtype.itemsize > 1 else {"name": "bytes"}


def _array(shape: Sequence[int], chunk: Sequence[int], fill: Array, codecs: object, axes: Sequence[str]) -> Document:
    return {
        "shape": shape,
        "data_type": "string" if fill.dtype == _TEXT else fill.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": "NaN" if fill != fill else fill.item(),
        "codecs": codecs,
        "attributes": {},
        "dimension_names": axes,
        "zarr_format": 3,
        "node_type": "array",
        "storage_transformers": [],
    }


def sharded(grid: Grid, shape: Sequence[int], axes: Sequence[str]) -> Document:
    inner = {"chunk_shape": (1, *grid.chunk), "codecs": [_serializer(grid.dtype), shards.codec(grid), _CRC]}
    index = {"index_codecs": [_serializer(np.dtype("uint64")), _CRC], "index_location": "end"}
    codecs = [{"name": "sharding_indexed", "configuration": inner | index}]
    return _array(shape, (grid.rows, *grid.room), np.array(grid.fill, grid.dtype), codecs, axes)


def _counted(texts: Array) -> bytes:
    """The codec vlen-utf8. numcodecs has it too, but takes longer to import than a short run takes to publish."""
    parts = (len(text).to_bytes(4, "little") + text for text in map(str.encode, texts.tolist()))
    return b"".join([len(texts).to_bytes(4, "little"), *parts])


def listing(values: Array) -> tuple[Document, bytes]:
    """The metadata and the chunk of a small array."""
    axes, codecs = ["sample", *(f"axes{size}" for size in values.shape[1:])], [_serializer(values.dtype), _ZSTD, _CRC]
    packed = bytes(imagecodecs.zstd_encode(_counted(values) if values.dtype == _TEXT else values.tobytes(), 1))
    return _array(values.shape, values.shape, np.zeros((), values.dtype), codecs, axes), packed + shards.crc(packed)


def listed(document: Document, chunk: bytes) -> Array:
    """The reverse of `listing`."""
    import numcodecs

    plain = numcodecs.Zstd().decode(numcodecs.CRC32C().decode(chunk))
    if document["data_type"] == "string":
        values = numcodecs.VLenUTF8().decode(plain).astype(_TEXT)
    else:
        values = np.frombuffer(bytearray(plain), document["data_type"])
    if document["shape"] != document["chunk_grid"]["configuration"]["chunk_shape"]:
        raise ValueError("its shape has been changed")
    return np.asarray(values).reshape(document["shape"])
