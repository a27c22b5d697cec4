"""Bringing a store up to date with its raw data, converting only what has to be."""

import dataclasses
import functools
import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from prep import registry, usercode
from prep.cluster import clients as cluster
from prep.cluster import pool
from prep.cluster.progress import Progress
from prep.errors import DamagedStore, PrepError, TooManyRejected
from prep.manifest.destination import Destination
from prep.manifest.record import Manifest
from prep.passes.assembly import Assembly
from prep.passes.convert import guards, resume
from prep.passes.convert.plan import Plan
from prep.passes.convert.sample import Converter
from prep.passes.convert.task import ConvertShard, EarlierMasks, Job
from prep.passes.convert.unchanged import Unchanged
from prep.passes.workspace import Workspace
from prep.schema import summary
from prep.schema.layout import Layout
from prep.source.scratch import Scratch
from prep.store import inventory, memo
from prep.store.fence import Fenced
from prep.store.folder import Fingerprint
from prep.store.receipt import Receipt


def _settings_keys(header: Mapping[str, Any], plan: Plan) -> list[str]:
    """Shards made under equal settings from equal files are equal. The first key names this run's settings.

    The others are theirs in a store from before the recipe had `split_options`, or the options that are now unset.
    """
    options = header["options"]
    usual = options | {name: getattr(type(plan.recipe), name, None) for name in plan.recipe.split_options}
    given = {name: value for name, value in options.items() if value is not None or name == "max_side"}
    rest = header["depth"], plan.dataset.tile, plan.dataset.largest
    texts = (json.dumps((header["recipe"], each, *rest), sort_keys=True) for each in (usual, options, given))
    return [hashlib.sha256(text.encode()).hexdigest()[:16] for text in texts]


def _check_rejected(manifest: Manifest, most: float) -> None:
    assert manifest.table is not None
    rejected = sum(entry["count"] for entry in manifest.summary["rejected"].values())
    attempted = len(manifest.table) - manifest.table["listing"].null_count
    reasons = "\n".join(summary.not_written(manifest.summary))
    if rejected > most * attempted:
        raise TooManyRejected(
            f"{rejected:,} of {attempted:,} samples are damaged, which is over --max-rejected {most:g}.\n{reasons}\n"
            f"Replace those files, or give --max-rejected {math.ceil(1000 * rejected / attempted) / 1000:g}. "
            "No store was replaced, and the next run reuses the work that is done."
        )
    if not manifest.summary["samples"]:
        raise (TooManyRejected if rejected else PrepError)(f"No sample could be written.\n{reasons}")


@dataclasses.dataclass(frozen=True)
class Permissions:
    """The options that say what a run may lose or redo."""

    overwrite: bool
    reconvert: bool
    max_rejected: float


