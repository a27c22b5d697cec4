"""What the pictures and their labels say, for samples that are larger than a picture."""

import numpy as np
import pyarrow as pa
import pytest

from prep import fields
from prep.fields import Field
from prep.geometry.curves import Curve, Depth
from prep.kinds.drawing import MARK, PALETTE, SKY
from prep.manifest.record import Manifest
from prep.report import changed, histogram, suspects
from prep.report.pictures import Pictures
from tests.evaluation.support import METRES, store_of

SIZE = (300, 1200)
RAMP = np.linspace(2, 8, SIZE[1], dtype=np.float32) * np.ones(SIZE, np.float32)


@pytest.fixture
def sample(build):
    def sample(meaning=METRES, types=(), **arrays):
        arrays = {"rgb": np.full((*SIZE, 3), 90), "depth": RAMP} | arrays
        return Pictures(store_of(build, {"a": arrays}, meaning, tile=SIZE, types=types), "a")

    return sample


def with_pixel(values, value):
    values = values.copy()
    values[101, 701] = value
    return values


def painted(panel, colour=MARK):
    return (panel.image == colour).all(axis=2)


def test_the_colour_bar_matches_the_picture(sample):
    depth = next(sample().panels("depth", 1200))
    assert (depth.ticks[0], depth.ticks[2], depth.ticks[-1]) == ("2 m", "4 m", "8 m") and not depth.key
    assert np.abs(depth.image[0, [0, 400, -1]].astype(int) - PALETTE[[0, 127, -1]]).max() < 5


def test_a_wild_pixel_shows_and_leaves_the_bar_to_the_others(sample):
    depth = next(sample(depth=with_pixel(RAMP, 950)).panels("depth"))
    assert depth.ticks[-1] == "8 m" and depth.key == [(MARK, "1 pixel far beyond the bar, at 950 m")]
    assert np.argwhere(painted(depth)).mean(axis=0) == pytest.approx(np.array([101, 701]) * 560 / 1200, abs=1.5)
    assert painted(depth).sum() > 30


def test_a_milder_spike_shows_in_the_labels_and_among_the_edges(sample):
    depth, edges = sample(depth=with_pixel(RAMP, 20)).panels("depth")
    assert depth.ticks[-1] == "20 m" and painted(edges)[45:50, 325:330].sum() == painted(edges).sum() > 0


def test_an_edge_is_drawn_on_the_near_side_of_a_sensors_shadow(sample):
    step = np.where(np.arange(1200) < 600, 2, np.where(np.arange(1200) < 604, np.nan, 5)) * np.ones(SIZE)
    _, edges = sample(depth=step).panels("depth", 1200)
    assert set(np.nonzero(painted(edges))[1]) == {599}


def test_lengths_in_pixels_are_those_of_the_full_sample(sample):
    found = sample(disparity=RAMP * 10, flow=np.full((*SIZE, 2), [30, 40]))
    assert next(found.panels("disparity")).ticks[-1] == "80" and "50 pixels" in next(found.panels("flow")).note


def test_sky_and_dropped_ground_differ_and_any_map_can_be_drawn(sample):
    rows = np.arange(300)[:, None] * np.ones(SIZE)
    types = [Field("features", "float32", ("y", "x", 5))]
    found = sample(types=types, sky=rows < 100, terrain=rows >= 200, features=np.dstack([rows] * 5))
    [mask] = found.panels("terrain", 1200)
    top, middle, bottom = map(tuple, mask.image[[0, 150, 250], 0].tolist())
    assert top == SKY and bottom == (90, 90, 90) and middle[0] > 2 * middle[1] and "33.3%" in mask.note
    assert "from 0 to 299" in next(found.panels("features")).note and list(found.panels("sky"))
    assert "Sky mask" not in {panel.title for panel in found.gallery()}


@pytest.mark.parametrize("curve", [Curve(), Curve("log", 0, 5000), Curve("linear", 0, 70), Curve("zbuffer", 0.1, 900)])
def test_one_changed_pixel_is_found_whatever_the_curves(sample, curve):
    before, after = sample(Depth(Curve("linear", 0, 100))), sample(Depth(curve), depth=with_pixel(RAMP, 5.6))
    panel = changed.panel(before, after, "depth")
    assert panel.key == [(MARK, "1 pixel of 360,000")] and "x 701, y 101, from 5.50" in panel.note
    assert painted(panel).sum() > 30 and changed.panel(before, after, "rgb").note == "The numbers are equal."


def test_the_histogram_spans_pixels_that_its_grid_has_missed(sample):
    store = sample(depth=with_pixel(RAMP, 950), types=[fields.DEPTH]).store
    chart = histogram.chart(Manifest.in_store(store.folder).summary)
    assert (chart.bars[0].label, chart.end, chart.bars[-1].title) == ("2 m", "1 km", "700 m to 1 km: a few pixels")


def test_only_faults_are_warnings():
    table = {
        "id": ["fine", "sky", "holes", "clipped", "askew", "empty"],
        "depth_pixels": [100] * 6,
        "sky_pixels": [None, 60, None, None, None, None],
        "valid_pixels": [100, 40, 10, 100, 100, 0],
        "clipped_pixels": [0, 0, 0, 30, 0, None],
        "sky_agreement": [1.0, None, None, 0.9, 0.2, None],
    }
    warned = suspects.warnings(pa.table(table), [])
    chosen = suspects.samples_to_show(pa.table(table), list(warned), 2, 6)
    assert list(warned) == ["empty"] and list(chosen) == ["empty", "holes", "clipped", "askew", "fine", "sky"]
    assert "10.0%" in chosen["holes"][0] and not chosen["sky"]


def test_lost_depth_is_told_beside_the_largest_move(sample):
    after = with_pixel(RAMP, np.nan)
    after[0, 0] = 2.5
    note = changed.panel(sample(), sample(depth=after), "depth").note
    assert note == "1 pixel lost depth. The largest other change is at x 0, y 0, from 2 m to 2.5 m."
    assert not next(sample(depth=RAMP * np.nan).panels("depth")).ticks
