import cv2
import numpy as np
import pytest

from prep.errors import PrepError
from prep.geometry import epipolar
from tests.geometry.rigs import LANDMARKS, LEFT, RIG, RIGHT, SIZE, assert_spots_at, motion, points, seen, spots
from tests.recipes.support import assert_same, listed, picture, png, run, scanned, untidy, without, write

DAY, RECTIFIED = "2011_09_26", (6, 10)
DRIVE = f"{DAY}_drive_0001"
LENSES = [-0.37, 0.2, 0.004, -0.007, -0.06], [-0.25, 0.1, -0.006, 0.003, 0.02]
EXACT = seen(RIG.fields(), LANDMARKS)


def calibration(shifts=(0, -50, 6, -34)):
    """The colour cameras are `RIG`, away from camera 0. Rectified, f is 100, and they are 0.4 m apart."""
    second = motion([0.05, 0.01, -0.02], [0.06, 0.01, 0.02])
    places = [np.eye(4), motion([0, 0, 0], [-0.5, 0, 0]), second, RIG.relative_pose @ second]
    lines = ["calib_time: 09-Jan-2012 13:57:47"]
    for camera, (place, shift) in enumerate(zip(places, shifts, strict=True)):
        entries = {
            "S": SIZE[::-1],
            "K": (LEFT, RIGHT)[camera % 2],
            "D": LENSES[camera % 2],
            "R": place[:3, :3],
            "T": place[:3, 3],
            "S_rect": RECTIFIED[::-1],
            "P_rect": [[100, 0, 4, shift], [0, 100, 3, 0], [0, 0, 1, 0]],
        }
        lines += [f"{key}_0{camera}: " + " ".join(f"{v:e}" for v in np.ravel(value)) for key, value in entries.items()]
    return "\n".join(lines) + "\n"


def photo(camera, kind="sync", drive=DRIVE, frame=7):
    return f"{DAY}/{drive}_{kind}/image_0{camera}/data/{frame:010}.png"


CALIBRATION = {f"{DAY}/calib_cam_to_cam.txt": calibration()}
SYNC = CALIBRATION | {
    photo(camera): png(picture(*RECTIFIED, camera) if camera > 1 else picture(*RECTIFIED)[..., camera])
    for camera in range(4)
}
DISPARITY = np.zeros(RECTIFIED, np.uint16)
DISPARITY[1, 2], DISPARITY[4, 9] = 8 * 256, 128
STEREO_2015 = {
    **{f"flow/training/image_{c}/000003_{t}.png": png(picture(*RECTIFIED, c)) for c in (2, 3) for t in (10, 11)},
    **{f"flow/testing/image_{c}/000003_10.png": png(picture(*RECTIFIED, 9)) for c in (2, 3)},
    "flow/training/disp_occ_0/000003_10.png": png(DISPARITY),
    "flow/training/disp_occ_1/000003_10.png": png(DISPARITY + 1),
    "calib/training/calib_cam_to_cam/000003.txt": calibration(),
    "calib/testing/calib_cam_to_cam/000003.txt": calibration((0, 0, 0, -70)),
}


def extract():
    files = dict(CALIBRATION)
    for camera, k, lens, place in zip((2, 3), (LEFT, RIGHT), LENSES, (np.eye(4), RIG.relative_pose), strict=True):
        centres = cv2.projectPoints(LANDMARKS, cv2.Rodrigues(place[:3, :3])[0], place[:3, 3], k, np.array(lens))[0]
        files[photo(camera, "extract")] = png(spots(centres[:, 0]))
    return files


def test_rectified_colour_pair():
    outcome = run("kitti-stereo", SYNC)
    sample = outcome.samples[f"{DRIVE}_sync/0000000007"]
    np.testing.assert_array_equal(sample["rgb"], picture(*RECTIFIED, 2))
    np.testing.assert_array_equal(sample["rgb_right"], picture(*RECTIFIED, 3))
    assert sample["intrinsics"].tolist() == sample["intrinsics_right"].tolist() == [[100, 0, 4], [0, 100, 3], [0, 0, 1]]
    np.testing.assert_allclose(sample["relative_pose"], motion([0, 0, 0], [-0.4, 0, 0]))
    np.testing.assert_allclose(sample["fundamental"] * 2**0.5, [[0, 0, 0], [0, 0, 1], [0, -1, 0]], atol=1e-12)
    assert "depth" not in sample
    assert_same(outcome, run("kitti-stereo", SYNC | {name: untidy(text) for name, text in CALIBRATION.items()}))


def test_grey_cameras():
    sample = run("kitti-stereo", SYNC | STEREO_2015, cameras="grey", keypoints=0).only
    np.testing.assert_array_equal(sample["rgb"], picture(*RECTIFIED)[..., [0, 0, 0]])
    np.testing.assert_array_equal(sample["rgb_right"], picture(*RECTIFIED)[..., [1, 1, 1]])
    assert sample["relative_pose"][0, 3] == pytest.approx(-0.5)
    assert "matches" not in sample


def test_each_unrectified_photo_is_undistorted_with_its_own_camera():
    sample = run("kitti-stereo", extract()).only
    assert_spots_at(sample["rgb"], EXACT[:, :2])
    assert_spots_at(sample["rgb_right"], EXACT[:, 2:])
    np.testing.assert_allclose(seen(sample, LANDMARKS), EXACT, atol=1e-3)
    assert epipolar.distances(sample["fundamental"], EXACT).max() < 1e-3


