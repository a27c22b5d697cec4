import io

import h5py
import numpy as np
import pytest

from prep.errors import Damaged
from prep.formats import hdf5, mat

VALUES = np.random.default_rng(0).random((5, 3, 20, 17), np.float32)


def saved(dtype="<f4", rows=slice(None), **options):
    with h5py.File(stream := io.BytesIO(), "w") as file:
        file.create_dataset("x", VALUES.shape, dtype, fillvalue=7, **options)[rows] = VALUES[rows]
        return stream, file["x"][()]


@pytest.mark.parametrize("chunks", [(1, 3, 20, 17), (2, 2, 7, 5), (5, 1, 20, 1)])
@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"fletcher32": True}, {"dtype": ">f8"}, {"rows": slice(2)}])
def test_any_chunking_reads_as_h5py_reads_it(chunks, options):
    stream, expected = saved(chunks=chunks, compression="gzip", **options)
    with hdf5.opened(stream) as file:
        for index in ((), (0,), (3,), (4, 2)):
            np.testing.assert_array_equal(file.array("x", *index), expected[index], strict=True)


def test_a_flipped_bit_and_a_frame_past_the_end_are_noticed():
    stream, _ = saved(chunks=(2, 3, 20, 17), compression="gzip")
    with pytest.raises(Damaged), hdf5.opened(stream) as file:
        file.array("x", 5)
    with h5py.File(stream) as file:
        offset = file["x"].id.get_chunk_info(0).byte_offset
    stream.getbuffer()[offset + 900] ^= 1
    with pytest.raises(Damaged), hdf5.opened(stream) as file:
        file.array("x", 0)


@pytest.mark.parametrize("dtype", ["u1", "u2", ">u2", "i8", "f4", "f8"])
@pytest.mark.parametrize("shape", [(), (20,), (1, 20), (20, 17), (1, 20, 17), (3, 20, 17), (20, 17, 3), (18, 20, 17)])
def test_reversed_axes_are_the_transpose(dtype, shape):
    values = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
    for each in (values, np.asfortranarray(values)):
        found = mat.reversed_axes(each)
        assert found.flags.c_contiguous and found.dtype == np.dtype(dtype).newbyteorder("=")
        np.testing.assert_array_equal(found, np.atleast_1d(values).T)
