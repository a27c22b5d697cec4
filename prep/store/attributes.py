"""The Zarr attributes that a user has added to a store's group and arrays."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from prep.store.documents import text
from prep.store.folder import Folder
from prep.store.metadata import ROOT

_UNREADABLE = (ValueError, KeyError, TypeError, AttributeError)


def _nodes(name: str, document: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """The attributes in one metadata file, by the file that they belong in. The root repeats those of the arrays."""
    yield name, document["attributes"]
    for array, repeated in (document.get("consolidated_metadata") or {}).get("metadata", {}).items():
        yield f"{array}/{ROOT}", repeated["attributes"]


def _users(name: str, attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if (name, key) != (ROOT, "prep")}


def removed(name: str, data: bytes) -> bytes:
    """A metadata file as it was before the user added attributes."""
    try:
        document = json.loads(data)
        added = [(found, key) for node, found in _nodes(name, document) for key in _users(node, found)]
    except _UNREADABLE:
        return data
    for found, key in added:
        del found[key]
    return text(document) if added else data


def carried(old: Folder, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """The metadata among a new store's `files`, with the attributes that the user gave the `old` one."""
    names, added = [name for name in files if name.endswith(ROOT)], dict[str, dict[str, Any]]()
    for name in names:
        try:
            added[name] = _users(name, json.loads(old.read(name))["attributes"])
        except (FileNotFoundError, *_UNREADABLE):
            continue
    documents = {name: json.loads(files[name]) for name in names} if any(added.values()) else {}
    for name, document in documents.items():
        for node, found in _nodes(name, document):
            found.update(added.get(node, {}))
    return {name: text(document) for name, document in documents.items()}
