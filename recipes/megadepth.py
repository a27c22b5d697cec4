"""MegaDepth v1 (Li and Snavely, CVPR 2018). Depth maps and ordinal maps share their folders, names and key."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from prep import fields
from prep.errors import Unusable
from prep.fields import Array, Sample
from prep.formats import hdf5, images
from prep.geometry.curves import Curve, Depth, known
from prep.recipe import Dataset, Files, Item, Option, Recipe, split_by_scene
from prep.source import Source

SMALLEST = 1e-8  # the authors' bound for a valid depth
FEW = 10  # a reconstruction has far more distinct values, and a map of numbered blobs does not


@dataclass(frozen=True)
class MegaDepth(Recipe):
    """MegaDepth: Internet photos of landmarks, with reconstructed relative depth or near and far regions.

    Download MegaDepth_v1.tar.gz. The SfM archive is not used.
    """

    name = "megadepth"
    layout = "<scene>/dense<k>/imgs/<stem>.jpg and <scene>/dense<k>/depths/<stem>.h5"

    near: Annotated[float, Option("Depth that maps to 0, in each scene's own unit.")] = 0.0
    far: Annotated[float, Option("Depth that maps to 1, in each scene's own unit. All beyond it is 1.")] = 200.0

    @property
    def scale(self) -> Curve:
        return Curve("linear", self.near, self.far)

    def describe(self, raw: Source) -> Dataset:
        stored = (fields.RGB_FILE, fields.DEPTH, fields.ORDINAL.but(resize="nearest"))
        return Dataset(stored, Depth(self.scale, unit="relative"))

    def scan(self, raw: Source) -> Iterator[Item]:
        dense = r"([^/]+)/dense(\d+)"
        photos = raw.find(f"{dense}/imgs", r"(.+)\.png") | raw.find(f"{dense}/imgs", r"(.+)\.jpe?g")
        maps = raw.find(f"{dense}/depths", r"(.+)\.h5")
        for key in maps | photos:
            scene, number, stem = key.split("/")
            files = {"photo": photos.get(key), "depth": maps.get(key)}
            yield Item(f"{scene}/dense{number}/{stem}", scene, split_by_scene(scene), files)

    def convert(self, files: Files) -> Sample:
        return files.read("depth", self._target) | {"rgb_file": files.read("photo", images.kept)}

    def _target(self, data: bytes) -> dict[str, Array]:
        values = hdf5.grid(data, "depth")
        depth = known(values, above=SMALLEST)
        if (negative := values < 0).any() and (background := negative & (values > -np.inf)).any():
            # Positive values number the foreground's blobs, and carry no order.
            ordinal = np.full(values.shape, np.nan, np.float32)
            ordinal[depth > 0], ordinal[background] = 0, 1
            return {"ordinal": ordinal}
        whole = not any((np.floor(rows) < rows).any() for rows in np.array_split(depth, 16))
        if whole and (distinct := len(np.unique(depth[depth > 0]))) <= FEW:
            raise Unusable("map holds a few whole numbers, not depth" if distinct else "map has no valid pixel")
        return {"depth": self.scale.encode(depth)}
