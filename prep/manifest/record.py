"""A manifest: a small JSON summary, and a Parquet table beside it with one row for each sample."""

import contextlib
import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.errors import DamagedStore, PrepError
from prep.locations import Location, absolute, is_url, read_limited
from prep.manifest import statistics
from prep.store.folder import Folder
from prep.store.metadata import RECORDS
from prep.store.reader import finished
from prep.store.receipt import column_type, from_parquet, to_parquet

FORMAT = 1
IN_STORE = f"{RECORDS}/manifest.json"
# These depend on the processor, so they stay out of the content digest.
UNSTEADY = ("matches", "terrain")
_REQUIRED = frozenset(
    "recipe options limit splits_from masks samples splits fields depth_statistics skipped rejected digest "  # noqa: SIM905
    "source_digest other_digests".split()
)
_EXAMPLES = 20
_BOOKKEEPING = ("row", "stamp", "reads", "reads_hash")
_SUMMARY_MEGABYTES, _TABLE_MEGABYTES = 64, 1000


def table_name(summary_name: str) -> str:
    return summary_name.removesuffix(".json") + ".samples.parquet"


def read_file(location: Location) -> bytes:
    """One of a manifest's two files."""
    try:
        return read_limited(location, _TABLE_MEGABYTES if str(location).endswith(".parquet") else _SUMMARY_MEGABYTES)
    except FileNotFoundError:
        raise
    except OSError as error:
        raise PrepError(f"Cannot read {location} as a manifest: {error.strerror or error}.") from None


def column(table: pa.Table, name: str) -> pa.ChunkedArray:
    """A column, all null if no sample gave it a value."""
    return table[name] if name in table.column_names else pa.chunked_array([pa.nulls(len(table), column_type(name))])


def with_status(table: pa.Table, status: str) -> pa.Table:
    chosen = pc.equal(table["status"], status)
    return table if pc.all(chosen).as_py() else table.filter(chosen)


def field_names(table: pa.Table) -> list[str]:
    held = (name for name in table.column_names if name.endswith("_digest") and table[name].null_count < len(table))
    return sorted(name.removesuffix("_digest") for name in held)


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


def by_reason(table: pa.Table) -> dict[str, Any]:
    """Samples that were not written, with the first few of each reason in full."""
    found = {}
    for reason, count in tally(column(table, "reason")).items():
        rows = table.filter(pc.equal(table["reason"], reason)).slice(0, _EXAMPLES).to_pylist()
        examples = [{key: row[key] for key in ("id", "file", "detail") if row.get(key)} for row in rows]
        found[reason] = {"count": count, "first": examples}
    return found


@dataclass(frozen=True)
class Manifest:
    """`table` is sorted by id, and is None where only the summary is at hand."""

    summary: dict[str, Any]
    table: pa.Table | None

    @classmethod
    def of(cls, header: Mapping[str, Any], table: pa.Table, shard_notes: Iterable[Mapping[str, Any]]) -> "Manifest":
        """The manifest of a build: `header` says how it was made, and `table` has every sample, written or not."""
        kept = (n for n in table.column_names if n not in _BOOKKEEPING and not n.endswith("_shape"))
        table = table.select(sorted(name for name in kept if table[name].null_count < len(table) or name == "split"))
        table = table.sort_by("id").combine_chunks()
        histogram, counts = np.zeros(len(statistics.EDGES), np.int64), Counter[str]()
        for notes in shard_notes:
            histogram += notes["histogram"]
            counts.update(notes["counts"])
        ok = with_status(table, "ok")
        fields = field_names(ok)
        steady = [f"{name}_digest" for name in fields if name not in UNSTEADY]
        summary = {
            **header,
            "format": FORMAT,
            "samples": len(ok),
            "splits": tally(ok["split"]),
            "fields": {name: len(ok) - ok[f"{name}_digest"].null_count for name in fields},
            "depth_statistics": statistics.summarise(ok, histogram.tolist()),
            "counts": dict(counts),
            "skipped": by_reason(with_status(table, "skipped")),
            "rejected": by_reason(with_status(table, "rejected")),
            "digest": _digest(ok, ["id", "split", *steady]),
            "source_digest": _digest(ok, ["id", "source"]) if len(ok) else "",
            "other_digests": {name: _digest(ok, ["id", f"{name}_digest"]) for name in fields if name in UNSTEADY},
            "mask_statistics": _mask_statistics(ok) if header["masks"] else None,
        }
        return cls(json.loads(json.dumps(summary)), table)

    def text(self) -> bytes:
        return (json.dumps(self.summary, indent=2, sort_keys=True, ensure_ascii=False) + "\n").encode()

    def _seal(self) -> dict[str, str]:
        return {"summary": hashlib.sha256(self.text()).hexdigest()}

    def files(self, name: str, owner: str | None = None) -> dict[str, bytes]:
        labels = {"owner": owner} if owner else {}
        return {table_name(name): to_parquet(self.table, self._seal(), **labels), name: self.text()}

    @classmethod
    def parse_summary(cls, data: bytes, name: str) -> "Manifest":
        try:
            summary = json.loads(data)
            number = int(summary["format"])
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            raise PrepError(f"{name} is not a manifest of prep's.") from None
        if number > FORMAT:
            raise PrepError(f"{name} has manifest format {number}, and this prep reads up to {FORMAT}. Upgrade prep.")
        if missing := sorted(_REQUIRED - summary.keys()):
            raise PrepError(f"{name} is not a whole manifest: it has no {missing[0]!r}.")
        return cls(summary, None)

    @classmethod
    def parse(cls, read: Callable[[str], bytes], name: str, columns: Callable[[str], bool] | None = None) -> "Manifest":
        """The manifest called `name`, from a function that reads files. A table of another manifest is not used."""
        alone = cls.parse_summary(read(name), name)
        try:
            table, notes = from_parquet(read(table_name(name)), table_name(name), columns)
        except FileNotFoundError:
            return alone
        notes.pop("owner", None)
        return cls(alone.summary, table if notes == alone._seal() else None)

    @classmethod
    def in_store(cls, folder: Folder, columns: Callable[[str], bool] | None = None) -> "Manifest":
        try:
            manifest = cls.parse(folder.read, IN_STORE, columns)
        except (FileNotFoundError, PrepError):
            manifest = None
        if manifest is None or manifest.table is None:
            raise DamagedStore(f"{folder.location} has lost its copy of its manifest, or the copy is damaged.")
        return manifest

    @classmethod
    def load(cls, location: Location, columns: Callable[[str], bool] | None = None) -> "Manifest":
        """A manifest file, or the manifest of a store."""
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
        table = path.with_name(table_name(path.name))
        return from_parquet(read_file(table), table.name, lambda _: False)[1].get("owner")
    return None


def _mask_statistics(ok: pa.Table) -> dict[str, Any]:
    masked = ok.filter(pc.is_valid(ok["terrain_digest"]))
    share = statistics.total(masked, "terrain_pixels") / max(1, statistics.total(masked, "valid_pixels"))
    return {
        "kept_share": statistics.rounded(share),
        "pose_wrong": masked.filter(masked["pose_wrong"])["id"].to_pylist(),
    }
