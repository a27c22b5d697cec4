import gzip
import io
import struct

import cv2
import numpy as np
import pytest

from prep.errors import Damaged
from prep.formats import floats
from tests.recipes.support import NAN, pfm, pieh, untidy

VALUES = np.float32([[1.5, -1, 3], [4, 5e5, 1e-3]])
TEXT = "1.5 -1 3 \n4 500000 1e-03 \n"


def test_pfm_is_bottom_up_in_either_byte_order():
    for data in (pfm(VALUES), pfm(VALUES, ">"), gzip.compress(pfm(VALUES)), pfm(VALUES).replace(b"\n", b"\r\n", 3)):
        np.testing.assert_array_equal(floats.pfm(data), VALUES, strict=True)


def test_text_grid_is_top_down_however_it_is_spaced():
    for text in (TEXT, untidy(TEXT), TEXT.replace(" \n", "\n").strip(), TEXT.replace(" ", "   "), f"\n {TEXT}\n"):
        for data in (text.encode(), gzip.compress(text.encode())):
            np.testing.assert_array_equal(floats.text_grid(data), VALUES, strict=True)
    np.testing.assert_array_equal(floats.text_grid(b"nan -nan inf \n"), [[NAN, NAN, np.inf]])


def test_unknown_flow_is_nan():
    np.testing.assert_array_equal(floats.flo(pieh([[[1, 2], [1e10, 3]]])), [[[1, 2], [NAN, NAN]]])


@pytest.mark.parametrize(
    ("read", "data", "reason"),
    [
        (floats.pfm, b"", "not a one-channel"),
        (floats.pfm, pfm(VALUES).replace(b"Pf", b"PF"), "not a one-channel"),
        (floats.pfm, pfm(VALUES)[:-1], "wrong length"),
        (floats.pfm, pfm(VALUES) + b"more", "wrong length"),
        (floats.pfm, gzip.compress(pfm(VALUES), mtime=0)[:-9], "unreadable PFM"),
        (floats.pfm, gzip.compress(pfm(VALUES), mtime=0)[:-8] + bytes(8), "unreadable PFM"),
        (floats.pfm, b"Pf\n99999 99999\n-1\n", "over the limit"),
        (floats.dpt, b"PIEH" + struct.pack("<ii", 99999, 99999), "over the limit"),
        (floats.dpt, b"PIEH" + struct.pack("<ii", -1, -1) + bytes(4), "no size"),
        (floats.flo, b"PIEH", "no PIEH"),
        (floats.text_grid, b"", "no rows"),
        (floats.text_grid, b"1 2 3 \n4 \n5 6 \n", "rows of 3 and of 1 numbers"),
        (floats.text_grid, b"1 2 \n3 x \n", "unreadable"),
        (floats.text_grid, b"1,5 2,5 \n3,5 4,5 \n", "unreadable"),
        (floats.text_grid, gzip.compress(TEXT.encode(), mtime=0)[:-4], "unreadable"),
    ],
)
def test_damage(read, data, reason):
    with pytest.raises(Damaged, match=reason):
        read(data)


def test_real_files_equal_opencvs_reading(samples):
    path = samples / "geopose3k/extras/unpaired/distance_crop.pfm"
    np.testing.assert_array_equal(floats.pfm(path.read_bytes()), cv2.imread(str(path), cv2.IMREAD_UNCHANGED))
    path = samples / "sintel/training/flow/alley_1/frame_0001.flo"
    np.testing.assert_array_equal(floats.flo(path.read_bytes()), cv2.readOpticalFlow(str(path)))


def assert_as_loadtxt(text):
    expected = np.loadtxt(io.StringIO(text.removeprefix("\ufeff"), newline=None), np.float32, ndmin=2)
    grid = floats.text_grid(text.encode())
    assert (grid.dtype, grid.shape, grid.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())
    assert grid.flags.writeable


@pytest.mark.parametrize(
    "text",
    [
        "1e3 1E3 1e+03\n2.5e-3 -2.5E-003 1e0\n",
        "+1.5 -1.5 +0 -0 -0.0 +1e+2\n",
        ".5 5. -.5 +.5 007 1.e2\n",
        "nan NaN NAN -nan +nan\n",
        "inf -inf +inf Inf INF infinity -Infinity\n",
        "1e39 -1e39 1e999 1e-45 1e-46 1e-999 3.4028235e38\n",
        "1.00000005960464477539062500001 16777217 0.1234567890123456789012345678901234567890\n",
        "1\t2\t\n\t3 \t 4\n",
        "1 2   \n  3 4 \n\n  \n",
        "1 2\r\n3 4 \r\n\r\n",
        "\ufeff1 2\r\n3 4",
        "1\n2\n3\n",
        "7",
    ],
)
def test_text_grid_equals_loadtxt_bit_for_bit(text):
    assert_as_loadtxt(text)


@pytest.mark.parametrize("form", ["g", ".3f", ".9e", "+.17g"])
def test_text_grid_rounds_as_loadtxt_does(form):
    random = np.random.default_rng(0)
    values = random.normal(size=(150, 20)) * 10.0 ** random.integers(-8, 9, (150, 20))  # several batches of rows
    assert_as_loadtxt("".join(" ".join(format(value, form) for value in row) + " \n" for row in values))


@pytest.mark.parametrize("data", [b"1 2\n3\n", b"1\n2 3 4\n", b"1 2\n3\n4 5 6\n", b"1 2\n3 4\n5 6 7 8"])
def test_ragged_rows_are_refused_even_if_their_numbers_would_fill_a_grid(data):
    with pytest.raises(Damaged, match="unreadable depth text"):
        floats.text_grid(data)


def test_a_later_batch_of_rows_may_not_have_another_width():
    with pytest.raises(Damaged, match="rows of 2 and of 1 numbers"):
        floats.text_grid(b"1 2\n" * floats._ROWS_AT_ONCE + b"3\n4\n")


def test_lines_that_end_in_a_bare_carriage_return_are_not_taken_for_one_row():
    with pytest.raises(Damaged, match="carriage return"):
        floats.text_grid(b"1 2\r3 4\r")
