"""Views of the generated scenes, for the datasets that need nothing else of them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from prep.demo.camera import Camera
from prep.demo.job import Job
from prep.demo.noise import Random
from prep.demo.render import render
from prep.demo.scenes import Scene
from prep.fields import Array


class Rendered(NamedTuple):
    number: int
    camera: Camera
    photo: Array
    depth: Array


def walk(job: Job, place: Callable[[Random], Scene], index: int, lens: Camera) -> Iterator[Rendered]:
    """Render the frames of the scene `index`, along its camera's path."""
    scene = place(job.random(index))
    for number in range(job.frames):
        camera = lens.at(scene.pose(number / 2))
        yield Rendered(number, camera, *render(scene, camera, "photo", "depth"))
