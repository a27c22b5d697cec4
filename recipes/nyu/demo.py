"""Generates NYU Depth v2: a Kinect's frames of rooms, all in one MATLAB file.

The download holds no intrinsics. The published ones hold at 480 x 640, and scale with the job's size.
"""

from typing import Any

import h5py
import numpy as np

from prep.demo import files, kinect
from prep.demo.camera import Camera
from prep.demo.job import Defaults, Job, split_of
from prep.demo.render import render
from prep.demo.scenes import room

DEFAULTS = Defaults(scenes=8, frames=1, size=kinect.SIZE)
CAMERA = Camera(kinect.SIZE, 518.857901, 519.469611, 325.582449, 253.736166)
CLASSES = {
    "book": 1, "cabinet": 3, "ceiling": 4, "floor": 11, "table": 19, "wall": 21, "window": 59, "picture": 64,
    "vase": 78, "plant": 82, "sofa": 83, "bookshelf": 88, "pillow": 119, "flowerpot": 300, "rug": 894,
}  # fmt: skip
"""The last two are made up, to be too large for eight bits."""


def _write_strings(file: Any, variable: str, strings: list[str]) -> None:
    """Write a MATLAB cell array: references to columns of character codes."""
    cells = file.require_group("#refs#")
    references = file.create_dataset(variable, (1, len(strings)), h5py.ref_dtype)
    references[0] = [
        cells.create_dataset(f"{variable}{index}", data=np.array([[ord(letter)] for letter in text], np.uint16)).ref
        for index, text in enumerate(strings)
    ]


def write(job: Job) -> None:
    (height, width), count = job.size, job.scenes * job.frames
    border, path = max(width // 100, 1), job.path("nyu_depth_v2_labeled.mat")
    with h5py.File(path, "w", userblock_size=512) as file:
        for index in range(job.scenes):
            scene = room(job.random(index))
            classes, numbers = scene.classes(CLASSES)
            for frame in range(job.frames):
                camera = CAMERA.resized(job.size).at(scene.pose(frame))
                photo, depth, solid = render(scene, camera, "photo", "depth", "solid")
                inner = photo[border : height - border, border : width - border]
                for variable, values in {
                    "images": np.pad(inner, ((border, border), (border, border), (0, 0)), constant_values=255),
                    "depths": depth,
                    "rawDepths": depth * kinect.has_depth(depth),
                    "labels": classes.astype(np.uint16)[solid],
                    "instances": numbers.astype(np.uint8)[solid],
                }.items():
                    shape = values.shape[::-1]
                    packing = {"compression": "gzip", "compression_opts": 1} if variable == "labels" else {}
                    stored = file.require_dataset(
                        variable, (count, *shape), values.dtype, chunks=(1, *shape), **packing
                    )
                    stored[index * job.frames + frame] = values.T
        names = {number: kind for kind, number in CLASSES.items()}
        _write_strings(file, "names", [names.get(number, f"class {number}") for number in range(1, 895)])
        _write_strings(file, "scenes", [f"living_room_{number // job.frames + 1:04}" for number in range(count)])
        _write_strings(file, "sceneTypes", ["living_room"] * count)
    with path.open("r+b") as start:
        start.write(files.mat_header("7.3") + bytes(8) + b"\x00\x02IM")
    rows = np.arange(1, count + 1, dtype=np.uint16)[:, None]
    train = np.repeat([split_of(index) == "train" for index in range(job.scenes)], job.frames)
    job.write("splits.mat", files.mat(trainNdxs=rows[train], testNdxs=rows[~train]))
