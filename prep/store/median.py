"""The median of all of a store's depth pixels. Its manifest has only the median of the samples' medians."""

import contextlib
import math
from collections.abc import Callable

import numpy as np

from prep.errors import DamagedStore
from prep.fields import Array
from prep.schema.manifest import EDGES, DepthStatistics

_PIXELS, _FEWEST, _MOST = 16e6, 3, 64


def of_pixels(measured: DepthStatistics, holders: Array, read: Callable[[int], Array]) -> tuple[float, bool]:
    """The median, and whether it is exact. `read` gives the distances of each sample in `holders`.

    A small store is read whole. In a large one, the manifest's histogram says which bin holds the median and what
    share of that bin lies below it, and a few seeded samples say how the bin's pixels are spread.
    """
    chosen = np.random.default_rng(0).choice(holders, min(len(holders), _MOST), replace=False)
    parts, pixels = [np.zeros(0, np.float32)], 0
    for number, position in enumerate(chosen.tolist()):
        if pixels > _PIXELS and number >= _FEWEST:
            break
        with contextlib.suppress(DamagedStore):
            parts.append((distances := read(position))[distances == distances])
            pixels += distances.size
    values, is_whole = np.concatenate(parts), len(parts) > len(holders)
    if is_whole or not measured.histogram:
        return float(np.median(values)) if values.size else measured.median or 0, is_whole
    edges, counts = zip(*sorted((float(edge), count) for edge, count in measured.histogram.items()), strict=True)
    at = int(np.searchsorted(below := np.cumsum(counts), sum(counts) / 2))
    share = 1 - (below[at] - sum(counts) / 2) / counts[at]
    following = [*EDGES, math.inf][EDGES.index(edges[at]) + 1]
    low, high = max(edges[at], measured.nearest or 0), min(following, measured.farthest or 0)
    within = values[(values >= low * (1 - 1e-5)) & (values <= high * (1 + 1e-5))]
    return float(np.quantile(within if within.size else [low, high], share)), False
