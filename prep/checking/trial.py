"""Measuring how well some pairs of views agree under a hypothesis."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from prep.checking.pairs import WORST, Pair, Reading
from prep.checking.selection import Reader
from prep.checking.views import medians
from prep.fields import Array
from prep.geometry import cameras, epipolar

WORSE = 1.25
"""The least ratio of two errors that tells their hypotheses apart."""
_WAYS = [*itertools.product((0, 1, -1), repeat=3)]
_PARALLAXES = math.log(0.003), math.log(3)
_TURNS = np.array(
    [
        [cameras.pose(epipolar.rotation(np.radians(step) * np.array(way)), (0, 0, 0)) for way in _WAYS]
        for step in (1, 0.5, 0.25, 0.12, 0.06)
    ]
)


@dataclass(frozen=True)
class Hypothesis:
    """A reading, a pose's convention by its number, and the factor by which depth is too large for translations."""

    reading: Reading
    convention: int = 0
    scale: float = 1.0


class Trial:
    """Some pairs, with the transforms between their cameras. `is_rig` says that those are a stereo rig's."""

    def __init__(self, reader: Reader, pairs: list[Pair], is_rig: bool) -> None:
        self.reader, self.is_rig, self.is_matched = reader, is_rig, bool(len(pairs[0].matches))
        self.stored = Hypothesis(Reading(self.reader.depth.kind == "ray"))
        self.pairs, self._known = pairs, dict[Hypothesis, Array]()

    def of(self, pairs: list[Pair]) -> "Trial":
        return Trial(self.reader, pairs, self.is_rig)

    def _transforms(self, pair: Pair) -> Array:
        assert pair.second.pose is not None
        if self.is_rig:
            return np.asarray(np.linalg.inv(pair.second.pose)[None])
        return pair.transforms

    def _scaled(self, pair: Pair, numbers: Array | int, scales: Array | float) -> Array:
        numbers, scales = (each.ravel() for each in np.broadcast_arrays(numbers, scales))
        found = self._transforms(pair)[numbers]
        found[:, :3, 3] *= scales[:, None]
        return np.asarray(found)

    def table(self, reading: Reading, numbers: Array | int, scales: Array | float) -> Array:
        """The error of each pair, in rows, under each convention and scale."""
        return np.array([pair.errors(reading, self._scaled(pair, numbers, scales)) for pair in self.pairs])

    def overall(self, errors: Array) -> Array:
        """One error for all pairs. Without matches, a pair may not overlap at all, and then must not count for much."""
        most = [[WORST if len(pair.matches) else 3 * pair.good] for pair in self.pairs]
        return np.asarray(np.exp(np.log(np.minimum(errors, most)).mean(axis=0)))

    def errors(self, each: Hypothesis) -> Array:
        if each not in self._known:
            self._known[each] = self.table(each.reading, each.convention, each.scale)[:, 0]
        return self._known[each]

    def error(self, each: Hypothesis) -> float:
        return float(self.overall(self.errors(each)[:, None])[0])

    def fitting(self, each: Hypothesis) -> Array:
        return np.asarray(self.errors(each) < [pair.good for pair in self.pairs])

    def fits(self, each: Hypothesis) -> bool:
        """Whether enough pairs agree. Of those without matches, many may not overlap."""
        return bool(self.fitting(each).sum() >= len(self.pairs) / (2 if self.is_matched else 4))

    def is_far_off(self, each: Hypothesis) -> Array:
        return np.asarray(self.errors(each) > [3 * pair.good for pair in self.pairs])

    def needs_translation(self, each: Hypothesis) -> bool:
        """Whether a fitted scale does more than make the translations vanish, as for a thing that rides along."""
        return each.scale == 1 or self.ratio(replace(each, scale=0), each) > WORSE

    def _steadied(self, pair: Pair, each: Hypothesis) -> float:
        """A pair's error once its second camera may turn by up to two degrees, as poses are never exact."""
        best, errors = self._scaled(pair, each.convention, each.scale)[0], np.array([WORST])
        for turns in _TURNS:
            errors = pair.errors(each.reading, turns @ best)
            best = turns[errors.argmin()] @ best
        return float(errors.min())

    def steady_ratio(self, ours: Hypothesis, theirs: Hypothesis) -> float:
        """As `ratio`, without what an error in the poses' rotations would explain."""
        pairs = itertools.compress(self.pairs, self.fitting(theirs))
        return float(np.median([self._steadied(pair, ours) / self._steadied(pair, theirs) for pair in pairs]))

    @property
    def is_measured(self) -> bool:
        """Whether there are matches or a second depth to go by. Photos alone can look alike by chance."""
        return self.is_matched or any(pair.second.surface for pair in self.pairs)

    def ratio(self, ours: Hypothesis, theirs: Hypothesis) -> float:
        """How many times our error is theirs, in the median of the pairs that either fits."""
        either = self.fitting(ours) | self.fitting(theirs)
        return float(np.median((self.errors(ours) / self.errors(theirs))[either])) if either.any() else 1.0

    def medians(self, each: Hypothesis, among: Array) -> Array:
        """Over some pairs, the pixels between matches at full size, and the relative error in depth, or NaN."""
        pairs = [*itertools.compress(self.pairs, among)]
        measures = [pair.measures(each.reading, self._scaled(pair, each.convention, each.scale)) for pair in pairs]
        enlarged = [pair.first.full[1] / pair.first.size[1] if len(pair.matches) else np.nan for pair in pairs]
        return medians(np.hstack(measures) * [enlarged, [1] * len(pairs)])

    def figures(self, each: Hypothesis, among: Array) -> str:
        pixels, depth = self.medians(each, among).tolist()
        parts = [f"{depth:.1%} in depth"] * (depth >= 0) + [f"{pixels:.1f} px"] * (pixels < WORST)
        return " and ".join(parts) or "more than can be measured"

    def scales(self, reading: Reading, step: float, convention: int = 0) -> Array:
        """Scales from that of no visible translation, to that of one far beyond the scene."""
        shares = np.array([pair.parallax(reading, self._transforms(pair)[convention]) for pair in self.pairs])
        usual = np.median(shares[sound]) if (sound := (shares > 1e-30) & (shares < 1e30)).any() else 1
        return np.asarray(np.exp(np.arange(*_PARALLAXES, step)) / usual)

    def rescaled(self, start: Hypothesis) -> Hypothesis:
        """The hypothesis with the scale that suits it best."""
        step = 0.1 if self.is_matched else 0.04  # without matches, only a near miss shows the way
        scales, best = self.scales(start.reading, step, start.convention), start.scale
        for width in (step, step / 5, 0.0):
            best = float(scales[self.overall(self.table(start.reading, start.convention, scales)).argmin()])
            scales = best * np.exp(np.linspace(-width, width, 11))
        return replace(start, scale=best)
