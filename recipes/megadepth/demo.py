"""Generates MegaDepth: photos in every shape, with depth as multi-view stereo leaves it."""

import h5py
import numpy as np

from prep.demo import files
from prep.demo.job import Defaults, Job
from prep.demo.noise import fractal
from prep.demo.scenes import street
from prep.demo.snapshots import near_and_far, snapshot

DEFAULTS = Defaults(scenes=3, frames=4, size=(200, 300))
SCENES = ("0015", "0022", "0048", "0078", "0012")


def write(job: Job) -> None:
    """Write photos and maps. Every fourth map is ordinal. The others have holes, and a unit of their scene's own."""
    for index, name in job.scene_names(SCENES, "{:04}".format):
        scene = street(job.random(index))
        scale = scene.random(0.9, 1.1)
        for frame in range(job.frames):
            photo, depth = snapshot(job, scene, index, frame)
            rows, columns = np.indices(depth.shape, np.float32) / max(depth.shape)
            if frame % 4 == 2:
                near, far = near_and_far(depth)
                values = near * np.floor(1 + 3 * columns) - far
            else:
                matched = np.isfinite(depth) & (fractal(columns + frame, rows + index / 7, 0.006) < 0.8)
                values = np.where(matched, depth * scale, 0)
            dense = f"phoenix/S6/zl548/MegaDepth_v1/{name}/dense{frame // 3 % 2}"
            stem = f"{1000564847 + index * job.frames + frame}_{scene.random.below(16**10):010x}_o"
            odd = (index, frame) if job.varied else None
            if odd == (0, 1):
                job.write(f"{dense}/imgs/{stem}.png", files.picture(photo, "PNG"))
            else:
                job.write(f"{dense}/imgs/{stem}.jpg", files.picture(photo, mode="L" if odd == (1, 1) else "RGB"))
            with h5py.File(job.path(f"{dense}/depths/{stem}.h5"), "w") as file:
                file.create_dataset("depth", data=values, compression="gzip", compression_opts=1)
