"""Noticing that the files of an open store were replaced in place, as by an upload or rsync."""

import contextlib

from prep.errors import DamagedStore
from prep.store import inventory
from prep.store.folder import Fingerprint, Folder


class Snapshot:
    """A store's inventory, from `records`, and the version that each of its shard files had when it was opened."""

    def __init__(self, folder: Folder, records: Folder) -> None:
        self._folder = folder
        self.listed: dict[str, Fingerprint] = {}
        with contextlib.suppress(DamagedStore):  # the samples can be read without it
            self.listed = inventory.read(records)
        self.tokens = folder.change_tokens([name for name in self.listed if "/c." in name])

    def unchanged(self, name: str) -> bool:
        """After a read from this file, whether the read holds. If not, the file is an equal copy: read it again.

        Raises `DamagedStore` if the file is no longer the one that the store was opened with.
        """
        expected = self.listed.get(name)
        with contextlib.suppress(FileNotFoundError):
            size, token = self._folder.status(name)
            if not expected or size == expected.size:
                if self.tokens.setdefault(name, token) == token:
                    return True
                if expected and self._folder.matches(name, expected):
                    self.tokens[name] = token
                    return False
        raise DamagedStore(
            f"{name} has been replaced or changed. If the store is being copied, open it again afterwards"
        )
