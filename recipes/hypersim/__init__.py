"""Hypersim (Roberts et al., ICCV 2021). It has linear light and ray distance, seen through tilt-shift lenses."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from prep import fields
from prep.errors import Damaged, PrepError
from prep.fields import Array, Sample, Size
from prep.formats import hdf5, images, text
from prep.geometry import axes, cameras, epipolar, lens
from prep.geometry.curves import Depth
from prep.geometry.resample import size_of
from prep.recipe import Dataset, Files, Item, Recipe, Skip
from prep.source import File, Source, join

SCENE, FRAME, GAMMA = r"(ai_\d+_\d+)", (768, 1024), 2.2
CAMERAS, SPLITS = "metadata_camera_parameters.csv", "metadata_images_split_scene_v1.csv"
NUMBERS = ("settings_units_info_meters_scale", *(f"M_cam_from_uv_{i}{j}" for i in range(3) for j in range(3)))
_LUMA = (0.3, 0.59, 0.11)
_STEPS = np.array([round(((level + 0.5) / 255) ** GAMMA, 12) for level in range(255)])  # where each 8-bit level ends
_HALVES = np.nan_to_num(np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32), posinf=1e6, neginf=0)


def tone_mapped(light: Array, has_geometry: Array) -> Array:
    """The official curve, which makes the 90th percentile of brightness 0.8. It is a table of all float16 values."""
    codes = (light if light.dtype == np.float16 else light.clip(-1, 65504).astype(np.float16)).view(np.uint16)
    red, green, blue = (cv2.LUT(plane, _HALVES * share) for plane, share in zip(cv2.split(codes), _LUMA, strict=True))
    total: Array = red + green + blue
    brightness, scale = total[has_geometry], 1.0
    if brightness.size:
        bright = float(np.percentile(brightness, 90, overwrite_input=True))
        scale = round(0.8**GAMMA, 12) / bright if bright >= 1e-4 else 0.0
    levels: Array = np.searchsorted(_STEPS, _HALVES.astype(float) * scale).astype(np.uint8)
    return cv2.LUT(codes, levels)


@lru_cache(maxsize=2)
def pinhole(m: tuple[float, ...], size: Size) -> tuple[Array, Array, Array]:
    """The intrinsics of a scene's lens, the rotation from its tilted camera to that pinhole, and each ray's length."""
    to_uv = cameras.intrinsics(2 / size[1], -2 / size[0], 1 / size[1] - 1, 1 - 1 / size[0])
    rays = cameras.product(axes.matrix("opengl"), cameras.product(np.reshape(m, (3, 3)), to_uv))
    if not np.linalg.det(rays) > 0:
        raise Damaged("M_cam_from_uv is no camera", "", CAMERAS)
    k, rotation = cameras.factored(epipolar.inverse(rays))
    y = (np.arange(size[0])[:, None] - k[1, 2]) / k[1, 1]
    x = (np.arange(size[1]) - k[0, 2] - k[0, 1] * y) / k[0, 0]
    return k, rotation, lens.lengths(np.dstack(np.broadcast_arrays(x, y))).astype(np.float32)


def _table(raw: Source, name: str, *headings: str) -> tuple[File, list[tuple[int, tuple[str, ...]]]]:
    if not (file := raw.find("", name.replace(".", r"\.")).get("")):
        raise PrepError(f"--raw has Hypersim's scenes, but not {name}. Add it from the repository apple/ml-hypersim.")
    return file, file.read(lambda data: list(text.table(data, "scene_name", *headings)))


@dataclass(frozen=True)
class Hypersim(Recipe):
    """Hypersim: rendered interiors with depth in metres, intrinsics and poses.

    Download any of the ai_<volume>_<number>.zip scenes. Add metadata_camera_parameters.csv and
    metadata_images_split_scene_v1.csv, which are in the repository apple/ml-hypersim.
    """

    name = "hypersim"
    layout = "<scene>/images/scene_cam_00_{final,geometry}_hdf5/frame.<n>.{color,depth_meters}.hdf5"

    def describe(self, raw: Source) -> Dataset:
        stored = (fields.RGB, fields.RGB_FILE, fields.DEPTH, fields.INTRINSICS, fields.POSE)
        return Dataset(stored, Depth(), FRAME, FRAME, "official")

    def scan(self, raw: Source) -> Iterator[Item | Skip]:
        def frames(folder: str, ending: str) -> dict[str, File]:
            return raw.find(rf"{SCENE}/images/scene_(cam_\d+)_{folder}", rf"frame\.(\d+)\.{ending}", key=str.lower)

        photos = frames("final_preview", r"tonemap\.jpg") | frames("final_hdf5", r"color\.hdf5")
        if not (found := dict(join({"depth": frames("geometry_hdf5", r"depth_meters\.hdf5"), "photo": photos}))):
            return
        file, rows = _table(raw, CAMERAS, *NUMBERS)
        with file.named_in_errors():
            lenses = {scene: text.numbers(numbers, line) for line, (scene, *numbers) in rows}
        splits = {scene: split for _, (scene, split) in _table(raw, SPLITS, "split_partition_name")[1] if split}
        tracks = raw.find(
            rf"{SCENE}/_detail/(cam_\d+)", r"camera_keyframe_(positions|orientations)\.hdf5", key=str.lower
        )
        for key, files in found.items():
            scene, camera, frame = key.split("/")
            files |= {role: tracks.get(f"{scene}/{camera}/{role}") for role in ("positions", "orientations")}
            if scene in lenses:
                # No `time`: each of a scene's cameras numbers its own frames, which are far apart.
                yield Item(key, scene, splits.get(scene), files, (int(frame), *lenses[scene]))
            else:
                yield Skip(key, f"its scene is not in {CAMERAS}", file.name)

    def convert(self, files: Files) -> Sample:
        frame, metres_per_unit, *m = files.data
        distance = files.read("depth", lambda data: hdf5.grid(data, "dataset")).astype(np.float32)
        k, tilt, lengths = pinhole(tuple(m), size_of(distance))
        sample = {"depth": self.scale.encode_known(distance / lengths), "intrinsics": k}
        if files.name("photo").lower().endswith(".jpg"):
            sample["rgb_file"] = files.read("photo", images.checked_file)
        else:
            light = files.read("photo", lambda data: hdf5.grid(data, "dataset", (*distance.shape, 3)))
            sample["rgb"] = tone_mapped(light, np.isfinite(distance))
        if "positions" in files and "orientations" in files:
            # By number, as the frames that were withdrawn keep their rows.
            place = files.read("positions", lambda data: hdf5.grid(data, "dataset", (3,), frame))
            turn = files.read("orientations", lambda data: hdf5.grid(data, "dataset", (3, 3), frame))
            turn = cameras.product(turn, cameras.product(axes.matrix("opengl"), tilt.T))
            sample["pose"] = cameras.pose(turn, place.astype(float) * metres_per_unit)
        return sample
