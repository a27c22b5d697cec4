import numpy as np
import pytest
from PIL import Image

from prep.recipes._kitti.calibration import Calibration
from prep.recipes._kitti.drives import EIGEN_TEST_DRIVES
from tests.recipes.support import NAN, assert_looks_like, assert_same, encoded, picture, png, run, untidy, without

DRIVE, EIGEN, VAL = (f"2011_09_26_drive_{number:04}_sync" for number in (1, 9, 5))
COUNTS = np.uint16([[0, 256, 21733], [1, 65535, 512]])
DEPTH = f"train/{DRIVE}/proj_depth/groundtruth/image_02/0000000005.png"
CALIBRATION = """calib_time: 09-Jan-2012 13:57:47
K_02: 959 0 696 0 956 224 0 0 1
S_rect_02: 3.000000e+00 2.000000e+00
P_rect_02: 721.5 0 609.5 44.8 0 721.5 172.8 0.2 0 0 1 0.002
S_rect_03: 3.000000e+00 2.000000e+00
P_rect_03: 700 0 600 -339 0 701 170 2.1 0 0 1 0.002
"""


def frame(drive=DRIVE, split="train", camera=2, number=5):
    return {
        f"{split}/{drive}/proj_depth/groundtruth/image_0{camera}/{number:010}.png": png(COUNTS),
        f"{split}/{drive}/proj_depth/velodyne_raw/image_0{camera}/{number:010}.png": png(COUNTS // 2),
        f"2011_09_26/{drive}/image_0{camera}/data/{number:010}.png": png(picture(2, 3, camera + number)),
        "2011_09_26/calib_cam_to_cam.txt": CALIBRATION,
    }


def selected(drive):
    top, end = "depth_selection/val_selection_cropped", "0000000005_image_02"
    return {
        f"{top}/groundtruth_depth/{drive}_groundtruth_depth_{end}.png": png(COUNTS[:, 1:]),
        f"{top}/image/{drive}_image_{end}.png": png(picture(2, 2)),
        f"{top}/intrinsics/{drive}_image_{end}.txt": "721.5 0.0 596.5 0.0 721.5 149.8 0.0 0.0 1.0 \n",
    }


def test_both_cameras_with_rectified_intrinsics():
    samples = run("kitti", frame() | frame(camera=3, number=9)).samples
    left, right = samples[f"{DRIVE}/image_02/0000000005"], samples[f"{DRIVE}/image_03/0000000009"]
    np.testing.assert_array_equal(left["depth"], np.where(COUNTS > 0, COUNTS / 256 / 20000, NAN).astype(np.float32))
    np.testing.assert_array_equal(right["rgb"], picture(2, 3, 12))
    assert left["intrinsics"].tolist() == [[721.5, 0, 609.5], [0, 721.5, 172.8], [0, 0, 1]]
    assert right["intrinsics"].tolist() == [[700, 0, 600], [0, 701, 170], [0, 0, 1]]


def test_far_80_clips():
    np.testing.assert_array_equal(run("kitti", frame(), far=80).only["depth"][0], np.float32([NAN, 1 / 80, 1]))


@pytest.mark.parametrize(("protocol", "eigen"), [("eigen", "test"), ("benchmark", "train")])
def test_no_eigen_drive_is_train_by_default(protocol, eigen):
    files = frame() | frame(EIGEN) | frame(VAL, "val") | selected(VAL) | selected(EIGEN)
    outcome = run("kitti", files, protocol=protocol)
    assert len(outcome.samples) == 5
    assert {(i.scene, i.split) for i in outcome.items.values()} == {(DRIVE, "train"), (EIGEN, eigen), (VAL, "val")}


def test_the_selection_alone():
    outcome = run("kitti", selected(VAL))
    assert outcome.splits == {f"val_selection_cropped/{VAL}/image_02/0000000005": "val"}
    assert outcome.only["intrinsics"][:2, 2].tolist() == [596.5, 149.8]
    np.testing.assert_array_equal(outcome.only["rgb"], picture(2, 2))


def test_partial_downloads():
    extract = {name.replace("_sync", "_extract"): data for name, data in without(frame(), "proj_depth").items()}
    files = without(frame(), "/data/") | without(frame(number=0), "proj_depth") | extract
    assert sorted(run("kitti", files).skipped.values()) == ["no photo file", "no registered depth"]
    assert "intrinsics" not in run("kitti", without(frame(), "calib")).only


def test_jpeg_photos():
    jpeg = {f"2011_09_26/{DRIVE}/image_02/data/0000000005.jpg": encoded(picture(2, 3))}
    assert_looks_like(run("kitti", without(frame(), "/data/") | jpeg).only["rgb"], picture(2, 3))
    assert_same(run("kitti", frame()), run("kitti", frame() | jpeg))


def test_upper_case_and_untidy_calibration():
    changed = {name.upper(): untidy(data) if name.endswith("txt") else data for name, data in frame().items()}
    assert_same(run("kitti", frame()), run("kitti", changed))


def test_calibration_for_another_size_is_not_used():
    outcome = run("kitti", frame() | {"2011_09_26/calib_cam_to_cam.txt": CALIBRATION.replace("3.0", "4.0")})
    assert "intrinsics" not in outcome.only and "another size" in str(outcome.counts)


def test_damage_is_rejected_by_name():
    run("kitti", frame() | {DEPTH: png(COUNTS.astype(np.uint8))}).assert_rejected(DEPTH, "not a 16-bit")
    cut = {"2011_09_26/calib_cam_to_cam.txt": CALIBRATION[:140]}
    run("kitti", frame() | cut).assert_rejected("calib_cam_to_cam.txt", "unreadable line")


def test_real_frames(build, samples):
    store = build("kitti", samples / "kitti")
    assert store.ids == [f"{DRIVE}/image_02/{number:010}" for number in (5, 50)]
    for sample, most in zip(store, (21733, 21307), strict=True):
        with Image.open(samples / f"kitti/raw/2011_09_26/{DRIVE}/image_02/data/{sample['id'][-10:]}.png") as photo:
            np.testing.assert_array_equal(sample["rgb"], photo)
        assert np.nanmax(store.metres(sample["depth"])) == pytest.approx(most / 256, rel=1e-6)
        assert 0.18 < np.isfinite(sample["depth"]).mean() < 0.22 and np.isnan(sample["depth"][:119]).all()
        assert sample["intrinsics"][0].tolist() == [721.5377, 0, 609.5593] and sample["split"] == "train"


def test_real_eigen_list_and_another_day(samples):
    lines = (samples / "kitti/splits/eigen_test_files_with_gt.txt").read_text().splitlines()
    assert {line.split("/")[1].removesuffix("_sync") for line in lines} == EIGEN_TEST_DRIVES
    calibration = Calibration((samples / "kitti/raw/2011_09_28/calib_cam_to_cam.txt").read_bytes())
    assert calibration.size("S_rect_03") == (370, 1224) and calibration.matrix("P_rect_03", 3, 4)[0, 0] == 707.0493
