"""The datasets that a Kinect recorded in rooms: TUM RGB-D and NYU Depth v2."""

import numpy as np

from prep.demo import files
from prep.demo.camera import Camera, quaternion
from prep.demo.job import Job
from prep.demo.noise import fractal
from prep.demo.render import render
from prep.demo.scenes import room
from prep.fields import Array

KINECT = (480, 640)
TUM_CAMERA = Camera(KINECT, 535.4, 539.2, 320.1, 247.6)
"""freiburg3, the only one of the three without distortion."""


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


def tum(job: Job) -> None:
    for index, name in job.named(lambda n: f"rgbd_dataset_freiburg3_room{n}"):
        scene, epoch = room(job.random(index)), 1341840000 + 1000 * index
        lists: dict[str, list[str]] = {"rgb": [], "depth": [], "groundtruth": []}
        for frame in range(job.frames):
            time = round(0.1 + frame / 30, 6)
            photo, depth = render(scene, TUM_CAMERA.resized(job.size).at(scene.pose(time)), "photo", "depth")
            images = {"rgb": files.png(photo), "depth": files.depth_png(depth, 5000, measured(depth))}
            for kind, lag in (("rgb", 0), ("depth", scene.random(-0.008, 0.008))):
                stamp = f"{epoch + time + lag:.6f}"
                job.write(f"{name}/{kind}/{stamp}.png", images[kind])
                lists[kind].append(f"{stamp} {kind}/{stamp}.png")
        for tick in range(job.frames * 10 // 3 + 20):
            camera = TUM_CAMERA.at(scene.pose(tick / 100))
            values = [epoch + tick / 100, *camera.centre, *np.roll(quaternion(camera.rotation), -1)]
            lists["groundtruth"].append(files.numbers(values, ".4f"))
        for kind, title, columns in (
            ("rgb", "color images", "filename"),
            ("depth", "depth maps", "filename"),
            ("groundtruth", "ground truth trajectory", "tx ty tz qx qy qz qw"),
        ):
            header = [f"# {title}", f"# file: '{name}.bag'", f"# timestamp {columns}"]
            job.write(f"{name}/{kind}.txt", files.lines(header + lists[kind]))
