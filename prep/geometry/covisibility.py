"""How much two views see of the same surface, from a coarse sketch of each one's depth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prep.fields import Array
from prep.geometry import cameras, lens

_CELLS, _POINTS, _LOOKED_AT = 24, 256, 8192
_TOLERANCE = 0.1  # of depth, within which a point is on the surface that a view sees
_VOXELS_DEEP = 4  # to the scene's median depth


@dataclass(frozen=True)
class Sketch:
    """Some of a view's `points` in the world, and the least and the greatest z in each cell of a grid over its rays.

    `to_grid` takes a point of the world to its column and row there, times z, and to z.
    """

    points: Array
    to_grid: Array
    depths: Array

    @classmethod
    def of(cls, depth: Array, is_ray: bool, camera: lens.Lens, pose: Array) -> "Sketch | None":
        """`depth` is NaN where there is no surface. None if there is none at all."""
        if not (known := np.flatnonzero(depth > 0)).size:
            return None
        chosen = known[np.random.default_rng(0).integers(known.size, size=_LOOKED_AT)]
        points, rays = lens.unprojected(camera, depth, is_ray, chosen)
        low, scale = rays.min(axis=0), _CELLS / (np.ptp(rays, axis=0) * 1.001 + 1e-9)
        cells = tuple(((rays - low) * scale).astype(int).T)
        depths = np.full((2, _CELLS, _CELLS), np.nan, np.float32)
        np.fmin.at(depths[0], cells, points[:, 2])
        np.fmax.at(depths[1], cells, points[:, 2])
        pose = np.vstack([pose[:3], (0, 0, 0, 1)])
        seen: Array = points[:_POINTS]
        to_grid = cameras.intrinsics(*scale, *(-low * scale)) @ cameras.inverted(pose)[:3]
        return cls(seen @ pose[:3, :3].T + pose[:3, 3], to_grid, depths)


def _seen(points: Array, to_grid: Array, depths: Array) -> Array:
    """For each of several views, the share of the points that lie on the surface that it sees."""
    moved: Array = points @ to_grid[:, :, :3].transpose(0, 2, 1) + to_grid[:, None, :, 3]
    z = moved[..., 2]
    places: Array = moved[..., :2] / np.maximum(z, 1e-9)[..., None]
    inside: Array = (z > 0) & (places.min(axis=2) >= 0) & (places.max(axis=2) < _CELLS)
    cells, views = places.clip(0, _CELLS - 1).astype(int), np.arange(len(depths))[:, None]
    least, greatest = (depths[views, end, cells[..., 0], cells[..., 1]] for end in (0, 1))
    on_surface: Array = (z > least * (1 - _TOLERANCE)) & (z < greatest * (1 + _TOLERANCE))
    return np.asarray((inside & on_surface).mean(axis=1))


class SketchedScene:
    """The views of one scene, with an index of which have a point in each voxel."""

    def __init__(self, sketches: Sequence[Sketch]) -> None:
        self._points, self._to_grid, self._depths = (
            np.stack([getattr(sketch, name) for sketch in sketches]) for name in ("points", "to_grid", "depths")
        )
        side = float(np.nanmedian(self._depths[:: -(-len(sketches) // 100)])) / _VOXELS_DEEP
        voxels: Array = np.floor(self._points / side).astype(np.int64)
        self._voxels: Array = voxels @ np.array([1, 1 << 21, 1 << 42])
        order = np.argsort(self._voxels, axis=None, kind="stable")
        self._sorted, self._owners = self._voxels.ravel()[order], order // _POINTS

    def overlaps(self, view: int, most: int) -> tuple[Array, Array]:
        """Up to `most` other views, and the lesser of the shares that each and this one see of the other.

        They are drawn from those that share a voxel with it, so the time does not grow with the scene.
        """
        others, random = np.arange(len(self._points)), np.random.default_rng(view)
        if len(others) > most + 1:
            first, last = (self._sorted.searchsorted(self._voxels[view], side) for side in ("left", "right"))
            others = random.permutation(np.unique(self._owners[random.integers(first, last)]))
        others = np.sort(others[others != view][:most])
        own = (np.broadcast_to(part[view], (len(others), *part.shape[1:])) for part in (self._to_grid, self._depths))
        there = _seen(self._points[view][None], self._to_grid[others], self._depths[others])
        return others, np.minimum(there, _seen(self._points[others], *own))
