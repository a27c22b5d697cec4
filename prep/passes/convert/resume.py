"""Which shards are done already, and which samples go into which of the others."""

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from prep.errors import DamagedStore
from prep.manifest.record import field_names, with_status
from prep.passes.convert.task import Job
from prep.recipe import Item
from prep.store.folder import Folder
from prep.store.receipt import Receipt

Members: TypeAlias = dict[int, Item]


class Shelf:
    """The shards of one folder that have a readable receipt."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.sizes = folder, folder.sizes()
        self.receipts: dict[int, Receipt] = {}
        for shard in Receipt.shards_among(self.sizes):
            with contextlib.suppress(DamagedStore):
                self.receipts[shard] = Receipt.read(folder, shard)

    def whole(self, receipt: Receipt) -> bool:
        return all(self.sizes.get(name) == expected.size for name, expected in receipt.files.items())

    def checksums_match(self, receipt: Receipt) -> bool:
        return all(self.folder.matches(*file) for file in receipt.files.items())

    def fields(self) -> set[str]:
        return {name.partition("/")[0] for receipt in self.receipts.values() for name in receipt.files}


@dataclass
class Work:
    """`kept` are shards of the finished store, and `staged` those of an interrupted build."""

    kept: list[Receipt] = field(default_factory=list)
    staged: list[Receipt] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    reconverting: bool = False


def rows_of(receipt: Receipt) -> dict[int, str]:
    """The ids of a shard, by row."""
    return dict(zip(receipt.table["row"].to_pylist(), receipt.table["id"].to_pylist(), strict=True))


def has_rejected(receipt: Receipt) -> bool:
    """Whether a sample was rejected, which more memory or a newer decoder might cure."""
    return bool(len(with_status(receipt.table, "rejected")))


def mask_shards(finished: Shelf | None) -> dict[str, int]:
    """The shard of each sample in those of the finished store that hold masks."""
    receipts = finished.receipts.values() if finished else ()
    return {id: r.shard for r in receipts if "terrain" in field_names(r.table) for id in r.table["id"].to_pylist()}


def with_masks(jobs: list[Job], finished: Shelf | None) -> list[Job]:
    """The jobs, each knowing where the finished store keeps the masks of its samples."""
    homes = mask_shards(finished)
    return [job._replace(masked=tuple({homes[i.id] for i in job.items.values() if i.id in homes})) for job in jobs]


def assign(
    items: list[Item],
    rows: int,
    finished: Shelf | None,
    staged: Shelf | None,
    reusable: Callable[[Shelf, Receipt, Members], bool],
) -> Work:
    """Share the items out among reusable shards and new jobs. A sample keeps its shard and row."""
    work, waiting, taken = Work(), {item.id: item for item in items}, set[int]()
    shelves = [(shelf, done) for shelf, done in ((finished, work.kept), (staged, work.staged)) if shelf]
    for origin, _ in shelves:
        for shard, receipt in origin.receipts.items():
            if shard in taken:
                continue
            members = {row: waiting.pop(id) for row, id in rows_of(receipt).items() if id in waiting}
            if not members:
                continue
            taken.add(shard)
            for shelf, done in shelves:
                if (found := shelf.receipts.get(shard)) and reusable(shelf, found, members):
                    done.append(found)
                    break
            else:
                work.jobs.append(Job(shard, members))
    free, new = (shard for shard in itertools.count() if shard not in taken), list(waiting.values())
    work.jobs += (Job(next(free), dict(enumerate(new[start : start + rows]))) for start in range(0, len(new), rows))
    return work
