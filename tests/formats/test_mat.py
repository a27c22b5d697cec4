import io
import struct

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from prep.errors import Damaged
from prep.formats import hdf5, mat
from tests.recipes import support
from tests.recipes.support import mat5

VALUES = np.arange(24, dtype=np.float32).reshape(2, 4, 3)


def test_both_versions_give_matlabs_axes():
    compressed = io.BytesIO()
    savemat(compressed, {"a": VALUES, "note": "text"}, do_compression=True)
    for data in (mat5(a=VALUES), compressed.getvalue(), support.hdf5(matlab=True, a=VALUES.T)):
        for name in ("a", ""):
            np.testing.assert_array_equal(mat.array(data, name), VALUES, strict=True)
        with pytest.raises(Damaged, match=r"no variable b \(it has a\)"):
            mat.array(data, "b")


def test_doubles_that_were_saved_as_bytes_are_doubles():
    assert mat.array(mat5(a=(VALUES.astype(np.uint8), "float64"))).dtype == np.float64


@pytest.mark.parametrize("length", [0, 60, 140, 200])
def test_cut_files(length):
    with pytest.raises(Damaged):
        mat.array(mat5(a=VALUES)[:length], "a")


def test_huge_shapes_are_refused_before_reading():
    with pytest.raises(Damaged, match="over the limit"):
        mat.array(mat5(a=VALUES).replace(struct.pack("<3i", 2, 4, 3), struct.pack("<3i", 50_000, 50_000, 3)))
    with h5py.File(stream := io.BytesIO(), "w") as file:
        file.create_dataset("depth", (200_000, 200_000), "f4", chunks=(64, 64))
    with pytest.raises(Damaged, match="over the limit"):
        hdf5.grid(stream.getvalue(), "depth")
