"""What `prep check` keeps in a store: each sample's measures, and the suspects, for `prep show` and the next check."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from prep.checking import measures, suspects
from prep.checking.selection import Reader, in_sequence
from prep.checking.suspects import Suspect
from prep.manifest.record import Manifest
from prep.store import memo, tables
from prep.store.reader import Store

_LABELS = ("id", "scene", "split", "time", "status")
_SUSPECTS = pa.schema({"id": pa.string(), "kind": pa.string(), "score": pa.float64(), "evidence": pa.string()})


def reader_of(store: Store) -> Reader:
    return Reader(store.attributes, {name: store.types[name] for name in store.attributes.fields})


def samples_of(store: Store) -> pa.Table:
    """The store's samples `in_sequence`, with what the manifest says of them, and the `key` of their measures."""
    manifest = Manifest.in_store(store.folder, lambda n: n in _LABELS or n in suspects.COLUMNS or n.endswith("_digest"))
    table = in_sequence(tables.with_status(manifest.table, "ok"))
    return table.append_column("key", measures.keys(reader_of(store), table))


def _current(kept: pa.Table, samples: pa.Table) -> pa.Table:
    """The rows of the samples that the store still has, unchanged."""
    keys = samples["key"].take(pc.index_in(kept["id"], value_set=samples["id"].combine_chunks()))
    return kept.filter(pc.equal(kept["key"], keys))


@dataclass(frozen=True)
class Kept:
    """`listed` is the digest of the last list that was written for `prep exclude`, which may therefore be replaced."""

    measures: pa.Table
    suspects: list[Suspect]
    listed: str = ""

    @classmethod
    def read(cls, store: Store, samples: pa.Table) -> "Kept":
        if not (found := memo.read(store.folder, memo.SCORES)):
            return cls(measures.tabulated([]), [])
        measured, named = (_current(tables.from_parquet(data, memo.SCORES)[0], samples) for data in found[:2])
        rows = [Suspect(**row) for row in named.select(_SUSPECTS.names).to_pylist()]
        return cls(measured if len(measured) else measures.tabulated([]), rows, found[2])

    def write(self, store: Store, samples: pa.Table) -> None:
        named = pa.Table.from_pylist([each._asdict() for each in self.suspects], _SUSPECTS)
        keys = samples["key"].take(pc.index_in(named["id"], value_set=samples["id"].combine_chunks()))
        parts = (tables.to_parquet(table, {}) for table in (self.measures, named.append_column("key", keys)))
        memo.write(store.folder, memo.SCORES, [*parts, self.listed])


def suspects_of(store: Store) -> list[Suspect]:
    """Those of the last check that are still as they were, the likeliest first."""
    return Kept.read(store, samples_of(store)).suspects if store.folder.exists(memo.SCORES) else []
