"""The rendered datasets, which come with flow and with the passes of their renderers: Sintel and EDEN."""

from dataclasses import replace

import numpy as np

from prep.demo import files
from prep.demo.camera import Camera, times
from prep.demo.job import Job
from prep.demo.render import eight_bit, render
from prep.demo.scenes import LIGHTS, garden, room, street
from prep.fields import Array

SINTEL_SCENES = ("alley_1", "shaman_2", "cave_2", "market_2", "temple_2", "ambush_6", "bamboo_1", "shaman_3")
SINTEL_SKY = 1e11
EDEN_SCENES = ("0001", "0003", "0005", "0006", "0008")
EDEN_CLASSES = {
    "grass": 2, "pavement": 8, "hedge": 10, "topiary": 20, "plant": 20, "rose": 30, "tree": 102, "fence": 103,
    "flowerpot": 105, "stone": 106,
}  # fmt: skip
EDEN_SKY = 223
EDEN_BASELINE = 0.03


def _occluded(flow: Array, expected: Array, found: Array) -> Array:
    """Where a pixel leaves the frame, or the next frame's depth is nearer than the one that it should have there."""
    rows, columns = np.indices(found.shape) + np.rint(flow[..., ::-1].transpose(2, 0, 1)).astype(int)
    inside = (rows >= 0) & (rows < found.shape[0]) & (columns >= 0) & (columns < found.shape[1])
    hidden: Array = ~inside | (found[rows * inside, columns * inside] < expected * 0.95)
    return hidden


def sintel(job: Job) -> None:
    for index, name in job.named(SINTEL_SCENES, "shot{}"):
        scene = (street, garden, room)[index % 3](job.random(index))
        lens = Camera.centred(job.size, round(job.size[1] * scene.random(0.56, 0.8), 2))
        before: tuple[Camera, Array] | None = None

        def write(kind: str, number: int, extension: str, data: bytes, name: str = name) -> None:
            job.write(f"training/{kind}/{name}/frame_{number:04}.{extension}", data)

        for number in range(1, job.frames + 1):
            camera = lens.at(scene.pose(number / 12))
            final, clean, albedo, depth = render(scene, camera, "photo", "clean", "albedo", "depth")
            write("final", number, "png", files.png(final))
            write("clean", number, "png", files.png(eight_bit(clean)))
            write("albedo", number, "png", files.png(eight_bit(albedo)))
            write("invalid", number, "png", files.png(np.zeros(job.size, np.uint8)))
            write("depth", number, "dpt", files.middlebury(np.minimum(depth, SINTEL_SKY)))
            matrices = np.concatenate([camera.intrinsics.ravel(), camera.extrinsics.ravel()])
            write("camdata_left", number, "cam", files.MIDDLEBURY + matrices.astype("<f8").tobytes())
            if before:
                flow, expected = before[0].flow(before[1], camera)
                write("flow", number - 1, "flo", files.middlebury(flow))
                write("occlusions", number - 1, "png", files.png(eight_bit(_occluded(flow, expected, depth))))
            before = camera, depth


def eden(job: Job) -> None:
    """No real file of the normals, flow, albedo or glossy pass is known, so they follow the depth's MAT files.

    Normals are in the camera's frame, and RT_L maps the world to the camera, both with OpenCV's axes.
    """
    lens = Camera.centred(job.size, job.size[1])
    k = lens.intrinsics
    k[:2, 2] += 0.5  # EDEN's 320 and 240 are counted from the first pixel's corner
    for index, name in job.named(EDEN_SCENES, "{:04}"):
        plan = garden(job.random(index))
        classes, numbers = plan.classes(EDEN_CLASSES, EDEN_SKY)
        lights = [list(LIGHTS)[(index + 3 * turn) % len(LIGHTS)] for turn in range(min(job.frames, 2))]
        for turn, light in enumerate(lights):
            scene = replace(plan, light=LIGHTS[light])
            for number in range(1, len(range(turn, job.frames, 2)) + 1):
                left, following = (lens.at(scene.pose(2 * turn + step / 8)) for step in (number, number + 1))
                right, stem = left.shifted((EDEN_BASELINE, 0, 0)), f"{name}/{light}/A_{number:04}"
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
                    "SurfaceNormal": times(left.rotation.T, normal.T).T,
                    "ForwardFlow": left.flow(depth, following)[0],
                    "Albedo": albedo,
                    "Glossy": shading,
                }.items():
                    job.write(f"{variable}/{stem}_L.mat", files.mat(**{variable: values + 0}))
                matrices = {"K_L": k, "RT_L": left.extrinsics, "K_R": k, "RT_R": right.extrinsics}
                job.write(f"cam_matrix/{stem}.mat", files.mat(**matrices))
