"""Middlebury 2014 (Scharstein et al., GCPR 2014), as the third version of its evaluation packs it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from prep import fields
from prep.fields import Sample
from prep.formats import floats, images, middlebury
from prep.geometry.curves import Depth
from prep.geometry.resample import size_of
from prep.places import BY_PLACE, Places
from prep.recipe import Dataset, Files, Item, Note, Recipe
from prep.source import Source, join

FILES = {
    "photo": "im0.png",
    "right photo": "im1.png",
    "disparity": "disp0GT.pfm",
    "calibration": "calib.txt",
    "occlusions": "mask0nocc.png",
}
NON_OCCLUDED = fields.TERRAIN.but(name="non_occluded")
# A last E, L or P marks the same scene with other exposure, other light, or perfect rectification.
PLACES = Places(
    {
        "train": ("artl", "jadeplant", "motorcycle", "piano", "playroom", "shelves", "teddy", "vintage"),
        "val": ("adirondack", "pipes"),
        "test": ("playtable", "recycle"),
    },
    pattern=r"^(motorcycle|piano|playtable|.+)",
)


@dataclass(frozen=True)
class Middlebury(Recipe):
    """Middlebury: indoor stereo pairs with dense disparity from structured light, and depth in metres.

    Download MiddEval3-data-Q.zip and MiddEval3-GT0-Q.zip. With H or F for Q, they have half or full size.
    """

    name = "middlebury"
    layout = "training{Q,H,F}/<scene>/{im0.png,im1.png,disp0GT.pfm,calib.txt}"
    needs = ("photo", "disparity", "calibration")
    places = PLACES

    def describe(self, raw: Source) -> Dataset:
        stored = (fields.RGB, fields.DEPTH, fields.DISPARITY, NON_OCCLUDED, fields.INTRINSICS, *fields.RIG)
        return Dataset(stored, Depth(), (256, 256), splits=BY_PLACE)

    def scan(self, raw: Source) -> Iterator[Item | Note]:
        found = {role: raw.find(r"((?:training|test)[QHF])/([^/]+)", name) for role, name in FILES.items()}
        for key, files in join(found, "photo", "disparity"):
            if (scene := key.partition("/")[2]).lower() == "teddy":
                yield Note("Teddy's published calibration is round numbers, so its metres are only nominal.")
            yield Item(key, scene, PLACES.split(scene), files)

    def convert(self, files: Files) -> Sample:
        photo, disparity = files.read("photo", images.rgb), files.read("disparity", floats.pfm)
        rig = files.read("calibration", lambda data: middlebury.rig(data, size_of(photo)))
        disparity[~np.isfinite(disparity)] = np.nan
        sample = {"rgb": photo, "disparity": disparity, "depth": self.scale.encode(rig.depth(disparity))}
        if "occlusions" in files:
            sample["non_occluded"] = files.read("occlusions", images.labels) == 255
        if "right photo" not in files:
            return sample | {"intrinsics": rig.left}
        return sample | rig.fields() | {"rgb_right": files.read("right photo", images.rgb)}
