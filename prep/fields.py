"""The standard fields: the arrays that a sample can hold.

A stereo pair's left view is `rgb`. `relative_pose` takes points from the left camera's frame to the right one's,
`fundamental` takes a left pixel to its line in the right view, and a match is x, y left, then x, y right.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy.typing as npt

type Array = npt.NDArray[Any]
type Sample = dict[str, Array]
type Size = tuple[int, int]
type Window = tuple[slice, slice]
type Codec = Literal["bitshuffle", "shuffle", "lz4", "zstd"]


@dataclass(frozen=True)
class Field:
    """One array of a sample.

    In `shape`, "y" and "x" are the sample's pixel grid, and "n" is a length of the field's own, which is stored in
    pieces of `step` and may reach `most`. `kind` names one of `prep.kinds`, which says what the values mean.
    """

    name: str
    dtype: str
    shape: tuple[int | Literal["y", "x", "n"], ...]
    codec: Codec = "zstd"
    kind: str = ""
    step: int = 1 << 14
    most: int = 1 << 21

    @property
    def per_pixel(self) -> bool:
        """Whether the array has a value for each pixel, so that its shape starts with "y" and "x"."""
        return self.shape[:2] == ("y", "x")

    @property
    def has_stray_axes(self) -> bool:
        """Whether "y" or "x" is anywhere but in the first two places, where no change of geometry would move it."""
        return not {"y", "x"}.isdisjoint(self.shape[2 * self.per_pixel :])

    def but(self, **changes: Any) -> "Field":
        """A copy with these changes. It keeps its kind, so `FLOW.but(name="flow_backward")` behaves like flow."""
        return replace(self, **changes)


def decoded_name(name: str) -> str:
    """The name under which a sample gives an array: a kept image file, `rgb_file`, is read as `rgb`."""
    return name.removesuffix("_file")


RGB = Field("rgb", "uint8", ("y", "x", 3), "bitshuffle", "image")
RGB_FILE = Field("rgb_file", "uint8", ("n",), "lz4", "image_file", step=1 << 19, most=1 << 25)
RENDER = RGB.but(name="render")
SHADING = RGB.but(name="shading", kind="layer")
ALBEDO = SHADING.but(name="albedo")
NORMALS = RGB.but(name="normals", kind="normals")

DEPTH = Field("depth", "float32", ("y", "x"), "shuffle", "depth")
# Depth that came from integers, or is mostly holes, repeats whole values. A byte shuffle would hide that from zstd.
SENSOR_DEPTH = DEPTH.but(codec="zstd")
# With so many holes, LZ4 takes a little more room than zstd, and is read three times as fast.
SPARSE_DEPTH = DEPTH.but(codec="lz4", kind="sparse_depth")
DISPARITY = DEPTH.but(name="disparity", kind="disparity")
DENSE_ORDINAL = SPARSE_DEPTH.but(name="ordinal", kind="ordinal")
ORDINAL = DENSE_ORDINAL.but(kind="sparse_ordinal")
PAIRS = Field("pairs", "int32", ("n", 5), kind="pairs", step=256, most=2048)
FLOW = Field("flow", "float32", ("y", "x", 2), "shuffle", "flow")

SKY = Field("sky", "bool", ("y", "x"), kind="sky")
TERRAIN = SKY.but(name="terrain", kind="mask")
SEGMENTATION = Field("segmentation", "uint16", ("y", "x"), kind="label")
INSTANCES = SEGMENTATION.but(name="instances")

INTRINSICS = Field("intrinsics", "float64", (3, 3), kind="intrinsics")
DISTORTION = Field("distortion", "float64", ("n",), kind="distortion", step=16, most=16)
POSE = Field("pose", "float64", (4, 4), kind="pose")
POINTS = Field("points", "float32", ("n", 3), kind="points")
TIME = Field("time", "float64", (), kind="scalar")

RGB_RIGHT = RGB.but(name="rgb_right", kind="right_image")
INTRINSICS_RIGHT = INTRINSICS.but(name="intrinsics_right", kind="right_intrinsics")
RELATIVE_POSE = POSE.but(name="relative_pose", kind="relative_pose")
FUNDAMENTAL = Field("fundamental", "float64", (3, 3), kind="fundamental")
MATCHES = Field("matches", "float32", ("n", 4), kind="matches", step=1024, most=8192)
RIG = (RGB_RIGHT, INTRINSICS_RIGHT, RELATIVE_POSE, FUNDAMENTAL)
STEREO = (*RIG, MATCHES)

DEPTH_MASK = TERRAIN
"""The field that says where depth can be trusted, in a store whose recipe asks for masks."""
STANDARD = {field.name: field for field in reversed([*globals().values()]) if isinstance(field, Field)}
"""The standard fields by name. Where several share a name, it has the first: `DEPTH` for "depth"."""
