"""One recipe, converted by every contender and then read back through a DataLoader."""

import random
import shutil
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks import measure, readers
from benchmarks.cases import Case
from benchmarks.inputs import Inputs
from benchmarks.measure import PREP, timed

RIVALS = ("files", "hdf5", "zarr", "litdata")
READERS = ("prep", "prep.training", "raw", "hdf5", "zarr", "webdataset", "litdata")
_READ_SECONDS = 2.0


def convert(case: Case, folder: Path, count: int, contender: str) -> measure.Run:
    shutil.rmtree(folder / contender, ignore_errors=True)
    measure.warm(folder / "raw")
    if contender == "prep":
        return timed(folder, *PREP, "run", case.recipe, "--raw", "raw", "--out", "prep", "--workers", 2)
    return timed(
        folder,
        sys.executable,
        "-m",
        "benchmarks.writers",
        contender,
        case.recipe,
        folder / "raw",
        folder / contender,
        count,
    )


def _conversion(case: Case, folder: Path, count: int, rounds: int, rivals: tuple[str, ...]) -> dict[str, Any]:
    """The contenders take turns, and each keeps its best round."""
    runs: dict[str, list[measure.Run]] = {name: [] for name in ("prep", *rivals, "decode")}
    for _ in range(rounds):
        for name in runs:
            runs[name].append(convert(case, folder, count, name))
    sizes = {name: measure.bytes_in(folder / name) for name in ("raw", "prep", *rivals)}
    for name in rivals:
        for i in {0, count - 1}:
            readers.Reader(case, folder, count).check_equal(name, i)
    seconds = {
        name: min(float(run.output) if name == "decode" else run.seconds for run in some) for name, some in runs.items()
    }
    return {"count": count, "seconds": seconds, "bytes": sizes, "worker_memory": runs["prep"][0].child_memory}


def _rate(loader: Any) -> float:
    """Samples a second, from the first batch on, within one epoch."""
    sizes = readers.batch_sizes(loader)
    next(sizes)
    start, done = time.perf_counter(), 0
    for size in sizes:
        done += size
        if (seconds := time.perf_counter() - start) > _READ_SECONDS and done >= 8 * size:
            break
    return done / seconds


def _direct_rate(reader: readers.Reader, name: str) -> float:
    """Whole samples a second in this process, with no DataLoader."""
    read, names, order = getattr(reader, name), ("rgb", reader.case.target), random.Random(0)
    read(0, names, readers.WHOLE)
    start, done = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < _READ_SECONDS / 2:
        read(order.randrange(reader.count), names, readers.WHOLE)
        done += 1
    return done / seconds


def _reading(case: Case, folder: Path, count: int) -> dict[str, Any]:
    readers.pack_webdataset(folder / "files", folder / "webdataset", count)
    shutil.rmtree(folder / "files")
    reader = readers.Reader(case, folder, count)
    kinds = ["whole"] * (case.recipe != "eth3d") + ["crops"] * case.tiled
    rates: dict[str, dict[str, float]] = {f"{kind}, {cache}": {} for kind in kinds for cache in ("warm", "cold")}
    direct = {}
    for name in READERS:
        for prepare, cache in ((measure.evict, "cold"), (measure.warm, "warm")):
            for kind in kinds:
                prepare(folder / name.partition(".")[0])
                rates[f"{kind}, {cache}"][name] = _rate(reader.loader(name, kind == "crops"))
        if name in ("prep", "raw"):
            direct[name] = _direct_rate(reader, name)
    # Only now, as LitData unpacks the chunks that it reads.
    sizes = {name: measure.bytes_in(folder / name) for name in READERS if "." not in name}
    return {"rates": rates, "direct": direct, "bytes": sizes}


def run(case: Case, inputs: Inputs, folder: Path, scale: float, rounds: int) -> dict[str, Any]:
    prototypes = None if case.recipe == "nyu" else list(inputs.prototypes(case))
    results = {}
    # LitData takes longer to start than the others take to finish a small input.
    for size, count, rivals in (
        ("small", case.small, RIVALS[:-1]),
        ("large", max(round(case.large * scale), 2), RIVALS),
    ):
        inputs.write(case, folder / "raw", count, prototypes)
        results[size] = _conversion(case, folder, count, rounds, rivals)
    rerun = timed(folder, *PREP, "run", case.recipe, "--raw", "raw", "--out", "prep")
    assert "Nothing has changed" in rerun.output
    return results | {"rerun": rerun.seconds} | _reading(case, folder, count)