def test_max_side_keeps_f_true_on_the_stored_pixels(build):
    sample = build("kitti-stereo", write(extract()), max_side=143)[0]
    expected = (EXACT + 0.5) * ([143 / 200, 86 / 120] * 2) - 0.5
    assert sample["rgb"].shape == sample["rgb_right"].shape == (86, 143, 3)
    assert_spots_at(sample["rgb"], expected[:, :2])
    assert_spots_at(sample["rgb_right"], expected[:, 2:])
    np.testing.assert_allclose(seen(sample, LANDMARKS), expected, atol=1e-3)
    assert epipolar.distances(sample["fundamental"], expected).max() < 1e-3


def test_stereo_2015_gives_depth_for_the_first_moment_only():
    outcome = run("kitti-stereo", STEREO_2015)
    assert outcome.splits == {"training/000003_10": "val", "training/000003_11": "val", "testing/000003_10": "test"}
    expected = np.full(RECTIFIED, np.nan)
    expected[1, 2], expected[4, 9] = 100 * 0.4 / 8, 100 * 0.4 / 0.5
    np.testing.assert_allclose(outcome.samples["training/000003_10"]["depth"], expected)
    assert [id for id, sample in outcome.samples.items() if "depth" in sample] == ["training/000003_10"]
    assert outcome.samples["testing/000003_10"]["relative_pose"][0, 3] == pytest.approx(-0.7)
    assert not outcome.notes


def test_both_forms_of_a_drive_share_a_split_and_only_eigen_drives_are_test():
    drives = [f"{DAY}_drive_{number:04}" for number in range(1, 60)]
    names = [photo(camera, kind, drive) for camera in (2, 3) for kind in ("sync", "extract") for drive in drives]
    items = scanned("kitti-stereo", listed([*names, *CALIBRATION]))
    splits = {drive: {item.split for item in items if item.id.startswith(drive)} for drive in drives}
    assert len(items) == 2 * len(drives) == 2 * len({item.scene for item in items})
    assert {tuple(split) for split in splits.values()} == {("train",), ("val",), ("test",)}
    held_out = [int(drive[-4:]) for drive in drives if splits[drive] == {"test"}]
    assert held_out == [2, 9, 13, 20, 23, 27, 29, 36, 46, 48, 52, 56, 59]


def test_photos_are_joined_by_name():
    outcome = run("kitti-stereo", SYNC | {photo(2, frame=3): SYNC[photo(0)], photo(3, frame=9): SYNC[photo(0)]})
    assert sorted(outcome.skipped.values()) == ["no left photo file", "no right photo file"]
    np.testing.assert_array_equal(outcome.only["rgb"], picture(*RECTIFIED, 2))


def test_nothing_is_guessed_without_calibration():
    outcome = run("kitti-stereo", without(SYNC | extract() | STEREO_2015, "calib"), keypoints=0)
    assert outcome.skipped == {f"{DRIVE}_extract/0000000007": "no calibration to undistort it with"}
    assert {name for sample in outcome.samples.values() for name in sample} == {"rgb", "rgb_right"}
    assert f"{DAY}_calib.zip" in outcome.notes and "data_scene_flow_calib.zip" in outcome.notes


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({photo(camera): png(picture(3, 5)) for camera in (2, 3)}, "size that was calibrated"),
        (dict.fromkeys(CALIBRATION, calibration((0, 0, -34, 6))), "to the right of"),
        (dict.fromkeys(CALIBRATION, calibration().replace("P_rect_03", "Q")), "lacks an entry"),
    ],
)
def test_a_calibration_that_does_not_fit_is_rejected(change, reason):
    run("kitti-stereo", SYNC | change).assert_rejected("calib_cam_to_cam.txt", reason)


def test_eight_bit_disparity_is_rejected():
    name = "flow/training/disp_occ_0/000003_10.png"
    run("kitti-stereo", STEREO_2015 | {name: png(DISPARITY.astype(np.uint8))}).assert_rejected(name[5:], "16-bit")


@pytest.mark.parametrize(("option", "value"), [("ratio", 0), ("ratio", 1.5), ("keypoints", -1), ("keypoints", 10**5)])
def test_impossible_options(option, value):
    with pytest.raises(PrepError, match=f"--{option} must"):
        run("kitti-stereo", SYNC, **{option: value})


def test_real_matches_lie_on_their_lines(samples):
    pairs = run("kitti-stereo", samples / "kitti-stereo").samples
    assert len(pairs) == 6
    for sample in pairs.values():
        assert len(sample["matches"]) >= 200
        assert np.median(epipolar.distances(sample["fundamental"], sample["matches"])) <= 0.3
        assert epipolar.distances(sample["fundamental"], seen(sample, points())).max() < 1e-3


def test_real_grey_pair(build, samples):
    [pair] = build("kitti-stereo", samples / "kitti-grey", cameras="grey")
    assert pair["relative_pose"][0, 3] == pytest.approx(-0.537151, abs=1e-6)
    assert len(pair["matches"]) > 200 and np.median(np.abs(pair["matches"][:, 1] - pair["matches"][:, 3])) < 0.6
