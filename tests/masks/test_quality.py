"""The shipped head on real photos. With -s, these print the figures of the model card."""

import gzip

import numpy as np
import pytest
import torch

from prep.formats import floats
from prep.geometry import resample
from prep.geometry.curves import known
from prep.masks import filters, labelled, network, quality
from prep.masks.layers import prepared
from prep.masks.predict import Predictor
from prep.masks.quantized import QuantizedPredictor
from prep.masks.settings import Settings
from tests.masks import real, weather

GEOPOSE = Settings(("mountain", "snow", "ground", "water"))
LANDSCAPE = Settings(("mountain", "snow"))
WITH_DEPTH = ("unnamed_matterhorn", "unnamed_town", "unnamed_bernese_alps")
# Model-labelled boxes: left, top, right and bottom, in percent of the frame.
INSIDE = {
    "unnamed_matterhorn": {"summit": (42, 28, 45, 38), "slopes": (50, 58, 75, 66)},
    "unnamed_town": {"hill": (88, 40, 97, 45), "pale range": (12, 38, 30, 40.5)},
    "unnamed_bernese_alps": {"far range": (45, 46, 70, 51)},
    "28488116812_f5a57ca0f6_k": {"wooded mountain": (28, 30, 50, 60)},
    "eth_ch1_2011-10-01_171312_01024": {"cliff": (48, 42, 70, 58), "meadow": (10, 88, 90, 98)},
    "eth_ch1_20663115_01024": {"valley": (5, 58, 95, 78), "snow": (5, 88, 95, 98)},
    "taschhorn02": {"face": (5, 28, 95, 58)},
    "weisshorn": {"summit": (35, 38, 55, 48), "piste": (25, 92, 50, 99)},
}
OUTSIDE = {
    "unnamed_town": {"houses and trees": (0, 52, 100, 100)},
    # The map has the field at 3 km, and it lies a few steps behind the walkers.
    "unnamed_bernese_alps": {"near trees": (8, 58, 60, 68), "walkers": (21.5, 88, 24, 92), "field": (30, 74, 80, 84)},
    "28488116812_f5a57ca0f6_k": {"house": (0, 45, 20, 100), "tree": (58, 45, 85, 85), "roofs": (82, 82, 100, 100)},
    "eth_ch1_2011-10-01_171312_01024": {"farms": (45, 77, 65, 81)},
    "taschhorn02": {"village": (54, 81, 66, 86)},
    "weisshorn": {"cloud": (55, 52, 90, 62), "skier": (40.3, 85, 41.5, 88), "fence": (72, 85, 75, 90)},
}


