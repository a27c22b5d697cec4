"""Photos like those from the web, in many shapes and through many lenses."""

import numpy as np

from prep.demo.camera import Camera
from prep.demo.job import Job
from prep.demo.render import render
from prep.demo.scenes import Scene
from prep.fields import Array


def snapshot(job: Job, scene: Scene, index: int, frame: int) -> list[Array]:
    """Render the photo and the depth of one frame of the scene `index`."""
    size = job.photo_size(index * job.frames + frame)
    camera = Camera.centred(size, max(size) * scene.random(0.75, 0.95)).at(scene.pose(frame))
    return render(scene, camera, "photo", "depth")


def near_and_far(depth: Array) -> tuple[Array, Array]:
    """The nearest and the farthest third of what is not sky."""
    ordered = np.sort(depth[np.isfinite(depth)])
    return depth < ordered[len(ordered) // 3], (depth >= ordered[len(ordered) * 2 // 3]) & np.isfinite(depth)
