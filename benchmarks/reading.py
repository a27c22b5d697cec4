"""What the heats have left, read back through a DataLoader."""

import random
import shutil
import time
from pathlib import Path
from typing import Any

from benchmarks import measure, readers
from benchmarks.cases import Case
from benchmarks.writers import WORKERS

READERS = ("prep", "prep.training", "raw", "hdf5", "zarr", "webdataset", "litdata")
_SECONDS = 1.0


def _rate(loader: Any) -> float:
    """Samples a second within one epoch, from when each worker has given a batch."""
    sizes = readers.batch_sizes(loader)
    for _ in range(WORKERS):
        next(sizes)
    start, done = time.perf_counter(), 0
    for number, size in enumerate(sizes, 1):
        done += size
        if (seconds := time.perf_counter() - start) > _SECONDS and number % WORKERS == 0:
            break
    return done / seconds


def _direct_rate(reader: readers.Reader, name: str) -> float:
    """Whole samples a second in this process, with no DataLoader."""
    read, names, order = getattr(reader, name), ("rgb", reader.case.target), random.Random(0)
    read(0, names, readers.WHOLE)
    start, done = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < _SECONDS / 2:
        read(order.randrange(reader.count), names, readers.WHOLE)
        done += 1
    return done / seconds


def run(case: Case, folder: Path, count: int) -> dict[str, Any]:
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
