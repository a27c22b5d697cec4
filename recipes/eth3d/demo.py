"""Generates ETH3D's high-resolution scenes: photos through a distorting lens, with sparse laser depth."""

import numpy as np

from prep.demo import files
from prep.demo.camera import Camera, quaternion, tan_ratio
from prep.demo.job import Defaults, Job
from prep.demo.noise import white_noise
from prep.demo.render import render
from prep.demo.scenes import garden, room, street
from prep.fields import Array

DEFAULTS = Defaults(scenes=3, frames=3, size=(224, 336))
SCENES = ("courtyard", "office", "playground", "delivery_area", "facade", "pipes", "meadow", "relief")
DISTORTION = (0.21, 0.2, 0.0004, -0.0003, -0.16, 0.1, 0.0009, 0.0005)


def _thin_prism_fisheye(x: Array, y: Array) -> tuple[Array, Array]:
    """Invert COLMAP's lens model by iteration. Dividing by the square of the gain is close to Newton's step."""
    k1, k2, p1, p2, k3, k4, sx, sy = DISTORTION
    u, v = (value / (1 + 0.17 * (x * x + y * y)) for value in (x, y))
    for _ in range(5):
        s = u * u + v * v
        gain, cross = 1 + s * (k1 + s * (k2 + s * (k3 + s * k4))), 2 * (p1 * v + p2 * u)
        u, v = (
            w + (goal - w * (gain + cross) - s * bias) / (gain * gain)
            for w, goal, bias in ((u, x, p2 + sx), (v, y, p1 + sy))
        )
    ratio = tan_ratio(u * u + v * v)
    return u * ratio, v * ratio


def write(job: Job) -> None:
    height, width = job.size
    focal = round(0.5636 * max(job.size), 2)
    lens = Camera(job.size, focal, focal + 0.03, round(width * 0.502, 2), round(height * 0.498, 2), _thin_prism_fisheye)
    # COLMAP has the first pixel's centre at (0.5, 0.5).
    parameters = files.numbers([lens.fx, lens.fy, lens.cx + 0.5, lens.cy + 0.5, *DISTORTION])
    for index, name in job.scene_names(SCENES, "site{}".format):
        scene, poses = (street, room, garden)[index % 3](job.random(index)), []
        for frame in range(job.frames):
            camera, image = lens.at(scene.pose(frame / 2)), f"dslr_images/DSC_{286 + frame:04}.JPG"
            photo, depth = render(scene, camera, "photo", "depth")
            for top in range(0, height, 64):
                band = depth[top : top + 64]
                band[white_noise(band.shape, frame, top) > 0.35] = np.inf
            job.write(f"{name}/images/{image}", files.picture(photo))
            depth.astype("<f4", copy=False).tofile(job.path(f"{name}/ground_truth_depth/{image}"))
            pose = files.numbers([*quaternion(camera.rotation.T), *camera.extrinsics[:, 3]])
            poses.append(f"{frame + 1} {pose} 0 {image}\n")
        for kind, rows in {
            "cameras": [
                "# CAMERA_ID, MODEL, WIDTH, HEIGHT, PARAMS[]",
                f"0 THIN_PRISM_FISHEYE {width} {height} {parameters}",
            ],
            "images": ["# IMAGE_ID, QW, QX, QY, QZ, TX, TY, TZ, CAMERA_ID, NAME", "# POINTS2D[]", *reversed(poses)],
            "points3D": ["# POINT3D_ID, X, Y, Z, R, G, B, ERROR, TRACK[]"],
        }.items():
            job.write(f"{name}/dslr_calibration_jpg/{kind}.txt", files.lines(rows))
