"""`prep build` beside the commands that it replaces, and `prep export` beside a script."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks import measure
from benchmarks.cases import CASES
from benchmarks.inputs import Inputs
from benchmarks.measure import PREP, timed
from prep import demo, registry

ROOT, _TURNS = Path(__file__).parents[1], 5


def build(inputs: Inputs, folder: Path, scale: float) -> Iterator[tuple[str, str]]:
    """The project's own corpus, from nothing but the demo's downloads and the committed manifests."""
    shutil.copy(ROOT / "prep.toml", folder)
    shutil.copytree(ROOT / "manifests/demo", folder / "manifests/demo")
    for name in demo.NAMES:
        demo.generate(name, folder / "data/demo/raw" / name)
    commands: list[tuple[str, ...]] = [("run", name, "--raw", f"data/demo/raw/{name}") for name in demo.NAMES]
    commands += [("masks", name) for name in demo.NAMES if registry.find(name)().mask_classes()]
    turns = []
    for _ in measure.turns(_TURNS, scale):
        for made in ("data/stores", "data/replay"):
            shutil.rmtree(folder / made, ignore_errors=True)
        for manifest in (folder / "manifests").glob("*.*"):
            manifest.unlink()
        separate = sum(timed(folder, *PREP, *command).seconds for command in commands)
        turns.append((timed(folder, *PREP, "build", "--locked").seconds, separate))
    together, separate = map(median, zip(*turns, strict=True))
    yield (
        f"`prep build --locked` of the demo's {len(demo.NAMES)} stores, and the {len(commands)} separate commands",
        f"{together:.1f} and {separate:.1f} s, {together / separate:.0%} of the time",
    )
    yield "The same build with nothing to do", f"{timed(folder, *PREP, 'build', '--locked').seconds:.1f} s"


def export(inputs: Inputs, folder: Path, scale: float) -> Iterator[tuple[str, str]]:
    inputs.write(CASES["tum"], folder / "raw", count := round(800 * scale))
    timed(folder, *PREP, "run", "tum", "--raw", "raw", "--out", "store")
    runs = {
        f"`--as {form}`": (*PREP, "export", "store", "out", "--as", form) for form in ("webdataset", "folders", "zarr")
    }
    runs["a script with OpenCV and `webdataset`"] = (sys.executable, "-m", "benchmarks.export_loop", "store", "out")
    found: dict[str, list[tuple[float, int]]] = {name: [] for name in runs}
    for _ in measure.turns(_TURNS, scale):
        for name, command in runs.items():
            found[name].append((timed(folder, *command).seconds, measure.bytes_in(folder / "out")))
            shutil.rmtree(folder / "out")
    for name, turns in found.items():
        seconds, size = map(median, zip(*turns, strict=True))
        yield f"Exporting {count:,} TUM samples, {name}", f"{seconds:.1f} s, {size / 1e6:,.0f} MB"
