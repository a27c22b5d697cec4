"""KITTI: raw drives with their calibration, the annotated depth, and Stereo 2015."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from typing import NamedTuple

import numpy as np

from prep.demo import files
from prep.demo.camera import Camera, times, turn
from prep.demo.job import Job, split_of
from prep.demo.noise import speckle
from prep.demo.render import render
from prep.demo.scenes import Scene, street
from prep.fields import Array

FULL = (375, 1242)
DAYS = {
    "2011_09_26": Camera(FULL, 721.5, 721.5, 609.6, 172.9),
    "2011_09_28": Camera((370, 1224), 707.0, 707.0, 604.1, 180.5),
}
TRAIN_DRIVES = ("2011_09_26_drive_0001", "2011_09_28_drive_0001", "2011_09_26_drive_0011", "2011_09_28_drive_0016")
OFFSETS = ((0.0, 0.0, 0.0), (0.5372, 0.0, 0.0), (-0.0598, 0.0004, -0.0027), (0.4729, -0.0024, -0.0027))
"""Each rectified camera's centre, in the frame of camera 0."""
FIRST_WITH_DEPTH = 5


class Drive(NamedTuple):
    name: str
    split: str
    scene: Scene
    lens: Camera

    @property
    def folder(self) -> str:
        return f"{self.name[:10]}/{self.name}"

    def view(self, frame: int, camera: int) -> list[Array]:
        placed = self.lens.at(self.scene.pose(frame / 5)).shifted(OFFSETS[camera])
        return render(self.scene, placed, "photo", "depth")


