"""`prep verify`: every byte of some stores against its checksum, on the cluster, and their splits against leaks."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from prep import registry
from prep.cluster import executors
from prep.cluster.clients import Cluster, ClusterOptions
from prep.cluster.executors import Executor
from prep.cluster.progress import Meter, Progress, Report
from prep.cluster.stopping import stoppable
from prep.cluster.tasks import Workload
from prep.errors import DamagedStore, PrepError
from prep.locations import Location
from prep.manifest import changes, destination
from prep.manifest import verify as checks
from prep.manifest.diff import compare
from prep.manifest.record import Manifest
from prep.manifest.verify import Problem
from prep.passes.receipts import Receipts, by_shard
from prep.passes.results import Verdict
from prep.schema.layout import Grid
from prep.store import foreign, inventory, memo, metadata
from prep.store.folder import Fingerprint, Folder
from prep.store.reader import finished
from prep.store.receipt import Receipt
from prep.store.shards import ArrayReader, digest
from prep.store.tables import with_status

_TASK_BYTES, _TASK_FILES = 128e6, 200


class _Expected(NamedTuple):
    """One sample's part of one shard file, by the store's index and its manifest."""

    id: str
    row: int
    shape: list[int]
    digest: int


def _expected_in(index: metadata.Index, digests: dict[str, int], grid: Grid, shard: int) -> list[_Expected]:
    rows = range(shard * grid.rows, min((shard + 1) * grid.rows, len(index.ok)))
    shapes = index.shapes[grid.field.name]
    return [
        _Expected(index.ids[row], row, shapes[row].tolist(), digests.get(index.ids[row], 0))
        for row in rows
        if index.ok[row] and shapes[row].any()
    ]


def _check_files(job: tuple[Folder, dict[str, Fingerprint]], _: Report) -> dict[str, str]:
    """What is wrong with each file that is not as it was written."""
    folder, files = job
    faults = {}
    for name, expected in files.items():
        if inventory.matches(folder, name, expected):
            continue
        if not folder.exists(name):
            faults[name] = f"{name} is missing"
        elif (size := folder.size(name)) == expected.size:
            faults[name] = f"{name} has changed"
        else:
            faults[name] = f"{name} has {size} bytes, not {expected.size}"
    return faults


def _samples_hit(job: tuple[Folder, Grid, list[_Expected]], _: Report) -> list[str]:
    """Those of a damaged shard's samples that no longer read as the manifest has them."""
    folder, grid, expected = job
    reader, hit = ArrayReader(folder, grid), []
    for sample in expected:
        try:
            if digest(reader.whole(sample.row, sample.shape)) != sample.digest:
                hit.append(sample.id)
        except DamagedStore:
            hit.append(sample.id)
    return hit


def _batches(files: dict[str, Fingerprint]) -> Iterator[dict[str, Fingerprint]]:
    batch, size = {}, 0
    for name, expected in files.items():
        batch[name], size = expected, size + expected.size
        if size > _TASK_BYTES or len(batch) == _TASK_FILES:
            yield batch
            batch, size = {}, 0
    yield batch


