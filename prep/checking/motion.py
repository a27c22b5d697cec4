"""Which reading of depth and cameras makes views agree: for the views of a scene, and for stereo pairs."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from prep.checking import alignment, conventions, edges, planes
from prep.checking.judgement import Judgement, doubted, failed, not_judged, passed
from prep.checking.pairs import WORST, Pair, Reading
from prep.checking.selection import Selection
from prep.checking.views import View
from prep.fields import Array
from prep.geometry import axes, cameras

SCALE, POSE, INTRINSICS = "depth-scale", "pose-convention", "intrinsics"
KINDS = (planes.INVERSE, planes.KIND, SCALE, POSE, INTRINSICS)
_WORSE, _FINDING, _CLEAR = 1.25, 1.5, 3.0  # ratios of errors
_PARALLAXES = math.log(0.003), math.log(3)
_LEAST_SCALE, _LEAST_LENS = math.log(1.15), np.array([0.07, 0.07, 0.04, 0.04])
_LENS_STEPS = np.array([[1, 1, 0, 0], [0, 0, 0.5, 0], [0, 0, 0, 0.5], [0.5, -0.5, 0, 0]])
_SHORTLIST = 6


@dataclass(frozen=True)
class Hypothesis:
    """A reading, a pose's convention by its number, and the factor by which depth is too large for translations."""

    reading: Reading
    convention: int = 0
    scale: float = 1.0


@dataclass(frozen=True)
class Explanation:
    """A hypothesis that is a mistake of some kind. `assumes` counts what it takes to be wrong, or fits freely."""

    kind: str
    hypothesis: Hypothesis
    assumes: float
    looks: str
    fix: str


def _times(factor: float) -> str:
    return f"{factor:.3g} times too large" if factor > 1 else f"{1 / factor:.3g} times too small"


