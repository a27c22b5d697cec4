"""An unpacked copy that is made only when something has to be read from it."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

from prep.locations import read_range

T = TypeVar("T")
_MOST_REMEMBERED = 1 << 27


class Copy:
    """The file `path`, which `write` makes from the archive `origin`.

    `answers` holds what planning has asked of this copy, in this run or an earlier one: its size, its members, and the
    lists that the recipe read. So a rerun plans without unpacking. Workers get None for a copy, and find the file.
    """

    def __init__(self, path: str, origin: str, write: Callable[[], None], answers: dict[str, Any]) -> None:
        self.path, self.origin, self.answers, self._write = path, origin, answers, write
        self.remembering = True
        self._room = _MOST_REMEMBERED - sum(len(answer) for answer in answers.values() if isinstance(answer, bytes))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def make(self) -> None:
        if not os.path.exists(self.path):
            self._write()

    def remembered(self, question: str, answer: Callable[[], T]) -> T:
        """The earlier answer to `question`, or else a new one from the file."""
        if question not in self.answers:
            self.make()
            self.answers[question] = answer()
        found: T = self.answers[question]
        return found

    def size(self) -> int:
        return self.remembered("size", lambda: os.path.getsize(self.path))

    def read(self, start: int, length: int) -> bytes:
        question = f"{length} at {start}"
        if question not in self.answers:
            if not self.remembering or length > self._room:
                self.make()
                return read_range(self.path, start, length)
            self._room -= length
        return self.remembered(question, lambda: read_range(self.path, start, length))
