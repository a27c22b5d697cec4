"""The mistakes that can make views disagree, each as the hypothesis that suits a trial best."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from prep.checking import alignment, conventions, edges, planes
from prep.checking.trial import Hypothesis, Trial
from prep.checking.views import View
from prep.fields import Array
from prep.geometry import axes, cameras

SCALE, POSE, INTRINSICS = "depth-scale", "pose-convention", "intrinsics"
_LEAST_SCALE, _LEAST_LENS = math.log(1.15), np.array([0.07, 0.07, 0.04, 0.04])  # below these, it is calibration
_LENS_STEPS = np.array([[1, 1, 0, 0], [0, 0, 0.5, 0], [0, 0, 0, 0.5], [0.5, -0.5, 0, 0]])
_SHORTLIST = 6


@dataclass(frozen=True)
class Explanation:
    """A hypothesis that is a mistake of some kind. `assumes` counts what it takes to be wrong, or fits freely."""

    kind: str
    hypothesis: Hypothesis
    assumes: float
    looks: str
    fix: str


def times(factor: float) -> str:
    return f"{factor:.3g} times too large" if factor > 1 else f"{1 / factor:.3g} times too small"


def is_rescaled(each: Hypothesis) -> bool:
    return abs(math.log(each.scale)) > _LEAST_SCALE


def _lens(trial: Trial, change: Array) -> Hypothesis:
    return Hypothesis(replace(trial.stored.reading, lens=tuple(change.tolist())))


def _best_lens(trial: Trial) -> Array:
    view = trial.pairs[0].first
    assert view.lens
    centre = (view.lens.intrinsics[:2, 2] + 0.5) / view.size[::-1]
    stretch = np.log(0.5 / np.maximum(centre, 1e-6))
    starts = [np.r_[stretch, 0.5 - centre]]
    starts += (np.r_[f, f, move] for f in np.linspace(-1.6, 1.6, 33) for move in (0 * centre, 0.5 - centre))

    def error(change: Array) -> float:
        return trial.error(_lens(trial, change))

    best = min(starts, key=error)
    for size in np.repeat([0.2, 0.1, 0.05, 0.025, 0.012], 2):
        best = min([best, *(best + sign * size * step for step in _LENS_STEPS for sign in (1, -1))], key=error)
    return best


def _poses(trial: Trial) -> Iterator[Explanation]:
    listed, reading = conventions.every(), trial.stored.reading
    numbers, oddness = np.arange(len(listed)), np.array([each.oddness for each in listed])
    plain = trial.overall(trial.table(reading, numbers, 1.0)) * 1.1**oddness
    found = [Hypothesis(reading, number) for number in (np.argsort(plain[1:])[:_SHORTLIST] + 1).tolist()]
    if not trial.fitting(found[0]).all():
        few = trial.of(trial.pairs[:3])
        usual, scales = numbers[1:][oddness[1:] <= 2], few.scales(reading, 0.35)
        errors = few.overall(few.table(reading, usual[:, None], scales)).reshape(len(usual), -1).min(axis=1)
        found += (trial.rescaled(Hypothesis(reading, n)) for n in usual[np.argsort(errors)[:_SHORTLIST]].tolist())
    for each in found:
        convention, off = listed[each.convention], is_rescaled(each)
        if off or each.scale == 1:
            looks, fix = f"poses look {convention.looks()}", convention.fix(trial.reader)
            yield Explanation(POSE, each, convention.oddness + 2 * off, looks, fix)


def of_scale(trial: Trial, each: Hypothesis) -> Explanation:
    looks = f"depth looks {times(each.scale)} for the {'baseline' if trial.is_rig else 'translations of poses'}"
    fix = f"Give both one unit: divide depth by about {each.scale:.3g}, or multiply translations by it."
    fix += " A focal length that is off by that factor would look the same." * (trial.is_rig and 0.2 < each.scale < 5)
    return Explanation(SCALE, each, 1.2, looks, fix)


def every(trial: Trial, with_lens: bool) -> Iterator[Explanation]:
    """The best hypothesis of each usual mistake. Fitting a lens takes most of the time."""
    reading, reader = trial.stored.reading, trial.reader
    other = Hypothesis(replace(reading, is_ray=not reading.is_ray))
    looks = f"depth looks like {planes.NAMES[planes.other_kind(reader)]}"
    yield Explanation(planes.KIND, other, 1, looks, planes.kind_fix(reader))
    inverse = trial.rescaled(Hypothesis(replace(reading, inverse=True)))
    yield Explanation(planes.INVERSE, inverse, 2, "depth looks like disparity or inverse depth", planes.INVERSE_FIX)
    if is_rescaled(rescaled := trial.rescaled(trial.stored)):
        yield of_scale(trial, rescaled)
    for turn in edges.TURNS:
        turned = Hypothesis(replace(reading, turn=turn))
        yield Explanation(alignment.ORIENTATION, turned, 2, f"depth maps look {turn}", alignment.turn_fix(turn))
    if trial.is_rig:
        return
    yield from _poses(trial)
    if with_lens and (np.abs(change := _best_lens(trial)) > _LEAST_LENS).any():
        view, best = trial.pairs[0].first, _lens(trial, change)
        ours, theirs = (_spelt_lens(each.reading.lens_of(view).intrinsics, view) for each in (trial.stored, best))
        fix = "Give the intrinsics of the picture as it is stored, after any resizing and cropping."
        yield Explanation(INTRINSICS, best, 3, f"intrinsics look like {theirs} for {view.id}, not {ours}", fix)


def challengers(trial: Trial) -> Iterator[tuple[str, str, Hypothesis]]:
    """For each kind, mild mistakes that must fit worse if the stored reading is to pass."""
    stored, reading = trial.stored, trial.stored.reading
    yield planes.KIND, "z from ray distance", Hypothesis(replace(reading, is_ray=not reading.is_ray))
    yield planes.INVERSE, "depth from its inverse", trial.rescaled(Hypothesis(replace(reading, inverse=True)))
    for factor in (2, 1 / 2):
        yield SCALE, f"depth that is {times(factor)}", replace(stored, scale=factor)
    if trial.is_rig:
        return
    for number, each in enumerate(conventions.every()[: 2 * len(axes.every())]):
        if each.oddness == 1:
            yield POSE, f"poses that look {each.looks()}", replace(stored, convention=number)
    for step, what in zip(_LENS_STEPS, ("focal length", "centre", "centre"), strict=False):
        for sign in (1, -1):
            yield INTRINSICS, f"another {what}", _lens(trial, sign * 0.25 * step)


def _spelt_lens(k: Array, view: View) -> str:
    (fx, _, cx), (_, fy, cy), _ = cameras.rescaled(k, view.size, view.full).tolist()
    return f"fx {fx:.0f}, fy {fy:.0f}, cx {cx:.0f}, cy {cy:.0f}"
