"""Generates TartanAir: flights through streets under a far dome of sky. Every second one is of version 2."""

import numpy as np

from prep.demo import files
from prep.demo.camera import Camera
from prep.demo.job import Defaults, Job
from prep.demo.scenes import street
from prep.demo.views import walk

DEFAULTS = Defaults(scenes=3, frames=3, size=(96, 128))
ENVIRONMENTS, DOME = ("oldtown/", "JapaneseAlley/", "hospital/"), 10_000


def write(job: Job) -> None:
    for index, name in job.scene_names(ENVIRONMENTS, "town{}a/".format):
        folder, side = (f"{name}Data_easy/P000", "lcam_front") if index % 2 else (f"{name}Easy/P000", "left")
        poses = []
        for number, camera, photo, depth in walk(job, street, index, Camera.centred(job.size, job.size[1] / 2)):
            metres, stem = np.minimum(depth, DOME).astype("<f4"), f"{folder}/depth_{side}/{number:06}_{side}_depth"
            if index % 2:
                job.write(f"{stem}.png", files.picture(metres[..., None].view(np.uint8)[..., [2, 1, 0, 3]], "PNG"))
            else:
                job.write(f"{stem}.npy", files.npy(metres))
            job.write(f"{folder}/image_{side}/{number:06}_{side}.png", files.png(photo))
            poses.append(files.pose_record(camera.rotation[:, [2, 0, 1]], camera.centre))
        job.write(f"{folder}/pose_{side}.txt", files.lines(poses))