class Build:
    """One run on a locked workspace. `before` and `after` are the store's manifests."""

    after: Manifest

    def __init__(
        self, workspace: Workspace, destination: Destination, scratch: Scratch, may: Permissions, progress: Progress
    ) -> None:
        self._workspace, self._destination, self._scratch = workspace, destination, scratch
        self._may, self._progress = may, progress
        self._attributes: dict[str, Any] | None = None
        self._listed: dict[str, Fingerprint] | None = None
        self.before: Manifest | None = None
        try:
            self._attributes = workspace.attributes()
            if self._attributes:
                self._listed = inventory.read(workspace.store)
                self.before = Manifest.in_store(workspace.store)
        except DamagedStore as error:
            remedy = "repair the store" if self._attributes else "build the store anew, without any masks"
            if not may.overwrite or not workspace.local:
                raise PrepError(f"{error} Give --overwrite to {remedy}.") from None
        if not self._attributes:
            self._check_replaceable()
        self._finished = resume.Shelf(workspace.store) if self._attributes else None
        self._staged_attributes = workspace.staged() if workspace.local or not self._finished else None
        self._staged = resume.Shelf(workspace.staging) if self._staged_attributes else None
        self._unchanged = Unchanged(memo.read(workspace.store, memo.UNCHANGED) or (), scratch, progress.say)
        scratch.index.recall(memo.read(workspace.store, memo.ARCHIVES))

    def run(self, plan: Plan, header: Mapping[str, Any], options: cluster.ClusterOptions) -> int:
        """Returns how many samples it had to convert."""
        converted = self._update(plan, header, options)
        store = None if self._workspace.protected(self._listed) else self._workspace.store
        self._destination.write(self.after, store)
        if store:
            memo.write(store, memo.ARCHIVES, self._scratch.index.to_plain())
            memo.write(store, memo.UNCHANGED, sorted(self._unchanged.confirmed))
        return converted

    def _update(self, plan: Plan, header: Mapping[str, Any], options: cluster.ClusterOptions) -> int:
        workspace, place, overwrite = self._workspace, self._workspace.store.location, self._may.overwrite
        if self.before and not overwrite:
            guards.check_plan(place, self.before, header, plan)
        self._destination.check(self.before, header, len(plan.items))
        settings = _settings_keys(header, plan)
        lost = [] if overwrite else self._staged_losses(plan, header, settings)
        masks = self._masks_to_keep(header)
        layout, work = self._resume(plan, settings, masks)

        def assembled(receipts: list[Receipt]) -> Assembly:
            assembly = Assembly.of(header, layout, receipts, plan.labels(), plan.skipped())
            self.after = assembly.manifest
            _check_rejected(self.after, self._may.max_rejected)
            if self.before and not overwrite:
                guards.check_result(place, self.before, self.after)
            self._destination.check(self.before, self.after.summary)
            return assembly

        assembly = None if work.jobs or work.staged else assembled(work.kept)
        if assembly and self._is_current([]):
            if lost:
                self._progress.say(f"{workspace.staging.location} keeps the unfinished work of another run.")
            else:
                workspace.discard_staging()
            return 0
        guards.check_unfinished(place, lost)
        self._check_replaceable()
        self._scratch.make(
            file for job in work.jobs for item in job.items.values() for file in item.files.values() if file
        )
        build = {"settings": settings[0], "reconvert": work.reconverting}
        staging = {"build": build, "recipe": header["recipe"], "options": header["options"]}
        with workspace.building(staging, layout, work.staged) as folder:
            if work.jobs:
                task = ConvertShard(Converter(plan.recipe, layout, plan.max_side), folder, masks)
                self._convert(
                    task, resume.with_masks(work.jobs, self._finished) if masks else work.jobs, folder, options
                )
        new = [*work.staged, *(Receipt.read(workspace.staging, job.shard) for job in work.jobs)]
        assembly = assembly or assembled([*work.kept, *new])
        if self._is_current(new):
            self._confirm(new, plan)
            workspace.discard_staging()
        else:
            self._check_replaceable()
            linked = [name for receipt in work.kept for name in (*receipt.files, receipt.name)]
            workspace.publish([*work.kept, *new], linked, assembly.files({"settings": settings[0]}), self._listed)
        return sum(len(job.items) for job in work.jobs)

    def _staged_losses(self, plan: Plan, header: Mapping[str, Any], settings: list[str]) -> list[str]:
        """What this run would take from the shards of an interrupted one."""
        made, staged = self._staged_attributes, self._staged
        if not (made and staged and (tables := [r.table for r in staged.receipts.values() if staged.whole(r)])):
            return []
        build = made.get("build", {})
        same = build.get("settings") in settings
        if same and self._may.reconvert and build.get("reconvert"):
            # Whatever made the user ask for it may have changed again, so resuming could keep old pixels.
            return ["begin its --reconvert again (leave out --reconvert, and the run resumes it)"]
        if not same and "options" not in made:  # release 0.1.0 recorded only the key
            return ["convert with other options, or another version of the recipe"]
        samples = pa.concat_tables(table.select(["id", "roles", "status"]) for table in tables)
        return list(guards.losses(made if "options" in made else header, samples, header, plan))

    def _masks_to_keep(self, header: Mapping[str, Any]) -> EarlierMasks | None:
        old = self._attributes
        if not (old and old["masks"] and old["depth"] == header["depth"]):
            return None
        return EarlierMasks(self._workspace.store, Layout.from_json(old["layout"]).grids["terrain"], old["masks"])

    def _resume(self, plan: Plan, settings: list[str], masks: EarlierMasks | None) -> tuple[Layout, resume.Work]:
        layout, rows = plan.layout(), None
        shelves: list[resume.Shelf | None] = []
        for shelf, attributes in ((self._finished, self._attributes), (self._staged, self._staged_attributes)):
            usable = False
            if shelf and attributes and attributes.get("build", {}).get("settings") in settings:
                old = Layout.from_json(attributes["layout"])
                # A store that began with a handful of samples would otherwise grow into a million files.
                outgrown = plan.rows > 8 * old.rows and len(plan.items) > 64 * old.rows
                same_types = all(old.grids[name].field in layout.fields for name in shelf.fields())
                if usable := same_types and not outgrown and rows in (None, old.rows):
                    rows = old.rows
            shelves.append(shelf if usable else None)
        finished, staged = shelves
        resumed = bool(staged and self._staged_attributes and self._staged_attributes["build"].get("reconvert"))
        reconverting = self._may.reconvert or resumed
        # Moving samples to other splits takes --overwrite too, and is no reason to try the rejected ones again.
        retry = self._may.overwrite and not (self.before and guards.moved(self.before, plan))

        def lacks_masks(staged: Receipt) -> bool:
            """Whether a staged shard has other masks than the finished store now has for its samples."""
            if staged.notes["masks"] == (masks and masks.record):
                return False
            return bool(staged.notes["masks"]) or not masked().isdisjoint(resume.rows_of(staged).values())

        masked = functools.cache(lambda: resume.mask_shards(self._finished).keys())

        def reusable(shelf: resume.Shelf, receipt: Receipt, members: resume.Members) -> bool:
            if reconverting if shelf is finished else lacks_masks(receipt):
                return False
            if not shelf.whole(receipt) or (retry and resume.has_rejected(receipt)):
                return False
            return self._unchanged(receipt, members) and (not self._may.overwrite or shelf.checksums_match(receipt))

        layout = dataclasses.replace(layout, rows=rows or plan.rows)
        work = resume.assign(plan.items, layout.rows, finished, None if self._may.reconvert else staged, reusable)
        work.reconverting = reconverting
        return layout, work

    def _is_current(self, new: list[Receipt]) -> bool:
        """Whether the finished store is whole, and is what publishing the `new` shards would make it."""
        store, listed = self._workspace.store, self._listed
        if not (self._finished and listed and self.before == self.after):
            return False
        for receipt in new:
            old = self._finished.receipts.get(receipt.shard)
            if not old or old.files != receipt.files or resume.rows_of(old) != resume.rows_of(receipt):
                return False
            if not all(name in listed and store.matches(name, listed[name]) for name in (*old.files, old.name)):
                return False
        small = (name for name in listed if name.endswith((".json", "/c.0")) or "_shape/" in name)
        return inventory.sizes_match(store.sizes(), listed) and all(
            inventory.matches(store, n, listed[n]) for n in small
        )

    def _confirm(self, new: list[Receipt], plan: Plan) -> None:
        """Note that these shards came out as the finished store has them, so that the next run leaves them be."""
        assert self._finished
        items = {item.id: item for item in plan.items}
        for old in (self._finished.receipts[receipt.shard] for receipt in new):
            self._unchanged.confirm(old, {row: items[id] for row, id in resume.rows_of(old).items()})

    def _check_replaceable(self) -> None:
        if self._workspace.local:
            self._workspace.check_replaceable(self._listed)
        elif self._attributes:
            raise PrepError(
                f"{self._workspace.store.location} is finished, and an object store cannot replace it safely. "
                "Give --out a new prefix."
            )

    def _convert(self, task: ConvertShard, jobs: list[Job], folder: Fenced, options: cluster.ClusterOptions) -> None:
        recipe, sizes = task.converter.recipe, [len(job.items) for job in jobs]
        helpers = {}
        if registry.is_own(type(recipe)):
            pool.by_value(type(recipe))
            helpers = usercode.digests(usercode.modules_of(type(recipe)))
        with cluster.connect(options, cluster.worker_count(recipe.memory, len(jobs)), self._progress.say) as client:
            if not options.is_local:
                firsts = (next(iter(job.items.values())) for job in jobs[:: -(-len(jobs) // 50)])
                sources = {file.path for item in firsts for file in item.present().values()}
                pool.check_workers(client, [*sorted(sources), f"{folder.location}/{folder.mark}"])
            if helpers:
                pool.ask(client, "prep.usercode:use", helpers)
            bar = self._progress.bar(recipe.name, sum(sizes))
            try:
                pool.run_all(client, f"{recipe.name}-convert", task, jobs, sizes, bar)
            finally:
                folder.end()  # running tasks see this and stop, so that the cluster closes at once
