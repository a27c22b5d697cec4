"""The runner of every pass that changes a store. It locks, resumes, runs tasks, and publishes what they made."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from prep.cluster import executors
from prep.cluster.clients import ClusterOptions
from prep.cluster.executors import Executor, Task
from prep.cluster.progress import Progress
from prep.cluster.stopping import stoppable
from prep.errors import DamagedStore, PrepError, refuse
from prep.locations import Location
from prep.manifest.destination import Destination
from prep.manifest.diff import compare
from prep.manifest.record import Manifest
from prep.passes.assembly import Assembly
from prep.passes.receipts import Receipts
from prep.passes.results import Result
from prep.passes.workspace import Workspace
from prep.schema.layout import Layout
from prep.schema.manifest import Header
from prep.schema.store import Attributes, Unfinished
from prep.store import inventory
from prep.store.fence import Fenced
from prep.store.folder import Fingerprint
from prep.store.reader import finished
from prep.store.receipt import Receipt

J = TypeVar("J")


class Runner:
    """One change to the store at `place`, which stays whole until `publish` puts its successor in its place.

    Within `locked`, `attributes`, `before`, `listed` and `finished` are the store's attributes, manifest, inventory
    and receipts, or None if there is no store yet. The staging folder and the executor start only if they are needed.
    """

    def __init__(
        self, place: str, suffix: str, manifest: Location | None, overwrite: bool, cluster: ClusterOptions, quiet: bool
    ) -> None:
        self._start, self.place, self.overwrite = time.perf_counter(), place, overwrite
        self.cluster, self.progress = cluster, Progress(quiet)
        self.workspace, self.destination = Workspace(place, suffix), Destination(manifest, place, overwrite)
        self.attributes: Attributes | None = None
        self.before: Manifest | None = None
        self.listed: dict[str, Fingerprint] | None = None
        self.finished: Receipts | None = None
        self._begun, self._reused, self._lost = Unfinished(), list[Receipt](), list[str]()
        self._executor: Executor | None = None
        self._running = ExitStack()

    @contextmanager
    def locked(self, converting: bool = False) -> Iterator[None]:
        """Hold the store. Only `converting` can make one, or repair one with --overwrite."""
        workspace = self.workspace
        with stoppable():
            workspace.check_is_store() if converting else finished(self.place)
            with workspace.locked(), self._running:
                try:
                    self.attributes = workspace.attributes()
                    if self.attributes:
                        self.listed = inventory.read(workspace.store)
                        self.before = Manifest.in_store(workspace.store)
                except DamagedStore as error:
                    remedy = "repair the store" if self.attributes else "build it anew, without its derived fields"
                    if not converting:
                        raise
                    if not self.overwrite or not workspace.local:
                        raise PrepError(f"{error} Give --overwrite to {remedy}.") from None
                if self.attributes:
                    self.finished = Receipts(workspace.store, self.attributes)
                else:
                    workspace.check_replaceable(None)
                yield

    def whole_store(self) -> tuple[Attributes, Manifest, list[Receipt]]:
        """The finished store and the receipts of its conversion, which must be whole without raw data at hand."""
        assert self.attributes and self.before and self.listed and self.finished
        converted = self.finished.converted
        listed = [shard for shard, key in Receipt.among(self.listed) if not key]
        if listed != list(converted) or not all(map(self.finished.is_whole, converted.values())):
            raise DamagedStore(f"{self.place} is damaged: see `prep verify`. Repair it with `prep run --overwrite`.")
        return self.attributes, self.before, list(converted.values())

    def reassembled(self, header: Header, layout: Layout, receipts: list[Receipt]) -> Assembly:
        """The finished store's samples, under another header or with other derived fields."""
        assert self.attributes and self.before and self.before.table is not None
        table: pa.Table = self.before.table
        attempted = pc.is_valid(table["listing"])
        skipped = table.filter(pc.invert(attempted))
        skipped = skipped.select([name for name in ("id", "reason", "file", "status") if name in table.column_names])
        return Assembly(header, layout, self.attributes.build, receipts, table.filter(attempted), skipped, self.before)

    def resume(self, begun: Unfinished, reused: list[Receipt], lost: list[str]) -> None:
        """Say what to do with the shards of an interrupted run: which are `reused`, and what would be `lost`."""
        self._begun, self._reused, self._lost = begun, reused, [] if self.overwrite else lost

    def check_can_write(self) -> None:
        refuse(f"{self.place} has unfinished work", self._lost, "repeat the command that began that work to finish it")
        self.workspace.check_replaceable(self.listed)

    @cached_property
    def staging(self) -> Fenced:
        """The folder that tasks write to."""
        self.check_can_write()
        return self._running.enter_context(self.workspace.building(self._begun, self._reused))

    def executor(self, memory: float, tasks: int, gpu: bool = False) -> Executor:
        if not self._executor:
            staging, started = self.staging, executors.start(self.cluster, self.progress.say, memory, tasks, gpu)
            self._executor = self._running.enter_context(started)
            self._running.callback(staging.end)  # running tasks see this and stop, so that the cluster closes at once
            self._executor.check_visible([f"{staging.location}/{staging.mark}"])
        return self._executor

    def run(
        self, name: str, task: Task[J, object], jobs: dict[int, J], sizes: list[int], key: str = ""
    ) -> list[Receipt]:
        """Run a task for each shard of `jobs` on the `executor`, and give the receipts that they write."""
        assert self._executor
        self._executor.map(name, task, list(jobs.values()), sizes, self.progress.bar(name, sum(sizes)))
        return [Receipt.read(self.workspace.staging, shard, key) for shard in jobs]

    def is_current(self, assembly: Assembly) -> bool:
        """Whether the finished store is whole, and is what publishing would make it."""
        store, listed, old = self.workspace.store, self.listed, self.finished
        if not (old and listed and self.attributes and self.before == assembly.manifest):
            return False
        if set(self.attributes.layout.fields) != set(assembly.attributes.layout.fields):
            return False
        for new in (receipt for receipt in assembly.receipts if receipt.folder is not store):
            if not (same := old.like(new)) or same.files != new.files or same.ids() != new.ids():
                return False
            names = [*same.files, *[same.name] * bool(same.stored)]
            if not all(name in listed and store.matches(name, listed[name]) for name in names):
                return False
        small = (name for name in listed if name.endswith((".json", "/c.0")) or "_shape/" in name)
        sound = (inventory.matches(store, name, listed[name]) for name in small)
        return inventory.sizes_match(store.sizes(), listed) and all(sound)

    def publish(self, assembly: Assembly) -> bool:
        """Put the assembled store in place and write its manifest. Returns whether the store had to be replaced."""
        self.destination.check(self.before, assembly.manifest.summary)
        if replaced := not self.is_current(assembly):
            _ = self.staging
        self._running.close()
        if replaced:
            self.workspace.check_replaceable(self.listed)
            self.workspace.publish(assembly.receipts, assembly.files(), self.listed)
        elif self._lost:
            self.progress.say(f"{self.workspace.staging.location} keeps the unfinished work of another run.")
        else:
            self.workspace.discard_staging()
        writable = None if self.workspace.protected(self.listed) else self.workspace.store
        self.destination.write(assembly.manifest, writable)
        return replaced

    def result(self, after: Manifest, worked: int, unread: Sequence[tuple[str, str]] = ()) -> Result:
        sizes, difference = self.workspace.sizes(), compare(self.before, after) if self.before else None
        figures = worked, sum(sizes), len(sizes), time.perf_counter() - self._start
        return Result(self.place, self.destination.path, after, difference, *figures, unread)
