"""Splits by place. Scenes that show one place share a split, or a model would be tested on what it was trained on."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

SPLITS = ("train", "val", "test")
BY_SCENE = "SHA-256 of the scene's name"
BY_FOLDER_NAME = "the folders train, val and test, else SHA-256 of the place in the scene's name"
BY_PLACE = "table of places, else SHA-256 of the place's name"


def split_by_scene(scene: str) -> str:
    """Choose a scene's split from a hash of its name: a tenth of scenes each for `test` and `val`, the rest `train`.

    As the name alone decides, a new scene moves no other.
    """
    return {0: "test", 1: "val"}.get(int(hashlib.sha256(scene.encode()).hexdigest(), 16) % 10, "train")


@dataclass(frozen=True)
class Places:
    """Which place each scene of a dataset shows, and which split each place is in.

    `splits` lists places by split. The group of `pattern` that matches in a scene's name is its place; without
    a match, the scene is a place of its own. `same` joins further names to a place. Recipes that read the same
    recordings name one `dataset`, so that `prep verify` compares their places.
    """

    splits: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    pattern: str = ""
    same: Mapping[str, str] = field(default_factory=dict)
    dataset: str = ""

    def of(self, scene: str) -> str:
        name = scene.lower() if self.pattern else scene
        if self.pattern and (match := re.search(self.pattern, name)):
            name = match[match.lastindex or 0]
        return self.same.get(name, name)

    def split(self, scene: str) -> str:
        """The split of the scene's place. A place that the table lacks is hashed."""
        place = self.of(scene)
        return next((split for split, places in self.splits.items() if place in places), None) or split_by_scene(place)


PART_OF_A_SCENE = (
    r"(?:seq(?:uence)?|take|run|traj(?:ectory)?|dense|mvs|results|frames|export|sensor_data|cam(?:era)?|left|right"
    r"|kinect|realsense|zed|iphone)[_ -]*\d*|\d\d?"
)
"""The names of folders that hold a take, a sensor's view or a program's output, and so tell no place."""
_NO_PLACE = r"(?:train(?:ing)?|val(?:idation)?|test(?:ing)?|(?:day|session|part)[_ -]*\d+|\d{4}-?\d\d-?\d\d|[a-z]+day)"
_NUMBERED_PLACE = r"(?:scene|room|scan|site|house)[_ -]*\d+(?![a-z\d])"
_TAKE = r"(?:[_ -]+(?:(?:take|seq|run)[_ -]*)?\d+|(?<=[a-z])\d{1,3})"
BY_FOLDER = Places(pattern=rf"^(?:{_NO_PLACE}/)*(?:({_NUMBERED_PLACE})|([^/]+?){_TAKE}*(?:/|$))")
"""The places of someone's own scenes. kitchen_1, kitchen_2 and kitchen/seq-03 are one, and room_1 and room_2 two."""
