"""What prep writes, it and every other Zarr reader read back."""

import multiprocessing
import pickle
import tempfile
from pathlib import Path

import dask.array
import numpy as np
import pytest
import tensorstore
import xarray
import zarr
from hypothesis import given
from hypothesis import strategies as st

import prep
from prep import fields
from prep.schema.layout import Grid, Layout
from prep.schema.store import Unfinished
from prep.store import documents, metadata, shards
from prep.store.folder import LocalFolder
from prep.store.receipt import SampleWriter

KINDS = [fields.RGB, fields.DEPTH, fields.SENSOR_DEPTH, fields.FLOW, fields.SKY, fields.SEGMENTATION, fields.ORDINAL]
sides = st.integers(1, 24)


def noise(field, size, seed):
    shape = (*size, *field.shape[2:])
    values = np.random.default_rng(seed).integers(0, 2 if field.dtype == "bool" else 200, shape).astype(field.dtype)
    if values.dtype.kind == "f":
        values[values < 40] = np.nan
    return values


@given(
    st.sampled_from(KINDS),
    st.tuples(sides, sides),
    st.lists(st.none() | st.tuples(sides, sides), min_size=1, max_size=4),
    st.data(),
)
def test_any_window_of_any_sample_comes_back(field, tile, sizes, data):
    layout = Layout((field,), len(sizes), tile, (24, 24))
    arrays = {row: noise(field, size, row) for row, size in enumerate(sizes) if size}
    with tempfile.TemporaryDirectory() as place:
        with SampleWriter(LocalFolder(place), layout, 3) as writer:
            for row, array in arrays.items():
                writer.add(row, {field.name: array})
        reader = shards.ArrayReader(LocalFolder(place), layout.grids[field.name])
        for row, array in arrays.items():
            box = [range(*sorted(data.draw(st.tuples(*[st.integers(0, n)] * 2)))) for n in array.shape]
            window = tuple(slice(span.start, span.stop) for span in box)
            np.testing.assert_array_equal(reader.read(3 * len(sizes) + row, box), array[window], strict=True)
            np.testing.assert_array_equal(reader.read(3 * len(sizes) + row, list(map(range, array.shape))), array)


@pytest.mark.parametrize("field", KINDS, ids=lambda field: f"{field.name}-{field.codec}")
def test_padding_holds_nothing_of_an_earlier_sample(tmp_path, field):
    """The writer reuses one chunk. A whole tile that is not contiguous goes through it too."""
    sizes = [
        (7, 7),
        (7, 7),
        (3, 7),
        (7, 3),
        (8, 8),
        (7, 3),
        (8, 16),
        (7, 3),
        (19, 13),
        (3, 5),
        (24, 24),
        (3, 5),
        (1, 1),
    ]
    layout = Layout((field,), len(sizes), (8, 8), (24, 24))
    grid, folder = layout.grids[field.name], LocalFolder(str(tmp_path))
    expected = np.full((len(sizes), *grid.room), grid.fill, grid.dtype)
    arrays = [noise(field, size, row) for row, size in enumerate(sizes)]
    with SampleWriter(folder, layout, 0) as writer:
        for row, array in enumerate(arrays):
            writer.add(row, {field.name: array})
            expected[row, : array.shape[0], : array.shape[1]] = array
    document = documents.sharded(grid, expected.shape, list("syxc"[: expected.ndim]))
    folder.write(f"{field.name}/zarr.json", documents.text(document))
    np.testing.assert_array_equal(zarr.open_array(tmp_path / field.name, mode="r")[...], expected, strict=True)
    for row, array in enumerate(arrays):
        np.testing.assert_array_equal(shards.ArrayReader(folder, grid).whole(row, array.shape), array, strict=True)


