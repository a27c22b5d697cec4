"""Decoding PNG, with the inflating taken from libpng and given to the faster libdeflate."""

import contextlib
import struct

import imagecodecs
from isal import isal_zlib

from prep.fields import Array

_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by colour type
_MOST_BYTES = 1 << 26  # of pixels, since they are copied three times


def _stored(png: bytes) -> bytes:
    """The same PNG with its image data uncompressed. Anything unusual about those data is an error."""
    width, height, bits, colour, interlaced = struct.unpack_from(">IIBB2xB", png, 16)
    size = height * (1 + (width * _CHANNELS[colour] * bits + 7) // 8)
    if interlaced or size > _MOST_BYTES:
        raise ValueError
    view, start, parts = memoryview(png), 8, []
    while png[start + 4 : start + 8] != b"IDAT":
        start += 12 + struct.unpack_from(">I", png, start)[0]
    end = start
    while png[end + 4 : end + 8] == b"IDAT":
        chunk = view[end + 4 : end + 8 + struct.unpack_from(">I", png, end)[0]]
        end += 8 + len(chunk)
        if isal_zlib.crc32(chunk).to_bytes(4) != png[end - 4 : end]:
            raise ValueError
        parts.append(chunk[4:])
    rows = imagecodecs.deflate_decode(b"".join(parts), out=size)  # which checks the Adler-32
    if len(rows) != size:
        raise ValueError
    body = imagecodecs.deflate_encode(rows, 0)
    crc = isal_zlib.crc32(body, isal_zlib.crc32(b"IDAT"))
    return b"".join([view[:start], len(body).to_bytes(4), b"IDAT", body, crc.to_bytes(4), view[end:]])


def decode(png: bytes) -> Array:
    """What libpng makes of the file. An odd or damaged one reaches it unchanged, and it alone judges that."""
    with contextlib.suppress(ValueError, KeyError, struct.error, imagecodecs.DeflateError):
        png = _stored(png)
    return imagecodecs.png_decode(png)
