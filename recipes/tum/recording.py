"""One sequence's folder: which dataset it is from, its camera, and which map goes with each photo."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from prep.errors import Damaged
from prep.fields import Array
from prep.formats import poses
from prep.geometry.timeline import associate
from prep.source import File, Source, join

from . import metadata

_LISTS = {
    "rgb": (r"rgb\.txt",),
    "depth": (r"depth\.txt",),
    "pairs": (r"associations?\.txt",),
    "track": (r"groundtruth\.txt", r".+\.gt\.freiburg"),
    "calibration": (r"calibration\.txt",),
}
_TITLE = re.compile(rb"# file: '(\w+)\.bag'")


@dataclass(frozen=True)
class Recording:
    """`lists` are its text files by role. `photos` and `maps` are those of all sequences, by folder and stem."""

    folder: str
    scene: str
    lists: dict[str, File]
    photos: dict[str, File]
    maps: dict[str, File]

    @cached_property
    def calibration(self) -> Array | None:
        with suppress(Damaged, KeyError):  # other recordings have a calibration.txt in forms of their own
            return self.lists["calibration"].read(poses.intrinsics)
        return None

    @cached_property
    def origin(self) -> str | None:
        return metadata.origin(self.scene, self.calibration, self._track_name)

    @property
    def split_of_room(self) -> str | None:
        return metadata.split_of_room(self.scene, self.origin, self._track_name)

    @property
    def _track_name(self) -> str:
        return self.lists["track"].name if "track" in self.lists else ""

    @property
    def camera(self) -> str | list[list[float]] | None:
        """The name of a published camera, or else the sequence's own K."""
        if self.origin in metadata.CAMERAS:
            return self.origin
        named = re.search("freiburg[123]", self.scene.lower())
        return (named and named[0]) if self.calibration is None else self.calibration.tolist()

    def poses_at(self, stamps: Iterable[float], max_gap: float) -> dict[float, list[float] | None]:
        """The trajectory's record at each stamp. The trajectory itself, which has many more, is not kept."""
        if not (file := self.lists.get("track")):
            return {}
        track = file.read(metadata.trajectory)
        with file.named_in_errors():
            return {stamp: track.at(stamp, max_gap) for stamp in stamps}

    def paired(self, limit: float, offset: float) -> tuple[metadata.Frames, dict[float, str], str]:
        """The listed photos, the stem of each one's map, and why the others have none."""
        if "rgb" not in self.lists:
            return *self.lists["pairs"].read(metadata.associations), ""
        colour, depth = (self.lists[n].read(metadata.frame_list) if n in self.lists else {} for n in ("rgb", "depth"))
        # Bonn lists files that it lacks, which must not take the partners of real ones.
        first, second = (
            [stamp for stamp, (_, stem) in listed.items() if f"{self.folder}/{stem}" in held]
            for listed, held in ((colour, self.photos), (depth, self.maps))
        )
        partners = {a: depth[b][1] for a, b in associate(first, second, limit, offset)}
        unpaired = f"no free depth frame within {limit:g} s" if second else "no depth file"
        return colour, partners, unpaired if depth else "no depth.txt, or it is empty"


def all_photos(raw: Source) -> dict[str, File]:
    return raw.find("([^/]+)/rgb", r"(.+)\.png")


def recordings(raw: Source, nameless: str | None) -> Iterator[Recording]:
    """Each folder with a list of photos. The one called `nameless` takes the name at the head of its list."""
    photos, maps = raw.cached(all_photos), raw.find("([^/]+)/depth", r"(.+)\.png")
    for folder, held in join({role: raw.find("([^/]+)", *names) for role, names in _LISTS.items()}, "rgb", "pairs"):
        lists = {role: file for role, file in held.items() if file}
        title = lists["rgb"].read(_TITLE.search) if folder == nameless and "rgb" in lists else None
        yield Recording(folder, title[1].decode() if title else folder, lists, photos, maps)
