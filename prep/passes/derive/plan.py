"""Bringing a store's derived fields in step with the rest, after a conversion or for a pass."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import cloudpickle
import pyarrow as pa
import pyarrow.compute as pc

from prep.passes.assembly import curve_of, is_excluded
from prep.passes.derive import task
from prep.passes.derive.contract import Pass
from prep.passes.receipts import by_shard, joined, with_inputs
from prep.passes.runner import Runner
from prep.schema.layout import Layout
from prep.schema.manifest import Header
from prep.schema.records import Derivation
from prep.store.metadata import RECORDS
from prep.store.receipt import Receipt

_PASS = f"{RECORDS}/pass.pickle"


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
) -> tuple[Header, Layout, list[Receipt]]:
    """The header, the layout and all receipts of a store that has these `converted` shards and no stale value.

    Only the `running` pass computes. Of the others, the values that still hold are carried over, and one that has none
    left leaves the header.
    """
    tables, receipts, held = by_shard(converted), list(converted), {}
    own = [each for each in layout.fields if each.name not in header.derived_fields]
    for derivation in header.derivations():
        with_it = layout.with_fields([*own, *derivation.writes])
        is_running = running and running.key == derivation.key
        found = _Update(runner, header, with_it, derivation, running if is_running else None).receipts(tables)
        if found := [receipt for receipt in found if len(receipt.table)]:
            tables |= {receipt.shard: joined(tables[receipt.shard], receipt) for receipt in found}
            own, held[derivation.key] = list(with_it.fields), derivation
            receipts += found
    return header.with_derived(held), layout.with_fields(own), receipts


@dataclass
class _Update:
    runner: Runner
    header: Header
    layout: Layout
    derivation: Derivation
    running: Running | None

    def receipts(self, tables: dict[int, pa.Table]) -> list[Receipt]:
        """The derivation's receipts, for shards with these tables."""
        runner, key = self.runner, self.derivation.key
        assert runner.finished and runner.attributes
        finished, old_layout = runner.finished, runner.attributes.layout
        same_grids = all(old_layout.grids.get(f.name) == self.layout.grids[f.name] for f in self.derivation.writes)
        earlier, excluded = cache(lambda: self._earlier(old_layout)), cache(self._excluded)
        done, jobs, sizes = list[Receipt](), dict[int, task.DeriveJob](), list[int]()
        for shard, table in tables.items():
            samples = with_inputs(table, self.derivation, self.header.depth)
            current, old = _entries(samples), finished.derived[key].get(shard) if same_grids else None
            if old and not (finished.sizes_match(old) and (not runner.overwrite or finished.checksums_match(old))):
                old = None
            if old and _entries(old.table) == current:
                done.append(old)
                continue
            old_table, positions = earlier()
            ids = samples["id"].to_pylist()
            places = [positions.get(entry) for entry in zip(ids, samples["inputs"].to_pylist(), strict=True)]
            left_out = [id in excluded() for id in ids]
            wanted = [
                place is not None or bool(self.running and not out) for place, out in zip(places, left_out, strict=True)
            ]
            if not (needed := _entries(samples.filter(pa.array(wanted, pa.bool_())))):
                continue
            candidates = filter(None, [old, self.running.staged.get(shard) if self.running else None])
            if whole := next((each for each in candidates if needed <= _entries(each.table) <= current), None):
                done.append(whole)
                continue
            names = ["id", "row", "inputs", *(name for name in samples.column_names if name.endswith("_shape"))]
            samples = samples.select(names).append_column("excluded", pa.array(left_out))
            jobs[shard] = task.DeriveJob(shard, samples, old_table.take(pa.array(places, pa.int64())))
            sizes.append(len(needed) - sum(place is not None for place in places) if self.running else len(needed))
        return done + (self._run(jobs, sizes, old_layout) if jobs else [])

    def _earlier(self, layout: Layout) -> tuple[pa.Table, dict[tuple[str, int], int]]:
        """The finished store's columns, with their rows in the store, and each one's position by id and inputs."""
        assert self.runner.finished
        tables = [
            r.table.drop_columns("row").append_column("row", pc.add(r.table["row"], r.shard * layout.rows))
            for r in self.runner.finished.derived[self.derivation.key].values()
            if r.notes.derivation == self.derivation
        ]
        if not tables:
            return pa.table({"row": pa.array([], pa.int64())}), {}
        table = pa.concat_tables(tables, promote_options="default").combine_chunks()
        return table, {
            entry: at for at, entry in enumerate(zip(table["id"].to_pylist(), table["inputs"].to_pylist(), strict=True))
        }

    def _excluded(self) -> set[str]:
        if not (self.running and self.runner.before and (table := self.runner.before.table) is not None):
            return set()
        return set(table["id"].filter(is_excluded(table, self.header.excluded)).to_pylist())

    def _run(self, jobs: dict[int, task.DeriveJob], sizes: list[int], old_layout: Layout) -> list[Receipt]:
        runner, running, key = self.runner, self.running, self.derivation.key
        gpu = bool(running and running.gpu)
        executor = runner.executor(running.instance.memory if running else 1e9, len(jobs), gpu)
        executor.check_visible([runner.workspace.store.location])
        load: Callable[[], Pass] | None = None
        if running:
            running.worked, load = sum(sizes), lambda: running.instance
            if not executor.in_process:
                with executor.sending(running.code):
                    load = partial(
                        task.load,
                        runner.staging,
                        _PASS,
                        runner.staging.write(_PASS, cloudpickle.dumps(running.instance)).digest,
                    )
        job = task.DeriveShard(
            runner.workspace.store,
            old_layout,
            runner.staging,
            self.layout,
            self.derivation,
            curve_of(self.header),
            load,
            gpu,
        )
        name = f"{self.header.recipe.name}-{self.derivation.name if running else 'keep-' + key}"
        try:
            return runner.run(name, job, jobs, sizes, key, gpu)
        finally:
            # A cluster of our own ends anyway, and its workers may be too busy to answer.
            if running and (executor.in_process or runner.cluster.scheduler):
                executor.each_worker(task.release)
