from unittest import mock

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from prep import fields
from prep.errors import PrepError
from prep.geometry import cameras, epipolar
from prep.geometry.matching import sift_matches
from prep.geometry.stereo import Rig, depth_from_disparity, disparity_from_depth
from prep.geometry.undistort import undistorted
from prep.kinds import Frame
from prep.recipes._kitti.calibration import Calibration, rectified_rig, unrectified_rig
from tests.geometry.rigs import LEFT, RIG, RIGHT, SIZE, points, project, seen

F = RIG.fields()["fundamental"]
MATCHES = seen(RIG.fields(), points())
REFERENCE = {
    ("00", "01"): [
        [1.744315e-8, -2.484545e-6, -3.468681e-4],
        [-7.803906e-7, -9.109169e-7, -0.1035905],
        [-8.574450e-4, 0.1070298, 1],
    ],
    ("02", "03"): [
        [5.294329e-9, -6.734163e-7, -3.255656e-4],
        [-1.124259e-7, 5.752301e-8, -3.818276e-2],
        [-3.357672e-4, 3.650299e-2, 1],
    ],
}


def test_depth_from_disparity_and_back():
    depth = depth_from_disparity(np.array([35, 7, 0, -1, np.inf, np.nan]), 700, 0.5)
    np.testing.assert_array_equal(depth, [10, 50, *[np.nan] * 4])
    np.testing.assert_array_equal(disparity_from_depth(depth, 700, 0.5), [35, 7, *[np.nan] * 4])
    assert depth_from_disparity(np.array([-5]), 700, 0.5, offset=40) == 10
    assert disparity_from_depth(np.array([10]), 700, 0.5, offset=40) == -5


def test_a_rectified_rig_gives_back_the_depth_of_its_points():
    shifted = LEFT + [[0, 0, 9], [0, 0, 0], [0, 0, 0]]  # noqa: RUF005
    rig = Rig.rectified(LEFT @ np.c_[np.eye(3), [0.06, 0, 0]], shifted @ np.c_[np.eye(3), [-0.47, 0, 0]])
    matches = seen(rig.fields(), points())
    np.testing.assert_allclose(rig.relative_pose[:3, 3], [-0.53, 0, 0], atol=1e-15)
    np.testing.assert_allclose(rig.depth(matches[:, 0] - matches[:, 2]), points()[:, 2])


def test_f_maps_left_to_right():
    assert epipolar.distances(F, MATCHES).max() < 1e-9
    assert epipolar.distances(F.T, MATCHES).mean() > 1
    assert np.linalg.norm(F) == pytest.approx(1)


@pytest.mark.parametrize("pair", REFERENCE)
def test_real_calibration_gives_the_reference_values(samples, pair):
    data = (samples / "kitti-stereo/2011_09_26/calib_cam_to_cam.txt").read_bytes()
    matrix = Calibration(data).matrix
    unrectified = unrectified_rig(data, pair, (512, 1392))[0].fields()["fundamental"]
    np.testing.assert_allclose(epipolar.normalised(unrectified, "etr"), REFERENCE[pair], rtol=1e-4)
    views = [project(matrix(f"K_{c}", 3, 3), points() @ matrix(f"R_{c}", 3, 3).T + matrix(f"T_{c}", 3)) for c in pair]
    assert epipolar.distances(unrectified, np.hstack(views)).max() < 1e-3

    rectified = rectified_rig(data, pair, (375, 1242)).fields()["fundamental"]
    views = [project(matrix(f"P_rect_{c}", 3, 4), np.c_[points(), np.ones(200)]) for c in pair]
    assert epipolar.distances(rectified, np.hstack(views)).max() < 1e-3
    with pytest.raises(PrepError, match=r"rectified pair.*FBN"):
        epipolar.normalised(rectified, "etr")


