"""TUM RGB-D (Sturm et al., IROS 2012), and others in its format. Colour, depth and poses have their own clocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from prep import fields
from prep.errors import PrepError
from prep.fields import Sample
from prep.formats import images
from prep.geometry import cameras
from prep.geometry.curves import Depth
from prep.places import BY_PLACE
from prep.recipe import Dataset, Files, Item, Note, Option, Recipe, Skip
from prep.source import Source

from .metadata import CAMERAS, PLACES, camera_pose
from .recording import Recording, all_photos, recordings

FRAME, PER_METRE = (480, 640), 5000
TUMS_OWN = ("freiburg1", "freiburg2", "freiburg3")


@dataclass(frozen=True)
class Tum(Recipe):
    """TUM RGB-D: indoor Kinect video, with depth in metres and camera poses.

    Download any of the rgbd_dataset_freiburg*.tgz sequences, or those of Bonn RGB-D Dynamic, ICL-NUIM (*_frei_png) or
    ETH3D SLAM (both *_mono.zip and *_rgbd.zip). --raw may be one sequence or a folder of them.
    """

    name = "tum"
    layout = "<sequence>/rgb.txt and depth.txt, or associations.txt, beside rgb/<stamp>.png and depth/<stamp>.png"
    places = PLACES

    max_difference: Annotated[float, Option("Pair colour and depth that are less than this many seconds apart.")] = 0.02
    offset: Annotated[float, Option("Seconds added to the depth stamps before pairing.")] = 0.0
    max_pose_gap: Annotated[float, Option("Give no pose inside a longer gap in the trajectory, in seconds.")] = 0.1
    camera: Annotated[
        Literal["calibrated", "ros"], Option("Each camera's own calibration, or the ROS default without distortion.")
    ] = "calibrated"
    per_metre: Annotated[
        float | None, Option("Depth counts to the metre, for sequences of no known dataset: 1000 for millimetres.")
    ] = None

    def __post_init__(self) -> None:
        if self.max_difference <= 0 or self.max_pose_gap < 0:
            raise PrepError("--max-difference must be above 0, and --max-pose-gap 0 or more.")
        if self.per_metre is not None and self.per_metre <= 0:
            raise PrepError(f"--per-metre must be above 0, not {self.per_metre:g}.")

    def _recordings(self, raw: Source) -> list[Recording]:
        # One sequence, put or linked at data/raw/tum, has lost its name. The head of its list still has it.
        # Other recordings copy that head along with the format, so it does not outweigh --per-metre.
        return list(recordings(raw, self.name if self.per_metre in (None, PER_METRE) else None))

    def describe(self, raw: Source) -> Dataset:
        has_rooms = any(each.split_of_room for each in raw.cached(self._recordings))
        splits = BY_PLACE + ", with the rooms of ICL-NUIM and ETH3D" * has_rooms
        depth = fields.SENSOR_DEPTH.but(codec="lz4")  # its long runs of equal values are slow to read from zstd
        stored = (fields.RGB, depth, fields.INTRINSICS, fields.DISTORTION, fields.POSE)
        return Dataset(stored, Depth(), FRAME, (1440, 1920), splits, {"camera_model": "opencv"})

    def _per_metre(self, recording: Recording) -> float:
        if not (counts := PER_METRE if recording.origin else self.per_metre):
            raise PrepError(
                f"{recording.scene} is not from TUM, Bonn, ICL-NUIM or ETH3D, so the unit of its depth is unknown. "
                f"Give --per-metre: 1000 for millimetres, as most cameras record, or {PER_METRE} if it follows TUM."
            )
        return counts

    def scan(self, raw: Source) -> Iterator[Item | Skip | Note]:
        photos, units = raw.cached(all_photos), dict[str, float]()
        for each in raw.cached(self._recordings):
            units[each.folder], split = self._per_metre(each), each.split_of_room or PLACES.split(each.scene)
            # The items of TUM's own sequences stay as older stores have them, so that those convert nothing again.
            unusual = () if each.origin in TUMS_OWN else (units[each.folder], each.origin)
            if not (camera := "ros" if self.camera == "ros" else each.camera):
                yield Note(f"{each.folder} has no intrinsics: no calibration.txt gives them, and nor does its name.")
            colour, partners, unpaired = each.paired(self.max_difference, self.offset)
            records = each.poses_at(partners, self.max_pose_gap)
            for stamp, (spelt, stem) in colour.items():
                id, photo = f"{each.scene}/{spelt}", photos.get(f"{each.folder}/{stem}")
                if stamp not in partners:
                    yield Skip(id, unpaired if photo else "no photo file", f"{each.folder}/rgb/{stem}.png")
                    continue
                files = {"photo": photo, "depth": each.maps.get(f"{each.folder}/{partners[stamp]}")}
                data = (camera, records.get(stamp), *unusual)
                yield Item(id, each.scene, split, files, data, time=stamp)
        for key, file in photos.items():
            if key.partition("/")[0] not in units:
                yield Skip(key, "its sequence has no rgb.txt", file.name)
        if units and self.per_metre and self.per_metre not in units.values():
            raise PrepError(f"--raw holds only known sequences, with {PER_METRE} counts. Leave out --per-metre.")

    def convert(self, files: Files) -> Sample:
        camera, pose, *unusual = files.data
        per_metre, origin = unusual or (PER_METRE, None)
        sample = {
            "rgb": files.read("photo", images.rgb),
            "depth": self.scale.encode_counts(files.read("depth", images.counts), per_metre),
        }
        if isinstance(camera, list):
            sample["intrinsics"] = np.array(camera)
        elif camera and sample["depth"].shape == FRAME:
            sample["intrinsics"] = cameras.intrinsics(*CAMERAS[camera][0])
            sample["distortion"] = np.array(CAMERAS[camera][1])
        return sample | ({"pose": camera_pose(pose, origin)} if pose else {})
