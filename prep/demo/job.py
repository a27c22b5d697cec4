"""What a dataset's writer is asked for."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from prep.demo.noise import Random
from prep.fields import Size
from prep.recipe import split_by_scene


def split_of(index: int) -> str:
    """The first three scenes cover the three splits, and a fifth of many are held out."""
    return {1: "val", 2: "test"}.get(index % 10, "train")


@dataclass(frozen=True)
class Job:
    name: str
    folder: Path
    scenes: int
    frames: int
    size: Size
    assorted: bool
    """Whether to vary sizes and file types, and add side downloads, as the real dataset does."""
    seed: int

    def random(self, *key: int | str) -> Random:
        return Random(self.name, self.seed, *key)

    def named(self, pattern: str) -> Iterator[tuple[int, str]]:
        """Each scene's index, and `pattern` with the next number whose hash gives the split that the index has."""
        names = map(pattern.format, itertools.count(1))
        for index in range(self.scenes):
            yield index, next(name for name in names if split_by_scene(name) == split_of(index))

    def photo_size(self, number: int) -> Size:
        """Photos from the web come in several shapes, and every fourth is upright."""
        height, width = self.size
        shapes = [self.size, (height * 8 // 9, width), (height, width * 7 // 8), (width, height)]
        return shapes[number % 4] if self.assorted else self.size

    def path(self, name: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, name: str, data: bytes) -> None:
        self.path(name).write_bytes(data)
