"""Keeping a task that should have ended, but that a cluster is still running, from publishing its files."""

import contextlib
import errno
import os
import shutil
import socket
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from prep.errors import PrepError
from prep.store.folder import Folder, LocalFolder, sync_path
from prep.store.metadata import RECORDS

_MARK, _GATES = f"{RECORDS}/run-", ".gates"


class Fenced(Folder):
    """A folder that takes new files only while its run's mark is there. Tasks write to it through an `attempt`."""

    def __init__(self, folder: Folder, mark: str = "") -> None:
        super().__init__(folder.location)
        self._folder, self.mark = folder, mark or _MARK + uuid.uuid4().hex

    def begin(self) -> None:
        """End all earlier runs, and begin this one."""
        for name in self._below(RECORDS):
            if name.startswith(_MARK):
                self._remove_all(name)
        self._folder.discard_begun()
        self._folder.write(self.mark, b"")
        if isinstance(self._folder, LocalFolder):
            os.mkdir(f"{self.location}/{self.mark}{_GATES}")

    def end(self) -> None:
        self.remove(self.mark)
        if isinstance(self._folder, LocalFolder):
            self._remove_all(self.mark + _GATES)

    def check(self) -> None:
        if not self.exists(self.mark):
            raise PrepError(
                f"The worker on {socket.gethostname()} does not see this run in {self.location}. "
                "Every worker needs that folder under the same path, and only one run may use it."
            )

    def attempt(self, task: int, receipt: str) -> "Attempt | None":
        """Begin an attempt at a task, whose last file is its `receipt`, among the records. None if the task is done."""
        self.check()
        return None if self.exists(receipt) else Attempt(self._folder, self.mark, task, receipt)

    def _below(self, folder: str) -> list[str]:
        """What a folder holds: on a disk its entries, and in an object store all names that start with it."""
        if not isinstance(self._folder, LocalFolder):
            return [f"{folder}/{name}" for name in Folder.at(f"{self.location}/{folder}").sizes()]
        with contextlib.suppress(FileNotFoundError):
            return [f"{folder}/{name}" for name in os.listdir(f"{self.location}/{folder}")]
        return []

    def _remove_all(self, name: str) -> None:
        if not os.path.isdir(path := f"{self.location}/{name}"):
            self.remove(name)
        for _ in range(10):  # as a task may begin another file in it meanwhile
            if os.path.isdir(path):
                shutil.rmtree(path, ignore_errors=True)

    @contextmanager
    def create(self, name: str) -> Iterator[Callable[[bytes], object]]:
        with self._folder.create(name) as append:
            yield append
            self.check()

    def ranges(self, name: str) -> AbstractContextManager[Callable[[int, int], bytes]]:
        return self._folder.ranges(name)

    def status(self, name: str) -> tuple[int, object]:
        return self._folder.status(name)

    def sizes(self) -> dict[str, int]:
        return self._folder.sizes()

    def remove(self, name: str) -> None:
        self._folder.remove(name)


class Attempt(Fenced):
    """One worker's try at a task. Its files come in through a gate, which a new run or a faster attempt removes.

    On a disk, the gate is a folder, from which files are renamed into their places. So it is the file server that
    refuses a late file, whatever NFS has cached on the worker. In an object store, it is a name that is looked for.
    `is_first` says that no worker has begun this task before, in this run.
    """

    def __init__(self, folder: Folder, mark: str, task: int, receipt: str) -> None:
        super().__init__(folder, mark)
        self._gates, self._receipt, self._has_won = f"{mark}{_GATES}/{task}", receipt, False
        self._gate = f"{self._gates}/{uuid.uuid4().hex}"
        if isinstance(folder, LocalFolder):
            with contextlib.suppress(FileExistsError):
                os.mkdir(f"{self.location}/{self._gates}")
            os.mkdir(f"{self.location}/{self._gate}")
        else:
            folder.write(self._gate, b"")
        self.is_first = self._below(self._gates) == [self._gate]

    def check(self) -> None:
        super().check()
        if not self.exists(self._gate):
            raise self._overtaken()

    def _overtaken(self) -> OSError:
        return OSError(errno.ESTALE, "Another worker has taken over", f"{self.location}/{self._receipt}")

    @contextmanager
    def create(self, name: str) -> Iterator[Callable[[bytes], object]]:
        folder = self._folder
        with folder.create(name, self._gate) if isinstance(folder, LocalFolder) else folder.create(name) as append:
            yield append
            self._win()

    def _win(self) -> None:
        """End the other attempts. Theirs may be other bytes, as on another kind of GPU, so all must come from one."""
        self.check()
        if not self._has_won:
            for gate in {*self._below(self._gates)} - {self._gate}:
                self._remove_all(gate)
            # NFS may remember that the receipt was absent, but asks the server when a folder is opened.
            is_local = isinstance(self._folder, LocalFolder)
            if self._receipt in self._below(RECORDS) if is_local else self.exists(self._receipt):
                raise self._overtaken()
            self._has_won = True

    def write_many(self, files: Iterable[tuple[str, bytes]]) -> dict[str, int]:
        """Write small files at any depth of a folder on a disk, and give their sizes.

        They are synced only once all are written, by when the disk has most of them.
        """
        sizes: dict[str, int] = {}
        for name, data in files:
            sizes[name] = Path(self.location, self._gate, str(len(sizes))).write_bytes(data)
        begun = [f"{self.location}/{self._gate}/{number}" for number in range(len(sizes))]
        for path in begun:
            sync_path(path)
        self._win()
        for path, name in zip(begun, sizes, strict=True):
            os.makedirs(os.path.dirname(f"{self.location}/{name}"), exist_ok=True)
            os.replace(path, f"{self.location}/{name}")
        return sizes
