"""Scenes that are folders with whatever names their owner gave them."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

from prep.errors import Damaged, PrepError
from prep.locations import read_limited
from prep.places import BY_FOLDER, PART_OF_A_SCENE
from prep.source import globs
from prep.source.file import File
from prep.source.tree import Source

type SceneFiles = dict[tuple[str, str], File]
"""Files by their scene, and by their key within it."""
# A folder such as seq-01 or dense names no scene, so the one above belongs to the name, if there is one.
_NAMED, _ANY = rf"(?!(?:{PART_OF_A_SCENE})(?:/|$))[^/]+(?:/(?:{PART_OF_A_SCENE}))*", "[^/]+"
_SPLITS = {"train": "train", "training": "train", "val": "val", "validation": "val", "test": "test", "testing": "test"}
_MOST_PARENTS, _MOST_MEGABYTES = 8, 100


def _within(scene: str, folder: str) -> str:
    return folder if globs.SCENE_END in folder else f"({scene}){globs.SCENE_END}" + (folder and f"/{folder}")


def _are_copies(folders: Iterable[dict[str, File]]) -> bool:
    """Whether the fullest of these folders has all files of the others. Of each, one is compared."""
    *others, whole = sorted(folders, key=len)
    same_sizes = all(key in whole and whole[key].size == file.size for part in others for key, file in part.items())
    return same_sizes and all(part[min(part)].digest() == whole[min(part)].digest() for part in others)


@dataclass(frozen=True)
class SceneFolders:
    """Finds files by scene. `pattern` matches the folders that name a scene, and `paths` has each one's whole path."""

    raw: Source
    pattern: str
    paths: Mapping[str, str]
    _splits: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, raw: Source, folder: str, name: str) -> "SceneFolders":
        """The scenes that hold such files, named with as few of the folders above them as tell them all apart.

        So chess/sensor and fire/sensor are two scenes, while an archive and its unpacked copy are one.
        """
        for last in (_NAMED, _ANY):
            for pattern in ("[^/]+/" * parents + last for parents in range(_MOST_PARENTS)):
                held: dict[str, dict[str, dict[str, File]]] = defaultdict(lambda: defaultdict(dict))
                for path, key, file in raw.matches(_within(pattern, folder), name):
                    scene, above = key.partition("//")[0], path.rsplit("/", file.name.count("/"))[0]
                    held[scene][f"{above}/{scene}"][key] = file
                if all(_are_copies(folders.values()) for folders in held.values()):
                    break
            if held:
                break
        return cls(raw, pattern, {scene: min(folders) for scene, folders in held.items()})

    def split(self, scene: str) -> str:
        """That of the folder train, val or test in which the scene lies, or else that of its place."""
        if scene not in self._splits:
            folders = reversed(self.paths.get(scene, scene).lower().split("/")[-2 - scene.count("/") : -1])
            self._splits[scene] = next(filter(None, map(_SPLITS.get, folders)), None) or BY_FOLDER.split(scene)
        return self._splits[scene]

    def find(self, folder: str, name: str, *fallbacks: str) -> SceneFiles:
        """What `Source.find` gives below the scenes' folders."""
        found = self.raw.find(_within(self.pattern, folder), name, *fallbacks)
        parts = ((f"{key}/".partition("//"), file) for key, file in found.items())
        return {(scene, key.removesuffix("/")): file for (scene, _, key), file in parts}

    def by_option(self, patterns: Mapping[str, str], suffixes: Mapping[str, str]) -> dict[str, SceneFiles]:
        """The files of each option's pattern. One that several match, as *.png and *_depth.png do, is the longest's."""
        found, taken = {}, set[tuple[str, int | None]]()
        for option, text in sorted(patterns.items(), key=lambda each: -len(each[1])):
            folder, name = globs.parts(text, option, suffixes[option])
            first: dict[str, str] = {}
            for _, key, file in self.raw.matches(_within(self.pattern, folder), name) if text.endswith("*") else ():
                if first.setdefault(key, suffix := file.name.rpartition(".")[2].lower()) != suffix:
                    raise PrepError(f"{option} {text} matches {file.name} and a .{first[key]} too. Add the suffix.")
            files = self.find(folder, name)
            found[option] = {key: file for key, file in files.items() if (file.path, file.offset) not in taken}
            taken.update((file.path, file.offset) for file in files.values())
        return found

    def read_each[T](
        self, scenes: Iterable[str], path: str, option: str, decode: Callable[[str, bytes], T], shared: bool = False
    ) -> dict[str, T]:
        """`decode(scene, data)` of the file at this path in each scene's folder, in one above it, or on the disk.

        Unless it may be `shared`, each scene needs a file of its own.
        """
        folder, name = map(re.escape, os.path.normpath(path).rpartition("/")[::2])
        above = {f"{at.rsplit('/', f.name.count('/'))[0]}/": f for at, _, f in self.raw.matches(folder, name)}
        above = dict(sorted(above.items(), key=lambda each: -len(each[0])))
        own = {scene: file for (scene, _), file in self.find(folder, name).items()}  # perhaps in another archive
        files = {
            scene: own.get(scene)
            or next((f for top, f in above.items() if f"{self.paths[scene]}/".startswith(top)), None)
            for scene in scenes
        }
        place = os.path.expanduser(path)
        if not (sources := [file for file in files.values() if file]) and not os.path.isfile(place):
            raise PrepError(f"{option} {path} is no file, neither in a scene's folder, such as {min(files)}, nor here.")
        if not shared and (len(set(sources)) < len(sources) if sources else len(files) > 1):
            raise PrepError(f"{option} {path} is one file for {len(files)} scenes. Put one in each scene's folder.")
        try:
            if sources:
                return {scene: file.read(partial(decode, scene)) for scene, file in files.items() if file}
            data = read_limited(place, _MOST_MEGABYTES)
            return {scene: decode(scene, data) for scene in files}
        except Damaged as error:
            raise PrepError(f"Cannot use {option} {error.file or path}: {error}.") from None
