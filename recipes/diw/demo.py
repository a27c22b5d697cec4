"""Generates Depth in the Wild: photos in every shape and file type, with pairs of a nearer and a farther point."""

import numpy as np

from prep.demo import files
from prep.demo.job import Defaults, Job, split_of
from prep.demo.scenes import garden, mountains, room, street
from prep.demo.snapshots import near_and_far, snapshot

DEFAULTS = Defaults(scenes=12, frames=1, size=(192, 256))
THUMBS: dict[int, tuple[str, str]] = {4: ("JPEG", "L"), 6: ("PNG", "RGB"), 8: ("JPEG", "CMYK"), 9: ("GIF", "P")}
"""Of every twelve DIW images, those that are not a colour JPEG."""


def write(job: Job) -> None:
    records: dict[str, list[str]] = {"train": [], "val": [], "test": [], "train_val": []}
    for index in range(job.scenes):
        scene, split = (street, room, garden, mountains)[index % 4](job.random(index)), split_of(index)
        folder = "test" if split == "test" else "train_val"
        for frame in range(job.frames):
            number, (photo, depth) = index * job.frames + frame, snapshot(job, scene, index, frame)
            path = f"DIW_{folder}/{scene.random.below(16**40):040x}.thumb"
            job.write(path, files.picture(photo, *THUMBS.get(number % 12 * job.varied, ("JPEG", "RGB"))))
            places = [np.argwhere(part) + 1 for part in near_and_far(depth)]
            for _ in range(1 + number % 3):
                near, far = (part[scene.random.below(len(part))] for part in places)
                a, b, relation = scene.random.choice(((near, far, "<"), (far, near, ">")))
                for part in {split, folder}:
                    records[part] += [f"./{path}", ",".join(map(str, (*a, *b, relation, *depth.shape[::-1])))]
    for part, rows in records.items():
        job.write(f"DIW_Annotations/DIW_{part}.csv", files.lines(rows))
