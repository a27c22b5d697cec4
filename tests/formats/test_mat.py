import contextlib
import io
import struct

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from prep.demo import files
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


@pytest.mark.parametrize("dtype", mat.TYPES.values())
@pytest.mark.parametrize("shape", [(1, 1), (5, 1), (17, 19), (16, 18, 3)])
def test_scipy_and_prep_agree_on_version_5(dtype, shape):
    values = np.random.default_rng(0).uniform(0, 100, shape).astype(dtype)
    others = {"text": "a", "cell": np.array([[1], "b"], object), "record": {"a": 1}, "mask": values > 0}
    savemat(plain := io.BytesIO(), {"a": values, "longer": values})
    assert files.mat(a=values, longer=values)[116:] == plain.getvalue()[116:]
    for compressed in (False, True):
        savemat(file := io.BytesIO(), others | {"values": values}, do_compression=compressed)
        np.testing.assert_array_equal(mat.array(file.getvalue()), values, strict=True)


def test_a_big_endian_file():
    body = struct.pack(">6I2i2H4s2H2H", 6, 8, 6, 0, 5, 8, 1, 2, 1, 1, b"a", 4, 4, 1, 258)
    data = b"MATLAB 5.0".ljust(124) + b"\1\0MI" + struct.pack(">2I", 14, len(body)) + body
    np.testing.assert_array_equal(mat.array(data), np.array([[1.0, 258.0]]), strict=True)


def test_complex_numbers_are_refused():
    savemat(file := io.BytesIO(), {"a": VALUES * 1j})
    with pytest.raises(Damaged, match="complex"):
        mat.array(file.getvalue())


def test_a_changed_byte_in_a_compressed_file_never_gives_other_values():
    savemat(file := io.BytesIO(), {"a": VALUES}, do_compression=True)
    for place in range(126, file.tell()):
        data = bytearray(file.getvalue())
        data[place] ^= 0x10
        with contextlib.suppress(Damaged):
            np.testing.assert_array_equal(mat.array(bytes(data), "a"), VALUES, strict=True)
