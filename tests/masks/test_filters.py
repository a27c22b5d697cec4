import numpy as np
import pytest

from prep.errors import PrepError
from prep.masks import filters, scores
from prep.masks.settings import Settings
from tests.masks.scenes import CLASSES, COLOURS, GEOPOSE, HEIGHT, HORIZON, WIDTH, Scene


@pytest.fixture
def scene():
    return Scene()


def test_without_a_margin_the_mask_is_the_land(scene):
    mask = scene.mask(margin=0)
    assert mask.terrain.dtype == bool
    np.testing.assert_array_equal(mask.terrain, ~scene.sky)
    assert (mask.sky_agreement, mask.pose_wrong) == (1.0, False)


@pytest.mark.parametrize("scale", [1, 2, 3])
def test_the_skyline_margin_scales_with_the_map(scene, scale):
    terrain = scene.mask(margin=6, scale=scale).terrain
    assert terrain.shape == (HEIGHT * scale, WIDTH * scale)
    assert terrain.argmax(axis=0) / scale == pytest.approx(HORIZON + 6, abs=0.7)
    assert terrain[(HORIZON + 7) * scale :].all()


@pytest.mark.parametrize(("name", "beside"), [("tree", False), ("building", False), ("object", False), ("road", True)])
def test_only_what_stands_up_gets_a_margin(scene, name, beside):
    scene.paint(np.s_[200:260, 200:260], name)
    terrain = scene.mask(margin=4).terrain
    assert not terrain[200:260, 200:260].any()
    assert terrain[230, 197] == beside
    assert terrain[230, 190]


def test_classes_and_threshold_choose_what_is_kept(scene):
    scene.paint(np.s_[300:], "ground")
    assert scene.mask().terrain[350].all()
    terrain = scene.mask(classes=("mountain", "snow")).terrain
    assert terrain[200].all() and not terrain[300:].any()
    assert scene.mask(confidence=0.7, threshold=0.65, depth=False).terrain[200].all()
    assert not scene.mask(confidence=0.7, threshold=0.75, depth=False).terrain.any()


def test_the_probabilities_of_accepted_classes_add_up():
    found = np.zeros((len(CLASSES), 8, 8), np.float32)
    found[1:4] = 1 / 3
    rgb = np.zeros((64, 64, 3), np.uint8)
    assert filters.terrain(found, CLASSES, Settings(GEOPOSE), rgb, None, None).terrain.all()
    assert not filters.terrain(found, CLASSES, Settings(("snow",)), rgb, None, None).terrain.any()


def test_water_counts_only_where_the_depth_says_it_is_distant(scene):
    scene.paint(np.s_[250:], "water")
    scene.metres[HORIZON:] = scores.DISTANT + 320 - np.arange(HORIZON, HEIGHT)[:, None] - 0.5
    terrain = scene.mask().terrain
    assert terrain[260:310].all() and not terrain[320:].any()
    assert not scene.mask(depth=False).terrain[250:].any()


@pytest.mark.parametrize(("scale", "hole"), [(1, np.nan), (3, np.nan), (1, 0), (1, np.inf)])
def test_pixels_without_depth_are_never_kept(scene, scale, hole):
    scene.metres[200::7, ::7] = hole
    terrain = scene.mask(margin=0, scale=scale).terrain[::scale, ::scale]
    assert not terrain[scene.metres != 1000].any()
    assert terrain[HORIZON:].mean() > 0.95


def test_jumps_in_depth_get_a_margin_and_slopes_do_not(scene):
    scene.metres[HORIZON:] = np.geomspace(2500, 1000, HEIGHT - HORIZON)[:, None]
    scene.metres[300:] /= 2
    scene.paint(np.s_[300:], "ground")
    terrain = scene.mask(margin=4).terrain
    assert not terrain[297:302].any()
    assert terrain[140:290].all() and terrain[310:].all()


@pytest.mark.parametrize(("metres", "kept"), [(40_000, True), (2000, False)])
def test_margins_leave_the_middle_of_a_thin_far_range(scene, metres, kept):
    scene.metres[HORIZON : HORIZON + 7] = metres
    scene.paint(np.s_[HORIZON : HORIZON + 7], "snow")
    band = scene.mask(margin=4).terrain[HORIZON : HORIZON + 7]
    assert band.any(axis=0).all() if kept else not band.any()


def test_small_islands_go(scene):
    scene.paint(np.s_[200:], "tree")
    scene.paint(np.s_[250:256, 100:106], "ground")
    scene.paint(np.s_[250:280, 300:330], "ground")
    terrain = scene.mask(margin=0).terrain
    assert not terrain[200:, :200].any()
    assert terrain[255:275, 305:325].all()


