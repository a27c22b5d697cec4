"""A photo and its rendered maps on one small grid, with what the network sees in the photo."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prep.fields import Array
from prep.geometry import resample
from prep.masks import scores

OFF = 1.2
"""The ratio of two distances beyond which one is wrong for the other."""
# The camera's position and the elevation model are both off by tens of metres, which moves a near crest a lot. A far
# one depends only on where the camera points.
_MISPLACED = 100.0  # metres
_ASSUMED_DISTANCE = np.float32(10_000)  # metres, for a map that has only its sky
_SURE, _TRACE = 0.6, 0.25  # probabilities


@dataclass(frozen=True)
class Shot:
    """`metres` is NaN without depth, and `sky` is the map's.

    The network is sure of `seen_sky` and `seen_land`. It takes what is `pale` for either, with at least a trace of sky.
    """

    photo: Array
    render: Array | None
    metres: Array
    sky: Array
    seen_sky: Array
    seen_land: Array
    pale: Array

    @classmethod
    def of(
        cls,
        probabilities: Array,
        class_names: Sequence[str],
        rgb: Array,
        metres: Array | None,
        sky: Array | None,
        render: Array | None,
    ) -> "Shot":
        photo = resample.smooth(rgb, size := resample.fitted(resample.size_of(rgb), scores.SIDE))
        # A field of the user's may have the name, and be no picture.
        if render is not None:
            render = resample.smooth(render, size) if render.dtype == np.uint8 and render.shape[2:] == (3,) else None
        sky = np.zeros(size, bool) if sky is None else resample.nearest(sky, size)
        metres = np.where(sky, np.nan, _ASSUMED_DISTANCE if metres is None else resample.nearest(metres, size))
        air, land = (
            scores.guided(scores.total(probabilities, class_names, of), photo) for of in (["sky"], scores.SURFACES)
        )
        pale = (air > _TRACE) & (air + land > 1 - _TRACE)
        return cls(photo, render, metres.astype(np.float32, copy=False), sky, air > _SURE, land > _SURE, pale)

    def parallax(self, distance: Array, most: float) -> Array:
        """How many pixels a crest may be from its place, up to the share `most` of the longer side."""
        return np.asarray(max(self.sky.shape) * np.minimum(_MISPLACED / distance.clip(min=1), most))
