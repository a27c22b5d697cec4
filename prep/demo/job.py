"""What a dataset's writer is asked for."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from prep import registry
from prep.demo.noise import Random
from prep.fields import Size
from prep.places import SPLITS


def split_of(index: int) -> str:
    """The split of a scene. The first three cover the three splits, and a fifth of many are held out."""
    return {1: "val", 2: "test"}.get(index % 10, "train")


class Defaults(NamedTuple):
    """How much of a dataset is generated, unless the caller says otherwise."""

    scenes: int
    frames: int
    size: Size


@dataclass(frozen=True)
class Job:
    """One dataset to generate, and the folder that it goes into."""

    name: str
    folder: Path
    scenes: int
    frames: int
    size: Size
    varied: bool
    """Whether to vary sizes and file types, and add side downloads, as the real dataset does."""
    seed: int

    def random(self, *key: int | str) -> Random:
        return Random(self.name, self.seed, *key)

    def scene_names(self, real: Iterable[str], numbered: Callable[[int], str]) -> Iterator[tuple[int, str]]:
        """Each scene's index, and the next name in the index's split: a `real` one, or one `numbered` from 1."""
        split = registry.find(self.name).places.split
        made_up = map(numbered, itertools.count(1))
        names = itertools.chain(real := list(real), (name for name in made_up if name not in real))
        streams = dict(zip(SPLITS, itertools.tee(names, len(SPLITS)), strict=True))
        for index in range(self.scenes):
            yield index, next(name for name in streams[split_of(index)] if split(name) == split_of(index))

    def photo_size(self, number: int) -> Size:
        """The size of a photo from the web. They come in several shapes, and every fourth is upright."""
        height, width = self.size
        shapes = [self.size, (height * 8 // 9, width), (height, width * 7 // 8), (width, height)]
        return shapes[number % 4] if self.varied else self.size

    def path(self, name: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, name: str, data: bytes) -> None:
        self.path(name).write_bytes(data)
