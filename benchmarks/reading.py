"""What the heats have left, read back as batches for training."""

import gc
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import torch

from benchmarks import conversion, measure, readers
from benchmarks.cases import CASES, Case
from benchmarks.inputs import Inputs
from benchmarks.writers import WORKERS
from prep import training

RIVALS = ("raw", "hdf5", "zarr", "webdataset", "litdata")
_PNG_DATASETS, _TURNS = ("tum", "sintel", "kitti", "eden", "kitti-stereo", "tartanair", "arkitscenes", "middlebury"), 5
_SECONDS, _FEWEST_BATCHES, _STEP_SECONDS = 1.0, 8, 0.02


def rate(loader: Iterable[Any], step: Callable[[], object] = lambda: None, seconds: float = _SECONDS) -> float:
    """Samples a second, from when each worker has given a batch. `step` stands for the training on each."""
    batches = iter(loader)
    for _ in range(WORKERS):
        next(batches)
    start, done = time.perf_counter(), 0
    for number, batch in enumerate(batches, 1):
        step()
        done += len(batch["rgb"])
        if (taken := time.perf_counter() - start) > seconds and number >= _FEWEST_BATCHES and number % WORKERS == 0:
            break
    del batches, loader
    gc.collect(1)
    time.sleep(0.1)  # until what was read ahead has ended
    return done / taken


def _busy(work: Callable[[], object]) -> Callable[[], None]:
    def step() -> None:
        end = time.thread_time() + _STEP_SECONDS
        while time.thread_time() < end:
            work()

    return step


def _rates(reader: readers.Reader, crops: bool) -> dict[str, Any]:
    def ours(step: Callable[[], object] = lambda: None) -> float:
        return rate(training.Loader(reader.dataset(crops), reader.batch_size, steps=10**6), step)

    rates: dict[str, Any] = {}
    turns = []
    for name in RIVALS:
        measure.warm(reader.folder / name)
        rates[name] = {mode: rate(reader.batches(name, mode, crops)) for mode in readers.MODES}
        measure.warm(reader.folder / "prep")
        turns.append(ours())
    _, rival, mode = max((each, name, mode) for name in RIVALS for mode, each in rates[name].items())
    rates |= {"loader": median(turns), "prep": rate(reader.batches("prep", "floats", crops))}
    small = torch.ones(8)
    rates["busy"] = [ours(_busy(work)) for work in (lambda: sum(range(1000)), lambda: small + 1)]
    for name in ("prep", rival):
        measure.evict(reader.folder / name)
    return rates | {"cold": ours(), "rival cold": rate(reader.batches(rival, mode, crops))}


def run(case: Case, folder: Path, count: int) -> dict[str, Any]:
    readers.pack_webdataset(folder / "files", folder / "webdataset", count)
    shutil.rmtree(folder / "files")
    kinds = ["whole"] * (case.recipe != "eth3d") + ["crops"] * case.tiled
    rates = {kind: _rates(readers.Reader(case, folder, count), kind == "crops") for kind in kinds}
    # Only now, as LitData unpacks the chunks that it reads.
    return rates | {"bytes": {name: measure.bytes_in(folder / name) for name in ("prep", *RIVALS)}}


def files(inputs: Inputs, folder: Path, scale: float) -> Iterator[tuple[str, str]]:
    """`Loader` and the original files take turns, since single readings differ by a quarter."""
    for recipe in _PNG_DATASETS:
        (own := folder / recipe).mkdir()
        inputs.write(case := CASES[recipe], own / "raw", count := case.count(1.5))
        conversion.convert(case, own, count, "prep")
        measure.warm(own)
        reader, ratios = readers.Reader(case, own, count), []
        for _ in measure.turns(_TURNS, scale):
            ours = rate(training.Loader(reader.dataset(False), reader.batch_size, steps=10**6), seconds=2)
            ratios.append(ours / rate(reader.batches("raw", "bytes", False), seconds=2))
        shutil.rmtree(own)
        spread = f"{min(ratios):.1f} to {max(ratios):.1f}" if len(ratios) > 1 else "one turn"
        yield f"`Loader` over {recipe}'s files through `DataLoader`", f"{median(ratios):.1f}x ({spread})"
