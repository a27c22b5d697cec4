"""`prep.check`: judging stores by their geometry, and scoring their samples."""

import contextlib
import hashlib
import itertools
import math
import os
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep import registry
from prep.checking import kept, measures
from prep.checking import suspects as suspecting
from prep.checking.audit import Audit, StoreAudit
from prep.checking.judge import judge
from prep.checking.selection import Selection, one_thread_each
from prep.cluster import executors
from prep.cluster.clients import ClusterOptions
from prep.cluster.executors import Executor
from prep.cluster.progress import Progress, Report
from prep.cluster.stopping import stoppable
from prep.errors import PrepError
from prep.fields import Sample
from prep.locations import Location
from prep.passes.workspace import Workspace
from prep.store import inventory
from prep.store.folder import LocalFolder
from prep.store.reader import BUILDING, Store

# The samples of one test, and those that are scored by default. There are fewer where they are large.
_JUDGED, _SCORED, _FEWEST, _PIXELS = 48, 256, 8, 2e8
_JOB, _ROUND = 64, 100_000  # samples of one task, and between two saves


@lru_cache(maxsize=1)
def _opened(location: str, checksum: str) -> Store:
    if (store := Store(location)).attributes.checksum != checksum:
        raise PrepError(f"{location} was replaced during the check. Run the same command again.")
    return store


def _measured(store: Store, id: str, key: int) -> dict[str, Any]:
    reader = kept.reader_of(store)
    return measures.of(reader.view(id, store.arrays(id, measures.names(reader))), reader) | {"key": key}


@dataclass(frozen=True)
class MeasureSamples:
    """A task. A worker opens the store once, as its index may be large."""

    location: str
    checksum: str

    def __call__(self, job: tuple[tuple[str, int], ...], report: Report) -> pa.Table:
        store = _opened(self.location, self.checksum)
        return measures.tabulated(_measured(store, *sample) for sample in job)


class _Examination:
    def __init__(self, place: str) -> None:
        self.place, self.store = place, Store(place)
        self.samples = kept.samples_of(self.store)
        self.kept = kept.Kept.read(self.store, self.samples)
        pixels = np.mean([math.prod(self.store.size(n)) for n in range(0, len(self.store), len(self.store) // 5 + 1)])
        self.affordable = max(_FEWEST, int(_PIXELS / pixels))

    def _read(self, row: dict[str, Any], names: Collection[str]) -> Sample:
        return self.store.arrays(row["id"], names)

    def unmeasured(self) -> pa.ChunkedArray:
        return pc.invert(pc.is_in(self.samples["id"], value_set=self.kept.measures["id"].combine_chunks()))

    def _add(self, more: Iterable[pa.Table]) -> None:
        self.kept = replace(self.kept, measures=pa.concat_tables([self.kept.measures, *more]))

    def judge(self, threads: ThreadPoolExecutor) -> None:
        """Judge the store from a selection, and measure a larger one."""
        reader, unmeasured = kept.reader_of(self.store), self.unmeasured().to_numpy()
        selection = Selection(reader, self.samples, self._read, min(_JUDGED, self.affordable), True, threads.map)
        self.checked = judge(selection)

        def measured(position: int) -> dict[str, Any]:
            row = selection.row(position)
            if view := selection.views.get(position):
                return measures.of(view, reader) | {"key": row["key"]}
            return _measured(self.store, row["id"], row["key"])

        chosen = selection.shuffled[: min(_SCORED, self.affordable)]
        self._add([measures.tabulated(threads.map(measured, chosen[unmeasured[chosen]].tolist()))])

    def measure_all(self, executor: Callable[[], Executor], progress: Progress) -> None:
        waiting = self.samples.select(["id", "key"]).filter(self.unmeasured())
        task = MeasureSamples(self.store.location, self.store.attributes.checksum)
        for start in range(0, len(waiting), _ROUND):
            some = waiting.slice(start, _ROUND).to_pydict()
            jobs = list(itertools.batched(zip(*some.values(), strict=True), min(_JOB, self.affordable)))
            (workers := executor()).check_visible([self.store.folder.location])
            bar = progress.bar(os.path.basename(self.place), len(some["id"]))
            self._add(workers.map("check", task, jobs, list(map(len, jobs)), bar))
            self.save()

    def table(self) -> pa.Table:
        """The samples, with the measures of those that have any."""
        table, found = self.samples, self.kept.measures
        found = found.take(pc.index_in(table["id"], value_set=found["id"].combine_chunks()))
        for name in {*found.column_names} - {*table.column_names}:
            table = table.append_column(name, found[name])
        return table

    def save(self) -> None:
        """Keep the scores, unless the store is write-protected or has been replaced."""
        folder = self.store.folder
        if not (
            Workspace(self.place, BUILDING).protected([inventory.NAME])
            or (isinstance(folder, LocalFolder) and folder.replaced())
        ):
            self.kept.write(self.store, self.samples)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _check_destination(path: Path, listed: str, overwrite: bool) -> None:
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise PrepError(f"--suspects {path} must name a file in a folder that exists.")
    if path.is_file() and path.stat().st_size and not overwrite:
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != listed:
                raise PrepError(
                    f"{path} is not this store's last list, or has been edited. Give --overwrite to replace it."
                )


def check(
    *stores: Location,
    all: bool = False,
    suspects: Location | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: Location | None = None,
    slurm: Location | None = None,
    dashboard: str | None = None,
    quiet: bool = False,
) -> Audit:
    """Judge stores by their own geometry, and find the samples that may be wrong, as `prep check` does.

    `all` scores every sample. `suspects` is a file for the ids of the first store's suspects.
    """
    options, progress = ClusterOptions(workers, scheduler, slurm, dashboard), Progress(quiet)
    if not stores:
        raise PrepError("Give one store or more.")
    places = {
        os.path.realpath(place) if os.path.exists(place) else place: place for place in map(registry.store_of, stores)
    }
    with stoppable(), contextlib.ExitStack() as stack:
        first, *_ = examinations = list(map(_Examination, places.values()))
        if suspects is not None:
            _check_destination(Path(suspects), first.kept.listed, overwrite)
        with one_thread_each(), ThreadPoolExecutor(min(4, os.process_cpu_count() or 1)) as threads:
            for each in examinations:
                each.judge(threads)
        tasks = max(each.unmeasured().to_numpy().sum() for each in examinations) // _FEWEST + 1
        executor = cache(lambda: stack.enter_context(executors.start(options, progress.say, 1e9, int(tasks))))
        for each in examinations if all else ():
            each.measure_all(executor, progress)
    tables = {each.place: each.table() for each in examinations}
    found = {
        each.place: suspecting.within(tables[each.place], kept.reader_of(each.store).depth.unit == "metres")
        for each in examinations
    }
    for place, duplicate in suspecting.duplicates(tables):
        found[place].append(duplicate)
    for each in examinations:
        each.kept = replace(each.kept, suspects=sorted(found[each.place], key=lambda one: (-one.score, one.id)))
    if suspects is not None:
        text = "".join(f"{id}\n" for id in dict.fromkeys(each.id for each in first.kept.suspects)).encode()
        Path(suspects).write_bytes(text)
        first.kept = replace(first.kept, listed=_digest(text))
    for each in examinations:
        each.save()
    return Audit(
        [StoreAudit(e.place, e.checked, e.kept.suspects, len(e.samples), len(e.kept.measures)) for e in examinations]
    )
