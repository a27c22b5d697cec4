"""The kinds of distance: dense, sparse, inverse and only ordered."""

from collections.abc import Iterator

import cv2
import numpy as np

from prep.errors import Damaged
from prep.fields import Array, Size, Window
from prep.geometry import resample
from prep.kinds import drawing, points
from prep.kinds.base import Context, Kind
from prep.kinds.drawing import MARK, SKY, UNKNOWN, Canvas, Panel


class DenseDepth(Kind):
    """A distance for each pixel, and NaN where there is none."""

    shapes, dtypes, drawn_with = (("y", "x"),), "f", ("sky",)

    def check(self, values: Array) -> None:
        low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
        if low < 0 or np.isinf(high):
            raise Damaged(f"`{self.name}` is negative or infinite", f"{low:g} to {high:g}. Use NaN where it is unknown")

    @property
    def picture_titles(self) -> list[str]:
        return [self.title, f"{self.title} over the photo"]

    def _is_sparse(self, holes: Array, sky: Array) -> bool:
        return bool(np.count_nonzero(holes) > np.count_nonzero(~sky) / 2)

    def panels(self, values: Array, canvas: Canvas) -> Iterator[Panel]:
        whole, metric, sky = canvas.whole[self.name], self.name in canvas.metric, canvas.sky
        ends, holes = canvas.ends.get(self.name) or drawing.span(whole), np.isnan(whole) & ~sky
        title = f"Relative {self.name}" if self.name in canvas.ends and not metric else self.title
        panel = drawing.distances(title, values, whole, ends, metric)
        panel.image[resample.nearest(sky, resample.size_of(values))] = SKY
        key = [(colour, name) for colour, name, at in ((SKY, "sky", sky), (UNKNOWN, "no depth", holes)) if at.any()]
        yield panel._replace(key=[*key, *panel.key])
        if "image" not in canvas.by_kind:
            return
        if self._is_sparse(holes, sky):
            points = drawing.coloured(drawing.log_shares(values, ends), canvas.photo)
            image = cv2.addWeighted(points, 0.7, canvas.photo, 0.3, 0)
            yield Panel(f"{self.title} points over the photo", image, panel.ticks)
            return
        edges = _edges(np.log(np.where(sky, 3 * ends[1], np.maximum(whole, 1e-9))))
        image = np.where(drawing.pooled(edges, values.shape[:2])[..., None], np.array(MARK, np.uint8), canvas.photo)
        yield Panel(f"{self.title} edges over the photo", image)


def _edges(logarithm: Array) -> Array:
    """The pixels on the near side of each step in depth."""
    # A hole beside an edge is a sensor's shadow, so it takes the depth of the far side.
    surface, edges = -drawing.grown(-logarithm.astype(np.float32), 11), np.zeros(logarithm.shape, bool)
    # The second difference, since a floor seen at a low angle is steep and yet no edge.
    edges[1:-1] |= np.diff(surface, 2, axis=0) > 0.08
    edges[:, 1:-1] |= np.diff(surface, 2, axis=1) > 0.08
    return np.asarray(edges & ~np.isnan(logarithm))


class SparseDepth(DenseDepth):
    """Depth at scattered pixels, such as a laser's. Resizing moves each point to its new pixel."""

    def resize(self, values: Array, old: Context, size: Size) -> Array:
        return resample.sparse(values, size)

    def _is_sparse(self, holes: Array, sky: Array) -> bool:
        return True


class Disparity(Kind):
    """The shift between two views along x, in pixels."""

    shapes, dtypes, refuses = (("y", "x"),), "f", ("undistort",)

    def resize(self, values: Array, old: Context, size: Size) -> Array:
        return resample.nearest(values, size) * (size[1] / old.size[1])


class Ordinal(Kind):
    """Regions in their order of distance: 0 nearest, 1 farthest, and NaN unlabelled."""

    shapes, dtypes, shown_by = (("y", "x"),), "f", ("pairs",)

    def panels(self, values: Array, canvas: Canvas) -> Iterator[Panel]:
        image = cv2.addWeighted(drawing.coloured(drawing.grown(values, 3), canvas.photo), 0.6, canvas.photo, 0.4, 0)
        yield Panel(f"{self.title} labels", image, ["nearer", "farther"])


class SparseOrdinal(Ordinal):
    """The order of single points. If they are all points of the sample's pairs, they move with those."""

    moves_with, refuses = "pairs", ("undistort",)

    def _pairs(self, values: Array, old: Context, corner: Size = (0, 0)) -> Array | None:
        """The sample's pairs, if they have all of the points in `values`, which start at `corner`."""
        if (pairs := old.of_kind("pairs")) is None:
            return None
        ends, others = points.ends(pairs) - corner, ~np.isnan(values)
        others[tuple(ends[((ends >= 0) & (ends < values.shape)).all(axis=1)].T)] = False
        return None if others.any() else pairs

    def resize(self, values: Array, old: Context, size: Size) -> Array:
        if (pairs := self._pairs(values, old)) is None:
            return resample.sparse(values, size)
        ranks, before = np.full(size, np.nan, values.dtype), points.ends(pairs)
        ranks[tuple(resample.moved_points(before, old.size, size).T)] = values[tuple(before.T)]
        return ranks

    def crop(self, values: Array, old: Context, window: Window) -> Array:
        if (pairs := self._pairs(values, old, (window[0].start, window[1].start))) is None:
            return values
        # A point is near or far only beside its partner.
        ranks, kept = np.full_like(values, np.nan), tuple(points.ends(points.pairs_within(pairs, window)).T)
        ranks[kept] = values[kept]
        return ranks
