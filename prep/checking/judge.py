"""All tests of a store, in the order in which they rest on each other."""

from dataclasses import replace

import numpy as np

from prep.checking import alignment, flow, motion, normals, pairs, planes, stereo
from prep.checking.explanations import INTRINSICS, POSE, SCALE
from prep.checking.judgement import KINDS, Judgement, failed, findings, merged, not_judged, passed, unexplained
from prep.checking.pairs import Pair
from prep.checking.selection import Reader, Selection
from prep.fields import STANDARD
from prep.units import distance

CLIPPED = "depth-clipped"
_NEARLY_ALL, _MOST_PAIRS = 0.9, 8
_A_HANDFUL = 100  # pixels, which are too few to stop a run
_CROPPED = 0.55, 1.75  # the sizes between which a crop is the likelier cause
# The fields whose meaning a kind of finding takes for granted.
_ROLES = {POSE: "pose", INTRINSICS: "intrinsics", flow.FLOW: "flow", normals.NORMALS: "normals"}


def _clipping(selection: Selection) -> list[Judgement]:
    surfaces = [view.surface for view in selection.some("depth").values() if view.surface and view.surface.known]
    if not surfaces:
        return not_judged("there is no depth", CLIPPED)
    share, depth = float(np.mean([surface.clipped for surface in surfaces])), selection.reader.depth
    evidence = f"{share:.0%} of the known pixels lie at a bound"
    if share < _NEARLY_ALL:
        return [passed(CLIPPED, evidence)] if share < 0.5 else not_judged(evidence, CLIPPED)
    near, far = (distance(bound, depth.unit == "metres") for bound in (depth.curve.near, depth.curve.far))
    fix = "Check the unit of depth, such as millimetres for metres, and that holes are NaN. Or else widen the bounds"
    fix += " with --near and --far." if {"near", "far"} <= selection.reader.origin.options.keys() else "."
    evidence += f", {near}" + f" or {far}" * bool(np.isfinite(depth.curve.far))
    return [failed(CLIPPED, evidence, fix, sum(each.known * each.beyond.size for each in surfaces) > _A_HANDFUL)]


def _centres(selection: Selection) -> list[Judgement]:
    """Finds intrinsics that are for a picture of another size, by their centre alone."""
    views = [view for view in selection.some("intrinsics").values() if view.lens and min(view.size) > 1]
    shares = [(view.lens.intrinsics[:2, 2] + 0.5) / view.size[::-1] for view in views if view.lens]
    centres = np.array(shares)
    # A crop or a shifted lens moves the centre too, but seldom by one factor along both axes.
    factors = np.log(np.maximum(2 * centres.reshape(-1, 2), 1e-9))
    off = (np.abs(factors).min(axis=1) > 0.2) & (np.abs(np.diff(factors)[:, 0]) < np.abs(factors.mean(axis=1)) / 2)
    if not views or off.mean() < 0.9:
        return []
    x, y = np.median(centres, axis=0)
    looks = f"intrinsics look to be for a picture of {x + y:.3g} times this size"
    if _CROPPED[0] < x + y < _CROPPED[1]:
        return not_judged(f"{looks}, unless this one is a corner of another", INTRINSICS)
    fix = "Unless it is cut from a corner, give the intrinsics of the photo at the size at which it is stored."
    return [
        failed(INTRINSICS, f"{looks}: their centre is at {x:.0%} of the width and {y:.0%} of the height", fix, False)
    ]


def _scenes(selection: Selection, most: int) -> list[Judgement]:
    if not (found := pairs.in_scenes(selection, most)):
        posed = selection.holding("intrinsics", "pose").any()
        why = (
            "no scene has two photos with known cameras, and depth" if posed else "there are no poses, or no intrinsics"
        )
        return not_judged(why, *motion.KINDS)
    judgements, contradiction = motion.judge(selection, found, is_rig=False)
    if contradiction:
        evidence = f"poses contradict the photos under every usual reading: views disagree by {contradiction}"
        fix = "Check that each frame has its own pose, as camera to world, and that the intrinsics are right."
        return [unexplained(POSE, evidence, fix), *judgements]
    return judgements


def _meaning(selection: Selection, most: int, stereo_pairs: list[Pair], on_photos: bool) -> list[Judgement]:
    """What depth and cameras mean, from views that agree, from planes, and from the centre of the intrinsics."""
    views = _scenes(selection, most)
    if not findings(views):
        views += stereo.judge_depth(selection, stereo_pairs)
    agreeing = {each.kind for each in views if each.status == "passed"}
    single = [each for each in (*_centres(selection), *planes.judge(selection, on_photos)) if each.kind not in agreeing]
    # One mistake can show in several ways. It is named by the views, unless they have only a contradiction to tell.
    named = [each for each in findings(views) if each.names_cause]
    if not any(each.kind == planes.INVERSE and each.status == "passed" for each in single) or not on_photos:
        views = [replace(each, status="not judged", fix="") if not each.names_cause else each for each in views]
    return named or findings(single)[:1] or [*views, *single]


def _of_depth(selection: Selection, most: int) -> list[Judgement]:
    found, stereo_pairs = _clipping(selection), stereo.pairs_of(selection, most)
    photos = stereo.judge_photos(stereo_pairs)
    if photos.status == "failed":  # the left photo may be the right one, or its intrinsics wrong
        of_lens = [each for each in findings(_scenes(selection, most)) if each.kind == INTRINSICS]
        return [*found, *(of_lens or findings(_centres(selection)) or [photos])]
    if not findings(found):
        found += alignment.judge(selection)
    if not findings(found):
        on_photos = any(each.kind in alignment.KINDS and each.status == "passed" for each in found)
        meaning = _meaning(selection, most, stereo_pairs, on_photos)
        slight = selection.holding("depth").sum() == 1 or any(each.kind == SCALE for each in findings(meaning))
        unsure = any(each.in_doubt for each in found) or (slight and not on_photos)
        for weak in findings(meaning)[:1] if unsure and not any(each.clear for each in meaning) else ():
            meaning = not_judged(f"{weak.evidence}, which a map that is out of place can cause too", *motion.KINDS)
        found += meaning
    return [*found, photos, *([] if findings(found) else normals.judge(selection, most))]


def _qualified(each: Judgement, reader: Reader) -> Judgement:
    """A finding stops no run where the recipe may mean it so: in a field of the user's own, or a unit of its own."""
    name = reader.roles.get(_ROLES.get(each.kind, ""))
    if each.status == "failed" and name and name not in STANDARD:
        return replace(each, evidence=f"in `{name}`, {each.evidence}", clear=False)
    return replace(each, clear=False) if each.kind == SCALE and reader.depth.unit == "relative" else each


def judge(selection: Selection) -> dict[str, Judgement]:
    """A judgement of each kind. Once a mistake is found, the tests that rest on it are not judged."""
    most = _MOST_PAIRS if selection.thorough else min(max(selection.most // 4, 1), _MOST_PAIRS // 2)
    with np.errstate(all="ignore"):  # wrong readings put points behind cameras, and at infinity
        found = [*_of_depth(selection, most), *flow.judge(selection, most)]
    for cause in findings(found)[:1]:
        found += not_judged(f"it rests on {cause.kind}", *{*KINDS}.difference(each.kind for each in found))
    return merged(_qualified(each, selection.reader) for each in found)
