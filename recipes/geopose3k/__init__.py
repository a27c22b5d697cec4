"""GeoPose3K (Brejcha and Cadik, 2017). Depth is rendered from an elevation model, as distance from the camera."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from prep import fields
from prep.errors import Damaged, PrepError
from prep.fields import Sample
from prep.formats import floats, images
from prep.geometry import cameras, framing, resample
from prep.geometry.curves import Curve, CurveName, Depth
from prep.recipe import Dataset, DepthKind, Files, Item, Note, Option, Recipe, curve_from_options
from prep.source import Source, join

from . import metadata

LISTS = r"geoPose3K_final_(train|val|test)\.txt"


@dataclass(frozen=True)
class GeoPose3K(Recipe):
    """GeoPose3K: photos of the Alps, with distances of up to 250 km rendered from an elevation model.

    Download geoPose3K_final_publish.tar.gz.
    """

    name = "geopose3k"
    layout = "<sample>/photo.jpg with pinhole/distance_crop.pfm.gz, or cyl/photo_crop.jpg with cyl/distance_crop.pfm.gz"
    memory = 1.5e9
    terrain = ("mountain", "snow", "ground", "water")

    near: Annotated[float, Option("Distance that maps to 0, in metres.")] = 0.0
    far: Annotated[float, Option("Distance that maps to 1, in metres. All terrain beyond it is 1.")] = 250_000.0
    curve: Annotated[CurveName, Option("How distance maps to 0..1. zbuffer needs --near above 0.")] = "log"
    projection: Annotated[Literal["pinhole", "cyl"], Option("The photo as taken, or warped to a cylinder.")] = "pinhole"
    grid: Annotated[Literal["depth", "photo"], Option("Whose pixel grid is kept. The other is resampled.")] = "depth"
    hour: Annotated[int, Option("Hour of the sun in the render, from 4 to 21.")] = 12
    depth_kind: DepthKind = None

    def __post_init__(self) -> None:
        if not 4 <= self.hour <= 21:
            raise PrepError(f"--hour must be from 4 to 21, not {self.hour}.")

    @property
    def scale(self) -> Curve:
        return curve_from_options(self.curve, self.near, self.far)

    def describe(self, raw: Source) -> Dataset:
        stored = (fields.RGB, fields.DEPTH, fields.SKY, fields.RENDER)
        posed = (fields.INTRINSICS, fields.POSE) if self.projection == "pinhole" else ()
        splits = "official lists" if raw.find("", LISTS) else "none: all train"
        return Dataset(stored + posed, Depth(kind=self.depth_kind or "ray"), largest=(8192, 8192), splits=splits)

    def scan(self, raw: Source) -> Iterator[Item | Note]:
        maps = f"([^/]+)/{self.projection}"
        originals = raw.find("([^/]+)", r"photo\.jpe?g", r"photo\.png")
        warped = raw.find("([^/]+)/cyl", r"photo_crop\.jpe?g")
        found = {
            "depth": raw.find(maps, r"distance_crop\.pfm", r"distance_crop\.pfm\.gz"),
            "render": raw.find(maps, rf"pano_crop_0*{self.hour}\.jpe?g"),
        }
        if self.projection == "pinhole":
            found |= {"photo": originals, "other photo": warped, "camera": raw.find("([^/]+)", r"info\.txt")}
        else:
            found |= {"photo": warped, "other photo": originals}
        lists = raw.find("", LISTS)
        splits = metadata.official_splits(lists)
        if not lists:
            yield Note("No geoPose3K_final_{train,val,test}.txt was found, so there are no official splits.")
        if self.projection == "pinhole" and (others := warped.keys() - found["depth"].keys()):
            yield Note(f"{len(others):,} sample(s) have a cyl photo but no pinhole map. See --projection cyl.")
        for name, files in join(found, "depth", "photo", "other photo"):
            del files["other photo"]  # it only shows that a sample exists, so that skipping it is reported
            yield Item(name, name, splits.get(name.replace(":", "_")) if lists else "train", files)

    def convert(self, files: Files) -> Sample:
        distance = files.read("depth", floats.pfm)
        sky = np.isfinite(distance) & (distance < 0)
        depth = self.scale.encode_known(distance)
        if self.projection == "cyl":
            photo = files.read("photo", images.rgb)
            if resample.size_of(photo) != depth.shape:
                raise Damaged("photo and depth differ in size", file=files.name("photo"))
            depth[framing.black_border(photo)] = np.nan
        else:
            photo = files.read("photo", lambda data: framing.upright(images.rgb(data), images.orientation(data), sky))
        taken = resample.size_of(photo)
        size = taken if self.grid == "photo" else resample.size_of(depth)
        sample = {
            "rgb": resample.smooth(photo, size),
            "depth": resample.nearest(depth, size),
            "sky": resample.nearest(sky, size),
        }
        if "render" in files:
            render = files.read("render", images.rgb)
            if not math.isclose(render.shape[1] / render.shape[0], depth.shape[1] / depth.shape[0], rel_tol=0.02):
                raise Damaged("render and depth differ in shape", file=files.name("render"))
            sample["render"] = resample.smooth(render, size)
        if "camera" in files:
            intrinsics, sample["pose"] = files.read("camera", lambda data: metadata.camera(data, taken))
            sample["intrinsics"] = cameras.rescaled(intrinsics, taken, size)
        return sample
