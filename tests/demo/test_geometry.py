"""The files agree with each other once a recipe has read them. Nothing here uses the generator's own cameras."""

import cv2
import numpy as np
import pytest

from prep.recipes.kitti_stereo import demo as stereo_demo


def at(image, x, y):
    return cv2.remap(
        image.astype(np.float32), x.astype(np.float32), y.astype(np.float32), cv2.INTER_LINEAR, None, 0, [np.nan] * 3
    )


def grid(sample):
    return np.indices(sample["depth"].shape)[::-1]


def through_lens(sample, x, y):
    """From x / z and y / z to the plane that the intrinsics apply to. ETH3D has eight coefficients, and TUM five."""
    if len(sample.get("distortion", ())) == 5:
        rays = np.stack([x, y, np.ones_like(x)], axis=-1).reshape(-1, 1, 3)
        seen = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), np.eye(3), sample["distortion"])[0]
        return seen.reshape(*x.shape, 2).transpose(2, 0, 1)
    if len(sample.get("distortion", ())) != 8:
        return x, y
    k1, k2, p1, p2, k3, k4, sx, sy = sample["distortion"]
    r = np.maximum(np.hypot(x, y), 1e-12)
    u, v = x * np.arctan(r) / r, y * np.arctan(r) / r
    s = u * u + v * v
    g = 1 + k1 * s + k2 * s**2 + k3 * s**3 + k4 * s**4
    return u * g + 2 * p1 * u * v + p2 * (s + 2 * u * u) + sx * s, v * g + 2 * p2 * u * v + p1 * (
        s + 2 * v * v
    ) + sy * s


def points(sample, ray=False):
    (fx, _, cx), (_, fy, cy), _ = sample["intrinsics"]
    columns, rows = grid(sample)
    x, y = goal = np.array([(columns - cx) / fx, (rows - cy) / fy])
    for _ in range(20 if "distortion" in sample and sample["distortion"].any() else 0):
        x, y = np.array([x, y]) + goal - through_lens(sample, x, y)
    rays = np.dstack([x, y, np.ones_like(x)])
    metres = np.where(sample.get("sky", False), np.nan, sample["metres"])
    return rays * (metres / np.linalg.norm(rays, axis=2) if ray else metres)[..., None]


def moved(a, b, ray=False):
    """Where the pixels of `a` land in `b`, and the depth that they should have there."""
    relative = np.linalg.inv(b["pose"]) @ a["pose"]
    seen = points(a, ray) @ relative[:3, :3].T + relative[:3, 3]
    x, y = through_lens(b, seen[..., 0] / seen[..., 2], seen[..., 1] / seen[..., 2])
    (fx, _, cx), (_, fy, cy), _ = b["intrinsics"]
    return fx * x + cx, fy * y + cy, np.linalg.norm(seen, axis=2) if ray else seen[..., 2]


def colour_error(a, b, x, y):
    return np.nanmean(np.minimum(np.abs(at(b["rgb"], x, y) - a["rgb"]), 30))


def assert_best_match(a, b, x, y):
    """Half a pixel to any side would match worse."""
    error = colour_error(a, b, x, y)
    assert error < 10
    assert all(error < colour_error(a, b, x + dx, y + dy) for dx, dy in ((0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)))


@pytest.mark.parametrize(
    ("name", "options", "tolerance"),
    [
        ("tum", {}, 2e-4),
        ("sintel", {}, 1e-4),
        ("eden", {"pose": "world-to-camera"}, 1e-4),
        ("eth3d", {}, 1e-4),
        ("eth3d", {"undistort": True}, 5e-3),  # half a pixel on a street, in so small a frame
        ("kitti", {}, 2e-3),
        ("arkitscenes", {}, 1e-3),
        ("colmap", {}, 1e-3),
        ("hypersim", {}, 1e-3),
        ("tartanair", {}, 1e-3),
        ("rgbd", {"intrinsics": "intrinsics.txt", "poses": "poses.txt"}, 1e-2),
        ("lsar", {}, 3e-3),
        ("geopose3k", {}, 3e-3),
    ],
)
def test_depth_and_cameras_carry_one_frame_onto_the_next(name, options, tolerance, raw, read):
    folder = raw(name, scenes=1, frames=2, size=(192, 288)) if name in ("lsar", "geopose3k") else raw(name)
    a, b = read(name, folder, **options)[:2]
    x, y, expected = moved(a, b, ray=name == "geopose3k")
    assert np.nanmedian(np.hypot(*(grid(a) - [x, y]))) > 1
    assert np.nanmedian(np.abs(at(b["metres"], x, y) / expected - 1)) < tolerance
    assert_best_match(a, b, x, y)


