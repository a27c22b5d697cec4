"""Which reading of depth and cameras makes views agree: for the views of a scene, and for stereo pairs."""

from dataclasses import replace

from prep.checking import explanations, planes
from prep.checking.explanations import INTRINSICS, POSE, SCALE, Explanation
from prep.checking.judgement import Judgement, doubted, failed, not_judged, passed
from prep.checking.pairs import Pair
from prep.checking.selection import Selection
from prep.checking.trial import WORSE, Trial

KINDS = (planes.INVERSE, planes.KIND, SCALE, POSE, INTRINSICS)
_FINDING, _CLEAR = 1.5, 3.0  # ratios of errors
_STILL = 2.0  # pixels


def _best(trial: Trial, found: list[Explanation]) -> Explanation:
    return min(found, key=lambda each: trial.error(each.hypothesis) * 1.12**each.assumes)


def _steady_enough(each: Explanation) -> float:
    """The ratio that must be left once poses may be a little off. Small or freely fitted changes can pass for that."""
    if each.kind in (POSE, INTRINSICS):
        return _FINDING
    return WORSE if each.kind == planes.KIND or (each.kind == SCALE and 0.45 < each.hypothesis.scale < 2.2) else 1.05


def _findings(trial: Trial, found: list[Explanation]) -> list[Judgement]:
    """The simplest explanation that fits far better than the stored reading, if there is one."""
    best = _best(trial, found)
    if best.kind == POSE and trial.ratio(best.hypothesis, rescaled := trial.rescaled(best.hypothesis)) > _FINDING:
        best = replace(best, hypothesis=rescaled) if explanations.is_rescaled(rescaled) else best
    fitting, ratio = trial.fitting(best.hypothesis), trial.ratio(trial.stored, best.hypothesis)
    if (
        ratio < WORSE
        or not trial.is_measured
        or not trial.fits(best.hypothesis)
        or not trial.needs_translation(best.hypothesis)
    ):
        return []
    steady = trial.steady_ratio(trial.stored, best.hypothesis)
    if steady < _steady_enough(best) or max(ratio, steady) < _FINDING:
        return []
    if (trial.medians(best.hypothesis, fitting) > WORSE * trial.medians(trial.stored, fitting)).any():
        return []  # it only trades the error in the photos for that in depth, or the reverse
    ours, theirs = (trial.figures(each, fitting) for each in (trial.stored, best.hypothesis))
    figures = f"views disagree by {ours}, and by {theirs} once that is undone"
    clear = min(ratio, 1.5 * steady) >= _CLEAR and fitting.sum() >= (2 if trial.is_matched else 3)
    # A camera that mostly turns shows little of the unit in any pair, but many pairs can agree on a gross factor.
    clear |= best.kind == SCALE and not 1 / 3 < best.hypothesis.scale < 3 and ratio >= 2.5 and fitting.sum() > 5
    both = [explanations.of_scale(trial, best.hypothesis)] * (best.kind == POSE and best.hypothesis.scale != 1)
    return [failed(each.kind, f"{each.looks}: {figures}", each.fix, clear) for each in (best, *both)]


def _varying_scale(trial: Trial) -> list[Judgement]:
    """The finding if pairs agree once each has a scale of its own."""
    alone = [(one := trial.of([pair]), one.rescaled(one.stored)) for pair in trial.pairs]
    mended = (each for one, each in alone if one.ratio(one.stored, each) > _CLEAR and one.needs_translation(each))
    if len(scales := [each.scale for each in mended]) < max(3, len(alone) / 2):
        return []
    evidence = (
        f"depth looks from {explanations.times(min(scales))} to {explanations.times(max(scales))}, by the pair of views"
    )
    return [failed(SCALE, evidence, "Give depth and translations one unit, in each scene and each frame.", False)]


def _of_the_scene(trial: Trial) -> Trial:
    """The pairs with matches, if there are any. Matches are left out where they are of a thing that moves."""
    found = []
    for pair in trial.pairs:
        if len(pair.matches) and not trial.is_rig and trial.of([pair]).is_far_off(trial.stored).all():
            everywhere = Pair(pair.first, pair.second, pair.matches[:0])
            pair = everywhere if pair.motion < _STILL or trial.of([everywhere]).fits(trial.stored) else pair
        found.append(pair)
    matched = [pair for pair in found if len(pair.matches)]
    unmatched = [pair for pair in found if not len(pair.matches)]
    outvoted = bool(unmatched) and trial.of(unmatched).fitting(trial.stored).sum() > len(matched)
    return trial.of(matched if matched and not outvoted else unmatched)


def judge(selection: Selection, pairs: list[Pair], is_rig: bool) -> tuple[list[Judgement], str]:
    """The judgements, and if matched views contradict depth and cameras under every reading, by how much."""
    kinds, trial = KINDS[:3] if is_rig else KINDS, _of_the_scene(Trial(selection.reader, pairs, is_rig))
    fits, doubts, beaten = trial.fits(trial.stored), dict[str, str](), False
    for kind, what, challenger in explanations.challengers(trial) if fits else ():
        if (ratio := trial.ratio(challenger, trial.stored)) < WORSE:
            doubts.setdefault(kind, f"the cameras move too little, or too simply, to tell {what}")
            beaten |= ratio < 1 / _FINDING
    if selection.thorough or beaten:
        worth_it = True
    elif fits:
        worth_it = trial.ratio(trial.stored, trial.rescaled(trial.stored)) > _FINDING
    else:
        worth_it = trial.is_matched or selection.searches
    tried = list(explanations.every(trial, with_lens=selection.searches)) if worth_it else []
    if tried and (found := _findings(trial, tried) or ([] if fits else _varying_scale(trial))):
        return [*found, *not_judged(f"it rests on {found[0].kind}", *{*kinds} - {each.kind for each in found})], ""
    if not fits:
        why = "views agree under no reading that was tried: they may not overlap, or things in them may move"
        far_off = trial.is_far_off(trial.stored)
        contradiction = trial.is_matched and far_off.mean() > 0.75 and (is_rig or len(far_off) > 2)
        return not_judged(why, *kinds), trial.figures(trial.stored, far_off) if contradiction else ""
    if better := [each for each in tried if trial.ratio(trial.stored, each.hypothesis) > WORSE]:
        best = _best(trial, better)
        return [doubted(best.kind, best.looks), *not_judged(f"{best.kind} is in doubt", *{*kinds} - {best.kind})], ""
    agree = f"views agree to {trial.figures(trial.stored, trial.fitting(trial.stored))}"
    return [not_judged(doubts[kind], kind)[0] if kind in doubts else passed(kind, agree) for kind in kinds], ""