@given(st.tuples(*[st.floats(-0.3, 0.3)] * 5))
def test_the_slides_formula_holds_with_t_in_the_left_frame(values):
    angles, centre = np.array(values[:3]), np.array([0.5, *values[3:]])
    turn = Rotation.from_euler("XYZ", angles).as_matrix()
    matches = np.hstack([project(LEFT, points()), project(RIGHT, (points() - centre) @ turn.T)])
    assert epipolar.distances(epipolar.from_parameters(LEFT, RIGHT, angles, centre), matches).max() < 1e-6
    half = np.array([-1, -1, 1])
    negative = epipolar.from_parameters(LEFT * half, RIGHT * half, angles * half, centre * half)
    assert epipolar.distances(negative, matches).max() < 1e-6


def test_the_slides_formula_fails_with_the_translation_of_the_relative_pose():
    angles = Rotation.from_matrix(RIG.relative_pose[:3, :3]).as_euler("XYZ")
    wrong = epipolar.from_parameters(LEFT, RIGHT, angles, RIG.relative_pose[:3, 3])
    assert epipolar.distances(wrong, MATCHES).mean() > 0.05


def test_the_third_row_comes_from_the_first_two():
    assert epipolar.from_rows(np.array([[1, 2, 3], [0, 1, 5]]), [2, -1]).tolist() == [[1, 2, 3], [0, 1, 5], [2, 3, 1]]
    weights = np.linalg.lstsq(F[:2].T, F[2])[0]
    assert epipolar.distances(epipolar.from_rows(F[:2], weights), MATCHES).max() < 1e-6


@pytest.mark.parametrize(("norm", "divisor"), [("etr", -2), ("fbn", 7), ("abs", 6)])
def test_normalisations(norm, divisor):
    matrix = np.array([[0, 3, 0], [-6, 0, 0], [0, 0, -2]])
    np.testing.assert_allclose(epipolar.normalised(matrix, norm), matrix / divisor)


@pytest.mark.parametrize(
    ("matrix", "norm", "words"),
    [
        (Rig(LEFT, LEFT, cameras.pose(np.eye(3), [-0.5, 0.003, 0.001])).fields()["fundamental"], "etr", "rectified"),
        (np.zeros((3, 3)), "fbn", "not all zero"),
        (np.full((3, 3), np.nan), "abs", "finite"),
        (np.eye(4), "fbn", r"shape \(4, 4\)"),
        (np.eye(3), "l2", "etr, fbn, abs"),
    ],
)
def test_what_cannot_be_normalised(matrix, norm, words):
    with pytest.raises(PrepError, match=words):
        epipolar.normalised(matrix, norm)


def test_scores_by_hand():
    doubling = np.array([[0, 0, 0], [0, 0, 1], [0, -2, 0]])  # y right = 2 y left
    matches = np.array([[5, 1, 9, 3], [0, 4, 1, 5]])
    assert epipolar.epi_abs(doubling, matches) == (1 + 3) / 2
    assert epipolar.epi_sqr(doubling, matches) == (1 + 9) / 2
    assert epipolar.distances(doubling, matches).tolist() == [(1 + 0.5) / 2, (3 + 1.5) / 2]


def test_only_the_pixel_distance_exposes_a_matrix_with_no_lines():
    empty = np.diag([0.0, 0, 1])
    assert epipolar.epi_abs(empty, MATCHES) == epipolar.epi_sqr(empty, MATCHES) == 1
    assert np.isinf(epipolar.distances(empty, MATCHES)).all()


@given(st.tuples(st.integers(8, 400), st.integers(8, 400)))
def test_resize_keeps_a_pair_true(size):
    types = {field.name: field for field in (fields.INTRINSICS, *fields.STEREO)}
    sample = Frame(RIG.fields() | {"matches": MATCHES.astype(np.float32)}, types, SIZE).resized(size).arrays
    expected = (MATCHES + 0.5) * np.tile(np.divide(size, SIZE)[::-1], 2) - 0.5
    assert sample["matches"].dtype == np.float32
    np.testing.assert_allclose(sample["matches"], expected, atol=1e-4)
    np.testing.assert_allclose(seen(sample, points()), expected, atol=1e-9)
    assert epipolar.distances(sample["fundamental"], expected).max() < 1e-6


