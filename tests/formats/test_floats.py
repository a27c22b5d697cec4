import gzip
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
        (floats.text_grid, b"1 2 3 \n4 \n5 6 \n", "number of columns changed"),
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
