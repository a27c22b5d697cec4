import cv2
import numpy as np
import pytest

from prep.geometry import axes, cameras
from prep.geometry.lens import Lens

K = cameras.intrinsics(517.3, 516.5, 318.6, 255.3)
KINECT = np.array([0.2624, -0.9531, -0.0054, 0.0026, 1.1633])
FISHEYE = np.array([0.209259, 0.201554, 7.28021e-05, -0.000171, -0.186234, 0.428355, 0.000412, 0.00052266])
RAYS = np.random.default_rng(0).uniform(-1, 1, (200, 2)) * [0.6, 0.45]


@pytest.mark.parametrize("distortion", [KINECT, np.linspace(-0.02, 0.03, 12)])
def test_pixels_are_opencvs(distortion):
    expected = cv2.projectPoints(np.c_[RAYS, np.ones(200)], np.zeros(3), np.zeros(3), K, distortion)[0][:, 0]
    np.testing.assert_allclose(Lens.of(K, "opencv", distortion).pixels(RAYS), expected, atol=1e-6)


def test_the_fisheye_is_equidistant_before_its_polynomial():
    x = Lens.of(np.eye(3), "thin_prism_fisheye", np.array([0.1, 0, 0, 0, 0, 0.5, 0, 0])).pixels(np.array([[1.0, 0]]))
    angle = np.pi / 4
    assert x[0, 0] == pytest.approx(angle + 0.1 * angle**3 + 0.5 * angle**9)


@pytest.mark.parametrize(("model", "distortion"), [(None, None), ("opencv", KINECT), ("thin_prism_fisheye", FISHEYE)])
def test_rays_undo_pixels(model, distortion):
    lens = Lens.of(K, model, distortion)
    np.testing.assert_allclose(lens.rays(lens.pixels(RAYS)), RAYS, atol=3e-4)


def test_an_unknown_model_gives_no_lens():
    assert Lens.of(K, None, KINECT) is None and Lens.of(K, None, KINECT * 0).distortion is None


def test_all_axes_are_spelt_and_keep_a_pose_rigid():
    pose = cameras.pose(cameras.from_quaternion([0.5, 0.1, 0.5, 0.7]), [1, 2, 3])
    assert len(set(map(axes.spelt, axes.every()))) == 48 and axes.spelt(axes.every()[0]) == "opencv"
    for change in axes.every():
        np.testing.assert_array_equal(axes.matrix(axes.spelt(change)), change)
        np.testing.assert_allclose(axes.reposed(cameras.rigid(axes.reposed(pose, change)), change.T), pose)
    np.testing.assert_array_equal(axes.reposed(pose, axes.matrix("ned"))[:3, :3], pose[:3, [1, 2, 0]])
