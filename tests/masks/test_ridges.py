import numpy as np
import pytest

from tests.masks.scenes import COLOURS, HORIZON, Scene

RIDGE = 260


def ridge(seen_at, near=1000):
    """A ridge `near` metres away before a slope at 9 km. The map has its crest in row RIDGE."""
    scene = Scene()
    scene.metres[HORIZON:], scene.metres[RIDGE:] = 9 * near, near
    if seen_at:
        scene.paint(np.s_[seen_at:], "ground")
    return scene


def dropped(scene, **options):
    rows = np.flatnonzero(~scene.mask(margin=0, **options).terrain[HORIZON:, 256]) + HORIZON
    return (rows.min(), rows.max() + 1) if rows.size else None


def test_a_ridge_in_its_place_costs_nothing():
    assert dropped(ridge(RIDGE)) is None


@pytest.mark.parametrize("seen_at", [RIDGE - 35, RIDGE + 35])
def test_the_ground_between_a_ridge_and_its_true_place_is_dropped(seen_at):
    assert dropped(ridge(seen_at)) == pytest.approx(sorted([seen_at, RIDGE]), abs=4)


@pytest.mark.parametrize(("near", "reach"), [(100, 82), (1000, 51), (5000, 10)])
def test_a_ridge_that_the_photo_lacks_costs_more_the_nearer_it_is(near, reach):
    assert dropped(ridge(None, near)) == pytest.approx((RIDGE - reach, RIDGE + reach), abs=5)


def test_another_ridge_in_its_place_ends_the_doubt():
    scene = ridge(None)
    scene.metres[HORIZON : RIDGE - 25] *= 3
    scene.paint(np.s_[HORIZON : RIDGE - 25], "snow")
    assert dropped(scene)[0] == pytest.approx(RIDGE - 25, abs=5)


def test_a_snow_line_that_the_render_has_too_is_not_taken_for_the_ridge():
    scene = ridge(RIDGE)
    scene.paint(np.s_[HORIZON : RIDGE - 30], "snow")
    assert dropped(scene) == pytest.approx((RIDGE - 30, RIDGE), abs=4)
    assert dropped(scene, render=np.dstack([COLOURS[scene.labels]] * 3)) is None
    assert dropped(scene, render=scene.metres) == dropped(scene)


def test_measured_depth_has_no_misplaced_ridges():
    assert dropped(ridge(None, 5), measured=True) is None
