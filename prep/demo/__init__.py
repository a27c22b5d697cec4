"""Small generated datasets in the layouts of the official downloads, for `prep demo`, tests and benchmarks.

A dataset's generator is `demo.py` in its recipe's package. It has a function `write(job)`, and `DEFAULTS` for the job.
This package holds what the generators share.

The same arguments give the same values on every processor. So arrays see only integer arithmetic and operations that
IEEE 754 rounds exactly: no BLAS, no sums in an order that the library picks, and no exp, log or sin.
"""

from importlib import import_module, resources
from pathlib import Path

from prep import registry
from prep.demo.job import Job
from prep.errors import PrepError
from prep.fields import Size

SMALLEST = 16
_PACKAGES = {name: name.replace("-", "_") for name in registry.built_in()}
NAMES = tuple(name for name in _PACKAGES if (resources.files("prep.recipes") / _PACKAGES[name] / "demo.py").is_file())
"""The recipes that have a generator."""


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
    and a dataset may gain a sample from a side download. Each generator's docstring gives its dataset's quirks.
    """
    if name not in NAMES:
        raise PrepError(f"There is no generator for {name!r}. Choose from {', '.join(NAMES)}.")
    generator = import_module(f"prep.recipes.{_PACKAGES[name]}.demo")
    usual = generator.DEFAULTS
    scenes, frames = usual.scenes if scenes is None else scenes, usual.frames if frames is None else frames
    if min(scenes, frames) < 1 or min(size or usual.size) < SMALLEST:
        raise PrepError(f"A generated dataset needs a scene, a frame, and at least {SMALLEST} pixels on each side.")
    generator.write(Job(name, Path(folder), scenes, frames, size or usual.size, size is None, seed))
