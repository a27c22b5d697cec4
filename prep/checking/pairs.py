"""Two views of one scene, and how far they disagree under a reading of their depth and cameras."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from prep.checking import conventions, edges
from prep.checking.selection import Selection
from prep.checking.views import View, at, medians, textured_points
from prep.fields import Array
from prep.geometry import matching
from prep.geometry.lens import Lens, lengths

_FEWEST_MATCHES, _FEWEST_POINTS = 20, 12
_MOST_MATCHES, _POINTS = 150, 600
_ENOUGH_MOTION = 20.0  # pixels
FLOOR, WORST = 0.4, 400.0
"""Errors count pixels of a view. The floor stands for noise, so that a ratio of two tiny errors means nothing."""


@dataclass(frozen=True)
class Reading:
    """What depth and intrinsics are taken to be.

    `lens` has the logarithms of the factors on fx and fy, and the move of the centre in shares of the picture.
    """

    is_ray: bool
    inverse: bool = False
    turn: str = ""
    lens: tuple[float, ...] = (0, 0, 0, 0)

    def lens_of(self, view: View) -> Lens:
        assert view.lens
        k = view.lens.intrinsics.copy()
        k[[0, 1], [0, 1]] *= np.exp(self.lens[:2])
        k[:2, 2] += np.multiply(self.lens[2:], view.size[::-1])
        return view.lens.with_intrinsics(k)

    def distances(self, view: View, pixels: Array) -> Array:
        assert view.surface
        values = at(edges.turned(view.surface.distance, self.turn) if self.turn else view.surface.distance, pixels)
        return 1 / values if self.inverse else values


def matches(first: View, second: View) -> Array:
    """Rows of x, y and x, y that one rigid motion explains, or none. No depth and no camera of the store takes part."""
    found = matching.matches_of(first.features, second.features, 0.75)
    if len(found) >= _FEWEST_MATCHES:
        _, inliers = cv2.findFundamentalMat(found[:, :2], found[:, 2:], cv2.FM_RANSAC, 1.5, 0.99, 300)
        still = np.hypot(*(found[:, :2] - found[:, 2:]).T) < 0.5  # which fit any F, so that RANSAC may give none
        kept = found[still if inliers is None else inliers.ravel() > 0]
        if len(kept) >= max(_FEWEST_MATCHES, len(found) / 2):
            return np.asarray(kept[:_MOST_MATCHES], float)
    return np.zeros((0, 4))


def _detail(view: View) -> Array:
    """The photo without its lighting."""
    assert view.grey is not None
    grey = view.grey.astype(np.float32)
    detail = cv2.GaussianBlur(grey, (0, 0), 1.5) - cv2.blur(grey, (21, 21))
    return np.asarray(detail / (cv2.blur(np.abs(detail), (21, 21)) + 2))


@dataclass(frozen=True, eq=False)
class Pair:
    """The points of `first` are carried into `second` by their depth, and by a transform between the two cameras.

    With `matches`, they should land on their partners. Without, as between far views or blank walls, they should land
    on like pixels. Either way, the second view's depth should be theirs.
    """

    first: View
    second: View
    matches: Array
    _rays: dict[tuple[float, ...], Array] = field(default_factory=dict)

    def with_depth(self) -> "Pair":
        """The pair without its matches, if too few of them have depth to judge by."""
        assert self.first.surface
        held = np.isfinite(at(self.first.surface.distance, self.matches[:, :2]))
        return self if held.sum() >= 1.5 * _FEWEST_POINTS else Pair(self.first, self.second, self.matches[:0])

    @cached_property
    def transforms(self) -> Array:
        """From the first camera's frame to the second's, under each convention that their poses may have."""
        assert self.first.pose is not None and self.second.pose is not None
        return conventions.transforms(self.first.pose, self.second.pose)

    @cached_property
    def motion(self) -> float:
        """The median pixels between matches."""
        return float(np.median(np.hypot(*(self.matches[:, :2] - self.matches[:, 2:]).T))) if len(self.matches) else 0.0

    @cached_property
    def points(self) -> Array:
        return self.matches[:, :2] if len(self.matches) else textured_points(self.first, _POINTS)

    @cached_property
    def _details(self) -> tuple[Array, Array]:
        return at(_detail(self.first), self.points), _detail(self.second)

    @property
    def good(self) -> float:
        """The largest error of a reading that is right. Clocks and rolling shutters cost a share of the motion."""
        return max(2.5, 0.12 * self.motion) if len(self.matches) else 3.5

    def measures(self, reading: Reading, transforms: Array) -> tuple[Array, Array]:
        """For each 4x4 transform, the error in the photos and the relative error in depth. NaN is no measure."""
        if reading.lens not in self._rays:
            self._rays[reading.lens] = reading.lens_of(self.first).rays(self.points)
        rays, distance = self._rays[reading.lens], reading.distances(self.first, self.points)
        held = np.isfinite(distance) & np.isfinite(rays).all(axis=1)
        if held.sum() < _FEWEST_POINTS:
            return np.full(len(transforms), np.nan), np.full(len(transforms), np.nan)
        along: Array = distance / lengths(rays) if reading.is_ray else distance
        points = np.c_[rays, np.ones(len(rays))] * along[:, None]
        moved = points[held] @ transforms[:, :3, :3].transpose(0, 2, 1) + transforms[:, None, :3, 3]
        z = np.where(moved[..., 2] > 0, moved[..., 2], np.nan)
        rays = moved[..., :2] / z[..., None]
        pixels, in_depth = reading.lens_of(self.second).pixels(rays), np.full(z.shape, np.nan)
        if self.second.surface:
            in_depth = np.abs(
                np.log(reading.distances(self.second, pixels) / (z * lengths(rays) if reading.is_ray else z))
            )
        if len(self.matches):
            apart = np.hypot(*np.moveaxis(pixels - self.matches[held, 2:], 2, 0))
            return medians(np.fmin(apart, WORST)), medians(in_depth, _FEWEST_POINTS)
        theirs = at(self._details[1], pixels)
        seen = theirs == theirs
        ours, theirs = self._details[0][held] * seen, np.nan_to_num(theirs)
        alike = (ours * theirs).sum(axis=1) / np.sqrt(
            np.square(ours).sum(axis=1) * np.square(theirs).sum(axis=1) + 1e-9
        )
        overlap = seen.sum(axis=1) >= max(5 * _FEWEST_POINTS, held.sum() / 5)
        return np.where(overlap, 4 * (1 - alike), np.nan), np.where(overlap, medians(in_depth, _FEWEST_POINTS), np.nan)

    def errors(self, reading: Reading, transforms: Array) -> Array:
        """Both measures as one, in which 2% of depth count as a pixel."""
        in_photos, in_depth = self.measures(reading, transforms)
        unmeasured = 0 if len(self.matches) else 0.1 if self.second.surface else 0.02
        in_depth[np.isnan(in_depth)] = unmeasured
        total: Array = FLOOR + in_photos + 50 * in_depth
        return np.asarray(np.fmin(total, WORST))

    def parallax(self, reading: Reading, transform: Array) -> float:
        """The length of a transform's translation, as a share of the median depth."""
        known = (values := reading.distances(self.first, self.points))[values == values]
        return float(np.linalg.norm(transform[:3, 3]) / np.median(known)) if len(known) else math.nan


