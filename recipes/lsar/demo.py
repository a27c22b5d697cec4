"""Generates LandscapeAR: mountain photos, with depth rendered from an elevation model."""

import math
from dataclasses import replace

import numpy as np

from prep.demo import files
from prep.demo.camera import Camera, cos, focal_length, matmul, sin
from prep.demo.job import Defaults, Job, split_of
from prep.demo.render import eight_bit, render
from prep.demo.scenes import mountains, terrain_only
from prep.demo.terrain import VALLEY_FLOOR
from prep.fields import Array

DEFAULTS = Defaults(scenes=4, frames=2, size=(192, 288))
SKY_METRES = 500_000
NEAR_METRES = 49.9
TRAIN_ARCHIVES = (
    "alps_eiger_46.539367_7.832778_30",
    "alps_grande_casse_45.361771_6.857759_10",
    "alps_gran_paradiso_45.517398_7.266776_10",
    "alps_chamonix_45.99681_7.055562_30",
    "alps_matterhorn_45.999444_7.832778_30",
    "alps_ortler_46.508516_10.544109_10km_maximg",
    "alps_wildspitze_46.884126_10.866988_10",
)
TEST_ARCHIVES = ("andes_huascaran_-9.122187_-77.605310_30", "yosemite")


def _earth_frame(latitude: float, longitude: float) -> tuple[Array, Array]:
    """The rotation from east, north and up to Earth-centred axes, and the valley floor's place in them (WGS84)."""
    (a, b), (c, d) = ((sin(math.radians(angle)), cos(math.radians(angle))) for angle in (latitude, longitude))
    axes = np.array([[-c, -a * d, b * d], [d, -a * c, b * c], [0, b, a]])
    radius = 6378137 / math.sqrt(1 - 0.00669438 * a * a)
    return axes, axes[:, 2] * (radius * np.array([1, 1, 1 - 0.00669438]) + VALLEY_FLOOR)


def write(job: Job) -> None:
    """Write the files of the authors' renderer. Scenes past the nine official archives get names of the same kind."""
    archives = {"train": iter(TRAIN_ARCHIVES), "test": iter(TEST_ARCHIVES)}
    for index in range(job.scenes):
        scene, split = mountains(job.random(index)), "test" if split_of(index) == "test" else "train"
        name = next(archives[split], f"{'yosemite' if split == 'test' else 'alps'}_{index}")
        root, place = f"{name}/export/rendered_dataset", (scene.random(45.8, 47), scene.random(7, 11))
        axes, origin = _earth_frame(*place)
        job.write(f"{root}/scene_info.txt", files.lines([f"center:{files.numbers(origin, '.12g')}"]))
        for frame in range(job.frames):
            number = index * job.frames + frame
            stem, view = (
                f"{10163768706 + number}_{job.random(index, frame).below(16**10):010x}_b",
                scene.random(0.75, 1),
            )
            height, width = size = job.photo_size(number)
            camera = Camera.centred(size, focal_length(max(size), view)).at(scene.pose(frame))
            (photo,) = render(scene, camera, "photo")
            albedo, depth = render(terrain_only(scene), camera, "albedo", "depth")
            texture = eight_bit(albedo)
            for suffix, image in {"": photo, "_texture": texture, "_transparent": photo // 2 + texture // 2}.items():
                job.write(f"{root}/real/{stem}{suffix}.png", files.png(image))
            rows = ("%g " * width % tuple(row) for row in np.minimum(depth, SKY_METRES).tolist())
            job.write(f"{root}/real/{stem}_texture_depth.txt.gz", files.gzipped(files.lines(rows)))

            opengl = replace(
                camera, rotation=matmul(axes, camera.rotation) * [1, -1, -1], centre=matmul(axes, camera.centre)
            )
            span = NEAR_METRES - SKY_METRES
            projection = np.diag([2 * camera.fx / width, 2 * camera.fy / height, (NEAR_METRES + SKY_METRES) / span, 0])
            projection[2, 3], projection[3, 2] = 2 * NEAR_METRES * SKY_METRES / span, -1
            for kind, matrix in {
                "modelview": np.vstack([opengl.extrinsics, (0, 0, 0, 1)]),
                "projection": projection,
            }.items():
                job.write(f"{root}/real/{stem}_{kind}.txt", files.lines(files.numbers(row, "14.9g") for row in matrix))
            gps = files.numbers([*place, VALLEY_FLOOR + camera.centre[2]])
            properties = ["isAboveGround 1", f"fov {math.degrees(view):.6g}", f"gps {gps}", "100"]
            job.write(f"{root}/{stem}_properties.txt", files.lines(properties))
