"""Generates TUM RGB-D: a Kinect's sequences in rooms, with their timestamps and trajectories.

The download holds no intrinsics. The published ones hold at 480 x 640, and scale with the job's size.
"""

from functools import partial

from prep.demo import files, kinect
from prep.demo.camera import Camera
from prep.demo.job import Defaults, Job
from prep.demo.render import render
from prep.demo.scenes import room
from prep.fields import Array

from .metadata import CAMERAS

DEFAULTS = Defaults(scenes=3, frames=3, size=kinect.SIZE)
SEQUENCES = ("2_desk", "3_walking_xyz", "1_xyz", "2_xyz", "2_rpy", "2_coke", "2_dishes", "3_teddy", "1_rpy")


def _undistorted(coefficients: tuple[float, ...], x: Array, y: Array) -> tuple[Array, Array]:
    """Invert OpenCV's lens model by iteration."""
    (k1, k2, p1, p2, k3), u, v = coefficients, x, y
    for _ in range(8):
        s = u * u + v * v
        gain, cross = 1 + s * (k1 + s * (k2 + s * k3)), 2 * (p1 * v + p2 * u)
        u, v = (x - u * cross - p2 * s) / gain, (y - v * cross - p1 * s) / gain
    return u, v


def write(job: Job) -> None:
    real = (f"rgbd_dataset_freiburg{sequence}" for sequence in SEQUENCES)
    for index, name in job.scene_names(real, lambda number: f"rgbd_dataset_freiburg{1 + number % 3}_room{number}"):
        (fx, fy, cx, cy), distortion = CAMERAS[name.split("_")[2]]
        lens = Camera(kinect.SIZE, fx, fy, cx, cy, partial(_undistorted, distortion) if any(distortion) else None)
        scene, epoch = room(job.random(index)), 1341840000 + 1000 * index
        lists: dict[str, list[str]] = {"rgb": [], "depth": [], "groundtruth": []}
        for frame in range(job.frames):
            time = round(0.1 + frame / 30, 6)
            photo, depth = render(scene, lens.resized(job.size).at(scene.pose(time)), "photo", "depth")
            images = {"rgb": files.png(photo), "depth": files.depth_png(depth, 5000, kinect.has_depth(depth))}
            for kind, lag in (("rgb", 0), ("depth", scene.random(-0.008, 0.008))):
                stamp = f"{epoch + time + lag:.6f}"
                job.write(f"{name}/{kind}/{stamp}.png", images[kind])
                lists[kind].append(f"{stamp} {kind}/{stamp}.png")
        for tick in range(job.frames * 10 // 3 + 20):
            camera = lens.at(scene.pose(tick / 100))
            record = files.pose_record(camera.rotation, camera.centre, ".4f")
            lists["groundtruth"].append(f"{epoch + tick / 100:.4f} {record}")
        for kind, title, columns in (
            ("rgb", "color images", "filename"),
            ("depth", "depth maps", "filename"),
            ("groundtruth", "ground truth trajectory", "tx ty tz qx qy qz qw"),
        ):
            header = [f"# {title}", f"# file: '{name}.bag'", f"# timestamp {columns}"]
            job.write(f"{name}/{kind}.txt", files.lines(header + lists[kind]))
