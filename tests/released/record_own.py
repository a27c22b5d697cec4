"""Records stores of a user's own recipe. Run it with the release on the path, and the archive's name as its argument."""

import shutil
import sys
import tempfile
from pathlib import Path

import prep

RECIPE = """
from dataclasses import dataclass

import numpy as np

from prep import fields
from prep.geometry.curves import Curve, Depth
from prep.recipe import Dataset, Item, Recipe

CONFIDENCE = fields.Field("confidence", "float32", ("y", "x"))


@dataclass(frozen=True)
class Rooms(Recipe):
    name, needs = "rooms", ("depth",)
    backward: bool = False

    @property
    def scale(self):
        return Curve("linear", 0, 10)

    def describe(self, raw):
        stored = (fields.DEPTH, CONFIDENCE, fields.FLOW.but(name="flow_backward"))
        return Dataset(stored[: 2 + self.backward], Depth(self.scale), (8, 8), (8, 8))

    def scan(self, raw):
        return (Item(key, key, "train", {"depth": file}) for key, file in raw.find("", r"(.+)\\.txt").items())

    def convert(self, files):
        ones = np.ones((4, 8), np.float32)
        sample = {"depth": self.scale.encode(ones * files.read("depth", float)), "confidence": ones / 2}
        return sample | ({"flow_backward": np.dstack([ones, ones]) * 4} if self.backward else {})
"""
STORES = {"whole": {"backward": True}, "shrunk": {"max_side": 4}, "wrong": {"backward": True, "max_side": 4}}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place, tempfile.TemporaryDirectory() as files:
        Path(files, "1.txt").write_text("3")
        (recipe := Path(place, "rooms.py")).write_text(RECIPE)
        raw = shutil.make_archive(f"{place}/rooms", "zip", files)
        for name, options in STORES.items():
            prep.run(recipe, raw, f"{place}/{name}.zarr", manifest=f"{place}/{name}.json", workers=1, **options)
        shutil.make_archive(sys.argv[1], "xztar", place, owner="root", group="root")
