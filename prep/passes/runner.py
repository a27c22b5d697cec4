"""The runner of every pass that changes a store. It locks, resumes, runs tasks, and publishes what they made."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc

from prep.cluster import executors
from prep.cluster.clients import Cluster, ClusterOptions
from prep.cluster.executors import Executor
from prep.cluster.progress import Progress
from prep.cluster.stopping import raise_swallowed_stop, stoppable
from prep.cluster.tasks import Task, Workload
from prep.errors import DamagedStore, PrepError, refuse
from prep.locations import Location
from prep.manifest.destination import Destination
from prep.manifest.diff import compare
from prep.manifest.lock import Lock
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
from prep.store.tables import column, with_status


@dataclass(frozen=True)
class Terms:
    """Where a pass runs and reports, and what it may replace. A `locked` manifest is held to, and never written."""

    cluster: ClusterOptions | Cluster
    progress: Progress
    manifest: Location | None = None
    overwrite: bool = False
    locked: bool = False

    @property
    def options(self) -> ClusterOptions:
        return self.cluster.options if isinstance(self.cluster, Cluster) else self.cluster


class Runner:
    """One change to the store at `place`, which stays whole until `publish` puts its successor in its place.

    Within `locked`, `attributes`, `before`, `listed` and `finished` are the store's attributes, manifest, inventory
    and receipts, or None if there is no store yet. The staging folder and the executor start only if they are needed.
    """

    def __init__(self, place: str, suffix: str, terms: Terms) -> None:
        self._start, self.place, self.overwrite = time.perf_counter(), place, terms.overwrite
        self._terms, self.progress = terms, terms.progress
        self._destination = partial(Lock if terms.locked else Destination, terms.manifest, place, terms.overwrite)
        self.workspace, self.destination, self.recovered = Workspace(place, suffix), self._destination(), False
        self.attributes: Attributes | None = None
        self.before: Manifest | None = None
        self.listed: dict[str, Fingerprint] | None = None
        self.finished: Receipts | None = None
        self._begun, self._reused, self._lost = Unfinished(), list[Receipt](), list[str]()
        self._executor: Executor | None = None
        self._running, self._replaced = ExitStack(), False

    @contextmanager
    def locked(self, converting: bool = False) -> Iterator[None]:
        """Hold the store. Only `converting` can make one, or repair one with --overwrite."""
        workspace = self.workspace
        with stoppable():
            workspace.check_is_store() if converting else finished(self.place)
            with workspace.locked() as self.recovered, self._running:
                if self.recovered:  # only now is the store back that knows its manifest
                    self.destination = self._destination()
                self.load(converting)
                yield

    def load(self, converting: bool) -> None:
        """Read the state of the store. Outside of `locked`, that is only good for a dry run."""
        workspace = self.workspace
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

    def whole_store(self, redone: str | None = None) -> tuple[Attributes, Header, list[Receipt]]:
        """The finished store's attributes, header and converted shards. Only the `redone` field may be damaged."""
        assert self.attributes and self.before and self.listed and self.finished
        exempt = self.attributes.derived_fields.get(redone or "")
        whole = {(receipt.shard, receipt.key) for receipt in self.finished.all() if self.finished.is_whole(receipt)}
        if any(key != exempt for _, key in {*Receipt.among(self.listed)} - whole):
            raise DamagedStore(f"{self.place} is damaged: see `prep verify`. Repair it with `prep run --overwrite`.")
        header = self.with_exclusions(Header.taking(self.before.summary))
        return self.attributes, header, list(self.finished.converted.values())

    def with_exclusions(self, header: Header, listed: Collection[str] | None = None) -> Header:
        """The header with the names that the store excludes, and those that its manifest file does, as after a pull.

        If names are `listed`, those are all. The list may not take back what the manifest file still excludes.
        """
        same = self.before and self.before.summary.recipe.name == header.recipe.name
        own = self.before.summary.excluded if self.before and same else ()
        recorded = self.destination.exclusions(header)
        if listed is None:
            return header.but(excluded=tuple(sorted({*own, *recorded})))
        back = sorted({*(recorded if self.destination.path.exists() else own)} - {*listed})
        if back and not (self.overwrite or self._terms.locked):
            loss = f"take back {len(back):,} excluded name(s) that its `exclude` list lacks, such as {back[0]}"
            refuse(f"{self.place} leaves samples out", [loss], "add them to the list")
        return header.but(excluded=tuple(sorted(listed)))

    def samples(self) -> pa.Table:
        """The table of the finished store's manifest."""
        assert self.before
        return self.before.table

    def reassembled(self, header: Header, layout: Layout, receipts: list[Receipt]) -> Assembly:
        """The finished store's samples, under another header or with other derived fields."""
        assert self.attributes
        attempted = pc.is_valid((table := self.samples())["listing"])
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

    def executor(self, memory: float, tasks: int, gpu: bool = False, may_fork: bool = False) -> Executor:
        if not self._executor:
            staging = self.staging
            started = executors.start(self._terms.cluster, self.progress, memory, tasks, gpu, may_fork)
            self._executor = self._running.enter_context(started)
            self._running.callback(staging.end)  # running tasks see this and stop, so that the cluster closes at once
            self._executor.check_visible([f"{staging.location}/{staging.mark}"])
        return self._executor

    def run[J](
        self,
        name: tuple[str, str],
        task: Task[J, object],
        jobs: dict[int, J],
        sizes: list[int],
        key: str = "",
        watch: Callable[[Receipt], object] = lambda receipt: None,
    ) -> list[Receipt]:
        """Run a task for each shard of `jobs` on the `executor`, and give the receipts that they write.

        `name` is that of the recipe and that of the step. `watch` sees each receipt as it comes, and may end the run.
        """
        assert self._executor
        label, shards, receipts = f"{self.progress.store or name[0]}-{name[1]}", list(jobs), dict[int, Receipt]()
        for earlier in (each for each in self._reused if each.key == key and each.shard in jobs):
            self.staging.remove(earlier.name)  # or its task would count as done

        def take(position: int) -> None:
            receipts[position] = receipt = Receipt.read(self.workspace.staging, shards[position], key)
            if not key:
                meter.rejected.update(column(with_status(receipt.table, "rejected"), "reason").to_pylist())
            watch(receipt)
            raise_swallowed_stop()

        with self.progress.meter(label, sum(sizes)) as meter:
            self._executor.perform(Workload(label, task, list(jobs.values()), sizes, meter, take))
        return [receipts[position] for position in range(len(shards))]

    def is_frozen(self) -> bool:
        return self.workspace.is_frozen(self.listed)

    def is_current(self, assembly: Assembly) -> bool:
        """Whether the finished store is whole, and is what publishing would make it."""
        store, listed, old = self.workspace.store, self.listed, self.finished
        if not (old and listed and self.attributes and self.before == assembly.manifest):
            return False
        if self.attributes.build != assembly.attributes.build:
            return False
        # Fields that have only gained their kinds are no reason to refuse a store that cannot be replaced.
        if {*self.attributes.layout.fields} != {*assembly.attributes.layout.fields} and not self.is_frozen():
            return False
        for new in (receipt for receipt in assembly.receipts if receipt.folder is not store):
            if not (same := old.like(new)) or not same.holds_the_same(new):
                return False
            names = [*same.files, *[same.name] * bool(same.stored)]
            if not all(name in listed and store.matches(name, listed[name]) for name in names):
                return False
        return self.looks_whole()

    def looks_whole(self) -> bool:
        """Whether the finished store has all of its files at their sizes, and its small ones as they were written."""
        store, listed = self.workspace.store, self.listed or {}
        small = (name for name in listed if name.endswith((".json", "/c.0")) or "_shape/" in name)
        sound = (inventory.matches(store, name, listed[name]) for name in small)
        return inventory.sizes_match(store.sizes(), listed) and all(sound)

    def publish(self, assembly: Assembly, losses: Iterable[str] = ()) -> bool:
        """Put the assembled store in place and write its manifest, unless that has `losses`.

        Returns whether the store had to be replaced.
        """
        self.destination.check_result(self.before, assembly.manifest)
        refuse(f"{self.place} is finished", losses)
        self._replaced = replaced = not self.is_current(assembly)
        if replaced:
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
        return Result(self.place, self.destination.path, after, difference, *figures, unread, replaced=self._replaced)
