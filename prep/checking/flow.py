"""Whether flow carries each photo onto the next: `flow`."""

import itertools
import re

import cv2
import numpy as np

from prep import fields
from prep.checking.judgement import Judgement, failed, not_judged, passed
from prep.checking.selection import Selection
from prep.checking.views import View, at, textured_points
from prep.fields import Array
from prep.geometry import axes

FLOW = "flow"
_POINTS, _MOST_GREY, _NOISE = 1500, 30, 1.0
_FACTORS = (1, 2, 1 / 2, 1.5, 1 / 1.5, 3, 1 / 3, 4, 1 / 4, 20, 1 / 20, 1 / 64, 1 / 256)


def _follows(selection: Selection, first: int, second: int) -> bool:
    """Whether no frame is missing between two neighbours, as far as their times or the ends of their ids tell."""
    rows = selection.row(first), selection.row(second)
    times = [row.get("time") for row in rows]
    if all(time is not None and time % 1 == 0 for time in times):
        return bool(abs(times[0] - times[1]) == 1)  # type: ignore[operator]
    ends = [re.fullmatch(r"(.*?)(\d{1,18})\D*", row["id"]) for row in rows]
    if None not in times or not (ends[0] and ends[1]):
        return True
    return ends[0][1] == ends[1][1] and abs(int(ends[0][2]) - int(ends[1][2])) == 1


def _changes(view: View) -> Array:
    """The matrices by which flow may be wrong: of each unit, with each order and sign of its axes. The last is zero."""
    units = [*(factor * np.eye(2) for factor in _FACTORS), np.diag(view.full[::-1]), np.diag(view.full[::-1]) / 2]
    return np.array([*(unit @ change for unit, change in itertools.product(units, axes.every(2))), np.zeros((2, 2))])


def _errors(first: View, second: View) -> Array:
    """The mean difference in grey between the photos along the flow, under each of the `_changes`."""
    assert first.flow is not None and first.grey is not None and second.grey is not None
    points = textured_points(first, _POINTS)
    ours, theirs = (cv2.GaussianBlur(view.grey.astype(np.float32), (0, 0), 0.8) for view in (first, second))  # type: ignore[union-attr]
    flow = first.flow[tuple(points.astype(int).T[::-1])]
    points, flow = points[held := np.isfinite(flow).all(axis=1)], flow[held]
    if len(points) < _POINTS / 20:
        return np.full(len(_changes(first)), np.nan)
    apart = np.abs(at(theirs, points + flow @ _changes(first).transpose(0, 2, 1)) - at(ours, points))
    seen = apart == apart
    errors = np.where(seen, np.minimum(apart, _MOST_GREY), 0).sum(axis=1) / np.maximum(seen.sum(axis=1), 1)
    return np.asarray(np.where(seen.mean(axis=1) > 0.4, errors + _NOISE, _MOST_GREY))


def _finding(selection: Selection, step: int, number: int, figures: str, clear: bool) -> Judgement:
    unit, order = divmod(number, len(axes.every(2)))
    change, reader, looks, fixes = axes.every(2)[order], selection.reader, [], []
    if step < 0:
        looks.append("to lead to the frame before")
        fixes.append("Read the forward flow that starts at this frame.")
    if order:
        looks.append(f"to have the axes {axes.spelt(change)}")
        looks[-1] += ", or to lead backward" * bool(change.trace() == -2)
        own = f"Store {axes.spelt(change)} of the file's two channels, so that x is right and y is down."
        fixes.append(reader.advice(own, flow_axes=reader.axes_after("flow_axes", change)))
    if unit:
        factor = [*map("{:.3g}".format, _FACTORS), "the width and height", "half the width and height"][unit]
        looks.append("to be in another unit than the photo's pixels")
        fixes.append(f"Multiply flow by about {factor}.")
    return failed(FLOW, f"flow looks {', and '.join(looks)}: {figures}", " ".join(fixes), clear)


def judge(selection: Selection, most: int) -> list[Judgement]:
    photos, flows = selection.holding("image"), selection.holding("image", "flow")
    if not flows.any():
        return not_judged("there is no flow", FLOW)

    def both_ways(position: int) -> dict[int, Array]:
        steps = ((step, n) for step, n in selection.beside(position, photos) if _follows(selection, position, n))
        views = ((step, selection.view(position), selection.view(other)) for step, other in steps)
        found = {step: _errors(first, second) for step, first, second in views if first.size == second.size}
        return {step: errors for step, errors in found.items() if np.isfinite(errors).all()}

    tried = selection.map(both_ways, selection.among(flows & selection.accompanied(photos), most))
    # Only the standard field is known to lead forward.
    ways = (1,) if selection.reader.roles[FLOW] == fields.FLOW.name else (1, -1)
    totals = {
        step: np.mean(some, axis=0) for step in (1, -1) if (some := [each[step] for each in tried if step in each])
    }
    if not (meant := [step for step in ways if step in totals]):
        return not_judged("no sample with flow is followed by its next frame", FLOW)
    way = min(meant, key=lambda step: totals[step][0] / totals[step][-1])
    stored, still = totals[way][0], totals[way][-1]
    # Each direction has its own pairs, so its errors count as shares of their error without motion.
    shares = {(step, n): errors[n] / errors[-1] for step, errors in totals.items() for n in range(len(errors) - 1)}
    step, number = min(shares, key=lambda key: shares[key] * 1.1 ** ((key[0] != way) + (key[1] > 0) + (key[1] > 7)))
    best, ours = shares[step, number], stored / still
    photos_differ = f"along it, photos differ by {stored - _NOISE:.1f} grey levels"
    if best < 0.7 * min(ours, 1):
        figures = f"{photos_differ}, and by {totals[step][number] - _NOISE:.1f} once that is undone"
        clear = best < 0.45 * ours and len(tried) > 1 and number < len(axes.every(2))
        return [_finding(selection, step, number, figures, clear)]
    if ours > 1.3:
        evidence = f"flow contradicts the photos: {photos_differ}, and by {still - _NOISE:.1f} without it"
        return [failed(FLOW, evidence, "Store the motion to the next frame, in pixels, x then y.", False)]
    if ours < 0.7 and min(shares[way, n] for n in range(1, len(totals[way]) - 1)) > 1.05 * ours:
        return [passed(FLOW, f"{photos_differ}, and by {still - _NOISE:.1f} without it")]
    return not_judged("the photos move too little, or have too little texture", FLOW)
