"""One run at a time on a store, with no lock that outlives its run."""

import contextlib
import re
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from prep import locking
from prep.errors import PrepError
from prep.store.folder import Folder, RemoteFolder
from prep.store.metadata import RECORDS

_LEASE = re.compile(rf"{RECORDS}/lease(-\d+)?")
_BEAT_SECONDS, _BEATS_MISSED = 2.0, 4


def _busy(store: str, more: object = "") -> PrepError:
    return PrepError(f"Another prep is working on {store}. Wait for it, or stop it.{more}")


def file_lock(store: str) -> AbstractContextManager[object]:
    """Take the lock until the context is left, or its process dies."""
    try:
        return locking.exclusive(store + ".prep-lock")
    except locking.Taken as remedy:
        raise _busy(store, remedy) from None


def is_lease(name: str) -> bool:
    return bool(_LEASE.fullmatch(name))


def _leases(folder: Folder) -> dict[str, bytes]:
    found = {}
    for name in filter(is_lease, folder.sizes()):
        # As a range, which is one request. A stream would fail if the lease were renewed after its opening.
        with contextlib.suppress(FileNotFoundError), folder.ranges(name) as read:
            found[name] = read(0, 16)
    return found


def _take_lease(folder: RemoteFolder) -> str:
    """Wait until any leases are seen to be dead, and create the one numbered after them, which only one run can."""
    dead = _leases(folder)
    for _ in range(_BEATS_MISSED if dead else 0):
        time.sleep(_BEAT_SECONDS)
        if not _leases(folder).items() <= dead.items():
            raise _busy(folder.location)
    name = f"{RECORDS}/lease-{1 + max((int(name.partition('-')[2] or 0) for name in dead), default=0)}"
    try:
        folder.write(name, uuid.uuid4().bytes, only_new=True)
    except FileExistsError:
        raise _busy(folder.location) from None
    # A run that saw other leases than this one did has chosen another number.
    if _leases(folder).keys() - {name, *dead}:
        folder.remove(name)
        raise _busy(folder.location)
    for old in dead:
        folder.remove(old)
    return name


@contextmanager
def lease(folder: RemoteFolder) -> Iterator[None]:
    """Object stores have no locks. A live run keeps rewriting one object, and a newcomer watches whether it changes."""
    name, done = _take_lease(folder), threading.Event()

    def beat() -> None:
        while not done.wait(_BEAT_SECONDS):
            with contextlib.suppress(OSError):
                folder.write(name, uuid.uuid4().bytes)

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        folder.remove(name)
