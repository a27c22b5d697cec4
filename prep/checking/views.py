"""A sample as the tests see it: small, grey, and with only the depth that can be trusted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from prep import fields, kinds
from prep.fields import Array, Field, Sample, Size
from prep.geometry import cameras, matching, resample
from prep.geometry.curves import Curve
from prep.geometry.lens import Lens
from prep.kinds import drawing

_PIXELS, _KEYPOINTS = 320 * 240, 600
_READ = (
    *("image", "depth", "sparse_depth", "sky", "flow", "normals", "intrinsics", "distortion", "pose"),
    *("right_image", "right_intrinsics", "relative_pose", "fundamental"),
)


def roles(held: Mapping[str, Field]) -> dict[str, str]:
    """The name of the field that stands for each kind: the standard one, or else the first.

    Only `depth` itself is on the store's curve, so no other field stands for it. `mask` says where it can be trusted.
    """
    found: dict[str, str] = {}
    for name in sorted(held, key=lambda name: (name not in ("rgb", "rgb_file"), name not in fields.STANDARD, name)):
        if (field := kinds.of(held[name]).decoded_field).kind in _READ and "depth" not in field.kind:
            found.setdefault(kinds.of(field).field.kind, field.name)
    special = {"depth": fields.DEPTH.name, "mask": fields.DEPTH_MASK.name}
    return found | {role: name for role, name in special.items() if name in held and held[name].shape == ("y", "x")}


def _shrunk(values: Array, size: Size) -> Array:
    """Means over areas. Halving is much faster than any other factor, so it comes first."""
    while values.shape[0] >= 2 * size[0] and values.shape[1] >= 2 * size[1]:
        if values.shape[0] % 2 or values.shape[1] % 2:
            break
        values = cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return resample.smooth(values, size)


def _grey(image: Array, size: Size) -> Array:
    if image.dtype != np.uint8 or image.ndim == 2:
        image = drawing.eight_bit(image)
    return _shrunk(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), size)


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
        factor = max(1.0, math.sqrt(full[0] * full[1] / _PIXELS))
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
            normals, valid = kinds.of(types["normals"]).tensor(normals, False)
            normals = np.where(np.asarray(valid)[..., None], normals, np.float32(np.nan))
        if (flow := small("flow")) is not None:
            flow = flow.astype(np.float32, copy=False)
        pose = cameras.rigid(held["pose"]) if "pose" in held else None
        return cls(id, full, size, grey, surface, lens, pose, flow, normals, right, small("fundamental"))


def textured_points(view: View, count: int) -> Array:
    """The x and y of seeded pixels, of which most lie where the photo has edges."""
    assert view.grey is not None
    strength = cv2.morphologyEx(view.grey, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)).clip(1, 40).ravel()
    total = np.cumsum(strength)
    chosen = np.searchsorted(total, np.random.default_rng(0).integers(total[-1], size=count), "right")
    return np.column_stack(np.unravel_index(chosen, view.size)[::-1]).astype(float)
