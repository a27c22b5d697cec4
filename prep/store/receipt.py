"""A shard's receipt: what its task made of each sample. It is written last, so a shard with a receipt is done."""

import re
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import pyarrow as pa

from prep.errors import DamagedStore
from prep.fields import Sample
from prep.schema.layout import Layout
from prep.schema.records import to_json
from prep.schema.store import ReceiptNotes
from prep.store import shards, tables
from prep.store.folder import Fingerprint, Folder, fingerprint
from prep.store.metadata import RECORDS

_NAME = re.compile(rf"{RECORDS}/shard-(\d+)(?:\.(\w+))?\.parquet")


@dataclass(frozen=True)
class Receipt:
    """The record of one task's files in `folder`. `key` names the derivation, and is empty for the conversion.

    `stored` is the fingerprint of the receipt's own file, if it has one yet.
    """

    folder: Folder
    shard: int
    key: str
    table: pa.Table
    notes: ReceiptNotes
    stored: Fingerprint | None = None

    @property
    def name(self) -> str:
        return self.name_of(self.shard, self.key)

    @cached_property
    def files(self) -> dict[str, Fingerprint]:
        return {name: Fingerprint(*found) for name, found in self.notes.files.items()}

    def ids(self) -> dict[int, str]:
        """The ids of its samples, by their row in the shard."""
        return dict(zip(self.table["row"].to_pylist(), self.table["id"].to_pylist(), strict=True))

    def holds_the_same(self, other: "Receipt") -> bool:
        """Whether both have equal values in equal rows. Their bytes may differ, as releases of a compressor do."""
        return self.files.keys() == other.files.keys() and self._contents() == other._contents()

    def _contents(self) -> dict[int, dict[str, Any]]:
        names = ["id", "row", *(name for name in self.table.column_names if name.endswith("_digest"))]
        rows = self.table.select(names).to_pylist()
        return {row["row"]: {name: value for name, value in row.items() if value is not None} for row in rows}

    def write(self, folder: Folder) -> Fingerprint:
        return folder.write(self.name, tables.to_parquet(self.table, to_json(self.notes)))

    @staticmethod
    def name_of(shard: int, key: str = "") -> str:
        return f"{RECORDS}/shard-{shard}{key and '.'}{key}.parquet"

    @classmethod
    def read(cls, folder: Folder, shard: int, key: str = "") -> "Receipt":
        data = folder.read(name := cls.name_of(shard, key))
        table, notes = tables.from_parquet(data, name)
        try:
            return cls(folder, shard, key, table, msgspec.convert(notes, ReceiptNotes), fingerprint(data))
        except msgspec.ValidationError as error:
            raise DamagedStore(f"{name} is unreadable: {error}") from None

    @staticmethod
    def among(names: Iterable[str]) -> list[tuple[int, str]]:
        """The shard and the key of each receipt among these files."""
        return sorted((int(match[1]), match[2] or "") for match in map(_NAME.fullmatch, names) if match)


class SampleWriter(AbstractContextManager["SampleWriter"]):
    """Writes samples into one shard of each of their fields. On leaving the context, the files are on disk."""

    def __init__(self, folder: Folder, layout: Layout, shard: int) -> None:
        self._folder, self._layout, self._shard = folder, layout, shard
        self._writers: dict[str, shards.ShardWriter] = {}
        self._open = ExitStack()
        self.files: dict[str, tuple[int, str]] = {}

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
            columns |= {f"{name}_digest": shards.digest(array), f"{name}_shape": array.shape or (1,)}
        return columns
