"""`prep masks`: adding terrain masks to a finished store, which stays whole until the new one replaces it."""

import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow.compute as pc

from prep import registry
from prep.cluster import clients as cluster
from prep.cluster import pool
from prep.cluster.progress import Progress
from prep.cluster.stopping import stoppable
from prep.errors import DamagedStore, PrepError
from prep.geometry.curves import Depth
from prep.locations import Location
from prep.manifest import destination
from prep.manifest.record import Manifest
from prep.masks import task
from prep.masks.settings import VERSION, Settings
from prep.masks.weights import fetch
from prep.passes.assembly import Assembly
from prep.passes.convert import guards
from prep.passes.convert.resume import Shelf
from prep.passes.results import Result
from prep.passes.workspace import MASKING, Workspace
from prep.schema.layout import Layout
from prep.store import inventory
from prep.store.reader import finished
from prep.store.receipt import Receipt

if TYPE_CHECKING:
    from distributed import Client

_WORKER_MEMORY = 2.5e9


def _local_gpus() -> int:
    import torch

    from prep.masks.predict import check_gpu

    check_gpu()
    return int(torch.cuda.device_count())


class _OnePerGpu:
    """Chooses a worker for each of the cluster's GPUs, and keeps to that choice while the worker lives."""

    def __init__(self, client: "Client") -> None:
        self._client, self._owners, self._found_any = client, dict[str, str](), False

    def __call__(self) -> list[str]:
        found = pool.ask(self._client, "prep.masks.task:gpus")
        self._owners = {gpu: worker for gpu, worker in self._owners.items() if worker in found}
        problems = {problem for _, problem in found.values()}
        for worker, (gpus, _) in sorted(found.items()):
            for index, gpu in enumerate(gpus):
                if gpu not in self._owners and worker not in self._owners.values():
                    answers = pool.ask(self._client, "prep.masks.task:claim_gpu", index, workers=[worker])
                    if problem := answers.get(worker, "a worker left"):
                        problems.add(problem)
                    else:
                        self._owners[gpu] = worker
        self._found_any |= bool(self._owners)  # later, a worker may just be restarting
        if found and not self._found_any:
            reasons = "; ".join(sorted(filter(None, problems))[:3])
            raise PrepError(f"--gpu cannot be used, as no worker has a GPU: {reasons}. Leave out --gpu to use the CPU.")
        return list(self._owners.values())


def _unmasked(receipt: Receipt, wanted: Mapping[str, Any], shelf: Shelf) -> int:
    current = receipt.notes["masks"] == wanted and shelf.whole(receipt)
    return sum(
        task.needs_mask(row) and not (current and row.get("terrain_digest")) for row in receipt.table.to_pylist()
    )


def _reassembled(before: Manifest, layout: Layout, receipts: list[Receipt]) -> Assembly:
    assert before.table is not None
    attempted = pc.is_valid(before.table["listing"])
    return Assembly.of(
        before.summary, layout, receipts, before.table.filter(attempted), before.table.filter(pc.invert(attempted))
    )


