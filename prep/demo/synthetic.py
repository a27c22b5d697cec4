"""The rendered datasets, which come with flow and with the passes of their renderers: Sintel and EDEN."""

import numpy as np

from prep.demo import files
from prep.demo.camera import Camera
from prep.demo.job import Job
from prep.demo.render import eight_bit, render
from prep.demo.scenes import garden, room, street
from prep.fields import Array

SINTEL_SKY = 1e11


def _occluded(flow: Array, expected: Array, found: Array) -> Array:
    """Where a pixel leaves the frame, or the next frame's depth is nearer than the one that it should have there."""
    rows, columns = np.indices(found.shape) + np.rint(flow[..., ::-1].transpose(2, 0, 1)).astype(int)
    inside = (rows >= 0) & (rows < found.shape[0]) & (columns >= 0) & (columns < found.shape[1])
    hidden: Array = ~inside | (found[rows * inside, columns * inside] < expected * 0.95)
    return hidden


def sintel(job: Job) -> None:
    for index, name in job.named(lambda n: f"alley_{n}"):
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
