"""NYU's own download: the labelled frames, which all lie in one MATLAB file."""

from collections.abc import Iterator

import numpy as np

from prep.errors import Damaged, PrepError
from prep.fields import Array, Sample
from prep.formats import hdf5, mat
from prep.geometry.curves import Curve
from prep.recipe import Files, Item, Skip
from prep.source import File, Source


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


def classes(main: File) -> dict[str, list[str]]:
    with main.open() as stream, hdf5.opened(stream) as file:
        return {"classes": ["unlabelled", *file.strings("names")]} if "names" in file else {}


def items(raw: Source, main: File, variable: str) -> Iterator[Item | Skip]:
    if not (lists := raw.find("", r"splits\.mat")):
        raise PrepError(f"splits.mat was not found. It is a download of its own: put it beside {main.place}.")
    splits = lists[""].read(official_splits)
    with main.open() as stream, hdf5.opened(stream) as file:
        count = file.shape("images")[0]
        scenes = file.strings("scenes") if "scenes" in file else [str(n + 1) for n in range(count)]
        if not count == len(scenes) == file.shape(variable)[0]:
            raise Damaged(f"images, scenes and {variable} differ in number")
    for number, scene in enumerate(scenes, 1):
        yield Item(str(number), scene, splits.pop(number, None), {"frames": main}, (number - 1, variable))
    for number in splits:
        yield Skip(str(number), "in splits.mat, but past the last frame", main.name)


def sample(files: Files) -> Sample:
    index, variable = files.data
    with files.open("frames") as stream, hdf5.opened(stream) as file:
        depths = {"depth": variable}
        if variable == "depths" and "rawDepths" in file:
            depths["measured_depth"] = "rawDepths"
        label_names = [name for name in ("labels", "instances") if name in file]
        names = ["images", *depths.values(), *label_names]
        frame = {name: mat.reversed_axes(file.array(name, index)) for name in names}
        if len({values.shape[:2] for values in frame.values()}) > 1:
            raise Damaged("the arrays of a frame differ in size")
        if any(frame[name].dtype.kind != "f" for name in depths.values()):
            raise Damaged("depth is whole numbers, not metres")
        labels = {name: frame[name].astype(np.uint16, casting="safe") for name in label_names}
    for values in frame.values():
        files.record(values)
    found = {"rgb": frame["images"]} | {field: Curve().encode_known(frame[name]) for field, name in depths.items()}
    if "labels" in labels:
        found["segmentation"] = labels["labels"]
        if "instances" in labels:
            found["instances"] = objects(labels["labels"], labels["instances"])
    return found
