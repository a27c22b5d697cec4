import numpy as np
import pytest

from prep.recipes.tartanair import PLACES
from tests.recipes.support import NAN, assert_pose, assert_values, npy, picture, png, run

METRES = np.float32([[1, 999, 10_000], [2, 3, 150]])


def trajectory(top="oldtown/oldtown/Hard/P003"):
    return {
        f"{top}/image_left/000001_left.png": png(picture(2, 3)),
        f"{top}/depth_left/000001_left_depth.npy": npy(METRES),
        f"{top}/pose_left.txt": "9 9 9 0 0 0 1\n1 2 3 0 0 0 1\n",
    }


def test_sky_has_no_depth_and_the_pose_is_that_of_the_frames_line():
    flow = {"oldtown/Hard/P003/flow/000001_000002_flow.npy": npy(np.dstack([METRES, -METRES]))}
    sample = run("tartanair", trajectory() | flow).samples["oldtown/Hard/P003/000001"]
    np.testing.assert_array_equal(sample["depth"], [[1, 999, NAN], [2, 3, 150]])
    assert sample["sky"].tolist() == [[False, False, True], [False] * 3] and sample["flow"][1, 0].tolist() == [2, -2]
    assert_pose(sample["pose"], [[0, 0, 1, 1], [1, 0, 0, 2], [0, 1, 0, 3]])


def test_the_dome_of_amusement_is_never_stored_as_depth():
    files = trajectory(top := "amusement/Easy/P001")
    assert "seg_left.zip" in str(run("tartanair", files).skipped)
    labels = {f"{top}/seg_left/000001_left_seg.npy": npy(np.uint8([[0, 0, 0], [0, 0, 182]]))}
    sample = run("tartanair", files | labels).only
    assert np.isnan(sample["depth"][1, 2]) and "sky" not in sample


@pytest.mark.parametrize(
    "names",
    [
        "abandonedfactory abandonedfactory_night AbandonedFactory AbandonedFactory2",
        "seasonsforest seasonsforest_winter SeasonalForestSummerNight SeasonalForestAutumn",
        "oldtown OldTownFall OldTownNight",
        "office office2 Office",
        "neighborhood ModularNeighborhood ModularNeighborhoodIntExt",
        "westerndesert WesternDesertTown",
        "ArchVizTinyHouseDay ArchVizTinyHouseNight",
    ],
)
def test_an_environment_is_one_place_in_all_its_forms(names):
    places = {PLACES.of(f"{name}/Easy/P000") for name in names.split()}
    assert len(places) == 1 and PLACES.of("RetroOffice/Data_easy/P000") not in places


def test_real_frames_of_version_1(build, samples):
    sample = build("tartanair", samples / "tartanair")["hospital/Easy/P000/000000"]
    expected = {(0, 0): 0.163818, (240, 320): 0.371826, (400, 100): 0.275635, (479, 639): 2.228516}
    assert_values(sample["depth"], expected, 3e-6)
    assert sample["intrinsics"][:2].tolist() == [[320, 0, 319.5], [0, 320, 239.5]] and not sample["sky"].any()
    assert_pose(
        sample["pose"],
        [
            [0.616536, 0.360591, -0.699898, -12.840269],
            [-0.787226, 0.296498, -0.540707, 13.279059],
            [0.012544, 0.884344, 0.466668, -8.343177],
        ],
    )


def test_real_frames_of_version_2(build, samples):
    sample = build("tartanair", samples / "tartanair-v2")["AbandonedSchool/Data_easy/P000/000000"]
    assert_values(sample["depth"], {(320, 320): 1.900391, (500, 100): 1.520508, (639, 639): 1.009766, (0, 0): NAN})
    assert sample["sky"].sum() == 180_119 and np.nanmax(sample["depth"]) == 117.5
    assert sample["flow"][320, 320].tolist() == [-12.34375, 4.375] and sample["relative_pose"][0, 3] == -0.25
    rows = [[0.587950, 0, -0.808897, -27.157480], [-0.808897, 0, -0.587950, -4.028789], [0, 1, 0, -4.507146]]
    assert_pose(sample["pose"], rows)
