"""A sample as the tests see it: small, grey, and with only the depth that can be trusted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from prep import fields, kinds
from prep.fields import Array, Field, Sample, Size, decoded_name
from prep.geometry import cameras, matching, resample
from prep.geometry.curves import Curve
from prep.geometry.lens import Lens

_PIXELS, _KEYPOINTS = 320 * 240, 600
_LONGEST = 2000  # pixels of a side
_READ = (
    *("image", "sky", "flow", "normals", "intrinsics", "distortion", "pose"),
    *("right_image", "right_intrinsics", "relative_pose", "fundamental"),
)
# Only `depth` itself is on the store's curve, and only one mask says where that can be trusted.
_ONLY = {fields.DEPTH.name: ("depth", "sparse_depth"), fields.DEPTH_MASK.name: ("mask",)}


def roles(held: Mapping[str, Field], has_depth: bool) -> dict[str, str]:
    """The name of the field that stands for each kind: the standard one, or else the first."""
    found: dict[str, str] = {}
    for name in sorted(held, key=lambda name: (decoded_name(name) != "rgb", name not in fields.STANDARD, name)):
        field = kinds.of(held[name]).decoded_field
        if field.kind in _READ:
            found.setdefault(field.kind, field.name)
        elif has_depth and field.kind in _ONLY.get(name, ()):
            found[_ONLY[name][0]] = name
    return found


def medians(rows: Array, fewest: int = 1) -> Array:
    """The median of each row without its NaNs, or NaN if fewer than `fewest` values are left."""
    counts, ordered, each = np.count_nonzero(rows == rows, axis=1), np.sort(rows, axis=1), np.arange(len(rows))
    middle = (ordered[each, (counts - 1) // 2] + ordered[each, counts // 2]) / 2
    return np.asarray(np.where(counts >= fewest, middle, np.nan))


def _shrunk(values: Array, size: Size) -> Array:
    """Means over areas. Halving is much faster than any other factor, so it comes first."""
    while values.shape[0] >= 2 * size[0] and values.shape[1] >= 2 * size[1]:
        if values.shape[0] % 2 or values.shape[1] % 2:
            break
        values = cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return resample.smooth(values, size)


def _grey(image: Array, size: Size) -> Array:
    if image.dtype != np.uint8:  # it may use any part of its range, and have a few far brighter pixels
        white = 1 if image.dtype.kind == "f" else 255
        image = np.nan_to_num(image.astype(np.float32), posinf=0).clip(0)
        image = cv2.convertScaleAbs(image, alpha=255 / max(white, float(np.percentile(image[::4, ::4], 99))))
    return _shrunk(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim > 2 else image, size)


def at(values: Array, pixels: Array) -> Array:
    """A float32 map between its pixels, for any shape of x and y. It is NaN beside a hole, and outside the map."""
    if not pixels.size:
        return np.zeros(pixels.shape[:-1] + values.shape[2:], np.float32)
    rows = np.nan_to_num(pixels, nan=-9).clip(-9, 1e4).astype(np.float32).reshape(-1, pixels.shape[-2], 2)
    found = cv2.remap(values, rows, None, cv2.INTER_LINEAR, None, cv2.BORDER_CONSTANT, (math.nan,) * 4)
    return np.asarray(found).reshape(pixels.shape[:-1] + values.shape[2:])


@dataclass(frozen=True)
class Surface:
    """A view's depth. `logarithm` is NaN in holes, in the sky and at the curve's bounds, which `beyond` marks.

    `trusted` is the store's mask, if it has one. Outside the sky, the share `known` has depth, and of
    that, the share `clipped` lies at a bound.
    """

    logarithm: Array
    beyond: Array
    sky: Array
    trusted: Array | None
    known: float
    clipped: float

    @classmethod
    def of(cls, stored: Array, sky: Array | None, mask: Array | None, curve: Curve, size: Size) -> "Surface":
        few = (min(stored.shape[0], 3 * size[0]), min(stored.shape[1], 3 * size[1]))
        stored = resample.nearest(stored, few).astype(np.float32, copy=False)
        bottom, top = curve.encode([curve.near, curve.far]).tolist()
        inside, beyond = (stored > bottom) & (stored < top), stored >= top
        known = stored == stored
        ground: int = stored.size
        if sky is not None:
            sky = resample.nearest(sky, few)
            inside, known, beyond, ground = inside & ~sky, known & ~sky, beyond | sky, ground - int(sky.sum())
        count = np.count_nonzero(known)
        distance = stored if curve.name == "none" else curve.decode(stored)
        total = _shrunk(cv2.log(np.where(inside, distance, np.float32(1))), size)
        weight = _shrunk(inside.astype(np.float32), size)
        return cls(
            np.divide(total, weight, out=np.full(size, np.nan, np.float32), where=weight > 0.02),
            resample.nearest(beyond, size),
            np.zeros(size, bool) if sky is None else resample.nearest(sky, size),
            None if mask is None else resample.nearest(mask, size),
            count / max(ground, 1),
            1 - np.count_nonzero(inside) / count if count else 0.0,
        )

    @cached_property
    def distance(self) -> Array:
        """The depth that can be measured with: trusted, and no blend of two sides of an edge."""
        kernel, values, held = np.ones((3, 3), np.uint8), self.logarithm.copy(), self.logarithm == self.logarithm
        # The gaps between a laser's points take their neighbours' mean.
        total, weight = (cv2.blur(each, (3, 3)) for each in (np.nan_to_num(values), held.astype(np.float32)))
        np.divide(total, weight, out=values, where=~held & ~self.beyond & (weight > 0.2))
        most, least = (cv2.dilate(np.nan_to_num(side * values, nan=-99), kernel) for side in (1, -1))
        sound = (most + least < 0.15) & (True if self.trusted is None else self.trusted)
        return np.where(sound, np.exp(values), np.float32(np.nan))


@dataclass(frozen=True, eq=False)
class View:
    """One sample on a grid of at most 320 x 240 pixels, or as many in another shape. `full` is its own size."""

    id: str
    full: Size
    size: Size
    grey: Array | None = None
    surface: Surface | None = None
    lens: Lens | None = None
    pose: Array | None = None
    flow: Array | None = None
    normals: Array | None = None
    right: "View | None" = None
    """The other view of a stereo pair. Its pose is in this camera's frame."""
    fundamental: Array | None = None

    @cached_property
    def features(self) -> matching.Features:
        assert self.grey is not None
        return matching.features(cv2.createCLAHE(3.0, (4, 4)).apply(self.grey), _KEYPOINTS)  # for the dark parts too

    @classmethod
    def of(cls, id: str, held: Sample, types: Mapping[str, Field], curve: Curve, model: str | None) -> "View":
        """The view of the arrays `held` by role. `types` has their fields."""
        maps = (array for role, array in held.items() if types[role].per_pixel)
        full = next(map(resample.size_of, maps), (1, 1))
        factor = max(1.0, math.sqrt(full[0] * full[1] / _PIXELS), max(full) / _LONGEST)
        size = (max(1, round(full[0] / factor)), max(1, round(full[1] / factor)))
        frame = kinds.Frame({}, {}, full)

        def small(role: str) -> Array | None:
            return kinds.of(types[role]).resize(held[role], frame, size) if role in held else None

        def camera(image: str, intrinsics: str, distortion: Array | None) -> tuple[Array | None, Lens | None]:
            k = small(intrinsics)
            lens = None if k is None else Lens.of(k.astype(float), model, distortion)
            return _grey(held[image], size) if image in held else None, lens

        grey, lens = camera("image", "intrinsics", held.get("distortion"))
        right = surface = None
        if "right_image" in held:
            other, its_lens = camera("right_image", "right_intrinsics", None)
            place = cameras.inverted(held["relative_pose"]) if "relative_pose" in held else None
            right = cls(id, full, size, other, None, its_lens, place)
        if "depth" in held:
            surface = Surface.of(held["depth"], held.get("sky"), held.get("mask"), curve, size)
        if (normals := small("normals")) is not None:
            normals, valid = kinds.of(types["normals"]).tensor(normals)
            assert valid is not None
            normals = np.where(valid[..., None], normals, np.float32(np.nan))
        if (flow := small("flow")) is not None:
            flow = flow.astype(np.float32, copy=False)
        pose = cameras.rigid(held["pose"]) if "pose" in held else None
        fundamental = small("fundamental") if np.any(held.get("fundamental", 0)) else held.get("fundamental")
        return cls(id, full, size, grey, surface, lens, pose, flow, normals, right, fundamental)


def textured_points(view: View, count: int) -> Array:
    """The x and y of seeded pixels, of which most lie where the photo has edges."""
    assert view.grey is not None
    strength = cv2.morphologyEx(view.grey, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)).clip(1, 40).ravel()
    total = np.cumsum(strength)
    chosen = np.searchsorted(total, np.random.default_rng(0).integers(total[-1], size=count), "right")
    return np.column_stack(np.unravel_index(chosen, view.size)[::-1]).astype(float)
