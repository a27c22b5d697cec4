"""Generates MPI Sintel: the passes of a renderer, with depth, cameras and flow."""

import numpy as np

from prep.demo import files
from prep.demo.camera import Camera
from prep.demo.job import Defaults, Job
from prep.demo.render import eight_bit, render
from prep.demo.scenes import garden, room, street
from prep.fields import Array

DEFAULTS = Defaults(scenes=3, frames=3, size=(136, 320))
SCENES = ("alley_1", "shaman_2", "cave_2", "market_2", "temple_2", "ambush_6", "bamboo_1", "shaman_3")
SKY_METRES = 1e11


def _occluded(flow: Array, expected: Array, found: Array) -> Array:
    """Where a pixel leaves the frame, or the next frame's depth is nearer than the one that it should have there."""
    rows, columns = np.indices(found.shape) + np.rint(flow[..., ::-1].transpose(2, 0, 1)).astype(int)
    inside = (rows >= 0) & (rows < found.shape[0]) & (columns >= 0) & (columns < found.shape[1])
    hidden: Array = ~inside | (found[rows * inside, columns * inside] < expected * 0.95)
    return hidden


def write(job: Job) -> None:
    for index, name in job.scene_names(SCENES, "shot{}".format):
        scene = (street, garden, room)[index % 3](job.random(index))
        lens = Camera.centred(job.size, round(job.size[1] * scene.random(0.56, 0.8), 2))
        before: tuple[Camera, Array] | None = None

        def save(kind: str, number: int, extension: str, data: bytes, name: str = name) -> None:
            job.write(f"training/{kind}/{name}/frame_{number:04}.{extension}", data)

        for number in range(1, job.frames + 1):
            camera = lens.at(scene.pose(number / 12))
            final, clean, albedo, depth = render(scene, camera, "photo", "clean", "albedo", "depth")
            save("final", number, "png", files.png(final))
            save("clean", number, "png", files.png(eight_bit(clean)))
            save("albedo", number, "png", files.png(eight_bit(albedo)))
            save("invalid", number, "png", files.png(np.zeros(job.size, np.uint8)))
            save("depth", number, "dpt", files.middlebury(np.minimum(depth, SKY_METRES)))
            matrices = np.concatenate([camera.intrinsics.ravel(), camera.extrinsics.ravel()])
            save("camdata_left", number, "cam", files.MIDDLEBURY + matrices.astype("<f8").tobytes())
            if before:
                flow, expected = before[0].flow(before[1], camera)
                save("flow", number - 1, "flo", files.middlebury(flow))
                save("occlusions", number - 1, "png", files.png(eight_bit(_occluded(flow, expected, depth))))
            before = camera, depth
