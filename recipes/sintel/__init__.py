"""MPI Sintel (Butler et al., ECCV 2012). The test part has no depth, and is not read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from prep import fields
from prep.fields import Array, Sample
from prep.formats import floats, images
from prep.geometry import cameras
from prep.geometry.curves import Curve, Depth, known
from prep.places import BY_PLACE, Places
from prep.recipe import Dataset, Files, Item, Option, Recipe, curve_from_options
from prep.source import File, Source, join

SKY_METRES = 1e7  # the files mark sky with 1e11, and real geometry does pass 100 m
PARTS = {
    "photo": ("final", "png"),
    "depth": ("depth", "dpt"),
    "shading": ("clean", "png"),
    "flow": ("flow", "flo"),
    "camera": ("camdata_left", "cam"),
}
# Scenes are shots, numbered within each of the film's sets. The ambush is on the mountain, and Sintel bandages the
# dragon where they sleep.
PLACES = Places(
    {"train": ("alley", "ambush", "bandage", "market", "temple"), "val": ("shaman",), "test": ("bamboo", "cave")},
    pattern=r"^(.+)_\d+$",
    same={"mountain": "ambush", "sleeping": "bandage"},
)


def camera(data: bytes) -> tuple[Array, Array]:
    intrinsics, world_to_camera = floats.cam(data)
    return intrinsics, cameras.inverted(world_to_camera)


@dataclass(frozen=True)
class Sintel(Recipe):
    """MPI Sintel: the final render as input, the clean render as shading, with flow and cameras.

    Download MPI-Sintel-complete.zip and MPI-Sintel-depth-training-20150305.zip.
    """

    name = "sintel"
    layout = "training/final/<scene>/frame_NNNN.png and training/depth/<scene>/frame_NNNN.dpt"
    places = PLACES

    near: Annotated[float, Option("Depth that maps to 0, in metres.")] = 0.0
    far: Annotated[float, Option("Depth that maps to 1, in metres. Sky and all beyond it are 1.")] = 100.0

    @property
    def scale(self) -> Curve:
        return curve_from_options("linear", self.near, self.far)

    def describe(self, raw: Source) -> Dataset:
        stored = (fields.RGB, fields.DEPTH, fields.SKY, fields.SHADING, fields.FLOW, fields.INTRINSICS, fields.POSE)
        return Dataset(stored, Depth(), tile=(436, 1024), largest=(1744, 4096), splits=BY_PLACE)

    def scan(self, raw: Source) -> Iterator[Item]:
        def find(role: str, above: str) -> dict[str, File]:
            folder, suffix = PARTS[role]
            return raw.find(rf"{above}{folder}/([^/]+)", rf"(frame_\d+)\.{suffix}", key=str.lower)

        # The download's test part has no depth. A folder `test` that has some is the user's own, and is read.
        own = {key.partition("/")[0] for key in find("depth", "(?<=/test/)")}
        found = {
            role: {key: file for key, file in find(role, "(?<=/test/)").items() if key.partition("/")[0] in own}
            | find(role, "(?<!/test/)")
            for role in PARTS
        }
        for key, files in join(found, "photo", "depth"):
            scene = key.partition("/")[0]
            yield Item(key, scene, PLACES.split(scene), files, time=float(key.rpartition("_")[2]))

    def convert(self, files: Files) -> Sample:
        metres = known(files.read("depth", floats.dpt))
        sample = {
            "rgb": files.read("photo", images.rgb),
            "depth": self.scale.encode(metres),
            "sky": metres > SKY_METRES,
        }
        if "shading" in files:
            sample["shading"] = files.read("shading", images.rgb)
        if "flow" in files:
            sample["flow"] = files.read("flow", floats.flo)
        if "camera" in files:
            sample["intrinsics"], sample["pose"] = files.read("camera", camera)
        return sample