def tensor(path):
    return tensorstore.open({"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}}).result()


@pytest.mark.parametrize("writer", ["zarr", "tensorstore"])
@pytest.mark.parametrize("field", KINDS[:4], ids=lambda field: f"{field.name}-{field.codec}")
def test_prep_reads_shards_that_others_wrote(tmp_path, field, writer):
    layout, values = (
        Layout((field,), 2, (8, 8), (24, 24)),
        np.stack([noise(field, (19, 13), seed) for seed in range(3)]),
    )
    words = np.array(["a", "b", "c"], np.dtypes.StringDType())
    index = metadata.Index(words, words, np.ones(3, bool), {field.name: np.array([values.shape[1:]] * 3, np.int32)}, {})
    for name, data in metadata.files(Unfinished(layout=layout), index).items():
        LocalFolder(str(tmp_path)).write(name, data)
    if writer == "zarr":
        zarr.open_array(tmp_path / field.name)[...] = values
    else:
        tensor(tmp_path / field.name).write(values).result()
    reader = shards.ArrayReader(LocalFolder(str(tmp_path)), layout.grids[field.name])
    for row, expected in enumerate(values):
        np.testing.assert_array_equal(reader.read(row, list(map(range, expected.shape))), expected)


READERS = {
    "zarr": lambda store, name: zarr.open_group(store, mode="r")[name][...],
    "xarray": lambda store, name: xarray.open_zarr(store)[name].values,
    "dask": lambda store, name: dask.array.from_zarr(store, component=name).compute(scheduler="synchronous"),
    "tensorstore": lambda store, name: tensor(Path(store, name)).read().result(),
}


@pytest.fixture(scope="module", params=["geopose3k", "diw", "sintel"])
def store(request, demo_store):
    return demo_store(request.param)[1]


@pytest.mark.parametrize("library", READERS)
def test_other_libraries_read_what_prep_reads(store, library):
    group = zarr.open_group(store.location, mode="r")
    rows = {id: row for row, id in enumerate(group["id"][...].tolist()) if group["ok"][row]}
    assert sorted(rows) == store.ids
    if store.attributes.recipe.name != "sintel":
        assert len({store.size(id) for id in store.ids}) > 1
    for name in store.attributes.fields:
        values, shapes = (READERS[library](store.location, array) for array in (name, f"{name}_shape"))
        for id, row in rows.items():
            if (expected := store.read(id, [name]).get(name)) is None:
                assert not shapes[row].any()
            else:
                np.testing.assert_array_equal(values[row][tuple(map(slice, shapes[row]))], expected, strict=True)


def test_xarray_shows_ids_and_splits(store):
    opened = xarray.open_zarr(store.location)
    assert dict(zip(opened["id"].values, opened["split"].values, strict=True)) == {s["id"]: s["split"] for s in store}


def total(store):
    return int(store[0]["rgb"].sum())


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_store_survives_fork_and_pickle(store):
    expected = total(store)
    assert total(pickle.loads(pickle.dumps(store))) == expected
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    child = context.Process(target=lambda: results.put((total(store), total(prep.open(store.location)))))
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert results.get() == (expected, expected)


def test_smooth_depth_is_shuffled_and_so_shrinks():
    depth = np.linspace(1, 2, 1 << 16, dtype=np.float32).reshape(256, 256)
    grid = Layout((fields.DEPTH,), 1, (256, 256), (256, 256)).grids["depth"]
    writer = shards.ShardWriter(grid, len)
    writer.add(0, depth)
    assert writer.finish().size < depth.nbytes / 2


@pytest.mark.parametrize("codec", ["bitshuffle", "shuffle", "lz4"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32", "float64"])
def test_blosc_chunks_of_awkward_lengths_come_back(codec, dtype):
    """They are written by Blosc 1 and read by Blosc 2, whose shuffles differ where a block is no multiple of eight."""
    random = np.random.default_rng(0)
    for length in [*range(1, 40), 127, 129, 1001, 32_771, 131_075, 375 * 1242 * 3, 376 * 1241 + 5]:
        grid = Grid(fields.Field("values", dtype, (length,), codec), 1, (length,), (1,))
        values, out = random.integers(4, size=length).astype(dtype), np.empty(length, dtype)
        shards._decompress(grid, shards._compress(grid, values), out)
        assert np.array_equal(out, values), length
