"""The list of every file in a finished store, with its size and digest."""

import contextlib
import json
from collections.abc import Mapping

from prep.errors import DamagedStore
from prep.store import attributes
from prep.store.folder import Fingerprint, Folder, fingerprint
from prep.store.metadata import RECORDS, ROOT

NAME = f"{RECORDS}/files.json"


def to_bytes(files: Mapping[str, Fingerprint]) -> bytes:
    checksum = fingerprint(json.dumps(files, sort_keys=True).encode()).digest
    return json.dumps({"checksum": checksum, "files": files}, sort_keys=True).encode()


def read(folder: Folder) -> dict[str, Fingerprint]:
    """The inventory, which here lists itself too."""
    with contextlib.suppress(FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
        data = folder.read(NAME)
        files = {name: Fingerprint(*found) for name, found in json.loads(data)["files"].items()}
        if to_bytes(files) == data:
            return files | {NAME: fingerprint(data)}
    raise DamagedStore(f"{folder.location}/{NAME} is missing or damaged.")


def matches(folder: Folder, name: str, expected: Fingerprint) -> bool:
    """Whether a file is as it was written, but for any Zarr attributes that the user has added."""
    if folder.matches(name, expected):
        return True
    metadata = name.endswith(ROOT) and folder.exists(name)
    return metadata and fingerprint(attributes.removed(name, folder.read(name))) == expected


def sizes_match(sizes: Mapping[str, int], listed: Mapping[str, Fingerprint]) -> bool:
    """Whether every listed file is there at its size. Metadata may have grown by the user's attributes."""
    return all(name in sizes and (sizes[name] == listed[name].size or name.endswith(ROOT)) for name in listed)
