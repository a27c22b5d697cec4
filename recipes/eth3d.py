"""ETH3D (Schöps et al., CVPR 2017). Its laser depth fits only the distorted photos."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Annotated

import numpy as np

from prep import fields
from prep.errors import Damaged
from prep.fields import Sample
from prep.formats import colmap, floats, images
from prep.geometry import cameras
from prep.geometry.curves import Curve, Depth, known
from prep.geometry.resample import size_of
from prep.recipe import Dataset, Files, Item, Note, Option, Recipe, split_by_scene
from prep.source import File, Source

MODEL = "THIN_PRISM_FISHEYE"
Shot = tuple[colmap.Camera | None, colmap.View | None]


def shots(lenses: File | None, poses: File | None) -> tuple[dict[str, Shot], Shot]:
    """Camera and pose by photo's stem, and what is known of a photo that images.txt does not list."""
    models = lenses.read(colmap.cameras) if lenses else {}
    if lenses and (others := {camera.model for camera in models.values()} - {MODEL}):
        raise Damaged(f"not the {MODEL} cameras of the distorted photos", ", ".join(sorted(others)), lenses.name)
    views = poses.read(colmap.views) if poses else {}
    listed: dict[str, Shot] = {PurePosixPath(name).stem: (models.get(v.camera), v) for name, v in views.items()}
    return listed, (next(iter(models.values())) if len(models) == 1 else None, None)


@dataclass(frozen=True)
class Eth3d(Recipe):
    """ETH3D: 24-megapixel photos with sparse laser depth in metres, and their cameras.

    Download <scene>_dslr_jpg.7z and <scene>_dslr_depth.7z for each training scene. The undistorted photos are not used.
    """

    name = "eth3d"
    layout = "<scene>/images/dslr_images/<stem>.JPG and <scene>/ground_truth_depth/dslr_images/<stem>.JPG"
    memory = 1.5e9

    near: Annotated[float, Option("Clip nearer depth to this, in metres.")] = 0.0
    far: Annotated[float, Option("Clip farther depth to this, in metres.")] = 50.0

    @property
    def scale(self) -> Curve:
        return Curve("none", self.near, self.far)

    def describe(self, raw: Source) -> Dataset:
        stored = (fields.RGB, fields.SPARSE_DEPTH, fields.INTRINSICS, fields.DISTORTION, fields.POSE)
        return Dataset(stored, Depth(self.scale), (512, 512), (4096, 6144), info={"camera_model": MODEL.lower()})

    def scan(self, raw: Source) -> Iterator[Item | Note]:
        photos, maps = (
            raw.find(f"([^/]+)/{top}/dslr_images", r"(.+)\.jpe?g") for top in ("images", "ground_truth_depth")
        )
        lenses, poses = (raw.find("([^/]+)/dslr_calibration_jpg", rf"{name}\.txt") for name in ("cameras", "images"))
        if maps.keys() - photos.keys() and raw.find("([^/]+)/images/dslr_images_undistorted", r"(.+)\.jpe?g"):
            yield Note("The undistorted photos do not fit the depth maps. Download <scene>_dslr_jpg.7z.")
        keys = maps | photos
        scenes = {key.partition("/")[0] for key in keys}
        calibration = {scene: shots(lenses.get(scene), poses.get(scene)) for scene in sorted(scenes)}
        for key in keys:
            scene, stem = key.split("/")
            listed, unlisted = calibration[scene]
            files = {"photo": photos.get(key), "depth": maps.get(key)}
            yield Item(key, scene, split_by_scene(scene), files, listed.get(stem, unlisted))

    def convert(self, files: Files) -> Sample:
        camera, view = files.data
        photo = files.read("photo", images.rgb)
        height, width = size = size_of(photo)
        # The dump has no header, and a photo that someone turned upright would have just as many pixels.
        if size != camera.size if camera else height > width:
            raise Damaged("photo has been turned or resized", f"{width}x{height}", files.name("photo"))
        metres = files.read("depth", lambda data: known(floats.dump(data, size)))
        sample = {"rgb": photo, "depth": self.scale.encode(metres)}
        if camera:
            sample |= {"intrinsics": cameras.intrinsics(*camera.pinhole), "distortion": np.array(camera.distortion)}
        if view:
            sample["pose"] = cameras.inverted(cameras.pose(cameras.from_quaternion(view.quaternion), view.translation))
        return sample
