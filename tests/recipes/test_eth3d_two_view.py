import cv2
import numpy as np
import pytest

from prep.geometry import epipolar
from prep.recipe import split_by_scene
from tests.recipes.support import NAN, assert_same, pfm, picture, png, run, untidy, without

CALIBRATION = """cam0=[500 0 1.5; 0 500 1; 0 0 1]
cam1=[500 0 1.5; 0 500 1; 0 0 1]
doffs=0
baseline=60
width=3
height=2
"""
CALIB = "two_view_training/storage_room_2_1l/calib.txt"
PAIR = {
    CALIB: CALIBRATION,
    "two_view_training/storage_room_2_1l/im0.png": png(picture(2, 3)),
    "two_view_training/storage_room_2_1l/im1.png": png(picture(2, 3, 1)),
    "two_view_training/storage_room_2_1l/images.txt": "1 1 0 0 0 0.94 2 3 0 im1.png\n\n0 1 0 0 0 1 2 3 0 im0.png\n\n",
    "two_view_training_gt/storage_room_2_1l/disp0GT.pfm": pfm([[10, np.inf, 0.1], [15, 3, 0]]),
}


def test_a_pair_laid_out_by_hand():
    outcome = run("eth3d", PAIR)
    sample, item = outcome.only, outcome.items["storage_room_2_1l/im0"]
    assert (item.scene, item.split) == ("storage_room_2", split_by_scene("storage_room_2"))
    np.testing.assert_allclose(sample["depth"], [[3, NAN, 50], [2, 10, NAN]])
    np.testing.assert_array_equal(sample["rgb"], picture(2, 3))
    np.testing.assert_array_equal(sample["rgb_right"], picture(2, 3, 1))
    assert sample["intrinsics"].tolist() == [[500, 0, 1], [0, 500, 0.5], [0, 0, 1]]
    assert sample["relative_pose"][:3, 3].tolist() == [-0.06, 0, 0]
    assert sample["pose"][:3, 3].tolist() == [-1, -2, -3]
    assert "distortion" not in sample
    assert_same(outcome, run("eth3d", PAIR | {CALIB: untidy(CALIBRATION)}))


def test_principal_points_that_differ_add_to_the_disparity():
    shifted = CALIBRATION.replace("cam1=[500 0 1.5", "cam1=[500 0 6.5").replace("doffs=0", "doffs=5")
    assert run("eth3d", PAIR | {CALIB: shifted}).only["depth"][1, 0] == 500 * 0.06 / (15 + 5)


def test_missing_files():
    assert list(run("eth3d", without(PAIR, "disp0GT")).skipped.values()) == ["no depth file"]
    assert list(run("eth3d", without(PAIR, "calib")).skipped.values()) == ["no calib.txt to turn disparity into depth"]
    assert run("eth3d", without(without(PAIR, "im1"), "images")).only.keys() == {"rgb", "depth", "intrinsics"}


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("width=3", "width=6", "size that was calibrated"),
        ("baseline", "base", "lacks an entry"),
        ("baseline=60", "baseline=0", "to the right of"),
        ("doffs=0", "doffs=4", "doffs"),
        ("; 0 0 1]", "]", "unreadable line"),
    ],
)
def test_a_bad_calibration_is_rejected(old, new, reason):
    run("eth3d", PAIR | {CALIB: CALIBRATION.replace(old, new)}).assert_rejected("calib.txt", reason)


def test_real_depth_agrees_with_triangulated_matches(samples, build):
    store = build("eth3d", samples / "eth3d/two_view")
    assert store.ids == ["delivery_area_2l/im0", "playground_1l/im0"]
    for sample in store:
        # The cameras come from the COLMAP model here, which the recipe's depth does not use.
        folder = samples / "eth3d/two_view" / sample["id"].removesuffix("/im0")
        fx, fy, cx, cy = np.loadtxt(folder / "cameras.txt", usecols=range(4, 8))
        first, second = np.loadtxt(folder / "images.txt", usecols=range(5, 8))
        k = np.array([[fx, 0, cx - 0.5], [0, fy, cy - 0.5], [0, 0, 1]])
        matches = sample["matches"][epipolar.distances(sample["fundamental"], sample["matches"]) < 1].astype(float)
        cameras = k @ np.eye(3, 4), k @ np.c_[np.eye(3), second - first]
        _, _, z, w = cv2.triangulatePoints(*cameras, matches[:, :2].T, matches[:, 2:].T)
        x, y = np.rint(matches[:, :2]).astype(int).T
        depth = store.metres(sample["depth"])[y, x]
        ratios, pixels = z / w / depth, fx * (first - second)[0] * np.abs(w / z - 1 / depth)
        # Disparities are only a few pixels, so SIFT's fifth of a pixel is several per cent of a depth.
        assert np.isfinite(depth).sum() > 50 and np.nanmedian(pixels) < 0.3
        assert np.nanmedian(ratios) == pytest.approx(1, abs=0.03)