class Trial:
    """Some pairs, with the transforms between their cameras. `is_rig` says that those are a stereo rig's."""

    def __init__(self, selection: Selection, pairs: list[Pair], is_rig: bool) -> None:
        self._selection, self._reader, self._is_rig = selection, selection.reader, is_rig
        self.stored = Hypothesis(Reading(self._reader.depth.kind == "ray"))
        self.pairs, self._known = pairs, dict[Hypothesis, Array]()

    @cached_property
    def _transforms(self) -> dict[Pair, Array]:
        def between(pair: Pair) -> Array:
            assert pair.second.pose is not None
            if self._is_rig:
                return np.asarray(np.linalg.inv(pair.second.pose)[None])
            assert pair.first.pose is not None
            return conventions.transforms(pair.first.pose, pair.second.pose)

        return {pair: between(pair) for pair in self.pairs}

    def _scaled(self, pair: Pair, numbers: Array | int, scales: Array | float) -> Array:
        numbers, scales = (each.ravel() for each in np.broadcast_arrays(numbers, scales))
        found = self._transforms[pair][numbers]
        found[:, :3, 3] *= scales[:, None]
        return np.asarray(found)

    def _errors(self, reading: Reading, numbers: Array | int, scales: Array | float) -> Array:
        """The error of each pair, in rows, under each convention and scale."""
        return np.array([pair.errors(reading, self._scaled(pair, numbers, scales)) for pair in self.pairs])

    def _overall(self, errors: Array) -> Array:
        """One error for all pairs. Without matches, a pair may not overlap at all, and then must not count for much."""
        most = [[WORST if len(pair.matches) else 3 * pair.good] for pair in self.pairs]
        return np.asarray(np.exp(np.log(np.minimum(errors, most)).mean(axis=0)))

    def errors(self, each: Hypothesis) -> Array:
        if each not in self._known:
            self._known[each] = self._errors(each.reading, each.convention, each.scale)[:, 0]
        return self._known[each]

    def error(self, each: Hypothesis) -> float:
        return float(self._overall(self.errors(each)[:, None])[0])

    def fitting(self, each: Hypothesis) -> Array:
        return np.asarray(self.errors(each) < [pair.good for pair in self.pairs])

    def ratio(self, ours: Hypothesis, theirs: Hypothesis) -> float:
        """How many times our error is theirs, in the median of the pairs that either fits."""
        either = self.fitting(ours) | self.fitting(theirs)
        return float(np.median((self.errors(ours) / self.errors(theirs))[either])) if either.any() else 1.0

    def figures(self, each: Hypothesis, among: Array) -> str:
        pairs = [*itertools.compress(self.pairs, among)]
        measures = [pair.measures(each.reading, self._scaled(pair, each.convention, each.scale)) for pair in pairs]
        enlarged = [pair.first.full[1] / pair.first.size[1] if len(pair.matches) else np.nan for pair in pairs]
        in_photos, in_depth = (
            values[values == values] for values in np.hstack(measures) * [enlarged, [1] * len(pairs)]
        )
        parts = [f"{np.median(in_depth):.1%} in depth"] if len(in_depth) else []
        parts += [f"{np.median(in_photos):.1f} px"] if len(in_photos) else []
        return " and ".join(parts) or "more than can be measured"

    def _scales(self, reading: Reading, step: float, convention: int = 0) -> Array:
        """Scales from that of no visible translation, to that of one far beyond the scene."""
        shares = np.array([pair.parallax(reading, self._transforms[pair][convention]) for pair in self.pairs])
        usual = np.median(shares[shares > 0]) if (shares > 0).any() else 1
        return np.asarray(np.exp(np.arange(*_PARALLAXES, step)) / usual)

    def rescaled(self, start: Hypothesis) -> Hypothesis:
        """The hypothesis with the scale that suits it best."""
        step = 0.1 if len(self.pairs[0].matches) else 0.04  # without matches, only a near miss shows the way
        scales, best = self._scales(start.reading, step, start.convention), start.scale
        for width in (step, step / 5, 0.0):
            best = float(scales[self._overall(self._errors(start.reading, start.convention, scales)).argmin()])
            scales = best * np.exp(np.linspace(-width, width, 11))
        return replace(start, scale=best)

    def _lens(self, change: Array) -> Hypothesis:
        return Hypothesis(replace(self.stored.reading, lens=tuple(change.tolist())))

    def _best_lens(self) -> Array:
        view = self.pairs[0].first
        assert view.lens
        centre = (view.lens.intrinsics[:2, 2] + 0.5) / view.size[::-1]
        stretch = np.log(0.5 / np.maximum(centre, 1e-6))
        starts = [np.r_[stretch, 0.5 - centre]]
        starts += (np.r_[f, f, move] for f in np.linspace(-1.6, 1.6, 33) for move in (0 * centre, 0.5 - centre))

        def error(change: Array) -> float:
            return self.error(self._lens(change))

        best = min(starts, key=error)
        for size in np.repeat([0.2, 0.1, 0.05, 0.025, 0.012], 2):
            best = min([best, *(best + sign * size * step for step in _LENS_STEPS for sign in (1, -1))], key=error)
        return best

    def _poses(self) -> Iterator[Explanation]:
        every, reading = conventions.every(), self.stored.reading
        numbers, oddness = np.arange(len(every)), np.array([each.oddness for each in every])
        plain = self._overall(self._errors(reading, numbers, 1.0)) * 1.1**oddness
        found = [Hypothesis(reading, number) for number in (np.argsort(plain[1:])[:_SHORTLIST] + 1).tolist()]
        if not self.fitting(found[0]).all():
            few = Trial(self._selection, self.pairs[:3], self._is_rig)
            usual, scales = numbers[1:][oddness[1:] <= 2], few._scales(reading, 0.35)
            errors = few._overall(few._errors(reading, usual[:, None], scales)).reshape(len(usual), -1).min(axis=1)
            found += (self.rescaled(Hypothesis(reading, n)) for n in usual[np.argsort(errors)[:_SHORTLIST]].tolist())
        for each in found:
            convention, off = every[each.convention], abs(math.log(each.scale)) > _LEAST_SCALE
            if off or each.scale == 1:
                looks, fix = f"poses look {convention.looks()}", convention.fix(self._reader)
                yield Explanation(POSE, each, convention.oddness + 2 * off, looks, fix)

    def of_scale(self, each: Hypothesis) -> Explanation:
        looks = f"depth looks {_times(each.scale)} for the {'baseline' if self._is_rig else 'translations of poses'}"
        fix = f"Give both one unit: divide depth by {each.scale:.3g}, or multiply translations by it."
        fix += " A focal length that is off by that factor would look the same." * (
            self._is_rig and 0.2 < each.scale < 5
        )
        return Explanation(SCALE, each, 1.2, looks, fix)

    def explanations(self) -> Iterator[Explanation]:
        reading, reader = self.stored.reading, self._reader
        other = Hypothesis(replace(reading, is_ray=not reading.is_ray))
        looks = f"depth looks like {planes.NAMES[planes.other_kind(reader)]}"
        yield Explanation(planes.KIND, other, 1, looks, planes.kind_fix(reader))
        inverse = self.rescaled(Hypothesis(replace(reading, inverse=True)))
        yield Explanation(planes.INVERSE, inverse, 2, "depth looks like disparity or inverse depth", planes.INVERSE_FIX)
        if abs(math.log((rescaled := self.rescaled(self.stored)).scale)) > _LEAST_SCALE:
            yield self.of_scale(rescaled)
        for turn in edges.TURNS:
            turned = Hypothesis(replace(reading, turn=turn))
            yield Explanation(alignment.ORIENTATION, turned, 2, f"depth maps look {turn}", alignment.turn_fix(turn))
        if self._is_rig:
            return
        yield from self._poses()
        if (np.abs(change := self._best_lens()) > _LEAST_LENS).any():
            view, best = self.pairs[0].first, self._lens(change)
            ours, theirs = (_spelt_lens(each.reading.lens_of(view).intrinsics, view) for each in (self.stored, best))
            fix = "Give the intrinsics of the picture as it is stored, after any resizing and cropping."
            yield Explanation(INTRINSICS, best, 3, f"intrinsics look like {theirs} for {view.id}, not {ours}", fix)

    def challengers(self) -> Iterator[tuple[str, str, Hypothesis]]:
        """For each kind, mild mistakes that must fit worse if the stored reading is to pass."""
        stored, reading = self.stored, self.stored.reading
        yield planes.KIND, "z from ray distance", Hypothesis(replace(reading, is_ray=not reading.is_ray))
        yield planes.INVERSE, "depth from its inverse", self.rescaled(Hypothesis(replace(reading, inverse=True)))
        for factor in (2, 1 / 2):
            yield SCALE, f"depth that is {_times(factor)}", replace(stored, scale=factor)
        if self._is_rig:
            return
        for number, each in enumerate(conventions.every()[: 2 * len(axes.every())]):
            if each.oddness == 1:
                yield POSE, f"poses that look {each.looks()}", replace(stored, convention=number)
        for step, what in zip(_LENS_STEPS, ("focal length", "centre", "centre"), strict=False):
            for sign in (1, -1):
                yield INTRINSICS, f"another {what}", self._lens(sign * 0.25 * step)


