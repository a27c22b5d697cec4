"""Small generated datasets in the layouts of the official downloads, for `prep demo`, tests and benchmarks.

The same arguments give the same values on every processor. So arrays see only integer arithmetic and operations that
IEEE 754 rounds exactly: no BLAS, no sums in an order that the library picks, and no exp, log or sin.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from prep.demo import alpine, indoor, synthetic
from prep.demo.job import Job
from prep.errors import PrepError
from prep.fields import Size

SMALLEST = 16


class Plan(NamedTuple):
    write: Callable[[Job], None]
    scenes: int
    frames: int
    size: Size


PLANS = {
    "sintel": Plan(synthetic.sintel, 3, 3, (136, 320)),
    "tum": Plan(indoor.tum, 3, 3, indoor.KINECT),
    "geopose3k": Plan(alpine.geopose3k, 8, 1, (192, 288)),
}
NAMES = tuple(PLANS)


def generate(
    name: str,
    folder: Path,
    *,
    scenes: int | None = None,
    frames: int | None = None,
    size: Size | None = None,
    seed: int = 0,
) -> None:
    """Write `scenes` different scenes of `frames` frames each, so that `folder` is a `--raw` for the recipe `name`.

    The second scene of every ten is `val` and the third is `test`, where the dataset has such splits. `size` is the
    (height, width) of every frame; without it, sizes are small and vary where the real ones do. TUM and NYU come
    without intrinsics, so the published ones hold for their frames only at 480 x 640, and scale with any other size.
    """
    if name not in PLANS:
        raise PrepError(f"There is no generator for {name!r}. Choose from {', '.join(NAMES)}.")
    plan = PLANS[name]
    scenes, frames = plan.scenes if scenes is None else scenes, plan.frames if frames is None else frames
    if min(scenes, frames) < 1 or min(size or plan.size) < SMALLEST:
        raise PrepError(f"A generated dataset needs a scene, a frame, and at least {SMALLEST} pixels on each side.")
    plan.write(Job(name, Path(folder), scenes, frames, size or plan.size, size is None, seed))
