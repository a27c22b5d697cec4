"""From the receipts of a build to its manifest and its Zarr metadata."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.manifest.record import IN_STORE, Manifest, field_names, with_status
from prep.schema.layout import Layout
from prep.store import metadata
from prep.store.receipt import Receipt

# What a store's own attributes repeat of its manifest.
_ATTRIBUTES = ("recipe", "options", "depth", "info", "terrain_classes", "masks", "digest", "other_digests")


@dataclass(frozen=True)
class Assembly:
    """`written` has one row for each sample that a task took on, with its `row` in the store."""

    manifest: Manifest
    layout: Layout
    written: pa.Table

    @classmethod
    def of(
        cls, header: Mapping[str, Any], layout: Layout, receipts: list[Receipt], labels: pa.Table, skipped: pa.Table
    ) -> "Assembly":
        """`labels` gives each id's scene and split, which can change while a shard stays as it is."""
        tables = [
            r.table.drop_columns("row").append_column("row", pc.add(r.table["row"], r.shard * layout.rows))
            for r in receipts
        ]
        written = pa.concat_tables(tables, promote_options="default")
        places = pc.index_in(written["id"], value_set=labels["id"].combine_chunks())
        for name in ("scene", "split"):
            written = written.append_column(name, labels[name].take(places))
        masks = next((r.notes["masks"] for r in receipts if "terrain" in field_names(r.table)), None)
        everything = pa.concat_tables([written, skipped], promote_options="default")
        return cls(Manifest.of({**header, "masks": masks}, everything, (r.notes for r in receipts)), layout, written)

    def _index(self) -> metadata.Index:
        held = with_status(self.written, "ok")
        rows = held["row"].to_numpy()
        count = int(rows.max()) + 1
        ids, splits = (np.zeros(count, np.dtypes.StringDType()) for _ in range(2))
        ids[rows], splits[rows] = held["id"].to_pylist(), held["split"].to_pylist()
        shapes = {}
        for name in self.manifest.summary["fields"]:
            column = held[f"{name}_shape"]
            shapes[name] = np.zeros((count, len(self.layout.grids[name].chunk)), np.int32)
            present = rows[pc.is_valid(column).to_numpy()]
            shapes[name][present] = pc.list_flatten(column).to_numpy().reshape(len(present), -1)
        return metadata.Index(ids, splits, np.bincount(rows) > 0, shapes)

    def files(self, build: Mapping[str, str | None]) -> dict[str, bytes]:
        """All of the store but its shards and their receipts. `build` is what a rerun compares itself with."""
        summary = self.manifest.summary
        attributes = {name: summary[name] for name in _ATTRIBUTES}
        attributes |= {"fields": list(summary["fields"]), "build": build}
        return metadata.files(attributes, self.layout, self._index()) | self.manifest.files(IN_STORE)
