from pathlib import Path

import numpy as np
import pytest

import prep
from prep.recipes.middlebury import PLACES
from tests.recipes.support import NAN, assert_values, pfm, picture, png, run, without, write

TOP = "MiddEval3/trainingQ/Piano"
PAIR = {
    f"{TOP}/im0.png": png(picture(2, 3)),
    f"{TOP}/disp0GT.pfm": pfm([[np.inf, 1, 3], [8, 8, 8]]),
    f"{TOP}/calib.txt": "cam0=[10 0 1; 0 10 1; 0 0 1]\ncam1=[10 0 3; 0 10 1; 0 0 1]\n"
    "doffs=2\nbaseline=300\nwidth=3\nheight=2\n",
}


def test_depth_counts_the_offset_between_the_cameras():
    sample = run("middlebury", PAIR).only
    np.testing.assert_array_equal(sample["depth"][0], np.float32([NAN, 1, 0.6]))
    np.testing.assert_array_equal(sample["disparity"][0], [NAN, 1, 3])


def test_photos_without_their_truth_are_named():
    with pytest.raises(prep.PrepError, match=r"(?s)no disparity file.*MiddEval3-GT0-Q.zip") as caught:
        prep.run("middlebury", write(without(PAIR, "pfm")), workers=0)
    assert "every folder" not in str(caught.value)


def test_twins_share_a_place():
    twins = {"MotorcycleE": "motorcycle", "PianoL": "piano", "PlaytableP": "playtable", "Playroom": "playroom"}
    assert {scene: PLACES.of(scene) for scene in twins} == twins


def test_real_pairs(build, samples):
    sample, teddy = build("middlebury", samples / "middlebury")
    assert_values(sample["disparity"], {(0, 0): 11.363926, (248, 370): 51.671875, (100, 400): 21.602051})
    assert_values(sample["depth"], {(0, 0): 4.369752, (248, 370): 2.284068, (100, 400): 3.547059})
    assert (np.isnan(sample["depth"]).sum(), sample["non_occluded"].sum()) == (7_684, 319_078)
    assert sample["intrinsics"][:2].tolist() == [[999.421, 0, 294.182], [0, 999.421, 252.932]]
    assert sample["intrinsics_right"][0, 2] == 326.96 and sample["relative_pose"][0, 3] == pytest.approx(-0.193001)
    assert np.isnan(teddy["depth"]).sum() == 3_938 and teddy["disparity"][248, 370] == 42
    assert_values(teddy["depth"], {(248, 370): 1.276596})


def test_the_page_promises_no_matches(demo_store, cli):
    assert cli("show", demo_store("middlebury")[1].location, "--html", "page.html").returncode == 0
    assert "Right photo" in (page := Path("page.html").read_text()) and "Matches" not in page
