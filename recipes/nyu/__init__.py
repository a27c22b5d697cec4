"""NYU Depth v2 (Silberman et al., ECCV 2012): the labelled frames, which all lie in one MATLAB file."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from prep import fields
from prep.errors import Damaged, PrepError
from prep.fields import Array, Sample
from prep.formats import hdf5, mat
from prep.geometry import cameras
from prep.geometry.curves import Depth
from prep.recipe import Benchmark, Dataset, Files, Item, Option, Recipe, Skip
from prep.source import File, Source

FRAME = (480, 640)
RGB_CAMERA = (518.857901, 519.469611, 325.582449, 253.736166)  # depth is aligned to colour
# On NYU, "the Eigen crop" is rows 45:471 and columns 41:601. Half a pixel keeps rounding from moving an edge.
EIGEN_CROP = (45.5 / 480, 471.5 / 480, 41.5 / 640, 601.5 / 640)


def main_file(raw: Source) -> File | None:
    found = raw.find("", r"nyu_depth_v2_labeled\.mat")
    return raw.seekable(found[""]) if found else None


def official_splits(data: bytes) -> dict[int, str]:
    listed = [(n, split) for split in ("train", "test") for n in mat.array(data, f"{split}Ndxs").ravel().tolist()]
    if len(dict(listed)) < len(listed) or any(n < 1 or n % 1 for n, _ in listed):
        raise Damaged("the split lists repeat a frame, or do not count from 1")
    return {int(n): split for n, split in listed}


def objects(labels: Array, instances: Array) -> Array:
    """One id for each object, from 1, and 0 where unlabelled. The file numbers instances within each class."""
    keys = np.where(labels > 0, labels.astype(np.uint32) << 16 | instances, 0)
    flat = keys.ravel()
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])  # of runs, which are far fewer than pixels
    ids = np.searchsorted(np.union1d(flat[starts], np.zeros(1, keys.dtype)), flat[starts]).astype(np.uint16)
    return ids.repeat(np.diff(starts, append=flat.size)).reshape(keys.shape)


@dataclass(frozen=True)
class Nyu(Recipe):
    """NYU Depth v2: 1,449 indoor Kinect frames, with depth in metres, 894 classes and object instances.

    Download nyu_depth_v2_labeled.mat, and splits.mat, which is a separate file.
    """

    name = "nyu"
    layout = "nyu_depth_v2_labeled.mat and splits.mat"
    needs = ("frames",)
    memory = 5e8
    benchmark = Benchmark(crops={"eigen": EIGEN_CROP})

    depth: Annotated[Literal["depths", "rawDepths"], Option("With holes filled in, or only as measured.")] = "depths"

    def describe(self, raw: Source) -> Dataset:
        info = {}
        if main := raw.cached(main_file):
            with main.open() as stream, hdf5.opened(stream) as file:
                info = {"classes": ["unlabelled", *file.strings("names")]} if "names" in file else {}
        depth = fields.DEPTH if self.depth == "depths" else fields.SENSOR_DEPTH
        stored = (fields.RGB, depth, fields.SEGMENTATION, fields.INSTANCES, fields.INTRINSICS)
        return Dataset(stored, Depth(), FRAME, FRAME, "official splits.mat", info)

    def scan(self, raw: Source) -> Iterator[Item | Skip]:
        if not (main := raw.cached(main_file)):
            return
        if not (lists := raw.find("", r"splits\.mat")):
            raise PrepError(f"splits.mat was not found. It is a download of its own: put it beside {main.place}.")
        splits = lists[""].read(official_splits)
        with main.open() as stream, hdf5.opened(stream) as file:
            count = file.shape("images")[0]
            scenes = file.strings("scenes") if "scenes" in file else [str(n + 1) for n in range(count)]
            if not count == len(scenes) == file.shape(self.depth)[0]:
                raise Damaged(f"images, scenes and {self.depth} differ in number")
        for number, scene in enumerate(scenes, 1):
            yield Item(str(number), scene, splits.pop(number, None), {"frames": main}, (number - 1, self.depth))
        for number in splits:
            yield Skip(str(number), "in splits.mat, but past the last frame", main.name)

    def convert(self, files: Files) -> Sample:
        with files.open("frames") as stream, hdf5.opened(stream) as file:
            names = ["images", self.depth, *(name for name in ("labels", "instances") if name in file)]
            frame = {name: mat.reversed_axes(file.array(name, files.data[0])) for name in names}
            if len({values.shape[:2] for values in frame.values()}) > 1:
                raise Damaged("the arrays of a frame differ in size")
            if frame[self.depth].dtype.kind != "f":
                raise Damaged("depth is whole numbers, not metres")
            labels = {name: frame[name].astype(np.uint16, casting="safe") for name in names[2:]}
        for values in frame.values():
            files.record(values)
        sample = {"rgb": frame["images"], "depth": self.scale.encode_known(frame[self.depth])}
        if "labels" in labels:
            sample["segmentation"] = labels["labels"]
            if "instances" in labels:
                sample["instances"] = objects(labels["labels"], labels["instances"])
        if sample["depth"].shape == FRAME:
            sample["intrinsics"] = cameras.intrinsics(*RGB_CAMERA)
        return sample
