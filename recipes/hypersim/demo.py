"""Generates Hypersim: rooms in linear light, through a shifted lens, with ray distance and poses in inches."""

import numpy as np

from prep.demo import files
from prep.demo.camera import Camera, dot
from prep.demo.job import Defaults, Job, split_of
from prep.demo.scenes import room
from prep.demo.views import walk

from . import CAMERAS, NUMBERS, SPLITS

DEFAULTS = Defaults(scenes=3, frames=3, size=(96, 128))
INCH, SHIFT = 0.0254, 0.1


def write(job: Job) -> None:
    (height, width), focal = job.size, 0.866 * job.size[1]
    lens = Camera(job.size, focal, focal, (width - 1) / 2, (height - 1) / 2 + SHIFT * focal)
    m = [width / 2 / focal, 0, 0, 0, height / 2 / focal, SHIFT, 0, 0, -1]
    lenses, splits = [",".join(["scene_name", *NUMBERS])], ["scene_name,camera_name,frame_id,split_partition_name"]
    for index in range(job.scenes):
        name, cameras = f"ai_{index // 10 + 1:03}_{index % 10 + 1:03}", []
        lenses.append(f"{name} {files.numbers([INCH, *m])}".replace(" ", ","))
        for number, camera, photo, depth in walk(job, room, index, lens):
            light, distance = np.square(photo / np.float32(128)), depth * np.sqrt(dot(lens.rays(), lens.rays()))
            for folder, ending, values in (("final", "color", light), ("geometry", "depth_meters", distance)):
                path = f"{name}/images/scene_cam_00_{folder}_hdf5/frame.{number:04}.{ending}.hdf5"
                job.write(path, files.hdf5(dataset=values.astype(np.float16)))
            splits.append(f"{name},cam_00,{number},{split_of(index)}")
            cameras.append(camera)
        for kind, rows in {
            "positions": [camera.centre / INCH for camera in cameras],
            "orientations": [camera.rotation * [1, -1, -1] for camera in cameras],
        }.items():
            job.write(f"{name}/_detail/cam_00/camera_keyframe_{kind}.hdf5", files.hdf5(dataset=np.array(rows)))
    job.write(CAMERAS, files.lines(lenses))
    job.write(SPLITS, files.lines(splits))
