"""`prep.open`: a finished store as a sequence of samples."""

import contextlib
import html
import operator
import os
import warnings
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, SupportsIndex

import numpy as np
import numpy.typing as npt

from prep import kinds, units
from prep.errors import DamagedStore, PrepError
from prep.fields import Array, Field, Sample, Size, Window, decoded_name
from prep.geometry.curves import Depth
from prep.locations import Location
from prep.schema.layout import Grid
from prep.schema.store import Attributes
from prep.store import journal, median, metadata, overview, s3
from prep.store.cache import ChunkCache
from prep.store.folder import Folder, LocalFolder
from prep.store.remote import RemoteReader
from prep.store.shards import ArrayReader
from prep.store.snapshot import Snapshot

# Beside a store: the one that is being built, and the one that is being replaced.
BUILDING, RETIRING = ".prep-build", ".prep-old"


def finished(location: Location) -> tuple[Folder, Attributes]:
    """The folder and attributes of the finished store at `location`."""
    folder = Folder.at(location)
    shown = folder.location
    if isinstance(folder, LocalFolder):
        real = os.path.realpath(shown)
        # Between the two renames of a swap, or after a run that died there, the store has its retiring name.
        for path in (real, real + RETIRING, real):
            candidate = LocalFolder(path)
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                candidate.pin()
                folder = candidate
                break
    attributes = metadata.read_attributes(folder)
    if isinstance(attributes, Attributes):
        return folder, attributes
    if attributes or os.path.isdir(os.path.realpath(shown) + BUILDING):
        raise PrepError(f"The store {shown} is unfinished. Run the same `prep run` command again to finish it.")
    raise PrepError(f"There is no store at {shown}. `prep run` makes one, and `prep list` shows those that exist.")


