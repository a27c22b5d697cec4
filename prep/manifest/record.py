"""A manifest: a small JSON summary, and a Parquet table beside it with one row for each sample."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from prep.errors import PrepError
from prep.fields import DEPTH_MASK
from prep.locations import Location, absolute, is_url, read_limited
from prep.manifest import statistics
from prep.schema import manifest as schema
from prep.schema.manifest import Example, Header, Reason, Summary
from prep.schema.records import to_json
from prep.store import metadata, tables
from prep.store.folder import Folder
from prep.store.reader import finished
from prep.store.tables import column, with_status

_EXAMPLES = 20
_BOOKKEEPING = ("row", "stamp", "reads", "reads_hash")
SUMMARY_MEGABYTES, _TABLE_MEGABYTES = 64, 1000


def read_file(location: Location) -> bytes:
    """One of a manifest's two files."""
    try:
        return read_limited(location, _TABLE_MEGABYTES if str(location).endswith(".parquet") else SUMMARY_MEGABYTES)
    except FileNotFoundError:
        raise
    except OSError as error:
        raise PrepError(f"Cannot read {location} as a manifest: {error.strerror or error}.") from None


def tally(values: pa.ChunkedArray) -> dict[str, int]:
    return dict(sorted((entry["values"], entry["counts"]) for entry in pc.value_counts(values.drop_null()).to_pylist()))


def _digest(table: pa.Table, names: Iterable[str]) -> str:
    state = hashlib.sha256()
    for name in names:
        state.update(f"\0{name}\0".encode())
        if pa.types.is_string(table[name].type):
            state.update("\0".join(table[name].to_pylist()).encode())
        else:
            state.update(pc.fill_null(table[name], 0).to_numpy().astype("<u8").tobytes())
    return state.hexdigest()


def _text(record: Any) -> bytes:
    return (json.dumps(record, indent=2, sort_keys=True, ensure_ascii=False) + "\n").encode()


def _seal(record: Any) -> dict[str, str]:
    """The notes by which a table names the summary that it belongs to."""
    return {"summary": hashlib.sha256(_text(record)).hexdigest()}


def by_reason(table: pa.Table) -> dict[str, Reason]:
    """Samples that were not written, with the first few of each reason in full."""
    found = {}
    for reason, count in tally(column(table, "reason")).items():
        rows = table.filter(pc.equal(table["reason"], reason)).slice(0, _EXAMPLES).to_pylist()
        examples = [Example(row["id"], row.get("file") or "", row.get("detail") or "") for row in rows]
        found[reason] = Reason(count, examples)
    return found


@dataclass(frozen=True)
class Manifest:
    """The record of what a store holds and how it was made.

    `summary` has the keys of the manifest's JSON as attributes. `table` is an Arrow table with a row for each sample,
    sorted by id, or None if only the JSON is at hand.
    """

    summary: Summary
    table: pa.Table | None

    @classmethod
    def of(
        cls,
        header: Header,
        table: pa.Table,
        machine_dependent: Collection[str],
        counts: Mapping[str, int],
        underived: Mapping[str, int],
    ) -> "Manifest":
        """The manifest of a store, as yet without its histogram. `table` has every sample, written or not.

        The `machine_dependent` fields stay out of the content digest, and get digests of their own.
        """
        kept = (n for n in table.column_names if n not in _BOOKKEEPING and not n.endswith("_shape"))
        table = table.select(sorted(name for name in kept if table[name].null_count < len(table) or name == "split"))
        table = table.sort_by("id").combine_chunks()
        ok = with_status(table, "ok")
        fields = tables.field_names(ok)
        summary = Summary.taking(
            header,
            format=schema.FORMAT,
            masks=header.masks if DEPTH_MASK.name in fields else None,
            samples=len(ok),
            splits=tally(ok["split"]),
            fields={name: len(ok) - ok[f"{name}_digest"].null_count for name in fields},
            depth_statistics=statistics.of_depth(ok),
            mask_statistics=statistics.of_masks(ok),
            counts=dict(counts),
            skipped=by_reason(with_status(table, "skipped")),
            rejected=by_reason(with_status(table, "rejected")),
            excluded_samples=len(with_status(table, "excluded")),
            underived=dict(underived),
            digest=_digest(ok, ["id", "split", *(f"{n}_digest" for n in fields if n not in machine_dependent)]),
            source_digest=_digest(ok, ["id", "source"]) if len(ok) else "",
            other_digests={n: _digest(ok, ["id", f"{n}_digest"]) for n in fields if n in machine_dependent},
        )
        return cls(summary, table)

    def files(self, name: str, owner: str | None = None) -> dict[str, bytes]:
        record, labels = to_json(self.summary), {"owner": owner} if owner else {}
        return {tables.beside(name): tables.to_parquet(self.table, _seal(record), **labels), name: _text(record)}

    @classmethod
    def parse(cls, read: Callable[[str], bytes], name: str, columns: Callable[[str], bool] | None = None) -> "Manifest":
        """The manifest called `name`, from a function that reads files. A table of another manifest is not used."""
        summary = schema.parse(data := read(name), name)
        try:
            table, notes = tables.from_parquet(read(tables.beside(name)), tables.beside(name), columns)
        except FileNotFoundError:
            return cls(summary, None)
        notes.pop("owner", None)
        return cls(summary, table if notes == _seal(json.loads(data)) else None)

    @classmethod
    def in_store(cls, folder: Folder, columns: Callable[[str], bool] | None = None) -> "Manifest":
        with contextlib.suppress(FileNotFoundError, PrepError):
            if (manifest := cls.parse(folder.read, metadata.MANIFEST, columns)).table is not None:
                return manifest
        raise metadata.lost_manifest(folder)

    @classmethod
    def load(cls, location: Location, columns: Callable[[str], bool] | None = None) -> "Manifest":
        """Read a manifest file, or the manifest of a store. `columns` chooses the table's columns by their names."""
        place = absolute(location)
        if os.path.isfile(place) or (is_url(place) and place.endswith(".json")):
            parent, _, name = place.rpartition("/")
            return cls.parse(lambda each: read_file(f"{parent}/{each}"), name, columns)
        if place.endswith(".json"):
            raise PrepError(f"There is no manifest at {place}.")
        return cls.in_store(finished(place)[0], columns)


def owner_of(path: Path) -> str | None:
    """Which store a manifest file was written for. Its table still tells that during a merge conflict."""
    with contextlib.suppress(OSError, PrepError):
        table = path.with_name(tables.beside(path.name))
        return tables.from_parquet(read_file(table), table.name, lambda _: False)[1].get("owner")
    return None
