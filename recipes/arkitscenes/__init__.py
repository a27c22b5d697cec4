"""ARKitScenes (Baruch et al., NeurIPS 2021): the small photos and the device's own depth of its part `3dod`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from prep import fields
from prep.errors import Damaged
from prep.fields import Array, Sample, Size
from prep.formats import images, text
from prep.geometry import cameras
from prep.geometry.curves import Depth
from prep.geometry.resample import size_of
from prep.geometry.timeline import associate
from prep.places import Places
from prep.recipe import Dataset, Files, Item, Note, Recipe
from prep.source import File, Source, join

FRAME, SPLITS = (192, 256), {"training": "train", "validation": "val"}
# Names round their stamps to the millisecond, and not always the same way. Frames are at least 16 ms apart.
_CLOSE = 0.002
# The official folds cut one visit in two. It is known here for those who have the folders and no list.
_CUT_VISIT = [[video, "381879", "validation"] for video in ("41159519", "41159521", "41159525", "41159526")]


def scenes(raw: Source, videos: Collection[str]) -> dict[str, tuple[str, str]]:
    """Each video's scene, which is <visit>/<video> where the visit is known, and its split, which is its visit's."""
    rows = [*_CUT_VISIT]
    for _, _, file in raw.matches("", r"(?:3dod_train_val_splits|metadata)\.csv"):
        if "splits" in file.name or b"visit_id" in file.read(bytes):  # as other datasets have a metadata.csv too
            rows += file.read(lambda data: [[*row] for _, row in text.table(data, "video_id", "visit_id", "fold")])
    if not {row[0] for row in rows}.issuperset(videos):
        keys = {key for _, key, _ in raw.matches(r"(training|validation)/(?:\d+\w*/)+lowres_depth", r"(\d+)_.+")}
        rows += ([video, "", fold] for fold, video in (key.split("/") for key in keys))
    named = {video: f"{match[0]}/{video}" for video, visit, _ in rows if (match := re.match(r"\d+", visit))}
    folds = [(video, named.get(video, video), SPLITS[f.lower()]) for video, _, f in rows if f.lower() in SPLITS]
    held_out = {ARKitScenes.places.of(scene) for _, scene, split in folds if split == "val"}
    return {video: (scene, "val" if ARKitScenes.places.of(scene) in held_out else "train") for video, scene, _ in folds}


def _track(data: bytes) -> dict[float, list[float]]:
    return {record[0]: record[1:] for record in text.number_rows(data, 7)}


def _intrinsics(data: bytes, size: Size) -> Array:
    width, height, *pinhole = text.all_numbers(data, 6)
    if (height, width) != size:
        raise Damaged("photos are not of the size that was calibrated", f"{width:g}x{height:g}")
    return cameras.intrinsics(*pinhole)


@dataclass(frozen=True)
class ARKitScenes(Recipe):
    """ARKitScenes: iPad video of homes, with LiDAR depth in metres, intrinsics and poses.

    Download the part 3dod with the authors' download_data.py. Keep its metadata.csv, which names each video's visit.
    """

    name = "arkitscenes"
    layout = "{Training,Validation}/<video>/<video>_frames/{lowres_wide,lowres_depth}/<video>_<stamp>.png"
    memory = 5e8
    places = Places(pattern=r"^(\d+)")

    def describe(self, raw: Source) -> Dataset:
        stored = (fields.RGB, fields.SENSOR_DEPTH, fields.INTRINSICS, fields.POSE)
        return Dataset(stored, Depth(), FRAME, (256, 256), "official, by visit")

    def scan(self, raw: Source) -> Iterator[Item | Note]:
        name = r"(\d+)_(\d+\.\d+)"
        found = {"photo": raw.find("lowres_wide", rf"{name}\.png"), "depth": raw.find("lowres_depth", rf"{name}\.png")}
        tracks = raw.find(r"(\d+)(?:_frames)?", r"lowres_wide\.traj")
        frames, lenses = defaultdict[str, dict[float, str]](dict), defaultdict[str, dict[float, File]](dict)
        for key, file in raw.find("lowres_wide_intrinsics", rf"{name}\.pincam").items():
            lenses[key.partition("/")[0]][float(key.partition("/")[2])] = file
        for key in (joined := dict(join(found))):
            frames[key.partition("/")[0]][float(key.partition("/")[2])] = key
        known = scenes(raw, frames)
        for video, keys in frames.items():
            if video not in known:
                yield Note(
                    "Some videos are in no folder Training or Validation. Add 3dod_train_val_splits.csv for them."
                )
            scene, split = known.get(video) or (video, None)
            track = tracks[video].read(_track) if video in tracks else {}
            posed, calibrated = (dict(associate(keys, others, _CLOSE)) for others in (track, lenses[video]))
            for stamp, key in keys.items():
                files = joined[key] | {"intrinsics": lenses[video].get(calibrated.get(stamp, -1))}
                yield Item(key, scene, split, files, track.get(posed.get(stamp, -1)), stamp)

    def convert(self, files: Files) -> Sample:
        depth = self.scale.encode_counts(files.read("depth", images.counts), per_metre=1000)
        sample = {"rgb": files.read("photo", images.rgb), "depth": depth}
        if "intrinsics" in files:
            sample["intrinsics"] = files.read("intrinsics", lambda data: _intrinsics(data, size_of(depth)))
        if files.data:
            sample["pose"] = cameras.inverted(
                cameras.pose(cameras.from_rotation_vector(files.data[:3]), files.data[3:])
            )
        return sample