@pytest.mark.parametrize(("name", "options"), [("sintel", {}), ("eden", {"pose": "world-to-camera"})])
def test_flow_warps_a_frame_onto_the_next_as_the_cameras_do(name, options, raw, read):
    a, b = read(name, raw(name), **options)[:2]
    x, y = grid(a) + a["flow"].transpose(2, 0, 1)
    assert_best_match(a, b, x, y)
    assert np.nanpercentile(np.abs(np.array(moved(a, b)[:2]) - [x, y]), 99) < 0.01


def test_eden_passes_agree(raw, read):
    sample = read("eden", raw("eden"))[0]
    surface, ground = points(sample), np.isfinite(sample["depth"])
    normals = np.cross(np.gradient(surface, axis=0), np.gradient(surface, axis=1))
    cosine = (normals * sample["normals"]).sum(2) / np.linalg.norm(normals, axis=2)
    assert np.nanpercentile(cosine, 25) > 0.999
    assert np.median(np.abs(sample["albedo"] * sample["shading"] * 255 - sample["rgb"])[ground]) < 6
    assert np.array_equal(sample["segmentation"] == 223, ~ground)
    assert np.array_equal(sample["instances"] // 100, sample["segmentation"])


def test_nyu_floor_is_flat_and_below_the_camera(raw, read):
    sample = read("nyu", raw("nyu"))[0]
    floor = points(sample)[sample["segmentation"] == 11][::7]
    plane = np.linalg.lstsq(floor, np.ones(len(floor)))[0]
    assert np.abs(floor @ plane - 1).max() < 1e-3
    assert plane[1] / np.linalg.norm(plane) > 0.9


def test_kitti_depth_gives_the_disparity_between_the_colour_cameras(raw, read):
    samples = {sample["id"]: sample for sample in read("kitti", raw("kitti"))}
    left = next(iter(samples.values()))
    x, y = grid(left)
    disparity = left["intrinsics"][0, 0] * 0.5327 / left["metres"]
    assert_best_match(left, samples[left["id"].replace("image_02", "image_03")], x - disparity, y)
    assert 0.1 < np.isfinite(disparity).mean() < 0.3


def test_geopose3k_cylinder_is_the_pinhole_view_levelled(raw, read):
    folder = raw("geopose3k", scenes=1, frames=2, size=(192, 288))
    flat, curved = (read("geopose3k", folder, projection=projection)[0] for projection in ("pinhole", "cyl"))
    assert np.nanmedian(curved["metres"]) == pytest.approx(np.nanmedian(flat["metres"]), rel=0.1)
    assert (np.isnan(curved["depth"]) & ~curved["sky"]).any()


def test_diw_relations_put_nearer_points_lower_in_the_picture(raw, read):
    pairs = np.concatenate([sample["pairs"] for sample in read("diw", raw("diw"))])
    assert set(pairs[:, 4]) == {-1, 1}
    assert (np.sign(pairs[:, 2] - pairs[:, 0]) == pairs[:, 4]).mean() > 0.8


def calibration(day):
    rows = (line.split(": ") for line in (day / "calib_cam_to_cam.txt").read_text().splitlines()[1:])
    return {key: np.array(values.split(), float) for key, values in rows}


@pytest.mark.parametrize("cameras", [(0, 1), (2, 3)])
def test_stereo_pairs_have_hundreds_of_matches_that_the_calibration_explains(cameras, raw):
    drives = sorted(raw("kitti-stereo").glob("*/*_sync"))
    assert len(drives) == stereo_demo.DEFAULTS.scenes
    for drive in drives:
        images = (cv2.imread(drive / f"image_0{camera}/data/0000000000.png", 0) for camera in cameras)
        (p, described), (q, others) = (cv2.SIFT_create().detectAndCompute(image, None) for image in images)
        kept = [a for a, b in cv2.BFMatcher().knnMatch(described, others, k=2) if a.distance < 0.75 * b.distance]
        left, right = np.array([p[m.queryIdx].pt for m in kept]).T, np.array([q[m.trainIdx].pt for m in kept]).T
        projections = [calibration(drive.parent)[f"P_rect_0{camera}"].reshape(3, 4) for camera in cameras]
        world = cv2.triangulatePoints(*projections, left, right)
        x, y, z = projections[1] @ (world / world[3])
        assert ((np.hypot(x / z - right[0], y / z - right[1]) < 0.5) & (z > 3)).sum() > 200


def test_the_unrectified_rig_rectifies_to_the_projection_matrices(raw):
    values = calibration(raw("kitti-stereo") / "2011_09_26")
    point = np.array([2.0, -1.0, 9.0])
    for camera in range(4):
        rotation, shift, rectify, projection = (values[f"{key}_0{camera}"] for key in ("R", "T", "R_rect", "P_rect"))
        own = projection.reshape(3, 4)[:, :3] @ rectify.reshape(3, 3) @ (rotation.reshape(3, 3) @ point + shift)
        shared = projection.reshape(3, 4) @ [*values["R_rect_00"].reshape(3, 3) @ point, 1]
        assert own == pytest.approx(shared, rel=1e-5)
