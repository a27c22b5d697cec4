"""What is known of a TUM sequence besides its images: its room, its camera, its frame lists and its trajectory."""

from pathlib import PurePosixPath

from prep.formats import text
from prep.geometry.timeline import Trajectory
from prep.places import Places

# Each camera stayed in one room, whose walls show behind all of its sequences. `fr1` is the papers' short form.
# Bonn's sequences share one room too. In any other name, the first number after a word starts the take.
PLACES = Places(
    {"train": ("freiburg2",), "val": ("freiburg3",), "test": ("freiburg1",)},
    pattern=r"^(?:.*?(freiburg[123]|(?<![a-z])fr[123])(?!\d)|(rgbd_bonn)_|(.*?[^\W\d_])[_ -]*\d)",
    same={f"fr{number}": f"freiburg{number}" for number in "123"},
)
# The download holds no intrinsics. These are fx, fy, cx, cy, and then k1, k2, p1, p2, k3.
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
    "ros": ((525.0, 525.0, 319.5, 239.5), (0.0,) * 5),
}


def frame_list(data: bytes) -> dict[float, tuple[str, str]]:
    """Each stamp, with its spelling and its file's stem. A repeated stamp keeps its last line, as the authors do."""
    return {
        text.numbers(row[:1], line)[0]: (row[0], PurePosixPath(row[1].replace("\\", "/")).stem)
        for line, row in text.rows(data)
        if len(row) > 1
    }


def trajectory(data: bytes) -> Trajectory:
    records = (text.numbers(row, line, 8) for line, row in text.rows(data))
    return Trajectory({record[0]: record[1:] for record in records})
