"""Photos from the web, in every shape and file type: Depth in the Wild and MegaDepth."""

import h5py
import numpy as np

from prep.demo import files
from prep.demo.camera import Camera
from prep.demo.job import Job, split_of
from prep.demo.noise import fractal
from prep.demo.render import render
from prep.demo.scenes import Scene, garden, mountains, room, street
from prep.fields import Array

MEGADEPTH_SCENES = ("0015", "0022", "0048", "0078", "0012")
THUMBS: dict[int, tuple[str, str]] = {4: ("JPEG", "L"), 6: ("PNG", "RGB"), 8: ("JPEG", "CMYK"), 9: ("GIF", "P")}
"""Of every twelve DIW images, those that are not a colour JPEG."""


def _snapshot(job: Job, scene: Scene, index: int, frame: int) -> list[Array]:
    size = job.photo_size(index * job.frames + frame)
    camera = Camera.centred(size, max(size) * scene.random(0.75, 0.95)).at(scene.pose(frame))
    return render(scene, camera, "photo", "depth")


def _near_and_far(depth: Array) -> tuple[Array, Array]:
    """The nearest and the farthest third of what is not sky."""
    ordered = np.sort(depth[np.isfinite(depth)])
    return depth < ordered[len(ordered) // 3], (depth >= ordered[len(ordered) * 2 // 3]) & np.isfinite(depth)


def diw(job: Job) -> None:
    records: dict[str, list[str]] = {"train": [], "val": [], "test": [], "train_val": []}
    for index in range(job.scenes):
        scene, split = (street, room, garden, mountains)[index % 4](job.random(index)), split_of(index)
        folder = "test" if split == "test" else "train_val"
        for frame in range(job.frames):
            number, (photo, depth) = index * job.frames + frame, _snapshot(job, scene, index, frame)
            path = f"DIW_{folder}/{scene.random.below(16**40):040x}.thumb"
            job.write(path, files.picture(photo, *THUMBS.get(number % 12 * job.assorted, ("JPEG", "RGB"))))
            places = [np.argwhere(part) + 1 for part in _near_and_far(depth)]
            for _ in range(1 + number % 3):
                near, far = (part[scene.random.below(len(part))] for part in places)
                a, b, relation = scene.random.choice(((near, far, "<"), (far, near, ">")))
                for part in {split, folder}:
                    records[part] += [f"./{path}", ",".join(map(str, (*a, *b, relation, *depth.shape[::-1])))]
    for part, rows in records.items():
        job.write(f"DIW_Annotations/DIW_{part}.csv", files.lines(rows))


def megadepth(job: Job) -> None:
    """Every fourth map is ordinal. The others have holes, and the unit of their own scene's reconstruction."""
    for index, name in job.named(MEGADEPTH_SCENES, "{:04}"):
        scene = street(job.random(index))
        scale = scene.random(0.9, 1.1)
        for frame in range(job.frames):
            photo, depth = _snapshot(job, scene, index, frame)
            rows, columns = np.indices(depth.shape, np.float32) / max(depth.shape)
            if frame % 4 == 2:
                near, far = _near_and_far(depth)
                values = near * np.floor(1 + 3 * columns) - far
            else:
                matched = np.isfinite(depth) & (fractal(columns + frame, rows + index / 7, 0.006) < 0.8)
                values = np.where(matched, depth * scale, 0)
            dense = f"phoenix/S6/zl548/MegaDepth_v1/{name}/dense{frame // 3 % 2}"
            stem = f"{1000564847 + index * job.frames + frame}_{scene.random.below(16**10):010x}_o"
            odd = (index, frame) if job.assorted else None
            if odd == (0, 1):
                job.write(f"{dense}/imgs/{stem}.png", files.picture(photo, "PNG"))
            else:
                job.write(f"{dense}/imgs/{stem}.jpg", files.picture(photo, mode="L" if odd == (1, 1) else "RGB"))
            with h5py.File(job.path(f"{dense}/depths/{stem}.h5"), "w") as file:
                file.create_dataset("depth", data=values, compression="gzip", compression_opts=1)
