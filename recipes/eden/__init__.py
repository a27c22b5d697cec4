"""EDEN (Le et al., WACV 2021). Only left frames have depth, and the _vis files are previews."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

import numpy as np

from prep import fields
from prep.errors import Damaged, PrepError, Unusable
from prep.fields import Array, Field, Sample
from prep.formats import images, mat
from prep.geometry import axes, cameras
from prep.geometry.curves import Depth
from prep.recipe import Dataset, DepthKind, Files, Item, Note, Option, Recipe, split_by_scene
from prep.source import File, Source, join

from . import modalities

LAYERS = (fields.SHADING, fields.ALBEDO, fields.NORMALS)
OPTIONAL = ("flow", "shading", "albedo", "normals", "segmentation", "instances", "camera")
AXES = "opengl, ned, y-up, or such as z,x,y"
Where = Annotated[str, Option("FOLDER[/*ENDING][:VARIABLE], where * is <scene>/<light>/<frame>. Empty leaves it out.")]


@dataclass(frozen=True)
class Eden(Recipe):
    """EDEN: rendered gardens with depth in metres, and whichever other modalities were downloaded.

    Download RGB.zip and Depth.zip. Segmentation.zip, SurfaceNormal.zip, Intrinsics.zip (albedo and shading) and
    CameraInfo.zip are optional.
    """

    name = "eden"
    version = 2
    layout = "RGB/<scene>/<light>/<frame>_L.png and Depth/<scene>/<light>/<frame>_L.mat"
    memory = 5e8

    photo_files: Where = "RGB/*_L.png"
    depth_files: Where = "Depth/*_L.mat:Depth"
    flow_files: Where = "ForwardFlow"
    shading_files: Where = "Glossy|GlossyColor|Glossy_Color|Glossy/Color"
    albedo_files: Where = "Albedo|DiffuseColor|Diffuse_Color|Diffuse/Color"
    normals_files: Where = "SurfaceNormal|SurfaceNormals|Normals"
    segmentation_files: Where = "Segmentation/*_L_Sem.png"
    instances_files: Where = "Segmentation/*_L_Inst.png"
    camera_files: Where = "cam_matrix|CameraInfo|poses/*.mat"
    pose: Annotated[
        Literal["none", "world-to-camera", "camera-to-world"], Option("What RT_L is, which EDEN does not document.")
    ] = "none"
    pose_axes: Annotated[str | None, Option(f"RT_L's camera axes, if not OpenCV's: {AXES}.")] = None
    normals_axes: Annotated[str | None, Option(f"The normals' axes, if not OpenCV's: world, {AXES}.")] = None
    flow_axes: Annotated[str | None, Option("The flow's axes, if not x right and y down: such as x,-y.")] = None
    depth_kind: DepthKind = None

    def __post_init__(self) -> None:
        if self.pose == "none" and (self.pose_axes or self.normals_axes == "world"):
            raise PrepError("--pose-axes, and --normals-axes world, need the poses. Give --pose too.")
        in_camera = None if self.normals_axes == "world" else self.normals_axes
        for spelling, dimensions in ((self.pose_axes, 3), (in_camera, 3), (self.flow_axes, 2)):
            if spelling is not None:
                axes.matrix(spelling, dimensions)

    def _pattern(self, role: str) -> modalities.Pattern:
        return modalities.pattern(getattr(self, f"{role}_files"))

    def _find(self, raw: Source, role: str) -> dict[str, File]:
        if not getattr(self, f"{role}_files"):
            return {}
        folder, endings, _ = self._pattern(role)
        names = (rf"([a-z]_\d+){ending}" for ending in endings)
        return raw.find(rf"{folder}/([^/]+)/([^/]+)", *names, key=modalities.sample_id)

    def _typed(self, raw: Source, field: Field) -> Field:
        """The field at the precision of the first sound one among its first files."""
        for _, file in sorted(self._find(raw, field.name).items())[:20]:
            with contextlib.suppress(Damaged):
                dtype = file.read(
                    partial(modalities.layer, variable=self._pattern(field.name).variable, channels=3)
                ).dtype
                return field if dtype == field.dtype else field.but(dtype=dtype.name, codec="shuffle")
        return field

    def describe(self, raw: Source) -> Dataset:
        labels = (fields.SEGMENTATION, fields.INSTANCES)
        stored = (fields.RGB, fields.DEPTH, fields.SKY, fields.FLOW, *labels, fields.INTRINSICS)
        posed = () if self.pose == "none" else (fields.POSE,)
        layers = tuple(self._typed(raw, field) for field in LAYERS)
        return Dataset(stored + layers + posed, Depth(kind=self.depth_kind or "z"), (480, 640), (960, 1280))

    def scan(self, raw: Source) -> Iterator[Item | Note]:
        found = {role: self._find(raw, role) for role in ("photo", "depth", *OPTIONAL)}
        present, absent = (", ".join(r for r in OPTIONAL if bool(found[r]) is held) or "none" for held in (True, False))
        yield Note(f"Optional modalities found: {present}. Not found: {absent}. See --flow-files and its like.")
        if found["camera"] and self.pose == "none":
            yield Note("Poses are left out, as EDEN does not say which way RT_L maps. --pose stores them.")
        for key, files in join(found, "depth", "photo"):
            scene = key.partition("/")[0]
            # No `time`: each light and camera of a garden numbers its own frames, and they are not known to be in step.
            yield Item(key, scene, split_by_scene(scene), files)

    def convert(self, files: Files) -> Sample:
        readers = {"depth": modalities.depth, "flow": modalities.flow} | {
            f.name: partial(modalities.layer, channels=3) for f in LAYERS
        }
        sample = {"rgb": files.read("photo", images.rgb)}
        for role in filter(files.__contains__, readers):
            sample[role] = files.read(role, partial(readers[role], variable=self._pattern(role).variable))
        sample |= {"sky": modalities.sky(sample["depth"]), "depth": self.scale.encode_known(sample["depth"])}
        for role in filter(files.__contains__, ("segmentation", "instances")):
            sample[role] = files.read(role, images.labels)
        if "camera" in files:
            sample |= files.read("camera", partial(self._camera, size=sample["depth"].shape))
        if self.flow_axes and "flow" in sample:
            sample["flow"] = modalities.turned(sample["flow"], axes.matrix(self.flow_axes, 2))
        if self.normals_axes and "normals" in sample:
            if self.normals_axes == "world" and "pose" not in sample:
                raise Unusable("no camera to turn the normals with")
            change = (
                self._from_world(sample["pose"]) if self.normals_axes == "world" else axes.matrix(self.normals_axes)
            )
            sample["normals"] = modalities.turned(sample["normals"], change)
        return sample

    def _from_world(self, pose: Array) -> Array:
        """The matrix from the files' world to the camera. Mirrored axes have mirrored the stored world."""
        handedness = round(np.linalg.det(axes.matrix(self.pose_axes or "opencv")))
        return np.asarray(pose[:3, :3].T * [1, handedness, 1])

    def _camera(self, data: bytes, size: tuple[int, int]) -> Sample:
        k = cameras.checked(mat.array(data, "K_L"))
        if (2 * k[1, 2], 2 * k[0, 2]) == size:  # the image's middle, counted from the first pixel's corner
            k[:2, 2] -= 0.5
        if self.pose == "none":
            return {"intrinsics": k}
        matrix = cameras.rigid(mat.array(data, "RT_L"))
        pose = matrix if self.pose == "camera-to-world" else cameras.inverted(matrix)
        return {"intrinsics": k, "pose": axes.reposed(pose, axes.matrix(self.pose_axes)) if self.pose_axes else pose}
