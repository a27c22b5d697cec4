"""The surface that a sample's camera sees, on a coarse grid."""

from typing import NamedTuple

import numpy as np

from prep.errors import PrepError
from prep.fields import Array, Sample
from prep.geometry.lens import Lens
from prep.store.reader import Store

_SIDE = 640


class CoarseSurface(NamedTuple):
    """The `distances` of every `step`th row and column, the `lens` of that grid, and the arrays that were read."""

    distances: Array
    lens: Lens
    step: int
    sample: Sample


def of(store: Store, key: str | int, *more: str) -> CoarseSurface:
    """The surface of a sample that has depth and intrinsics. Sky, clipped and masked depth are NaN."""
    assert store.depth
    mask, curve = store.attributes.depth_mask or "", store.depth.curve
    sample = store.arrays(key, ("depth", "intrinsics", "distortion", "sky", mask, *more))
    if not (camera := Lens.of(sample["intrinsics"], store.camera_model, sample.get("distortion"))):
        raise PrepError(f"Depth cannot be placed in space, as the camera model {store.camera_model!r} is not known.")
    some = np.s_[:: (step := -(-max(sample["depth"].shape) // _SIDE)), ::step]
    stored, (low, high) = sample["depth"][some], curve.encode([curve.near, curve.far])
    surface: Array = (stored > low) & (stored < high)
    surface &= ~sample["sky"][some] if "sky" in sample else True
    surface &= sample[mask][some] if mask in sample else True
    camera = camera.with_intrinsics(np.diag([1 / step, 1 / step, 1]) @ camera.intrinsics)
    return CoarseSurface(np.where(surface, curve.decode(stored), np.nan), camera, step, sample)
