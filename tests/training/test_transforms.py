import copy
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prep import PrepError, fields
from prep.formats import floats, images
from prep.geometry import cameras, epipolar, ordinal
from prep.training import Crop, Flip, Frame, Resize

SIZE = (60, 90)
K = np.array([[80.0, 3, 41], [0, 70, 33], [0, 0, 1]])
POSE = cameras.pose(epipolar.rotation([0.1, -0.3, 0.2]), [1, 2, 3])
NORMAL = np.array([0.36, -0.48, -0.8])
MIRROR = np.array([-1, 1, 1])

sides = st.tuples(st.integers(20, 120), st.integers(20, 120))
moving = st.builds(Resize, sides) | st.builds(Resize, max_side=st.integers(40, 100)) | st.builds(Crop, sides)
moving |= st.builds(Crop, sides, cover=st.just((0.6, 1.0)), centre=st.booleans())
chains = st.lists(moving | st.builds(Flip, st.just(1.0)), min_size=1, max_size=3)
TYPES = fields.STANDARD | {"ordinal": fields.ORDINAL}


def through(transforms, arrays, seed=0, types=TYPES, model=None):
    size = next((array.shape[:2] for name, array in arrays.items() if types[name].per_pixel), SIZE)
    frame, random, before = Frame(arrays, types, size, model), np.random.default_rng(seed), copy.deepcopy(arrays)
    for transform in transforms:
        frame = transform(frame, random)
    np.testing.assert_equal(arrays, before)
    assert all(array.shape[:2] == frame.size for array in frame.pictures().values())
    return frame.arrays


def pixels(size):
    return np.dstack([*np.indices(size)[::-1], np.ones(size)])


def slanted_wall():
    """Each pixel's colour is the world point that it shows, and its label is its first place in the frame."""
    rays = pixels(SIZE) @ np.linalg.inv(K).T
    depth = -4 / (rays @ NORMAL)
    points = rays * depth[..., None]
    later = (points + np.array([0.3, -0.1, 0])) @ K.T
    return {
        "albedo": (points @ POSE[:3, :3].T + POSE[:3, 3]).astype(np.float32),
        "depth": depth.astype(np.float32),
        "normals": np.broadcast_to(NORMAL, (*SIZE, 3)).astype(np.float32),
        "flow": (later / later[..., 2:] - pixels(SIZE))[..., :2].astype(np.float32),
        "instances": np.arange(depth.size, dtype=np.uint16).reshape(SIZE),
        "intrinsics": K,
        "pose": POSE,
    }


@given(chains, st.integers(0, 99))
def test_a_point_projects_to_the_same_content(transforms, seed):
    old = slanted_wall()
    new = through(transforms, old, seed)
    mirror = MIRROR ** sum(isinstance(transform, Flip) for transform in transforms)
    k, pose, grid = new["intrinsics"], cameras.rigid(new["pose"]), pixels(new["depth"].shape)

    def projected(world):
        seen = (world * mirror - pose[:3, 3]) @ pose[:3, :3] @ k.T
        return seen / seen[..., 2:]

    # Colour is interpolated, so it is off by far less than the half pixel of a wrong convention.
    old_pixel = np.abs(k[[0, 1], [0, 1]]) / [80, 70]
    error = (projected(new["albedo"]) - grid)[..., :2] / np.maximum(old_pixel, 1)
    assert np.abs(np.median(error, axis=(0, 1))).max() < 0.1 * len(transforms)

    # Depth, labels and flow are copied, all from one pixel.
    source = np.unravel_index(new["instances"], SIZE)
    np.testing.assert_array_equal(new["depth"], old["depth"][source])
    world = old["albedo"][source]
    moved = projected(world + POSE[:3, :3] @ [0.3, -0.1, 0]) - projected(world)
    np.testing.assert_allclose(new["flow"], moved[..., :2], atol=1e-3)
    in_camera = (world * mirror - pose[:3, 3]) @ pose[:3, :3]
    np.testing.assert_allclose(in_camera[..., 2], new["depth"], rtol=1e-4)
    np.testing.assert_allclose((in_camera * new["normals"]).sum(axis=2), -4, rtol=1e-4)


@pytest.mark.parametrize("transform", [Resize((30, 30)), Resize((120, 180)), Crop((31, 40)), Flip(1)])
def test_each_transform_by_itself_is_exact_on_a_linear_ramp(transform):
    rays = (pixels(SIZE) @ np.linalg.inv(K).T).astype(np.float32)
    new = through([transform], {"albedo": rays, "intrinsics": K})
    seen = new["albedo"] * MIRROR ** isinstance(transform, Flip) @ new["intrinsics"].T
    np.testing.assert_allclose(seen[1:-1, 1:-1], pixels(seen.shape[:2])[1:-1, 1:-1], atol=1e-3)


