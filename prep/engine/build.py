"""Bringing a store up to date with its raw data, converting only what has to be."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

from prep import registry
from prep.engine import cluster, guards, pool, resume
from prep.engine.assemble import Assembly
from prep.engine.convert import Converter
from prep.engine.plan import Plan
from prep.engine.task import ConvertShard, EarlierMasks, Job
from prep.engine.workspace import Workspace
from prep.errors import DamagedStore, PrepError, TooManyRejected
from prep.manifest.record import Manifest
from prep.report import summary
from prep.report.progress import Progress
from prep.store import inventory
from prep.store.fence import Fenced
from prep.store.folder import Fingerprint
from prep.store.layout import Layout
from prep.store.receipt import Receipt


def key_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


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


class Build:
    """One run on a locked workspace. `before` and `after` are the store's manifests.

    `source` stands for all the input of the run, where that is known without opening an archive.
    """

    after: Manifest

    def __init__(self, workspace: Workspace, overwrite: bool, max_rejected: float, progress: Progress) -> None:
        self._workspace, self._overwrite, self._most, self._progress = workspace, overwrite, max_rejected, progress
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
            if not overwrite or not workspace.local:
                raise PrepError(f"{error} Give --overwrite to {remedy}.") from None

    def done_already(self, source: str | None) -> bool:
        if not (source and self.before and self._made_from(source) and not self._overwrite and self._is_whole()):
            return False
        self.after = self.before
        _check_rejected(self.after, self._most)
        return True

    def run(self, plan: Plan, header: Mapping[str, Any], source: str | None, options: cluster.ClusterOptions) -> int:
        """Returns how many samples it had to convert."""
        workspace, place = self._workspace, self._workspace.store.location
        if self.before and not self._overwrite:
            guards.check_plan(place, self.before, header, plan)
        # Shards made under equal settings from equal files are equal.
        settings = key_of(header["recipe"], header["options"], header["depth"], plan.dataset.tile, plan.dataset.largest)
        finished = resume.Shelf(workspace.store) if self._attributes else None
        masks = self._masks_to_keep(header, finished)
        layout, work = self._resume(plan, settings, finished, masks)

        def assembled(receipts: list[Receipt]) -> Assembly:
            assembly = Assembly.of(header, layout, receipts, plan.labels(), plan.skipped())
            self.after = assembly.manifest
            _check_rejected(self.after, self._most)
            return assembly

        assembly = None if work.jobs or work.staged else assembled(work.kept)
        if (
            assembly
            and self.before == self.after
            and self._is_whole()
            and (self._made_from(source) or not workspace.local)
        ):
            workspace.discard_staging()
            return 0
        self._check_replaceable()
        with workspace.building({"build": {"settings": settings}}, layout, work.staged) as folder:
            if work.jobs:
                task = ConvertShard(Converter(plan.recipe, layout, plan.max_side), folder, masks)
                self._convert(task, resume.with_masks(work.jobs, finished) if masks else work.jobs, folder, options)
        receipts = [*work.kept, *work.staged, *(Receipt.read(workspace.staging, job.shard) for job in work.jobs)]
        assembly = assembly or assembled(receipts)
        if self.before and not self._overwrite:
            guards.check_result(place, self.before, self.after)
        self._check_replaceable()
        linked = [name for receipt in work.kept for name in (*receipt.files, receipt.name)]
        workspace.publish(receipts, linked, assembly.files({"settings": settings, "source": source}))
        return sum(len(job.items) for job in work.jobs)

    def _made_from(self, source: str | None) -> bool:
        return bool(self._attributes and self._attributes["build"]["source"] == source)

    def _masks_to_keep(self, header: Mapping[str, Any], finished: resume.Shelf | None) -> EarlierMasks | None:
        old = self._attributes
        if not (old and finished and old["masks"] and old["depth"] == header["depth"]):
            return None
        return EarlierMasks(finished.folder, Layout.from_json(old["layout"]).grids["terrain"], old["masks"])

    def _resume(
        self, plan: Plan, settings: str, finished: resume.Shelf | None, masks: EarlierMasks | None
    ) -> tuple[Layout, resume.Work]:
        workspace, layout, rows = self._workspace, plan.layout(), None
        staged = workspace.staged() if workspace.local or not finished else None
        shelves: list[resume.Shelf | None] = []
        for shelf, attributes in (
            (finished, self._attributes),
            (resume.Shelf(workspace.staging) if staged else None, staged),
        ):
            usable = False
            if shelf and attributes and attributes.get("build", {}).get("settings") == settings:
                old = Layout.from_json(attributes["layout"])
                # A store that began with a handful of samples would otherwise grow into a million files.
                outgrown = plan.rows > 8 * old.rows and len(plan.items) > 64 * old.rows
                same_types = all(old.grids[name].field in layout.fields for name in shelf.fields())
                if usable := same_types and not outgrown and rows in (None, old.rows):
                    rows = old.rows
            shelves.append(shelf if usable else None)
        layout = dataclasses.replace(layout, rows=rows or plan.rows)
        record = masks.record if masks else None
        return layout, resume.assign(plan.items, layout.rows, shelves[0], shelves[1], record, self._overwrite)

    def _is_whole(self) -> bool:
        """By the sizes of the store's shards, and the bytes of its other files."""
        store, listed = self._workspace.store, self._listed or {}
        sizes = store.sizes()
        small = (name for name in listed if name.endswith((".json", "/c.0")) or "_shape/" in name)
        return all(sizes.get(name) == listed[name].size for name in listed) and all(
            store.matches(n, listed[n]) for n in small
        )

    def _check_replaceable(self) -> None:
        store = self._workspace.store
        if self._workspace.local:
            inventory.check_no_strangers(store, self._listed)
        elif self._attributes:
            raise PrepError(
                f"{store.location} is finished, and an object store cannot replace it safely. Give --out a new prefix."
            )

    def _convert(self, task: ConvertShard, jobs: list[Job], folder: Fenced, options: cluster.ClusterOptions) -> None:
        recipe, sizes = task.converter.recipe, [len(job.items) for job in jobs]
        if registry.is_own(type(recipe)):
            pool.by_value(type(recipe))
        with cluster.connect(options, cluster.worker_count(recipe.memory, len(jobs)), self._progress.say) as client:
            if not options.is_local:
                firsts = (next(iter(job.items.values())) for job in jobs[:: -(-len(jobs) // 50)])
                sources = {file.path for item in firsts for file in item.present().values()}
                pool.check_workers(client, [*sorted(sources), f"{folder.location}/{folder.mark}"])
            bar = self._progress.bar(recipe.name, sum(sizes))
            try:
                pool.run_all(client, f"{recipe.name}-convert", task, jobs, sizes, bar)
            finally:
                folder.end()  # running tasks see this and stop, so that the cluster closes at once
