"""What is known of a sequence in TUM's format besides its images: its origin, room, camera, lists and trajectory."""

import re
from pathlib import PurePosixPath

import numpy as np

from prep.fields import Array
from prep.formats import poses, text
from prep.geometry import axes, cameras
from prep.geometry.timeline import Trajectory
from prep.places import Places

type Frames = dict[float, tuple[str, str]]
"""Each stamp, with its spelling and its file's stem."""

# ETH3D's sequences of one motion-capture room start with these words. Those that start with sfm_ were shot elsewhere.
_ETH3D_ROOM = (
    r"(?:boxes|buddha|cables|camera_shake|ceiling|desk|dino|drone|einstein|foreground_occlusion|helmet|kidnap|lamp"
    r"|large(?:_non)?_loop|mannequin|motion|planar|plant|reflective|repetitive|scale_change|sofa|table|trashbin"
    r"|vicon_light)(?:_(?:changing|dark|face|flashlight|head|scene|shake|ir_light|\w+_light_changes))?(?:_\d)?$"
)
# Each camera stayed in one room, whose walls show behind all of its sequences. `fr1` is the papers' short form.
# Bonn's sequences share one room too. In any other name, the first number after a word starts the take.
PLACES = Places(
    {"train": ("freiburg2",), "val": ("freiburg3",), "test": ("freiburg1",)},
    pattern=r"^(?:.*?(freiburg[123]|(?<![a-z])fr[123])(?!\d)|(rgbd_bonn)_|(.*?[^\W\d_])[_ -]*\d)",
    same={f"fr{number}": f"freiburg{number}" for number in "123"},
)
# These downloads hold no intrinsics. They are fx, fy, cx, cy, and then k1, k2, p1, p2, k3.
CAMERAS = {
    "freiburg1": (
        (517.306408, 516.469215, 318.643040, 255.313989),
        (0.262383, -0.953104, -0.005358, 0.002628, 1.163314),
    ),
    "freiburg2": (
        (520.908620, 521.007327, 325.141442, 249.701764),
        (0.231222, -0.784899, -0.003257, -0.000105, 0.917205),
    ),
    "freiburg3": ((535.4, 539.2, 320.1, 247.6), (0.0,) * 5),
    "bonn": ((542.822841, 542.576870, 315.593520, 237.756098), (0.039903, -0.099343, -0.000730, -0.000144, 0.0)),
    "icl": ((481.2, 480.0, 319.5, 239.5), (0.0,) * 5),
    "ros": ((525.0, 525.0, 319.5, 239.5), (0.0,) * 5),
}
# Bonn tracked markers on the camera, in other axes. Its published matrix from camera to markers has a scale of 1.06.
_BONN_AXES = cameras.pose(axes.matrix("-x,z,y"), [0, 0, 0])
_BONN_MARKERS = [[1.0157, 0.1828, -0.2389], [0.0009, -0.8431, -0.6413], [-0.3009, 0.6147, -0.8085]]
_BONN_MOUNT = cameras.pose(cameras.factored(np.array(_BONN_MARKERS))[1], [0.0113, -0.0098, 0.0111])


def origin(scene: str, calibration: Array | None, track: str) -> str | None:
    """The dataset that a sequence is from, by its name, its calibration.txt and the name of its trajectory."""
    if named := re.search(r"(?:^|dataset_)(freiburg[123])(?![a-z\d])|^rgbd_(bonn)_", name := scene.lower()):
        return named[1] or named[2]
    if re.match(r"traj\dn?_frei|living_room_traj", name) or re.search(r"(?i)(room|traj)\dn?\.gt\.freiburg$", track):
        return "icl"
    # Anyone may have a desk_1 with a calibration.txt, but hardly ETH3D's focal length too.
    has_its_lens = calibration is not None and abs(calibration[0, 0] - 726.25) < 3
    return "eth3d" if has_its_lens and re.match(f"sfm_|{_ETH3D_ROOM}", name) else None


def split_of_room(scene: str, source: str | None, track: str) -> str | None:
    """The split of a sequence whose name alone does not tell its room: ICL-NUIM's two, and ETH3D's with markers."""
    if source == "icl":
        return "val" if "living" in f"{scene} {track}".lower() else "train"
    return "train" if source == "eth3d" and not scene.lower().startswith("sfm_") else None


def camera_pose(record: list[float], source: str | None) -> Array:
    pose = poses.from_record(record)
    if source == "bonn":
        return cameras.product(cameras.product(_BONN_AXES, pose), cameras.product(_BONN_AXES, _BONN_MOUNT))
    return axes.reposed(pose, axes.matrix("y-up")) if source == "icl" else pose


def _frame(line: int, stamp: str, path: str) -> tuple[float, tuple[str, str]]:
    return text.numbers([stamp], line)[0], (stamp, PurePosixPath(path.replace("\\", "/")).stem)


def frame_list(data: bytes) -> Frames:
    """The frames of rgb.txt or depth.txt. A repeated stamp keeps its last line, as the authors do."""
    return dict(_frame(line, *row[:2]) for line, row in text.rows(data) if len(row) > 1)


def associations(data: bytes) -> tuple[Frames, dict[float, str]]:
    """The photos of a list of pairs, and the stem of each one's map. Either may come first in a line."""
    colour, partners = {}, {}
    for line, row in text.rows(data):
        if len(row) != 4 or ("depth" in row[1].lower()) == ("depth" in row[3].lower()):
            raise text.bad_line(line, row, "a stamp and a path in rgb/, and the same in depth/")
        photo, depth = (row[2:], row[:2]) if "depth" in row[1].lower() else (row[:2], row[2:])
        stamp, frame = _frame(line, *photo)
        colour[stamp], partners[stamp] = frame, _frame(line, *depth)[1][1]
    return colour, partners


def trajectory(data: bytes) -> Trajectory:
    return Trajectory({record[0]: record[1:] for record in text.number_rows(data, 8)})