class Store:
    """A finished store as a sequence of samples, in the order of their ids. `prep.open` returns one.

    `store[key]` reads a sample as a dict of NumPy arrays and labels. Here and in every method, a `key` is an id or a
    position. `len(store)`, iteration and `id in store` work too. It is safe across threads, fork and pickling.
    """

    def __init__(self, location: Location, cache: ChunkCache | None = None) -> None:
        self.location, self._cache = Folder.at(location).location, cache
        self.folder, self.attributes = finished(location)
        self.is_remote = not isinstance(self.folder, LocalFolder)
        try:
            index = self._read_index(self.folder)
        except DamagedStore:
            if not (staging := journal.staging(self.folder)):
                self._check_replaced()
                raise
            self.attributes = finished(staging.location)[1]  # its shards are in place, and its records on their way
            index = self._read_index(staging)
        rows = np.flatnonzero(index.ok)
        # NumPy arrays and not lists, whose reference counts would make each forked worker copy them.
        self._rows = rows[np.argsort(index.ids[rows], kind="stable")]
        self._ids, self._splits = index.ids[self._rows], index.splits[self._rows]
        self._labels = {name: values[self._rows] for name, values in index.labels.items()}
        if self.attributes.format == 1 and "scene" not in self._grids:
            self._labels = _scenes_in_manifest(self.folder, self._ids)
        self._shapes = {name: shapes[self._rows] for name, shapes in index.shapes.items()}
        self._arrays = {name: self._reader(self._grids[name]) for name in self._shapes}
        self._kinds = {name: kinds.of(self._grids[name].field) for name in self._shapes}
        self.types: dict[str, Field] = {
            field.name: field for kind in self._kinds.values() for field in (kind.decoded_field, kind.field)
        }
        """The `Field` of each array by name, which gives its dtype, shape and kind."""
        self.depth = Depth.of(self.attributes.depth) if self.attributes.depth else None
        """What the stored `depth` means: its curve, kind and unit. None if the store has no depth."""
        self.camera_model: str | None = self.attributes.info.get("camera_model")
        """The name of the lens model that `distortion` belongs to, or None if the recipe names none."""

    def _read_index(self, records: Folder) -> metadata.Index:
        self._grids, copy, opened = self.attributes.layout.grids, None, None
        if self.is_remote and (got := s3.get(f"{records.location}/{metadata.INDEX}")):
            copy, opened = got[0], got[1].read
        self._snapshot = Snapshot(self.folder, records, opened)
        return metadata.read_index(records, self.attributes, self._snapshot.listed, copy)

    def _reader(self, grid: Grid) -> ArrayReader:
        if self.is_remote:
            return RemoteReader(self.folder, grid, self._snapshot, self._cache)
        return ArrayReader(self.folder, grid)

    def __reduce__(self) -> tuple[Any, ...]:
        versions = dict(self._snapshot.tokens), self._snapshot.opened
        return _reopened, (self.location, self._cache, self.attributes.checksum, *versions)

    def __prep_digest__(self, ignored: Collection[str]) -> object:
        """What a function that uses this store depends on, if it is not to depend on the `ignored` fields."""
        others = sorted(entry for entry in self.attributes.other_digests.items() if entry[0] not in ignored)
        return self.attributes.digest, others, self.depth

    def __repr__(self) -> str:
        return f"<prep store {self.location}: {len(self):,} samples of {', '.join(self.fields)}>"

    def _repr_html_(self) -> str:
        """What `prep show` prints, for notebooks."""
        return f"<pre>{html.escape(self.describe())}</pre>"

    def describe(self) -> str:
        """The summary that `prep show` prints. It reads some of the depth maps, for their median."""
        holders, names = self.positions(having=["depth"]), ("depth", "sky")
        middle = partial(median.of_pixels, holders=holders, read=lambda at: self.distances(self.arrays(at, names)))
        return units.printable("\n".join(overview.lines(self.location, self.folder, middle)))

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.read, range(len(self)))

    def __contains__(self, id: str) -> bool:
        position = bisect_left(self._ids, id)
        return position < len(self) and bool(self._ids[position] == id)

    def __getitem__(self, key: str | SupportsIndex) -> dict[str, Any]:
        return self.read(key)

    @cached_property
    def ids(self) -> list[str]:
        """The ids of all samples, sorted, so that `ids[position]` is that sample's id."""
        return list(self._ids.tolist())

    @property
    def fields(self) -> list[str]:
        """The names of the fields that at least one sample holds, sorted."""
        return sorted(set(map(decoded_name, self._shapes)))

    def fields_of(self, key: str | SupportsIndex) -> list[str]:
        """The names of the fields that one sample holds, sorted. It reads no pixels."""
        position = self.position(key)
        return sorted({decoded_name(name) for name, shapes in self._shapes.items() if shapes[position].any()})

    def positions(self, split: str | None = None, having: Collection[str] = ()) -> Array:
        """The positions of the samples in `split` (None for any) that hold every field in `having`."""
        chosen = np.ones(len(self), bool) if split is None else self._splits == split
        for field in having:
            held = [shapes.any(axis=1) for name, shapes in self._shapes.items() if field in (name, decoded_name(name))]
            chosen &= np.any(held, axis=0)
        return np.flatnonzero(chosen)

    def absent(self, split: str | None = None) -> list[str]:
        """The ids in `split` (None for any) that were skipped, rejected or excluded, and so cannot be read."""
        summary = metadata.read_summary(self.folder)
        if not (summary.skipped or summary.rejected or summary.excluded_samples):
            return []
        from prep.store import tables

        table = _manifest_table(self.folder, "id", "split", "status")
        rows = zip(*(tables.column(table, name).to_pylist() for name in ("id", "split", "status")), strict=True)
        return sorted(id for id, its, status in rows if status != "ok" and its and split in (None, its))

    def position(self, key: str | SupportsIndex) -> int:
        """The position of a sample, from 0. An unknown id raises `KeyError`, and a number out of range `IndexError`."""
        if isinstance(key, str):
            if key not in self:
                raise KeyError(f"{self.location} has no sample {key!r}")
            return bisect_left(self._ids, key)
        if not -len(self) <= (position := operator.index(key)) < len(self):
            raise IndexError(f"sample {position} of a store with {len(self)}")
        return position % len(self)

    def size(self, key: str | SupportsIndex) -> Size:
        """A sample's height and width."""
        position = self.position(key)
        for name, shapes in self._shapes.items():
            if self.types[name].per_pixel and shapes[position, 0]:
                return int(shapes[position, 0]), int(shapes[position, 1])
        files = self.arrays(position, [name for name in self._shapes if name != decoded_name(name)])
        return next(filter(None, (self._kinds[name].size(values) for name, values in files.items())), (1, 1))

    def labels(self, key: str | SupportsIndex) -> dict[str, Any]:
        """A sample's `id`, `split` and `scene`, and its `time` if it has one."""
        position = self.position(key)
        found = {name: values.item(position) for name, values in self._labels.items()}
        return {"id": self._ids[position], "split": self._splits[position]} | {n: v for n, v in found.items() if v == v}

    def read(
        self, key: str | SupportsIndex, fields: Collection[str] | None = None, window: Window | None = None
    ) -> dict[str, Any]:
        """Read a sample as one dict of its `labels` and its `arrays`. `fields` and `window` are as in `arrays`."""
        return self.labels(position := self.position(key)) | self.arrays(position, fields, window)

    def arrays(
        self, key: str | SupportsIndex, fields: Collection[str] | None = None, window: Window | None = None
    ) -> Sample:
        """Read a sample's arrays, or only those named in `fields`. A field that the sample lacks is left out.

        `window` is a slice of rows and a slice of columns. It cuts the per-pixel arrays, and only the tiles that it
        touches are read. It leaves cameras and point pairs as they are: `prep.training.Crop` moves those too.
        """
        position, sample = self.position(key), dict[str, Array]()
        if window and any(part.step not in (None, 1) for part in window):
            raise ValueError("a window takes no step")
        for name, shapes in self._shapes.items():
            if fields is not None and name not in fields and decoded_name(name) not in fields:
                continue
            if not any(shape := shapes[position].tolist()):
                continue
            box = [range(length) for length in shape]
            if window and self.types[name].per_pixel:
                box[:2] = box[0][window[0]], box[1][window[1]]
            row = int(self._rows[position])
            value = self._read(name, row, position, partial(self._arrays[name].read, row, box))
            if (kind := self._kinds[name]).decoded_field is not kind.field and (fields is None or name not in fields):
                name, value = kind.decoded_field.name, kind.decode(value)
                value = np.ascontiguousarray(value[window]) if window else value
            sample[name] = value
        return sample

    def every(self, name: str) -> Iterator[tuple[int, Array]]:
        """Yield the position and the array of each sample that holds the field `name`, shard by shard.

        It takes one read for each shard, so it suits small fields such as `pose`.
        """
        held, shards = np.flatnonzero(self._shapes[name].any(axis=1)), defaultdict[int, dict[int, int]](dict)
        for position, row in zip(held.tolist(), self._rows[held].tolist(), strict=True):
            shards[row // self._grids[name].rows][row] = position

        def read(shard: int) -> list[Array]:
            shapes = {row: self._shapes[name][position].tolist() for row, position in shards[shard].items()}
            return self._read(
                name, *next(iter(shards[shard].items())), partial(self._arrays[name].together, shard, shapes)
            )

        with ThreadPoolExecutor(16 if self.is_remote else 1) as threads:
            for rows, arrays in zip(shards.values(), threads.map(read, shards), strict=True):
                yield from zip(rows.values(), arrays, strict=True)

    def _read[T](self, name: str, row: int, position: int, read: Callable[[], T]) -> T:
        """What `read` gives, once the row's shard is seen to be the one that the store was opened with."""
        grid = self._grids[name]
        try:
            while True:
                value = read()
                if self.is_remote or self._snapshot.unchanged(grid.file(row // grid.rows)):
                    return value
        except (DamagedStore, OSError) as error:
            self._check_replaced()
            if isinstance(error, OSError):
                raise
            raise DamagedStore(
                f"Cannot read {self._ids[position]} from {self.location}: {error}. See `prep verify`."
            ) from None

    def metres(self, depth: npt.ArrayLike) -> Array:
        """Turn stored `depth` values back into distances, by undoing the recipe's curve.

        What was clipped comes back as the bound, and ray distance stays ray distance. For a store with relative depth
        it warns, as the result is then in each scene's own unit.
        """
        if not self.depth:
            raise PrepError(f"{self.location} holds no depth.")
        if self.depth.unit != "metres":
            warnings.warn(f"{self.location} has relative depth: each scene has its own unit, not metres.", stacklevel=2)
        return self.depth.curve.decode(depth)

    def distances(self, sample: Sample) -> Array:
        """A sample's `depth` with the recipe's curve undone, in the store's own unit, and NaN where it has `sky`."""
        if not self.depth:
            raise PrepError(f"{self.location} holds no depth.")
        depth = self.depth.curve.decode(sample["depth"])
        if "sky" in sample and sample["sky"].shape == depth.shape:
            depth[sample["sky"].astype(bool)] = np.nan
        return depth

    def _check_replaced(self) -> None:
        if isinstance(self.folder, LocalFolder) and self.folder.replaced():
            raise _replaced(self.location) from None
        with contextlib.suppress(DamagedStore, OSError):
            if getattr(metadata.read_attributes(self.folder), "checksum", None) != self.attributes.checksum:
                raise _replaced(self.location) from None


def _manifest_table(folder: Folder, *columns: str) -> Any:
    from prep.store import tables

    name = tables.beside(metadata.MANIFEST)
    return tables.from_parquet(folder.read(name), name, columns.__contains__)[0]


def _scenes_in_manifest(folder: Folder, ids: Array) -> dict[str, Array]:
    """The scenes of a store of format 1, which has no array of them. Its samples can be read without."""
    from prep.store import tables

    with contextlib.suppress(DamagedStore, FileNotFoundError):
        table = _manifest_table(folder, "id", "scene", "status")
        if (held := tables.with_status(table, "ok"))["id"].to_pylist() == ids.tolist():
            return {"scene": np.array(held["scene"].to_pylist(), ids.dtype)}
    return {}


def _replaced(location: str) -> PrepError:
    return PrepError(f"{location} has been replaced or removed since it was opened. Open it again.")


def _reopened(
    location: str, cache: ChunkCache | None, checksum: str, tokens: dict[str, object], opened: float | None
) -> Store:
    store = Store(location, cache)
    if store.attributes.checksum != checksum:
        raise _replaced(location)
    # An upload may have replaced shards, and not yet the metadata.
    store._snapshot.tokens |= tokens
    store._snapshot.opened = opened
    return store


def open(store: Location, *, cache: Location | None = None, cache_size: float | None = None) -> Store:
    """Open a finished store for reading, at a path or an fsspec URL.

    With `cache`, a local folder, the chunks that are read from a URL are kept there, up to `cache_size` bytes. Without
    a size, the folder keeps the limit that it was last given, or else 10 GB.
    """
    return Store(store, None if cache is None else ChunkCache(cache, cache_size))
