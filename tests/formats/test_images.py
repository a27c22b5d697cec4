import struct

import numpy as np
import pytest

from prep.errors import Damaged
from prep.formats import images
from tests.recipes.support import assert_looks_like, encoded, picture, png

PIXELS = picture(48, 64)
NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
JPEG = encoded(NOISE)
KINDS = {
    "jpeg": JPEG,
    "progressive": encoded(NOISE, progressive=True),
    "cmyk": encoded(NOISE, mode="CMYK"),
    "png": png(NOISE),
    "gif": encoded(NOISE, "GIF"),
}


def test_every_kind_of_png():
    grey, alpha = PIXELS[..., 0], np.zeros((48, 64), np.uint8)
    for colour in (PIXELS, np.dstack([PIXELS, alpha]), PIXELS.astype(np.uint16) * 257):
        np.testing.assert_array_equal(images.rgb(png(colour)), PIXELS, strict=True)
    for plain in (grey, np.dstack([grey, alpha])):
        np.testing.assert_array_equal(images.rgb(png(plain)), np.dstack([grey] * 3))
    assert images.rgb(png(np.uint8([[1, 0]]), palette=b"\1\2\3\4\5\6")).tolist() == [[[4, 5, 6], [1, 2, 3]]]


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"mode": "CMYK"}, {"orientation": 6}, {"subsampling": 2}]
)
def test_every_kind_of_jpeg_and_no_rotation(options):
    data = encoded(PIXELS, **options)
    assert_looks_like(images.rgb(data), PIXELS)
    assert images.size(data) == (48, 64) and images.orientation(data) == options.get("orientation", 1)


def test_harmless_bytes_in_and_after_a_jpeg():
    table = JPEG.index(b"\xff\xdb")
    for data in (JPEG + b"trailer", JPEG[:table] + b"\0\0" + JPEG[table:]):
        np.testing.assert_array_equal(images.rgb(data), images.rgb(JPEG))
        assert images.checked_file(data).tobytes() == data


@pytest.mark.parametrize("read", [images.rgb, images.checked_file])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0, 0.001, 0.02, 0.5, 0.98])
def test_a_cut_file_is_never_painted_over(read, kind, share):
    with pytest.raises(Damaged):
        read(KINDS[kind][: int(len(KINDS[kind]) * share)])


@pytest.mark.parametrize("read", [images.rgb, images.checked_file])
@pytest.mark.parametrize("padding", [b"", b"\0\0"])
def test_a_cut_jpeg_with_its_end_mark_restored(read, padding):
    table = JPEG.index(b"\xff\xdb")
    with pytest.raises(Damaged):
        read(JPEG[:table] + padding + JPEG[table : len(JPEG) // 2] + b"\xff\xd9")


def test_a_flipped_bit_in_a_png():
    data = bytearray(png(NOISE))
    data[len(data) // 2] ^= 1
    with pytest.raises(Damaged):
        images.rgb(bytes(data))


@pytest.mark.parametrize("side", [12_000, 60_000])
def test_huge_headers_are_refused_at_once(side):
    at = JPEG.index(b"\xff\xc0") + 5
    for data in (png(PIXELS, claims=(side, side)), JPEG[:at] + struct.pack(">HH", side, side) + JPEG[at + 4 :]):
        with pytest.raises(Damaged, match="over the limit of 120 megapixels"):
            images.rgb(data)


@pytest.mark.parametrize("data", [png(PIXELS[..., 0]), png(PIXELS.astype(np.uint16)), JPEG], ids=["8", "rgb", "jpeg"])
def test_sensor_depth_must_be_sixteen_bit_grey(data):
    with pytest.raises(Damaged, match="PNG"):
        images.counts(data)


def test_labels_keep_their_numbers():
    wide = np.uint16([[22399, 1], [256, 0]])
    for data in (png(wide), png(np.dstack([wide] * 3))):
        np.testing.assert_array_equal(images.labels(data), wide, strict=True)
    assert images.labels(png(np.uint8([[1, 0]]), palette=b"\1\2\3\4\5\6")).tolist() == [[1, 0]]
    for data in (encoded(PIXELS[..., 0]), encoded(PIXELS, "PNG", "1")):
        with pytest.raises(Damaged, match="labels"):
            images.labels(data)
