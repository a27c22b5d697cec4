"""From a store's receipts to its manifest and its Zarr metadata."""

import contextlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep import kinds
from prep.errors import DamagedStore
from prep.fields import Array, Sample
from prep.geometry.curves import Curve, Depth
from prep.manifest import statistics
from prep.manifest.record import Manifest
from prep.passes.receipts import by_shard, with_inputs
from prep.schema.layout import Layout
from prep.schema.manifest import EDGES, Header
from prep.schema.store import Attributes, BuildKey
from prep.store import metadata
from prep.store.receipt import Receipt
from prep.store.shards import ArrayReader
from prep.store.tables import column, shapes, stacked, with_status

LABELS = ("scene", "time")


def curve_of(header: Header) -> Curve:
    return Depth.of(header.depth).curve if header.depth else Curve()


def is_excluded(table: pa.Table, names: tuple[str, ...]) -> pa.ChunkedArray:
    """Whether each row's id or scene is among the names."""
    return pc.or_(*(pc.is_in(table[key], value_set=pa.array(names, pa.string())) for key in ("id", "scene")))


class Assembly:
    """A store as it will be published.

    `labels` gives each id's scene, split and time, which can change while a shard stays as it is. `skipped` has the
    samples that no task took on. `before` is the store's last manifest.
    """

    def __init__(
        self,
        header: Header,
        layout: Layout,
        build: BuildKey,
        receipts: list[Receipt],
        labels: pa.Table,
        skipped: pa.Table,
        before: Manifest | None,
    ) -> None:
        self.receipts, self._converted = receipts, {r.shard: r for r in receipts if not r.key}
        written = stacked(by_shard(receipts), layout.rows)
        places = pc.index_in(written["id"], value_set=labels["id"].combine_chunks())
        for name in {"split", *LABELS}.intersection(labels.column_names):
            written = written.append_column(name, labels[name].take(places))
        status = pc.if_else(excluded := is_excluded(written, header.excluded), "excluded", written["status"])
        self._written = written.drop_columns("status").append_column("status", status)

        machine_dependent = {field.name for field in layout.fields if not kinds.of(field).reproducible}
        counts = sum((Counter(receipt.notes.counts) for receipt in self._converted.values()), Counter[str]())
        everything = pa.concat_tables([self._written, skipped], promote_options="default")
        machine_dependent |= header.derived_fields.keys()
        manifest = Manifest.of(header, everything, machine_dependent, counts, self._underived(header, layout))
        summary, old = manifest.summary, before.summary if before else None
        if measured := summary.depth_statistics:
            if old and old.depth_statistics and (old.digest, old.depth) == (summary.digest, summary.depth):
                histogram = old.depth_statistics.histogram
            else:
                histogram = self._histogram(header, layout, with_status(written.filter(excluded), "ok"))
            summary = summary.but(depth_statistics=measured.but(histogram=histogram))
        self.manifest = Manifest(summary, manifest.table)
        # A recipe's own field of such a name takes the label's place.
        held = [name for name in LABELS if name not in layout.grids and column(written, name).null_count < len(written)]
        self.attributes = Attributes.taking(summary, fields=[*summary.fields], labels=held, layout=layout, build=build)

    def _underived(self, header: Header, layout: Layout) -> dict[str, int]:
        found = {}
        for key, derivation in header.derived.items():
            done = [r.table["row"].to_numpy() + r.shard * layout.rows for r in self.receipts if r.key == key]
            wanted = with_inputs(self._written, derivation, header)["row"].to_numpy()
            found[key] = int(np.count_nonzero(~np.isin(wanted, np.concatenate([[], *done]))))
        return {key: count for key, count in found.items() if count}

    def _histogram(self, header: Header, layout: Layout, excluded: pa.Table) -> dict[str, int]:
        """The sum of the shards' histograms, less the part of the excluded samples, whose depth is read for it."""

        def part(row: dict[str, Any]) -> Array:
            folder = self._converted[row["row"] // layout.rows].folder
            counts, held = np.zeros(len(EDGES), np.int64), shapes(row)
            readers = {name: ArrayReader(folder, layout.grids[name]) for name in ("depth", "sky") if name in held}
            with contextlib.suppress(DamagedStore):  # which may be why it is excluded
                sample: Sample = {name: reader.whole(row["row"], held[name]) for name, reader in readers.items()}
                statistics.measure(sample, curve_of(header), counts)
            return counts

        total = np.sum([receipt.notes.histogram for receipt in self._converted.values()], axis=0)
        with ThreadPoolExecutor(8) as threads:
            return statistics.by_edge(total - sum(threads.map(part, excluded.to_pylist())))

    def _index(self) -> metadata.Index:
        held = with_status(self._written, "ok")
        rows = held["row"].to_numpy()
        count = int(rows.max()) + 1

        def spread(name: str) -> Array:
            text = pa.types.is_string(held[name].type)
            values = np.zeros(count, np.dtypes.StringDType()) if text else np.full(count, np.nan)
            values[rows] = held[name].to_pylist() if text else held[name].to_numpy()
            return values

        sizes = {}
        for name in self.attributes.fields:
            lists = held[f"{name}_shape"]
            sizes[name] = np.zeros((count, len(self.attributes.layout.grids[name].chunk)), np.int32)
            present = rows[pc.is_valid(lists).to_numpy()]
            sizes[name][present] = pc.list_flatten(lists).to_numpy().reshape(len(present), -1)
        labels = {name: spread(name) for name in self.attributes.labels}
        return metadata.Index(spread("id"), spread("split"), np.bincount(rows) > 0, sizes, labels)

    def files(self) -> dict[str, bytes]:
        """All of the store but its shards and their receipts."""
        return metadata.files(self.attributes, self._index()) | self.manifest.files(metadata.MANIFEST)
