"""Which shards are done already, and which samples go into which of the others."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

from prep.passes.convert.task import ConvertJob
from prep.passes.receipts import Receipts
from prep.recipe import Item
from prep.schema.layout import Layout
from prep.store.receipt import Receipt
from prep.store.tables import with_status

type Members = dict[int, Item]


@dataclass
class Work:
    """`kept` are shards of the finished store, and `staged` those of an interrupted build."""

    kept: list[Receipt] = field(default_factory=list)
    staged: list[Receipt] = field(default_factory=list)
    jobs: list[ConvertJob] = field(default_factory=list)
    reconverting: bool = False


def same_types(receipts: Receipts, old: Layout, new: Layout) -> bool:
    """Whether the arrays of these shards are stored as the new layout would store them."""
    held = {name.partition("/")[0] for receipt in receipts.converted.values() for name in receipt.files}
    return all(name in new.grids and old.grids[name].is_stored_like(new.grids[name]) for name in held)


def has_rejected(receipt: Receipt) -> bool:
    """Whether a sample was rejected, which more memory or a newer decoder might cure."""
    return bool(len(with_status(receipt.table, "rejected")))


def assign(
    items: list[Item],
    rows: int,
    finished: Receipts | None,
    staged: Receipts | None,
    reusable: Callable[[Receipts, Receipt, Members], bool],
) -> Work:
    """Share the items out among reusable shards and new jobs. A sample keeps its shard and row."""
    work, waiting, taken = Work(), {item.id: item for item in items}, set[int]()
    sources = [(among, done) for among, done in ((finished, work.kept), (staged, work.staged)) if among]
    for origin, _ in sources:
        for shard, receipt in origin.converted.items():
            if shard in taken:
                continue
            members = {row: waiting.pop(id) for row, id in receipt.ids().items() if id in waiting}
            if not members:
                continue
            taken.add(shard)
            for among, done in sources:
                if (found := among.converted.get(shard)) and reusable(among, found, members):
                    done.append(found)
                    break
            else:
                work.jobs.append(ConvertJob(shard, members))
    free = (shard for shard in itertools.count() if shard not in taken)
    work.jobs += (ConvertJob(next(free), dict(enumerate(batch))) for batch in itertools.batched(waiting.values(), rows))
    return work
