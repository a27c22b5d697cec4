"""A few neighbouring frames as one point cloud, which shows whether their cameras fit."""

import contextlib
from typing import NamedTuple

import numpy as np

from prep.errors import DamagedStore, PrepError
from prep.fields import Array
from prep.geometry import cameras, lens
from prep.kinds import drawing
from prep.report.pictures import PHOTO, Pictures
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


def _seen(store: Store, id: str) -> tuple[Array, Array, Array, Array | None]:
    """Seeded points of a frame in its camera's axes, their rays and their colours, and the frame's pose, if any."""
    assert store.depth
    surface, sample = surfaces.of(store, id, "pose"), Pictures(store, id)
    known = np.flatnonzero(surface.distances > 0)
    known = np.random.default_rng(0).choice(known, min(len(known), _POINTS), replace=False)
    places, rays = lens.unprojected(surface.lens, surface.distances, store.depth.kind == "ray", known)
    colours = np.full((len(known), 3), 160)
    if PHOTO in sample.names:
        colours = drawing.eight_bit(sample.stored(PHOTO)[:: surface.step, :: surface.step]).reshape(-1, 3)[known]
    return places, rays, colours, surface.sample.get("pose")


def of(store: Store, id: str, neighbours: tuple[str, ...]) -> Cloud:
    """The cloud of a sample, and of the first few of its `neighbours` that have depth and a camera."""
    if lacking := {"depth", "intrinsics"} - {*store.fields_of(id)} or ({"depth"} if not store.depth else None):
        raise PrepError(f"This sample has no point cloud, since it has no {' and no '.join(sorted(lacking))}.")
    posed = [each for each in [id, *neighbours] if {"depth", "intrinsics", "pose"} <= {*store.fields_of(each)}]
    frames = {id: _seen(store, id)}
    own, _, _, first_pose = frames[id]
    if not len(own):
        raise PrepError("This sample has no point cloud, since none of its depth is usable.")
    for each in posed[1:FRAMES] if id in posed else ():
        with contextlib.suppress(DamagedStore):
            if len((frame := _seen(store, each))[0]):
                frames[each] = frame
    parts, length = list[Array](), float(np.median(own[:, 2])) / 12
    for number, (places, rays, colours, pose) in enumerate(frames.values()):
        to_first = np.eye(4)
        if number:
            assert first_pose is not None and pose is not None
            # In float64, and from one camera to the other: Earth-centred poses would lose metres in float32.
            to_first = cameras.inverted(first_pose.astype(float)) @ cameras.rigid(pose.astype(float))
        points = np.zeros(len(places := np.concatenate([places, _outline(rays, length)])), POINT)
        points["place"], points["photo"][: len(colours)] = places @ to_first[:3, :3].T + to_first[:3, 3], colours
        points["frame"], points["frame"][len(colours) :] = number, number + _CAMERA
        parts.append(points)
    points = np.concatenate(parts)
    some: Array = points["place"][::16]
    centre = np.quantile(some, (0.1, 0.9), axis=0).mean(axis=0)
    return Cloud(points, list(frames), centre.tolist(), float(np.quantile(np.linalg.norm(some - centre, axis=1), 0.9)))
