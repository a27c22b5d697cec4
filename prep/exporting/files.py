"""`--as folders` and `--as webdataset`: planning, resuming and publishing a folder of files."""

import contextlib
import hashlib
import itertools
import json
import math
import os
import shutil
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prep import units
from prep.cluster import executors
from prep.cluster.tasks import Workload
from prep.errors import PrepError, refuse
from prep.exporting.encoding import Encoder
from prep.exporting.selection import Extract
from prep.exporting.task import ExportJob, ExportShard
from prep.passes import locks
from prep.passes.runner import Terms
from prep.places import SPLITS
from prep.schema import summary
from prep.schema.records import to_json
from prep.store.fence import Fenced
from prep.store.folder import LocalFolder, sync_path
from prep.store.metadata import RECORDS

DESCRIPTION = "export.json"
_UNFINISHED, _REPLACED = ".prep-export", ".prep-export-old"  # not the names that a store at this place would use
_SHARD_PIXELS, _MOST_SAMPLES, _FEWEST_SHARDS = 1e8, 2000, 4


@dataclass(frozen=True)
class Exported:
    """The outcome of `prep.export` to folders or WebDataset. Printed, it is the command's summary.

    `description` has the export's form, splits and fields, and what its depth means. `worked` counts the samples that
    this run wrote.
    """

    folder: str
    description: dict[str, Any]
    worked: int
    bytes: int
    files: int
    seconds: float

    def __str__(self) -> str:
        found, depth = self.description, self.description["depth"]
        lines = [
            f"{units.path(self.folder)}: {units.samples(sum(found['splits'].values()))} "
            f"({summary.splits(found['splits'])}) as {found['as']}",
            f"{units.size(self.bytes)} in {self.files:,} files. {units.samples(self.worked)} done in this run, "
            f"which took {units.duration(self.seconds)}.",
            f"Fields: {', '.join(found['fields'])}",
        ]
        if depth:
            unit = "metres" if depth["unit"] == "metres" else "each scene's own unit"
            form = f"16-bit PNG, {depth['per_metre']:g} counts to the unit" if depth["per_metre"] else "float32"
            along = "the optical axis" if depth["kind"] == "z" else "each pixel's ray"
            lines.append(f"Depth: along {along}, in {unit}, as {form}")
            lines += [f"Its depth is right only within the mask `{depth['mask']}`."] * bool(depth["mask"])
        return units.printable("\n".join(lines))


