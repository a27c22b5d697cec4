"""Odd PNGs get libpng's answer, whichever decoder reads them. A faster one may skip a check, such as the Adler-32."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest

from prep.errors import Damaged
from prep.formats import images
from tests.recipes.support import chunk, png

NOISE = np.random.default_rng(0).integers(0, 256, (13, 17, 3), np.uint8)
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
END = chunk(b"IEND", b"")


def rows(pixels, filters=(0,)):
    """Under any filter, these bytes are a sound picture."""
    return b"".join(bytes([filters[number % len(filters)]]) + row.tobytes() for number, row in enumerate(pixels))


def idat(plain):
    return chunk(b"IDAT", zlib.compress(plain))


def file(*chunks, interlaced=0):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 17, 13, 8, 2, 0, 0, interlaced))
    return b"\x89PNG\r\n\x1a\n" + header + b"".join(chunks) + END


def flipped(data, at=-1):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


def frame(number):
    return chunk(b"fcTL", struct.pack(">5I2H2B", number, 17, 13, 0, 0, 1, 10, 0, 0))


def animation(frames):
    return chunk(b"acTL", struct.pack(">II", frames, 0))


PACKED, OTHER = zlib.compress(rows(NOISE)), zlib.compress(rows(~NOISE))
DATA, GAMMA = chunk(b"IDAT", PACKED), chunk(b"gAMA", struct.pack(">I", 100_000))
TRANSPARENT = chunk(b"tRNS", NOISE[0, 0].astype(">u2").tobytes())
STORED = zlib.compress(rows(NOISE), 0)
SOUND = {
    "plain": file(DATA),
    "tRNS": file(TRANSPARENT, DATA),
    "tRNS after a text that says IDAT": file(chunk(b"tEXt", b"Comment\0IDAT"), TRANSPARENT, DATA),
    "gAMA": file(GAMMA, DATA),
    "sBIT": file(chunk(b"sBIT", b"\5\6\5"), DATA),
    "suggested palette": file(chunk(b"PLTE", bytes(range(6))), DATA),
    "interlaced": file(idat(b"".join(rows(NOISE[y::dy, x::dx]) for y, x, dy, dx in ADAM7)), interlaced=1),
    "APNG": file(animation(2), frame(0), DATA, frame(1), chunk(b"fdAT", b"\0\0\0\2" + OTHER)),
    "APNG with a still of its own": file(animation(1), DATA, frame(0), chunk(b"fdAT", b"\0\0\0\1" + OTHER)),
    "bytes after IEND": file(DATA) + b"trailer",
    "another PNG after IEND": file(DATA) + file(chunk(b"IDAT", OTHER)),
    "many small IDATs": file(*(chunk(b"IDAT", PACKED[at : at + 1]) for at in range(len(PACKED)))),
    "empty IDATs": file(chunk(b"IDAT", b""), DATA, chunk(b"IDAT", b"")),
}
ODD = {
    "1x1": png(NOISE[:1, :1]),
    "one row": png(NOISE[:1]),
    "one column": png(NOISE[:, :1]),
    "every filter": file(idat(rows(NOISE, (4, 3, 2, 1, 0)))),
    "unknown filter": file(idat(rows(NOISE, (0, 5)))),
    "wrong CRC of IHDR": flipped(file(DATA), 32),
    "wrong CRC of IDAT": file(flipped(DATA)),
    "wrong CRC of gAMA": file(flipped(GAMMA), DATA),
    "wrong Adler-32": file(chunk(b"IDAT", flipped(PACKED))),
    "wrong Adler-32 in its own IDAT": file(chunk(b"IDAT", PACKED[:-4]), chunk(b"IDAT", flipped(PACKED[-4:]))),
    "a pixel that only the Adler-32 shows is wrong": file(chunk(b"IDAT", flipped(STORED, 20))),
    "no Adler-32": file(chunk(b"IDAT", PACKED[:-4])),
    "too few rows": file(idat(rows(NOISE[:-1]))),
    "a byte too few": file(idat(rows(NOISE)[:-1])),
    "too many rows": file(idat(rows(NOISE) + rows(NOISE[:2]))),
    "bytes after the stream": file(chunk(b"IDAT", PACKED + b"more")),
    "half of the stream": file(chunk(b"IDAT", PACKED[: len(PACKED) // 2])),
    "no IDAT": file(),
    "no IEND": file(DATA).removesuffix(END),
    "IDATs apart": file(chunk(b"IDAT", PACKED[:99]), chunk(b"tEXt", b"a\0b"), chunk(b"IDAT", PACKED[99:])),
    "unknown critical chunk": file(chunk(b"ABCD", b""), DATA),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_files_give_their_pixels(name):
    np.testing.assert_array_equal(images.rgb(SOUND[name]), NOISE, strict=True)


@pytest.mark.parametrize("name", SOUND | ODD)
def test_the_answer_is_that_of_libpng(name):
    data = (SOUND | ODD)[name]
    try:
        expected = imagecodecs.png_decode(data)[..., :3]
    except Exception:
        expected = None
    for read in (images.rgb, images.colour):
        if expected is None:
            with pytest.raises(Damaged, match="unreadable PNG"):
                read(data)
        else:
            np.testing.assert_array_equal(read(data), expected, strict=True)


def test_libpng_is_spared_the_inflating_of_a_usual_file(monkeypatch):
    given, decode = [], imagecodecs.png_decode
    monkeypatch.setattr(imagecodecs, "png_decode", lambda data: given.append(data) or decode(data))
    flat = np.full_like(NOISE, 7)
    np.testing.assert_array_equal(images.rgb(file(idat(rows(flat, (0,))))), flat)
    assert flat[0].tobytes() in given[0]
