"""LandscapeAR (Brejcha et al., ECCV 2020), as its renderer writes it (z-depth) or as PFM files (ray distance)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from prep import fields
from prep.errors import PrepError, Unusable
from prep.fields import Sample
from prep.formats import floats, images
from prep.geometry import cameras, framing, resample
from prep.geometry.curves import Curve, CurveName, Depth
from prep.recipe import Dataset, DepthKind, Files, Item, Note, Option, Recipe, Skip, curve_from_options
from prep.source import File, Source, join

from . import metadata, paths

SKY_METRES = 500_000  # the renderer's far plane
SPLITS = {"alps": "train", "andes": "test", "yosemite": "test", "nepal": "test"}
RENDER = "Run the authors' itr renderer with --render-photoviews 1024, and give --raw its output as <scene>/<output>."


@dataclass(frozen=True)
class Lsar(Recipe):
    """LandscapeAR: mountain photos, with depth of up to 300 km and textured terrain rendered from an elevation model.

    Download the <scene>_publish.tar.gz archives. Only Huascaran comes with depth: render the others with the
    authors' itr. The release with lsar_<stem>/pinhole/distance_crop.pfm is read too.
    """

    name = "lsar"
    layout = (
        "<scene>/<output>/real/<stem>.png and <stem>_texture_depth.txt.gz, or lsar_<stem>/pinhole/distance_crop.pfm"
    )
    terrain = ("mountain", "snow")

    near: Annotated[float, Option("Distance that maps to 0, in metres.")] = 0.0
    far: Annotated[float, Option("Distance that maps to 1, in metres. All terrain beyond it is 1.")] = 300_000.0
    curve: Annotated[CurveName, Option("How distance maps to 0..1. zbuffer needs --near above 0.")] = "log"
    release: Annotated[Literal["auto", "rendered", "pfm"], Option("Which layout to read, if there are both.")] = "auto"
    depth_kind: DepthKind = None

    @property
    def scale(self) -> Curve:
        return curve_from_options(self.curve, self.near, self.far)

    def _layout(self, raw: Source) -> tuple[bool, dict[str, dict[str, File]]]:
        """Whether the layout is the renderer's, and its files by role and id."""
        rendered, pfm = paths.rendered(raw), paths.pfm(raw)
        if self.release == "auto" and rendered["depth"] and pfm["depth"]:
            raise PrepError(
                "--raw holds both of LandscapeAR's layouts, and one store cannot mix z-depth with ray distance. "
                "Run once with --release rendered, and once with --release pfm and another --out."
            )
        use_pfm = self.release == "pfm" or (self.release == "auto" and bool(pfm["depth"]))
        return not use_pfm, pfm if use_pfm else rendered

    def describe(self, raw: Source) -> Dataset:
        stored = (fields.RGB, fields.DEPTH, fields.SKY, fields.INTRINSICS)
        if raw.cached(self._layout)[0]:
            return Dataset(
                (*stored, fields.RENDER, fields.POSE), Depth(kind=self.depth_kind or "z"), splits="official scenes"
            )
        return Dataset(stored, Depth(kind=self.depth_kind or "ray"), largest=(8192, 8192), splits="none: all train")

    def scan(self, raw: Source) -> Iterator[Item | Skip | Note]:
        rendered, found = raw.cached(self._layout)
        originals = found.get("original", {})
        if not found["depth"] and (photos := originals | found["photo"]):
            raise PrepError(
                f"Found {len(photos):,} photos, such as {min(photos.values()).place}, but no depth. {RENDER}"
            )
        keys = found["depth"] | found["photo"]
        scenes = {key.partition("/")[0] for key in keys}
        for scene in sorted({key.partition("/")[0] for key in originals} - scenes):
            yield Note(f"{scene} has photos but no depth. {RENDER}")
        splits = {scene: SPLITS.get(scene.lower().partition("_")[0]) for scene in sorted(scenes)}
        yield from (Note(f"{scene} has no official split, so it is train.") for scene in splits if not splits[scene])
        yield from (Skip(key, "not rendered", file.name) for key, file in originals.items() if key not in keys)
        for key, files in join(found, "depth", "photo"):
            scene, stem = key.split("/")
            if "_random_" in stem:
                yield Skip(key, "displaced viewpoint, which does not match the photo", keys[key].name)
            else:
                files.pop("original", None)
                yield Item(key, scene, splits[scene] or "train", files, rendered)

    def convert(self, files: Files) -> Sample:
        rendered = files.data
        if "properties" in files:
            files.read("properties", metadata.check_above_ground)
        distance = files.read("depth", floats.text_grid if rendered else floats.pfm)
        if distance.min() == distance.max():
            raise Unusable("depth is constant", file=files.name("depth"))
        size = resample.size_of(distance)
        sky = np.isfinite(distance) & (distance >= SKY_METRES if rendered else distance < 0)
        sample = {"depth": self.scale.encode_known(distance, below=SKY_METRES), "sky": sky}
        if rendered:
            sample["rgb"] = files.read("photo", images.rgb)
            if "render" in files:
                sample["render"] = files.read("render", images.rgb)
            if "projection" in files:
                sample["intrinsics"] = files.read("projection", lambda data: metadata.projection(data, size))
            if "modelview" in files:
                sample["pose"] = files.read("modelview", metadata.modelview)
            return sample
        photo = files.read("photo", lambda data: framing.upright(images.rgb(data), images.orientation(data), sky))
        sample["rgb"], taken = resample.smooth(photo, size), resample.size_of(photo)
        if "info" in files and taken[1] >= taken[0]:  # for a portrait, which side the angle spans is not known
            intrinsics = files.read(
                "info", lambda data: cameras.from_field_of_view(metadata.field_of_view(data), taken)
            )
            sample["intrinsics"] = cameras.rescaled(intrinsics, taken, size)
        return sample
