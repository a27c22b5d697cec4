"""The samples that there are to judge, and the seeded few of them that are read."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep import kinds, registry
from prep.checking.views import View, roles
from prep.errors import PrepError
from prep.fields import Array, Field, Sample, decoded_name
from prep.geometry import axes
from prep.geometry.curves import Curve, Depth
from prep.schema.records import Origin
from prep.store.tables import column
from prep.units import flag

_ENOUGH_TO_SEARCH = 16


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Keep OpenCV to its caller's thread. Its pool gains nothing on views, and would keep a later run from forking."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)


@dataclass(frozen=True)
class Reader:
    """Makes the views of a store's samples. `held` has the fields that some sample holds, as they are stored."""

    origin: Origin
    held: Mapping[str, Field]

    @cached_property
    def roles(self) -> dict[str, str]:
        return roles(self.held, self.origin.depth is not None)

    @cached_property
    def depth(self) -> Depth:
        return Depth.of(self.origin.depth) if self.origin.depth else Depth(Curve())

    def view(self, id: str, sample: Sample) -> View:
        """The view of a sample's decoded arrays."""
        types = {decoded_name(name): kinds.of(field).decoded_field for name, field in self.held.items()}
        names = {role: name for role, name in self.roles.items() if name in sample}
        arrays, model = {role: sample[name] for role, name in names.items()}, str(self.origin.info.get("camera_model"))
        return View.of(id, arrays, {role: types[name] for role, name in names.items()}, self.depth.curve, model)

    def advice(self, otherwise: str, **options: object) -> str:
        """How to mend a mistake: by these options if the recipe has them all, and `otherwise` by a change to it."""
        name, known = self.origin.recipe.name, {*self.origin.options}
        if name in registry.built_in():  # which may have gained options since it made the store
            known |= {field.name for field in dataclasses.fields(registry.find(name))}
        if not options or not options.keys() <= known or None in options.values():
            return otherwise
        spelt = (
            flag(name if value else f"no_{name}") if isinstance(value, bool) else f"{flag(name)}={value}"
            for name, value in options.items()
        )
        return f"Run again with {' '.join(spelt)} --overwrite."

    def axes_after(self, option: str, change: Array) -> str | None:
        """The value for an option of axes that adds this change to the one that it has made, if it has one."""
        given = self.origin.options.get(option)
        with suppress(PrepError):
            return axes.spelt(change @ axes.matrix(given, len(change)) if isinstance(given, str) else change)
        return None


def in_sequence(table: pa.Table) -> pa.Table:
    """Samples by scene, then by time, and then by id, with numbers compared as numbers."""
    ids, time = table["id"], column(table, "time")
    if time.null_count and len(table["scene"].unique()) < len(table):
        ids = pc.replace_substring_regex(
            pc.replace_substring_regex(ids, r"\d+", "0" * 20 + r"\0"), r"0*(\d{20})", r"\1"
        )
    keys = pa.table({"scene": table["scene"], "time": time, "id": ids})
    return table.take(pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names])).combine_chunks()


def stored_digest(table: pa.Table, name: str) -> pa.ChunkedArray:
    """Each sample's digest of a field, whether it holds the array or the image's file."""
    return pc.coalesce(column(table, f"{name}_digest"), column(table, f"{name}_file_digest"))


class Selection:
    """Gives views on demand, and reads each once. A sample is known by its position in `table`.

    `table` is `in_sequence`, and has the samples' labels and digests. `read` gives some fields of one of its rows.
    `most` samples take part in a test. Unless it is `thorough`, a test ends at a good fit. If there is none, it
    `searches` for another reading, or with few samples only tries the likeliest.
    """

    def __init__(
        self,
        reader: Reader,
        table: pa.Table,
        read: Callable[[dict[str, Any], Collection[str]], Sample],
        most: int,
        thorough: bool,
        each: Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]] = map,
        views: dict[int, View] | None = None,
    ) -> None:
        self.reader, self.table, self.most, self.thorough, self._read, self._each = (
            reader,
            table,
            most,
            thorough,
            read,
            each,
        )
        self.searches = thorough or most >= _ENOUGH_TO_SEARCH
        self.shuffled = np.random.default_rng(0).permutation(len(table))
        self._scenes = pc.dictionary_encode(table["scene"].combine_chunks()).indices.to_numpy()
        self.views = {} if views is None else views

    def map[A, R](self, function: Callable[[A], R], values: Iterable[A]) -> list[R]:
        """The function's results, perhaps from several threads."""
        return list(self._each(function, values))

    def row(self, position: int) -> dict[str, Any]:
        return dict(self.table.slice(position, 1).to_pylist()[0])

    def arrays(self, position: int) -> Sample:
        return self._read(self.row(position), self.reader.roles.values())

    def view(self, position: int) -> View:
        if position not in self.views:
            self.views[position] = self.reader.view(self.table["id"][position].as_py(), self.arrays(position))
        return self.views[position]

    def holding(self, *wanted: str) -> Array:
        """Whether each sample has the fields of all these roles."""
        held = np.full(len(self.table), set(wanted) <= self.reader.roles.keys())
        for role in wanted if held.any() else ():
            held &= pc.is_valid(stored_digest(self.table, self.reader.roles[role])).to_numpy()
        return held

    def among(self, eligible: Array, most: int | None = None) -> list[int]:
        """Some of the eligible samples. Tests get the same ones where they can."""
        return list(self.shuffled[eligible[self.shuffled]][: min(most or self.most, self.most)].tolist())

    def some(self, *wanted: str, most: int | None = None) -> dict[int, View]:
        chosen = self.among(self.holding(*wanted), most)
        return dict(zip(chosen, self.map(self.view, chosen), strict=True))

    def companions(self, position: int, eligible: Array) -> Array:
        """The other eligible samples of a sample's scene, in their order."""
        start, stop = np.searchsorted(self._scenes, self._scenes[position] + np.arange(2))
        found = np.flatnonzero(eligible[start:stop]) + start
        return np.asarray(found[found != position])

    def accompanied(self, eligible: Array) -> Array:
        """Whether each sample's scene has another sample that is eligible."""
        return np.asarray(np.bincount(self._scenes, eligible)[self._scenes] > eligible)

    def beside(self, position: int, eligible: Array) -> Iterator[tuple[int, int]]:
        """The steps -1 and 1, and the sample that each leads to, if it is eligible and in the same scene."""
        for step in (-1, 1):
            if 0 <= (other := position + step) < len(eligible) and self._scenes[other] == self._scenes[position]:
                yield from [(step, other)] * bool(eligible[other])
