"""Keeping the tasks of a run that has ended, which a cluster may still be running, away from the next run's files."""

import socket
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from prep.errors import PrepError
from prep.store.folder import Folder
from prep.store.metadata import RECORDS

_MARK = f"{RECORDS}/run-"


class Fenced(Folder):
    """A folder that takes new files only while its run's mark is there.

    A file is begun, then the mark is checked, and then the file is renamed. A new run removes the marks and then the
    begun files, so one of those steps fails for any older task.
    """

    def __init__(self, folder: Folder) -> None:
        super().__init__(folder.location)
        self._folder, self.mark = folder, _MARK + uuid.uuid4().hex

    def begin(self) -> None:
        for name in self.sizes():
            if name.startswith(_MARK):
                self.remove(name)
        self._folder.discard_begun()
        self._folder.write(self.mark, b"")

    def end(self) -> None:
        self.remove(self.mark)

    def check(self) -> None:
        if not self.exists(self.mark):
            raise PrepError(
                f"The worker on {socket.gethostname()} does not see this run in {self.location}. "
                "Every worker needs that folder under the same path, and only one run may use it."
            )

    def first_attempt(self, task: int) -> bool:
        """Whether no worker has begun this task before, in this run."""
        if self.exists(name := f"{self.mark}-{task}"):
            return False
        self.write(name, b"")
        return True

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
