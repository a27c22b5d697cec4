"""Small generated datasets in the layouts of the official downloads, for `prep demo`, tests and benchmarks.

The same arguments give the same values on every processor. So arrays see only integer arithmetic and operations that
IEEE 754 rounds exactly: no BLAS, no sums in an order that the library picks, and no exp, log or sin.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from prep.demo import alpine, driving, eth3d, indoor, synthetic, web
from prep.demo.job import Job
from prep.errors import PrepError
from prep.fields import Size

SMALLEST = 16


class Generator(NamedTuple):
    write: Callable[[Job], None]
    scenes: int
    frames: int
    size: Size


GENERATORS = {
    "eden": Generator(synthetic.eden, 3, 3, (192, 256)),
    "sintel": Generator(synthetic.sintel, 3, 3, (136, 320)),
    "diw": Generator(web.diw, 12, 1, (192, 256)),
    "nyu": Generator(indoor.nyu, 8, 1, indoor.KINECT),
    "tum": Generator(indoor.tum, 3, 3, indoor.KINECT),
    "megadepth": Generator(web.megadepth, 3, 4, (200, 300)),
    "eth3d": Generator(eth3d.eth3d, 3, 3, (224, 336)),
    "kitti": Generator(driving.kitti, 3, 2, (120, 398)),
    "geopose3k": Generator(alpine.geopose3k, 8, 1, (192, 288)),
    "lsar": Generator(alpine.lsar, 4, 2, (192, 288)),
    "kitti-stereo": Generator(driving.kitti_stereo, 4, 2, (188, 622)),
}
NAMES = tuple(GENERATORS)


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
    (height, width) of every frame. Without it, frames are small, sizes and file types vary where the real ones do,
    and the two KITTI datasets gain a sample from a side download. `kitti` has two samples a frame, one for each
    colour camera. TUM and NYU come without intrinsics: the published ones hold at 480 x 640, and scale with `size`.
    """
    if name not in GENERATORS:
        raise PrepError(f"There is no generator for {name!r}. Choose from {', '.join(NAMES)}.")
    plan = GENERATORS[name]
    scenes, frames = plan.scenes if scenes is None else scenes, plan.frames if frames is None else frames
    if min(scenes, frames) < 1 or min(size or plan.size) < SMALLEST:
        raise PrepError(f"A generated dataset needs a scene, a frame, and at least {SMALLEST} pixels on each side.")
    plan.write(Job(name, Path(folder), scenes, frames, size or plan.size, size is None, seed))
