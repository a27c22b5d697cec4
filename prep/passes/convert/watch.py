"""The check that a conversion makes of its first shards, so that a misreading stops it early."""

import math
from collections.abc import Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from prep import kinds, units
from prep.checking.judge import judge
from prep.checking.judgement import KINDS, Judgement, finding_lines, findings, merged, not_judged
from prep.checking.selection import Reader, Selection, in_sequence, one_thread_each
from prep.checking.views import View
from prep.errors import Misread
from prep.fields import Sample, decoded_name
from prep.passes.assembly import is_excluded
from prep.passes.convert.plan import Plan
from prep.passes.convert.resume import Work
from prep.passes.convert.task import ConvertJob
from prep.schema.layout import Layout
from prep.schema.manifest import Header
from prep.store import tables
from prep.store.folder import Folder
from prep.store.receipt import Receipt
from prep.store.shards import ArrayReader

_SPREAD = (0, 4, 2, 6, 1, 5, 3, 7)  # the eighths of the dataset from which the first shards come
# One sample in so many is looked at, within bounds. A recipe of the user's is likelier to be wrong, and gets more.
_ONE_IN, _FEWEST, _CLOSER, _FEWEST_OF_USERS, _MOST = 80, 2, 8, 16, 32
_LARGE = 1e6  # pixels, from which a small run reads only one sample


class Watch:
    """Judges a few samples of the store that a run is making, once its first shards are there.

    If that first look finds something, or has nothing to look at, a second one decides, with twice the shards.
    """

    def __init__(self, plan: Plan, header: Header, layout: Layout, work: Work) -> None:
        self._plan, self._header, self._layout, jobs = plan, header, layout, work.jobs
        # From all over the dataset, so that one odd scene does not speak for it.
        first = [jobs[n * len(jobs) // len(_SPREAD)] for n in _SPREAD] if len(jobs) > len(_SPREAD) else jobs
        shards = {job.shard for job in first}
        self.jobs = [*first, *(job for job in jobs if job.shard not in shards)]
        """The jobs, with those first that it waits for."""
        # Half of a small dataset shows less than all of it, so a recipe of the user's is judged on all.
        is_early = len(jobs) > len(_SPREAD) or plan.recipe.is_built_in()
        self._looks = [*[first[: math.ceil(len(first) / 2)]] * is_early, first]
        # Shards that are done already take part in the same proportion.
        done = [*work.kept, *work.staged]
        wanted = min(math.ceil(len(done) * max(len(first), 1) / max(len(jobs), 1)), 4 * len(_SPREAD))
        self._done = [done[n * len(done) // wanted] for n in range(wanted)]
        self._new = sum(len(job.items) for job in jobs) + sum(len(receipt.table) for receipt in work.staged)
        self._may_stop = self._new > len(plan.items) / 2  # or else most of the store exists, and has been accepted
        self._folders: dict[int, Folder] = {}
        self._arrived: dict[int, Receipt] = {}
        self.checked: dict[str, Judgement] = {}

    def add(self, receipt: Receipt) -> None:
        """Take note of a shard that is done, and `look`."""
        self._arrived[receipt.shard] = receipt
        self.look()

    def look(self) -> None:
        """Judge, if the shards for that are there. Raises `Misread` for a clear finding."""
        while self._looks and all(job.shard in self._arrived for job in self._looks[0]):
            jobs, is_last = self._looks.pop(0), not self._looks
            try:
                self.checked = self._judged(jobs, closely=is_last)
            except Exception as error:  # the check must cost no run that would have worked without it
                self.checked = merged(not_judged(f"it could not run ({type(error).__name__}: {error})", *KINDS))
            if self.checked and not findings(self.checked.values()):
                self._looks = []
            elif is_last and self._may_stop and any(each.clear for each in self.checked.values()):
                raise self._misread()

    def _judged(self, jobs: list[ConvertJob], closely: bool) -> dict[str, Judgement]:
        receipts = [*self._done, *(self._arrived[job.shard] for job in jobs)]
        self._folders = {each.shard: each.folder for each in receipts}
        table = tables.with_status(tables.stacked({r.shard: r.table for r in receipts}, self._layout.rows), "ok")
        labels = self._plan.labels(table["id"].to_pylist())
        table = table.append_column("scene", labels["scene"]).append_column("time", labels["time"])
        if not len(table := table.filter(pc.invert(is_excluded(table, self._header.excluded)))):
            return merged(not_judged("its first shards hold no sample", *KINDS)) if closely else {}
        reader = Reader(self._header, {name: self._layout.grids[name].field for name in tables.field_names(table)})
        table, views = in_sequence(table), dict[int, View]()
        most = min(max(self._new // _ONE_IN, self._fewest(table)), _MOST)
        # A finding has to last through a closer look, and in the end through the closest.
        looks = dict.fromkeys([(most, False), (max(most, _CLOSER), False), *[(_MOST, True)] * closely])
        with one_thread_each():
            for count, thorough in looks:
                checked = judge(Selection(reader, table, self._read, count, thorough, views=views))
                if not findings(checked.values()):
                    break
        return checked

    def _fewest(self, table: pa.Table) -> int:
        """The samples that even the smallest run looks at."""
        if not self._plan.recipe.is_built_in():
            return _FEWEST_OF_USERS
        pixels = pc.max(tables.column(table, "depth_pixels")).as_py() or 0
        return 1 if pixels > _LARGE else _FEWEST

    def _misread(self) -> Misread:
        lines = [
            f"{self._plan.recipe.name} very likely misreads its data.",
            *finding_lines(self.checked),
            "No store was replaced, and the converted shards are kept.",
            "If the data is right as it is, give --no-check, and the run goes on from here.",
        ]
        return Misread(units.printable("\n".join(lines)))

    def _read(self, row: dict[str, Any], names: Collection[str]) -> Sample:
        sample, folder = {}, self._folders[row["row"] // self._layout.rows]
        for name, shape in tables.shapes(row).items():
            if decoded_name(name) in names:
                kind = kinds.of((grid := self._layout.grids[name]).field)
                sample[kind.decoded_field.name] = kind.decode(ArrayReader(folder, grid).whole(row["row"], shape))
        return sample
