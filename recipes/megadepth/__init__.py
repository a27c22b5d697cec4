"""MegaDepth v1 (Li and Snavely, CVPR 2018). Depth maps and ordinal maps share their folders, names and key."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from prep import fields
from prep.errors import Unusable
from prep.fields import Array, Sample
from prep.formats import hdf5, images
from prep.geometry.curves import Curve, Depth, known
from prep.geometry.resample import size_of
from prep.places import BY_PLACE, SPLITS, Places
from prep.recipe import Dataset, Files, Item, Note, Option, Recipe, curve_from_options
from prep.source import File, Source, join

from . import scene_info

SMALLEST = 1e-8  # the authors' bound for a valid depth
FEW = 10  # a reconstruction has far more distinct values, and a map of numbered blobs does not
DENSE = r"([^/]+)/dense(\d+)"
_FLICKR_NUMBER = re.compile(r"(\d+)_[0-9a-f]{10}(?:_|$)")
# Scenes that list the same photos are one place. MegaDepth-1500, the matching benchmark, is cut from 0015 and 0022.
PLACES = Places(
    {"train": ("0002", "0078"), "test": ("0015", "0022", "0100")},
    same={"0003": "0002", "0026": "0002", "0178": "0078", "0122": "0100"},
)


def held_out_by_photos(keys: Iterable[str]) -> dict[str, str]:
    """The places that share photos with a more held-out one, and the split that they therefore join.

    The table comes from a listing of 115 of the about 196 scenes, so the others' links show only in the download.
    """
    first, links = dict[str, str](), set[tuple[str, str]]()
    for scene, _, stem in (key.split("/") for key in sorted(keys)):
        if (photo := _FLICKR_NUMBER.match(stem)) and (other := first.setdefault(photo[1], scene)) != scene:
            links.add((PLACES.of(scene), PLACES.of(other)))
    splits = {place: PLACES.split(place) for link in links for place in link}
    while unequal := next((link for link in links if splits[link[0]] != splits[link[1]]), None):
        splits |= dict.fromkeys(unequal, max(map(splits.__getitem__, unequal), key=SPLITS.index))
    return {place: split for place, split in sorted(splits.items()) if split != PLACES.split(place)}


def _in_dense0(key: str) -> str:
    return key.replace("/", "/0/")


def depth_maps(raw: Source) -> tuple[dict[str, File], dict[str, str]]:
    """The maps by key, and the places that their shared photos move to another split."""
    # glue-factory has the maps of each scene's first reconstruction, in a folder of another name.
    maps = raw.find("depth_undistorted/([^/]+)", r"(.+)\.h5", key=_in_dense0) | raw.find(f"{DENSE}/depths", r"(.+)\.h5")
    return maps, held_out_by_photos(maps)


@dataclass(frozen=True)
class MegaDepth(Recipe):
    """MegaDepth: Internet photos of landmarks, with reconstructed relative depth or near and far regions.

    Download MegaDepth_v1.tar.gz, or the copy of D2-Net, LoFTR or glue-factory. For cameras, add the scene_info files of
    one of those three. The SfM archive is not used.
    """

    name = "megadepth"
    layout = (
        "<scene>/dense<k>/imgs/<stem>.jpg or Undistorted_SfM/<scene>/images/<stem>.jpg, "
        "and <scene>/dense<k>/depths/<stem>.h5 or depth_undistorted/<scene>/<stem>.h5"
    )
    unused = "MegaDepth_SfM.*"
    places = PLACES

    near: Annotated[float, Option("Depth that maps to 0, in each scene's own unit.")] = 0.0
    far: Annotated[float, Option("Depth that maps to 1, in each scene's own unit. All beyond it is 1.")] = 200.0

    @property
    def scale(self) -> Curve:
        return curve_from_options("linear", self.near, self.far)

    def describe(self, raw: Source) -> Dataset:
        stored = (fields.RGB_FILE, fields.DEPTH, fields.DENSE_ORDINAL)
        posed = (fields.INTRINSICS, fields.POSE) if raw.cached(scene_info.files) else ()
        _, moved = raw.cached(depth_maps)
        splits = BY_PLACE + "".join(f", {place} as {split}" for place, split in moved.items())
        return Dataset(stored + posed, Depth(unit="relative"), splits=splits)

    def scan(self, raw: Source) -> Iterator[Item | Note]:
        names = r"(.+)\.jpe?g", r"(.+)\.png"
        photos = raw.find("Undistorted_SfM/([^/]+)/images", *names, key=_in_dense0) | raw.find(f"{DENSE}/imgs", *names)
        maps, moved = raw.cached(depth_maps)
        shots = scene_info.cameras(raw, {key.partition("/")[0] for key in maps})
        yield from (Note(f"{place} shares photos with a {to} scene, so it is {to}.") for place, to in moved.items())
        if not shots and (unread := raw.find("([^/]+)", r"(\d{4})\.np[zy]")):
            yield Note(f"{min(unread.values()).name} gave no cameras. An index must lie in a folder called scene_info.")
        for key, files in join({"depth": maps, "photo": photos}):
            scene, number, stem = key.split("/")
            split = moved.get(PLACES.of(scene)) or PLACES.split(scene)
            yield Item(f"{scene}/dense{number}/{stem}", scene, split, files, shots.get(key))

    def convert(self, files: Files) -> Sample:
        target, photo = files.read("depth", self._target), files.read("photo", images.checked_file)
        [size] = map(size_of, target.values())
        return target | {"rgb_file": photo} | (scene_info.fields(files, size) if files.data else {})

    def _target(self, data: bytes) -> dict[str, Array]:
        values = hdf5.grid(data, "depth")
        if (negative := values < 0).any() and (background := negative & (values > -np.inf)).any():
            # Positive values number the foreground's blobs, and carry no order.
            ordinal = np.full(values.shape, np.nan, np.float32)
            ordinal[known(values, SMALLEST) > 0], ordinal[background] = 0, 1
            return {"ordinal": ordinal}
        bands = (known(rows, SMALLEST) for rows in np.array_split(values, 16))
        whole = not any((np.floor(rows) < rows).any() for rows in bands)
        if whole and (distinct := len(np.unique(values[known(values, SMALLEST) > 0]))) <= FEW:
            raise Unusable("map holds a few whole numbers, not depth" if distinct else "map has no valid pixel")
        return {"depth": self.scale.encode_known(values, SMALLEST)}
