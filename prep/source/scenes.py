"""Scenes that are folders with whatever names their owner gave them."""

import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from prep.errors import Damaged, PrepError
from prep.locations import read_limited
from prep.source import globs
from prep.source.file import File
from prep.source.tree import Source

type SceneFiles = dict[tuple[str, str], File]
"""Files by their scene, and by their key within it."""
_MOST_PARENTS, _MOST_MEGABYTES = 8, 100


def _within(scene: str, folder: str) -> str:
    return f"({scene})()" + (folder and f"/{folder}")  # the empty group marks where the scene ends in a key


@dataclass(frozen=True)
class SceneFolders:
    """Finds files by scene. `pattern` is a regular expression, without groups, for the folders that name a scene."""

    raw: Source
    pattern: str
    names: frozenset[str]

    @classmethod
    def of(cls, raw: Source, folder: str, name: str, scene: str = "[^/]+") -> "SceneFolders":
        """The scenes that hold such files, named with as few of the folders above them as tell them all apart.

        So chess/seq-01 and fire/seq-01 are two scenes, while an archive and its unpacked copy are one.
        """
        for parents in range(_MOST_PARENTS):
            pattern = "[^/]+/" * parents + scene
            held: dict[str, dict[str, set[tuple[str, int]]]] = defaultdict(lambda: defaultdict(set))
            for path, key, file in raw.matches(_within(pattern, folder), name):
                above = path.rsplit("/", file.name.count("/"))[0]
                held[key.partition("//")[0]][above].add((key, file.size))
            copies = (sorted(folders.values(), key=len) for folders in held.values())
            if all(part <= whole for each in copies for part, whole in itertools.pairwise(each)):
                break
        return cls(raw, pattern, frozenset(held))

    def find(self, folder: str, name: str, *fallbacks: str) -> SceneFiles:
        """What `Source.find` gives below the scenes' folders."""
        found = self.raw.find(_within(self.pattern, folder), name, *fallbacks)
        parts = ((f"{key}/".partition("//"), file) for key, file in found.items())
        return {(scene, key.removesuffix("/")): file for (scene, _, key), file in parts}

    def by_role(self, patterns: Mapping[str, str]) -> dict[str, SceneFiles]:
        """The files of each option's pattern. One that several match, as *.png and *_depth.png do, is the longest's."""
        found, taken = {}, set[tuple[str, int | None]]()
        for role, text in sorted(patterns.items(), key=lambda each: -len(each[1])):
            files = self.find(*globs.parts(text, role))
            found[role] = {key: file for key, file in files.items() if (file.path, file.offset) not in taken}
            taken.update((file.path, file.offset) for file in files.values())
        return found

    def read_each[T](
        self, scenes: Sequence[str], path: str, option: str, decode: Callable[[bytes], T], may_share: bool
    ) -> dict[str, T]:
        """The file at this path in each scene's folder. If none has it, it is one file, on the disk or in --raw."""
        held = self.find(*globs.parts(path, option, stars=0))
        if own := {scene: held[scene, ""].read(decode) for scene in scenes if (scene, "") in held}:
            return own
        if not os.path.isfile(place := os.path.expanduser(path)) and len(held) != 1:
            raise PrepError(f"{option} {path} is no file, neither in a scene's folder, such as {scenes[0]}, nor here.")
        if len(scenes) > 1 and not may_share:
            raise PrepError(f"{option} {path} is one file for {len(scenes)} scenes. Put one in each scene's folder.")
        if not os.path.isfile(place):
            return dict.fromkeys(scenes, next(iter(held.values())).read(decode))
        try:
            return dict.fromkeys(scenes, decode(read_limited(place, _MOST_MEGABYTES)))
        except Damaged as error:
            raise PrepError(f"Cannot use {option} {path}: {error}.") from None