@pytest.fixture(scope="module")
def frames(samples, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    frames = real.converted(samples, scratch, "cyl") | real.converted(samples, scratch, "pinhole")
    return frames | real.with_skyline(samples)


@pytest.fixture(scope="module")
def found(frames, predictor):
    return {name: predictor.predict([prepared(each.rgb)], [each.sky])[0] for name, each in frames.items()}


@pytest.fixture(scope="module")
def mask(frames, found, predictor):
    def make(photo, depth=None, settings=GEOPOSE):
        depth = depth or frames[photo]
        rgb = resample.smooth(frames[photo].rgb, depth.sky.shape)
        return filters.terrain(found[photo], predictor.classes, settings, rgb, depth.metres, depth.sky)

    return make


def share(terrain, box):
    left, top, right, bottom = np.round(np.multiply(box, terrain.shape[::-1] * 2) / 100).astype(int)
    return terrain[top:bottom, left:right].mean()


def test_terrain_is_kept_and_obstacles_are_not(terrain_folder, predictor):
    assert labelled.class_names(terrain_folder) == predictor.classes
    photos = labelled.read(terrain_folder / "val", len(predictor.classes))
    found = predictor.predict([prepared(photo.rgb) for photo in photos])
    figures = quality.measure(photos, found, predictor.classes, GEOPOSE)
    print({name: round(value, 4) for name, value in figures.items()})
    assert figures["kept terrain"] >= 0.8
    assert figures["kept mountain"] >= 0.8
    assert figures["kept buildings and objects"] <= 0.01
    assert figures["kept sky"] <= 0.01
    figures = quality.measure(photos, found, predictor.classes, LANDSCAPE)
    print({name: round(value, 4) for name, value in figures.items()})
    assert figures["kept mountain"] >= 0.75 and figures["kept ground"] <= 0.2


@pytest.mark.parametrize("name", INSIDE)
def test_mountains_are_in_and_houses_and_trees_out(mask, name):
    result = mask(name)
    print(name, result.sky_agreement)
    assert not result.pose_wrong and result.sky_agreement is not None
    for what, box in INSIDE[name].items():
        assert share(result.terrain, box) > 0.85, what
    for what, box in OUTSIDE.get(name, {}).items():
        assert share(result.terrain, box) < (0.1 if what == "fence" else 0.05), what  # snow shows between its posts


@pytest.mark.parametrize("name", INSIDE)
def test_sky_is_out_without_help_from_the_depth(frames, found, predictor, name):
    frame = frames[name]
    terrain = filters.terrain(found[name], predictor.classes, GEOPOSE, frame.rgb, None, None).terrain
    # Not none: in one photo, a near slope rises well above its rendered skyline.
    assert terrain[frame.sky].mean() < 0.05


@pytest.mark.parametrize("settings", [GEOPOSE, LANDSCAPE])
@pytest.mark.parametrize(("name", "least"), [("unnamed_bernese_alps", 0.65), ("unnamed_town", 0.45)])
def test_far_ranges_survive_haze_and_margins(frames, mask, settings, name, least):
    kept = mask(name, settings=settings).terrain[frames[name].metres > 20_000].mean()
    print(name, kept)
    assert kept > least


def test_the_depth_of_another_photo_is_flagged(frames, mask):
    results = {(a, b): mask(a, frames[b]) for a in frames for b in frames if a != b}
    print(len(results), max(result.sky_agreement or 0 for result in results.values()))
    assert [pair for pair, result in results.items() if not result.pose_wrong or result.terrain.any()] == []


def test_cyl_depth_under_the_unwarped_photo_is_flagged(samples, mask):
    file = samples / "geopose3k/geoPose3K_final_publish/unnamed_bernese_alps/cyl/distance_crop.pfm.gz"
    distance = floats.pfm(gzip.decompress(file.read_bytes()))
    result = mask("unnamed_bernese_alps", real.Frame(None, known(distance), distance < 0))
    print(result.sky_agreement)
    assert result.pose_wrong and not result.terrain.any()


def test_the_crag_that_the_map_misplaces_is_dropped_and_the_far_mountains_stay(frames, mask):
    terrain = mask("unnamed_matterhorn").terrain
    crag, far = terrain[453:540, 208:281].mean(), terrain[frames["unnamed_matterhorn"].metres > 5000].mean()
    print(crag, far)
    assert crag < 0.2 and far > 0.75


@pytest.mark.parametrize("name", WITH_DEPTH)
@pytest.mark.parametrize("by", [0.01, 0.02, 0.03])
def test_a_shifted_map_leaves_little_wrong_depth(frames, mask, name, by):
    for right, down in ((1, 0), (-1, 0), (0, 1), (0, -1), (0.7, 0.7), (-0.7, 0.7)):
        moved = weather.shifted(frames[name], by * right, by * down)
        kept = mask(name, moved).terrain
        off = (np.abs(np.log(moved.metres / frames[name].metres)) > np.log(1.2)) | frames[name].sky
        print(name, by, right, down, kept.mean(), off[kept].sum() / max(kept.sum(), 1))
        assert off[kept].sum() <= 0.02 * kept.sum()
        assert by > 0.01 or kept.any()


def painted_mask(predictor, frame, thinned=True):
    [found] = predictor.predict([prepared(frame.rgb)], [frame.sky] * thinned)
    return filters.terrain(found, predictor.classes, GEOPOSE, frame.rgb, frame.metres, frame.sky).terrain


@pytest.mark.parametrize("name", WITH_DEPTH)
@pytest.mark.parametrize(
    "cloud", [(0.4, "ceiling", "grey"), *zip([0.8] * 3, weather.SHAPES, weather.STYLES, strict=True)]
)
def test_cloud_is_dropped_and_what_lies_below_it_stays(frames, mask, predictor, name, cloud):
    frame, opacity = weather.clouded(frames[name], *cloud)
    kept = painted_mask(predictor, frame)
    below, hidden = kept[mask(name).terrain & (opacity < 0.05)].mean(), kept[(opacity > 0.9) & ~frame.sky].mean()
    print(name, cloud, below, hidden)
    assert below >= 0.8 and hidden < 0.05


@pytest.mark.parametrize("name", WITH_DEPTH)
def test_haze_on_the_far_ranges_leaves_the_rest(frames, mask, predictor, name):
    frame, opacity = weather.hazy(frames[name], 0.9)
    assert painted_mask(predictor, frame)[mask(name).terrain & (opacity < 0.3)].mean() >= 0.8


def test_a_render_bears_out_no_wrong_pairing(frames, found, predictor):
    """No real render is at hand, so these are shaded from the depth."""
    for rendered in WITH_DEPTH:
        _, metres, sky = vars(frames[rendered]).values()
        slope = np.nan_to_num(np.gradient(np.log(metres), axis=1)) * metres.shape[1]
        render = np.dstack([np.where(sky, 0, 128 + 100 * np.tanh(slope)).astype(np.uint8)] * 3)
        for name, frame in frames.items():
            rgb = resample.smooth(frame.rgb, sky.shape)
            result = filters.terrain(found[name], predictor.classes, GEOPOSE, rgb, metres, sky, render)
            assert result.pose_wrong == (name != rendered), (name, rendered)


def test_the_graph_is_torchs_network_and_its_shortcuts_change_few_pixels(frames, mask, shipped):
    exact, photo = QuantizedPredictor(shipped, float32=True), prepared(frames["weisshorn"].rgb)[:210]
    expected = Predictor(shipped, "cpu", float32=True).predict([photo])
    np.testing.assert_allclose(exact.predict([photo]), expected, atol=1e-3)
    equal = [np.mean(painted_mask(exact, frame, False) == mask(name).terrain) for name, frame in frames.items()]
    print(equal)
    assert 0.995 <= np.mean(equal) < 1


def test_half_precision_gives_the_classes_of_float32(frames, shipped, monkeypatch):
    """Checkpoints and fitting use it. A processor without bfloat16 emulates it here."""
    monkeypatch.setattr(network, "fast_dtype", lambda device: torch.bfloat16)
    both = [Predictor(shipped, "cpu", float32=exact) for exact in (False, True)]
    assert {next(each.network.parameters()).dtype for each in both} == {torch.bfloat16, torch.float32}
    [half], [expected] = (each.predict([prepared(frames["weisshorn"].rgb)]) for each in both)
    assert not np.array_equal(expected, half)
    assert (expected.argmax(axis=0) == half.argmax(axis=0)).mean() > 0.98
