"""The datasets that a Kinect recorded in rooms: TUM RGB-D and NYU Depth v2."""

from functools import partial
from importlib import import_module
from typing import Any

import h5py
import numpy as np

from prep.demo import files
from prep.demo.camera import Camera, quaternion
from prep.demo.job import Job, split_of
from prep.demo.noise import fractal
from prep.demo.render import render
from prep.demo.scenes import room
from prep.fields import Array

KINECT = (480, 640)
TUM_SEQUENCES = ("2_desk", "3_walking_xyz", "1_xyz", "2_xyz", "2_rpy", "2_coke", "2_dishes", "3_teddy", "1_rpy")
NYU_CAMERA = Camera(KINECT, 518.857901, 519.469611, 325.582449, 253.736166)
NYU_CLASSES = {
    "book": 1, "cabinet": 3, "ceiling": 4, "floor": 11, "table": 19, "wall": 21, "window": 59, "picture": 64,
    "vase": 78, "plant": 82, "sofa": 83, "bookshelf": 88, "pillow": 119, "flowerpot": 300, "rug": 894,
}  # fmt: skip
"""The last two are made up, to be too large for eight bits."""


def measured(depth: Array) -> Array:
    """Where a Kinect has a reading: not at the frame's margin, beside a step in depth, or on some dull patches."""
    height, width = depth.shape
    valid = np.zeros(depth.shape, bool)
    valid[height // 16 : height - height // 60, width // 32 : width - width // 20] = True
    gap = max(width // 160, 1)
    valid[:, :-gap] &= depth[:, :-gap] < depth[:, gap:] + 0.25
    across = np.arange(width, dtype=np.float32) / width
    dull = fractal(across + depth, np.arange(height, dtype=np.float32)[:, None] / width, 0.004) > 1.25
    kept: Array = valid & ~dull
    return kept


def undistorted(coefficients: tuple[float, ...], x: Array, y: Array) -> tuple[Array, Array]:
    """Invert OpenCV's lens model by iteration."""
    (k1, k2, p1, p2, k3), u, v = coefficients, x, y
    for _ in range(8):
        s = u * u + v * v
        gain, cross = 1 + s * (k1 + s * (k2 + s * k3)), 2 * (p1 * v + p2 * u)
        u, v = (x - u * cross - p2 * s) / gain, (y - v * cross - p1 * s) / gain
    return u, v


def tum(job: Job) -> None:
    real = (f"rgbd_dataset_freiburg{sequence}" for sequence in TUM_SEQUENCES)
    for index, name in job.named(real, "rgbd_dataset_freiburg{1}_room{0}"):
        (fx, fy, cx, cy), distortion = import_module("prep.recipes.tum.metadata").CAMERAS[name.split("_")[2]]
        kinect = Camera(KINECT, fx, fy, cx, cy, partial(undistorted, distortion) if any(distortion) else None)
        scene, epoch = room(job.random(index)), 1341840000 + 1000 * index
        lists: dict[str, list[str]] = {"rgb": [], "depth": [], "groundtruth": []}
        for frame in range(job.frames):
            time = round(0.1 + frame / 30, 6)
            photo, depth = render(scene, kinect.resized(job.size).at(scene.pose(time)), "photo", "depth")
            images = {"rgb": files.png(photo), "depth": files.depth_png(depth, 5000, measured(depth))}
            for kind, lag in (("rgb", 0), ("depth", scene.random(-0.008, 0.008))):
                stamp = f"{epoch + time + lag:.6f}"
                job.write(f"{name}/{kind}/{stamp}.png", images[kind])
                lists[kind].append(f"{stamp} {kind}/{stamp}.png")
        for tick in range(job.frames * 10 // 3 + 20):
            camera = kinect.at(scene.pose(tick / 100))
            values = [epoch + tick / 100, *camera.centre, *np.roll(quaternion(camera.rotation), -1)]
            lists["groundtruth"].append(files.numbers(values, ".4f"))
        for kind, title, columns in (
            ("rgb", "color images", "filename"),
            ("depth", "depth maps", "filename"),
            ("groundtruth", "ground truth trajectory", "tx ty tz qx qy qz qw"),
        ):
            header = [f"# {title}", f"# file: '{name}.bag'", f"# timestamp {columns}"]
            job.write(f"{name}/{kind}.txt", files.lines(header + lists[kind]))


def _write_strings(file: Any, variable: str, strings: list[str]) -> None:
    """A MATLAB cell array: references to columns of character codes."""
    cells = file.require_group("#refs#")
    references = file.create_dataset(variable, (1, len(strings)), h5py.ref_dtype)
    references[0] = [
        cells.create_dataset(f"{variable}{index}", data=np.array([[ord(letter)] for letter in text], np.uint16)).ref
        for index, text in enumerate(strings)
    ]


def nyu(job: Job) -> None:
    (height, width), count = job.size, job.scenes * job.frames
    border, path = max(width // 100, 1), job.path("nyu_depth_v2_labeled.mat")
    with h5py.File(path, "w", userblock_size=512) as file:
        for index in range(job.scenes):
            scene = room(job.random(index))
            classes, numbers = scene.classes(NYU_CLASSES)
            for frame in range(job.frames):
                camera = NYU_CAMERA.resized(job.size).at(scene.pose(frame))
                photo, depth, solid = render(scene, camera, "photo", "depth", "solid")
                inner = photo[border : height - border, border : width - border]
                for variable, values in {
                    "images": np.pad(inner, ((border, border), (border, border), (0, 0)), constant_values=255),
                    "depths": depth,
                    "rawDepths": depth * measured(depth),
                    "labels": classes.astype(np.uint16)[solid],
                    "instances": numbers.astype(np.uint8)[solid],
                }.items():
                    shape = values.shape[::-1]
                    packing = {"compression": "gzip", "compression_opts": 1} if variable == "labels" else {}
                    stored = file.require_dataset(
                        variable, (count, *shape), values.dtype, chunks=(1, *shape), **packing
                    )
                    stored[index * job.frames + frame] = values.T
        names = {number: kind for kind, number in NYU_CLASSES.items()}
        _write_strings(file, "names", [names.get(number, f"class {number}") for number in range(1, 895)])
        _write_strings(file, "scenes", [f"living_room_{number // job.frames + 1:04}" for number in range(count)])
        _write_strings(file, "sceneTypes", ["living_room"] * count)
    with path.open("r+b") as start:
        start.write(files.mat_header("7.3") + bytes(8) + b"\x00\x02IM")
    rows = np.arange(1, count + 1, dtype=np.uint16)[:, None]
    train = np.repeat([split_of(index) == "train" for index in range(job.scenes)], job.frames)
    job.write("splits.mat", files.mat(trainNdxs=rows[train], testNdxs=rows[~train]))
