"""MegaDepth's cameras, from the index files of D2-Net, LoFTR, glue-factory and RoMa."""

import re
from collections.abc import Collection

import numpy as np

from prep.fields import Sample, Size
from prep.formats import pickles
from prep.formats.checks import decoding
from prep.geometry import cameras as geometry
from prep.geometry.resample import have_one_shape
from prep.recipe import Files
from prep.source import File, Source

# A scene's further reconstructions have worlds and units of their own, so only the first one's cameras are taken.
_MAP = re.compile(r"(?:([^/]+)/dense0/depths|depth_undistorted/([^/]+))/([^/]+)\.h5$")


def files(raw: Source) -> dict[str, File]:
    """The index files, by folder, scene and the rest of their names. LoFTR has several for a scene."""
    in_any_folder = raw.find("([^/]+)", r"(\d{4})(_\d\.\d+_\d\.\d+)\.(npz)")
    return raw.find("([^/]*scene_info[^/]*)", r"(\d{4})([._].*|)\.(np[zy])") | in_any_folder


def cameras(raw: Source, scenes: Collection[str]) -> dict[str, list[float]]:
    """The nine numbers of K and the sixteen from world to camera, by <scene>/0/<stem>."""
    found = {}
    for key, file in sorted(raw.cached(files).items()):
        if key.split("/")[1] not in scenes:
            continue
        with raw.seekable(file).open() as stream, decoding("scene_info"):
            for path, k, pose in zip(*pickles.columns(stream, ("depth_paths", "intrinsics", "poses")), strict=True):
                if path is not None and k is not None and pose is not None and (match := _MAP.search(path)):
                    numbers = np.concatenate([np.reshape(k, 9), np.reshape(pose, 16)], dtype=float)
                    if np.isfinite(numbers).all():
                        found[f"{match[1] or match[2]}/0/{match[3]}"] = numbers.tolist()
    return found


def fields(files: Files, size: Size) -> Sample:
    """An item's camera, for its picture of this size. The files have the principal point in their picture's middle."""
    k, pose = geometry.checked(np.reshape(files.data[:9], (3, 3))), np.reshape(files.data[9:], (4, 4))
    calibrated = round(2 * k[1, 2]), round(2 * k[0, 2])
    if not have_one_shape(calibrated, size):
        files.count("photos without a camera, as scene_info is for another shape")
        return {}
    k[:2, 2] -= 0.5
    return {"intrinsics": geometry.rescaled(k, calibrated, size), "pose": geometry.inverted(pose)}