def _partnered(selection: Selection, position: int, eligible: Array) -> Pair | None:
    """A sample with a view of its scene that is far enough to show motion, and near enough to match."""
    others, first = selection.companions(position, eligible), selection.view(position)
    place, found, step = int(np.searchsorted(others, position)), dict[int, Pair](), 9
    for _ in range(3):
        ahead, behind = min(step, len(others) - place), min(step, place)
        other = int(others[place + ahead - 1] if ahead >= behind else others[place - behind])
        if other not in found:
            found[other] = Pair(first, second := selection.view(other), matches(first, second)).with_depth()
        if found[other].motion > _ENOUGH_MOTION:
            break
        step = step * 5 if len(found[other].matches) else max(1, min(step, max(ahead, behind)) // 3)
    usable = [pair for pair in reversed(found.values()) if pair.first.lens and pair.second.lens]
    return max(usable, key=lambda pair: (len(pair.matches) > 0, pair.motion), default=None)


def in_scenes(selection: Selection, most: int) -> list[Pair]:
    """Pairs of posed views, of which the first has depth."""
    posed = selection.holding("image", "intrinsics", "pose")
    chosen = selection.among(posed & selection.holding("depth") & selection.accompanied(posed), most)
    return list(filter(None, selection.map(lambda position: _partnered(selection, position, posed), chosen)))
