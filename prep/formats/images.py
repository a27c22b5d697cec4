"""Image files. The format is told from the bytes, and EXIF rotation is never applied."""

import contextlib
import io
import logging
import re
import struct
import warnings

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, UnidentifiedImageError

from prep.errors import Damaged
from prep.fields import Array, Sample, Size
from prep.formats import png
from prep.formats.checks import TOO_LARGE, check_size, decoding

_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"
_GREY = 0  # a PNG's colour type
_MARKER, _SCAN = re.compile(rb"\xff[^\x00\xff]"), b"\xff\xda"
_EIGHTH = {"min_height": 1, "min_width": 1}  # the smallest size, at which libjpeg still reads every coefficient
# libjpeg only warns of these, and paints over the pixels that it lost. Its other warnings are about metadata.
_LOST_PIXELS = re.compile(
    r"(?i)premature end|bad (huffman|arithmetic)|instead of RST|before marker 0xd[0-79]|progression"
)

# libpng reports harmless oddities, such as an outdated colour profile, once for each file.
logging.getLogger("imagecodecs").setLevel(logging.ERROR)


def _opened(data: bytes) -> Image.Image:
    with decoding("image"), warnings.catch_warnings(action="ignore"):
        try:
            image = Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF"))
        except UnidentifiedImageError:
            raise Damaged("not an image", f"{len(data)} bytes, starting {data[:8]!r}") from None
        except Image.DecompressionBombError:
            raise Damaged(TOO_LARGE) from None
    check_size(image.height, image.width)
    return image


def size(data: bytes) -> Size:
    """Height and width, from the header alone."""
    if data.startswith(_JPEG):
        with contextlib.suppress(ValueError):  # Pillow is slower, but reads odder headers
            height, width, _, _ = simplejpeg.decode_jpeg_header(data)
            check_size(height, width)
            return height, width
    if not data.startswith(_PNG) or len(data) < 24:
        image = _opened(data)
        return image.height, image.width
    width, height = struct.unpack_from(">II", data, 16)
    check_size(height, width)
    return height, width


def orientation(data: bytes) -> int:
    """The EXIF orientation, 1 if there is none."""
    with decoding("EXIF block"), warnings.catch_warnings(action="ignore"):
        tag = _opened(data).getexif().get(ExifTags.Base.Orientation)
    return tag if isinstance(tag, int) else 1


def plain_suffix(data: bytes) -> str | None:
    """The suffix for a JPEG that every reader shows as `rgb` does: in three colours, and not turned by its EXIF tag."""
    with contextlib.suppress(Damaged):
        if data.startswith(_JPEG) and _opened(data).mode == "RGB" and orientation(data) == 1:
            return "jpg"
    return None


def unconverted(data: bytes) -> Array:
    """A PNG's channels as they are."""
    if not data.startswith(_PNG):
        raise Damaged("not a PNG", f"{len(data)} bytes, starting {data[:8]!r}")
    size(data)
    with decoding("PNG"):
        return png.decode(data)


def _without_metadata(jpeg: bytes) -> bytes:
    """The JPEG less its comments, application segments and the stray bytes between segments."""
    parts, position = [jpeg[:2]], 2
    while (marker := _MARKER.search(jpeg, position)) and marker[0] != _SCAN:
        position = marker.end() + int.from_bytes(jpeg[marker.end() : marker.end() + 2])
        if marker[0][1] < 0xE0:
            parts.append(jpeg[marker.start() : position])
    return b"".join([*parts, jpeg[marker.start() :] if marker else b""])


def _decode_strictly(data: bytes, **options: int) -> Array | None:
    """Decode a JPEG. None if libjpeg has a complaint that is not about the pixels."""
    try:
        return np.asarray(simplejpeg.decode_jpeg(data, strict=True, **options))
    except ValueError as error:
        if _LOST_PIXELS.search(str(error)):
            raise
        return None


def _jpeg(data: bytes, **options: int) -> Array:
    size(data)
    with decoding("JPEG"):
        if (pixels := _decode_strictly(data, **options)) is not None:
            return pixels
        # Only the first complaint is told, and it may hide a worse one.
        _decode_strictly(_without_metadata(data), **_EIGHTH)
        return np.array(_opened(data).convert("RGB"))


def colour(data: bytes) -> Array:
    """Decode to three channels at the file's own precision, 8 or 16 bits. Grey is repeated and alpha dropped."""
    if data.startswith(_JPEG):
        return _jpeg(data)
    if not data.startswith(_PNG):
        with decoding("image"):
            if (image := _opened(data)).mode in ("I", "F"):  # which Pillow would clip to white, as it does 16-bit grey
                raise Damaged("photo has 32 bits to a value, whose range is not known")
            if not image.mode.startswith("I;16"):
                return np.array(image.convert("RGB"))
            return np.asarray(image).astype(np.uint16)[..., None].repeat(3, axis=2)
    pixels = np.atleast_3d(unconverted(data))
    return np.ascontiguousarray(pixels[..., :3]) if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, axis=2)


def rgb(data: bytes) -> Array:
    """Decode to 8-bit RGB."""
    pixels = colour(data)
    return pixels if pixels.dtype == np.uint8 else ((pixels.astype(np.uint32) + 128) // 257).astype(np.uint8)


def checked_file(data: bytes) -> Array:
    """Check that an image decodes to its end, and return the file's own bytes, for `rgb_file`."""
    if data.startswith(_JPEG):
        _jpeg(data, **_EIGHTH)
    else:
        colour(data)
    return np.frombuffer(data, np.uint8)


def kept_or_decoded(data: bytes) -> Sample:
    """A photo as `rgb_file` if it is a JPEG, which would only grow by decoding, and else as `rgb`."""
    return {"rgb_file": checked_file(data)} if data.startswith(_JPEG) else {"rgb": rgb(data)}


def counts(data: bytes) -> Array:
    """A sensor's depth image: a 16-bit PNG with one channel."""
    pixels = unconverted(data)
    if data[25] == _GREY and pixels.ndim == 3:  # a tRNS chunk, of which the decoder makes an alpha channel
        pixels = np.ascontiguousarray(pixels[..., 0])
    if pixels.dtype != np.uint16 or pixels.ndim != 2:
        found = f"{pixels.itemsize * 8}-bit, {np.atleast_3d(pixels).shape[2]} channel(s)"
        raise Damaged("depth is not a 16-bit grey PNG", found)
    return pixels


def labels(data: bytes) -> Array:
    """Class or object numbers as uint16: grey levels, or the indices of a palette."""
    # Pillow cuts 16-bit colour to 8 bits, and libpng looks the indices of a palette up.
    with decoding("image"):
        image = _opened(data)
        if image.format != "PNG":
            raise Damaged("labels are not a PNG", str(image.format))
        if image.mode != "P" and data[24] < 8:  # decoders stretch these to 0..255
            raise Damaged("labels have fewer than 8 bits")
        pixels = np.asarray(image) if image.mode == "P" else unconverted(data)
    if pixels.ndim == 3:
        if pixels.shape[2] >= 3 and (pixels[..., :3] != pixels[..., :1]).any():
            raise Damaged("labels are colours, not numbers")
        pixels = pixels[..., 0]
    return pixels.astype(np.uint16)
