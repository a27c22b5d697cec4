"""prep's metadata and small arrays are those that zarr-python would write."""

import json

import numpy as np
import pytest
import zarr

from prep import Field, fields
from prep.schema.layout import Layout
from prep.store import documents, shards

TEXT = np.dtypes.StringDType()
DOTS = {"name": "default", "configuration": {"separator": "."}}
CRC = {"name": "crc32c"}
LISTS = [
    np.array(["", "Zürich/01", "北京", "a\0b"], TEXT),
    np.array([True, False, False]),
    np.array([0.5, np.nan, 1305031102.175304]),
    np.array([[480, 640, 3], [0, 0, 0]], np.int32),
    np.asfortranarray(np.arange(6, dtype=np.int32).reshape(3, 2)),
]


def created(**options):
    written = {}
    zarr.create_array(zarr.storage.MemoryStore(written), chunk_key_encoding=DOTS, **options)
    return {name: buffer.to_bytes() for name, buffer in written.items()}


@pytest.mark.parametrize("values", LISTS, ids=lambda values: str(values.dtype))
def test_a_small_array(values):
    document, chunk = documents.listing(values)
    zstd = zarr.codecs.ZstdCodec(level=1)
    theirs = created(
        data=values, chunks=values.shape, compressors=[zstd, CRC], dimension_names=document["dimension_names"]
    )
    assert theirs == {"zarr.json": documents.text(document), "c" + ".0" * values.ndim: chunk}
    np.testing.assert_array_equal(documents.listed(json.loads(theirs["zarr.json"]), chunk), values, strict=True)
    with pytest.raises(RuntimeError, match="checksum"):
        documents.listed(document, chunk[:-1] + bytes([chunk[-1] ^ 1]))


OWN = [Field("own", dtype, ("y", "x")) for dtype in ("bool", "int8", "uint16", "int64", "float16", "float64")]


@pytest.mark.parametrize("field", [fields.RGB, fields.DEPTH, fields.SENSOR_DEPTH, *OWN], ids=lambda field: field.dtype)
def test_the_array_of_a_field(field):
    grid = Layout((field,), 2, (8, 8), (24, 24)).grids[field.name]
    shape, axes = (5, 19, 13, *field.shape[2:]), ["sample", "y", "x", "channel"][: 1 + len(field.shape)]
    theirs = created(
        shape=shape,
        dtype=field.dtype,
        chunks=(1, *grid.chunk),
        shards=(2, *grid.room),
        compressors=[shards.codec(grid), CRC],
        fill_value=grid.fill,
        dimension_names=axes,
    )
    assert theirs == {"zarr.json": documents.text(documents.sharded(grid, shape, axes))}


@pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")
def test_the_root_repeats_its_arrays():
    written, arrays = {}, {name: documents.listing(LISTS[1])[0] for name in ("ok", "Zone", "depth_shape", "depth")}
    group = zarr.create_group(zarr.storage.MemoryStore(written), attributes={"prep": {"word": "é"}})
    assert written["zarr.json"].to_bytes() == documents.text(documents.group({"prep": {"word": "é"}}, {}))
    for name, document in arrays.items():
        written[f"{name}/zarr.json"] = zarr.core.buffer.cpu.Buffer.from_bytes(documents.text(document))
    zarr.consolidate_metadata(group.store)
    assert written["zarr.json"].to_bytes() == documents.text(documents.group({"prep": {"word": "é"}}, arrays))
