"""Arrays to the bytes of the datasets' file formats, with no date or host in them."""

import gzip
import io
import struct
from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
from PIL import Image

from prep.demo.camera import quaternion
from prep.fields import Array
from prep.formats.mat import CLASSES, TYPES

MIDDLEBURY = b"PIEH"


def png(image: Array) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image)[1].tobytes()


def picture(image: Array, form: str = "JPEG", mode: str | None = None) -> bytes:
    buffer = io.BytesIO()
    # PNG is left uncompressed: some stores keep the file itself, and deflate's output differs between processors.
    Image.fromarray(image).convert(mode).save(buffer, form, quality=92, compress_level=0)
    return buffer.getvalue()


def depth_png(metres: Array, steps: int, valid: Array) -> bytes:
    """A 16-bit PNG, with `steps` to the metre and zero for no measurement."""
    counts: Array = metres * steps
    held: Array = valid & (counts < 65535)
    return png(np.where(held, np.rint(counts), 0).astype(np.uint16))


def gzipped(data: bytes) -> bytes:
    return gzip.compress(data, 1, mtime=0)


def pfm(values: Array) -> bytes:
    return f"Pf\n{values.shape[1]} {values.shape[0]}\n-1.0\n".encode() + values[::-1].astype("<f4").tobytes()


def middlebury(values: Array) -> bytes:
    """A .flo file of flow, or a .dpt file of depth."""
    return MIDDLEBURY + struct.pack("<2i", values.shape[1], values.shape[0]) + values.astype("<f4").tobytes()


def mat_header(version: str) -> bytes:
    return f"MATLAB {version} MAT-file, written by prep demo".encode().ljust(116)


def _mat_element(kind: int, body: bytes) -> bytes:
    tagged = struct.pack("<2H" if len(body) <= 4 else "<2I", kind, len(body)) + body
    return tagged + bytes(-len(tagged) % 8)


def mat(**variables: Array) -> bytes:
    """Writes a MAT file of version 5, from arrays with at least two axes."""
    data = mat_header("5.0") + bytes(8) + b"\x00\x01IM"
    for name, values in variables.items():
        kind, saved = ({dtype: code for code, dtype in of.items()}[values.dtype.str[1:]] for of in (CLASSES, TYPES))
        head = (6, struct.pack("<2I", kind, 0)), (5, np.array(values.shape, "<i4").tobytes()), (1, name.encode())
        data += _mat_element(14, b"".join(_mat_element(*part) for part in (*head, (saved, values.tobytes("F")))))
    return data


def numbers(values: Any, form: str = ".9g") -> str:
    # Adding zero turns -0.0 into 0.0.
    return " ".join(format(value + 0.0, form) for value in np.ravel(values).tolist())


def lines(rows: Iterable[str]) -> bytes:
    return "".join(f"{row}\n" for row in rows).encode()


def npy(values: Array) -> bytes:
    np.save(buffer := io.BytesIO(), values)
    return buffer.getvalue()


def hdf5(**datasets: Array) -> bytes:
    import h5py

    with h5py.File(buffer := io.BytesIO(), "w") as file:
        for name, values in datasets.items():
            file.create_dataset(name, data=values, compression="gzip", compression_opts=1)
    return buffer.getvalue()


def pose_record(rotation: Array, centre: Array, form: str = ".9g") -> str:
    """A pose as TUM lists it: tx, ty, tz, qx, qy, qz and qw."""
    return numbers([*centre, *np.roll(quaternion(rotation), -1)], form)
