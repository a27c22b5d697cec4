"""Generates EDEN: stereo views of gardens in several lights, with labels, flow and the passes of a renderer."""

from dataclasses import replace

import numpy as np

from prep.demo import files
from prep.demo.camera import Camera, matmul
from prep.demo.job import Defaults, Job
from prep.demo.render import eight_bit, render
from prep.demo.scenes import LIGHTS, Light, garden

DEFAULTS = Defaults(scenes=3, frames=3, size=(192, 256))
SCENES = ("0001", "0003", "0005", "0006", "0008")
CLASSES = {
    "grass": 2, "pavement": 8, "hedge": 10, "topiary": 20, "plant": 20, "rose": 30, "tree": 102, "fence": 103,
    "flowerpot": 105, "stone": 106,
}  # fmt: skip
SKY_CLASS = 223
BASELINE = 0.03
LIGHTING = LIGHTS | {
    "overcast": Light((0.14, 0.14, 0.14), (0.8, 0.81, 0.83), (0.6, 0.63, 0.68), (0.8, 0.81, 0.83), 0.9),
    "sunset": Light((0.8, 0.5, 0.25), (0.48, 0.43, 0.48), (0.3, 0.36, 0.6), (0.96, 0.7, 0.48), 0.1),
    "twilight": Light((0.15, 0.12, 0.14), (0.36, 0.39, 0.55), (0.08, 0.12, 0.32), (0.5, 0.42, 0.52), 0.0),
}


def write(job: Job) -> None:
    """Write every modality of every frame.

    No real file of the normals, flow, albedo or glossy pass is known, so they follow the depth's MAT files.
    Normals are in the camera's frame, and RT_L maps the world to the camera, both with OpenCV's axes.
    """
    lens = Camera.centred(job.size, job.size[1])
    k = lens.intrinsics
    k[:2, 2] += 0.5  # EDEN's 320 and 240 are counted from the first pixel's corner
    for index, name in job.scene_names(SCENES, "{:04}".format):
        plan = garden(job.random(index))
        classes, numbers = plan.classes(CLASSES, SKY_CLASS)
        lights = [list(LIGHTING)[(index + 3 * turn) % len(LIGHTING)] for turn in range(min(job.frames, 2))]
        for turn, light in enumerate(lights):
            scene = replace(plan, light=LIGHTING[light])
            for number in range(1, len(range(turn, job.frames, 2)) + 1):
                left, following = (lens.at(scene.pose(2 * turn + step / 8)) for step in (number, number + 1))
                right, stem = left.shifted((BASELINE, 0, 0)), f"{name}/{light}/A_{number:04}"
                layers = "photo", "depth", "solid", "normal", "albedo", "shading"
                photo, depth, solid, normal, albedo, shading = render(scene, left, *layers)
                metres = np.where(solid < 0, 0, depth)
                for path, image in {
                    f"RGB/{stem}_L": photo,
                    f"RGB/{stem}_R": render(scene, right, "photo")[0],
                    f"Depth/{stem}_L_vis": eight_bit(metres / 25),
                    f"Segmentation/{stem}_L_Sem": classes.astype(np.uint8)[solid],
                    f"Segmentation/{stem}_L_Inst": (100 * classes + numbers).astype(np.uint16)[solid],
                }.items():
                    job.write(f"{path}.png", files.png(image))
                for variable, values in {
                    "Depth": metres[..., None],
                    "SurfaceNormal": matmul(left.rotation.T, normal.T).T,
                    "ForwardFlow": left.flow(depth, following)[0],
                    "Albedo": albedo,
                    "Glossy": shading,
                }.items():
                    job.write(f"{variable}/{stem}_L.mat", files.mat(**{variable: values + 0}))
                matrices = {"K_L": k, "RT_L": left.extrinsics, "K_R": k, "RT_R": right.extrinsics}
                job.write(f"cam_matrix/{stem}.mat", files.mat(**matrices))
