"""Bringing a store up to date with its raw data, converting only what has to be."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Callable, Collection

import pyarrow as pa
import pyarrow.compute as pc

from prep import kinds
from prep.checking.judgement import Judgement, has_geometry
from prep.errors import PrepError, TooManyRejected, refuse
from prep.manifest.record import Manifest
from prep.passes.assembly import Assembly, is_excluded
from prep.passes.convert import guards, resume
from prep.passes.convert.plan import Plan
from prep.passes.convert.task import ConvertJob, ConvertShard
from prep.passes.convert.unchanged import Unchanged
from prep.passes.derive import plan as derived
from prep.passes.receipts import Receipts
from prep.passes.runner import Runner
from prep.recipe import Item
from prep.schema import summary
from prep.schema.layout import Layout
from prep.schema.manifest import Header, total
from prep.schema.records import to_json
from prep.schema.store import Attributes, BuildKey, Unfinished
from prep.source.scratch import Scratch
from prep.store import memo
from prep.store.receipt import Receipt


def _settings_keys(header: Header, plan: Plan) -> list[str]:
    """Keys of the settings under which equal files give equal shards. The first is the one that this run records.

    The others are theirs in a store from before the recipe had `split_options`, or the options that are now unset.
    """
    options = header.options
    usual = options | {name: getattr(type(plan.recipe), name, None) for name in plan.recipe.split_options}
    given = {name: value for name, value in options.items() if value is not None or name == "max_side"}
    depth = plan.dataset.depth and plan.dataset.depth.to_record()  # as the recipe spells it, with 0 where it has no 0.0
    rest: list[object] = [depth, plan.dataset.tile, plan.dataset.largest]
    if plan.max_side:  # format 1 shrank fields by their names, so those of the user's own may be wrong in it
        own = (field for field in plan.layout.fields if field.kind and not kinds.has_usual_name(field))
        rest += [field.but(codec="zstd") for field in own]  # whatever the codec, which changes no value
    texts = (json.dumps(to_json((header.recipe, each, *rest)), sort_keys=True) for each in (usual, options, given))
    return [hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts]


def _check_rejected(manifest: Manifest, most: float) -> None:
    assert manifest.table is not None
    rejected, attempted = total(manifest.summary.rejected), len(manifest.table) - manifest.table["listing"].null_count
    reasons = "\n".join(summary.not_written(manifest.summary))
    if rejected > most * attempted:
        raise TooManyRejected(
            f"{rejected:,} of {attempted:,} samples are damaged, which is over --max-rejected {most:g}.\n{reasons}\n"
            f"Replace those files, or give --max-rejected {math.ceil(1000 * rejected / attempted) / 1000:g}. "
            "No store was replaced, and the next run reuses the work that is done."
        )
    if not manifest.summary.samples:
        raise (TooManyRejected if rejected else PrepError)(f"No sample could be written.\n{reasons}")


class Build:
    """One conversion, on a runner that holds the store's lock."""

    def __init__(self, runner: Runner, scratch: Scratch, reconvert: bool, max_rejected: float, check: bool) -> None:
        self._check, self.checked = check, dict[str, Judgement]()
        self._runner, self._scratch, self._reconvert, self._max_rejected = runner, scratch, reconvert, max_rejected
        store = runner.workspace.store
        self._begun = runner.workspace.staged()
        self._staged = Receipts(runner.workspace.staging) if self._begun else None
        self._unchanged = Unchanged(memo.read(store, memo.UNCHANGED) or (), scratch, runner.progress.say)
        scratch.index.recall(memo.read(store, memo.ARCHIVES))

    def _prepared(
        self, plan: Plan, header: Header, excluded: Collection[str] | None
    ) -> tuple[Header, list[str], Layout, resume.Work]:
        """Refuse what would lose work, and find out what is left to do. This writes nothing."""
        runner, before = self._runner, self._runner.before
        runner.destination.check_planned(item.id for item in plan.items)
        if before and not runner.overwrite:
            refuse(f"{runner.place} is finished", guards.plan_losses(before, header, plan))
        runner.destination.check(before, header, len(plan.items))
        settings, header = _settings_keys(header, plan), self._inherited(header, excluded)
        layout, work = self._resume(plan, settings)
        begun = Unfinished(BuildKey(settings[0], work.reconverting), layout, header.recipe, header.options)
        runner.resume(begun, work.staged, self._staged_losses(plan, header, settings))
        return header, settings, layout, work

    def pending(self, plan: Plan, header: Header, excluded: Collection[str] | None) -> tuple[list[Item], int, bool]:
        """The samples that `run` would convert, how many the store would have, and whether it would stay as it is."""
        runner, before = self._runner, self._runner.before
        header, _, _, work = self._prepared(plan, header, excluded)
        if items := [item for job in work.jobs for item in job.items.values()]:
            runner.check_can_write()
        now = plan.labels()
        if before and not items and not work.staged and Header.taking(before.summary) == header:
            old = runner.samples().filter(pc.is_in(runner.samples()["id"], value_set=now["id"].combine_chunks()))
            same = all(old[name].equals(now[name]) for name in ("id", "scene", "split"))
            if same and len(runner.samples()) == len(now) + len(plan.skips) and runner.looks_whole():
                return [], before.summary.samples, True
        return items, len(now.filter(pc.invert(is_excluded(now, header.excluded)))), False

    def run(self, plan: Plan, header: Header, excluded: Collection[str] | None = None) -> tuple[Manifest, int]:
        """Returns the store's manifest, and how many samples had to be converted.

        The store keeps its exclusions, unless `excluded` names all that it is to have.
        """
        runner, before, workspace = self._runner, self._runner.before, self._runner.workspace
        header, settings, layout, work = self._prepared(plan, header, excluded)
        new = self._watched(plan, header, layout, work) if work.staged or work.jobs else []

        labels = plan.labels()
        if runner.is_frozen() and "time" not in runner.samples().column_names:
            labels = labels.drop_columns("time")  # times alone are no reason to refuse a store that cannot be replaced
        layout, receipts = derived.updated(runner, header, layout, [*work.kept, *new])
        known = runner.attributes and runner.attributes.build.settings in settings
        key = runner.attributes.build if runner.attributes and known else BuildKey(settings[0])
        assembly = Assembly(header, layout, key, receipts, labels, plan.skipped(), before)
        _check_rejected(assembly.manifest, self._max_rejected)
        losses = guards.result_losses(before, assembly.manifest) if before and not runner.overwrite else ()
        if not runner.publish(assembly, losses) and runner.finished:
            # These shards came out as the store has them, so the next run can leave them be.
            items = {item.id: item for item in plan.items} if new else {}
            for old in (runner.finished.converted[receipt.shard] for receipt in new):
                self._unchanged.confirm(old, {row: items[id] for row, id in old.ids().items()})
        if not workspace.protected(runner.listed):
            memo.write(workspace.store, memo.ARCHIVES, self._scratch.index.to_plain())
            memo.write(workspace.store, memo.UNCHANGED, sorted(self._unchanged.confirmed))
        return assembly.manifest, sum(len(job.items) for job in work.jobs)

    def _inherited(self, header: Header, excluded: Collection[str] | None) -> Header:
        """The header with the exclusions and the derived fields that the store has been given."""
        old = self._runner.attributes
        derivations = old.derived if old and old.recipe.name == header.recipe.name else {}
        if old:  # an option that is newer than the store, and unset, is no reason to replace it
            header = header.but(options={n: v for n, v in header.options.items() if v is not None or n in old.options})
        kept = {key: each for key, each in derivations.items() if not guards.is_displaced(each, header)}
        return self._runner.with_exclusions(header, excluded).with_derived(kept)

    def _staged_losses(self, plan: Plan, header: Header, settings: list[str]) -> list[str]:
        """What this run would take from the shards of an interrupted one."""
        made, staged = self._begun, self._staged
        if not (made and staged and (tables := [r.table for r in staged.converted.values() if staged.is_whole(r)])):
            return []
        same = made.build.settings in settings
        if same and self._reconvert and made.build.reconvert:
            # Whatever made the user ask for it may have changed again, so resuming could keep old pixels.
            return ["begin its --reconvert again (leave out --reconvert, and the run resumes it)"]
        if not same and made.options is None:  # release 0.1.0 recorded only the key
            return ["convert with other options, or another version of the recipe"]
        samples = pa.concat_tables(table.select(["id", "roles", "status"]) for table in tables)
        return list(guards.losses(made.recipe or header.recipe, made.options or {}, samples, header, plan))

    def _resume(self, plan: Plan, settings: list[str]) -> tuple[Layout, resume.Work]:
        runner, kept = self._runner, None

        def usable(receipts: Receipts | None, made: Attributes | Unfinished | None) -> Receipts | None:
            nonlocal kept
            if not (receipts and made and (old := made.layout) and made.build.settings in settings):
                return None
            # A store that began with a handful of samples would otherwise grow into a million files.
            outgrown = plan.layout.rows > 8 * old.rows and len(plan.items) > 64 * old.rows
            # A store keeps its shards' length and its codecs, as neither is a reason to convert it again.
            layout = kept or dataclasses.replace(plan.layout, rows=old.rows).compressed_like(old)
            if outgrown or layout.rows != old.rows or not resume.same_types(receipts, old, layout):
                return None
            kept = layout
            return receipts

        finished, staged = usable(runner.finished, runner.attributes), usable(self._staged, self._begun)
        reconverting = self._reconvert or bool(staged and self._begun and self._begun.build.reconvert)
        # Moving samples to other splits takes --overwrite too, and is no reason to try the rejected ones again.
        retry = runner.overwrite and not (runner.before and guards.moved(runner.before, plan))

        def reusable(among: Receipts, receipt: Receipt, members: resume.Members) -> bool:
            if (reconverting and among is finished) or (retry and resume.has_rejected(receipt)):
                return False
            return self._unchanged(receipt, members) and among.is_whole(receipt, runner.overwrite)

        layout = kept or plan.layout
        work = resume.assign(plan.items, layout.rows, finished, None if self._reconvert else staged, reusable)
        work.reconverting = reconverting
        return layout, work

    def _watched(self, plan: Plan, header: Header, layout: Layout, work: resume.Work) -> list[Receipt]:
        """The receipts of the shards that the finished store lacks, once they are converted and checked."""
        if not (self._check and has_geometry(layout.fields)):
            return [*work.staged, *self._convert(plan, layout, work.jobs, lambda receipt: None)]
        from prep.passes.convert.watch import Watch

        watch = Watch(plan, header, layout, work)
        watch.look()
        new = [*work.staged, *self._convert(plan, layout, watch.jobs, watch.add)]
        self.checked = watch.checked
        return new

    def _convert(
        self, plan: Plan, layout: Layout, jobs: list[ConvertJob], watch: Callable[[Receipt], object]
    ) -> list[Receipt]:
        if not jobs:
            return []
        runner = self._runner
        runner.check_can_write()
        self._scratch.make(file for job in jobs for item in job.items.values() for file in item.files.values() if file)
        self._scratch.index.settle(0.2)
        executor = runner.executor(plan.recipe.memory, len(jobs), may_fork=plan.recipe.is_built_in())
        firsts = (next(iter(job.items.values())) for job in jobs[:: -(-len(jobs) // 50)])
        executor.check_visible(sorted({file.path for item in firsts for file in item.present().values()}))
        with executor.sending(type(plan.recipe)):
            task, sizes = ConvertShard(plan.converter(layout), runner.staging), [len(job.items) for job in jobs]
            by_shard = {job.shard: job for job in jobs}
            return runner.run((plan.recipe.name, "convert"), task, by_shard, sizes, watch=watch)
