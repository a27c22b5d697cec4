"""Mountain photos with depth from an elevation model: GeoPose3K and LandscapeAR."""

import math
from dataclasses import replace

import numpy as np

from prep.demo import files
from prep.demo.camera import Camera, cos, cylinder, dot, sin, times
from prep.demo.job import Job, split_of
from prep.demo.render import eight_bit, render
from prep.demo.scenes import Scene, bare, mountains
from prep.fields import Array

LAND_COVER = np.array([(0.72, 0.86, 0.41), (0.46, 0.86, 0.39), (0.94, 0.95, 0.78), (0.61, 0.85, 0.86), (0, 0, 0)])
"""The colours of terrain.COVER, and then the sky's."""
SAMPLE_NAMES = ("{}", "eth_ch1_{}_01024", "flickr_sge_{}_grid_1_0.004_0.004.xml_1_1_1.1327")
VALLEY_FLOOR = 900.0
"""Metres above the sea."""
LSAR_SKY = 500_000
LSAR_NEAR = 49.9
LSAR_TRAIN = (
    "alps_eiger_46.539367_7.832778_30",
    "alps_grande_casse_45.361771_6.857759_10",
    "alps_gran_paradiso_45.517398_7.266776_10",
    "alps_chamonix_45.99681_7.055562_30",
    "alps_matterhorn_45.999444_7.832778_30",
    "alps_ortler_46.508516_10.544109_10km_maximg",
    "alps_wildspitze_46.884126_10.866988_10",
)
LSAR_TEST = ("andes_huascaran_-9.122187_-77.605310_30", "yosemite")


def _focal(width: int, view: float) -> float:
    return width / 2 * cos(view / 2) / sin(view / 2)


def _midsummer_sun(hour: int, latitude: float) -> Array:
    angle, tilt, north = (hour - 12.5) * math.pi / 12, 0.409, math.radians(latitude)
    noon, pole = cos(tilt) * cos(angle), sin(tilt)
    return np.array(
        [-cos(tilt) * sin(angle), pole * cos(north) - noon * sin(north), pole * sin(north) + noon * cos(north)],
        np.float32,
    )


def _write_maps(job: Job, folder: str, scene: Scene, camera: Camera, latitude: float) -> None:
    distance, normal, cover = render(bare(scene), camera, "distance", "normal", "cover")
    land, normal = cover >= 0, np.ascontiguousarray(normal.transpose(2, 0, 1))
    job.write(f"{folder}/distance_crop.pfm.gz", files.gzipped(files.pfm(np.where(land, distance, -1))))
    job.write(f"{folder}/labels_crop.png", files.png(eight_bit(LAND_COVER)[cover]))
    for frame, vectors in (("World", normal), ("Camera", times(camera.rotation.T, normal))):
        job.write(f"{folder}/normals{frame}_crop.png", files.png(np.dstack(list(eight_bit((vectors + 1) / 2 * land)))))
    for hour in range(4, 22):
        lit = eight_bit((0.15 + 0.6 * np.maximum(dot(normal, _midsummer_sun(hour, latitude)), 0)) * land)
        job.write(f"{folder}/pano_crop_{hour}.jpg", files.picture(lit, mode="RGB"))


def _within(view: Camera, frame: Camera) -> Array:
    """The pixels of `view` that the pinhole camera `frame`, at the same place, sees too."""
    x, y, z = times(times(frame.rotation.T, view.rotation), view.rays())
    seen: Array = (np.abs(x) * frame.fx < z * frame.size[1] / 2) & (np.abs(y) * frame.fy < z * frame.size[0] / 2)
    return seen


def geopose3k(job: Job) -> None:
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
            camera = Camera.centred((height, width), _focal(width, view)).at(pose)
            _write_maps(job, f"{root}/{name}/pinhole", scene, camera, latitude)
            larger = job.assorted and number % 4 == 1
            (photo,) = render(scene, camera.resized((height * 3 // 2, width * 3 // 2)) if larger else camera, "photo")
            extension = ("jpg", "jpeg", "jpg", "jpg", "png")[number % 5]
            job.write(f"{root}/{name}/photo.{extension}", (files.png if extension == "png" else files.picture)(photo))

            panorama = Camera.centred((height * 3 // 4, width * 3 // 4), width * 0.75 / view, cylinder)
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


def _earth(latitude: float, longitude: float) -> tuple[Array, Array]:
    """The rotation from east, north and up to Earth-centred axes, and the valley floor's place in them (WGS84)."""
    (a, b), (c, d) = ((sin(math.radians(angle)), cos(math.radians(angle))) for angle in (latitude, longitude))
    axes = np.array([[-c, -a * d, b * d], [d, -a * c, b * c], [0, b, a]])
    radius = 6378137 / math.sqrt(1 - 0.00669438 * a * a)
    return axes, axes[:, 2] * (radius * np.array([1, 1, 1 - 0.00669438]) + VALLEY_FLOOR)


def lsar(job: Job) -> None:
    """What the authors' renderer writes. Scenes past the nine official archives get names of the same kind."""
    archives = {"train": iter(LSAR_TRAIN), "test": iter(LSAR_TEST)}
    for index in range(job.scenes):
        scene, split = mountains(job.random(index)), "test" if split_of(index) == "test" else "train"
        name = next(archives[split], f"{'yosemite' if split == 'test' else 'alps'}_{index}")
        root, place = f"{name}/export/rendered_dataset", (scene.random(45.8, 47), scene.random(7, 11))
        axes, origin = _earth(*place)
        job.write(f"{root}/scene_info.txt", files.lines([f"center:{files.numbers(origin, '.12g')}"]))
        for frame in range(job.frames):
            number = index * job.frames + frame
            stem, view = (
                f"{10163768706 + number}_{job.random(index, frame).below(16**10):010x}_b",
                scene.random(0.75, 1),
            )
            height, width = size = job.photo_size(number)
            camera = Camera.centred(size, _focal(max(size), view)).at(scene.pose(frame))
            (photo,) = render(scene, camera, "photo")
            albedo, depth = render(bare(scene), camera, "albedo", "depth")
            texture = eight_bit(albedo)
            for suffix, image in {"": photo, "_texture": texture, "_transparent": photo // 2 + texture // 2}.items():
                job.write(f"{root}/real/{stem}{suffix}.png", files.png(image))
            rows = ("%g " * width % tuple(row) for row in np.minimum(depth, LSAR_SKY).tolist())
            job.write(f"{root}/real/{stem}_texture_depth.txt.gz", files.gzipped(files.lines(rows)))

            opengl = replace(
                camera, rotation=times(axes, camera.rotation) * [1, -1, -1], centre=times(axes, camera.centre)
            )
            span = LSAR_NEAR - LSAR_SKY
            projection = np.diag([2 * camera.fx / width, 2 * camera.fy / height, (LSAR_NEAR + LSAR_SKY) / span, 0])
            projection[2, 3], projection[3, 2] = 2 * LSAR_NEAR * LSAR_SKY / span, -1
            for kind, matrix in {
                "modelview": np.vstack([opengl.extrinsics, (0, 0, 0, 1)]),
                "projection": projection,
            }.items():
                job.write(f"{root}/real/{stem}_{kind}.txt", files.lines(files.numbers(row, "14.9g") for row in matrix))
            gps = files.numbers([*place, VALLEY_FLOOR + camera.centre[2]])
            properties = ["isAboveGround 1", f"fov {math.degrees(view):.6g}", f"gps {gps}", "100"]
            job.write(f"{root}/{stem}_properties.txt", files.lines(properties))
