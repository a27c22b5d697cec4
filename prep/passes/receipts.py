"""The receipts of a folder, and their tables joined."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from prep.errors import DamagedStore
from prep.schema import migration
from prep.schema.records import DepthMeaning, Derivation, to_json
from prep.schema.store import Attributes, ReceiptNotes
from prep.store import tables
from prep.store.folder import Folder
from prep.store.receipt import Receipt


def with_inputs(table: pa.Table, derivation: Derivation, depth: DepthMeaning | None) -> pa.Table:
    """The samples that have what a pass needs, with a column `inputs` that digests the pass and all that it reads.

    This is the one rule for derived fields: a sample's are stale if they were made under other `inputs`.
    """
    seed = json.dumps(to_json([derivation, "depth" in derivation.inputs and depth]), sort_keys=True)
    inputs = np.full(len(table), xxhash.xxh3_64_intdigest(seed.encode()), np.uint64)
    ready = np.array(pc.equal(table["status"], "ok"))
    for name in sorted(derivation.inputs):
        digests = pc.coalesce(*(tables.column(table, f"{stored}_digest") for stored in (name, f"{name}_file")))
        inputs = (inputs ^ pc.fill_null(digests, 0).to_numpy()) * np.uint64(0x9E3779B185EBCA87)
        inputs ^= inputs >> np.uint64(32)
        if name in derivation.needs:
            ready &= pc.is_valid(digests).to_numpy()
    return table.append_column("inputs", pa.array(inputs)).filter(ready)


def joined(table: pa.Table, derived: Receipt) -> pa.Table:
    """A shard's table with the columns of one of its derived receipts."""
    own = derived.table.take(pc.index_in(table["row"], value_set=derived.table["row"].combine_chunks()))
    for name in sorted({*own.column_names} - {"id", "row", "inputs"}):
        table = table.append_column(name, own[name])
    return table


def by_shard(receipts: Iterable[Receipt]) -> dict[int, pa.Table]:
    """Each shard's table, with the columns of its derived fields."""
    found: dict[int, pa.Table] = {}
    for receipt in sorted(receipts, key=lambda receipt: (receipt.shard, receipt.key)):
        if not receipt.key or receipt.shard in found:
            found[receipt.shard] = joined(found[receipt.shard], receipt) if receipt.key else receipt.table
    return found


class Receipts:
    """The readable receipts of a folder: those of the conversion by shard, and the derived ones by key and shard."""

    def __init__(self, folder: Folder, attributes: Attributes | None = None) -> None:
        self.folder, self.sizes = folder, folder.sizes()
        self.converted: dict[int, Receipt] = {}
        self.derived = defaultdict[str, dict[int, Receipt]](dict)
        for shard, key in Receipt.among(self.sizes):
            with contextlib.suppress(DamagedStore):
                receipt = Receipt.read(folder, shard, key)
                (self.derived[key] if key else self.converted)[shard] = self._without_masks(receipt, attributes)

    def _without_masks(self, receipt: Receipt, attributes: Attributes | None) -> Receipt:
        """Take the masks out of a receipt of format 1. While the store has that format, they get one of their own."""
        if not receipt.notes.masks:
            return receipt
        masks = migration.masks_derivation(receipt.notes.masks)
        names = sorted({f"{masks.key}_digest", f"{masks.key}_shape", *masks.scores} & {*receipt.table.column_names})
        files = {name: found for name, found in receipt.notes.files.items() if name.startswith(f"{masks.key}/")}
        if files and attributes and attributes.format == 1:
            masked = receipt.table.filter(pc.is_valid(receipt.table[f"{masks.key}_digest"]))
            table = with_inputs(masked, masks, attributes.depth).select(["id", "row", "inputs", *names])
            notes = ReceiptNotes(files, derivation=masks)
            self.derived[masks.key][receipt.shard] = Receipt(self.folder, receipt.shard, masks.key, table, notes)
        others = {name: found for name, found in receipt.notes.files.items() if name not in files}
        return replace(receipt, table=receipt.table.drop_columns(names), notes=receipt.notes.but(files=others))

    def all(self) -> list[Receipt]:
        return [*self.converted.values(), *(receipt for found in self.derived.values() for receipt in found.values())]

    def like(self, receipt: Receipt) -> Receipt | None:
        """This folder's receipt of the same shard and pass."""
        return (self.derived[receipt.key] if receipt.key else self.converted).get(receipt.shard)

    def is_whole(self, receipt: Receipt, thorough: bool = False) -> bool:
        """Whether the receipt's files are there at their sizes, and if `thorough`, with their checksums."""
        sizes = all(self.sizes.get(name) == expected.size for name, expected in receipt.files.items())
        return sizes and (not thorough or all(self.folder.matches(*file) for file in receipt.files.items()))
