"""What `prep check` keeps in a store: each sample's measures, and the suspects, for `prep show` and the next check."""

from collections.abc import Callable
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


def reader_of(store: Store) -> Reader:
    return Reader(store.attributes, {name: store.types[name] for name in store.attributes.fields})


def _is_needed(name: str) -> bool:
    return name in _LABELS or name in suspects.COLUMNS or name.endswith("_digest")


def samples_of(store: Store, columns: Callable[[str], bool] = _is_needed) -> pa.Table:
    """The store's samples `in_sequence`, with what the manifest says of them, and the `key` of their measures."""
    table = in_sequence(tables.with_status(Manifest.in_store(store.folder, columns).table, "ok"))
    return table.append_column("key", measures.keys(reader_of(store), table))


def is_metric(store: Store) -> bool:
    return reader_of(store).depth.unit == "metres"


def _state(store: Store) -> list[object]:
    return [store.attributes.digest, store.attributes.other_digests]


@dataclass(frozen=True)
class Kept:
    """`suspects` are None if the store has changed since they were found.

    `listed` is the digest of the last list that was written for `prep exclude`, which may therefore be replaced.
    """

    measures: pa.Table
    suspects: list[Suspect] | None = None
    listed: str = ""

    @classmethod
    def read(cls, store: Store, samples: pa.Table) -> "Kept":
        """What is kept of the samples that the store still has, unchanged."""
        if not (found := memo.read(store.folder, memo.SCORES)):
            return cls(measures.tabulated([]))
        table = tables.from_parquet(found["measures"], memo.SCORES)[0]
        keys = samples["key"].take(pc.index_in(table["id"], value_set=samples["id"].combine_chunks()))
        table = table.filter(pc.equal(table["key"], keys))
        named = [Suspect(*each) for each in found["suspects"]] if found["state"] == _state(store) else None
        return cls(table if len(table) else measures.tabulated([]), named, found["listed"])

    def write(self, store: Store) -> None:
        named = {"suspects": self.suspects, "state": None if self.suspects is None else _state(store)}
        table = tables.to_parquet(self.measures, {})
        memo.write(store.folder, memo.SCORES, {"measures": table, "listed": self.listed} | named)

    def beside(self, samples: pa.Table) -> pa.Table:
        """The samples, with the measures of those that have any."""
        found = self.measures.take(pc.index_in(samples["id"], value_set=self.measures["id"].combine_chunks()))
        for name in {*found.column_names} - {*samples.column_names}:
            samples = samples.append_column(name, found[name])
        return samples

    def suspects_among(self, store: Store, samples: pa.Table) -> list[Suspect]:
        """The last check's suspects. If the store has changed since, they are found again by the measures that hold."""
        if self.suspects is not None or not store.folder.exists(memo.SCORES):
            return self.suspects or []
        return suspects.among({"": self.beside(samples)}, [""] * is_metric(store))[""]


def suspects_of(store: Store) -> list[Suspect]:
    """The suspects of the last check, or none if there has been no check."""
    if not store.folder.exists(memo.SCORES):
        return []
    return Kept.read(store, samples := samples_of(store)).suspects_among(store, samples)
