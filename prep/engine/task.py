"""The unit of work: convert a run of samples, and write them as one shard of each array."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from distributed.metrics import context_meter

from prep.engine.convert import Converter, Outcome
from prep.engine.isolated import Isolated
from prep.errors import DamagedStore
from prep.fields import Array
from prep.manifest import statistics
from prep.recipe import Item
from prep.store.fence import Fenced
from prep.store.folder import Folder
from prep.store.receipt import MASK_COLUMNS, Receipt, SampleWriter, tabulate
from prep.store.shards import ArrayReader


class Job(NamedTuple):
    """`items` by their row in the shard. `masked` is the finished store, if its version of this shard has masks."""

    shard: int
    items: dict[int, Item]
    masked: Folder | None = None


class _EarlierMasks:
    """The masks of the shard that is being replaced, for those samples that come out the same."""

    def __init__(self, job: Job, converter: Converter) -> None:
        self._rows: dict[str, dict[str, Any]] = {}
        self.settings = None
        if job.masked:
            receipt = Receipt.read(job.masked, job.shard)
            self._rows = {row["id"]: row for row in receipt.table.to_pylist() if row.get("terrain_digest")}
            self._reader = ArrayReader(job.masked, converter.layout.grids["terrain"])
            self._first, self.settings = job.shard * converter.layout.rows, receipt.notes["masks"]

    def of(self, columns: dict[str, Any]) -> tuple[Array, dict[str, Any]] | None:
        old = self._rows.get(columns["id"])
        if not old or any(
            old.get(f"{n}_digest") != columns.get(f"{n}_digest") for n in ("rgb", "rgb_file", "depth", "sky")
        ):
            return None
        try:
            mask = self._reader.read(self._first + old["row"], [range(length) for length in old["terrain_shape"]])
        except DamagedStore:
            return None
        return mask, {name: old.get(name) for name in MASK_COLUMNS}


@dataclass(frozen=True)
class ConvertShard:
    converter: Converter
    folder: Fenced

    def __call__(self, job: Job, report: Callable[[int], None]) -> None:
        self.folder.check()
        if self.folder.exists(Receipt.name_of(job.shard)):
            return
        if self.folder.first_attempt(job.shard):
            self._write(job, self.converter, report)
        else:
            # The first attempt left no receipt, and one of these samples may have killed it.
            with closing(Isolated(self.converter)) as isolated:
                self._write(job, isolated, report)

    def _write(self, job: Job, convert: Callable[[Item], Outcome], report: Callable[[int], None]) -> None:
        rows: list[dict[str, Any]] = []
        histogram, counts = np.zeros(len(statistics.EDGES), np.int64), Counter[str]()
        masks, curve = _EarlierMasks(job, self.converter), self.converter.recipe.scale
        reading = converting = 0.0
        start = checked = time.perf_counter()
        with SampleWriter(self.folder, self.converter.layout, job.shard) as writer:
            for row, item in job.items.items():
                outcome = convert(item)
                columns = {"id": item.id, "row": row, "roles": " ".join(item.present()), **outcome.columns}
                columns |= {"stamp": item.stamp(), "listing": item.listing()}
                if outcome.sample is not None:
                    columns |= statistics.measure(outcome.sample, curve, histogram) | writer.add(row, outcome.sample)
                    counts.update(outcome.counts)
                    if earlier := masks.of(columns):
                        columns |= earlier[1] | writer.add(row, {"terrain": earlier[0]})
                rows.append(columns)
                reading, converting = reading + outcome.seconds_reading, converting + outcome.seconds_converting
                del outcome  # or two large samples would be in memory at once
                if time.perf_counter() - checked > 0.5:
                    self.folder.check()
                    report(len(rows))
                    checked = time.perf_counter()
        kept = masks.settings if any("terrain_digest" in columns for columns in rows) else None
        notes = {"histogram": histogram.tolist(), "counts": counts, "masks": kept}
        receipt = Receipt(job.shard, tabulate(rows), writer.files, notes)
        self.folder.write(receipt.name, receipt.to_bytes())
        writing = time.perf_counter() - start - reading - converting
        for label, seconds in (("read", reading), ("convert", converting), ("write", writing)):
            context_meter.digest_metric(label, seconds, "seconds")