def test_a_blurred_edge_moves_onto_the_edge_in_the_photo():
    mountain = np.tile(np.clip((np.arange(WIDTH, dtype=np.float32) - 246) / 16, 0, 1), (64, 1))

    def first_column(edge):
        rgb = np.zeros((64, WIDTH, 3), np.uint8)
        rgb[:, edge:] = 200
        settings = Settings(("mountain",), threshold=0.5, margin=0)
        mask = filters.terrain(np.stack([1 - mountain, mountain]), ("sky", "mountain"), settings, rgb, None, None)
        return mask.terrain[32].argmax()

    assert (first_column(253), first_column(256)) == (253, 256)


@pytest.mark.parametrize("size", [(1, 1), (1, 700), (3000, 2)])
def test_any_size_of_map_works(size):
    found = np.ones((1, 2, 2), np.float32)
    maps = np.zeros((*size, 3), np.uint8), np.full(size, 5000, np.float32), np.zeros(size, bool)
    terrain = filters.terrain(found, ("mountain",), Settings(("mountain",)), *maps).terrain
    assert terrain.shape == size and terrain.all()


@pytest.mark.parametrize(
    ("options", "option"),
    [
        ({"classes": ()}, "--classes"),
        ({"classes": "mountain"}, "--classes"),
        ({"classes": ("mountain", " ")}, "--classes"),
        ({"threshold": 0}, "--threshold"),
        ({"threshold": 70}, "--threshold"),
        ({"threshold": float("nan")}, "--threshold"),
        ({"margin": -1}, "--margin"),
        ({"margin": 1000}, "--margin"),
    ],
)
def test_bad_settings_name_their_option(options, option):
    with pytest.raises(PrepError, match=option):
        Settings(**{"classes": GEOPOSE} | options)


@pytest.mark.parametrize(("rival", "share", "kept"), [("object", 0.4, False), ("sky", 0.4, True), ("road", 0.7, True)])
def test_doubt_counts_by_the_harm_that_a_mistake_would_do(rival, share, kept):
    found = np.array([1 - share, share], np.float32)[:, None, None]
    settings, rgb = Settings(("ground",), threshold=0.5), np.zeros((64, 64, 3), np.uint8)
    assert (filters.terrain(found, ("ground", rival), settings, rgb, None, None).terrain == kept).all()


@pytest.mark.parametrize(("metres", "kept"), [(50, False), (5000, True)])
def test_a_slope_may_be_forest_only_at_a_distance(metres, kept):
    found, depth = np.float32([0.4, 0.6])[:, None, None], np.full((64, 64), metres, np.float32)
    mask = filters.terrain(
        found, ("ground", "tree"), Settings(("ground",)), np.zeros((64, 64, 3), np.uint8), depth, None
    )
    assert (mask.terrain == kept).all()


@pytest.mark.parametrize(("metres", "mountain", "kept"), [(3000, 0.2, True), (3000, 0.005, False), (100, 0.2, False)])
def test_ground_that_may_be_mountain_counts_as_it_only_at_a_distance(metres, mountain, kept):
    found, depth = np.float32([mountain, 1 - mountain])[:, None, None], np.full((64, 64), metres, np.float32)
    rgb = np.zeros((64, 64, 3), np.uint8)
    mask = filters.terrain(found, ("mountain", "ground"), Settings(("mountain",)), rgb, depth, None)
    assert (mask.terrain == kept).all()


@pytest.mark.parametrize(("shift", "fog", "kept"), [(0, 0, True), (7, 0, False), (None, 0, False), (0, 12, False)])
def test_a_range_taken_for_sky_is_kept_if_the_photo_shows_its_outline(scene, shift, fog, kept):
    rows, crest = np.arange(HEIGHT)[:, None], 90 + 12 * np.sin(np.arange(WIDTH) / 15)
    scene.metres[(rows >= crest) & scene.sky] = 60_000
    rgb = np.dstack([COLOURS[scene.labels]] * 3)
    if shift is not None:
        rgb[(rows >= crest + shift) & scene.sky] += 8
    rgb[108:HORIZON] += fog
    found = np.stack([scene.sky, ~scene.sky]).astype(np.float32)
    settings, sky = Settings(("mountain",)), np.isnan(scene.metres)
    mask = filters.terrain(found, ("sky", "mountain"), settings, rgb, scene.metres, sky)
    assert not mask.pose_wrong and not mask.terrain[sky].any()
    assert mask.terrain[110:120].mean() == kept
