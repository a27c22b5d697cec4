"""EDEN's files. How its flow, glossy, albedo and normals are encoded is not published, so the bytes decide."""

import re
from typing import NamedTuple

import cv2
import numpy as np

from prep.errors import Damaged, PrepError
from prep.fields import Array
from prep.formats import floats, images, mat

_PATTERN = re.compile(r"([^*:]+?)(?:/\*([^*/:]+))?(?::(\w+))?")
_SPECK = 4  # pixels


class Pattern(NamedTuple):
    """Regular expressions for a modality's folder and for what follows the frame's name, best first."""

    folder: str
    endings: list[str]
    variable: str


def pattern(text: str) -> Pattern:
    """Parse FOLDER[|FOLDER...][/*ENDING][:VARIABLE], where * stands for <scene>/<light>/<frame>."""
    if not (match := _PATTERN.fullmatch(text)):
        raise PrepError(f"Cannot read the pattern {text!r}. Write it like Flow, Flow/*_L.mat or Flow/*_L.mat:Vector.")
    folders = "|".join(map(re.escape, match[1].split("|")))
    endings = [re.escape(match[2])] if match[2] else [rf"{e}\.{s}" for s in ("mat", "flo", "png") for e in ("_L", "")]
    return Pattern(f"(?:{folders})(?:[-_ ]samples?)?", endings, match[3] or "")


def sample_id(key: str) -> str:
    """<scene>/<light>/<frame> in the letter case of the download."""
    scene, light, frame = key.split("/")
    return f"{scene}/{light.lower()}/{frame.upper()}"


def depth(data: bytes, variable: str) -> Array:
    values = mat.array(data, variable)
    if values.ndim not in (2, 3) or values.shape[2:] not in ((), (1,)):
        raise Damaged("depth is not a map with one channel", f"shape {values.shape}")
    return values.reshape(values.shape[:2])


def sky(metres: Array) -> Array:
    """Where depth is zero, but for specks away from the frame's edge. Hedges have such specks, and they are unknown."""
    zero = cv2.copyMakeBorder(
        np.ascontiguousarray(metres == 0).view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=1
    )
    _, patches = cv2.connectedComponents(zero)
    places = np.flatnonzero(zero)
    numbers: Array = patches.ravel()[places]
    zero.ravel()[places[np.bincount(numbers)[numbers] <= _SPECK]] = 0
    return zero[1:-1, 1:-1].astype(bool)


def layer(data: bytes, variable: str, channels: int) -> Array:
    """A map from a MAT, .flo or PNG file, at the file's own precision."""
    if data.startswith(b"PIEH"):
        values = floats.flo(data)
    else:
        values = images.colour(data) if data.startswith(b"\x89PNG") else mat.array(data, variable)
    if values.shape[2:] != (channels,):
        raise Damaged(f"not a map with {channels} channels", f"shape {values.shape}")
    return values if values.dtype.name in ("uint8", "uint16", "float32") else values.astype(np.float64, copy=False)


def flow(data: bytes, variable: str) -> Array:
    values = layer(data, variable, 2)
    if values.dtype.kind != "f":
        raise Damaged("flow is whole numbers, whose scale is not known", values.dtype.name)
    return values.astype(np.float32, copy=False)


def turned(vectors: Array, change: Array) -> Array:
    """Each pixel's vector times a matrix, in its own type. Whole numbers span -1 to 1, and all zeros stay zeros."""
    middle = np.iinfo(vectors.dtype).max / 2 if vectors.dtype.kind == "u" else 0.0
    # Term by term, as BLAS differs between processors, and zero times another channel's NaN would spread it.
    parts = [sum(by * (vectors[..., n].astype(float) - middle) for n, by in enumerate(row) if by) for row in change]
    found = np.dstack(parts) + middle
    found = np.rint(found).clip(0, 2 * middle) if middle else found
    return np.asarray(found * vectors.any(axis=2, keepdims=True), vectors.dtype)
