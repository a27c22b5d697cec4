"""Generates KITTI's raw drives with all four cameras, and a scene of Stereo 2015 where no size is asked for."""

import itertools

import numpy as np
from PIL import Image

from prep.demo import files
from prep.demo.job import Defaults, Job
from prep.demo.scenes import street

from .._kitti.demo import DAYS, OFFSETS, Drive, calibration_file, laser_hits, lens_of, start_drives

DEFAULTS = Defaults(scenes=4, frames=2, size=(188, 622))


def _write_stereo_2015(job: Job) -> None:
    root, day = "data_scene_flow/training", next(iter(DAYS))
    drive = Drive("000000", "train", street(job.random("2015")), lens_of(job, day))
    (left, depth), (right, _) = drive.view(0, 2), drive.view(0, 3)
    disparity = drive.lens.fx * (OFFSETS[3][0] - OFFSETS[2][0]) / depth
    job.write(f"{root}/image_2/{drive.name}_10.png", files.png(left))
    job.write(f"{root}/image_3/{drive.name}_10.png", files.png(right))
    job.write(f"{root}/disp_occ_0/{drive.name}_10.png", files.depth_png(disparity, 256, laser_hits(depth, 0)))
    job.write(f"{root}/calib_cam_to_cam/{drive.name}.txt", calibration_file(job, day))


def write(job: Job) -> None:
    frames, cameras = range(job.frames), range(4)
    for drive in start_drives(job, frames, cameras):
        for frame, camera in itertools.product(frames, cameras):
            photo, _ = drive.view(frame, camera)
            image = np.asarray(Image.fromarray(photo).convert("L")) if camera < 2 else photo
            job.write(f"{drive.folder}/image_0{camera}/data/{frame:010}.png", files.png(image))
    if job.varied:
        _write_stereo_2015(job)
