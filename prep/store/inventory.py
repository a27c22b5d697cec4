"""The list of every file in a finished store, with its size and digest."""

import json
import re
from collections.abc import Collection, Mapping

from prep.errors import DamagedStore, PrepError
from prep.store.folder import Fingerprint, Folder, fingerprint
from prep.store.metadata import RECORDS

NAME = f"{RECORDS}/files.json"
_OURS = re.compile(rf"{RECORDS}/(files|manifest|shard-\d+)\..*|(\w+/)?zarr\.json|\w+/c(\.\d+)+")


def to_bytes(files: Mapping[str, Fingerprint]) -> bytes:
    checksum = fingerprint(json.dumps(files, sort_keys=True).encode()).digest
    return json.dumps({"checksum": checksum, "files": files}, sort_keys=True).encode()


def read(folder: Folder) -> dict[str, Fingerprint]:
    """The inventory, which here lists itself too."""
    try:
        data = folder.read(NAME)
        files = {name: Fingerprint(*found) for name, found in json.loads(data)["files"].items()}
        if to_bytes(files) == data:
            return files | {NAME: fingerprint(data)}
    except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
        pass
    raise DamagedStore(f"{folder.location}/{NAME} is missing or damaged.")


def strangers(present: Mapping[str, int], listed: Collection[str]) -> list[str]:
    """Files that prep did not write, less the hidden ones that file browsers leave."""
    return sorted(name for name in present.keys() - listed if not name.rpartition("/")[2].startswith("."))


def check_no_strangers(folder: Folder, listed: Collection[str] | None) -> None:
    """Before a store is replaced, which would remove them. With no inventory, names have to tell."""
    present = folder.sizes()
    if found := strangers(present, set(filter(_OURS.fullmatch, present)) if listed is None else listed):
        raise PrepError(
            f"{folder.location} holds {len(found):,} file(s) that prep did not write, such as {found[0]}. "
            "Replacing the store would remove them, so move them out first."
        )
