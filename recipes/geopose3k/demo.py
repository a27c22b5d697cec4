"""Generates GeoPose3K: mountain photos, with maps rendered from an elevation model."""

import math
from dataclasses import replace

import numpy as np

from prep.demo import files
from prep.demo.camera import Camera, cos, dot, focal_length, matmul, sin, tan_ratio
from prep.demo.job import Defaults, Job, split_of
from prep.demo.render import eight_bit, render
from prep.demo.scenes import Scene, mountains, terrain_only
from prep.demo.terrain import VALLEY_FLOOR
from prep.fields import Array

DEFAULTS = Defaults(scenes=8, frames=1, size=(192, 288))
LAND_COVER = np.array([(0.72, 0.86, 0.41), (0.46, 0.86, 0.39), (0.94, 0.95, 0.78), (0.61, 0.85, 0.86), (0, 0, 0)])
"""The colours of grassland, forest, bare rock and glacier, as `Terrain.cover` numbers them, and then the sky's."""
SAMPLE_NAMES = ("{}", "eth_ch1_{}_01024", "flickr_sge_{}_grid_1_0.004_0.004.xml_1_1_1.1327")


def _cylinder(u: Array, v: Array) -> tuple[Array, Array]:
    x = u * tan_ratio(u * u)
    return x, v * np.sqrt(1 + x * x)


def _midsummer_sun(hour: int, latitude: float) -> Array:
    angle, tilt, north = (hour - 12.5) * math.pi / 12, 0.409, math.radians(latitude)
    noon, pole = cos(tilt) * cos(angle), sin(tilt)
    return np.array(
        [-cos(tilt) * sin(angle), pole * cos(north) - noon * sin(north), pole * sin(north) + noon * cos(north)],
        np.float32,
    )


def _write_maps(job: Job, folder: str, scene: Scene, camera: Camera, latitude: float) -> None:
    distance, normal, cover = render(terrain_only(scene), camera, "distance", "normal", "cover")
    land, normal = cover >= 0, np.ascontiguousarray(normal.transpose(2, 0, 1))
    job.write(f"{folder}/distance_crop.pfm.gz", files.gzipped(files.pfm(np.where(land, distance, -1))))
    job.write(f"{folder}/labels_crop.png", files.png(eight_bit(LAND_COVER)[cover]))
    for frame, vectors in (("World", normal), ("Camera", matmul(camera.rotation.T, normal))):
        job.write(f"{folder}/normals{frame}_crop.png", files.png(np.dstack(list(eight_bit((vectors + 1) / 2 * land)))))
    for hour in range(4, 22):
        lit = eight_bit((0.15 + 0.6 * np.maximum(dot(normal, _midsummer_sun(hour, latitude)), 0)) * land)
        job.write(f"{folder}/pano_crop_{hour}.jpg", files.picture(lit, mode="RGB"))


def _within(view: Camera, frame: Camera) -> Array:
    """The pixels of `view` that the pinhole camera `frame`, at the same place, sees too."""
    x, y, z = matmul(matmul(frame.rotation.T, view.rotation), view.rays())
    seen: Array = (np.abs(x) * frame.fx < z * frame.size[1] / 2) & (np.abs(y) * frame.fy < z * frame.size[0] / 2)
    return seen


def write(job: Job) -> None:
    root = "geoPose3K_final_publish"
    lists: dict[str, list[str]] = {"train": [], "val": [], "test": []}
    for index in range(job.scenes):
        scene = mountains(job.random(index))
        latitude, longitude = round(scene.random(45.8, 47), 5), round(scene.random(7, 11), 5)
        for frame in range(job.frames):
            number = index * job.frames + frame
            name = SAMPLE_NAMES[number % 3].format(28561570606 + number)
            lists[split_of(index)].append(name)
            (height, width), pose = job.photo_size(number), scene.pose(frame)
            view = round(scene.random(0.75, 1.0) * width / max(height, width), 6)
            camera = Camera.centred((height, width), focal_length(width, view)).at(pose)
            _write_maps(job, f"{root}/{name}/pinhole", scene, camera, latitude)
            larger = job.varied and number % 4 == 1
            (photo,) = render(scene, camera.resized((height * 3 // 2, width * 3 // 2)) if larger else camera, "photo")
            extension = ("jpg", "jpeg", "jpg", "jpg", "png")[number % 5]
            job.write(f"{root}/{name}/photo.{extension}", (files.png if extension == "png" else files.picture)(photo))

            panorama = Camera.centred((height * 3 // 4, width * 3 // 4), width * 0.75 / view, _cylinder)
            panorama = replace(panorama, cy=panorama.cy + panorama.fy * pose.pitch).at(replace(pose, pitch=0, roll=0))
            _write_maps(job, f"{root}/{name}/cyl", scene, panorama, latitude)
            warped = render(scene, panorama, "photo")[0] * _within(panorama, camera)[..., None]
            job.write(f"{root}/{name}/cyl/photo_crop.jpg", files.picture(warped))

            yaw = math.remainder(1.5 * math.pi - pose.heading, math.tau)
            east, north, up = pose.centre
            place = [latitude + north / 111_200, longitude + east / (111_500 * cos(math.radians(latitude)))]
            refined = [files.numbers(value, ".10g") for value in (*place, VALLEY_FLOOR + up, view)]
            original = [f"{value:.3f}" for value in (latitude + 0.002, longitude - 0.003, VALLEY_FLOOR, view * 1.04)]
            angles = files.numbers([yaw, pose.pitch, pose.roll], ".6g")
            job.write(
                f"{root}/{name}/info.txt", files.lines([("MANUAL", "AUTO")[number % 2], angles, *refined, *original])
            )
            job.write(f"{root}/{name}/license.txt", b"Generated by prep demo. Public domain.\n")
    job.write(f"{root}/README", b"Generated mountains in the layout of GeoPose3K.\n")
    for split, names in lists.items():
        job.write(f"{root}/geoPose3K_final_{split}.txt", files.lines(names))
