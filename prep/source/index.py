"""What a store remembers of its large source files, so that a rerun unpacks and converts only what is new."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import xxhash

from prep.locations import is_url
from prep.source.file import File

_FORMAT = 1
_HASHING_THREADS = 2


def key_of(*parts: object) -> str:
    """Hash these values into a key, which gives no path away."""
    return xxhash.xxh3_128_hexdigest(os.fsencode(" ".join(map(str, parts))))


class SourceIndex:
    """Each large file's digest, and what planning asked of each unpacked copy.

    Only the entries that this run uses go into the next run's index.
    """

    def __init__(self) -> None:
        self._earlier: dict[str, dict[str, Any]] = {}
        self._entries: dict[str, dict[str, Any]] = {}
        self._digests: dict[str, Future[int]] = {}
        self._hashing = ThreadPoolExecutor(_HASHING_THREADS)

    def recall(self, plain: Any) -> None:
        """Take in what `to_plain` gave in an earlier run. An index of another format counts as empty."""
        if plain and plain["format"] == _FORMAT:
            self._earlier = plain["entries"]

    def cache(self, copy: str) -> dict[str, Any]:
        return self._entries.setdefault(copy, self._earlier.get(copy, {}))

    def with_content_stamp(self, file: File, check: Callable[[], object]) -> File:
        """`file` under the stamp that it had when its content was first seen, before any `chmod` or `touch`."""
        if is_url(file.path):
            return file
        key = key_of(file.path, file.offset, file.size)
        if key not in self._entries:
            entry = self._earlier.get(key)
            if not entry:
                # Beside the unpacking, which reads the same bytes.
                entry, self._digests[key] = {"first": file.stamp}, self._hashing.submit(file.digest, check)
            elif entry["stamp"] != file.stamp and (digest := file.digest(check)) != entry["digest"]:
                entry = {"first": file.stamp, "digest": digest}
            self._entries[key] = entry | {"stamp": file.stamp}
        return file._replace(stamp=self._entries[key]["first"])

    def settle(self, seconds: float) -> None:
        """End the hashing threads if they are done within this time, since a process with threads cannot be forked."""
        if not wait(self._digests.values(), seconds).not_done:
            self._hashing.shutdown()
            self._hashing = ThreadPoolExecutor(_HASHING_THREADS)

    def to_plain(self) -> Any:
        """The index as dicts, lists and bytes, or None if there is nothing to remember."""
        for key, digest in self._digests.items():
            self._entries[key]["digest"] = digest.result()
        entries = {key: dict(sorted(entry.items())) for key, entry in sorted(self._entries.items())}
        return {"format": _FORMAT, "entries": entries} if entries else None
