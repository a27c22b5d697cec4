import cv2
import numpy as np
import pytest

from tests.masks.scenes import HEIGHT, HORIZON, WIDTH, Scene

ROWS, COLUMNS = np.indices((HEIGHT, WIDTH))


def crest(seed, level=HORIZON):
    """The pixels below an uneven line."""
    peaks = np.random.default_rng(seed).normal(0, 9, (1, 40))
    return level + cv2.resize(peaks, (WIDTH, 1)) <= ROWS


def mountains(photo, rendered=None):
    scene = Scene()
    scene.labels[:], scene.sky = photo, ~(photo if rendered is None else rendered)
    scene.metres = np.where(scene.sky, np.nan, 15_000).astype(np.float32)
    return scene


@pytest.mark.parametrize("level", [HORIZON - 60, HORIZON, HORIZON + 60])
def test_the_skyline_of_other_mountains_empties_the_mask(level):
    for seed in range(2, 8):
        mask = mountains(crest(1), crest(seed, level)).mask()
        assert mask.pose_wrong and not mask.terrain.any(), seed


@pytest.mark.parametrize("hidden", [COLUMNS < 0.8 * WIDTH, ROWS < HORIZON + 5])
def test_cloud_on_most_of_the_skyline_does_not_blame_the_pose(hidden):
    scene = mountains(crest(1))
    scene.paint(cloud := hidden & (ROWS < HORIZON + 50), "sky")
    mask = scene.mask()
    assert not mask.pose_wrong and not mask.terrain[cloud].any()
    assert mask.terrain[HORIZON + 55 :].all()


def test_a_pose_that_nothing_bears_out_is_not_trusted():
    scene = mountains(crest(1))
    scene.paint(np.s_[: HORIZON + 60], "sky")
    mask = scene.mask()
    assert (mask.pose_wrong, mask.sky_agreement) == (True, 0)


def test_an_inner_ridge_bears_out_a_pose_whose_skyline_is_lost():
    scene = mountains(near := crest(3, HORIZON + 60), crest(1))
    scene.metres[~near] *= 4
    mask = scene.mask()
    assert not mask.pose_wrong and mask.terrain[HORIZON + 100 :].all() and not mask.terrain[~near].any()


@pytest.mark.parametrize("move", [(0, 12), (0, -12), (12, 0), (-12, 0)])
def test_a_shifted_map_keeps_only_the_depth_that_is_still_right(move):
    scene = mountains(crest(1))
    near = crest(2, 200)
    scene.paint(near, "ground")
    # Far enough for the ridge to have no reach of its own, and then a slope that nears ever faster.
    truth = scene.metres * np.where(near, 2 * np.exp(-(((ROWS - 200).clip(0) / 110) ** 2)), 4).astype(np.float32)
    grid = (ROWS - move[1]).clip(0, HEIGHT - 1), (COLUMNS - move[0]).clip(0, WIDTH - 1)
    scene.metres, scene.sky = truth[grid], scene.sky[grid]
    off = np.abs(np.log(scene.metres / truth)) > np.log(1.2)
    mask = scene.mask(margin=0)
    assert off.sum() > 2000 and not mask.terrain[off].any()
    assert mask.terrain[160:170].mean() > 0.7


def test_trees_on_the_skyline_and_clouds_on_a_slope_do_not_blame_the_pose():
    scene = Scene()
    scene.paint(np.s_[40:160, :350], "tree")
    scene.paint(np.s_[220:280], "sky")
    mask = scene.mask()
    assert (mask.sky_agreement, mask.pose_wrong) == (1.0, False)
    assert not mask.terrain[220:280].any()


def test_a_hidden_skyline_has_no_agreement():
    scene = Scene()
    scene.paint(np.s_[:200], "building")
    mask = scene.mask()
    assert (mask.sky_agreement, mask.pose_wrong) == (None, False)
    assert mask.terrain[220:].all()


@pytest.mark.parametrize(("metres", "agreement"), [(2000, 1), (60_000, 0)])
def test_a_far_skyline_must_fit_more_closely_than_a_near_one(metres, agreement):
    scene = Scene()
    scene.metres[HORIZON:] = metres
    scene.paint(np.s_[HORIZON - 6 :], "mountain")
    assert scene.mask().sky_agreement == agreement
