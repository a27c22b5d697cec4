"""TUM RGB-D (Sturm et al., IROS 2012). Colour, depth and poses each have their own clock."""

import re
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
from prep.geometry.timeline import Trajectory, associate
from prep.places import BY_PLACE
from prep.recipe import Dataset, Files, Item, Note, Option, Recipe, Skip
from prep.source import Source

from .metadata import CAMERAS, PLACES, frame_list, trajectory

_RECORDING = re.compile(rb"# file: '(\w+)\.bag'")
_OFFICIAL = re.compile(r"(?:^|dataset_)freiburg[123](?![a-z\d])", re.IGNORECASE)
FRAME, PER_METRE = (480, 640), 5000


@dataclass(frozen=True)
class Tum(Recipe):
    """TUM RGB-D: indoor Kinect video, with depth in metres and camera poses.

    Download any of the rgbd_dataset_freiburg*.tgz sequences. --raw may be one sequence or a folder of them.
    """

    name = "tum"
    layout = "<sequence>/rgb.txt and depth.txt, beside rgb/<stamp>.png and depth/<stamp>.png"
    places = PLACES

    max_difference: Annotated[float, Option("Pair colour and depth that are less than this many seconds apart.")] = 0.02
    offset: Annotated[float, Option("Seconds added to the depth stamps before pairing.")] = 0.0
    max_pose_gap: Annotated[float, Option("Give no pose inside a longer gap in the trajectory, in seconds.")] = 0.1
    camera: Annotated[
        Literal["calibrated", "ros"], Option("Each Kinect's own calibration, or the ROS default without distortion.")
    ] = "calibrated"
    per_metre: Annotated[
        float | None, Option("Depth counts to the metre, for sequences that are not TUM's own: 1000 for millimetres.")
    ] = None

    def __post_init__(self) -> None:
        if self.max_difference <= 0 or self.max_pose_gap < 0:
            raise PrepError("--max-difference must be above 0, and --max-pose-gap 0 or more.")
        if self.per_metre is not None and self.per_metre <= 0:
            raise PrepError(f"--per-metre must be above 0, not {self.per_metre:g}.")

    def _per_metre(self, scene: str) -> float:
        if not (counts := PER_METRE if _OFFICIAL.search(scene) else self.per_metre):
            raise PrepError(
                f"The name {scene} is not one of TUM's, so it does not tell the unit of its depth. Give --per-metre: "
                f"1000 for millimetres, as most cameras record, or {PER_METRE} if it follows TUM."
            )
        return counts

    def describe(self, raw: Source) -> Dataset:
        stored = (fields.RGB, fields.SENSOR_DEPTH, fields.INTRINSICS, fields.DISTORTION, fields.POSE)
        return Dataset(stored, Depth(), FRAME, (1440, 1920), BY_PLACE, {"camera_model": "opencv"})

    def scan(self, raw: Source) -> Iterator[Item | Skip | Note]:
        colours, depths, tracks = (raw.find("([^/]+)", rf"{name}\.txt") for name in ("rgb", "depth", "groundtruth"))
        photos, maps = (raw.find(f"([^/]+)/{name}", r"(.+)\.png") for name in ("rgb", "depth"))
        for key in photos:
            if key.partition("/")[0] not in colours:
                yield Skip(key, "its sequence has no rgb.txt", photos[key].name)
        units = set[float]()
        for sequence, listing in colours.items():
            colour = listing.read(frame_list)
            depth = depths[sequence].read(frame_list) if sequence in depths else {}
            track = tracks[sequence].read(trajectory) if sequence in tracks else Trajectory({})
            pairs = dict(associate(colour, depth, self.max_difference, self.offset))
            # One sequence, put or linked at data/raw/tum, has lost its name. The head of its list still has it.
            # Other recordings copy that head along with the format, so it does not outweigh --per-metre.
            nameless = sequence == self.name and self.per_metre in (None, PER_METRE)
            title = listing.read(_RECORDING.search) if nameless else None
            scene = title[1].decode() if title else sequence
            units.add(self._per_metre(scene))
            named = re.search("freiburg[123]", scene.lower())
            camera = "ros" if self.camera == "ros" else named and named[0]
            if not camera:
                yield Note(f"{sequence} has no intrinsics, as its name gives no freiburg1, 2 or 3. See --camera.")
            unpaired = (
                f"no free depth frame within {self.max_difference:g} s" if depth else "no depth.txt, or it is empty"
            )
            for stamp, (spelt, stem) in colour.items():
                if stamp not in pairs:
                    yield Skip(f"{scene}/{spelt}", unpaired, f"{sequence}/rgb/{stem}.png")
                    continue
                files = {
                    "photo": photos.get(f"{sequence}/{stem}"),
                    "depth": maps.get(f"{sequence}/{depth[pairs[stamp]][1]}"),
                }
                with tracks.get(sequence, listing).named_in_errors():
                    data = (camera, track.at(stamp, self.max_pose_gap))
                yield Item(f"{scene}/{spelt}", scene, PLACES.split(scene), files, data, time=stamp)
        if units and self.per_metre and self.per_metre not in units:
            raise PrepError(f"--raw holds only TUM's own sequences, with {PER_METRE} counts. Leave out --per-metre.")

    def convert(self, files: Files) -> Sample:
        (camera, pose), per_metre = files.data, self._per_metre(files.id.partition("/")[0])
        sample = {
            "rgb": files.read("photo", images.rgb),
            "depth": self.scale.encode_counts(files.read("depth", images.counts), per_metre),
        }
        if camera and sample["depth"].shape == FRAME:
            sample["intrinsics"] = cameras.intrinsics(*CAMERAS[camera][0])
            sample["distortion"] = np.array(CAMERAS[camera][1])
        if pose:
            sample["pose"] = cameras.pose(cameras.from_quaternion([pose[6], *pose[3:6]]), pose[:3])
        return sample
