"""Depth statistics: measured for each sample by its task, and summed for the manifest."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.fields import Array, Sample
from prep.geometry.curves import Curve

# Lower edges, in metres. The first bin and the last are open.
EDGES = [0.0] + [float(f"{step}e{power}") for power in range(-1, 6) for step in (1, 1.5, 2, 3, 5, 7)]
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
        depth = np.where(sample["sky"], np.float32("nan"), depth)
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


def summarise(table: pa.Table, histogram: list[int]) -> dict[str, Any] | None:
    if not (pixels := total(table, "depth_pixels")):
        return None
    summary: dict[str, Any] = {
        f"{kind}_share": rounded(total(table, f"{kind}_pixels") / pixels) for kind in ("valid", "sky", "clipped")
    }
    summary["samples_without_a_valid_pixel"] = int(pc.sum(pc.equal(table["valid_pixels"], 0)).as_py())
    if summary["valid_share"]:
        medians = np.sort(table["median"].drop_null().to_numpy())
        values = (pc.min(table["nearest"]).as_py(), medians[medians.size // 2], pc.max(table["farthest"]).as_py())
        summary |= {
            k: rounded(v) for k, v in zip(("nearest", "median", "farthest"), values, strict=True) if math.isfinite(v)
        }
    summary["histogram"] = {f"{edge:09.2f}": count for edge, count in zip(EDGES, histogram, strict=True) if count}
    return summary
