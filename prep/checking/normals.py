"""Whether normals are those of the depth, in the camera's frame and facing it: `normals`."""

import numpy as np

from prep.checking.judgement import Judgement, failed, not_judged, passed
from prep.checking.selection import Reader, Selection
from prep.checking.views import View, at
from prep.fields import Array
from prep.geometry import axes
from prep.geometry.lens import lengths

NORMALS = "normals"
_POINTS, _FEWEST = 1500, 50
_AROUND = np.array([[[3, 0]], [[-3, 0]], [[0, 3]], [[0, -3]]])
_NOISE, _LEANING, _GOOD = 3.0, 7.0, 35.0  # degrees


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30))


def _both(view: View, is_ray: bool) -> tuple[Array, Array]:
    """The normals of the depth at seeded pixels, and the stored ones."""
    assert view.surface and view.lens and view.normals is not None
    pixels = np.random.default_rng(0).integers(view.size[::-1], size=(_POINTS, 2))
    rays, distance = view.lens.rays(pixels + _AROUND), at(view.surface.distance, pixels + _AROUND)
    z: Array = distance / lengths(rays) if is_ray else distance
    points = np.dstack([rays, np.ones(distance.shape)]) * z[..., None]
    found, stored = np.cross(points[2] - points[3], points[0] - points[1]), view.normals[tuple(pixels.T[::-1])]
    held = np.isfinite(found + stored).all(axis=1)
    return _unit(found[held]), stored[held]


def _degrees(ours: Array, stored: Array, changes: Array) -> Array:
    """The mean angle between the two under each change of axes."""
    cosines = (ours[:, :, None] * _unit(stored)[:, None]).reshape(-1, 9) @ changes.reshape(-1, 9).T
    return np.asarray(np.degrees(np.arccos(cosines.clip(-1, 1))).mean(axis=0))


def _best_turn(ours: Array, stored: Array) -> Array:
    """The rotation, or mirroring, that takes the stored normals nearest to ours."""
    left, _, right = np.linalg.svd(ours.T @ _unit(stored))
    return np.asarray(left @ right)


def _tilt(ours: Array, stored: Array) -> float:
    """The degrees by which the stored normals lean from ours as a whole. Unlike their mean angle, it ignores noise."""
    return float(_degrees(_unit(stored) @ _best_turn(ours, stored).T, stored, np.eye(3))[0])


def _to_camera(reader: Reader) -> str:
    """The fix for normals in another frame than the camera's."""
    options, own = reader.origin.options, "Turn them into the camera's frame, with the transposed rotation of `pose`."
    if options.get("normals_axes") == "world":
        return (
            "The files' normals are not in the world's frame. Run again without --normals-axes, and with --overwrite."
        )
    posed = {"pose": "world-to-camera"} if options.get("pose") == "none" else {}  # which the next check then tests
    return reader.advice(own, **posed, normals_axes="world")


def judge(selection: Selection, most: int) -> list[Judgement]:
    reader, every = selection.reader, axes.every()
    if not selection.holding("normals").any():
        return not_judged("there are no normals", NORMALS)
    views = [view for view in selection.some("normals", "depth", "intrinsics", most=most).values() if view.lens]
    compared = [(view, *both) for view in views if len((both := _both(view, reader.depth.kind == "ray"))[0]) > _FEWEST]
    if not compared:
        return not_judged("no sample has normals, intrinsics and enough depth", NORMALS)
    plain = np.mean([_degrees(ours, stored, every) for _, ours, stored in compared], axis=0)
    tilt = np.mean([_tilt(ours, stored) for _, ours, stored in compared])
    change, off = every[plain.argmin()], f"they are {plain[0]:.0f} degrees from those of the depth"
    own = f"Store {axes.spelt(change)} of the file's three channels: OpenCV's axes, facing the camera."
    fix = reader.advice(own, normals_axes=reader.axes_after("normals_axes", change))
    rivals = [(plain.min(), f"to have the axes {axes.spelt(change)}", fix)]
    halved = np.mean([_degrees(ours, 2 * stored - 1, every).min() for _, ours, stored in compared])
    rivals.append((halved, "to span 0 to 1", "Store twice the value less 1, or the file's own whole numbers."))
    freely = np.mean([_degrees(ours, stored, _best_turn(ours, stored)) for _, ours, stored in compared])
    to_camera = _to_camera(reader)
    rivals.append((freely, "to be in another frame, such as the world's", to_camera))
    best, looks, fix = min(rivals, key=lambda rival: (rival[0] + _NOISE) * (1 + 0.25 * rivals.index(rival)))
    ratio = (plain[0] + _NOISE) / (best + _NOISE)
    if best < _GOOD and ratio > 1.3 and plain[0] - best > _LEANING:
        return [failed(NORMALS, f"normals look {looks}: {off}, and {best:.0f} once that is undone", fix, ratio > 3)]
    from_world = [_tilt(ours, stored @ view.pose[:3, :3]) for view, ours, stored in compared if view.pose is not None]
    if freely < _GOOD and from_world and tilt > _NOISE + np.mean(from_world) and tilt > 2 * np.mean(from_world):
        figures = f"they lean {tilt:.0f} degrees from those of the depth, and {np.mean(from_world):.0f} once turned"
        return [failed(NORMALS, f"normals look to be in the world's frame: {figures}", to_camera, False)]
    if plain[0] < _GOOD and tilt < _LEANING and plain[1:].min() > 1.2 * (plain[0] + _NOISE):
        return [passed(NORMALS, off)]
    return not_judged(f"{off}, and no other reading is clearly nearer", NORMALS)
