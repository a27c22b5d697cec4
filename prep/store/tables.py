"""The Parquet tables of receipts and manifests, which have one row for each sample."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from prep.errors import DamagedStore
from prep.fields import Array

_TYPES = {
    pa.string(): ("id", "scene", "split", "status", "reason", "detail", "file", "roles", "reads"),
    pa.uint64(): ("stamp", "source", "listing", "reads_hash", "inputs"),
    pa.int64(): ("row", "depth_pixels", "valid_pixels", "sky_pixels", "clipped_pixels"),
    pa.float32(): ("nearest", "median", "farthest"),
    pa.float64(): ("time",),
}
_SCORE_TYPES = {"bool": pa.bool_(), "int": pa.int64(), "float": pa.float32()}


def beside(summary_name: str) -> str:
    """The name of the table that goes with a manifest's JSON file."""
    return summary_name.removesuffix(".json") + ".samples.parquet"


def column_type(name: str) -> pa.DataType | None:
    """The type of one of prep's own columns."""
    if name.endswith(("_digest", "_shape")):
        return pa.uint64() if name.endswith("_digest") else pa.list_(pa.int32())
    return next((kind for kind, names in _TYPES.items() if name in names), None)


def tabulate(rows: list[dict[str, Any]], scores: Mapping[str, str] = {}, *always: str) -> pa.Table:
    names = sorted({"id", "row", *always, *(name for row in rows for name in row)})
    types = {name: column_type(name) or _SCORE_TYPES[scores[name]] for name in names}
    return pa.table({name: pa.array([row.get(name) for row in rows], types[name]) for name in names})


def column(table: pa.Table, name: str) -> pa.ChunkedArray:
    """A column, all null if no sample gave it a value."""
    if name in table.column_names:
        return table[name]
    return pa.chunked_array([pa.nulls(len(table), column_type(name) or pa.int64())])


def numbers(table: pa.Table, name: str) -> Array:
    """A column as floats, with NaN where a sample has no value."""
    return np.asarray(column(table, name).cast(pa.float64()).to_numpy(), float)


def with_status(table: pa.Table, status: str) -> pa.Table:
    chosen = pc.equal(table["status"], status)
    return table if pc.all(chosen).as_py() else table.filter(chosen)


def field_names(table: pa.Table) -> list[str]:
    held = (name for name in table.column_names if name.endswith("_digest") and table[name].null_count < len(table))
    return sorted(name.removesuffix("_digest") for name in held)


def shapes(row: Mapping[str, Any]) -> dict[str, list[int]]:
    """The shape of each array that a receipt's row has."""
    return {name.removesuffix("_shape"): shape for name, shape in row.items() if name.endswith("_shape") and shape}


def stacked(by_shard: Mapping[int, pa.Table], rows: int) -> pa.Table:
    """The tables of shards as one, whose column `row` counts through the store."""
    moved = (t.drop_columns("row").append_column("row", pc.add(t["row"], n * rows)) for n, t in by_shard.items())
    return pa.concat_tables([tabulate([]), *moved], promote_options="default")


def to_parquet(table: pa.Table, notes: Mapping[str, Any], **labels: str) -> bytes:
    table = table.replace_schema_metadata({"prep": json.dumps(notes, sort_keys=True), **labels})
    words = [name for name in ("scene", "split", "status", "reason", "roles", "reads") if name in table.column_names]
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", use_dictionary=words, write_page_checksum=True)
    return bytes(sink.getvalue())


def from_parquet(
    data: bytes, name: str, columns: Callable[[str], bool] | None = None
) -> tuple[pa.Table, dict[str, Any]]:
    """The table, and its notes with any `owner` label. `columns` tests a column's name, for reading only some."""
    try:
        file = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
        table = file.read(list(filter(columns, file.schema_arrow.names)), use_threads=False)
        labels = file.schema_arrow.metadata
        owner = {"owner": labels[b"owner"].decode()} if b"owner" in labels else {}
        return table.replace_schema_metadata(), json.loads(labels[b"prep"]) | owner
    except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
        raise DamagedStore(f"{name} is unreadable: {error}") from None
