"""`prep.check`: judging stores by their geometry, and scoring their samples."""

import contextlib
import itertools
import math
import os
import time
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
from prep.checking import kept, listing, measures
from prep.checking import suspects as suspecting
from prep.checking.audit import Audit, StoreAudit
from prep.checking.judge import judge
from prep.checking.judgement import Judgement
from prep.checking.selection import Selection, one_thread_each
from prep.cluster import executors
from prep.cluster.clients import ClusterOptions
from prep.cluster.executors import Executor
from prep.cluster.progress import Progress, Report
from prep.cluster.stopping import stoppable
from prep.cluster.tasks import Workload
from prep.errors import BadSample, DamagedStore, PrepError
from prep.fields import Sample
from prep.locations import Location
from prep.passes.workspace import Workspace
from prep.store import inventory
from prep.store.folder import LocalFolder
from prep.store.reader import BUILDING, Store

# The samples of one test, and those that are scored by default. There are fewer where they are large.
_JUDGED, _SCORED, _FEWEST, _PIXELS = 48, 256, 8, 2e8
_JOB, _ROUND_SECONDS = 32, 20


@lru_cache(maxsize=1)
def _opened(location: str, checksum: str) -> Store:
    if (store := Store(location)).attributes.checksum != checksum:
        raise PrepError(f"{location} was replaced during the check. Run the same command again.")
    return store


def _arrays(store: Store, id: str, names: Collection[str]) -> Sample:
    try:
        return store.arrays(id, names)
    except BadSample as error:
        raise DamagedStore(
            f"Cannot decode {id} of {store.location}: {error}. Leave it out with `prep exclude`."
        ) from None


def _measured(store: Store, id: str, key: int) -> dict[str, Any]:
    reader = kept.reader_of(store)
    return measures.of(reader.view(id, _arrays(store, id, measures.names(reader))), reader) | {"key": key}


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
        self._checked, self._listed = dict[str, Judgement](), ""

    def _read(self, row: dict[str, Any], names: Collection[str]) -> Sample:
        return _arrays(self.store, row["id"], names)

    def unmeasured(self) -> pa.ChunkedArray:
        return pc.invert(pc.is_in(self.samples["id"], value_set=self.kept.measures["id"].combine_chunks()))

    def _add(self, more: Iterable[pa.Table]) -> None:
        self.kept = replace(self.kept, measures=pa.concat_tables([self.kept.measures, *more]), suspects=None)

    def judge(self, threads: ThreadPoolExecutor) -> None:
        """Judge the store from a selection, and measure a larger one."""
        reader, unmeasured = kept.reader_of(self.store), self.unmeasured().to_numpy()
        selection = Selection(reader, self.samples, self._read, min(_JUDGED, self.affordable), True, threads.map)
        self._checked = judge(selection)

        def measured(position: int) -> dict[str, Any]:
            row = selection.row(position)
            if view := selection.views.get(position):
                return measures.of(view, reader) | {"key": row["key"]}
            return _measured(self.store, row["id"], row["key"])

        chosen = selection.shuffled[: min(_SCORED, self.affordable)]
        self._add([measures.tabulated(threads.map(measured, chosen[unmeasured[chosen]].tolist()))])

    def measure_all(self, executor: Callable[[], Executor], progress: Progress) -> None:
        """Measure the rest on the cluster, in rounds that grow to a minute or so, and save after each."""
        waiting = self.samples.select(["id", "key"]).filter(self.unmeasured())
        if not len(waiting):
            return
        task, job = MeasureSamples(self.store.location, self.store.attributes.checksum), min(_JOB, self.affordable)
        (workers := executor()).check_visible([self.store.folder.location])
        done, size = 0, 16 * job
        with progress.meter(os.path.basename(self.place), len(waiting)) as meter:
            while done < len(waiting):
                some, start = waiting.slice(done, size).to_pydict(), time.monotonic()
                jobs = list(itertools.batched(zip(*some.values(), strict=True), job))
                self._add(workers.map(Workload("check", task, jobs, list(map(len, jobs)), meter)))
                self.save()
                done, size = done + size, size * (2 if time.monotonic() - start < _ROUND_SECONDS else 1)

    def save(self) -> None:
        """Keep the scores, unless the store is write-protected or has been replaced."""
        replaced = isinstance(self.store.folder, LocalFolder) and self.store.folder.replaced()
        if not replaced and not Workspace(self.place, BUILDING).protected([inventory.NAME]):
            self.kept.write(self.store)

    def write_list(self, path: Path, overwrite: bool) -> None:
        ids, replaceable = (each.id for each in self.kept.suspects or ()), None if overwrite else self.kept.listed
        digest, self._listed = listing.write(path, ids, self.samples, replaceable)
        self.kept = replace(self.kept, listed=digest)

    def audit(self) -> StoreAudit:
        counts = len(self.samples), len(self.kept.measures)
        return StoreAudit(self.place, self._checked, self.kept.suspects or [], *counts, self._listed)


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
    """Look for misread geometry and for suspect samples in stores, as `prep check` does. A finding raises nothing.

    `all` scores every sample, where by default only some are, and compares all photos to find copies. `suspects` is a
    file to write the first store's suspects to, as a list for `prep.exclude`. `overwrite` lets that replace a list of
    your own.
    """
    options, progress = ClusterOptions(workers, scheduler, slurm, dashboard), Progress.new(quiet)
    if not stores:
        raise PrepError("Give one store or more.")
    if suspects is not None:
        listing.check_destination(Path(suspects))
    places = {
        os.path.realpath(place) if os.path.exists(place) else place: place for place in map(registry.store_of, stores)
    }
    with stoppable(), contextlib.ExitStack() as stack:
        examinations = list(map(_Examination, places.values()))
        with one_thread_each(), ThreadPoolExecutor(min(4, os.process_cpu_count() or 1)) as threads:
            for each in examinations:
                each.judge(threads)
        tasks = max(each.unmeasured().to_numpy().sum() for each in examinations) // _FEWEST + 1
        executor = cache(lambda: stack.enter_context(executors.start(options, progress, 1e9, int(tasks))))
        for each in examinations if all else ():
            each.measure_all(executor, progress)
    tables = {each.place: each.kept.beside(each.samples) for each in examinations}
    found = suspecting.among(tables, [each.place for each in examinations if kept.is_metric(each.store)])
    for each in examinations:
        each.kept = replace(each.kept, suspects=found[each.place])
    try:
        if suspects is not None:
            examinations[0].write_list(Path(suspects), overwrite)
    finally:
        for each in examinations:
            each.save()
    return Audit([each.audit() for each in examinations])
