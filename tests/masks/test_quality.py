"""The shipped head on real photos. With -s, these print the figures of the model card."""

import gzip

import numpy as np
import pytest
import torch

from prep.formats import floats
from prep.geometry import resample
from prep.geometry.curves import known
from prep.masks import filters, labelled, network, quality
from prep.masks.predict import Predictor
from prep.masks.settings import Settings
from tests.masks import real

GEOPOSE = Settings(("mountain", "snow", "ground", "water"))
# Model-labelled boxes: left, top, right and bottom, in percent of the frame.
INSIDE = {
    "unnamed_matterhorn": {"summit": (42, 28, 45, 38), "slopes": (50, 58, 75, 66), "pasture": (45, 84, 60, 90)},
    "unnamed_town": {"hill": (88, 40, 97, 45), "pale range": (12, 38, 30, 40.5)},
    "unnamed_bernese_alps": {"far range": (45, 46, 70, 51), "field": (30, 74, 80, 84)},
    "28488116812_f5a57ca0f6_k": {"wooded mountain": (28, 30, 50, 60)},
    "eth_ch1_2011-10-01_171312_01024": {"cliff": (48, 42, 70, 58), "meadow": (10, 88, 90, 98)},
    "eth_ch1_20663115_01024": {"valley": (5, 58, 95, 78), "snow": (5, 88, 95, 98)},
    "taschhorn02": {"face": (5, 28, 95, 58)},
    "weisshorn": {"summit": (35, 38, 55, 48), "piste": (25, 92, 50, 99)},
}
OUTSIDE = {
    "unnamed_town": {"houses and trees": (0, 52, 100, 100)},
    "unnamed_bernese_alps": {"near trees": (8, 58, 60, 68), "walkers": (21.5, 88, 24, 92)},
    "28488116812_f5a57ca0f6_k": {"house": (0, 45, 20, 100), "tree": (58, 45, 85, 85), "roofs": (82, 82, 100, 100)},
    "eth_ch1_2011-10-01_171312_01024": {"farms": (45, 77, 65, 81)},
    "taschhorn02": {"village": (54, 81, 66, 86)},
    "weisshorn": {"cloud": (55, 52, 90, 62), "skier": (39.5, 85, 41.5, 88), "fence": (72, 85, 75, 90)},
}


@pytest.fixture(scope="module")
def frames(samples, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    frames = real.converted(samples, scratch, "cyl") | real.converted(samples, scratch, "pinhole")
    return frames | real.with_skyline(samples)


@pytest.fixture(scope="module")
def found(frames, predictor):
    return dict(zip(frames, predictor.predict([predictor.prepare(each.rgb) for each in frames.values()]), strict=True))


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
    found = predictor.predict([predictor.prepare(photo.rgb) for photo in photos])
    figures = quality.measure(photos, found, predictor.classes, GEOPOSE)
    print({name: round(value, 4) for name, value in figures.items()})
    assert figures["kept terrain"] >= 0.8
    assert figures["kept mountain"] >= 0.8
    assert figures["kept buildings and objects"] <= 0.01
    assert figures["kept sky"] <= 0.01


@pytest.mark.parametrize("name", INSIDE)
def test_mountains_are_in_and_houses_and_trees_out(mask, name):
    result = mask(name)
    print(name, result.sky_agreement)
    assert not result.pose_wrong and result.sky_agreement is not None
    for what, box in INSIDE[name].items():
        assert share(result.terrain, box) > 0.85, what
    for what, box in OUTSIDE.get(name, {}).items():
        assert share(result.terrain, box) < 0.05, what


@pytest.mark.parametrize("name", INSIDE)
def test_sky_is_out_without_help_from_the_depth(frames, found, predictor, name):
    frame = frames[name]
    terrain = filters.terrain(found[name], predictor.classes, GEOPOSE, frame.rgb, None, None).terrain
    # Not none: in one photo, a near slope rises well above its rendered skyline.
    assert terrain[frame.sky].mean() < 0.05


@pytest.mark.parametrize("settings", [GEOPOSE, Settings(("mountain", "snow"))])
@pytest.mark.parametrize(("name", "least"), [("unnamed_bernese_alps", 0.7), ("unnamed_town", 0.5)])
def test_far_ranges_survive_haze_and_margins(frames, mask, settings, name, least):
    kept = mask(name, settings=settings).terrain[frames[name].metres > 20_000].mean()
    print(name, kept)
    assert kept > least


def test_the_depth_of_another_photo_is_flagged(frames, mask):
    results = {(a, b): mask(a, frames[b]) for a in frames for b in frames if a != b}
    print(len(results), max(result.sky_agreement for result in results.values()))
    assert [pair for pair, result in results.items() if not result.pose_wrong or result.terrain.any()] == []


def test_cyl_depth_under_the_unwarped_photo_is_flagged(samples, mask):
    file = samples / "geopose3k/geoPose3K_final_publish/unnamed_bernese_alps/cyl/distance_crop.pfm.gz"
    distance = floats.pfm(gzip.decompress(file.read_bytes()))
    result = mask("unnamed_bernese_alps", real.Frame(None, known(distance), distance < 0))
    print(result.sky_agreement)
    assert result.pose_wrong and not result.terrain.any()


def test_half_precision_gives_the_classes_of_float32(frames, found, predictor, shipped, monkeypatch):
    """A processor without bfloat16 emulates it here, as its own predictions are the float32 ones."""
    monkeypatch.setattr(network, "fast_dtype", lambda device: torch.bfloat16)
    other = Predictor(shipped, "cpu", float32=predictor.dtype != torch.float32)
    assert {next(each.network.parameters()).dtype for each in (predictor, other)} == {torch.bfloat16, torch.float32}
    [expected] = other.predict([other.prepare(frames["weisshorn"].rgb)])
    assert not np.array_equal(expected, found["weisshorn"])
    assert (expected.argmax(axis=0) == found["weisshorn"].argmax(axis=0)).mean() > 0.98
