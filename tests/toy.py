"""A dataset of tiny text files, and a user's recipe for it. A depth file can make the recipe misbehave."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np

from prep import fields
from prep.formats import text
from prep.geometry.curves import Curve, Depth
from prep.recipe import Dataset, Item, Option, Recipe, split_by_scene


@dataclass(frozen=True)
class Toy(Recipe):
    """Numbers for pictures."""

    name = "toy"
    layout = "<scene>/<frame>.photo and .depth"
    terrain = ("mountain",)

    far: Annotated[float, Option("Clip here.")] = 1000.0
    pause: float = 0.0

    @property
    def scale(self):
        return Curve("linear", 0, self.far)

    def describe(self, raw):
        return Dataset((fields.RGB, fields.DEPTH, fields.SKY), Depth(self.scale), (8, 8), (32, 32))

    def scan(self, raw):
        found = {role: raw.find("([^/]+)", rf"(.+)\.{role}") for role in ("photo", "depth", "sky")}
        for key in found["photo"] | found["depth"]:
            scene = key.partition("/")[0]
            yield Item(key, scene, split_by_scene(scene), {role: files.get(key) for role, files in found.items()})

    def convert(self, files):
        time.sleep(self.pause)
        order, _, argument = files.read("depth", bytes.decode).partition(" ")
        if order == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if order == "greedy":
            bytearray(1 << 60)
        if order == "bug":
            return {}["oops"]
        if order == "unreadable-until" and not Path(argument).exists():
            raise OSError(5, "Input/output error")
        if order == "unreadable-once" and not Path(argument).exists():
            Path(argument).touch()
            raise OSError(5, "Input/output error")
        (seed,) = files.read("photo", lambda data: text.all_numbers(data, 1))
        (metres,) = [7] if argument else files.read("depth", lambda data: text.all_numbers(data, 1))
        size = (6 + int(seed) % 7, 20 - int(seed) % 9)
        random = np.random.default_rng(int(seed))
        sample = {
            "rgb": random.integers(0, 256, (*size, 3), np.uint8),
            "depth": self.scale.encode(metres + random.integers(0, 9, size)),
        }
        if "sky" in files:
            sample["sky"] = files.read("sky", lambda _: np.zeros(size, bool))
        return sample


def write(folder, scenes="abcd", frames=4):
    for scene in scenes:
        (folder / scene).mkdir(parents=True)
        for frame in range(frames):
            (folder / scene / f"{frame:03}.photo").write_text(str(1000 * ord(scene) + frame))
            (folder / scene / f"{frame:03}.depth").write_text(str(10 + frame))
            (folder / scene / f"{frame:03}.sky").write_text("")
    return folder
