"""A shard's receipt: what its task made of each sample. It is written last, so a shard with a receipt is done."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from prep.errors import DamagedStore
from prep.fields import Sample
from prep.schema.layout import Layout
from prep.store import shards
from prep.store.folder import Fingerprint, Folder
from prep.store.metadata import RECORDS

MASK_COLUMNS = ("terrain_pixels", "sky_agreement", "pose_wrong")
_NAME = re.compile(rf"{RECORDS}/shard-(\d+)\.parquet")
_TYPES = {
    pa.string(): ("id", "scene", "split", "status", "reason", "detail", "file", "roles", "reads"),
    pa.uint64(): ("stamp", "source", "listing", "reads_hash"),
    pa.float32(): ("nearest", "median", "farthest", "sky_agreement"),
    pa.bool_(): ("pose_wrong",),
}


def column_type(name: str) -> pa.DataType:
    if name.endswith(("_digest", "_shape")):
        return pa.uint64() if name.endswith("_digest") else pa.list_(pa.int32())
    return next((kind for kind, names in _TYPES.items() if name in names), pa.int64())


def tabulate(rows: list[dict[str, Any]], always: Iterable[str] = ()) -> pa.Table:
    names = sorted({*always, *(name for row in rows for name in row)})
    return pa.table({name: pa.array([row.get(name) for row in rows], column_type(name)) for name in names})


def to_parquet(table: pa.Table, notes: Mapping[str, Any], **labels: str) -> bytes:
    table = table.replace_schema_metadata({"prep": json.dumps(notes, sort_keys=True), **labels})
    words = [name for name in ("scene", "split", "status", "reason", "roles", "reads") if name in table.column_names]
    pq.write_table(
        table, sink := pa.BufferOutputStream(), compression="zstd", use_dictionary=words, write_page_checksum=True
    )
    return bytes(sink.getvalue())


def from_parquet(data: bytes, name: str, columns: Any = None) -> tuple[pa.Table, dict[str, Any]]:
    """The table, and its notes with any `owner` label. `columns` tests a column's name, for reading only some."""
    try:
        file = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
        table = file.read(list(filter(columns, file.schema_arrow.names)), use_threads=False)
        labels = file.schema_arrow.metadata
        owner = {"owner": labels[b"owner"].decode()} if b"owner" in labels else {}
        return table.replace_schema_metadata(), json.loads(labels[b"prep"]) | owner
    except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
        raise DamagedStore(f"{name} is unreadable: {error}") from None


@dataclass(frozen=True)
class Receipt:
    """`table` has one row for each sample. `notes` holds the totals, and the settings that the shard was made with."""

    shard: int
    table: pa.Table
    files: Mapping[str, Fingerprint]
    notes: Mapping[str, Any]

    @property
    def name(self) -> str:
        return self.name_of(self.shard)

    @staticmethod
    def name_of(shard: int) -> str:
        return f"{RECORDS}/shard-{shard}.parquet"

    def to_bytes(self) -> bytes:
        return to_parquet(self.table, {**self.notes, "files": self.files})

    @classmethod
    def read(cls, folder: Folder, shard: int) -> "Receipt":
        table, notes = from_parquet(folder.read(cls.name_of(shard)), cls.name_of(shard))
        return cls(shard, table, {name: Fingerprint(*found) for name, found in notes.pop("files").items()}, notes)

    @staticmethod
    def shards_among(names: Iterable[str]) -> list[int]:
        return sorted(int(match[1]) for match in map(_NAME.fullmatch, names) if match)


class SampleWriter:
    """Writes samples into one shard of each of their fields. On leaving the context, the files are on disk."""

    def __init__(self, folder: Folder, layout: Layout, shard: int) -> None:
        self._folder, self._layout, self._shard = folder, layout, shard
        self._writers: dict[str, shards.ShardWriter] = {}
        self._open = ExitStack()
        self.files: dict[str, Fingerprint] = {}

    def __enter__(self) -> "SampleWriter":
        return self

    def __exit__(self, *failure: Any) -> None:
        if failure[0] is not None:
            self._open.__exit__(*failure)
            return
        with self._open:
            for name, writer in self._writers.items():
                self.files[self._layout.grids[name].file(self._shard)] = writer.finish()

    def add(self, row: int, sample: Sample) -> dict[str, Any]:
        """Write one sample, and return its digests and shapes as columns of the receipt."""
        columns: dict[str, Any] = {}
        for name, array in sample.items():
            if name not in self._writers:
                grid = self._layout.grids[name]
                append = self._open.enter_context(self._folder.create(grid.file(self._shard)))
                self._writers[name] = shards.ShardWriter(grid, append)
            self._writers[name].add(row, array)
            columns |= {f"{name}_digest": shards.digest(array), f"{name}_shape": array.shape}
        return columns
