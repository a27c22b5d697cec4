"""A store's samples with their scores, and the filters and orders of the viewer's grid."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.checking import kept, measures
from prep.errors import NotFound, PrepError
from prep.fields import Array
from prep.manifest.diff import Difference, compare, compared_columns
from prep.manifest.record import Manifest
from prep.passes.assembly import is_excluded
from prep.report import suspects
from prep.store import memo, metadata
from prep.store.folder import Folder
from prep.store.reader import Store

SUSPECT = "suspect"


@dataclass(frozen=True)
class Query:
    """Which samples the grid shows, and in which order. Without `sort`, that is by scene and time."""

    search: str = ""
    split: str = ""
    scene: str = ""
    only: str = ""
    sort: str = ""
    order: str = ""


def version_of(location: str) -> str:
    """A text that changes whenever the store does, or what `prep check` keeps in it."""
    folder = Folder.at(location)
    checked = folder.exists(memo.SCORES) and folder.status(memo.SCORES)
    return f"{getattr(metadata.read_attributes(folder), 'checksum', None)} {checked}"


class SampleTable:
    """An open store, and a row for each of its samples, in the order of their scenes and times."""

    def __init__(self, location: str) -> None:
        self.version, self.store = version_of(location), Store(location)
        table = kept.samples_of(self.store, lambda name: name not in ("roles", "file", "detail"))
        found = kept.Kept.read(self.store, table)
        self.is_checked = len(found.measures) > 0
        own = {name: pa.array(share, from_pandas=True) for name, share in suspects.shares(table).items()}
        own |= {name: table[name] for name in table.column_names if _is_score(table.field(name))}
        checked, named = {}, found.suspects_among(self.store, table)
        if self.is_checked:
            beside, worst = found.beside(table), {each.id: each.score for each in reversed(named)}
            places = pc.index_in(table["id"], value_set=pa.array(list(worst), pa.string()))
            checked = {SUSPECT: pa.array(list(worst.values()), pa.float64()).take(places)}
            checked |= {name: beside[name] for name in measures.NUMBERS if name not in own}
        self.warnings = suspects.warnings(table, named)
        groups = {"From the manifest": own, "From prep check": checked}
        self.scores = {
            n: values for some in groups.values() for n, values in some.items() if values.null_count < len(table)
        }
        self.score_groups = {title: [name for name in some if name in self.scores] for title, some in groups.items()}
        self.table = table.select(["id", "scene", "split"])
        self._scenes = pc.dictionary_encode(table["scene"].combine_chunks())
        self._ordered, self.changes = lru_cache(8)(self._order), lru_cache(4)(self._changes)

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.in_store(self.store.folder, compared_columns)

    @property
    def scenes(self) -> pa.Array:
        return self._scenes.dictionary

    def row_of(self, id: str) -> int:
        if (row := int(pc.index(self.table["id"], id).as_py())) < 0:
            raise NotFound(f"{self.store.location} has no sample {id!r}. It may have been excluded.")
        return row

    def id_at(self, row: int) -> str:
        return str(self.table["id"][int(row)].as_py())

    def labels_of(self, row: int) -> dict[str, Any]:
        return dict(self.table.slice(row, 1).to_pylist()[0])

    def scene_of(self, row: int) -> range:
        """The rows of a sample's scene."""
        numbers = self._scenes.indices.to_numpy()
        return range(*np.searchsorted(numbers, numbers[row] + np.arange(2, dtype=numbers.dtype)).tolist())

    def frames_of(self, row: int) -> Array:
        """The rows of a sample's scene. Where several cameras have recorded it at once, only those of its own."""
        scene = self.scene_of(row)
        rows, times = np.arange(scene.start, scene.stop), self.scores.get("time", pa.nulls(0))[scene.start : scene.stop]
        if pc.count_distinct(times.cast(pa.float64())).as_py() == pc.count(times).as_py():
            return rows
        cameras = pc.replace_substring_regex(self.table["id"][scene.start : scene.stop], "[^/]*$", "")
        return np.asarray(rows[pc.equal(cameras, cameras[row - scene.start]).to_numpy()])

    def scores_of(self, row: int) -> dict[str, Any]:
        found = {name: values[int(row)].as_py() for name, values in self.scores.items()}
        return {name: value for name, value in found.items() if value is not None}

    def among(self, ids: Any) -> Array:
        """Whether each row's id is one of these."""
        return np.asarray(pc.is_in(self.table["id"], value_set=pa.array(ids, pa.string())).to_numpy())

    def listed(self, names: list[str]) -> Array:
        """Whether `prep exclude` would take each row out for a list of ids and scenes."""
        return np.asarray(is_excluded(self.table, tuple(names)).to_numpy())

    def _changes(self, before: "SampleTable") -> tuple[Difference, dict[str, Array]]:
        """How this store differs from another, and the rows with each kind of change."""
        found = compare(before.manifest, self.manifest)
        groups = {
            "changed": [group.ids for group in found.changed if group.fields],
            "moved": list(found.moved.values()),
            "added": [found.added],
        }
        rows = {kind: self.among(pa.concat_arrays([pa.array([], pa.string()), *ids])) for kind, ids in groups.items()}
        if before.store.depth != self.store.depth and "depth_pixels" in self.scores:  # equal values then mean others
            rows["changed"] = rows["changed"] | np.asarray(self.scores["depth_pixels"].is_valid()) & ~rows["added"]
        return found, rows | {"equal": ~np.any(list(rows.values()), axis=0)}

    def _order(self, sort: str, order: str) -> Array:
        if order not in ("", "ascending", "descending"):
            raise PrepError(f"The order {order!r} is neither ascending nor descending.")
        if not sort:
            return np.arange(len(self.table))[:: -1 if order == "descending" else 1]
        if sort not in self.scores:
            raise PrepError(f"{self.store.location} has no score {sort!r}. It has {', '.join(self.scores)}.")
        order = order or ("descending" if sort == SUSPECT else "ascending")
        return np.asarray(pc.array_sort_indices(self.scores[sort], order=order).to_numpy()).astype(int)

    def rows(self, query: Query, only: Array | None) -> Array:
        """The rows that a query gives, among those that are true in `only`. Samples without the score come last."""
        chosen = np.ones(len(self.table), bool) if only is None else only.copy()
        for name, wanted in (("split", query.split), ("scene", query.scene)):
            if wanted:
                chosen &= pc.equal(self.table[name], wanted).to_numpy()
        for word in query.search.split():
            found = (pc.match_substring(self.table[name], word, ignore_case=True) for name in ("id", "scene"))
            chosen &= pc.or_(*found).to_numpy()
        order = self._ordered(query.sort, query.order)
        return np.asarray(order[chosen[order]])

    def before(self, row: int, query: Query, rows: Array) -> int:
        """How many of a query's `rows` come before a sample in its order. The sample need not be among them."""
        ranks = np.empty(len(self.table), int)
        ranks[self._ordered(query.sort, query.order)] = np.arange(len(ranks))
        return int(np.searchsorted(ranks[rows], ranks[row]))


def _is_score(column: pa.Field) -> bool:
    is_number = pa.types.is_floating(column.type) or pa.types.is_signed_integer(column.type)
    return bool(is_number or pa.types.is_boolean(column.type))
