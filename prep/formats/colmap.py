"""COLMAP's models, as text or binary, and its dense maps, in this project's camera conventions."""

import io
import re
import struct
from typing import IO, Any, NamedTuple

import numpy as np

from prep.errors import Damaged
from prep.fields import Array, Size
from prep.formats import floats, text
from prep.formats.checks import check_size
from prep.geometry import cameras as geometry

# In the order of their ids: how many focal lengths come before cx and cy, and how many coefficients after.
_MODELS = {
    "SIMPLE_PINHOLE": (1, 0),
    "PINHOLE": (2, 0),
    "SIMPLE_RADIAL": (1, 1),
    "RADIAL": (1, 2),
    "OPENCV": (2, 4),
    "OPENCV_FISHEYE": (2, 4),
    "FULL_OPENCV": (2, 8),
    "FOV": (2, 1),
    "SIMPLE_RADIAL_FISHEYE": (1, 1),
    "RADIAL_FISHEYE": (1, 2),
    "THIN_PRISM_FISHEYE": (2, 8),
}
_IMAGE_NAME = re.compile(r"\.[a-z]\w{2,3}$", re.IGNORECASE)
_MAP_HEADER = re.compile(rb"(\d{1,9})&(\d{1,9})&([13])&")
_KEYPOINT_BYTES, _LONGEST_NAME = 24, 4096


class CameraRecord(NamedTuple):
    """A camera. `pinhole` is fx, fy, cx, cy, with pixel centres moved from halves to whole numbers."""

    model: str
    size: Size
    pinhole: list[float]
    distortion: list[float]


class ViewRecord(NamedTuple):
    """A photo's pose: world to camera, with the quaternion's scalar first."""

    quaternion: list[float]
    translation: list[float]
    camera: str

    def pose(self) -> Array:
        """Camera to world."""
        return geometry.inverted(geometry.pose(geometry.from_quaternion(self.quaternion), self.translation))


def _camera(model: str, width: float, height: float, *parameters: float) -> CameraRecord:
    fx, fy, cx, cy, *distortion = parameters[: 2 - _MODELS[model][0]] + parameters
    return CameraRecord(model, (int(height), int(width)), [fx, fy, cx - 0.5, cy - 0.5], distortion)


def cameras(data: bytes) -> dict[str, CameraRecord]:
    """Read cameras.txt, by camera id."""
    found = {}
    for line, row in text.rows(data):
        if len(row) < 2 or row[1] not in _MODELS:
            raise text.bad_line(line, row, f"an id and one of {', '.join(_MODELS)}")
        found[row[0]] = _camera(row[1], *text.numbers(row[2:], line, 4 + sum(_MODELS[row[1]])))
    return found


def views(data: bytes) -> dict[str, ViewRecord]:
    """Read images.txt, by image name. A pose's line is told by its name, as its line of keypoints may be empty."""
    found = {}
    for line, content in text.lines(data):
        if _IMAGE_NAME.search(content[-5:]):
            if len(row := content.split(maxsplit=9)) < 10:
                raise text.bad_line(line, row, "an id, a quaternion, a translation, a camera and a name")
            numbers = text.numbers(row[1:8], line)
            found[row[9].replace("\\", "/")] = ViewRecord(numbers[:4], numbers[4:], row[8])
    return found


def _next(stream: IO[bytes], form: str) -> tuple[Any, ...]:
    if len(data := stream.read(size := struct.calcsize(form))) < size:
        raise Damaged("COLMAP model ends too soon")
    return struct.unpack(form, data)


def binary_cameras(data: bytes) -> dict[str, CameraRecord]:
    """Read cameras.bin, by camera id."""
    found, stream = {}, io.BytesIO(data)
    for _ in range(_next(stream, "<Q")[0]):
        id, number, width, height = _next(stream, "<IIQQ")
        if number >= len(_MODELS):
            raise Damaged("camera is of a model that is not known", f"number {number}")
        model = list(_MODELS)[number]
        found[str(id)] = _camera(model, width, height, *_next(stream, f"<{2 + sum(_MODELS[model])}d"))
    return found


def binary_views(stream: IO[bytes]) -> dict[str, ViewRecord]:
    """Read images.bin, by image name. Its keypoints, which can take gigabytes, are passed over."""
    found, end = {}, stream.seek(0, io.SEEK_END)
    stream.seek(0)
    for _ in range(_next(stream, "<Q")[0]):
        _, *numbers, camera = _next(stream, "<I7dI")
        start, name = stream.tell(), stream.read(_LONGEST_NAME).partition(b"\0")[0]
        stream.seek(start + len(name) + 1)
        [keypoints] = _next(stream, "<Q")
        if (following := stream.tell() + keypoints * _KEYPOINT_BYTES) > end:
            raise Damaged("COLMAP model ends too soon")
        stream.seek(following)
        found[name.decode(errors="replace").replace("\\", "/")] = ViewRecord(numbers[:4], numbers[4:], str(camera))
    if stream.tell() != end:
        raise Damaged("COLMAP model has bytes after its last image")
    return found


def dense_map(data: bytes) -> Array:
    """A depth map, or a normal map with its three channels last."""
    if not (header := _MAP_HEADER.match(data)):
        raise Damaged("not a COLMAP map", f"{len(data)} bytes, starting {data[:8]!r}")
    width, height, channels = map(int, header.groups())
    check_size(height, width)
    planes = floats.headerless(data[header.end() :], (channels * height, width))
    return planes if channels == 1 else np.dstack(np.split(planes, channels))
