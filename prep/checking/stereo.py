"""Whether stereo pairs agree with their cameras: `stereo`."""

import numpy as np

from prep.checking import motion, pairs
from prep.checking.judgement import Judgement, failed, not_judged, passed, unexplained
from prep.checking.pairs import Pair
from prep.checking.selection import Selection
from prep.fields import Array
from prep.geometry import epipolar

STEREO = "stereo"
_ON_LINE, _OFF_LINE = 0.7, 1.5  # pixels of a view
_TEXTURED = 100  # keypoints
_CALIBRATION = "Check which camera each photo and each matrix belongs to, and that the intrinsics are for this size."


def _is_calibrated(pair: Pair) -> bool:
    """Whether both are pinhole cameras, in two known places. A store has no field for the right one's distortion."""
    left, right, place = pair.first.lens, pair.second.lens, pair.second.pose
    return bool(left and left.distortion is None and right and place is not None and place[:3, 3].any())


def _ahead(pair: Pair, left_to_right: Array) -> float:
    """The share of the matches with parallax whose rays meet in front of the cameras. NaN if there are hardly any."""
    assert pair.first.lens and pair.second.lens
    ones = np.ones(len(pair.matches))
    ours = np.c_[pair.first.lens.rays(pair.matches[:, :2]), ones] @ left_to_right[:3, :3].T
    theirs = np.c_[pair.second.lens.rays(pair.matches[:, 2:]), ones]
    turn = np.cross(ours, theirs)
    apart = np.linalg.norm(turn, axis=1) * pair.first.lens.intrinsics[0, 0] > 1
    ahead = (turn * np.cross(theirs, left_to_right[:3, 3])).sum(axis=1) > 0
    return float(ahead[apart].mean()) if apart.mean() > 0.2 else np.nan


def _measures(pair: Pair) -> tuple[float, float, float]:
    """The pixels between matches and their lines, by the cameras and by the stored matrix, and the share `_ahead`."""
    left, right, by_cameras, ahead = pair.first, pair.second, np.nan, np.nan
    if _is_calibrated(pair):
        assert left.lens and right.lens and right.pose is not None
        left_to_right = np.linalg.inv(right.pose)
        fundamental = epipolar.from_calibration(left.lens.intrinsics, right.lens.intrinsics, left_to_right)
        by_cameras, ahead = float(np.median(epipolar.distances(fundamental, pair.matches))), _ahead(pair, left_to_right)
    by_matrix = np.nan if left.fundamental is None else np.median(epipolar.distances(left.fundamental, pair.matches))
    return by_cameras, float(by_matrix), ahead


def judge_photos(found: list[Pair]) -> Judgement:
    """Whether left and right photos agree with their cameras."""
    if not found:
        return not_judged("there are no stereo pairs", STEREO)[0]
    matched = [pair for pair in found if len(pair.matches)]
    if not matched:
        if all(len(view.features[0]) > _TEXTURED for pair in found for view in (pair.first, pair.second)):
            evidence = f"left and right photos have texture, and yet show nothing in common, in all {len(found)} pairs"
            return failed(STEREO, evidence, "Join the two by name, and read both the same way up.", False)
        return not_judged("left and right photos have too little texture to be matched", STEREO)[0]
    if all(np.array_equal(pair.first.grey, pair.second.grey) for pair in matched):  # type: ignore[arg-type]
        return failed(STEREO, "left and right are the same photo", "Read the right camera's file.", True)
    columns = np.array(list(map(_measures, matched))).T
    by_cameras, by_matrix, ahead = (
        np.median(each[each == each]) if (each == each).any() else np.nan for each in columns
    )
    enlarged, several = matched[0].first.full[1] / matched[0].first.size[1], len(matched) > 1
    for what, off in (("the cameras", by_cameras), ("the fundamental matrix", by_matrix)):
        if off > _OFF_LINE:
            evidence = f"matches between left and right lie {off * enlarged:.1f} px from the epipolar lines of {what}"
            return failed(STEREO, evidence, _CALIBRATION, several and off > 4 * _OFF_LINE)
    if ahead < 0.2:
        evidence = f"{1 - ahead:.0%} of the matches between left and right meet behind the cameras"
        fix = "Swap the photos, or invert the relative pose, which takes points from the left camera to the right."
        return failed(STEREO, evidence, fix, several)
    if ahead > 0.8 and np.fmax(by_cameras, by_matrix) < _ON_LINE:
        return passed(STEREO, f"matches lie {by_cameras * enlarged:.1f} px from their epipolar lines")
    why = "the pairs have no pinhole cameras" if np.isnan(by_cameras) else "matches fit the cameras only roughly"
    return not_judged(why, STEREO)[0]


def pairs_of(selection: Selection, most: int) -> list[Pair]:
    views = selection.some("image", "right_image", most=most) | selection.some("right_image", "depth", most=most)
    sides = [(view, view.right) for view in views.values() if view.right and view.grey is not None]
    return selection.map(lambda both: Pair(*both, pairs.matches(*both)), sides)


def judge_depth(selection: Selection, found: list[Pair]) -> list[Judgement]:
    """Whether depth carries each left view onto its right one."""
    deep = [pair.with_depth() for pair in found if pair.first.surface and _is_calibrated(pair)]
    if not deep:
        return []
    judgements, contradiction = motion.judge(selection, deep, is_rig=True)
    if contradiction:
        evidence = f"depth and the cameras put matches between left and right {contradiction} off"
        fix = "Make depth from the left view's disparity, with the offset between the two principal points."
        return [unexplained(STEREO, evidence, fix)]
    return judgements
