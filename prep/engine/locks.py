"""One run at a time on a store, with no lock that outlives its run."""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import filelock

from prep.errors import PrepError
from prep.store.folder import Folder
from prep.store.metadata import RECORDS

LEASE = f"{RECORDS}/lease"
_BEAT_SECONDS, _BEATS_MISSED = 2.0, 4


def _busy(store: str) -> PrepError:
    return PrepError(f"Another prep is working on {store}. Wait for it, or stop it.")


@contextmanager
def file_lock(store: str) -> Iterator[None]:
    """The system releases it when its process dies."""
    lock = filelock.FileLock(store + ".prep-lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise _busy(store) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def lease(folder: Folder) -> Iterator[None]:
    """Object stores have no locks. A live run keeps rewriting one object, and a newcomer watches whether it changes."""
    with contextlib.suppress(FileNotFoundError):
        seen = folder.read(LEASE)
        for _ in range(_BEATS_MISSED):
            time.sleep(_BEAT_SECONDS)
            if folder.read(LEASE) != seen:
                raise _busy(folder.location)
    done = threading.Event()

    def beat() -> None:
        while not done.wait(_BEAT_SECONDS):
            with contextlib.suppress(OSError):
                folder.write(LEASE, uuid.uuid4().bytes)

    folder.write(LEASE, uuid.uuid4().bytes)
    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        folder.remove(LEASE)