def _lens(job: Job, day: str) -> Camera:
    height, width = job.size
    real = DAYS[day]
    size = (height * real.size[0] // FULL[0], width * real.size[1] // FULL[1]) if job.assorted else job.size
    resized = real.resized(size)
    # Rectified pixels are square, and the file has seven digits.
    focal = round(resized.fx, 3)
    return replace(resized, fx=focal, fy=focal, cx=round(resized.cx, 3), cy=round(resized.cy, 3))


def _calibration(job: Job, day: str) -> bytes:
    """The unrectified half is a rig that the file's own rotations turn into the rectified one."""
    lens, random = _lens(job, day), job.random(day)
    height, width = lens.size
    rows = ["calib_time: 09-Jan-2012 13:57:47", "corner_dist: 9.950000e-02"]
    rectify = [turn(random(-0.02, 0.02), random(-0.005, 0.005), random(-0.015, 0.015)) for _ in OFFSETS]
    for camera, offset in enumerate(OFFSETS):
        shift = -np.array(offset)
        sensor = Camera.centred((height * 512 // FULL[0], width * 1392 // FULL[1]), lens.fx * random(1.28, 1.37))
        entries = {
            "S": sensor.size[::-1],
            "K": sensor.intrinsics,
            "D": (random(-0.37, -0.36), random(0.18, 0.2), 0.001, 0.0005, -0.06),
            "R": times(rectify[camera].T, rectify[0]),
            "T": times(rectify[camera].T, shift),
            "S_rect": (width, height),
            "R_rect": rectify[camera],
            "P_rect": np.column_stack([lens.intrinsics, times(lens.intrinsics, shift)]),
        }
        rows += [f"{key}_0{camera}: {files.numbers(values, '.6e')}" for key, values in entries.items()]
    return files.lines(rows)


def _drives(job: Job, frames: range, cameras: range) -> Iterator[Drive]:
    """Each drive, once its calibration and timestamps are written. Past the official lists, the rest are `train`."""
    kitti = import_module("prep.recipes._kitti.drives")
    official = sorted(drive for drive in kitti.EIGEN_TEST_DRIVES | kitti.VAL_DRIVES if drive[:10] in DAYS)
    numbered = (f"{day}_drive_{number:04}" for number in itertools.count(1) for day in DAYS)
    names = {"train": itertools.chain(TRAIN_DRIVES, (n for n in numbered if n not in (*official, *TRAIN_DRIVES)))}
    for split in ("val", "test"):
        names[split] = itertools.chain([drive for drive in official if kitti.split_of(drive) == split], names["train"])
    for index in range(job.scenes):
        name = next(names[split_of(index)])
        day = name[:10]
        drive = Drive(f"{name}_sync", split_of(index), street(job.random(index)), _lens(job, day))
        job.write(f"{day}/calib_cam_to_cam.txt", _calibration(job, day))
        start = np.datetime64(f"{day.replace('_', '-')}T13:02:25", "ns")
        stamps = [str(start + np.timedelta64(103 * frame, "ms")).replace("T", " ") for frame in range(frames.stop)]
        for camera in cameras:
            job.write(f"{drive.folder}/image_0{camera}/timestamps.txt", files.lines(stamps))
        yield drive


def _scanned(depth: Array, seed: int) -> Array:
    """Where merged laser scans land: in lines, from a little above the horizon, and no farther than 85 m."""
    rows = np.arange(depth.shape[0])[:, None]
    hit: Array = (speckle(depth.shape, seed) < 0.18 + 0.25 * (rows % 2)) & (rows > len(rows) // 3) & (depth < 85)
    return hit


def _write_selection(job: Job, drive: Drive, frame: int) -> None:
    """The benchmark's crop: the bottom rows and the middle columns."""
    photo, depth = drive.view(frame, 2)
    top, left = len(depth) * 23 // FULL[0], depth.shape[1] * 13 // FULL[1]
    crop = np.s_[top:, left : depth.shape[1] - left]
    lens = replace(drive.lens, cx=drive.lens.cx - left, cy=drive.lens.cy - top)
    for folder, kind, extension, data in (
        ("image", "image", "png", files.png(photo[crop])),
        (
            "groundtruth_depth",
            "groundtruth_depth",
            "png",
            files.depth_png(depth[crop], 256, _scanned(depth, frame)[crop]),
        ),
        ("intrinsics", "image", "txt", files.lines([files.numbers(lens.intrinsics)])),
    ):
        name = f"{drive.name}_{kind}_{frame:010}_image_02.{extension}"
        job.write(f"depth_selection/val_selection_cropped/{folder}/{name}", data)


def kitti(job: Job) -> None:
    frames, cameras = range(FIRST_WITH_DEPTH, FIRST_WITH_DEPTH + job.frames), range(2, 4)
    for drive in _drives(job, frames, cameras):
        # Most Eigen test drives are in the benchmark's `train`.
        maps = f"data_depth_annotated/{'val' if drive.split == 'val' else 'train'}/{drive.name}/proj_depth/groundtruth"
        for frame, camera in itertools.product(frames, cameras):
            photo, depth = drive.view(frame, camera)
            job.write(f"{drive.folder}/image_0{camera}/data/{frame:010}.png", files.png(photo))
            job.write(f"{maps}/image_0{camera}/{frame:010}.png", files.depth_png(depth, 256, _scanned(depth, frame)))
        if job.assorted and drive.split == "val":
            _write_selection(job, drive, frames[0])


def _write_stereo_2015(job: Job) -> None:
    root, day = "data_scene_flow/training", next(iter(DAYS))
    drive = Drive("000000", "train", street(job.random("2015")), _lens(job, day))
    (left, depth), (right, _) = drive.view(0, 2), drive.view(0, 3)
    disparity = drive.lens.fx * (OFFSETS[3][0] - OFFSETS[2][0]) / depth
    job.write(f"{root}/image_2/{drive.name}_10.png", files.png(left))
    job.write(f"{root}/image_3/{drive.name}_10.png", files.png(right))
    job.write(f"{root}/disp_occ_0/{drive.name}_10.png", files.depth_png(disparity, 256, _scanned(depth, 0)))
    job.write(f"{root}/calib_cam_to_cam/{drive.name}.txt", _calibration(job, day))


def kitti_stereo(job: Job) -> None:
    frames, cameras = range(job.frames), range(4)
    for drive in _drives(job, frames, cameras):
        for frame, camera in itertools.product(frames, cameras):
            photo, _ = drive.view(frame, camera)
            image = files.grey(photo) if camera < 2 else photo
            job.write(f"{drive.folder}/image_0{camera}/data/{frame:010}.png", files.png(image))
    if job.assorted:
        _write_stereo_2015(job)