def _spelt_lens(k: Array, view: View) -> str:
    (fx, _, cx), (_, fy, cy), _ = cameras.rescaled(k, view.size, view.full).tolist()
    return f"fx {fx:.0f}, fy {fy:.0f}, cx {cx:.0f}, cy {cy:.0f}"


def _findings(trial: Trial, found: list[Explanation]) -> list[Judgement]:
    """The simplest explanation that fits far better than the stored reading, if there is one."""
    best = min(found, key=lambda each: trial.error(each.hypothesis) * 1.12**each.assumes)
    fitting, ratio = trial.fitting(best.hypothesis), trial.ratio(trial.stored, best.hypothesis)
    matched = bool(len(trial.pairs[0].matches))
    if ratio < _FINDING or fitting.sum() < max(1, len(fitting) / 2 if matched else len(fitting) / 4):
        return []
    ours, theirs = (trial.figures(each, fitting) for each in (trial.stored, best.hypothesis))
    figures = f"views disagree by {ours}, and by {theirs} once that is undone"
    clear = ratio >= _CLEAR and fitting.sum() >= (2 if matched else 3)
    both = [trial.of_scale(best.hypothesis)] * (best.kind == POSE and best.hypothesis.scale != 1)
    return [failed(each.kind, f"{each.looks}: {figures}", each.fix, clear) for each in (best, *both)]


def judge(selection: Selection, pairs: list[Pair], is_rig: bool) -> tuple[list[Judgement], str]:
    """The judgements, and if matched views contradict depth and cameras under every reading, by how much."""
    kinds, matched = KINDS[:3] if is_rig else KINDS, [pair for pair in pairs if len(pair.matches)]
    trial = Trial(selection, matched or pairs, is_rig)
    fitting, doubts, beaten = trial.fitting(trial.stored), dict[str, str](), False
    fits = fitting.sum() >= max(1, len(fitting) / 2 if matched else len(fitting) / 4)
    for kind, what, challenger in trial.challengers() if fits else ():
        if (ratio := trial.ratio(challenger, trial.stored)) < _WORSE:
            doubts.setdefault(kind, f"the cameras move too little, or too simply, to tell {what}")
            beaten |= ratio < 1 / _WORSE
    worth_it = selection.thorough or beaten or (not fits and (bool(matched) or selection.searches))
    explanations = list(trial.explanations()) if worth_it else []
    if explanations and (found := _findings(trial, explanations)):
        return [*found, *not_judged(f"it rests on {found[0].kind}", *{*kinds} - {each.kind for each in found})], ""
    if not fits:
        why = "views agree under no reading that was tried: they may not overlap, or things in them may move"
        far_off = trial.errors(trial.stored) > [3 * pair.good for pair in trial.pairs]
        contradiction = bool(matched) and far_off.mean() > 0.75
        return not_judged(why, *kinds), trial.figures(trial.stored, far_off) if contradiction else ""
    for each in explanations:
        if trial.ratio(trial.stored, each.hypothesis) > _WORSE:
            return [
                doubted(each.kind, each.looks),
                *not_judged(f"{each.kind} is in doubt", *{*kinds} - {each.kind}),
            ], ""
    agree = f"views agree to {trial.figures(trial.stored, fitting)}"
    return [not_judged(doubts[kind], kind)[0] if kind in doubts else passed(kind, agree) for kind in kinds], ""
