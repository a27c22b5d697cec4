"""Whether a shard was made from the source files as they are now."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from prep.errors import BadSample
from prep.recipe import Files, Item
from prep.source.index import key_of
from prep.source.scratch import Scratch
from prep.store.receipt import Receipt


def _reads_the_same(sample: tuple[Item, Mapping[str, Any]]) -> bool:
    item, row = sample
    files = Files(item)
    for role in row["reads"].splitlines():
        with contextlib.suppress(BadSample):
            files.read(role, len)
    return bool(files.trace()["reads_hash"] == row["reads_hash"])


def _restamped(receipt: Receipt, members: Mapping[int, Item]) -> list[int] | None:
    """The positions in the receipt of the samples whose stamps have changed. None if it has other samples."""
    rows, stamps = receipt.ids(), receipt.table["stamp"].to_pylist()
    if rows != {row: item.id for row, item in members.items()}:
        return None
    return [
        position
        for position, (row, stamp) in enumerate(zip(rows, stamps, strict=True))
        if stamp != members[row].stamp() and stamp != members[row].stamp(strict=True)
    ]


def _token(receipt: Receipt, members: Mapping[int, Item]) -> str:
    """Stands for the claim that the files have the same content under their stamps of then and of now."""
    return key_of(receipt.table["stamp"].to_pylist(), [item.stamp(strict=True) for item in members.values()])


class Unchanged:
    """Compares stamps, and where those differ, as after `chmod` or a copy, the bytes that the recipe read.

    `confirmed` names the shards whose stamps have changed and whose sources have not. Given to the next run as
    `known`, it saves reading them again.
    """

    def __init__(self, known: Iterable[str], scratch: Scratch, say: Callable[[str], None]) -> None:
        self._known, self._scratch, self._say = set(known), scratch, say
        self._announced = False
        self.confirmed: set[str] = set()

    def __call__(self, receipt: Receipt, members: Mapping[int, Item]) -> bool:
        if not (positions := _restamped(receipt, members)):
            return positions is not None
        if (token := _token(receipt, members)) not in self._known:
            samples = [(members[row["row"]], row) for row in receipt.table.take(positions).to_pylist()]
            if any(row.get("reads") is None or row["listing"] != item.listing() for item, row in samples):
                return False
            if not self._announced:
                self._say("Reading the files whose time stamps have changed, to see whether their content has.")
                self._announced = True
            # One first, since where a dataset has changed, most of it has.
            if not _reads_the_same(samples[0]) or not all([*self._scratch.in_threads(_reads_the_same, samples[1:], 8)]):
                return False
        self.confirmed.add(token)
        return True

    def confirm(self, receipt: Receipt, members: Mapping[int, Item]) -> None:
        """Record that converting `members` gives this receipt's shard."""
        if _restamped(receipt, members):
            self.confirmed.add(_token(receipt, members))
