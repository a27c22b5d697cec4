"""Which shards are done already, and which samples go into which of the others."""

import contextlib
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow.compute as pc

from prep.engine.isolated import CRASHED
from prep.engine.task import Job
from prep.errors import DamagedStore
from prep.manifest.record import column
from prep.recipe import Item
from prep.store.folder import Folder
from prep.store.receipt import Receipt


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

    def beyond_doubt(self, receipt: Receipt) -> bool:
        """Every byte is as written, and no sample was given up on for a crash, which more memory might cure."""
        crashed = pc.any(pc.equal(column(receipt.table, "reason"), CRASHED)).as_py()
        return not crashed and all(self.folder.matches(*file) for file in receipt.files.items())


@dataclass
class Work:
    """`kept` are shards of the finished store, and `staged` those of an interrupted build."""

    kept: list[Receipt] = field(default_factory=list)
    staged: list[Receipt] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)


def _contents(receipt: Receipt) -> dict[int, tuple[str, int]]:
    rows, ids, stamps = (receipt.table[name].to_pylist() for name in ("row", "id", "stamp"))
    return dict(zip(rows, zip(ids, stamps, strict=True), strict=True))


def assign(
    items: list[Item],
    rows: int,
    finished: Shelf | None,
    staged: Shelf | None,
    masks: Mapping[str, Any] | None,
    thorough: bool,
) -> Work:
    """A sample keeps its shard and row. `masks` is the finished store's: no shard may bring in others."""
    work, waiting, taken = Work(), {item.id: item for item in items}, set[int]()
    shelves = [(shelf, done) for shelf, done in ((finished, work.kept), (staged, work.staged)) if shelf]
    for origin, _ in shelves:
        for shard, receipt in origin.receipts.items():
            if shard in taken:
                continue
            members = {row: waiting.pop(id) for row, (id, _) in _contents(receipt).items() if id in waiting}
            if not members:
                continue
            taken.add(shard)
            wanted = {row: (item.id, item.stamp()) for row, item in members.items()}
            for shelf, done in shelves:
                found = shelf.receipts.get(shard)
                current = found and _contents(found) == wanted and found.notes["masks"] in (None, masks)
                if found and current and shelf.whole(found) and (not thorough or shelf.beyond_doubt(found)):
                    done.append(found)
                    break
            else:
                masked = origin is finished and receipt.notes["masks"]
                work.jobs.append(Job(shard, members, origin.folder if masked else None))
    free, new = (shard for shard in itertools.count() if shard not in taken), list(waiting.values())
    work.jobs += (Job(next(free), dict(enumerate(new[start : start + rows]))) for start in range(0, len(new), rows))
    return work
