"""Changing a finished store in an object store, which cannot swap folders.

The new files are staged beside the store. A journal then lists what to copy and remove, so that if the run dies, the
next one finishes the job. The store's root is replaced last, so readers see a new field only once it is whole.
"""

import contextlib
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec

from prep.schema.records import Record
from prep.schema.store import Attributes
from prep.store import metadata
from prep.store.folder import Folder, RemoteFolder

NAME = f"{metadata.RECORDS}/commit.json"


class _Journal(Record, frozen=True):
    suffix: str
    copy: list[str]
    remove: list[str]


def staging(store: Folder) -> Folder | None:
    """The folder from which a change is being copied into the store, if one is."""
    with contextlib.suppress(FileNotFoundError):
        return Folder.at(store.location + msgspec.json.decode(store.read(NAME), type=_Journal).suffix)
    return None


def begin(store: RemoteFolder, suffix: str, copy: Collection[str], remove: Collection[str]) -> None:
    store.write(NAME, msgspec.json.encode(_Journal(suffix, sorted(copy), sorted(remove))))


def finish(store: RemoteFolder) -> None:
    """Carry out the journal. This can be repeated from the start, wherever it was stopped."""
    journal = msgspec.json.decode(store.read(NAME), type=_Journal)
    source, attributes = RemoteFolder(store.location + journal.suffix), metadata.read_attributes(store)
    assert isinstance(attributes, Attributes)
    # A derived field that is made anew leaves the store first, or a reader could get some of both versions.
    rewritten = attributes.derived_fields.keys() & {name.partition("/")[0] for name in journal.copy if _is_shard(name)}
    if rewritten.intersection(attributes.fields):
        without = attributes.but(fields=[name for name in attributes.fields if name not in rewritten])
        store.write(metadata.ROOT, metadata.files(without)[metadata.ROOT])
    shards = [name for name in journal.copy if _is_shard(name) or "/shard-" in name]
    with ThreadPoolExecutor(16) as threads:
        for names in (shards, {*journal.copy} - {*shards, metadata.ROOT}, [metadata.ROOT]):
            list(threads.map(partial(store.adopt, other=source), names))
        list(threads.map(store.remove, journal.remove))
        store.remove(NAME)
        list(threads.map(source.remove, source.sizes()))


def _is_shard(name: str) -> bool:
    return "/c." in name and "_shape/" not in name and name.count(".") > 1
