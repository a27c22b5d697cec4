"""Everything in a store but its shards: the Zarr metadata, and the small arrays that list its samples."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import xxhash

from prep import kinds
from prep.errors import DamagedStore, PrepError
from prep.fields import Array, Field
from prep.schema import manifest, migration
from prep.schema.layout import Layout
from prep.schema.records import to_json
from prep.schema.store import FORMAT, Attributes, Unfinished
from prep.store import shards
from prep.store.folder import Fingerprint, Folder, fingerprint

ROOT = "zarr.json"
RECORDS = "_prep"
MANIFEST = f"{RECORDS}/manifest.json"
_CRC: dict[str, Any] = {"name": "crc32c"}
_KEYS: Any = {"name": "default", "configuration": {"separator": "."}}


@dataclass(frozen=True)
class Index:
    """One entry for each row of the store. `shapes` has the stored fields, and `labels` the scenes and times."""

    ids: Array
    splits: Array
    ok: Array
    shapes: Mapping[str, Array]
    labels: Mapping[str, Array]


def _checksum(attributes: Mapping[str, Any]) -> str:
    covered = {key: value for key, value in attributes.items() if key != "checksum"}
    return xxhash.xxh3_64_hexdigest(json.dumps(covered, sort_keys=True).encode())


def _dimensions(field: Field) -> list[str]:
    """xarray wants one length for each name."""
    if field.per_pixel:
        return ["sample", "y", "x", *("channel" if size == 3 else f"{field.name}_channel" for size in field.shape[2:])]
    return ["sample", *(f"{field.name}_{axis}" for axis in range(len(field.shape) or 1))]


def files(attributes: Attributes | Unfinished, index: Index | None = None) -> dict[str, bytes]:
    """The metadata files of a store, by name. Without an index, there is only the root."""
    import zarr

    written: dict[str, Any] = {}
    record = to_json(attributes) | {"format": FORMAT, "finished": isinstance(attributes, Attributes)}
    group = zarr.create_group(
        zarr.storage.MemoryStore(written), attributes={"prep": record | {"checksum": _checksum(record)}}
    )
    if attributes.layout and index:
        _add_arrays(group, attributes.layout, index)
        # Without this, xarray warns on opening, and zarr-python on seeing the folder of records.
        with warnings.catch_warnings(action="ignore", category=zarr.errors.ZarrUserWarning):
            zarr.consolidate_metadata(group.store)
    return {name: buffer.to_bytes() for name, buffer in written.items()}


def _add_arrays(group: Any, layout: Layout, index: Index) -> None:
    lists = {"id": index.ids, "split": index.splits, "ok": index.ok, **index.labels}
    for name, values in (lists | {f"{name}_shape": shapes for name, shapes in index.shapes.items()}).items():
        group.create_array(
            name,
            data=values,
            chunks=values.shape,
            compressors=[{"name": "zstd", "configuration": {"level": 1, "checksum": False}}, _CRC],
            chunk_key_encoding=_KEYS,
            dimension_names=["sample", *(f"axes{size}" for size in values.shape[1:])],
            config={"write_empty_chunks": True},
        )
    largest = {name: shapes.max(axis=0).clip(1).tolist() for name, shapes in index.shapes.items()}
    frames = [shape[:2] for name, shape in largest.items() if layout.grids[name].field.per_pixel]
    for name, shape in largest.items():
        grid = layout.grids[name]
        if grid.field.per_pixel:
            shape[:2] = np.max(frames, axis=0).tolist()
        group.create_array(
            name,
            shape=(len(index.ok), *shape),
            dtype=grid.dtype,
            chunks=(1, *grid.chunk),
            shards=(grid.rows, *grid.room),
            compressors=[shards.codec(grid), _CRC],
            fill_value=grid.fill,
            chunk_key_encoding=_KEYS,
            dimension_names=_dimensions(grid.field),
        )


def read_attributes(folder: Folder) -> Attributes | Unfinished | None:
    """The group's `prep` attribute, or None if the folder is not a store."""
    try:
        record: dict[str, Any] = json.loads(folder.read(ROOT))["attributes"]["prep"]
        number = int(record["format"])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        if folder.exists(MANIFEST):
            raise DamagedStore(f"{folder.location}/{ROOT} is missing or unreadable.") from None
        return None
    if number > FORMAT:
        raise PrepError(
            f"{folder.location} has store format {number}, and this prep reads up to {FORMAT}. Upgrade prep."
        )
    if record.get("checksum") != _checksum(record):
        raise DamagedStore(f"{folder.location}/{ROOT} has been changed: its `prep` attribute fails its checksum.")
    record = migration.attributes(record) if number == 1 else record
    found = msgspec.convert(record, Attributes) if record["finished"] else msgspec.convert(record, Unfinished)
    if layout := found.layout:
        return found.but(layout=layout.with_fields(kinds.of(field).field for field in layout.fields))
    return found


def lost_manifest(folder: Folder) -> DamagedStore:
    return DamagedStore(f"{folder.location} has lost its copy of its manifest, or the copy is damaged.")


def read_summary(folder: Folder) -> manifest.Summary:
    try:
        return manifest.parse(folder.read(MANIFEST), MANIFEST)
    except (FileNotFoundError, PrepError):
        raise lost_manifest(folder) from None


def read_index(folder: Folder, attributes: Attributes, listed: Mapping[str, Fingerprint]) -> Index:
    """The small arrays. Those that `listed` names must match it, or a half-copied store could mix two versions."""
    import zarr
    from zarr.core.buffer.cpu import Buffer

    def array(name: str, axes: int) -> Array:
        # Read here and not by zarr-python, which would take a missing chunk for fill values.
        chunk = "c" + ".0" * axes
        try:
            found: Any = {key: Buffer.from_bytes(folder.read(f"{name}/{key}")) for key in (ROOT, chunk)}
        except FileNotFoundError as error:
            raise DamagedStore(f"{folder.location} has lost a file of its array `{name}`.") from error
        try:
            if (expected := listed.get(f"{name}/{chunk}")) and expected != fingerprint(found[chunk].to_bytes()):
                raise ValueError("it is not the one that was written")
            values = zarr.open_array(zarr.storage.MemoryStore(found), zarr_format=3, mode="r")
            if values.shape != values.chunks:
                raise ValueError("its shape has been changed")
            return np.asarray(values[...])
        except Exception as error:
            raise DamagedStore(f"{folder.location} has a damaged array `{name}`: {error}") from error

    shapes = {name: array(f"{name}_shape", 2) for name in attributes.fields}
    labels = {name: array(name, 1) for name in attributes.labels}
    return Index(array("id", 1), array("split", 1), array("ok", 1), shapes, labels)
