"""What the values of depth mean, from single views: `depth-inverse` and `depth-kind`.

Across a plane, 1/z changes linearly with the pixel's place. Each patch of a map that is flat under one reading, and
curved under the other, is a vote for the first.
"""

from functools import cache

import numpy as np

from prep.checking.judgement import Judgement, failed, not_judged, passed
from prep.checking.selection import Reader, Selection
from prep.checking.views import View, at
from prep.fields import Array
from prep.geometry import cameras
from prep.geometry.lens import Lens, lengths

INVERSE, KIND = "depth-inverse", "depth-kind"
INVERSE_FIX = "Store distance: in `convert`, take focal length times baseline over disparity, or 1 over inverse depth."
NAMES = {"z": "z along the optical axis", "ray": "distance along the ray"}
# Nine points in a zigzag, so that a patch is bent in any direction only by leaving its plane.
_PATCH = np.c_[np.linspace(-1, 1, 9), np.tile([-0.3, 0.3, 0], 3)]
_PLANES = np.linalg.qr(np.c_[np.ones(len(_PATCH)), _PATCH])[0]
_FLAT, _ROUNDING = 0.008, 3e-4  # of the distance
_FEWEST_VOTES, _LEAD = 12, 10
_LEAST_SHARE, _CLEAR_SHARE = 0.002, 0.03  # of the patches. A valley's head can be a bowl that is flat as the other kind


def other_kind(reader: Reader) -> str:
    return "ray" if reader.depth.kind == "z" else "z"


def kind_fix(reader: Reader) -> str:
    kind = other_kind(reader)
    return reader.advice(f'Declare Depth(kind="{kind}") in the recipe\'s `describe`.', depth_kind=kind)


@cache
def _patches(count: int) -> Array:
    """Patches of any place, size and direction, in shares of the picture."""
    random = np.random.default_rng(0)
    middles, angles = random.random((count, 1, 2)), random.uniform(0, np.pi, (count, 1))
    points = (_PATCH @ (1, 1j)) * np.exp(1j * angles) * np.exp(random.uniform(-3, -1.05, (count, 1)))
    return np.asarray(middles + np.dstack([points.real, points.imag]))


def _bend(values: Array) -> Array:
    values = values / values.mean(axis=1, keepdims=True)
    return np.asarray(np.sqrt(np.square(values - values @ _PLANES @ _PLANES.T).mean(axis=1)))


def _votes(view: View, is_ray: bool, count: int) -> Array:
    """The patches with depth, then the votes for the stored reading and its inverse, and for it and the other kind."""
    assert view.surface
    lens = view.lens or Lens(cameras.centred(max(view.size), max(view.size), view.size))
    rays = Lens(lens.intrinsics).rays(_patches(count) * view.size[::-1])
    values = at(view.surface.distance, lens.pixels(rays))
    whole = np.isfinite(values).all(axis=1)
    values, along = values[whole].astype(float), lengths(rays[whole])
    own, other = (along, 1) if is_ray else (1, along)
    stored, found = _bend(own / values), [len(values)]
    for rival in (_bend(own * values), _bend(other / values) if view.lens else stored):
        found += [int(np.sum((a < _FLAT) & (3 * a + _ROUNDING < b))) for a, b in ((stored, rival), (rival, stored))]
    return np.array(found)


def _rise(view: View) -> Array:
    """For each column that starts with sky, the logarithm of the skyline's depth over that of the lowest pixel."""
    assert view.surface
    values, known = view.surface.logarithm, np.isfinite(view.surface.logarithm)
    columns = np.flatnonzero(view.surface.sky[0] & (known.sum(axis=0) > len(known) / 5))
    top, bottom = known.argmax(axis=0)[columns], len(known) - 1 - known[::-1].argmax(axis=0)[columns]
    above, below = values[top, columns], values[bottom, columns]
    return np.asarray(above - below)


def _by_skyline(views: list[View]) -> list[Judgement]:
    """For landscapes, which have no planes: the skyline is farther than the ground at the bottom."""
    rises = np.concatenate(list(map(_rise, views)))
    if len(rises) < sum(view.size[1] for view in views) / 3:
        return []
    farther, nearer = (float(np.mean(sign * rises > np.log(1.5))) for sign in (1, -1))
    if nearer > 0.85:
        evidence = f"the skyline is nearer than the foreground in {nearer:.0%} of the columns"
        return [failed(INVERSE, f"depth looks like disparity or inverse depth: {evidence}", INVERSE_FIX, False)]
    return [passed(INVERSE, f"the skyline is farther than the foreground in {farther:.0%} of the columns")] * (
        farther > 0.85
    )


def judge(selection: Selection, on_photos: bool) -> list[Judgement]:
    """Unless the maps were found `on_photos`, they may be ramps or constants, and no finding is clear."""
    reader, views = selection.reader, list(selection.some("depth").values())
    if not views:
        return not_judged("there is no depth", INVERSE, KIND)
    count = max(2000, 24_000 // len(views)) if selection.thorough else 2000
    patches, *votes = np.sum(selection.map(lambda view: _votes(view, reader.depth.kind == "ray", count), views), axis=0)
    least = max(_FEWEST_VOTES, patches * (_CLEAR_SHARE if reader.origin.depth_mask else _LEAST_SHARE))
    rivals = (
        (INVERSE, "disparity or inverse depth", "once inverted", INVERSE_FIX),
        (KIND, NAMES[other_kind(reader)], "if it is read so", kind_fix(reader)),
    )
    found = []
    for (kind, looks, once, fix), (ours, theirs) in zip(rivals, np.reshape(votes, (2, 2)), strict=True):
        if theirs >= max(least, _LEAD * ours):
            evidence = f"depth looks like {looks}: {ours:,} patches are flat only as stored, and {theirs:,} only {once}"
            clear = theirs >= max(5 * _FEWEST_VOTES, 3 * _LEAD * ours, patches * (_CLEAR_SHARE if kind == KIND else 0))
            found.append(failed(kind, evidence, fix, clear and on_photos))
        elif ours >= max(least, _LEAD * theirs):
            found.append(passed(kind, f"{ours:,} patches are flat only as stored, and {theirs:,} only as {looks}"))
        elif kind == INVERSE and (by_sky := _by_skyline(views)):
            found += by_sky
        elif kind == KIND and not any(view.lens for view in views):
            found += not_judged("there are no intrinsics, or their lens model is not known", kind)
        else:
            found += not_judged("too few surfaces are planes", kind)
    return found
