"""Small records in a store that only save later runs some work, and so can change while the store stays as it is."""

import contextlib
import errno
import gzip
import zlib
from typing import Any

import msgpack

from prep.errors import DamagedStore
from prep.store.folder import Folder
from prep.store.metadata import RECORDS

# Hidden, so that they move to a store's successor with the user's hidden files.
NAMES = tuple(f"{RECORDS}/.{name}.gz" for name in ("manifest", "archives", "unchanged", "scores"))
MANIFEST, ARCHIVES, UNCHANGED, SCORES = NAMES


def checked(folder: Folder, name: str) -> Any:
    """A memo's value, or None if there is none."""
    try:
        return msgpack.unpackb(gzip.decompress(folder.read(name)), unicode_errors="surrogateescape")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError):
        raise DamagedStore(f"{name} has changed") from None


def read(folder: Folder, name: str) -> Any:
    """A memo's value, or None if there is none or it is damaged."""
    with contextlib.suppress(DamagedStore):
        return checked(folder, name)
    return None


def write(folder: Folder, name: str, value: Any) -> None:
    """Set a memo, or remove it if `value` is empty. A store that may not be written does without."""
    packed = msgpack.packb(value, unicode_errors="surrogateescape")
    with contextlib.suppress(FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error):
        if gzip.decompress(folder.read(name)) == packed:
            return
    try:
        if value:
            folder.write(name, gzip.compress(packed, 1, mtime=0))
        elif folder.exists(name):
            folder.remove(name)
    except OSError as error:
        if not isinstance(error, PermissionError) and error.errno != errno.EROFS:
            raise