@given(chains, st.integers(0, 99))
def test_pairs_and_their_sparse_map_stay_on_their_objects(transforms, seed):
    pairs = np.array([[15, 15, 45, 75, 1], [15, 45, 45, 45, -1], [45, 15, 45, 45, -1]], np.int32)
    labels = (np.arange(60)[:, None] // 30 * 3 + np.arange(90) // 30).astype(np.uint16)
    new = through(transforms, {"pairs": pairs, "ordinal": ordinal.rank_map(pairs, SIZE)[0], "instances": labels}, seed)
    found = [(new["instances"][ya, xa], new["instances"][yb, xb], sign) for ya, xa, yb, xb, sign in new["pairs"]]
    assert set(found) <= {(0, 5, 1), (1, 4, -1), (3, 4, -1)}
    assert all(new["ordinal"][ya, xa] - new["ordinal"][yb, xb] == sign for ya, xa, yb, xb, sign in new["pairs"])
    assert np.isfinite(new["ordinal"]).sum() == len({label for pair in found for label in pair[:2]})
    assert len(found) == 3 or any(isinstance(transform, Crop) for transform in transforms)


def test_a_crop_keeps_a_pair_where_it_can_and_reaches_every_edge():
    arrays = {"pairs": np.array([[1, 80, 9, 70, 1]], np.int32), "intrinsics": K}
    assert all(len(through([Crop(12)], arrays, seed)["pairs"]) for seed in range(20))
    corners = {tuple(through([Crop((59, 89))], {"intrinsics": K}, seed)["intrinsics"][:2, 2]) for seed in range(30)}
    assert corners == {(41, 33), (40, 33), (41, 32), (40, 32)}


def test_sparse_depth_is_neither_lost_nor_blended():
    depth = np.full(SIZE, np.nan, np.float32)
    depth[0, 0], depth[31, 47] = 3, 7
    new = through([Resize((10, 15)), Flip(1)], {"depth": depth}, types={"depth": fields.SPARSE_DEPTH})["depth"]
    assert (new[0, 14], new[5, 7], np.isfinite(new).sum()) == (3, 7, 2)


def test_a_mirrored_lens_bends_mirrored_rays():
    k, lens = cameras.intrinsics(80, 70, 41, 33), np.linspace(0.01, 0.05, 14)
    new = through([Flip(1)], {"intrinsics": k, "distortion": lens}, model="opencv")
    points, zero = np.array([[0.3, -0.2, 1], [-0.4, 0.1, 1]]), np.zeros(3)
    before = cv2.projectPoints(points, zero, zero, k, lens)[0]
    after = cv2.projectPoints(points * MIRROR, zero, zero, new["intrinsics"], new["distortion"])[0]
    np.testing.assert_allclose(after, before * [-1, 1] + [89, 0])
    prism = through([Flip(1)], {"distortion": np.arange(1.0, 9)}, model="thin_prism_fisheye")["distortion"]
    assert prism.tolist() == [1, 2, 3, -4, 5, 6, -7, 8]
    with pytest.raises(PrepError, match="camera model"):
        through([Flip(1)], {"distortion": lens})


def test_normals_in_whole_numbers_are_mirrored_and_unknown_encodings_refused():
    normals = np.array([[[255, 128, 128], [0, 0, 0], [204, 128, 25]]], np.uint8)
    assert through([Flip(1)], {"normals": normals})["normals"].tolist() == [[[51, 128, 25], [0, 0, 0], [0, 128, 128]]]
    with pytest.raises(PrepError, match="not unit vectors"):
        through([Flip(1)], {"normals": np.float32([[[0.5, 0.5, 1]]])})


@given(st.lists(moving, min_size=1, max_size=3))
def test_stereo_geometry_survives_resize_and_crop(transforms):
    relative, right = cameras.pose(epipolar.rotation([0.01, 0.02, 0.03]), [-0.5, 0.05, 0.1]), K * [1.1, 1.1, 1]
    points = np.random.default_rng(0).uniform([-2, -2, 5], [2, 2, 9], (200, 3))
    views = points @ K.T, (points @ relative[:3, :3].T + relative[:3, 3]) @ right.T
    matches = np.hstack([view[:, :2] / view[:, 2:] for view in views]).astype(np.float32)
    arrays = {"intrinsics": K, "intrinsics_right": right, "relative_pose": relative, "matches": matches}
    new = through(transforms, arrays | {"fundamental": epipolar.from_calibration(K, right, relative)})
    calibrated = epipolar.from_calibration(new["intrinsics"], new["intrinsics_right"], new["relative_pose"])
    np.testing.assert_allclose(new["fundamental"], calibrated, atol=1e-9)
    assert (epipolar.distances(calibrated, new["matches"]) < 1e-3).all()


def test_what_cannot_stay_true_is_refused_whatever_the_dice_say():
    with pytest.raises(PrepError, match="Flip cannot keep `fundamental`"):
        through([Flip(0)], {"fundamental": np.eye(3)})
    frame = Frame({"horizon": np.eye(3)}, {"horizon": fields.Field("horizon", "float64", (3, 3))}, SIZE)
    for transform in (Resize(8), Crop(8), Flip(1)):
        with pytest.raises(PrepError, match="`horizon`"):
            transform(frame, np.random.default_rng(0))
        assert transform(replace(frame, plain=["horizon"]), np.random.default_rng(0)).arrays["horizon"].trace() == 3


@pytest.mark.parametrize("make", [Resize, lambda: Resize(0), lambda: Crop(1.5), lambda: Crop(8, cover=(1, 2))])
def test_bad_settings_are_refused(make):
    with pytest.raises(PrepError):
        make()


def test_real_sintel_flow_still_warps_one_frame_onto_the_other(samples):
    folder = samples / "sintel/training"
    first, second = (images.rgb((folder / f"final/alley_1/frame_000{n}.png").read_bytes()) for n in (1, 2))
    flow = floats.flo((folder / "flow/alley_1/frame_0001.flo").read_bytes())
    new = through([Resize((300, 512)), Flip(1)], {"rgb": first, "render": second, "flow": flow})

    def error(flow):
        warped = cv2.remap(new["render"], (pixels((300, 512))[..., :2] + flow).astype(np.float32), None, 1)
        return np.abs(warped.astype(float) - new["rgb"])[8:-8, 8:-8].mean()

    assert error(new["flow"]) < 0.4 * min(error(new["flow"] * wrong) for wrong in (0, [-1, 1], [2, 436 / 300]))
