"""Generates COLMAP's dense workspaces of streets, each in a unit of its own and with a model in text."""

import numpy as np

from prep.demo import files
from prep.demo.camera import Camera, quaternion
from prep.demo.job import Defaults, Job
from prep.demo.scenes import street
from prep.demo.views import walk

DEFAULTS = Defaults(scenes=3, frames=3, size=(96, 128))


def write(job: Job) -> None:
    (height, width), lens = job.size, Camera.centred(job.size, 0.9 * job.size[1])
    for index, name in job.scene_names((), "site_{:02}/dense".format):
        unit, poses = job.random(index, "unit")(0.3, 0.6), []
        for number, camera, photo, depth in walk(job, street, index, lens):
            values = np.where(np.isfinite(depth), depth * np.float32(unit), 0).astype("<f4")
            job.write(f"{name}/images/{number:04}.jpg", files.picture(photo))
            job.write(
                f"{name}/stereo/depth_maps/{number:04}.jpg.geometric.bin", b"%d&%d&1&" % (width, height) + values.data
            )
            pose = files.numbers([*quaternion(camera.rotation.T), *camera.extrinsics[:, 3] * unit])
            poses.append(f"{number + 1} {pose} 1 {number:04}.jpg\n")
        job.write(f"{name}/sparse/images.txt", files.lines(poses))
        parameters = files.numbers([width, height, lens.fx, lens.fy, width / 2, height / 2])
        job.write(f"{name}/sparse/cameras.txt", files.lines([f"1 PINHOLE {parameters}"]))
