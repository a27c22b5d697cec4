"""Generates KITTI's raw drives with their annotated depth and GPS records, and the depth benchmark's cropped selection.

A frame gives two samples, one for each colour camera. The selection, of one frame for each `val` drive, is written only
where no size is asked for.
"""

import itertools
import math
from dataclasses import replace

import numpy as np

from prep.demo import files
from prep.demo.camera import cos, matmul
from prep.demo.job import Defaults, Job

from .._kitti.calibration import Calibration
from .._kitti.demo import FULL_SIZE, Drive, calibration_file, laser_hits, start_drives

DEFAULTS = Defaults(scenes=3, frames=2, size=(120, 398))
FIRST_WITH_DEPTH = 5
_CAR_TO_CAMERA = np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]])
_DEGREE = 111_319.49  # metres, along the equator


def _write_selection(job: Job, drive: Drive, frame: int) -> None:
    """Write a frame in the benchmark's crop: the bottom rows and the middle columns."""
    photo, depth = drive.view(frame, 2)
    top, left = len(depth) * 23 // FULL_SIZE[0], depth.shape[1] * 13 // FULL_SIZE[1]
    crop = np.s_[top:, left : depth.shape[1] - left]
    lens = replace(drive.lens, cx=drive.lens.cx - left, cy=drive.lens.cy - top)
    for folder, kind, extension, data in (
        ("image", "image", "png", files.png(photo[crop])),
        (
            "groundtruth_depth",
            "groundtruth_depth",
            "png",
            files.depth_png(depth[crop], 256, laser_hits(depth, frame)[crop]),
        ),
        ("intrinsics", "image", "txt", files.lines([files.numbers(lens.intrinsics)])),
    ):
        name = f"{drive.name}_{kind}_{frame:010}_image_02.{extension}"
        job.write(f"depth_selection/val_selection_cropped/{folder}/{name}", data)


def _write_fixes(job: Job, drive: Drive, frames: range) -> None:
    """Write the records of an IMU that lies in camera 0, as the scanner does, with x forward, y left and z up."""
    day = drive.name[:10]
    rectify = Calibration(calibration_file(job, day)).matrix("R_rect_00", 3, 3)
    for name, rotation in (("velo_to_cam", matmul(rectify.T, _CAR_TO_CAMERA)), ("imu_to_velo", np.eye(3))):
        job.write(f"{day}/calib_{name}.txt", files.lines([f"R: {files.numbers(rotation)}", "T: 0 0 0"]))
    for frame in frames:
        camera = drive.camera(frame, 0)
        (a, _, _), (b, _, _), (c, d, e) = matmul(camera.rotation, _CAR_TO_CAMERA).tolist()
        east, north, up = camera.centre.tolist()
        place = [49 + north / _DEGREE, 8.4 + east / (_DEGREE * cos(math.radians(49))), 110 + up]
        record = files.numbers([*place, math.atan2(d, e), -math.asin(c), math.atan2(b, a), *[0] * 24], ".10f")
        job.write(f"{drive.folder}/oxts/data/{frame:010}.txt", files.lines([record]))


def write(job: Job) -> None:
    frames, cameras = range(FIRST_WITH_DEPTH, FIRST_WITH_DEPTH + job.frames), range(2, 4)
    for drive in start_drives(job, frames, cameras):
        # Most Eigen test drives are in the benchmark's `train`.
        maps = f"data_depth_annotated/{'val' if drive.split == 'val' else 'train'}/{drive.name}/proj_depth/groundtruth"
        _write_fixes(job, drive, frames)
        for frame, camera in itertools.product(frames, cameras):
            photo, depth = drive.view(frame, camera)
            job.write(f"{drive.folder}/image_0{camera}/data/{frame:010}.png", files.png(photo))
            job.write(f"{maps}/image_0{camera}/{frame:010}.png", files.depth_png(depth, 256, laser_hits(depth, frame)))
        if job.varied and drive.split == "val":
            _write_selection(job, drive, frames[0])
