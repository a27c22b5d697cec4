"""Arrays to the bytes of the datasets' file formats, with no date or host in them."""

import gzip
import io
import struct
from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
from PIL import Image
from scipy.io import savemat

from prep.fields import Array

MIDDLEBURY = b"PIEH"


def png(image: Array) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image)[1].tobytes()


def picture(image: Array, form: str = "JPEG", mode: str | None = None) -> bytes:
    buffer = io.BytesIO()
    # PNG is left uncompressed: some stores keep the file itself, and deflate's output differs between processors.
    Image.fromarray(image).convert(mode).save(buffer, form, quality=92, compress_level=0)
    return buffer.getvalue()


def grey(image: Array) -> Array:
    return np.asarray(Image.fromarray(image).convert("L"))


def depth_png(metres: Array, steps: int, valid: Array) -> bytes:
    """A 16-bit PNG, with `steps` to the metre and zero for no measurement."""
    return png(np.where(valid & (metres * steps < 65535), np.rint(metres * steps), 0).astype(np.uint16))


def gzipped(data: bytes) -> bytes:
    return gzip.compress(data, 1, mtime=0)


def pfm(values: Array) -> bytes:
    return f"Pf\n{values.shape[1]} {values.shape[0]}\n-1.0\n".encode() + values[::-1].astype("<f4").tobytes()


def middlebury(values: Array) -> bytes:
    """A .flo file of flow, or a .dpt file of depth."""
    return MIDDLEBURY + struct.pack("<2i", values.shape[1], values.shape[0]) + values.astype("<f4").tobytes()


def mat_header(version: str) -> bytes:
    return f"MATLAB {version} MAT-file, written by prep demo".encode().ljust(116)


def mat(**variables: Array) -> bytes:
    buffer = io.BytesIO()
    savemat(buffer, variables)
    return mat_header("5.0") + buffer.getvalue()[116:]


def numbers(values: Any, form: str = ".9g") -> str:
    # Adding zero turns -0.0 into 0.0.
    return " ".join(format(value + 0.0, form) for value in np.ravel(values).tolist())


def lines(rows: Iterable[str]) -> bytes:
    return "".join(f"{row}\n" for row in rows).encode()
