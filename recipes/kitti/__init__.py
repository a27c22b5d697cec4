"""KITTI's depth benchmark (Uhrig et al., 3DV 2017), joined to the raw drives that hold its photos."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from prep import fields
from prep.errors import PrepError
from prep.fields import Sample
from prep.formats import images
from prep.geometry.curves import Curve, Depth
from prep.geometry.resample import size_of
from prep.recipe import Dataset, Files, Item, Option, Recipe, Skip, curve_from_options
from prep.source import Source, join

from .._kitti.calibration import cropped_intrinsics, rectified_intrinsics
from .._kitti.drives import DRIVE, PLACES, calibrations_by_day, describe_splits, own_val_drives, raw_photos, split_of
from .eigen import BENCHMARK

SELECTION = "val_selection_cropped"


@dataclass(frozen=True)
class Kitti(Recipe):
    """KITTI: driving scenes with sparse laser depth, from both colour cameras.

    Download data_depth_annotated.zip, the raw <drive>_sync.zip files and each day's <date>_calib.zip.
    data_depth_selection.zip is optional.
    """

    name = "kitti"
    layout = "{train,val}/<drive>/proj_depth/groundtruth/image_02/<frame>.png and <drive>/image_02/data/<frame>.png"
    memory = 5e8
    places = PLACES
    benchmark = BENCHMARK
    split_options = ("protocol",)

    near: Annotated[float, Option("Depth that maps to 0, in metres.")] = 0.0
    far: Annotated[float, Option("Depth that maps to 1, in metres. Most other work uses 80.")] = 20_000.0
    protocol: Annotated[
        Literal["eigen", "benchmark"], Option("Hold out the 28 Eigen test drives, or keep the benchmark's own split.")
    ] = "eigen"

    @property
    def scale(self) -> Curve:
        return curve_from_options("linear", self.near, self.far)

    def describe(self, raw: Source) -> Dataset:
        splits = describe_splits(raw.cached(own_val_drives), self.protocol == "eigen")
        stored = (fields.RGB, fields.SPARSE_DEPTH, fields.INTRINSICS)
        return Dataset(stored, Depth(), (376, 1242), (752, 2484), splits)

    def scan(self, raw: Source) -> Iterator[Item | Skip]:
        maps, official = {}, dict[str, str]()
        folder = rf"(?:(train|val)/)?{DRIVE}/proj_depth/groundtruth/image_(0[23])"
        for key, file in raw.find(folder, r"(\d+)\.png", key=str.lower).items():
            *split, drive, camera, frame = key.split("/")
            if split and official.setdefault(drive, split[0]) != split[0]:
                raise PrepError(f"{drive} is under both train and val. Remove the wrong copy, such as {file.place}.")
            maps[f"{drive}/{camera}/{frame}"] = file
        held_out, days = raw.cached(own_val_drives), calibrations_by_day(raw)
        photos = raw_photos(raw, rf"{DRIVE}/image_(0[23])")
        for key, files in join({"depth": maps, "photo": photos}):
            drive, camera, frame = key.split("/")
            id = f"{drive}/image_{camera}/{frame}"
            if not files["depth"]:
                yield Skip(id, "no registered depth", photos[key].name)
                continue
            files["calibration"] = days.get(drive[:10])
            yield Item(id, drive, self._split(drive, held_out), files, camera, time=float(frame))
        name = rf"{DRIVE}_(?:image|groundtruth_depth)_(\d+)_image_(0[23])"
        selected = {
            "photo": raw.find(f"{SELECTION}/image", rf"{name}\.png", rf"{name}\.jpe?g", key=str.lower),
            "depth": raw.find(f"{SELECTION}/groundtruth_depth", rf"{name}\.png", key=str.lower),
            "intrinsics": raw.find(f"{SELECTION}/intrinsics", rf"{name}\.txt", key=str.lower),
        }
        for key, files in join(selected, "depth", "photo"):
            drive, frame, camera = key.split("/")
            id = f"{SELECTION}/{drive}/image_{camera}/{frame}"
            yield Item(id, drive, self._split(drive, held_out), files, time=float(frame))

    def _split(self, drive: str, held_out: set[str]) -> str:
        return split_of(drive.removesuffix("_sync"), self.protocol == "eigen", held_out)

    def convert(self, files: Files) -> Sample:
        depth = self.scale.encode_counts(files.read("depth", images.counts), per_metre=256)
        sample = {"rgb": files.read("photo", images.rgb), "depth": depth}
        if "intrinsics" in files:
            sample["intrinsics"] = files.read("intrinsics", cropped_intrinsics)
        elif "calibration" in files:
            intrinsics = files.read("calibration", lambda data: rectified_intrinsics(data, files.data, size_of(depth)))
            files.count("frames without intrinsics, as the calibration is for another size", intrinsics is None)
            sample |= {} if intrinsics is None else {"intrinsics": intrinsics}
        return sample
