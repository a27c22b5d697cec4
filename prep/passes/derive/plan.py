"""Bringing a store's derived fields in step with the rest, after a conversion or for a pass."""

from dataclasses import dataclass, field
from functools import cached_property

import cloudpickle
import pyarrow as pa
import pyarrow.compute as pc

from prep.passes.assembly import curve_of, is_excluded
from prep.passes.derive import apply
from prep.passes.derive.contract import Pass
from prep.passes.derive.task import DeriveJob, DeriveShard
from prep.passes.receipts import Receipts, by_shard, joined, with_inputs
from prep.passes.runner import Runner
from prep.schema.layout import Layout
from prep.schema.manifest import Header
from prep.schema.records import Derivation
from prep.store.receipt import Receipt
from prep.store.tables import column, stacked
from prep.usercode import Failures


@dataclass
class Running:
    """The pass that is at hand to compute one derivation, and the shards that an interrupted run of it has left."""

    key: str
    instance: Pass
    code: object
    gpu: bool
    staged: dict[int, Receipt] = field(default_factory=dict)
    worked: int = 0


def _entries(table: pa.Table) -> set[tuple[int, str, int]]:
    return set(zip(*(table[name].to_pylist() for name in ("row", "id", "inputs")), strict=True))


def updated(
    runner: Runner, header: Header, layout: Layout, converted: list[Receipt], running: Running | None = None
) -> tuple[Layout, list[Receipt]]:
    """The layout and all receipts of a store that has these `converted` shards, and no stale value.

    Only the `running` pass computes. Of the others, the values that still hold are carried over.
    """
    tables, receipts = by_shard(converted), list(converted)
    for derivation in header.derivations():
        assert runner.finished and runner.attributes
        layout = layout.with_fields([*layout.fields, *derivation.writes])
        its = running if running and running.key == derivation.key else None
        update = _Update(runner, runner.finished, runner.attributes.layout, header, layout, derivation, its)
        for receipt in (receipt for receipt in update.receipts(tables) if len(receipt.table)):
            tables[receipt.shard] = joined(tables[receipt.shard], receipt)
            receipts.append(receipt)
    return layout, receipts


@dataclass
class _Update:
    runner: Runner
    finished: Receipts
    old_layout: Layout
    header: Header
    layout: Layout
    derivation: Derivation
    running: Running | None

    def receipts(self, tables: dict[int, pa.Table]) -> list[Receipt]:
        """The derivation's receipts, for shards with these tables."""
        done, jobs, sizes = list[Receipt](), dict[int, DeriveJob](), list[int]()
        for shard, table in tables.items():
            samples = with_inputs(table, self.derivation, self.header)
            current, old = _entries(samples), self._whole(shard)
            if old and _entries(old.table) == current:
                done.append(old)
                continue
            ids = samples["id"].to_pylist()
            places = pa.array(map(self._places.get, zip(ids, samples["inputs"].to_pylist(), strict=True)), pa.int64())
            left_out = pa.array([not self.running or id in self._excluded for id in ids], pa.bool_())
            if not (needed := _entries(samples.filter(pc.or_(pc.is_valid(places), pc.invert(left_out))))):
                continue
            candidates = filter(None, [old, self.running.staged.get(shard) if self.running else None])
            if fitting := next((each for each in candidates if needed <= _entries(each.table) <= current), None):
                done.append(fitting)
                continue
            names = ["id", "row", "inputs", *(name for name in samples.column_names if name.endswith("_shape"))]
            samples = samples.select(names).append_column("excluded", left_out)
            jobs[shard] = DeriveJob(shard, samples, self._earlier.take(places))
            sizes.append(len(needed) - (len(places) - places.null_count if self.running else 0))
        return done + (self._run(jobs, sizes) if jobs else [])

    def _whole(self, shard: int) -> Receipt | None:
        """The finished store's receipt of this shard, if its files can be kept as they are."""
        old, grids = self.finished.derived[self.derivation.key].get(shard), self.old_layout.grids
        if not old or any(grids.get(field.name) != self.layout.grids[field.name] for field in self.derivation.writes):
            return None
        return old if self.finished.is_whole(old, self.runner.overwrite) else None

    @cached_property
    def _earlier(self) -> pa.Table:
        """The finished store's columns, with their rows in that store."""
        receipts = self.finished.derived[self.derivation.key].values()
        same = {receipt.shard: receipt.table for receipt in receipts if receipt.notes.derivation == self.derivation}
        return stacked(same, self.old_layout.rows).combine_chunks()

    @cached_property
    def _places(self) -> dict[tuple[str, int], int]:
        ids, inputs = (column(self._earlier, name).to_pylist() for name in ("id", "inputs"))
        return {entry: place for place, entry in enumerate(zip(ids, inputs, strict=True))}

    @cached_property
    def _excluded(self) -> set[str]:
        table = self.runner.samples()
        return set(table["id"].filter(is_excluded(table, self.header.excluded)).to_pylist())

    def _run(self, jobs: dict[int, DeriveJob], sizes: list[int]) -> list[Receipt]:
        runner, running, derivation, store = self.runner, self.running, self.derivation, self.finished.folder
        applier, gpu = None, bool(running and running.gpu)
        memory, may_fork = (running.instance.memory, running.instance._may_fork()) if running else (1e9, False)
        executor, folder = runner.executor(memory, len(jobs), gpu, may_fork and not gpu), runner.staging
        executor.check_visible([store.location])
        if running:
            running.worked = sum(sizes)
            with executor.sending(running.code):
                pickled = None if executor.in_process else cloudpickle.dumps(running.instance)
            source = folder.write(apply.PICKLE, pickled).digest if pickled else running.instance
            failures = Failures(f"The pass for `{running.key}`", running.code, may_reject=False)
            applier = apply.Applier(source, folder, derivation, self.layout, failures, gpu)
        task = DeriveShard(store, self.old_layout, folder, self.layout, derivation, curve_of(self.header), applier)
        name = self.header.recipe.name, f"{'derive' if running else 'keep'}-{derivation.key}"
        try:
            return runner.run(name, task, jobs, sizes, derivation.key)
        finally:
            if running:
                executor.tidy_up(apply.release)
