"""The unit of work of a derived field: one shard, in which each sample's values are carried over or computed."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from prep import kinds
from prep.cluster.progress import Report
from prep.errors import DamagedStore
from prep.fields import Size, decoded_name
from prep.geometry.curves import Curve
from prep.passes.derive.apply import Applier
from prep.schema.layout import Layout
from prep.schema.records import METRES, Derivation
from prep.schema.store import ReceiptNotes
from prep.store import tables
from prep.store.fence import Fenced
from prep.store.folder import Folder
from prep.store.receipt import Receipt, SampleWriter
from prep.store.shards import ArrayReader


class DeriveJob(NamedTuple):
    """A shard's samples, and in `old` their columns and rows in the finished store, null where those are stale."""

    shard: int
    samples: pa.Table
    old: pa.Table


@dataclass(frozen=True)
class DeriveShard:
    """Without a pass to `apply`, it only carries values over from the finished `store`, which has `old_layout`."""

    store: Folder
    old_layout: Layout
    folder: Fenced
    layout: Layout
    derivation: Derivation
    curve: Curve
    apply: Applier | None

    def __call__(self, job: DeriveJob, report: Report) -> None:
        if not (folder := self.folder.attempt(job.shard, Receipt.name_of(job.shard, self.derivation.key))):
            return
        arrays = {name: ArrayReader(self.store, grid) for name, grid in self.old_layout.grids.items()}
        rows, waiting = list[dict[str, Any]](), list[dict[str, Any]]()
        with SampleWriter(folder, self.layout, job.shard) as writer:
            for row, old in zip(job.samples.to_pylist(), job.old.to_pylist(), strict=True):
                with suppress(DamagedStore):
                    if old["row"] is not None:
                        kept = {name: arrays[name].whole(old["row"], at) for name, at in tables.shapes(old).items()}
                        rows.append(old | {"row": row["row"]} | writer.add(row["row"], kept))
                        continue
                waiting += [] if row["excluded"] else [row]
            if self.apply and waiting:
                pixels = max(math.prod(shape[:2]) for row in waiting for shape in [[1], *tables.shapes(row).values()])
                results = self.apply([partial(self._read, arrays, job.shard, row) for row in waiting], pixels)
                for done, (row, (made, scores)) in enumerate(zip(waiting, results, strict=True), 1):
                    rows.append({n: row[n] for n in ("id", "row", "inputs")} | scores | writer.add(row["row"], made))
                    report(done)
        notes = ReceiptNotes(writer.files, derivation=self.derivation)
        table = tables.tabulate(rows, self.derivation.scores, "inputs")
        Receipt(folder, job.shard, self.derivation.key, table, notes).write(folder)

    def _read(self, arrays: Mapping[str, ArrayReader], shard: int, row: dict[str, Any]) -> tuple[Any, Size | None]:
        sample, size, wanted = {}, None, self.derivation.reads + self.derivation.optional
        for name, shape in tables.shapes(row).items():
            if decoded_name(name) in self.derivation.inputs:
                try:
                    values = arrays[name].whole(shard * self.old_layout.rows + row["row"], shape)
                except DamagedStore as error:
                    place = f"{row['id']} from {self.store.location}"
                    raise DamagedStore(f"Cannot read {place}: {error}. See `prep verify`.") from None
                kind = kinds.of(self.old_layout.grids[name].field)
                sample[kind.decoded_field.name], size = kind.decode(values), kind.size(values) or size
        if METRES in wanted and "depth" in sample:
            sample[METRES] = self.curve.decode(sample["depth"])
        return {"id": row["id"]} | {name: sample[name] for name in wanted if name in sample}, size
