"""The four repacks of NYU that people train on. Each has the labelled frames, frames of the raw videos, or both."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from prep.errors import Damaged
from prep.fields import Sample
from prep.formats import hdf5, images, maps
from prep.geometry.curves import Curve
from prep.recipe import Files, Item, Note, Skip
from prep.source import File, Source, join

from .scenes import labelled_frames, split_of_video

type Found = dict[str, dict[str, File]]
_FOLDER, _PHOTO = r"(?:(train|test|val)/)?([^/]+)", r"\.(?:jpe?g|png)"


def _bts(raw: Source) -> Found:
    return {"photo": raw.find(_FOLDER, rf"rgb_(\d{{5}}){_PHOTO}"), "depth": raw.find(_FOLDER, r"sync_depth_(\d+)\.png")}


def _fastdepth(raw: Source) -> Found:
    return dict.fromkeys(("photo", "depth"), raw.find(_FOLDER, r"(\d{5})\.h5"))


def _densedepth(raw: Source) -> Found:
    def both(video: str, labelled: str) -> dict[str, File]:
        return raw.find("([^/]+)_out", rf"(\d+)\.{video}") | raw.find("nyu2_(test)()", rf"(\d+)_{labelled}\.png")

    return {"photo": both("jpe?g", "colors"), "depth": both("png", "depth")}


def _marigold(raw: Source) -> Found:
    # Its filled_<number>.png repeat the measured depth.
    return {role: raw.find(_FOLDER, rf"{stem}_(\d{{4}})\.png") for role, stem in (("photo", "rgb"), ("depth", "depth"))}


class Repack(NamedTuple):
    """`first` is the number that it gives to the first labelled frame. `labelled` matches their split and folder."""

    find: Callable[[Source], Found]
    truth: str
    labelled: str
    first: int


REPACKS = {
    "bts": Repack(_bts, "measured", r"(train|test)/[a-z_]+", 0),
    "fastdepth": Repack(_fastdepth, "filled", r"(\w+/)?official", 1),
    "densedepth": Repack(_densedepth, "filled", r"test/", 0),
    "marigold": Repack(_marigold, "measured", r".*", 1),
}


def present(raw: Source) -> dict[str, Found]:
    """The files of each repack of which --raw holds some depth."""
    found = {name: repack.find(raw) for name, repack in REPACKS.items()}
    return {name: files for name, files in found.items() if files["depth"]}


def items(repack: Repack, found: Found) -> Iterator[Item | Skip | Note]:
    """A labelled frame has its number in the official file as its id, and a video's frame has <scene>/<number>."""
    for key, files in join(found):
        path, _, number = key.lower().rpartition("/")
        above, _, folder = path.rpartition("/")
        file = (files["depth"] or found["photo"][key]).name
        scene, split = labelled_frames().get(id := int(number) + 1 - repack.first, ("", None))
        if lacking := [role for role in files if not files[role]]:
            yield Skip(key, f"no {lacking[0]} file", file)
        # Some move BTS's folders of test frames, which are named for the kind of room, in among the videos.
        elif not re.fullmatch(repack.labelled, path) and folder != scene.rpartition("_")[0]:
            if not (split := split_of_video(folder)):
                yield Note(f"{folder} is left out, as it is a video of a test room. --splits can put it in a split.")
            elif split == "val":
                yield Note(f"{folder} is `val`, as its name is none of NYU's rooms, and so it might show a test room.")
            yield Item(f"{folder}/{int(number):05}", folder, split, files, time=float(number))
        else:
            fits = split and above.replace("val", "test") in ("", split)
            yield Item(str(id), scene, split, files) if fits else Skip(key, "its number is not in that split", file)


def _hdf5_frame(data: bytes) -> Sample:
    with hdf5.opened(data) as file:
        rgb, depth = file.array("rgb"), file.array("depth")
    if rgb.ndim != 3 or depth.dtype.kind != "f":
        raise Damaged("not a frame of colours and metres", f"rgb {rgb.shape}, depth {depth.dtype}")
    return {"rgb": np.dstack(list(rgb)), "depth": Curve().encode_known(depth)}


def sample(files: Files) -> Sample:
    if files.name("depth").lower().endswith(".h5"):
        return files.read("depth", _hdf5_frame)
    # DenseDepth's training maps have 8 bits, which span 10 m. All others are millimetres.
    is_coarse = "_out/" in files.name("depth").lower()
    counts = files.read("depth", maps.one_channel if is_coarse else images.counts)
    if is_coarse and counts.dtype != np.uint8:
        raise Damaged("depth is not an 8-bit PNG, as DenseDepth's training maps are", "", files.name("depth"))
    depth = Curve().encode_counts(counts, 25.5 if is_coarse else 1000)
    return files.read("photo", images.kept_or_decoded) | {"depth": depth}
