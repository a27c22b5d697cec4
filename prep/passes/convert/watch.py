"""The check that a conversion makes of its first shards, so that a misreading stops it early."""

import math
from collections.abc import Collection
from typing import Any

import pyarrow.compute as pc

from prep import kinds, units
from prep.checking.judge import judge
from prep.checking.judgement import Judgement, finding_lines, findings
from prep.checking.selection import Reader, Selection, in_sequence, one_thread_each
from prep.checking.views import View
from prep.errors import Misread
from prep.fields import Sample, decoded_name
from prep.passes.assembly import is_excluded
from prep.passes.convert.plan import Plan
from prep.passes.convert.task import ConvertJob
from prep.schema.layout import Layout
from prep.schema.manifest import Header
from prep.store import tables
from prep.store.folder import Folder
from prep.store.receipt import Receipt
from prep.store.shards import ArrayReader

_SHARDS = 4
# One sample in so many is looked at, within bounds. A recipe of the user's is likelier to be wrong, and gets more.
_ONE_IN, _FEWEST, _CLOSER, _FEWEST_OF_USERS, _MOST = 80, 2, 8, 16, 32


class Watch:
    """Judges a few of the samples that this run has converted, or that an interrupted one has left `staged`."""

    def __init__(
        self, folder: Folder, plan: Plan, header: Header, layout: Layout, staged: list[Receipt], jobs: list[ConvertJob]
    ) -> None:
        self._folder, self._plan, self._header, self._layout, self._staged = folder, plan, header, layout, staged
        count = max(0, min(_SHARDS, math.ceil((len(staged) + len(jobs)) / 2)) - len(staged))
        # From all over the dataset, so that one odd scene does not speak for it.
        self._first = [jobs[n * len(jobs) // count] for n in range(count)] if len(jobs) > _SHARDS else jobs[:count]
        first = {job.shard for job in self._first}
        self.jobs = [*self._first, *(job for job in jobs if job.shard not in first)]
        """The jobs, with those first that it waits for."""
        self._due, self._looked = sum(len(job.items) for job in self._first), False
        self._converted = sum(len(job.items) for job in jobs) + sum(len(receipt.table) for receipt in staged)
        self.checked: dict[str, Judgement] = {}

    def __call__(self, done: int) -> None:
        """Look, if enough is `done`. Raises `Misread` for a clear finding."""
        if (
            self._looked
            or done < self._due
            or not all(self._folder.exists(Receipt.name_of(j.shard)) for j in self._first)
        ):
            return
        self._looked = True
        receipts = self._staged[:: len(self._staged) // (4 * _SHARDS) + 1]
        receipts += (Receipt.read(self._folder, job.shard) for job in self._first)
        table = tables.with_status(
            tables.stacked({each.shard: each.table for each in receipts}, self._layout.rows), "ok"
        )
        labels = self._plan.labels(table["id"].to_pylist())
        table = table.append_column("scene", labels["scene"]).append_column("time", labels["time"])
        if not len(table := table.filter(pc.invert(is_excluded(table, self._header.excluded)))):
            return
        reader = Reader(self._header, {name: self._layout.grids[name].field for name in tables.field_names(table)})
        fewest, table = _FEWEST if self._plan.recipe.is_built_in() else _FEWEST_OF_USERS, in_sequence(table)
        most = min(max(self._converted // _ONE_IN, fewest), _MOST)
        views: dict[int, View] = {}
        with one_thread_each():
            # A finding has to last through a closer look, and through the closest.
            for count, thorough in dict.fromkeys([(most, False), (max(most, _CLOSER), False), (_MOST, True)]):
                self.checked = judge(Selection(reader, table, self._read, count, thorough, views=views))
                if not findings(self.checked.values()):
                    break
        if any(each.clear for each in self.checked.values()):
            lines = [
                f"{self._plan.recipe.name} very likely misreads its data.",
                *finding_lines(self.checked),
                "No store was replaced, and the converted shards are kept. New options need --overwrite.",
                "If the data is right as it is, give --no-check, and the run goes on from here.",
            ]
            raise Misread(units.printable("\n".join(lines)))

    def _read(self, row: dict[str, Any], names: Collection[str]) -> Sample:
        sample = {}
        for name, shape in tables.shapes(row).items():
            if decoded_name(name) in names:
                kind = kinds.of((grid := self._layout.grids[name]).field)
                sample[kind.decoded_field.name] = kind.decode(ArrayReader(self._folder, grid).whole(row["row"], shape))
        return sample
