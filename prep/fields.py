"""The arrays that a sample can hold."""

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]
Sample: TypeAlias = dict[str, Array]
Size: TypeAlias = tuple[int, int]
Codec: TypeAlias = Literal["bitshuffle", "shuffle", "zstd"]


@dataclass(frozen=True)
class Field:
    """One array of a sample.

    In `shape`, "y" and "x" are the sample's pixel grid, and "n" is a length of the field's own, which is stored in
    pieces of `step` and may reach `most`. `resize` says how a per-pixel field follows a change of grid.
    """

    name: str
    dtype: str
    shape: tuple[int | Literal["y", "x", "n"], ...]
    codec: Codec = "zstd"
    resize: Literal["area", "nearest", "sparse"] = "nearest"
    step: int = 0
    most: int = 0

    @property
    def per_pixel(self) -> bool:
        return self.shape[:2] == ("y", "x")

    def but(self, **changes: Any) -> "Field":
        return replace(self, **changes)


RGB = Field("rgb", "uint8", ("y", "x", 3), "bitshuffle", "area")
RGB_FILE = Field("rgb_file", "uint8", ("n",), step=1 << 19, most=1 << 25)
RENDER = RGB.but(name="render")
SHADING = RGB.but(name="shading")
ALBEDO = RGB.but(name="albedo")
NORMALS = RGB.but(name="normals", resize="nearest")

DEPTH = Field("depth", "float32", ("y", "x"), "shuffle")
# Depth that came from integers, or is mostly holes, repeats whole values. A byte shuffle would hide that from zstd.
SENSOR_DEPTH = DEPTH.but(codec="zstd")
SPARSE_DEPTH = SENSOR_DEPTH.but(resize="sparse")
ORDINAL = SPARSE_DEPTH.but(name="ordinal")
DENSE_ORDINAL = ORDINAL.but(resize="nearest")
PAIRS = Field("pairs", "int32", ("n", 5), step=256, most=2048)
FLOW = Field("flow", "float32", ("y", "x", 2), "shuffle")

SKY = Field("sky", "bool", ("y", "x"))
TERRAIN = SKY.but(name="terrain")
SEGMENTATION = Field("segmentation", "uint16", ("y", "x"))
INSTANCES = SEGMENTATION.but(name="instances")

INTRINSICS = Field("intrinsics", "float64", (3, 3))
DISTORTION = Field("distortion", "float64", ("n",), step=16, most=16)
POSE = Field("pose", "float64", (4, 4))

# A stereo pair's left view is `rgb`. `relative_pose` takes points from the left camera's frame to the right one's,
# `fundamental` takes a left pixel to its line in the right view, and a match is x, y left, then x, y right.
RGB_RIGHT = RGB.but(name="rgb_right")
INTRINSICS_RIGHT = INTRINSICS.but(name="intrinsics_right")
RELATIVE_POSE = POSE.but(name="relative_pose")
FUNDAMENTAL = Field("fundamental", "float64", (3, 3))
MATCHES = Field("matches", "float32", ("n", 4), step=1024, most=8192)
STEREO = (RGB_RIGHT, INTRINSICS_RIGHT, RELATIVE_POSE, FUNDAMENTAL, MATCHES)
