"""Generates KITTI's raw drives with their annotated depth, and the depth benchmark's cropped selection.

A frame gives two samples, one for each colour camera. The selection, of one frame for each `val` drive, is written only
where no size is asked for.
"""

import itertools
from dataclasses import replace

import numpy as np

from prep.demo import files
from prep.demo.job import Defaults, Job

from .._kitti.demo import FULL_SIZE, Drive, laser_hits, start_drives

DEFAULTS = Defaults(scenes=3, frames=2, size=(120, 398))
FIRST_WITH_DEPTH = 5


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


def write(job: Job) -> None:
    frames, cameras = range(FIRST_WITH_DEPTH, FIRST_WITH_DEPTH + job.frames), range(2, 4)
    for drive in start_drives(job, frames, cameras):
        # Most Eigen test drives are in the benchmark's `train`.
        maps = f"data_depth_annotated/{'val' if drive.split == 'val' else 'train'}/{drive.name}/proj_depth/groundtruth"
        for frame, camera in itertools.product(frames, cameras):
            photo, depth = drive.view(frame, camera)
            job.write(f"{drive.folder}/image_0{camera}/data/{frame:010}.png", files.png(photo))
            job.write(f"{maps}/image_0{camera}/{frame:010}.png", files.depth_png(depth, 256, laser_hits(depth, frame)))
        if job.varied and drive.split == "val":
            _write_selection(job, drive, frames[0])
