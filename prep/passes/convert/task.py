"""The unit of work of a conversion: a run of samples, written as one shard of each array."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from prep.cluster.progress import Report, Timings
from prep.cluster.tasks import Behind
from prep.manifest import statistics
from prep.passes.convert.isolated import Isolated
from prep.passes.convert.sample import Converter, Outcome
from prep.recipe import Item
from prep.schema.manifest import EDGES
from prep.schema.store import ReceiptNotes
from prep.store.fence import Fenced
from prep.store.receipt import Receipt, SampleWriter
from prep.store.tables import tabulate


class ConvertJob(NamedTuple):
    """`items` by their row in the shard."""

    shard: int
    items: dict[int, Item]


def _reading_ahead(items: dict[int, Item]) -> Iterator[tuple[int, Item]]:
    """Each row with its item, while the system fetches the files of the next, but for those that the two share."""
    for (row, item), following in itertools.zip_longest(items.items(), itertools.islice(items.values(), 1, None)):
        for role, file in following.files.items() if following else ():
            if file and file != item.files.get(role):
                file.read_ahead()
        yield row, item


@dataclass(frozen=True)
class ConvertShard:
    converter: Converter
    folder: Fenced

    def __call__(self, job: ConvertJob, report: Report) -> Timings | Behind[Timings] | None:
        if not (folder := self.folder.attempt(job.shard, Receipt.name_of(job.shard))):
            return None
        if folder.is_first:
            return self._write(job, folder, self.converter, report)
        # The first attempt left no receipt, and one of these samples may have killed it.
        with closing(Isolated(self.converter)) as isolated:
            return self._write(job, folder, isolated, report)

    def _write(
        self, job: ConvertJob, folder: Fenced, convert: Callable[[Item], Outcome], report: Report
    ) -> Timings | Behind[Timings]:
        rows: list[dict[str, Any]] = []
        histogram, counts = np.zeros(len(EDGES), np.int64), Counter[str]()
        reading = converting = 0.0
        start = checked = time.perf_counter()
        with ExitStack() as stack:
            writer = stack.enter_context(SampleWriter(folder, self.converter.layout, job.shard))
            for row, item in _reading_ahead(job.items):
                outcome = convert(item)
                columns = {"id": item.id, "row": row, "roles": "\n".join(item.present()), **outcome.columns}
                columns |= {"stamp": item.stamp(strict=outcome.sample is None), "listing": item.listing()}
                if outcome.sample is not None:
                    columns |= statistics.measure(outcome.sample, self.converter.curve, histogram)
                    columns |= writer.add(row, outcome.sample)
                    counts.update(outcome.counts)
                rows.append(columns)
                reading, converting = reading + outcome.seconds_reading, converting + outcome.seconds_converting
                del outcome  # or two large samples would be in memory at once
                if time.perf_counter() - checked > 0.5:
                    folder.check()
                    report(len(rows))
                    checked = time.perf_counter()
            written = stack.pop_all()

        def finish() -> Timings:
            written.close()  # which waits until the files are on disk
            notes = ReceiptNotes(writer.files, histogram.tolist(), dict(counts))
            Receipt(folder, job.shard, "", tabulate(rows), notes).write(folder)
            return Timings(reading, converting, time.perf_counter() - start - reading - converting)

        # On a cluster the next task then gets a new thread, and a user's recipe may hold what belongs to this one.
        return Behind(finish) if self.converter.recipe.is_built_in() else finish()
