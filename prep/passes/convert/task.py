"""The unit of work: convert a run of samples, and write them as one shard of each array."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from prep.errors import DamagedStore
from prep.fields import Array
from prep.manifest import statistics
from prep.passes.convert.isolated import Isolated
from prep.passes.convert.sample import Converter, Outcome
from prep.recipe import Item
from prep.schema.layout import Grid
from prep.store.fence import Fenced
from prep.store.folder import Folder
from prep.store.receipt import MASK_COLUMNS, Receipt, SampleWriter, tabulate
from prep.store.shards import ArrayReader


class Job(NamedTuple):
    """`items` by their row in the shard. `masked` are the shards of the finished store that hold masks of theirs."""

    shard: int
    items: dict[int, Item]
    masked: tuple[int, ...] = ()


@dataclass(frozen=True)
class EarlierMasks:
    """The finished store's masks, which stay with those samples that come out the same. `record` is its manifest's."""

    store: Folder
    grid: Grid
    record: Mapping[str, Any]

    def rows(self, job: Job) -> dict[str, dict[str, Any]]:
        return {
            row["id"]: row | {"row": shard * self.grid.rows + row["row"]}
            for shard in job.masked
            for row in Receipt.read(self.store, shard).table.to_pylist()
            if row.get("terrain_digest")
        }

    def mask(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> Array | None:
        if all(old.get(f"{name}_digest") == new.get(f"{name}_digest") for name in ("rgb", "rgb_file", "depth", "sky")):
            with suppress(DamagedStore):
                return ArrayReader(self.store, self.grid).read(old["row"], list(map(range, old["terrain_shape"])))
        return None


@dataclass(frozen=True)
class ConvertShard:
    converter: Converter
    folder: Fenced
    masks: EarlierMasks | None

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
        from distributed.metrics import context_meter  # here, as a run with nothing to do needs no Dask

        rows: list[dict[str, Any]] = []
        histogram, counts = np.zeros(len(statistics.EDGES), np.int64), Counter[str]()
        masked, curve = self.masks.rows(job) if self.masks else {}, self.converter.recipe.scale
        reading = converting = 0.0
        start = checked = time.perf_counter()
        with SampleWriter(self.folder, self.converter.layout, job.shard) as writer:
            for row, item in job.items.items():
                outcome = convert(item)
                columns = {"id": item.id, "row": row, "roles": "\n".join(item.present()), **outcome.columns}
                columns |= {"stamp": item.stamp(strict=outcome.sample is None), "listing": item.listing()}
                if outcome.sample is not None:
                    columns |= statistics.measure(outcome.sample, curve, histogram) | writer.add(row, outcome.sample)
                    counts.update(outcome.counts)
                    if (
                        self.masks
                        and (old := masked.get(item.id))
                        and (mask := self.masks.mask(old, columns)) is not None
                    ):
                        columns |= {name: old.get(name) for name in MASK_COLUMNS} | writer.add(row, {"terrain": mask})
                rows.append(columns)
                reading, converting = reading + outcome.seconds_reading, converting + outcome.seconds_converting
                del outcome  # or two large samples would be in memory at once
                if time.perf_counter() - checked > 0.5:
                    self.folder.check()
                    report(len(rows))
                    checked = time.perf_counter()
        notes = {"histogram": histogram.tolist(), "counts": counts, "masks": self.masks and self.masks.record}
        receipt = Receipt(job.shard, tabulate(rows), writer.files, notes)
        self.folder.write(receipt.name, receipt.to_bytes())
        writing = time.perf_counter() - start - reading - converting
        for label, seconds in (("read", reading), ("convert", converting), ("write", writing)):
            context_meter.digest_metric(label, seconds, "seconds")
