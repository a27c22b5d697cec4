"""A few neighbouring frames as one point cloud, which shows whether their cameras fit."""

import contextlib
from typing import NamedTuple

import numpy as np

from prep.errors import DamagedStore, PrepError
from prep.fields import Array
from prep.geometry import cameras, lens
from prep.kinds import drawing
from prep.store import surfaces
from prep.store.reader import Store

FRAMES = 5
COLOURS = ((255, 255, 255), (255, 90, 60), (60, 160, 255), (255, 210, 40), (70, 220, 120))
"""Of the frames, with the sample's own first."""
POINT = np.dtype([("place", "<f4", 3), ("photo", "u1", 3), ("frame", "u1")])
_POINTS = 40_000
_CAMERA = 0x80  # added to `frame` in the points that outline a camera


class Cloud(NamedTuple):
    """The `points` of the frames with these `ids`, in the axes of the first one's camera.

    Most of them lie within `radius` of `centre`.
    """

    points: Array
    ids: list[str]
    centre: list[float]
    radius: float


def _outline(rays: Array, length: float) -> Array:
    """Points along the edges of a camera's pyramid."""
    (left, top), (right, bottom) = rays.min(axis=0), rays.max(axis=0)
    corners: Array = length * np.array([[left, top, 1], [right, top, 1], [right, bottom, 1], [left, bottom, 1]])
    starts = np.concatenate([corners, corners])
    return np.linspace(starts, np.concatenate([np.roll(corners, 1, axis=0), 0 * corners]), 80).reshape(-1, 3)


def _seen(store: Store, id: str) -> tuple[Array, Array, Array]:
    """Seeded points of a frame in its camera's axes, their rays and their colours."""
    assert store.depth
    surface = surfaces.of(store, id, "rgb")
    known = np.flatnonzero(surface.distances > 0)
    known = np.random.default_rng(0).choice(known, min(len(known), _POINTS), replace=False)
    rows, columns = np.divmod(known, surface.distances.shape[1])
    rays = surface.lens.rays(np.stack([columns, rows], axis=1).astype(float), steps=12)
    z = surface.distances[rows, columns] / (lens.lengths(rays) if store.depth.kind == "ray" else 1.0)
    photo, step = surface.sample.get("rgb"), surface.step
    colours = np.full((len(z), 3), 160) if photo is None else drawing.eight_bit(photo[::step, ::step])[rows, columns]
    return np.column_stack([rays * z[:, None], z]), rays, colours


def _pose(store: Store, id: str) -> Array:
    return cameras.rigid(store.arrays(id, ["pose"])["pose"].astype(float))


def of(store: Store, id: str, neighbours: tuple[str, ...]) -> Cloud:
    """The cloud of a sample, and of the first few of its `neighbours` that have depth and a camera."""
    if lacking := {"depth", "intrinsics"} - {*store.fields_of(id)} or ({"depth"} if not store.depth else None):
        raise PrepError(f"This sample has no point cloud, since it has no {' and no '.join(sorted(lacking))}.")
    posed = [each for each in [id, *neighbours] if {"depth", "intrinsics", "pose"} <= {*store.fields_of(each)}]
    parts, ids, depth = list[Array](), list[str](), 0.0
    for each in posed[:FRAMES] if id in posed else [id]:
        with contextlib.suppress(*[DamagedStore] * (each != id)):
            places, rays, colours = _seen(store, each)
            if not len(places) and each == id:
                raise PrepError("This sample has no point cloud, since none of its depth is usable.")
            if not len(places):
                continue
            depth = depth or float(np.median(places[:, 2]))
            # In float64, and from one camera to the other: Earth-centred poses would lose metres in float32.
            to_first = np.eye(4) if each == id else cameras.inverted(_pose(store, id)) @ _pose(store, each)
            points = np.zeros(len(places := np.concatenate([places, _outline(rays, depth / 12)])), POINT)
            points["place"], points["photo"][: len(colours)] = places @ to_first[:3, :3].T + to_first[:3, 3], colours
            points["frame"], points["frame"][len(colours) :] = len(ids), len(ids) + _CAMERA
            parts.append(points)
            ids.append(each)
    points = np.concatenate(parts)
    some: Array = points["place"][::16]
    centre = np.quantile(some, (0.1, 0.9), axis=0).mean(axis=0)
    return Cloud(points, ids, centre.tolist(), float(np.quantile(np.linalg.norm(some - centre, axis=1), 0.9)))
