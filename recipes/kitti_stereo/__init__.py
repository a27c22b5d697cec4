"""KITTI's stereo pairs (Geiger et al., IJRR 2013; Menze and Geiger, CVPR 2015), with their fundamental matrices."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from prep import fields
from prep.errors import PrepError
from prep.fields import Array, Sample
from prep.formats import images
from prep.geometry import matching
from prep.geometry.curves import Depth
from prep.geometry.resample import size_of
from prep.geometry.undistort import undistorted
from prep.recipe import Dataset, Files, Item, Note, Option, Recipe, Skip
from prep.source import Source, join

from .._kitti.calibration import rectified_rig, unrectified_rig
from .._kitti.drives import DATE, PLACES, calibrations_by_day, describe_splits, own_val_drives, raw_photos, split_of

PAIRS = {"colour": ("02", "03"), "grey": ("00", "01")}
MOST_KEYPOINTS = fields.MATCHES.most - 192  # SIFT also keeps the points that tie with its last


@dataclass(frozen=True)
class KittiStereo(Recipe):
    """KITTI stereo: left and right photos, their cameras, their fundamental matrix and SIFT matches.

    Download raw <drive>_sync.zip or <drive>_extract.zip files and each day's <date>_calib.zip. For depth, add
    Stereo 2015: data_scene_flow.zip and data_scene_flow_calib.zip.
    """

    name = "kitti-stereo"
    version = 2
    layout = "<date>/<drive>/image_0{2,3}/data/<frame>.png, or training/image_{2,3}/<scene>_10.png"
    needs = ("left photo", "right photo")
    memory = 6e8
    places = PLACES

    cameras: Annotated[Literal["colour", "grey"], Option("Cameras 2 and 3, or 0 and 1.")] = "colour"
    keypoints: Annotated[int, Option("SIFT points in each photo. 0 stores no matches, and is much faster.")] = (
        matching.KEYPOINTS
    )
    ratio: Annotated[float, Option("Keep a match if it is this much nearer than the next best.")] = matching.RATIO

    def __post_init__(self) -> None:
        if not 0 <= self.keypoints <= MOST_KEYPOINTS:
            raise PrepError(f"--keypoints must be from 0 to {MOST_KEYPOINTS}, not {self.keypoints}.")
        if not 0 < self.ratio <= 1:
            raise PrepError(f"--ratio must be above 0 and at most 1, not {self.ratio:g}.")

    def describe(self, raw: Source) -> Dataset:
        stereo = (field for field in fields.STEREO if self.keypoints or field != fields.MATCHES)
        stored = (fields.RGB, fields.SPARSE_DEPTH, fields.INTRINSICS, *stereo)
        splits = f"{describe_splits(raw.cached(own_val_drives))}, and Stereo 2015 by its drives"
        tile = (512, 1392) if raw.find(r"([^/]+_extract/image_0\d)/data", r"(\d+)\.png") else (376, 1242)
        return Dataset(stored, Depth(), tile, (1024, 2784), splits)

    def scan(self, raw: Source) -> Iterator[Item | Skip | Note]:
        folder = rf"({DATE}_drive_\d+_(?:sync|extract))"
        lefts, rights = (raw_photos(raw, f"{folder}/image_{camera}") for camera in PAIRS[self.cameras])
        days, held_out = calibrations_by_day(raw), raw.cached(own_val_drives)
        synced = {key.partition("/")[0] for key in lefts.keys() & rights.keys() if "_sync/" in key}
        for key, files in join({"left photo": lefts, "right photo": rights}):
            drive, _, kind = key.partition("/")[0].rpartition("_")
            if not (calibration := days.get(key[:10])):
                yield Note(f"The pairs of {key[:10]} have no cameras and no F. Download {key[:10]}_calib.zip.")
                if kind == "extract":
                    yield Skip(key, "no calibration to undistort it with", (lefts.get(key) or rights[key]).name)
                    continue
            # One name for both forms of a drive, and the one that the recipe `kitti` gives it.
            scene = f"{drive}_sync"
            # The two forms number their frames differently, so only one of them can give the scene's time.
            time = None if kind == "extract" and scene in synced else float(key.partition("/")[2])
            yield Item(key, scene, split_of(drive, more_val=held_out), files | {"calibration": calibration}, kind, time)
        if self.cameras == "colour":
            yield from self._scan_2015(raw, held_out)

    def _scan_2015(self, raw: Source, held_out: set[str]) -> Iterator[Item | Note]:
        found = {
            role: raw.find(f"(training|testing)/{folder}", r"(\d{6}_1[01])\.png", key=str.lower)
            for role, folder in (("left photo", "image_2"), ("right photo", "image_3"), ("disparity", "disp_occ_0"))
        }
        calibrations = raw.find("(training|testing)/calib_cam_to_cam", r"(\d{6})\.txt", key=str.lower)
        for key, files in join(found):
            scene = key[:-3]
            if not (calibration := calibrations.get(scene)):
                yield Note("Stereo 2015 has no depth and no F without data_scene_flow_calib.zip. Download it.")
            drive = PLACES.of(scene).removesuffix("_sync")
            split = split_of(drive, more_val=held_out) if key.startswith("training") else "test"
            yield Item(key, scene, split, files | {"calibration": calibration}, "sync", time=float(key[-2:]))

    def convert(self, files: Files) -> Sample:
        left, right = (files.read(role, images.rgb) for role in self.needs)
        pair, size, sample = PAIRS[self.cameras], size_of(left), dict[str, Array]()
        if files.data == "extract":
            rig, lenses = files.read("calibration", lambda data: unrectified_rig(data, pair, size))
            left, right = undistorted(left, rig.left, lenses[0]), undistorted(right, rig.right, lenses[1])
            sample = rig.fields()
        elif "calibration" in files:
            rig = files.read("calibration", lambda data: rectified_rig(data, pair, size))
            sample = rig.fields()
            if "disparity" in files:
                sample["depth"] = self.scale.encode(rig.depth(files.read("disparity", images.counts) / 256))
        if self.keypoints:
            sample["matches"] = matching.sift_matches(left, right, self.keypoints, self.ratio)
        return sample | {"rgb": left, "rgb_right": right}
