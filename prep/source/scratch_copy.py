"""An unpacked copy that is made only when something has to be read from it."""

import os
from collections.abc import Callable
from typing import Any, cast

from prep.locations import read_range

_MOST_CACHED = 1 << 27


class ScratchCopy:
    """An unpacked copy: the file `path`, which `write` makes from the archive `origin`.

    `cache` holds what planning has asked of this copy, in this run or an earlier one: its size, its members, and the
    lists that the recipe read. So a rerun plans without unpacking. Workers get None for a copy, and find the file.
    """

    def __init__(self, path: str, origin: str, write: Callable[[], None], cache: dict[str, Any]) -> None:
        self.path, self.origin, self.cache, self._write = path, origin, cache, write
        self.caching = True
        self._room = _MOST_CACHED - sum(len(value) for value in cache.values() if isinstance(value, bytes))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def make(self) -> None:
        if not os.path.exists(self.path):
            self._write()

    def cached[T](self, key: str, compute: Callable[[], T]) -> T:
        """The value cached under `key`. If there is none, make the file and compute it."""
        if key not in self.cache:
            self.make()
            self.cache[key] = compute()
        return cast(T, self.cache[key])

    def size(self) -> int:
        return self.cached("size", lambda: os.path.getsize(self.path))

    def read(self, start: int, length: int) -> bytes:
        key = f"{length} at {start}"
        if key not in self.cache:
            if not self.caching or length > self._room:
                self.make()
                return read_range(self.path, start, length)
            self._room -= length
        return self.cached(key, lambda: read_range(self.path, start, length))