def test_undistortion_is_integer_arithmetic_on_the_lens_model():
    """So no processor's floating-point shortcuts can change a pixel."""
    photo = np.random.default_rng(0).integers(0, 256, (*SIZE, 3), np.uint8)
    lens = np.array([-0.37, 0.2, 0.004, -0.007, -0.06])
    y, x = np.mgrid[: SIZE[0], : SIZE[1]]
    rays = np.dstack([x, y, np.ones(SIZE)]).reshape(-1, 3) @ np.linalg.inv(LEFT).T
    places = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), LEFT, lens)[0].reshape(*SIZE, 2)
    (u, v), (a, b) = (np.moveaxis(part, 2, 0) for part in np.divmod(np.rint(places * 32).astype(int), 32))
    corners = [(0, 0, (32 - a) * (32 - b)), (0, 1, a * (32 - b)), (1, 0, (32 - a) * b), (1, 1, a * b)]
    total = sum(photo[v + down, u + across] * weight[..., None] for down, across, weight in corners)
    np.testing.assert_array_equal(undistorted(photo, LEFT, lens), (total + 512) // 1024)


def test_matches_have_pixel_centres_at_whole_numbers():
    """Under half a turn, x and x' add up to the width less one only if neither is shifted."""
    noise = np.random.default_rng(0).integers(0, 256, (33, 49, 3), np.uint8)
    photo = cv2.resize(noise, (193, 129), interpolation=cv2.INTER_CUBIC)
    matches = sift_matches(photo, photo[::-1, ::-1].copy())
    assert len(np.unique(matches, axis=0)) == len(matches) > 50
    np.testing.assert_allclose(np.median(matches[:, :2] + matches[:, 2:], axis=0), [192, 128], atol=0.05)
    unrelated = cv2.resize(noise[:, ::-1, ::-1], (193, 129), interpolation=cv2.INTER_CUBIC)
    assert len(sift_matches(photo, unrelated)) < 10 < len(sift_matches(photo, unrelated, ratio=1))
    assert sift_matches(photo, np.zeros_like(photo)).shape == (0, 4)


@pytest.fixture(scope="module")
def fine_picture():
    """Views of 201 by 1243 pixels are cut from this and shrunk four times, which shifts them by exact quarters."""
    noise = np.random.default_rng(0).integers(0, 256, (26, 150), np.uint8)
    return cv2.resize(noise, (5100, 884), interpolation=cv2.INTER_CUBIC)


def view_of(picture, x, y):
    part = picture[y : y + 4 * 201, x : x + 4 * 1243]
    return cv2.cvtColor(cv2.resize(part, (1243, 201), interpolation=cv2.INTER_AREA), cv2.COLOR_GRAY2RGB)


@pytest.mark.parametrize("quarters", [(29, 2), (6, 11)], ids=str)
def test_a_large_photos_shift_is_found_without_bias(fine_picture, quarters):
    matches = sift_matches(view_of(fine_picture, *quarters), view_of(fine_picture, 0, 0))
    errors = matches[:, 2:] - matches[:, :2] - np.divide(quarters, 4)
    assert len(matches) > 200 and matches.dtype == np.float32
    np.testing.assert_allclose(np.median(errors, axis=0), 0, atol=0.02)
    assert np.median(np.hypot(*errors.T)) < 0.04


def test_a_large_photos_matches_have_pixel_centres_at_whole_numbers(fine_picture):
    """A shift cannot show an offset that both views share, and half a turn can."""
    photo = view_of(fine_picture, 0, 0)
    with mock.patch("prep.geometry.matching._refined", lambda views, matches: matches):
        matches = sift_matches(photo, photo[::-1, ::-1].copy())
    np.testing.assert_allclose(np.median(matches[:, :2] + matches[:, 2:], axis=0), [1242, 200], atol=0.1)
    assert sift_matches(photo, np.zeros_like(photo)).shape == (0, 4)
