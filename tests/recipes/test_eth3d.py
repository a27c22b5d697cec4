import cv2
import numpy as np
import pytest

from prep.errors import PrepError
from prep.formats import colmap, images
from prep.geometry import cameras
from tests.recipes.support import NAN, assert_looks_like, assert_same, encoded, picture, run, untidy, without, write

CAMERAS = """# Camera list
0 THIN_PRISM_FISHEYE 24 16 1 1 1 1 0 0 0 0 0 0 0 0
1 THIN_PRISM_FISHEYE 24 16 30 31 12.5 8.25 0.1 0.2 0.3 0.4 0.5 0.6 0.7 0.8
"""
IMAGES = """# Image list
9 1 0 0 0 0 0 0 0 dslr_images/DSC_0002.JPG

2 0.7071068 0 0 0.7071068 1 2 3 1 dslr_images/DSC_0001.JPG
1.5 2.5 -1 3.5 4.5 7 5.5 6.5 8 7.5 8.5 9
"""
PHOTO, DEPTH = "office/images/dslr_images/DSC_0001.JPG", "office/ground_truth_depth/dslr_images/DSC_0001.JPG"
METRES = np.full((16, 24), np.inf, "<f4")
METRES[1, :5] = 2.5, 70, NAN, -np.inf, 0


def scene():
    return {
        PHOTO: encoded(picture(16, 24), orientation=6),
        DEPTH: METRES.tobytes(),
        "office/images/dslr_images_undistorted/DSC_0001.JPG": encoded(picture(16, 24, 99)),
        "office/dslr_calibration_jpg/cameras.txt": CAMERAS,
        "office/dslr_calibration_jpg/images.txt": IMAGES,
        "office/dslr_calibration_undistorted/cameras.txt": "0 PINHOLE 25 17 9 9 9 9",
    }


def test_one_photo():
    outcome = run("eth3d", scene())
    sample = outcome.only
    assert list(outcome.items) == ["office/DSC_0001"]
    assert sample["depth"][1, :2].tolist() == [2.5, 50] and np.isfinite(sample["depth"]).sum() == 2
    assert_looks_like(sample["rgb"], picture(16, 24))
    assert sample["intrinsics"].tolist() == [[30, 0, 12], [0, 31, 7.75], [0, 0, 1]]
    assert sample["distortion"].tolist() == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]
    np.testing.assert_allclose(sample["pose"], [[0, 1, 0, -2], [-1, 0, 0, 1], [0, 0, 1, -3], [0, 0, 0, 1]], atol=1e-9)


def test_archives_unpacked_apart_and_untidy_text():
    changed = {
        f"office_dslr_{'depth' if 'depth' in name else 'jpg'}/{name.replace('.JPG', '.jpg')}": (
            untidy(data) if name.endswith("txt") else data
        )
        for name, data in scene().items()
    }
    assert_same(run("eth3d", scene()), run("eth3d", changed))


def test_undistorted_photos_are_no_substitute():
    outcome = run("eth3d", without(scene(), PHOTO))
    assert outcome.skipped == {"office/DSC_0001": "no photo file"} and "dslr_jpg.7z" in outcome.notes


def test_a_camera_is_never_guessed():
    assert run("eth3d", without(scene(), "images.txt")).only.keys() == {"rgb", "depth"}
    with pytest.raises(PrepError, match=r"cameras\.txt.*PINHOLE"):
        run("eth3d", scene() | {"office/dslr_calibration_jpg/cameras.txt": "0 PINHOLE 24 16 9 9 9 9"})


@pytest.mark.parametrize("lacking", ["nothing", "calibration"])
def test_a_photo_turned_upright_does_not_scramble_the_dump(lacking):
    run("eth3d", without(scene(), lacking) | {PHOTO: encoded(picture(24, 16))}).assert_rejected(PHOTO, "turned")


def test_a_cut_dump_is_rejected():
    run("eth3d", scene() | {DEPTH: METRES.tobytes()[:-4]}).assert_rejected(DEPTH, "wrong length")


def test_shrinking_keeps_lone_measurements(build):
    depth = build("eth3d", write(scene()), max_side=3)[0]["depth"]
    assert depth.shape == (2, 3) and depth[0, 0] in (2.5, 50) and np.isfinite(depth).sum() == 1


def test_real_camera_at_full_size(samples):
    name = "dslr_calibration_jpg/cameras.txt"
    files = without(scene(), ".txt") | {f"office/{name}": (samples / "eth3d/delivery_area" / name).read_bytes()}
    files |= {PHOTO: encoded(np.zeros((4032, 6048), np.uint8)), DEPTH: bytes(97_542_144)}
    sample = run("eth3d", files).only
    np.testing.assert_allclose(sample["intrinsics"], [[3408.59, 0, 3036.4], [0, 3408.87, 2012.16], [0, 0, 1]])
    assert sample["distortion"][[0, 2, 4, 7]].tolist() == [0.209259, 7.28021e-05, -0.186234, 0.00052266]


def test_real_poses_agree_with_matches(samples):
    folder = samples / "eth3d/pipes"
    (camera,) = colmap.cameras((folder / "dslr_calibration_undistorted/cameras.txt").read_bytes()).values()
    views = colmap.views((folder / "dslr_calibration_undistorted/images.txt").read_bytes())
    assert len(views) == 14 and camera.size == (4141, 6220)
    features, motions = [], []
    for name in ("dslr_images_undistorted/DSC_0634.JPG", "dslr_images_undistorted/DSC_0635.JPG"):
        photo = images.rgb((folder / "images" / name).read_bytes())
        features.append(cv2.SIFT_create(1500).detectAndCompute(photo, None))
        motions.append(cameras.pose(cameras.from_quaternion(views[name].quaternion), views[name].translation))
    matches = [
        a for a, b in cv2.BFMatcher().knnMatch(features[0][1], features[1][1], 2) if a.distance < 0.7 * b.distance
    ]
    left = np.array([(*features[0][0][match.queryIdx].pt, 1) for match in matches])
    right = np.array([(*features[1][0][match.trainIdx].pt, 1) for match in matches])
    motion = motions[1] @ cameras.inverted(motions[0])
    rays = np.linalg.inv(cameras.rescaled(cameras.intrinsics(*camera.pinhole), camera.size, photo.shape[:2]))
    lines = np.cross(motion[:3, 3], left @ rays.T @ motion[:3, :3].T) @ rays
    assert np.median(np.abs((lines * right).sum(axis=1)) / np.hypot(*lines.T[:2])) < 0.6


def test_a_store_from_before_undistort_stays_until_that_is_given(demo_raw, build):
    store = build("eth3d", raw := demo_raw("eth3d", scenes=1, frames=1, size=(32, 48)))
    assert store.attributes.options["undistort"] is None
    with pytest.raises(PrepError, match="change --undistort from False to True"):
        build("eth3d", raw, store.location, undistort=True)
    [sample] = build("eth3d", raw, store.location, undistort=True, overwrite=True)
    assert "distortion" not in sample and sample["depth"].shape == sample["rgb"].shape[:2]