def add_masks(
    store: Location,
    *,
    gpu: bool = False,
    weights: Location | None = None,
    class_names: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    threshold: float = Settings.threshold,
    margin: int = Settings.margin,
    manifest: Location | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: Location | None = None,
    slurm: Location | None = None,
    dashboard: str | None = None,
    quiet: bool = False,
) -> Result:
    """What `prep masks` does, with the same options. `store` is a store, or a recipe's name for its default store."""
    start, progress = time.perf_counter(), Progress(quiet)
    options = cluster.ClusterOptions(workers, scheduler, slurm, dashboard)
    gpu_count = _local_gpus() if gpu and options.is_local else 0
    place = registry.store_of(store)
    attributes, workspace = finished(place)[1], Workspace(place, MASKING)
    if not workspace.local:
        raise PrepError(f"An object store cannot be changed safely. Mask a copy of {place} on a disk, and upload that.")
    if "depth" not in attributes["fields"] or not {"rgb", "rgb_file"} & set(attributes["fields"]):
        raise PrepError(f"{place} has no photos with depth, so there is nothing to mask.")
    if classes is None and not attributes["terrain_classes"]:
        raise PrepError(
            f"The depth of {attributes['recipe']['name']} is not rendered from an elevation model, and needs no "
            "masks. To make some anyway, give --classes."
        )
    settings = Settings(tuple(attributes["terrain_classes"]) if classes is None else classes, threshold, margin)  # type: ignore[arg-type]
    exported = destination.Destination(manifest, place, overwrite)
    model = fetch(None if weights is None else str(weights), class_names)
    settings = model.resolve(settings, chosen=classes is not None)
    wanted = {"weights": model.name, "weights_digest": model.digest, "version": VERSION, **vars(settings)}
    wanted["classes"] = sorted(settings.classes)

    with stoppable(), workspace.locked():
        attributes = finished(place)[1]
        layout, shelf = Layout.from_json(attributes["layout"]), Shelf(workspace.store)
        before = after = Manifest.in_store(workspace.store)
        listed = inventory.read(workspace.store)
        others = {name: found for name, found in listed.items() if not name.startswith("terrain/")}
        if Receipt.shards_among(listed) != list(shelf.receipts) or not inventory.sizes_match(shelf.sizes, others):
            raise DamagedStore(f"{place} is damaged. See `prep verify`, and repair it with `prep run --overwrite`.")
        counts = {shard: n for shard, receipt in shelf.receipts.items() if (n := _unmasked(receipt, wanted, shelf))}
        exported.check(before, before.summary | {"masks": wanted} if counts else before.summary)
        staging = Shelf(workspace.staging)
        # The masks that an interrupted run has made for the store as it still is.
        begun = [
            r for r in staging.receipts.values() if r.name in listed and r.notes.get("base") == listed[r.name].digest
        ]
        lost = [] if overwrite else [receipt for receipt in begun if receipt.notes["masks"] != wanted]
        if counts:
            guards.check_unfinished(place, [f"drop {len(lost):,} shard(s) of masks with other settings"] * bool(lost))
            workspace.check_replaceable(listed)
            staged = [
                receipt
                for receipt in begun
                if (shard := receipt.shard) in counts and receipt.notes["masks"] == wanted
                if staging.folder.matches(name := layout.grids["terrain"].file(shard), receipt.files[name])
            ]
            redone = list(counts)
            for receipt in staged:
                del counts[receipt.shard]
            with workspace.building({}, layout, staged) as folder:
                if counts:
                    curve = Depth.from_json(attributes["depth"]).curve
                    job = task.MaskShard(
                        workspace.store, folder, layout, curve, task.hand_over(model, folder), settings, wanted, gpu
                    )
                    size = gpu_count or cluster.worker_count(_WORKER_MEMORY, len(counts))
                    _run(attributes["recipe"]["name"], job, counts, options, size, progress)
            receipts = [Receipt.read(workspace.staging, s) if s in redone else r for s, r in shelf.receipts.items()]
            assembly = _reassembled(before, layout, receipts)
            new = {name for shard in redone for name in (Receipt.name_of(shard), layout.grids["terrain"].file(shard))}
            linked = [name for receipt in receipts for name in (*receipt.files, receipt.name) if name not in new]
            after = assembly.manifest
            exported.check(before, after.summary)
            workspace.check_replaceable(listed)
            workspace.publish(receipts, linked, assembly.files(attributes["build"]), listed)
        if not lost:
            workspace.discard_staging()
        exported.write(after, None if workspace.protected(listed) else workspace.store)
        return Result.of(place, workspace.store, exported.path, before, after, sum(counts.values()), start)


def _run(
    name: str,
    job: task.MaskShard,
    counts: dict[int, int],
    options: cluster.ClusterOptions,
    size: int,
    progress: Progress,
) -> None:
    with cluster.connect(options, size, progress.say) as client:
        if not options.is_local:
            pool.check_workers(client, [job.store.location, f"{job.folder.location}/{job.folder.mark}"])
        bar, choose = progress.bar(f"{name} masks", sum(counts.values())), _OnePerGpu(client) if job.gpu else None
        try:
            pool.run_all(client, f"{name}-masks", job, list(counts), list(counts.values()), bar, choose)
        finally:
            job.folder.end()
        if job.gpu:
            pool.ask(client, "prep.masks.task:unload")
