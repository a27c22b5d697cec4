"""The conversion rivals, each run as `python -m benchmarks.writers RIVAL RECIPE RAW OUT COUNT` on two processes.

Each prints its seconds from after its imports and its cluster's start. With `--preps-decoders` it decodes as prep does.
"""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks import plain
from benchmarks.cases import CASES, Case
from benchmarks.decoders import Array, Preps, Usual

WORKERS = 2
TILE = 256
RAGGED = ("rgb_file", "matches")  # fields whose length varies


@contextmanager
def _timed() -> Iterator[None]:
    start = time.perf_counter()
    yield
    os.sync()
    print(f"\n{time.perf_counter() - start}")


@dataclass(frozen=True)
class Job:
    case: Case
    raw: Path
    out: Path
    count: int
    preps_decoders: bool

    def load(self, i: int) -> dict[str, Any]:
        return plain.load(self.case, self.raw, i, Preps() if self.preps_decoders else Usual())

    def chunk(self, array: Array) -> tuple[int, ...]:
        """Large maps are tiled, as anyone who trains on crops would have them."""
        return (TILE, TILE, *array.shape[2:]) if self.case.tiled else array.shape

    def each(self, function: Callable[[int], None]) -> None:
        with _timed(), multiprocessing.get_context("fork").Pool(WORKERS) as pool:
            pool.map(function, range(self.count))

    def _save_files(self, i: int) -> None:
        for name, array in self.load(i).items():
            stem = f"{self.out}/{i:07}.{name}"
            if name == "rgb_file":
                array.tofile(f"{stem}.jpg")
            elif array.dtype == np.uint8 and array.ndim == 3:
                cv2.imwrite(f"{stem}.png", cv2.cvtColor(array, cv2.COLOR_RGB2BGR))
            else:
                np.save(f"{stem}.npy", array)

    def files(self) -> None:
        self.each(self._save_files)

    def _save_hdf5(self, part: int) -> None:
        import h5py

        with h5py.File(self.out / f"{part}.h5", "w") as file:
            for i in range(part, self.count, WORKERS):
                for name, array in self.load(i).items():
                    packing = {"compression": "lzf", "shuffle": array.itemsize > 1, "chunks": self.chunk(array)}
                    file.create_dataset(f"{i}/{name}", data=array, **({} if name in RAGGED else packing))

    def hdf5(self) -> None:
        import_module("h5py")
        with _timed(), multiprocessing.get_context("fork").Pool(WORKERS) as pool:
            pool.map(self._save_hdf5, range(WORKERS), 1)

    def _save_zarr(self, numbers: range) -> None:
        import zarr

        arrays: dict[str, Any] = dict(zarr.open_group(self.out).arrays())
        for i in numbers:
            for name, array in self.load(i).items():
                arrays[name][i, : len(array)] = array

    def _room(self, name: str) -> int:
        """The longest that a ragged field gets."""
        files = (self.case.files(self.raw, i)["rgb"] for i in range(self.count))
        return max(map(os.path.getsize, files)) if name == "rgb_file" else 1024

    def zarr(self) -> None:
        import zarr
        from distributed import Client

        group = zarr.open_group(self.out, mode="w")
        for name, array in self.load(0).items():
            shape = (self._room(name), *array.shape[1:]) if name in RAGGED else array.shape
            chunks = (1, *(shape if name in RAGGED else self.chunk(array)))
            group.create_array(name, shape=(self.count, *shape), dtype=array.dtype, chunks=chunks)
        step = max(1, self.count // 32)
        with Client(
            n_workers=WORKERS, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as client:
            parts = [range(self.count)[start : start + step] for start in range(0, self.count, step)]
            client.run(self._save_zarr, range(0))  # which imports
            with _timed():
                client.gather(client.map(self._save_zarr, parts))

    def _for_litdata(self, i: int) -> dict[str, Any]:
        arrays = sorted(self.load(i).items())
        return {"number": i} | {name: array.tobytes() if name == "rgb_file" else array for name, array in arrays}

    def litdata(self) -> None:
        import litdata

        options: Any = {"chunk_bytes": "64MB", "compression": "zstd", "num_workers": WORKERS, "start_method": "fork"}
        with _timed():
            litdata.optimize(self._for_litdata, list(range(self.count)), str(self.out), **options)

    def _decode(self, i: int) -> None:
        decode = Preps()
        for role, path in self.case.files(self.raw, i).items():
            if role == "frames":
                for name in plain.NYU_ARRAYS:
                    decode.frame(path, name, i)
            elif role == "rgb" and self.case.recipe in plain.KEPT_JPEG:
                decode.checked_file(path)
            elif role != "calib":
                plain.decoded(self.case.recipe, role, path, decode)

    def decode(self) -> None:
        """Part of the limit: prep's decoders and nothing else."""
        self.each(self._decode)


if __name__ == "__main__":
    from benchmarks import writers  # so that other processes can import what they are sent

    rival, recipe, raw, out, count, *flags = sys.argv[1:]
    Path(out).mkdir(parents=True)
    job = writers.Job(CASES[recipe], Path(raw), Path(out), int(count), "--preps-decoders" in flags)
    if job.preps_decoders:
        job._decode(0)  # which imports
    getattr(job, rival)()