def _jobs(extract: Extract, mixed: bool) -> list[ExportJob]:
    """The samples in shards. Those of `train` are `mixed`, for a reader that shuffles only within a buffer."""
    store, positions, jobs = extract.store, extract.positions(), list[ExportJob]()
    sizes = [store.size(at) for at in positions[:: -(-len(positions) // 20)]]
    pixels = sum(math.prod(size) * min((extract.max_side or math.inf) / max(size), 1) ** 2 for size in sizes) / len(
        sizes
    )
    rows = max(1, min(int(_SHARD_PIXELS / pixels), _MOST_SAMPLES, -(-len(positions) // _FEWEST_SHARDS)))
    for split in SPLITS:
        own = sorted({*positions} & {*store.positions(split).tolist()})
        if mixed and split == "train":
            own.sort(key=lambda at: hashlib.sha256(store.ids[at].encode()).digest())
        parts = itertools.batched(own, -(-len(own) // -(-len(own) // rows))) if own else ()
        jobs += [ExportJob(len(jobs) + number, split, number, list(part)) for number, part in enumerate(parts)]
    return jobs


def _description(encoder: Encoder, form: str, jobs: list[ExportJob]) -> dict[str, Any]:
    """What the files hold. Two exports with equal descriptions are equal."""
    extract, attributes = encoder.extract, encoder.extract.store.attributes
    depth = None
    if attributes.depth and "depth" in extract.fields:
        depth = {key: value for key, value in to_json(attributes.depth).items() if key != "curve"}
        mask = attributes.depth_mask if attributes.depth_mask in extract.fields else None
        depth |= {"per_metre": encoder.per_metre, "mask": mask}
    labels = json.dumps([extract.store.labels(at) for job in jobs for at in job.positions])
    digests = {name: each for name, each in attributes.other_digests.items() if name in extract.fields}
    found = {
        "as": form,
        "recipe": attributes.recipe.name,
        "store_digests": {"content": attributes.digest, "labels": hashlib.sha256(labels.encode()).hexdigest()}
        | digests,
        "splits": sum((Counter({job.split: len(job.positions)}) for job in jobs), Counter[str]()),
        "fields": extract.fields,
        "max_side": extract.max_side,
        "depth": depth,
        "info": attributes.info,
    }
    return dict(to_json(found))


class _Tree(LocalFolder):
    """An export, finished or not."""

    def description(self) -> dict[str, Any] | None:
        with contextlib.suppress(OSError, ValueError):
            if "store_digests" in (found := json.loads(self.read(DESCRIPTION))):
                return dict(found)
        return None

    def receipts(self) -> dict[str, dict[str, int]]:
        """The sizes of the files that each receipt lists."""
        found = dict[str, dict[str, int]]()
        for path in Path(self.location, RECORDS).glob("*.json"):
            with contextlib.suppress(ValueError):
                found[f"{RECORDS}/{path.name}"] = json.loads(path.read_bytes())
        return found

    def whole(self) -> dict[str, dict[str, int]]:
        """The receipts whose files are all there."""
        sizes = self.sizes().items()
        return {name: files for name, files in self.receipts().items() if files.items() <= sizes}


def _changes(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    changed = [key for key in new if old.get(key) != new[key]]
    return [f"replace it with one that differs in `{'`, `'.join(changed)}`"] * bool(changed)


def _check_replaceable(out: _Tree, new: dict[str, Any], overwrite: bool) -> None:
    place = out.location
    if os.path.ismount(place):
        raise PrepError(f"{place} is a mount point, which cannot be renamed. Name a new folder inside it.")
    if not os.path.exists(place) or (os.path.isdir(place) and not os.listdir(place)):
        return
    if not (old := out.description()):
        raise PrepError(f"{place} is not an export of prep's, and will not be replaced. Name a new folder.")
    if not overwrite:
        refuse(f"{place} is an export", _changes(old, new) or ["replace it, as it lacks files"], "name a new folder")
    receipts = out.receipts()
    ours = {DESCRIPTION, *receipts, *(name for files in receipts.values() for name in files)}
    links = (f"{at}/{name}" for at, below, _ in os.walk(place) for name in below if os.path.islink(f"{at}/{name}"))
    if others := sorted(out.sizes().keys() - ours) or list(links):
        raise PrepError(
            f"{place} holds {len(others):,} file(s) that prep did not write, such as {others[0]}. "
            "Replacing the export would remove them, so move them out first."
        )


def _fill(staging: _Tree, encoder: Encoder, jobs: list[ExportJob], new: dict[str, Any], terms: Terms) -> int:
    """Run the jobs that an interrupted export has not finished. Gives the number of their samples."""
    old = staging.description()
    done = staging.whole() if old else {}
    if old and done and not terms.overwrite:
        refuse(f"{staging.location} is an unfinished export", _changes(old, new), "repeat its command to finish it")
    done = done if old == new else {}
    os.makedirs(staging.location, exist_ok=True)
    (fenced := Fenced(staging)).begin()
    try:
        spared = {fenced.mark, DESCRIPTION, *done, *(name for files in done.values() for name in files)}
        for name in sorted(staging.sizes().keys() - spared, key=lambda name: not name.startswith(RECORDS)):
            staging.remove(name)
        staging.write(DESCRIPTION, (json.dumps(new, indent=2, ensure_ascii=False) + "\n").encode())
        jobs = [job for job in jobs if job.receipt not in done]
        sizes, store = [len(job.positions) for job in jobs], encoder.extract.store
        if jobs:
            with executors.start(terms.cluster, terms.progress, 1e9, len(jobs), may_fork=True) as executor:
                executor.check_visible([store.location, f"{staging.location}/{fenced.mark}"])
                task, name = ExportShard(encoder, fenced, new["as"] == "webdataset"), f"{new['recipe']}-export"
                with terms.progress.meter(name, sum(sizes)) as meter:
                    executor.perform(Workload(name, task, jobs, sizes, meter))
    finally:
        fenced.end()
    return sum(sizes)


def write(extract: Extract, place: str, form: str, per_metre: float | None, terms: Terms) -> Exported:
    """Make the export beside its place, and rename it when it is whole."""
    start, is_tar = time.perf_counter(), form == "webdataset"
    encoder, jobs = Encoder(extract, per_metre, maps_as_png=not is_tar), _jobs(extract, mixed=is_tar)
    out, staging, new, worked = _Tree(place), _Tree(place + _UNFINISHED), _description(encoder, form, jobs), 0
    os.makedirs(os.path.dirname(place), exist_ok=True)
    with locks.file_lock(place):
        if os.path.isdir(place + _REPLACED) and not os.path.exists(place):
            os.rename(place + _REPLACED, place)
        if out.description() != new or len(out.whole()) != len(jobs):
            _check_replaceable(out, new, terms.overwrite)
            worked = _fill(staging, encoder, jobs, new, terms)
            if len(staging.whole()) != len(jobs):
                raise OSError(f"files of {staging.location} changed after they were written")
            staging.sync()
            _check_replaceable(out, new, terms.overwrite)
            if os.path.exists(place):
                shutil.rmtree(place + _REPLACED, ignore_errors=True)
                os.rename(place, place + _REPLACED)
            os.rename(staging.location, place)
            sync_path(os.path.dirname(place))
            shutil.rmtree(place + _REPLACED, ignore_errors=True)
    sizes = out.sizes()
    return Exported(place, new, worked, sum(sizes.values()), len(sizes), time.perf_counter() - start)
