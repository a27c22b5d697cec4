"""Bringing a store up to date with a plan, converting only what has to be."""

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
from prep.engine.task import ConvertShard, Job
from prep.engine.workspace import Workspace
from prep.errors import DamagedStore, PrepError, TooManyRejected
from prep.manifest.record import Manifest
from prep.report import summary
from prep.report.progress import Progress
from prep.store import inventory
from prep.store.fence import Fenced
from prep.store.layout import Layout
from prep.store.receipt import Receipt


def _settings(header: Mapping[str, Any], layout: Layout) -> str:
    """Shards made under equal settings from equal files are equal."""
    covered = [header["recipe"], header["options"], header["depth"], layout.to_json() | {"rows": 0}]
    return hashlib.sha256(json.dumps(covered, sort_keys=True).encode()).hexdigest()[:16]


def _check_rejected(manifest: Manifest, attempted: int, most: float) -> None:
    rejected = sum(entry["count"] for entry in manifest.summary["rejected"].values())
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
    """One run on a locked workspace. `before` and `after` are the store's manifests."""

    after: Manifest

    def __init__(self, workspace: Workspace, overwrite: bool, progress: Progress) -> None:
        self._workspace, self._overwrite, self._progress = workspace, overwrite, progress
        self._attributes: dict[str, Any] | None = None
        self.before: Manifest | None = None
        try:
            self._attributes = workspace.attributes()
            if self._attributes:
                self.before, self._listed = Manifest.in_store(workspace.store), inventory.read(workspace.store)
        except DamagedStore as error:
            if not overwrite or not workspace.local:
                raise PrepError(f"{error} Give --overwrite to build the store anew.") from None
            self._attributes = self.before = None

    def run(self, plan: Plan, header: Mapping[str, Any], options: cluster.ClusterOptions, max_rejected: float) -> int:
        """Returns how many samples it had to convert."""
        workspace, place = self._workspace, self._workspace.store.location
        if self.before and not self._overwrite:
            guards.check_plan(place, self.before, header, plan)
        settings = _settings(header, plan.layout())
        layout, work = self._resume(plan, settings)

        def assembled(receipts: list[Receipt]) -> Assembly:
            assembly = Assembly.of(header, layout, receipts, plan.labels(), plan.skipped())
            self.after = assembly.manifest
            return assembly

        assembly = None if work.jobs or work.staged else assembled(work.kept)
        if assembly and self._is_current():
            workspace.discard_staging()
            return 0
        self._check_replaceable()
        with workspace.building({"settings": settings, "recipe": header["recipe"]}, layout, work.staged) as folder:
            if work.jobs:
                self._convert(Converter(plan.recipe, layout, plan.max_side), folder, work.jobs, options)
        receipts = [*work.kept, *work.staged, *(Receipt.read(workspace.staging, job.shard) for job in work.jobs)]
        assembly = assembly or assembled(receipts)
        _check_rejected(self.after, len(plan.items), max_rejected)
        if self.before and not self._overwrite:
            guards.check_result(place, self.before, self.after)
        self._check_replaceable()
        linked = [name for receipt in work.kept for name in (*receipt.files, receipt.name)]
        workspace.publish(receipts, linked, assembly.files(settings))
        return sum(len(job.items) for job in work.jobs)

    def _resume(self, plan: Plan, settings: str) -> tuple[Layout, resume.Work]:
        workspace, count = self._workspace, len(plan.items)
        staged = workspace.staged() if workspace.local or not self._attributes else None
        shelves: list[resume.Shelf | None] = []
        rows = None
        for folder, attributes in ((workspace.store, self._attributes), (workspace.staging, staged)):
            found = attributes["layout"]["rows"] if attributes and attributes.get("settings") == settings else None
            # A store that began with a handful of samples would otherwise grow into a million files.
            outgrown = found and plan.rows > 8 * found and count > 64 * found and not (attributes or {}).get("masks")
            usable = found and not outgrown and rows in (None, found)
            rows = found if usable else rows
            shelves.append(resume.Shelf(folder) if usable else None)
        layout = dataclasses.replace(plan.layout(), rows=rows or plan.rows)
        masks = self._attributes["masks"] if self._attributes and shelves[0] else None
        return layout, resume.assign(plan.items, layout.rows, shelves[0], shelves[1], masks, self._overwrite)

    def _is_current(self) -> bool:
        """Whether the finished store is whole, and is what this run would make."""
        if not self.before or self.before.summary != self.after.summary or self.before.table != self.after.table:
            return False
        store = self._workspace.store
        sizes = store.sizes()
        small = (name for name in self._listed if name.endswith((".json", "/c.0")) or "_shape/" in name)
        return all(sizes.get(name) == expected.size for name, expected in self._listed.items()) and all(
            store.matches(name, self._listed[name]) for name in small
        )

    def _check_replaceable(self) -> None:
        if not self.before:
            return
        place = self._workspace.store.location
        if not self._workspace.local:
            raise PrepError(
                f"{place} is finished, and an object store cannot replace it safely. Give --out a new prefix."
            )
        inventory.check_no_strangers(self._workspace.store, self._listed)

    def _convert(self, converter: Converter, folder: Fenced, jobs: list[Job], options: cluster.ClusterOptions) -> None:
        recipe, sizes = converter.recipe, [len(job.items) for job in jobs]
        if registry.is_own(type(recipe)):
            pool.by_value(type(recipe))
        with cluster.connect(options, cluster.worker_count(recipe.memory, len(jobs)), self._progress.say) as client:
            if not options.is_local:
                firsts = (next(iter(job.items.values())) for job in jobs[:: -(-len(jobs) // 50)])
                sources = {file.path for item in firsts for file in item.present().values()}
                pool.check_workers(client, [*sorted(sources), f"{folder.location}/{folder.mark}"])
            bar = self._progress.bar(recipe.name, sum(sizes))
            try:
                pool.run_all(client, f"{recipe.name}-convert", ConvertShard(converter, folder), jobs, sizes, bar)
            finally:
                folder.end()  # running tasks see this and stop, so that the cluster closes at once
