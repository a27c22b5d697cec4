"""Ground that has the depth of what lies before or behind it, because the map has put a ridge in the wrong place."""

from typing import NamedTuple

import cv2
import numpy as np

from prep.fields import Array
from prep.masks.shot import OFF, Shot

_MOST_REACH = 0.16  # of the longer side
_MOST_POINTS, _SPACING = 1000, 4
_ALONG = 20.0  # pixels of a ridge that are judged together
_SAME_RIDGE = 0.4  # in the logarithm of distance
_STEP = 3  # pixels averaged on each side of an edge
_LOGARITHM = np.log(np.arange(256, dtype=np.float32) + 16)  # of a colour, raised so that noise in shadows is no edge
_FAINTEST = 0.03
_AS_GOOD = 0.6  # of the best edge
_IN_PLACE = 2  # pixels


class _Crests(NamedTuple):
    """Points on the map's ridges: x and y, the direction of the far side, and the distance of each side."""

    places: Array
    normals: Array
    near: Array
    far: Array


def _nearest_around(metres: Array) -> Array:
    """The least distance among each pixel and its neighbours."""
    return np.asarray(cv2.erode(np.where(np.isnan(metres), np.float32("inf"), metres), np.ones((3, 3), np.uint8)))


def behind(metres: Array) -> Array:
    """Pixels with a much nearer neighbour: the ground just behind a ridge."""
    return np.asarray(metres / OFF > _nearest_around(metres))


def _spread(places: Array, near: Array, spacing: int) -> Array:
    """The index of one point of each ridge in each square of this side."""
    keys = np.column_stack([places // spacing, np.log(near) // _SAME_RIDGE]) @ [1, 1e3, 1e6]
    return np.unique(keys, return_index=True)[1]


def _crests(metres: Array) -> _Crests:
    rows, columns = np.nonzero(behind(metres))
    near = _nearest_around(metres)[rows, columns]
    chosen = _spread(np.array([columns, rows]).T, near, 1 + len(rows) // _MOST_POINTS)
    rows, columns, near = rows[chosen], columns[chosen], near[chosen]
    far = metres[rows, columns]
    # Towards the middle of the pixels around it that are on the far side.
    y, x = np.mgrid[-3:4, -3:4].reshape(2, -1, 1)
    around = metres[(rows + y).clip(0, metres.shape[0] - 1), (columns + x).clip(0, metres.shape[1] - 1)]
    normals = ~(around < np.sqrt(near * far)).T @ np.hstack([x, y]).astype(np.float32)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-6
    return _Crests(np.float32([columns, rows]).T, normals, near, far)


def _across(crests: _Crests, offsets: Array) -> tuple[Array, Array]:
    """The x and the y of each offset from each point, towards the far side."""
    x, y = (crests.places[:, axis, None] + crests.normals[:, axis, None] * offsets for axis in (0, 1))
    return x, y


def _stretches(crests: _Crests, judged: _Crests) -> Array:
    """The weight of each point in each judged point's stretch of ridge."""
    apart = cv2.magnitude(*(judged.places[:, None, axis] - crests.places[:, axis] for axis in (0, 1)))
    between = np.abs(np.log(judged.near)[:, None] - np.log(crests.near))
    alike = (judged.normals @ crests.normals.T > 0.5) & (between < _SAME_RIDGE)
    weights = alike * (1 - apart / _ALONG).clip(min=0) + 1e-9
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _steps(picture: Array, places: tuple[Array, Array], stretches: Array) -> Array:
    """The step in each colour along each stretch of ridge, at each of the places across it."""
    across = cv2.remap(cv2.LUT(picture, _LOGARITHM), *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    steps = cv2.filter2D(across, -1, np.repeat([[-1, 1]], _STEP, axis=1) / _STEP)
    # Averaged with their signs along the ridge, so that texture cancels and an outline does not.
    along = stretches @ steps.reshape(len(steps), -1)
    return np.asarray(along.reshape(len(along), -1, 3))


def _strength(shot: Shot, crests: _Crests, judged: _Crests, offsets: Array) -> Array:
    """The strength of the photo's edge at each offset. One that the render has too, as a snow line, is no ridge."""
    places, stretches = _across(crests, offsets), _stretches(crests, judged)
    steps = _steps(shot.photo, places, stretches)
    strength: Array = np.linalg.norm(steps, axis=2)
    if shot.render is None:
        return strength
    rendered = np.vecdot(_steps(shot.render, places, stretches), steps) > strength**2 / 2
    return np.where(rendered & (np.abs(offsets) > _STEP), 0, strength)


def _claims(size: tuple[int, ...], judged: _Crests, extents: Array, values: Array) -> Array:
    """A map of the greatest of the values that reach each pixel. Each reaches its extent along its normal."""
    claims = np.zeros(size, np.float32)
    centres = np.rint(judged.places + judged.normals * extents[:, None] / 2).astype(int).tolist()
    for index in (each for each in np.argsort(values) if abs(extents[each]) > _IN_PLACE):
        cv2.circle(claims, centres[index], int(abs(extents[index]) / 2) + 1, (float(values[index]),), -1)
    return claims


def _beyond_other_ridges(shot: Shot, judged: _Crests, offsets: Array, strong: Array) -> Array:
    """The offsets from the first strong edge on that is another ridge of the map, or its skyline, in place."""
    outlines = behind(shot.metres) | (shot.sky & np.isfinite(_nearest_around(shot.metres)))
    widened = cv2.dilate(outlines.view(np.uint8), np.ones((2 * _STEP + 1,) * 2, np.uint8))
    crossed = cv2.remap(widened, *_across(judged, offsets), cv2.INTER_NEAREST).view(bool)
    beyond = np.zeros_like(crossed)
    for side in (np.flatnonzero(offsets >= 0), np.flatnonzero(offsets <= 0)[::-1]):
        is_other = crossed[:, side] & np.logical_or.accumulate(~crossed[:, side], axis=1)
        beyond[:, side] = np.logical_or.accumulate(is_other & strong[:, side], axis=1)
    return beyond


def misplaced(shot: Shot) -> Array:
    """The ground between each rendered ridge and wherever the photo may have it.

    The nearer a ridge, the farther it may have moved. Every edge in that reach that is almost as strong as the best may
    be its true place. Without any, all of the reach is in doubt.
    """
    crests = _crests(shot.metres)
    if not len(crests.near):
        return np.zeros(shot.metres.shape, bool)
    chosen = _spread(crests.places, crests.near, _SPACING * (1 + len(crests.near) // _MOST_POINTS))
    judged = _Crests(*(each[chosen] for each in crests))
    reach = shot.parallax(judged.near, _MOST_REACH)[:, None] + 1
    offsets = np.arange(-(most := int(reach.max()) + _STEP), most + 1, dtype=np.float32)
    within = np.abs(offsets) <= reach
    strength = _strength(shot, crests, judged, offsets) * within * (1 - 0.5 * np.abs(offsets) / reach)
    strong = (strength >= _AS_GOOD * strength.max(axis=1, keepdims=True)) & (strength > _FAINTEST)
    within &= ~_beyond_other_ridges(shot, judged, offsets, strong)
    best = strength.max(axis=1, keepdims=True, where=within, initial=0)
    likely = offsets * (within & ((strength >= _AS_GOOD * best) | (best < _FAINTEST)))
    nearer = _claims(shot.metres.shape, judged, likely.max(axis=1), 1 / judged.near)
    farther = _claims(shot.metres.shape, judged, likely.min(axis=1), judged.far)
    return np.asarray((shot.metres * nearer > OFF) | (farther > OFF * shot.metres))
