"""Someone's own photos and depth maps, in folders of any layout."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Annotated

import numpy as np

from prep import fields
from prep.errors import Damaged, PrepError
from prep.fields import Sample
from prep.formats import images, maps, poses
from prep.geometry import axes, cameras
from prep.geometry.curves import Depth
from prep.places import BY_FOLDER, BY_FOLDER_NAME
from prep.recipe import Dataset, DepthKind, Files, Item, Note, Option, Recipe
from prep.source import Source, globs, join
from prep.source.scenes import SceneFiles, SceneFolders

from .._captures import grouping, in_metres, photo_sizes, tiling, with_depth

_NUMBER, _NUMBERS = re.compile(r"\d+(\.\d+)?"), re.compile(r"[(\[]?(\d[-+.,;\de\s]*)[)\]]?")
ROLES = {"--photos": "photo", "--depths": "depth", "--intrinsics": "K", "--poses": "pose"}
SUFFIXES = dict(zip(ROLES, ("png|jpe?g|tiff?|bmp|webp", "png|npy|pfm|tiff?|exr", "txt|csv", "txt|csv"), strict=True))


def _intrinsics(scene: str, data: bytes) -> list[float]:
    return list(poses.intrinsics(data).flat)


@dataclass(frozen=True)
class Rgbd(Recipe):
    """Your own photos and depth maps, with cameras if you have them.

    Give --raw the folder of one scene or of several. What * matches joins the files, and the folder above the pattern
    is the scene. Depth is PNG, NPY, PFM, TIFF or EXR, and registered to its photo.
    """

    name = "rgbd"
    places = BY_FOLDER

    photos: Annotated[str, Option("The photos in a scene's folder.")] = "rgb/*"
    depths: Annotated[str, Option("The depth maps in a scene's folder.")] = "depth/*"
    per_metre: Annotated[float | None, Option("Depth counts to the metre: 1000 for millimetres.")] = None
    intrinsics: Annotated[str | None, Option("The photos' FX,FY,CX,CY, or a file or a pattern of files with K.")] = None
    poses: Annotated[str | None, Option("A list of `name tx ty tz qx qy qz qw`, or a pattern of matrix files.")] = None
    pose_axes: Annotated[str, Option("The poses' camera axes: opencv, opengl, ned, y-up, or such as z,x,y.")] = "opencv"
    world_to_camera: Annotated[bool, Option("The poses map the world to the camera, and not the reverse.")] = False
    depth_kind: DepthKind = None

    def __post_init__(self) -> None:
        if self.per_metre is not None and self.per_metre <= 0:
            raise PrepError(f"--per-metre must be above 0, not {self.per_metre:g}.")
        if not self.poses and (self.world_to_camera or self.pose_axes != "opencv"):
            raise PrepError("--pose-axes and --world-to-camera are about the poses. Give --poses too.")
        if globs.parts(self.photos, "--photos") == globs.parts(self.depths, "--depths"):
            raise PrepError("--photos and --depths name the same files.")
        _ = axes.matrix(self.pose_axes), self._given

    @property
    def _given(self) -> list[float] | None:
        """The intrinsics, if the option has them as numbers."""
        if not (numbers := _NUMBERS.fullmatch(self.intrinsics or "")):
            return None
        try:
            return _intrinsics("", numbers[1].encode())
        except Damaged as error:
            raise PrepError(f"--intrinsics takes FX,FY,CX,CY, and not {self.intrinsics}: {error}.") from None

    def _found(self, raw: Source) -> tuple[SceneFolders, dict[str, SceneFiles]]:
        """The scenes, and the files of each option that has one for each frame."""
        scenes = SceneFolders.of(raw, *globs.parts(self.photos, "--photos", SUFFIXES["--photos"]))
        given = {option: getattr(self, option[2:]) or "" for option in ROLES}
        return scenes, scenes.by_option({option: text for option, text in given.items() if "*" in text}, SUFFIXES)

    def describe(self, raw: Source) -> Dataset:
        depth = fields.SENSOR_DEPTH if self.per_metre else fields.DEPTH
        given = (fields.INTRINSICS,) * bool(self.intrinsics) + (fields.POSE,) * bool(self.poses)
        stored, photos = (fields.RGB, fields.RGB_FILE, depth, *given), raw.cached(self._found)[1]["--photos"]
        return Dataset(stored, Depth(kind=self.depth_kind or "z"), *tiling(photo_sizes(photos)), BY_FOLDER_NAME)

    def scan(self, raw: Source) -> Iterator[Item | Note]:
        scenes, found = raw.cached(self._found)
        photos, depths = found["--photos"], found["--depths"]
        if not (frames := sorted(photos.keys() & depths.keys())):
            for option, held in (("--photos", photos), ("--depths", depths)):
                first = ", such as {1} of the scene {0}".format(*min(held)) if held else ""
                yield Note(f"{option} {getattr(self, option[2:])} matches {len(held):,} file(s){first}.")
            yield from [Note("The scene and the * must be equal. `tum` pairs by time.")] * bool(photos and depths)
            return
        if idle := [option for option, held in found.items() if held.keys().isdisjoint(frames)]:
            raise PrepError(f"{idle[0]} has no file for any frame, such as {frames[0][1]} of the scene {frames[0][0]}.")
        names = {scene: [name for _, name in its] for scene, its in groupby(frames, itemgetter(0))}
        lenses, lists = dict.fromkeys(names, self._given), {}
        if self.intrinsics and "*" not in self.intrinsics and not self._given:
            lenses |= scenes.read_each(names, self.intrinsics, "--intrinsics", _intrinsics, shared=True)
        if self.poses and "*" not in self.poses:
            lists = scenes.read_each(names, self.poses, "--poses", lambda at, data: poses.of_frames(names[at], data))
        timed = {scene for scene, its in names.items() if all(map(_NUMBER.fullmatch, its))}
        yield from grouping(scenes)
        for (scene, name), files in join({ROLES[option]: held for option, held in found.items()}, "depth", "photo"):
            time = float(name) if scene in timed and _NUMBER.fullmatch(name) else None
            data = lenses.get(scene), lists.get(scene, {}).get(name)
            yield Item(f"{scene}/{name}", scene, scenes.split(scene), files, data, time)

    def convert(self, files: Files) -> Sample:
        metres = in_metres(files.read("depth", maps.one_channel), self.per_metre, files.name("depth"))
        sample, (k, record) = with_depth(files.read("photo", images.kept_or_decoded), metres), files.data
        if k or "K" in files:
            sample["intrinsics"] = np.reshape(k, (3, 3)) if k else files.read("K", poses.intrinsics)
        pose = files.read("pose", poses.matrix) if "pose" in files else record and poses.from_record(record)
        if pose is not None:
            pose = cameras.inverted(pose) if self.world_to_camera else pose
            sample["pose"] = axes.reposed(pose, axes.matrix(self.pose_axes))
        files.count("frames without intrinsics", bool(self.intrinsics) and "intrinsics" not in sample)
        files.count("frames without a pose", bool(self.poses) and pose is None)
        return sample
