"""TartanAir (Wang et al., IROS 2020), versions 1 and 2, as the left front camera sees it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np

from prep import fields
from prep.errors import Damaged, PrepError
from prep.fields import Array, Sample
from prep.formats import images, maps, poses, text
from prep.geometry import axes, cameras
from prep.geometry.curves import Depth
from prep.geometry.resample import size_of
from prep.geometry.stereo import Rig
from prep.places import BY_PLACE, Places
from prep.recipe import Dataset, Files, Item, Option, Recipe, Skip
from prep.source import File, Source, join

TRAJECTORY, BASELINE = r"([^/]+)/((?:Data_)?(?:easy|hard))/(P\d+)", 0.25
FOLDERS = {
    "photo": ("image_(?:left|lcam_front)", r"(\d+)_(?:left|lcam_front)\.(?:png|jpe?g)"),
    "right photo": ("image_(?:right|rcam_front)", r"(\d+)_(?:right|rcam_front)\.(?:png|jpe?g)"),
    "depth": ("depth_(?:left|lcam_front)", r"(\d+)_(?:left_depth\.npy|lcam_front_depth\.png)"),
    "flow": ("flow(?:_lcam_front)?", r"(\d+)_\d+_flow\.(?:npy|png)"),
}
# This environment's sky lies at the depth of a near dome. Only its label tells it, which some trees have too.
DOMED, DOME_LABEL = "amusement", 182
# An environment is one place in all its seasons and hours, and in both versions.
PLACES = Places(
    {"val": ("carwelding", "japanesealley", "westerndesert"), "test": ("gascola", "hospital", "seasidetown")},
    pattern=r"^([^/]+?)(?:_?(?:day|night|spring|summer|autumn|fall|winter|intext|exposure|\d))*/",
    same={"amusementpark": DOMED, "endoftheworld": "endofworld", "modularneighborhood": "neighborhood"}
    | {"seasonalforest": "seasonsforest", "westerndeserttown": "westerndesert"},
)


def _frames(raw: Source) -> dict[str, dict[str, File]]:
    return {role: raw.find(f"{TRAJECTORY}/{folder}", name) for role, (folder, name) in FOLDERS.items()}


def _depth(data: bytes) -> Array:
    """Version 2 has the four bytes of a float32 as a PNG's blue, green, red and alpha."""
    if data.startswith(b"\x93NUMPY"):
        return maps.one_channel(data)
    if (pixels := images.unconverted(data)).dtype != np.uint8 or pixels.shape[2:] != (4,):
        raise Damaged("depth is not an 8-bit PNG with four channels", f"{pixels.dtype} {pixels.shape}")
    return cv2.cvtColor(pixels, cv2.COLOR_RGBA2BGRA).view("<f4")[..., 0]


def _flow(data: bytes) -> Array:
    if data.startswith(b"\x93NUMPY"):
        return maps.npy(data).astype(np.float32, copy=False)
    if (pixels := images.colour(data)).dtype != np.uint16:
        raise Damaged("flow is not a 16-bit PNG")
    return np.asarray(pixels[..., 2:0:-1] / np.float32(64) - np.float32(512), order="C")


@dataclass(frozen=True)
class TartanAir(Recipe):
    """TartanAir: rendered flights through many environments, with depth in metres, sky and poses.

    Download image_left.zip and depth_left.zip of any environments, or in version 2 image_lcam_front.zip and
    depth_lcam_front.zip. The right camera's photos and the flow are optional.
    """

    name = "tartanair"
    layout = "<environment>/<difficulty>/P000/{image,depth}_{left,lcam_front}/ and pose_{left,lcam_front}.txt"
    memory = 5e8
    places = PLACES

    sky_beyond: Annotated[float, Option("Take depth from this many metres on for sky.")] = 1000.0

    def __post_init__(self) -> None:
        if self.sky_beyond <= 0:
            raise PrepError(f"--sky-beyond must be above 0, not {self.sky_beyond:g}.")

    def describe(self, raw: Source) -> Dataset:
        found = raw.cached(_frames)
        optional = (fields.FLOW,) * bool(found["flow"]) + fields.RIG * bool(found["right photo"])
        stored = (fields.RGB, fields.DEPTH, fields.SKY, fields.INTRINSICS, fields.POSE, *optional)
        height = 640 if any("lcam_front" in file.name for file in found["depth"].values()) else 480
        return Dataset(stored, Depth(), (height, 640), (640, 640), BY_PLACE)

    def scan(self, raw: Source) -> Iterator[Item | Skip]:
        labels = raw.find(rf"(?={DOMED}/){TRAJECTORY}/seg_left", r"(\d+)_left_seg\.npy")
        lists = raw.find(TRAJECTORY, r"pose_(?:left|lcam_front)\.txt")
        tracks = {scene: file.read(lambda data: list(text.number_rows(data, 7))) for scene, file in lists.items()}
        for key, files in join(raw.cached(_frames) | {"labels": labels}, "depth", "photo"):
            scene, _, frame = key.rpartition("/")
            if scene.lower().startswith(f"{DOMED}/") and not files["labels"] and (depth := files["depth"]):
                yield Skip(key, f"no seg_left.zip to tell the sky of {DOMED} by", depth.name)
                continue
            record = tracks.get(scene, [])[int(frame) : int(frame) + 1]
            yield Item(key, scene, PLACES.split(scene), files, record, float(frame))

    def convert(self, files: Files) -> Sample:
        metres = files.read("depth", _depth)
        size, sky = size_of(metres), metres >= self.sky_beyond
        k = cameras.centred(size[1] / 2, size[1] / 2, size)  # a view of 90 degrees
        sample = {"rgb": files.read("photo", images.rgb), "intrinsics": k}
        sample["depth"] = self.scale.encode_known(metres, below=self.sky_beyond)
        if "labels" not in files:
            sample["sky"] = sky
        elif (labels := files.read("labels", maps.one_channel)).shape == size:
            sample["depth"][labels == DOME_LABEL] = np.nan
        else:
            raise Damaged("its files differ in size", "", files.name("labels"))
        for record in files.data:
            sample["pose"] = axes.reposed(poses.from_record(record), axes.matrix("ned"))
        if "flow" in files:
            sample["flow"] = files.read("flow", _flow)
        if "right photo" in files:
            sample["rgb_right"] = files.read("right photo", images.rgb)
            sample |= Rig(k, k, cameras.pose(np.eye(3), [-BASELINE, 0, 0])).fields()
        return sample
