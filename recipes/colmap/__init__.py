"""The dense workspaces of COLMAP (Schönberger et al., ECCV 2016), with depth in each model's own unit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from prep import fields
from prep.errors import Damaged
from prep.fields import Sample
from prep.formats import colmap, images
from prep.geometry import cameras
from prep.geometry.curves import Depth
from prep.geometry.resample import have_one_shape, size_of
from prep.places import BY_FOLDER, BY_FOLDER_NAME
from prep.recipe import Dataset, Files, Item, Note, Option, Recipe
from prep.source import File, Source, join
from prep.source.scenes import SceneFiles, SceneFolders

from .._captures import grouping, photo_sizes, tiling, with_depth

BELOW = r"(?:/(.+))?"
MAPS = f"stereo/depth_maps{BELOW}"
type Model = dict[str, tuple[colmap.CameraRecord, colmap.ViewRecord]]


def workspaces(raw: Source) -> SceneFolders:
    return SceneFolders.of(raw, MAPS, r"(.+)\.(geometric|photometric)\.bin")


def photos(raw: Source) -> SceneFiles:
    scenes = raw.cached(workspaces)
    found = scenes.find(f"images{BELOW}", r"(.+\.(?:jpe?g|png|tiff?|bmp|webp))")
    return {key: file for key, file in found.items() if key[0] in scenes.paths}


def _model(raw: Source, lenses: File, poses: File) -> Model:
    """Camera and pose, by the photo's name."""
    models = lenses.read(colmap.binary_cameras if lenses.name.lower().endswith(".bin") else colmap.cameras)
    if distorted := [camera.model for camera in models.values() if any(camera.distortion) or "FISH" in camera.model]:
        raise Damaged("not the undistorted cameras that the maps are for", distorted[0], lenses.name)
    if poses.name.lower().endswith(".bin"):
        with raw.seekable(poses).open() as stream:
            views = colmap.binary_views(stream)
    else:
        views = poses.read(colmap.views)
    if unknown := {view.camera for view in views.values()} - models.keys():
        raise Damaged("an image has a camera that the model lacks", min(unknown), poses.name)
    return {name: (models[view.camera], view) for name, view in views.items()}


def models(raw: Source) -> dict[str, Model]:
    """The model inside each workspace that has maps. One beside a workspace describes the distorted photos."""
    scenes = raw.cached(workspaces)
    names = {name: (rf"{name}\.bin", rf"{name}\.txt") for name in ("cameras", "images")}
    found = {name: scenes.find("sparse/0", *forms) | scenes.find("sparse", *forms) for name, forms in names.items()}
    both = ((scene, each["cameras"], each["images"]) for (scene, _), each in join(found) if scene in scenes.paths)
    return {scene: _model(raw, lenses, poses) for scene, lenses, poses in both if lenses and poses}


@dataclass(frozen=True)
class Colmap(Recipe):
    """Your own COLMAP reconstructions: undistorted photos with relative depth, intrinsics and poses.

    Give --raw one dense workspace or several, as `colmap image_undistorter` and `colmap patch_match_stereo` leave them.
    """

    name = "colmap"
    layout = "images/<name>, stereo/depth_maps/<name>.geometric.bin and sparse/{cameras,images}.{bin,txt}"
    places = BY_FOLDER

    maps: Annotated[
        Literal["geometric", "photometric"], Option("The maps that other views confirm, or the unfiltered ones.")
    ] = "geometric"

    def describe(self, raw: Source) -> Dataset:
        sizes = {camera.size for model in raw.cached(models).values() for camera, _ in model.values()}
        sizes |= photo_sizes(raw.cached(photos))
        stored = (fields.RGB, fields.RGB_FILE, fields.DEPTH, fields.INTRINSICS, fields.POSE)
        return Dataset(stored, Depth(unit="relative"), *tiling(sizes), BY_FOLDER_NAME)

    def scan(self, raw: Source) -> Iterator[Item | Note]:
        scenes = raw.cached(workspaces)
        maps = scenes.find(MAPS, rf"(.+)\.{self.maps}\.bin")
        for scene in scenes.paths.keys() - {scene for scene, _ in maps}:
            other = "photometric" if self.maps == "geometric" else "geometric"
            yield Note(f"{scene} has only {other} maps. --maps {other} reads them.")
        if not scenes.paths and raw.find("(.+)", r"cameras\.(bin|txt)"):
            yield Note("--raw has a sparse model, but no depth maps. `colmap patch_match_stereo` makes them.")
        yield from grouping(scenes)
        for (scene, name), files in join({"depth": maps, "photo": raw.cached(photos)}):
            shot = raw.cached(models).get(scene, {}).get(name)
            yield Item(f"{scene}/{name}", scene, scenes.split(scene), files, shot)

    def convert(self, files: Files) -> Sample:
        depth = self.scale.encode_known(files.read("depth", colmap.dense_map))
        sample = with_depth(files.read("photo", images.kept_or_decoded), depth)
        files.count("photos without a camera in the workspace's sparse model", not files.data)
        if files.data:
            (camera, view), size = files.data, size_of(sample["depth"])
            if not have_one_shape(camera.size, size):
                raise Damaged("photo has not the shape of its camera", f"{size[1]}x{size[0]}", files.name("photo"))
            sample["intrinsics"] = cameras.rescaled(cameras.intrinsics(*camera.pinhole), camera.size, size)
            sample["pose"] = view.pose()
        return sample
