"""Small MATLAB files, of version 5 or 7.3."""

import io
import warnings

import cv2
import numpy as np

from prep.errors import Damaged
from prep.fields import Array
from prep.formats import hdf5
from prep.formats.checks import check_shape, decoding

_NUMERIC = ("double", "single", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))


def _chosen(names: list[str], name: str) -> str:
    if name in names or (not name and len(names) == 1):
        return name or names[0]
    reason = f"no variable {name}" if name else "not exactly one numeric variable"
    raise Damaged(reason, f"it has {', '.join(names) or 'none'}")


def reversed_axes(values: Array) -> Array:
    """`values.T` in row order. MATLAB keeps images as planes of columns, which NumPy is slow to turn."""
    if values.dtype not in ("uint8", "uint16", "float32", "float64") or min(values.shape[-2:], default=0) < 16:
        return np.ascontiguousarray(values.T, values.dtype.newbyteorder("="))
    if values.ndim == 3 and 1 < len(values) <= 4:
        return np.asarray(cv2.merge([cv2.transpose(plane) for plane in values]))
    return np.asarray(cv2.transpose(values)) if values.ndim == 2 else np.ascontiguousarray(values.T)


def array(data: bytes, name: str = "") -> Array:
    """A variable with MATLAB's axes and class. Without a name, the file's only numeric one."""
    if data.startswith(b"MATLAB 7.3"):
        with hdf5.opened(io.BytesIO(data)) as file:
            return reversed_axes(file.array(_chosen(file.names(), name)))
    from scipy.io import loadmat, whosmat

    with decoding("MAT file"), warnings.catch_warnings(action="error"):
        shapes = {each: shape for each, shape, kind in whosmat(io.BytesIO(data)) if kind in _NUMERIC}
        name = _chosen(list(shapes), name)
        check_shape(shapes[name])
        # MATLAB saves doubles that are whole as small integers, which would make the type vary from file to file.
        values = loadmat(io.BytesIO(data), variable_names=[name], mat_dtype=True)[name]
    return reversed_axes(values.T)
