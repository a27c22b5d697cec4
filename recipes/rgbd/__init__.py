"""Someone's own photos and depth maps, in folders of any layout."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from prep import fields
from prep.errors import Damaged, PrepError
from prep.fields import Array, Sample
from prep.formats import images, maps, poses
from prep.geometry import axes, cameras
from prep.geometry.curves import Depth, known
from prep.places import BY_FOLDER, BY_FOLDER_NAME
from prep.recipe import Dataset, DepthKind, Files, Item, Note, Option, Recipe
from prep.source import Source, globs, join
from prep.source.scenes import SceneFiles, SceneFolders

from .._captures import tiling, with_depth

_NUMBER, _NUMBERS = re.compile(r"\d+(\.\d+)?"), re.compile(r"[(\[]?(\d[-+.,;\de\s]*)[)\]]?")
ROLES = {"--photos": "photo", "--depths": "depth", "--intrinsics": "K", "--poses": "pose"}
_SATURATED, _NO_SURFACE = 65535, 1e9  # renderers give their background 1e10, or the largest number of its type


def _intrinsics(data: bytes) -> list[float]:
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
            return _intrinsics(numbers[1].encode())
        except Damaged as error:
            raise PrepError(f"--intrinsics takes FX,FY,CX,CY, and not {self.intrinsics}: {error}.") from None

    def _found(self, raw: Source) -> tuple[SceneFolders, dict[str, SceneFiles]]:
        """The scenes, and the files of each option that has one for each frame."""
        scenes = SceneFolders.of(raw, *globs.parts(self.photos, "--photos"))
        given = {f"--{name}": getattr(self, name) or "" for name in ("photos", "depths", "intrinsics", "poses")}
        return scenes, scenes.by_role({option: text for option, text in given.items() if "*" in text})

    def describe(self, raw: Source) -> Dataset:
        sizes, photos = [], raw.cached(self._found)[1]["--photos"]
        for file in {scene: photos[scene, name] for scene, name in sorted(photos)}.values():
            with suppress(Damaged):
                sizes.append(file.read(images.size))
        depth = fields.SENSOR_DEPTH if self.per_metre else fields.DEPTH
        given = (fields.INTRINSICS,) * bool(self.intrinsics) + (fields.POSE,) * bool(self.poses)
        stored = (fields.RGB, fields.RGB_FILE, depth, *given)
        return Dataset(stored, Depth(kind=self.depth_kind or "z"), *tiling(sizes), BY_FOLDER_NAME)

    def scan(self, raw: Source) -> Iterator[Item | Note]:
        scenes, found = raw.cached(self._found)
        photos, depths = found["--photos"], found["--depths"]
        if not (frames := sorted(photos.keys() & depths.keys())):
            yield Note(f"--photos {self.photos} matches {len(photos):,} files, --depths {self.depths} {len(depths):,}.")
            yield from [Note("No photo has the * of a map. `tum` pairs frames by time.")] * bool(photos and depths)
            return
        names, lenses, lists = sorted({scene for scene, _ in frames}), {}, {}
        if self.intrinsics and "*" not in self.intrinsics:
            given = self._given and dict.fromkeys(names, self._given)
            lenses = given or scenes.read_each(names, self.intrinsics, "--intrinsics", _intrinsics, may_share=True)
        if self.poses and "*" not in self.poses:
            lists = scenes.read_each(names, self.poses, "--poses", poses.by_name, may_share=False)
        records = {(scene, name): lists.get(scene, {}).get(poses.spelling(name)) for scene, name in frames}
        for option, held in (found | ({"--poses": records} if lists else {})).items():
            if not any(map(held.get, frames)):
                raise PrepError(f"{option} has nothing for any frame, such as the one whose * is {frames[0][1]!r}.")
        untimed = {scene for scene, name in (*photos, *depths) if not _NUMBER.fullmatch(name)}
        for (scene, name), files in join({ROLES[option]: held for option, held in found.items()}, "depth", "photo"):
            data, time = (lenses.get(scene), records.get((scene, name))), None if scene in untimed else float(name)
            yield Item(f"{scene}/{name}", scene, BY_FOLDER.split(scene), files, data, time)

    def _metres(self, values: Array, file: str) -> Array:
        if not self.per_metre:
            some = known(values[::4, ::4].astype(np.float32), below=_SATURATED // 2)
            if values.dtype.kind != "f" or ((some > 255).any() and not (some % 1 > 0).any()):
                raise PrepError(
                    f"{file} holds whole numbers, which tell no unit. Give --per-metre: 1000 for millimetres."
                )
        if values.dtype.kind == "u" and values.itemsize <= 2:
            return self.scale.encode_counts(values, self.per_metre or 1, _SATURATED)
        below = np.finfo(np.float16).max if values.dtype == np.float16 else _NO_SURFACE
        values = known(values if values.dtype == np.float32 else values.astype(float), below=float(below))
        values[values == _SATURATED] = np.nan
        return self.scale.encode(values / self.per_metre if self.per_metre else values)

    def convert(self, files: Files) -> Sample:
        metres = self._metres(files.read("depth", maps.one_channel), files.name("depth"))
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
