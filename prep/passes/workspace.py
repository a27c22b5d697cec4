"""A store, and the folder beside it in which its successor is built."""

import contextlib
import os
import shutil
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from prep.errors import DamagedStore, PrepError
from prep.locations import is_url
from prep.passes import locks
from prep.schema.store import Attributes, Unfinished
from prep.store import attributes as user_attributes
from prep.store import foreign, inventory, journal, metadata
from prep.store.fence import Fenced
from prep.store.folder import Fingerprint, Folder, LocalFolder, RemoteFolder, fingerprint, sync_path
from prep.store.reader import BUILDING, RETIRING
from prep.store.receipt import Receipt

_TRASH = ".prep-trash"


def _remove_tree(top: str) -> None:
    """Remove a folder of prep's, even where folders in it are write-protected. Files may be a live store's too."""
    with contextlib.suppress(OSError):
        os.chmod(top, 0o700)
    for folder, below, _ in os.walk(top):
        for path in (f"{folder}/{name}" for name in below):
            with contextlib.suppress(OSError):
                if not os.path.islink(path):
                    os.chmod(path, 0o700)
    shutil.rmtree(top, ignore_errors=True)


class Workspace:
    """The `store`, and `staging` beside it. Object stores cannot rename, so a conversion stages in the store itself."""

    def __init__(self, out: str, suffix: str) -> None:
        self.local, self._suffix = not is_url(out), suffix
        self.store = Folder.at(os.path.realpath(out) if self.local else out)
        self._in_place = not self.local and suffix == BUILDING
        self.staging = Folder.at(self.store.location + suffix * (not self._in_place))

    def sizes(self) -> list[int]:
        return [size for name, size in self.store.sizes().items() if not locks.is_lease(name)]

    def attributes(self) -> Attributes | None:
        """Those of the finished store, if there is one. Raises if something else is in its place."""
        found, place = metadata.read_attributes(self.store), self.store.location
        if found:
            return found if isinstance(found, Attributes) else None
        if self.local:
            occupied = os.path.exists(place) and (not os.path.isdir(place) or bool(os.listdir(place)))
        else:
            occupied = not all(map(locks.is_lease, self.store.sizes()))
        if occupied:
            self._check_not_mounted()
            raise PrepError(f"{place} is not a store of prep's, and will not be replaced. Give --out a new name.")
        return None

    def check_is_store(self) -> None:
        """Refuse a place that holds no store and cannot take one, before a lock is put beside it."""
        with contextlib.suppress(DamagedStore):
            if not self.attributes() and self.local:
                self.check_replaceable(None)

    def _check_not_mounted(self) -> None:
        import psutil

        place = self.store.location
        if not self.local or not os.path.isdir(place):
            return
        # A bind mount from the same disk shows only in the system's table.
        mounts = {each.mountpoint for each in psutil.disk_partitions(all=True)}
        if os.path.ismount(place) or place in mounts:
            raise PrepError(
                f"{place} is a mount point, which cannot be renamed, and prep puts a store in place by renaming. "
                f"Use a folder inside the mount, such as --out {place}/store.zarr."
            )
        if inner := [mount for mount in mounts if mount.startswith(f"{place}/")]:
            raise PrepError(f"{inner[0]} is a mount point, which replacing {place} would empty. Unmount it first.")

    def protected(self, listed: Collection[str] | None) -> str | None:
        """A part of the store that may not be written. Its mode binds root too: it is what the owner wants."""
        folders = {name.rpartition("/")[0] for name in listed or ()}
        for name in sorted({"", *folders, *(listed or ())}) if self.local else ():
            path = f"{self.store.location}/{name}".removesuffix("/")
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                mode = os.lstat(path).st_mode
                if not mode & 0o222 or (stat.S_ISDIR(mode) and not os.access(path, os.W_OK)):
                    return path
        return None

    def is_frozen(self, listed: Collection[str] | None) -> bool:
        """Whether the finished store, which has this inventory, cannot be replaced."""
        return bool(listed and (self._in_place or self.protected(listed)))

    def check_replaceable(self, listed: Collection[str] | None) -> None:
        """Refuse a store that cannot be replaced, or not without a loss. `listed` is its inventory."""
        if self._in_place and listed:
            raise PrepError(
                f"{self.store.location} is finished, and an object store cannot replace it safely. "
                "Give --out a new prefix."
            )
        if not self.local:
            return
        self._check_not_mounted()
        if path := self.protected(listed):
            raise PrepError(
                f"{path} is write-protected, so the store will not be replaced. "
                "Allow writing, as with `chmod -R u+w`, or give --out another name."
            )
        foreign.check_movable(self.store.location, listed)

    @contextmanager
    def locked(self) -> Iterator[bool]:
        """Keep other runs out, and finish the swap of one that died in it. Yields whether there was such a swap."""
        place = self.store.location
        if isinstance(self.store, RemoteFolder):
            only_reads = self._in_place and self.attributes() and not self.store.exists(journal.NAME)
            with contextlib.nullcontext() if only_reads else locks.lease(self.store):
                if died := not only_reads and self.store.exists(journal.NAME):
                    journal.finish(self.store)
                yield died
            return
        os.makedirs(os.path.dirname(place), exist_ok=True)
        with locks.file_lock(place):
            if (died := os.path.isdir(place + RETIRING)) and not os.path.exists(place):
                os.rename(place + RETIRING, place)
            self._delete(place + RETIRING)
            yield died

    def _delete(self, folder: str) -> None:
        """By way of a rename, so that a half-deleted store is never taken for a whole one."""
        trash = self.store.location + _TRASH
        _remove_tree(trash)
        if os.path.isdir(folder):
            os.rename(folder, trash)
            _remove_tree(trash)

    def discard_staging(self) -> None:
        if self.local:
            self._delete(self.staging.location)
        elif not self._in_place:
            for name in self.staging.sizes():
                self.staging.remove(name)

    def staged(self) -> Unfinished | None:
        """The attributes of the interrupted run, if there is one. It may have died just before its swap."""
        with contextlib.suppress(DamagedStore):
            if (found := metadata.read_attributes(self.staging)) and not (self._in_place and self.attributes()):
                return Unfinished.taking(found)
        return None

    @contextmanager
    def building(self, attributes: Unfinished, reused: list[Receipt]) -> Iterator[Fenced]:
        """The staging folder, ready for tasks. Of the shards that it held, only the `reused` ones are left."""
        if self.local:
            os.makedirs(self.staging.location, exist_ok=True)
            # Links to folders, which a run that died had carried over, and which `sizes` does not see.
            for name in list(foreign.entries(self.staging.location, None)):
                if os.path.islink(f"{self.staging.location}/{name}"):
                    self.staging.remove(name)
        fenced = Fenced(self.staging)
        if not self.staged():
            self.staging.write(metadata.ROOT, metadata.files(Unfinished())[metadata.ROOT])
        fenced.begin()
        try:
            spared = {name for receipt in reused for name in (receipt.name, *receipt.files)}
            # Receipts first, and the new settings last: at no moment does a receipt vouch for the wrong data.
            self._prune(spared | {fenced.mark})
            self.staging.write(metadata.ROOT, metadata.files(attributes)[metadata.ROOT])
            yield fenced
        finally:
            fenced.end()
            if not self.local:
                with contextlib.suppress(OSError):  # which must not hide why the run ended
                    self.staging.discard_begun()

    def _prune(self, spared: set[str]) -> None:
        unwanted = {name for name in self.staging.sizes().keys() - spared - {metadata.ROOT} if not locks.is_lease(name)}
        receipts = [Receipt.name_of(*found) for found in Receipt.among(unwanted)]
        for name in receipts:
            self.staging.remove(name)
        if receipts and self.local:
            sync_path(f"{self.staging.location}/{metadata.RECORDS}")
        for name in unwanted.difference(receipts):
            self.staging.remove(name)

    def publish(self, receipts: list[Receipt], small_files: Mapping[str, bytes], old: Collection[str] | None) -> None:
        """Make the store of these receipts, of which some are staged and the others the finished store's.

        `old` is the finished store's inventory. What the user has added to that store is carried over.
        """
        listed, kept = dict[str, Fingerprint](), set[str]()
        for receipt in receipts:
            listed |= receipt.files | {receipt.name: receipt.stored or receipt.write(self.staging)}
            if receipt.folder is self.store:
                kept |= {*receipt.files, *[receipt.name] * bool(receipt.stored)}
        if isinstance(self.staging, LocalFolder):
            for name in sorted(kept, key=lambda name: name.startswith(metadata.RECORDS)):
                self.staging.adopt(name, self.store)
        staged = listed.keys() - (set() if self.local else kept)
        self._prune(staged)
        sizes = self.staging.sizes()
        if wrong := [name for name in staged if sizes.get(name) != listed[name].size]:
            raise OSError(f"{self.staging.location}/{wrong[0]} changed after it was written")
        listed |= {name: fingerprint(data) for name, data in small_files.items()}
        files = {**small_files, inventory.NAME: inventory.to_bytes(listed)}
        if not self._in_place:
            files |= user_attributes.carried(self.store, small_files)
        for name in sorted(files, key=metadata.ROOT.__eq__):  # the finished flag goes last
            self.staging.write(name, files[name])
        if isinstance(self.staging, LocalFolder):
            self.staging.sync()
            if os.path.isdir(self.store.location):
                foreign.carry(self.store.location, old, self.staging.location)
            self._swap()
        elif isinstance(self.store, RemoteFolder) and old:
            journal.begin(self.store, self._suffix, {*staged, *files}, {*old} - {*listed, *files})
            journal.finish(self.store)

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
        sync_path(os.path.dirname(place))
        self._delete(place + RETIRING)
