"""Generates Middlebury's pairs, in rooms. A scene has one pair, whose right camera has its centre further right."""

from dataclasses import replace

import numpy as np

from prep.demo import files
from prep.demo.camera import Camera
from prep.demo.job import Defaults, Job
from prep.demo.render import render
from prep.demo.scenes import room

DEFAULTS = Defaults(scenes=8, frames=1, size=(96, 128))
SCENES = ("Motorcycle", "Adirondack", "Playtable", "Piano", "Jadeplant", "Playroom", "Shelves", "Vintage")
BASELINE, OFFSET = 0.193, 2


def write(job: Job) -> None:
    (height, width), lens = job.size, Camera.centred(job.size, job.size[1])
    for index, name in job.scene_names(SCENES, "Scene{}".format):
        scene, folder = room(job.random(index)), f"MiddEval3/trainingQ/{name}"
        left = lens.at(scene.pose(0))
        right = replace(left.shifted((BASELINE, 0, 0)), cx=lens.cx + OFFSET)
        photo, depth = render(scene, left, "photo", "depth")
        disparity = np.float32(lens.fx * BASELINE) / depth - OFFSET
        job.write(f"{folder}/im0.png", files.png(photo))
        job.write(f"{folder}/im1.png", files.png(*render(scene, right, "photo")))
        job.write(f"{folder}/disp0GT.pfm", files.pfm(disparity))
        job.write(
            f"{folder}/mask0nocc.png", files.png(np.where(disparity < np.arange(width), 255, 128).astype(np.uint8))
        )
        rows = [f"cam{n}=[{'; '.join(map(files.numbers, each.intrinsics))}]" for n, each in enumerate((left, right))]
        rows += [f"doffs={OFFSET}", f"baseline={1000 * BASELINE:g}", f"width={width}", f"height={height}"]
        job.write(f"{folder}/calib.txt", files.lines(rows))
