"""Targets that are made on reading, from the depth and the camera as the transforms leave them."""

from functools import lru_cache

import cv2
import numpy as np

from prep import fields
from prep.errors import PrepError
from prep.fields import Array, Field, Size
from prep.geometry import cameras, lens
from prep.kinds import Frame

_VECTORS = Field("points", "float32", ("y", "x", 3), kind="points")
FIELDS = {"disparity": fields.DEPTH.but(name="disparity"), "points": _VECTORS, "rays": _VECTORS.but(name="rays")}
NEEDS = {"disparity": ("depth",), "points": ("depth", "intrinsics"), "rays": ("intrinsics",)}
MEANINGS = {"disparity": "inverse depth", "points": "a point for each pixel", "rays": "a ray for each pixel"}
_KNOT = 4  # pixels between the points at which a distorting lens is worked out


@lru_cache(maxsize=8)
def _plane(size: Size, intrinsics: tuple[float, ...], model: str | None, distortion: tuple[float, ...]) -> Array:
    k = np.reshape(intrinsics, (3, 3))
    if not (camera := lens.Lens.of(k, model, np.array(distortion) if distortion else None)):
        raise PrepError(f"Rays and points cannot be made for the camera model {model!r}, whose lens is not known.")
    # One knot lies outside on each side, so that every pixel is between two.
    knots = [np.arange(-1, length // _KNOT + 2) * _KNOT + (_KNOT - 1) / 2 for length in size[::-1]]
    seen = camera.rays(np.dstack(np.meshgrid(*knots)), steps=24)
    coarse = np.dstack([seen, np.ones(seen.shape[:2])]).astype(np.float32)
    fine = cv2.resize(coarse, None, fx=_KNOT, fy=_KNOT, interpolation=cv2.INTER_LINEAR)
    return np.ascontiguousarray(fine[_KNOT : _KNOT + size[0], _KNOT : _KNOT + size[1]])


def plane(frame: Frame) -> Array:
    """Where each pixel's ray has z = 1, in the camera's frame. The result is shared, and not to be changed."""
    distortion = tuple(frame.arrays.get("distortion", ()))
    return _plane(frame.size, tuple(frame.arrays["intrinsics"].ravel()), frame.camera_model, distortion)


def rays(frame: Frame) -> Array:
    return np.asarray((through := plane(frame)) / lens.lengths(through)[..., None])


def points(frame: Frame, z: Array) -> Array:
    ahead: Array = np.where(z > 0, z, np.nan)
    found: Array = plane(frame) * ahead[..., None]
    return found


def disparity(z: Array, sky: Array | None) -> Array:
    inverse: Array = np.divide(1, z, out=np.full(z.shape, np.nan, np.float32), where=z > 0)
    return inverse if sky is None else np.where(sky, np.float32(0), inverse)


def relative(poses: list[Array]) -> list[Array]:
    """Camera-to-world poses, in a world whose frame is that of the first camera."""
    whole = [np.vstack([pose[:3], (0, 0, 0, 1)]) for pose in poses]
    first = cameras.inverted(whole[0])
    return [(first @ full)[: len(pose)].astype(pose.dtype) for pose, full in zip(poses, whole, strict=True)]
