"""Depth statistics: measured for each sample by its task, and summed for the manifest."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.fields import DEPTH_MASK, Array, Sample
from prep.geometry.curves import Curve, only_where
from prep.schema.manifest import EDGES, DepthStatistics, MaskStatistics

_STRIDE = 8


@lru_cache(maxsize=8)
def _bounds(curve: Curve) -> tuple[Array, float]:
    """The stored values of the edges and of `far`."""
    edges = np.array(EDGES[1:])
    stored = np.where(edges <= curve.near, -np.inf, np.where(edges > curve.far, np.inf, curve.encode(edges)))
    return stored.astype(np.float32), float(curve.encode([curve.far])[0])


def measure(sample: Sample, curve: Curve, histogram: Array) -> dict[str, Any]:
    """A sample's columns. Its median, and its part of `histogram`, come from every eighth row and column."""
    if (depth := sample.get("depth")) is None:
        return {}
    columns: dict[str, Any] = {"depth_pixels": depth.size}
    if "sky" in sample and (sky := np.count_nonzero(sample["sky"])):
        columns["sky_pixels"] = sky
        depth = only_where(depth, np.logical_not(sample["sky"]))
    columns["valid_pixels"] = depth.size - np.count_nonzero(np.isnan(depth))
    if not columns["valid_pixels"]:
        return columns
    edges, top = _bounds(curve)
    low, high = np.fmin.reduce(depth, axis=None), np.fmax.reduce(depth, axis=None)
    columns["clipped_pixels"] = np.count_nonzero(depth >= top) if high >= top else 0
    some = depth[_STRIDE // 2 :: _STRIDE, _STRIDE // 2 :: _STRIDE]
    some = np.sort(some[~np.isnan(some)])
    histogram += np.diff(np.searchsorted(some, edges), prepend=0, append=some.size)
    middle = some if some.size else np.sort(depth[~np.isnan(depth)])
    distances = curve.decode([low, middle[middle.size // 2], high]).tolist()
    return columns | dict(zip(("nearest", "median", "farthest"), distances, strict=True))


def total(table: pa.Table, column: str) -> int:
    return int(pc.sum(table[column]).as_py() or 0) if column in table.column_names else 0


def rounded(value: float) -> float:
    return float(f"{value:.6g}")


def of_depth(table: pa.Table) -> DepthStatistics | None:
    """The statistics that the samples' columns give, which are all but the histogram."""
    if not (pixels := total(table, "depth_pixels")):
        return None
    valid, sky, clipped = (rounded(total(table, f"{kind}_pixels") / pixels) for kind in ("valid", "sky", "clipped"))
    empty, distances = int(pc.sum(pc.equal(table["valid_pixels"], 0)).as_py()), []
    if valid:
        medians = np.sort(table["median"].drop_null().to_numpy())
        distances = [pc.min(table["nearest"]).as_py(), medians[medians.size // 2], pc.max(table["farthest"]).as_py()]
    return DepthStatistics(
        valid, sky, clipped, empty, {}, *(rounded(d) if math.isfinite(d) else None for d in distances)
    )


def by_edge(histogram: Array) -> dict[str, int]:
    return {f"{edge:09.2f}": count for edge, count in zip(EDGES, histogram.tolist(), strict=True) if count}


def of_masks(table: pa.Table) -> MaskStatistics | None:
    if (kept := f"{DEPTH_MASK.name}_pixels") not in table.column_names or "pose_wrong" not in table.column_names:
        return None
    masked = table.filter(pc.is_valid(table[kept]))
    share = total(masked, kept) / max(1, total(masked, "valid_pixels"))
    return MaskStatistics(rounded(share), masked.filter(masked["pose_wrong"])["id"].to_pylist())
