"""One recipe, converted by prep and by its rivals.

The heats find the fastest rivals on a short input. Only those then meet prep on a long one, in the duel.
"""

import os
import shutil
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import measure, readers
from benchmarks.cases import Case
from benchmarks.inputs import Inputs
from benchmarks.measure import PREP, timed

RIVALS = ("files", "hdf5", "zarr", "litdata")
_HEAT_SECONDS, _FEWEST = 1.5, 6
_NOISE = 1.25  # by which equal runs differ


def convert(case: Case, folder: Path, count: int, contender: str, *options: object) -> measure.Run:
    """Convert `raw` into a folder named like the contender. A rival prints its seconds without its start-up."""
    shutil.rmtree(folder / contender, ignore_errors=True)
    measure.warm(folder / "raw")
    if contender == "prep":
        return timed(folder, *PREP, "run", case.recipe, "--raw", "raw", "--out", "prep", *case.options, *options)
    places = folder / "raw", folder / contender
    return timed(folder, sys.executable, "-m", "benchmarks.writers", contender, case.recipe, *places, count, *options)


def _own_seconds(run: measure.Run) -> float:
    return float(run.output.split()[-1])


def small(case: Case, inputs: Inputs, folder: Path) -> dict[str, float]:
    """The median seconds of three turns. Dask and LitData take longer to start than the others take to finish."""
    inputs.write(case, folder / "raw", case.small)
    turns = [
        {name: convert(case, folder, case.small, name).seconds for name in ("prep", *RIVALS[:2])} for _ in range(3)
    ]
    return {name: median(turn[name] for turn in turns) for name in turns[0]}


def heats(case: Case, inputs: Inputs, folder: Path) -> dict[str, Any]:
    """Every contender converts once, and leaves its output in `folder`."""
    inputs.write(case, folder / "raw", count := max(case.count(_HEAT_SECONDS), _FEWEST))
    convert(case, folder, count, "prep")
    runs = {name: convert(case, folder, count, name) for name in RIVALS}
    each = {name: _own_seconds(run) / count for name, run in runs.items()}
    for name in RIVALS:
        for i in (0, count - 1):
            readers.Reader(case, folder, count).check_equal(name, i)
    return {
        "count": count,
        "each": each,
        "start": {name: run.seconds - _own_seconds(run) for name, run in runs.items()},
    }


def _writing(folder: Path, size: int) -> float:
    """The seconds that the disk takes for this many bytes, from writing up to 1 GB with two processes."""
    blocks = max(1, min(size, 10**9) >> 23)
    command = f"dd if=/dev/zero bs=4M count={blocks} oflag=direct conv=fsync status=none of=written"
    seconds = timed(folder, "sh", "-c", f"{command}1 & {command}2 && wait $!").seconds
    for name in ("written1", "written2"):
        os.remove(folder / name)
    return seconds * size / (blocks << 23)


def duel(case: Case, inputs: Inputs, folder: Path, heat: dict[str, Any] | None, seconds: float, rounds: int) -> Any:
    """prep takes turns with the script and the `heat`'s winner. One that is clearly slower than the other drops out."""
    for name in ("raw", *RIVALS, "webdataset"):
        shutil.rmtree(folder / name, ignore_errors=True)
    inputs.write(case, folder / "raw", count := max(case.count(seconds), 4))
    winner = min(RIVALS, key=lambda name: heat["start"][name] + count * heat["each"][name]) if heat else "files"
    rivals, times = sorted({"files", winner}), defaultdict(list)
    for _ in range(rounds):
        times["prep"].append((ours := convert(case, folder, count, "prep")).seconds)
        rerun = timed(folder, *PREP, "run", case.recipe, "--raw", "raw", "--out", "prep", *case.options)
        assert "Nothing has changed" in rerun.output and " 0 rejected" in rerun.output, rerun.output
        times["rerun"].append(rerun.seconds)
        sizes = {name: measure.bytes_in(folder / name) for name in ("raw", "prep")}
        shutil.rmtree(folder / "prep")
        for name in rivals:
            times[name].append(convert(case, folder, count, name).seconds)
            shutil.rmtree(folder / name)
        rivals.sort(key=lambda name: median(times[name]))
        rivals = [name for name in rivals if median(times[name]) < _NOISE * median(times[rivals[0]])]
    part = max(count // 12 * 2, 4)
    runs = {name: convert(case, folder, part, name, "--preps-decoders") for name in (rivals[0], "decode")}
    scaled = {name: _own_seconds(run) * count / part for name, run in runs.items()}
    limits = {"same decoders": scaled[rivals[0]], "decode": scaled["decode"], "write": _writing(folder, sizes["prep"])}
    found = {"count": count, "rival": rivals[0], "bytes": sizes, "worker_memory": ours.child_memory}
    return found | {"runs": times, "seconds": {name: median(some) for name, some in times.items()} | limits}