class _Inspection:
    """One store. A damaged record ends the checks that need it, and no others."""

    def __init__(self, place: str, manifest_path: Location | None) -> None:
        self.place, self.problems = place, list[Problem]()
        self.manifest: Manifest | None = None
        self.files: dict[str, Fingerprint] = {}
        self._index: metadata.Index | None = None
        self.folder = Folder.at(place)
        with self._noting():
            self.folder, attributes = finished(place)
            self._layout = attributes.layout
            self._index = metadata.read_index(self.folder, attributes, {})
        with self._noting():
            self.files = inventory.read(self.folder)
        with self._noting():
            self.manifest = Manifest.in_store(self.folder)
        for name in memo.NAMES:
            with self._noting():
                memo.checked(self.folder, name)
        if self.manifest and self._index:
            tables = list(by_shard(Receipts(self.folder, attributes).all()).values())
            self.problems += (p for p in checks.against_manifest(self._index, tables, self.manifest) if p.ids)
            # zarr-python would read a stray shard as data.
            arrays = {name.partition("/")[0] for name in self.files} - {metadata.RECORDS}
            strays = sorted(name for name in self.folder.sizes().keys() - self.files if foreign.looks_ours(name))
            self.problems += (
                Problem(f"{n} was not written by prep", []) for n in strays if n.partition("/")[0] in arrays
            )
        path = manifest_path or destination.locate(None, place)
        wanted = manifest_path or os.path.isfile(path)
        if self.manifest and wanted and (found := compare(Manifest.load(path), self.manifest)):
            head = f"differs from {path} (if that is another store's manifest, give --manifest):"
            self.problems.append(Problem("\n    ".join([head, *changes.lines(found)]), found.ids()))

    @contextlib.contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except DamagedStore as error:
            self.problems.append(Problem(str(error), []))

    def check_bytes(self, executor: Executor, progress: Progress) -> None:
        batches = list(_batches(self.files))
        sizes = [sum(expected.size for expected in batch.values()) // 10**6 for batch in batches]
        with progress.meter(os.path.basename(self.place), sum(sizes), "MB") as meter:
            found = executor.map(
                Workload("verify", _check_files, [(self.folder, each) for each in batches], sizes, meter)
            )
        faults = {name: fault for some in found for name, fault in some.items()}
        jobs = dict(self._damaged_shards(faults))
        unseen = Meter(progress, meter.label, 0)
        hit = executor.map(Workload("verify-samples", _samples_hit, list(jobs.values()), [0] * len(jobs), unseen))
        ids = dict(zip(jobs, hit, strict=True))
        self.problems += (Problem(fault, ids.get(name, [])) for name, fault in faults.items())

    def _damaged_shards(self, faults: dict[str, str]) -> Iterator[tuple[str, tuple[Folder, Grid, list[_Expected]]]]:
        if not faults or not self._index or not self.manifest:
            return
        index, held = self._index, with_status(self.manifest.table, "ok")
        for field in index.shapes:
            grid = self._layout.grids[field]
            shards = {grid.file(shard): shard for shard, _ in Receipt.among(self.files)}
            if damaged := faults.keys() & shards.keys():
                digests = dict(zip(held["id"].to_pylist(), held[f"{field}_digest"].to_pylist(), strict=True))
                for name in damaged:
                    yield name, (self.folder, grid, _expected_in(index, digests, grid, shards[name]))


def verify(
    *stores: Location,
    manifest: Location | None = None,
    workers: int | None = None,
    scheduler: Location | None = None,
    slurm: Location | None = None,
    dashboard: str | None = None,
    quiet: bool = False,
) -> Verdict:
    """Check every byte of some stores, and look for leaks between their splits, as `prep verify` does.

    What it finds raises nothing: look at the result's `ok`.
    """
    options, progress = ClusterOptions(workers, scheduler, slurm, dashboard), Progress.new(quiet)
    places = list(dict.fromkeys(map(registry.store_of, stores)))
    if not places or (manifest and len(places) > 1):
        raise PrepError("Give one store or more, and with --manifest exactly one.")
    return verdict_on(places, manifest, options, progress)


def leaks(manifests: Mapping[str, Manifest]) -> list[Problem]:
    """The leaks between the splits of some stores."""
    recipes = {manifest.summary.recipe.name for manifest in manifests.values()}
    places_of = {name: registry.find(name).places for name in recipes.intersection(registry.built_in())}
    return list(checks.leaks(manifests, places_of)) if manifests else []


def verdict_on(
    places: list[str], manifest: Location | None, cluster: ClusterOptions | Cluster, progress: Progress
) -> Verdict:
    with stoppable():
        inspections = [_Inspection(place, manifest) for place in places]
        tasks = max(len(list(_batches(each.files))) for each in inspections)
        with executors.start(cluster, progress, 1e9, tasks) as executor:
            executor.check_visible([each.folder.location for each in inspections])
            for each in inspections:
                each.check_bytes(executor, progress)
    return Verdict(
        {each.place: each.problems for each in inspections},
        leaks({each.place: each.manifest for each in inspections if each.manifest}),
        {each.place: sum(expected.size for expected in each.files.values()) for each in inspections},
    )
