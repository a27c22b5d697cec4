import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from prep import demo, fields
from prep.errors import PrepError
from prep.geometry import epipolar
from prep.training import Crop, Dataset, Frame, Resize, RotateZoom
from tests.geometry.rigs import LANDMARKS, RIG, SIZE, assert_spots_at, motion, points, seen, spots

TYPES = {field.name: field for field in (fields.RGB, fields.DEPTH, fields.INTRINSICS, fields.POSE, *fields.STEREO)}
POSE = motion([0.3, -1, 0.2], [4, 5, 6])


def frame(world, **arrays):
    matches = seen(RIG.fields(), world).astype(np.float32)
    return Frame(RIG.fields() | {"matches": matches, "pose": POSE} | arrays, TYPES, SIZE)


def seen_again(sample, world):
    """Where the moved cameras see points that were given in the old left camera's frame."""
    change = np.linalg.inv(sample["pose"]) @ POSE
    return seen(sample, world @ change[:3, :3].T + change[:3, 3])


@given(st.integers(0, 2**32), st.floats(0, 8), st.floats(1, 1.5))
def test_f_cameras_and_matches_stay_exact(seed, degrees, zoom):
    sample = RotateZoom(degrees, (1, zoom))(frame(points()), np.random.default_rng(seed)).arrays
    exact = seen_again(sample, points())
    inside = (np.abs(exact - [99.5, 59.5] * 2) < [100, 60] * 2).all(axis=1)
    np.testing.assert_allclose(sample["matches"], exact[inside], atol=1e-3)
    assert epipolar.distances(sample["fundamental"], exact).max() < 1e-6
    assert epipolar.distances(sample["fundamental"], sample["matches"]).max() < 1e-3


@pytest.mark.parametrize("seed", range(4))
def test_the_photos_move_with_the_geometry(seed):
    exact = seen(RIG.fields(), LANDMARKS)
    moved = frame(LANDMARKS, rgb=spots(exact[:, :2]), rgb_right=spots(exact[:, 2:]))
    for transform in (RotateZoom(), Resize((110, 190)), Crop((106, 184))):
        moved = transform(moved, np.random.default_rng(seed))
    sample = moved.arrays
    assert np.abs(sample["matches"] - exact).max() > 3
    assert_spots_at(sample["rgb"], sample["matches"][:, :2])
    assert_spots_at(sample["rgb_right"], sample["matches"][:, 2:])
    assert epipolar.distances(sample["fundamental"], sample["matches"]).max() < 1e-3


@given(st.integers(0, 2**32))
def test_the_zoom_just_fills_both_frames(seed):
    old = frame(points()).arrays
    new = RotateZoom(5, (1, 1))(frame(points()), np.random.default_rng(seed)).arrays
    left = np.linalg.inv(POSE) @ new["pose"]
    right = old["relative_pose"] @ left @ np.linalg.inv(new["relative_pose"])
    corners, margins = np.array([[0, 0, 1], [199, 0, 1], [0, 119, 1], [199, 119, 1]]).T, []
    for k, back in (("intrinsics", left), ("intrinsics_right", right)):
        x, y, w = old[k] @ back[:3, :3] @ np.linalg.inv(new[k]) @ corners
        margins += [x / w, 199 - x / w, y / w, 119 - y / w]
    assert np.min(margins) == pytest.approx(0, abs=1e-6)


def test_a_dataset_gives_each_pair_its_own_f_by_the_seed(build, tmp_path):
    demo.generate("kitti-stereo", tmp_path / "raw", scenes=1, frames=2, size=(96, 320))
    store = build("kitti-stereo", tmp_path / "raw")
    names = ["rgb", "rgb_right", "intrinsics", "intrinsics_right", "fundamental", "matches"]
    first, again, other = (Dataset(store, "train", names, transforms=[RotateZoom()], seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(store[0]["fundamental"], store[1]["fundamental"])
    assert all(torch.equal(first[0][name], again[0][name]) for name in names)
    matches = first[0]["matches"].numpy()
    own, *wrong = (
        np.median(epipolar.distances(s["fundamental"].numpy(), matches)) for s in (first[0], first[1], other[0])
    )
    assert own < 0.3 and min(wrong) > 1


def test_what_it_cannot_keep_true_is_refused():
    random = np.random.default_rng(0)
    with pytest.raises(PrepError, match="cannot keep `depth` true"):
        RotateZoom()(frame(LANDMARKS, depth=np.ones(SIZE, np.float32)), random)
    with pytest.raises(PrepError, match="Add `intrinsics` and `intrinsics_right`"):
        RotateZoom()(Frame({"fundamental": np.eye(3)}, TYPES, SIZE), random)
    with pytest.raises(PrepError, match="Lower `degrees`"):
        for _ in range(20):
            RotateZoom(44)(frame(LANDMARKS), random)


@pytest.mark.parametrize("options", [{"degrees": -1}, {"zoom": 1.2}, {"zoom": (0.8, 1)}, {"zoom": (1.3, 1.1)}])
def test_impossible_options(options):
    with pytest.raises(PrepError, match=f"`{next(iter(options))}` is"):
        RotateZoom(**options)
