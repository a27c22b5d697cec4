"""Generates what KITTI's downloads share: drives through streets, their calibration and their laser scans."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prep.demo import files
from prep.demo.camera import Camera, matmul, turn
from prep.demo.job import Job, split_of
from prep.demo.noise import white_noise
from prep.demo.render import render
from prep.demo.scenes import Scene, street
from prep.fields import Array

from . import drives

FULL_SIZE = (375, 1242)
DAYS = {
    "2011_09_26": Camera(FULL_SIZE, 721.5, 721.5, 609.6, 172.9),
    "2011_09_28": Camera((370, 1224), 707.0, 707.0, 604.1, 180.5),
}
TRAIN_DRIVES = ("2011_09_26_drive_0001", "2011_09_28_drive_0001", "2011_09_26_drive_0011", "2011_09_28_drive_0016")
OFFSETS = ((0.0, 0.0, 0.0), (0.5372, 0.0, 0.0), (-0.0598, 0.0004, -0.0027), (0.4729, -0.0024, -0.0027))
"""Each rectified camera's centre, in the frame of camera 0."""


class Drive(NamedTuple):
    name: str
    split: str
    scene: Scene
    lens: Camera

    @property
    def folder(self) -> str:
        return f"{self.name[:10]}/{self.name}"

    def camera(self, frame: int, camera: int) -> Camera:
        return self.lens.at(self.scene.pose(frame / 5)).shifted(OFFSETS[camera])

    def view(self, frame: int, camera: int) -> list[Array]:
        return render(self.scene, self.camera(frame, camera), "photo", "depth")


def lens_of(job: Job, day: str) -> Camera:
    """The rectified camera of a day, at the job's size."""
    height, width = job.size
    real = DAYS[day]
    size = (height * real.size[0] // FULL_SIZE[0], width * real.size[1] // FULL_SIZE[1]) if job.varied else job.size
    resized = real.resized(size)
    # Rectified pixels are square, and the file has seven digits.
    focal = round(resized.fx, 3)
    return replace(resized, fx=focal, fy=focal, cx=round(resized.cx, 3), cy=round(resized.cy, 3))


def calibration_file(job: Job, day: str) -> bytes:
    """A day's calib_cam_to_cam.txt. Its own rotations turn its unrectified rig into the rectified one."""
    lens, random = lens_of(job, day), job.random(day)
    height, width = lens.size
    rows = ["calib_time: 09-Jan-2012 13:57:47", "corner_dist: 9.950000e-02"]
    rectify = [turn(random(-0.02, 0.02), random(-0.005, 0.005), random(-0.015, 0.015)) for _ in OFFSETS]
    for camera, offset in enumerate(OFFSETS):
        shift = -np.array(offset)
        sensor = Camera.centred(
            (height * 512 // FULL_SIZE[0], width * 1392 // FULL_SIZE[1]), lens.fx * random(1.28, 1.37)
        )
        entries = {
            "S": sensor.size[::-1],
            "K": sensor.intrinsics,
            "D": (random(-0.37, -0.36), random(0.18, 0.2), 0.001, 0.0005, -0.06),
            "R": matmul(rectify[camera].T, rectify[0]),
            "T": matmul(rectify[camera].T, shift),
            "S_rect": (width, height),
            "R_rect": rectify[camera],
            "P_rect": np.column_stack([lens.intrinsics, matmul(lens.intrinsics, shift)]),
        }
        rows += [f"{key}_0{camera}: {files.numbers(values, '.6e')}" for key, values in entries.items()]
    return files.lines(rows)


def start_drives(job: Job, frames: range, cameras: range) -> Iterator[Drive]:
    """Write each drive's calibration and timestamps, and yield it. Past the official lists, the rest are `train`."""
    official = sorted(drive for drive in drives.EIGEN_TEST_DRIVES | drives.VAL_DRIVES if drive[:10] in DAYS)
    numbered = (f"{day}_drive_{number:04}" for number in itertools.count(1) for day in DAYS)
    names = {"train": itertools.chain(TRAIN_DRIVES, (n for n in numbered if n not in (*official, *TRAIN_DRIVES)))}
    for split in ("val", "test"):
        names[split] = itertools.chain([drive for drive in official if drives.split_of(drive) == split], names["train"])
    for index in range(job.scenes):
        name = next(names[split_of(index)])
        day = name[:10]
        drive = Drive(f"{name}_sync", split_of(index), street(job.random(index)), lens_of(job, day))
        job.write(f"{day}/calib_cam_to_cam.txt", calibration_file(job, day))
        start = np.datetime64(f"{day.replace('_', '-')}T13:02:25", "ns")
        stamps = [str(start + np.timedelta64(103 * frame, "ms")).replace("T", " ") for frame in range(frames.stop)]
        for camera in cameras:
            job.write(f"{drive.folder}/image_0{camera}/timestamps.txt", files.lines(stamps))
        yield drive


def laser_hits(depth: Array, seed: int) -> Array:
    """Where merged laser scans land: in lines, from a little above the horizon, and no farther than 85 m."""
    rows = np.arange(depth.shape[0])[:, None]
    hit: Array = (white_noise(depth.shape, seed) < 0.18 + 0.25 * (rows % 2)) & (rows > len(rows) // 3) & (depth < 85)
    return hit
