"""COLMAP's text models, in this project's camera conventions."""

import re
from typing import NamedTuple

from prep.fields import Size
from prep.formats import text

# How many parameters follow fx, fy, cx and cy.
_COEFFICIENTS = {"PINHOLE": 0, "OPENCV": 4, "OPENCV_FISHEYE": 4, "FULL_OPENCV": 8, "THIN_PRISM_FISHEYE": 8}
_IMAGE_NAME = re.compile(r"\.[a-z]\w{2,3}$", re.IGNORECASE)


class CameraRecord(NamedTuple):
    """A line of cameras.txt. `pinhole` is fx, fy, cx, cy, with pixel centres moved from halves to whole numbers."""

    model: str
    size: Size
    pinhole: list[float]
    distortion: list[float]


class ViewRecord(NamedTuple):
    """A pose from images.txt: world to camera, with the quaternion's scalar first."""

    quaternion: list[float]
    translation: list[float]
    camera: str


def cameras(data: bytes) -> dict[str, CameraRecord]:
    """Read cameras.txt, by camera id."""
    found = {}
    for line, row in text.rows(data):
        if len(row) < 2 or row[1] not in _COEFFICIENTS:
            raise text.bad_line(line, row, f"an id and one of {', '.join(_COEFFICIENTS)}")
        width, height, fx, fy, cx, cy, *distortion = text.numbers(row[2:], line, 6 + _COEFFICIENTS[row[1]])
        found[row[0]] = CameraRecord(row[1], (int(height), int(width)), [fx, fy, cx - 0.5, cy - 0.5], distortion)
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
