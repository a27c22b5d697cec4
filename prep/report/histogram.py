"""The bars of a chart of depth, from a manifest's histogram."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from prep import units
from prep.schema.manifest import EDGES, DepthStatistics, Summary

_LABELS = 5


class Bar(NamedTuple):
    """One bin. `height` is a share of the tallest, and `label` names its lower edge, if there is room."""

    title: str
    height: float
    label: str


class Chart(NamedTuple):
    """`end` labels the upper edge of the last bar."""

    bars: list[Bar]
    end: str
    caption: str


def _bins(measured: DepthStatistics) -> set[int]:
    """The bins that hold pixels. The histogram looks at a sixty-fourth of them, and so may lack the extremes."""
    ends = (each for each in (measured.nearest, measured.farthest) if each is not None)
    return {bisect_right(EDGES, each) - 1 for each in (*map(float, measured.histogram), *ends)}


def chart(summary: Summary, beside: Iterable[Summary] = ()) -> Chart | None:
    """A store's chart. Its axis also spans the stores `beside` it that are in metres, if it is."""
    if not (measured := summary.depth_statistics) or not measured.histogram or not summary.depth:
        return None
    metric, held = summary.depth.unit == "metres", _bins(measured)
    others = (s.depth_statistics for s in beside if metric and s.depth and s.depth.unit == "metres")
    spanned = held.union(*map(_bins, filter(None, others)))
    counts = {float(edge): count for edge, count in measured.histogram.items()}
    names = [*(units.distance(edge, metric) for edge in EDGES), "beyond"]
    total, tallest, bins = sum(counts.values()), max(counts.values()), range(min(spanned), max(spanned) + 1)
    step, bars = -(-len(bins) // _LABELS), []
    for position, at in enumerate(bins):
        count = counts.get(EDGES[at], 0)
        share = f"{count / total:.2%}" if count or at not in held else "a few pixels"
        label = names[at] * (position % step == 0 and len(bins) - position > step * 0.9)
        bars.append(Bar(f"{names[at]} to {names[at + 1]}: {share}", max(count / tallest, 0.02 * (at in held)), label))
    what = "depth in metres" if metric else "relative depth"
    return Chart(
        bars, names[bins.stop], f"Pixels by {what}, without the sky. The tallest bar holds {tallest / total:.0%}."
    )
