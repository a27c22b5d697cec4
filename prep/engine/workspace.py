"""A store, and the folder beside it in which its successor is built."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from prep.engine import locks
from prep.errors import DamagedStore, PrepError
from prep.store import inventory, metadata
from prep.store.fence import Fenced
from prep.store.folder import Folder, LocalFolder, fingerprint, sync_folder
from prep.store.layout import Layout
from prep.store.reader import BUILDING, RETIRING
from prep.store.receipt import Receipt

# Beside a store: its next masks, and what is being deleted.
MASKING, _TRASH = ".prep-masks", ".prep-trash"


class Workspace:
    """Object stores cannot rename, so there `staging` is the store itself."""

    def __init__(self, out: str, suffix: str = BUILDING) -> None:
        self.store = self.staging = Folder.at(out)
        self.local = isinstance(self.store, LocalFolder)
        if self.local:
            self.store = LocalFolder(os.path.realpath(out))
            self.staging = LocalFolder(self.store.location + suffix)

    def attributes(self) -> dict[str, Any] | None:
        """Those of the finished store, if there is one. Raises if something else is in its place."""
        found, place = metadata.read_attributes(self.store), self.store.location
        if found:
            return found if found["finished"] else None
        if self.local:
            occupied = os.path.exists(place) and (not os.path.isdir(place) or bool(os.listdir(place)))
        else:
            occupied = bool(self.store.sizes().keys() - {locks.LEASE})
        if occupied:
            raise PrepError(f"{place} is not a store of prep's, and will not be replaced. Give --out a new name.")
        return None

    def check_is_store(self) -> None:
        """Before a lock is put beside something of the user's."""
        with contextlib.suppress(DamagedStore):
            self.attributes()

    @contextmanager
    def locked(self) -> Iterator[None]:
        place = self.store.location
        if not self.local:
            with contextlib.nullcontext() if self.attributes() else locks.lease(self.store):
                yield
            return
        os.makedirs(os.path.dirname(place), exist_ok=True)
        with locks.file_lock(place):
            if os.path.isdir(place + RETIRING) and not os.path.exists(place):
                os.rename(place + RETIRING, place)
            self._delete(place + RETIRING)
            yield

    def _delete(self, folder: str) -> None:
        """By way of a rename, so that a half-deleted store is never taken for a whole one."""
        trash = self.store.location + _TRASH
        shutil.rmtree(trash, ignore_errors=True)
        if os.path.isdir(folder):
            os.rename(folder, trash)
            shutil.rmtree(trash, ignore_errors=True)

    def discard_staging(self) -> None:
        if self.local:
            self._delete(self.staging.location)

    def staged(self) -> dict[str, Any] | None:
        """The attributes of the interrupted build, if there is one."""
        with contextlib.suppress(DamagedStore):
            return metadata.read_attributes(self.staging)
        return None

    @contextmanager
    def building(self, attributes: Mapping[str, Any], layout: Layout, reused: list[Receipt]) -> Iterator[Fenced]:
        """The staging folder, ready for tasks. Of the shards that it held, only the `reused` ones are left."""
        if self.local:
            os.makedirs(self.staging.location, exist_ok=True)
        fenced = Fenced(self.staging)
        if not self.staged():
            self.staging.write(metadata.ROOT, metadata.files({})[metadata.ROOT])
        fenced.begin()
        try:
            spared = {name for receipt in reused for name in (receipt.name, *receipt.files)}
            # Receipts first, and the new settings last: at no moment does a receipt vouch for the wrong data.
            self._prune(spared | {fenced.mark})
            self.staging.write(metadata.ROOT, metadata.files(attributes, layout)[metadata.ROOT])
            yield fenced
        finally:
            fenced.end()

    def _prune(self, spared: set[str]) -> None:
        unwanted = self.staging.sizes().keys() - spared - {metadata.ROOT, locks.LEASE}
        receipts = [Receipt.name_of(shard) for shard in Receipt.shards_among(unwanted)]
        for name in receipts:
            self.staging.remove(name)
        if receipts and self.local:
            sync_folder(f"{self.staging.location}/{metadata.RECORDS}")
        for name in unwanted.difference(receipts):
            self.staging.remove(name)

    def publish(self, receipts: list[Receipt], linked: list[str], small_files: Mapping[str, bytes]) -> None:
        """Complete the staged store with the `linked` files of the finished one, and put it in that one's place."""
        if isinstance(self.staging, LocalFolder):
            for name in linked:
                self.staging.adopt(name, self.store)
        listed = {name: found for receipt in receipts for name, found in receipt.files.items()}
        listed |= {receipt.name: fingerprint(self.staging.read(receipt.name)) for receipt in receipts}
        self._prune(set(listed))
        sizes = self.staging.sizes()
        if wrong := [name for name, expected in listed.items() if sizes.get(name) != expected.size]:
            raise OSError(f"{self.staging.location}/{wrong[0]} changed after it was written")
        listed |= {name: fingerprint(data) for name, data in small_files.items()}
        files = {**small_files, inventory.NAME: inventory.to_bytes(listed)}
        for name in sorted(files, key=metadata.ROOT.__eq__):  # the finished flag goes last
            self.staging.write(name, files[name])
        if isinstance(self.staging, LocalFolder):
            self.staging.sync()
            self._swap()

    def _swap(self) -> None:
        place = self.store.location
        if os.path.exists(place):
            shutil.copymode(place, self.staging.location)
            os.rename(place, place + RETIRING)
        try:
            os.rename(self.staging.location, place)
        except BaseException:
            if os.path.exists(place + RETIRING) and not os.path.exists(place):
                os.rename(place + RETIRING, place)
            raise
        sync_folder(os.path.dirname(place))
        self._delete(place + RETIRING)
