"""The manifest file of a store: where it lies, and when it may be replaced."""

import contextlib
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from prep import units
from prep.errors import PrepError
from prep.locations import Location, absolute, default_manifest, default_store, is_url, real
from prep.manifest import record
from prep.manifest.record import Manifest
from prep.schema import manifest as schema
from prep.schema.manifest import Header, Summary
from prep.store import inventory, memo, metadata
from prep.store.folder import Folder, LocalFolder


def _hashed(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _homes(store: str, path: Path) -> list[str]:
    """The path from a manifest to its store, as the user spells it and past any links.

    It is the same in another checkout. Its hash, which gives no path away, is the manifest's owner.
    """
    if is_url(store):
        return [store]
    return [os.path.relpath(spelt(store), spelt(path.parent)) for spelt in (os.path.abspath, os.path.realpath)]


def _is_other_store(place: str, store: str) -> bool:
    return real(place) != real(store) and Folder.at(place).exists(metadata.ROOT)


def _memo(store: str) -> dict[str, Any]:
    return memo.read(Folder.at(store), memo.MANIFEST) or {"paths": [], "store": "", "home": ""}


def _claim(store: str, path: Path, owner: str | None) -> str | None:
    """The home under which the store is the `owner` of the manifest at `path`, if it is."""
    if not owner:
        return None
    homes = _homes(store, path)
    if own := [home for home in homes if _hashed(home) == owner]:
        return own[0]
    # A store that has moved keeps its manifest. A copy, whose original is still there, does not.
    earlier: str = _memo(store)["home"]
    if _hashed(earlier) != owner or is_url(earlier):
        return None
    places = [
        os.path.normpath(os.path.join(spelt(path.parent), earlier)) for spelt in (os.path.abspath, os.path.realpath)
    ]
    if real(store) in map(real, places):
        return earlier
    return None if any(_is_other_store(place, store) for place in places) else homes[0]


def _summary_at(path: Path) -> Summary | None:
    """A manifest's summary. None also for an empty file, or one with git's conflict marks in it."""
    with contextlib.suppress(FileNotFoundError, PrepError):
        return schema.parse(record.read_file(path), path.name)
    return None


def _holds(path: Path, manifest: Manifest) -> bool:
    with contextlib.suppress(PrepError):
        return Manifest.load(path) == manifest
    return False


def locate(chosen: Location | None, store: str) -> Path:
    """The `chosen` manifest, else the one that the store remembers, else the default."""
    if chosen:
        if is_url(absolute(chosen)):
            raise PrepError("--manifest must be a local file. The store holds a copy of it, wherever the store lies.")
        return Path(chosen).expanduser()
    return _remembered(store) or default_manifest(store)


def _remembered(store: str) -> Path | None:
    if not (remembered := _memo(store))["paths"]:
        return None
    bases = "" if is_url(store) else real(store), ""
    paths = [Path(os.path.abspath(os.path.join(*parts))) for parts in zip(bases, remembered["paths"], strict=True)]
    unmoved = remembered["store"] == _hashed(real(store))
    if not (unmoved and paths[0].exists()):
        # A deleted file is written again, but not in a folder that was renamed, or that only another machine has.
        deleted = paths[:1] if unmoved and paths[0].parent.is_dir() else []
        paths = [path for path in paths if _claim(store, path, record.owner_of(path))] + deleted
    return next((path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path for path in paths), None)


def settings(header: Header) -> dict[str, Any]:
    """What the user has asked for, by the names of the options."""
    origin = header.splits_from.partition(",")[0]
    given = header.options | {"limit": header.limit, "splits": origin if origin.startswith("--splits") else None}
    return {"recipe": header.recipe.name} | {units.flag(name): v for name, v in given.items() if v is not None}


def _total(summary: Summary) -> int:
    return summary.samples + summary.excluded_samples + schema.total(summary.skipped) + schema.total(summary.rejected)


class Destination:
    """The file that a run will write its manifest to. Making one checks that it can be written, before any work."""

    def __init__(self, chosen: Location | None, store: str, overwrite: bool) -> None:
        self.path = path = locate(chosen, store)
        self._store, self._overwrite = store, overwrite
        if path.is_dir():
            raise PrepError(f"--manifest {path} is a folder. Give the name of a .json file.")
        if path.exists() and (data := record.read_file(path)) and b'"source_digest"' not in data:
            raise PrepError(f"{path} is not a manifest, and will not be replaced. Give --manifest another name.")
        self._check_usable()
        # A store of release 0.1.0 names no manifest. Only one of that release shows that this is its project's folder.
        new, old_file = not Folder.at(store).exists(inventory.NAME), path.exists() and not record.owner_of(path)
        self._certain = bool(chosen or new or old_file or _memo(store)["paths"])

    def _check_usable(self) -> None:
        path = self.path
        parent = next(folder for folder in path.absolute().parents if folder.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise PrepError(f"Cannot write the manifest {path}: {parent} is not a writable folder. See --manifest.")

    def _is_unclaimed(self, summary: Summary, owner: str | None) -> bool:
        """Whether a manifest names no owner, as those of release 0.1.0 do, and is not that of the default store."""
        if owner:
            return False
        usual = absolute(default_store(self.path.stem))
        if real(str(default_manifest(usual))) != real(str(self.path)) or not _is_other_store(usual, self._store):
            return True
        return getattr(metadata.read_attributes(Folder.at(usual)), "digest", None) != summary.digest

    def exclusions(self, header: Header) -> tuple[str, ...]:
        """The names that the file excludes, if it describes this store."""
        old = _summary_at(self.path)
        if not old or not old.excluded or old.recipe.name != header.recipe.name:
            return ()
        ours = settings(old) == settings(header) or _claim(self._store, self.path, record.owner_of(self.path))
        return old.excluded if ours else ()

    def check(self, before: Manifest | None, expected: Header, planned: int | None = None) -> None:
        """Refuse to replace a manifest that describes another store, or other options.

        `before` is the store's present manifest. `expected` is as much of its next summary as is known: at least the
        recipe, the options, the limit and the origin of the splits. `planned` counts the samples to be converted.
        """
        if self._overwrite or not self.path.exists():
            return
        old, owner = _summary_at(self.path), record.owner_of(self.path)
        owned = _claim(self._store, self.path, owner)
        if not old:
            if owner and not owned:
                raise self._refusal("another store")
            return
        unclaimed = self._is_unclaimed(old, owner)
        was, now = settings(old), settings(expected)
        if (
            before
            and settings(before.summary) == was
            and (owned or (unclaimed and before.summary.digest == old.digest))
        ):
            return
        what = f"another store, of {old.samples:,} samples"
        if changed := [name for name in was | now if was.get(name) != now.get(name)]:
            what = "other options (" + ", ".join(f"{n} {was.get(n)} and not {now.get(n)}" for n in changed) + ")"
        elif owned:
            return
        elif planned is not None and old.splits_from != expected.splits_from:
            what = f"a store with other splits ({old.splits_from}, and not {expected.splits_from})"
        elif not unclaimed and (
            lacked := [key for key, new in expected.derived.items() if old.derived.get(key) != new]
        ):
            what = f"another store, which lacks this `{lacked[0]}`"
        elif getattr(expected, "digest", old.digest) == old.digest and (
            planned is None or old.samples <= planned <= _total(old)
        ):
            return
        raise self._refusal(what)

    def check_planned(self, ids: Iterable[str]) -> None:
        """Refuse a plan that has only these samples. Any may do, unless the manifest is a lock."""

    def check_result(self, before: Manifest | None, after: Manifest) -> None:
        """As `check`, for the store that is about to be published."""
        self.check(before, after.summary)

    def _refusal(self, what: str) -> PrepError:
        return PrepError(
            f"{self.path} describes {what}. Give --manifest another file for {self._store}, or --overwrite to replace "
            "this one. Work that is done is kept."
        )

    def write(self, manifest: Manifest, store: Folder | None) -> None:
        """Write the manifest, unless the file is that of an equal store, and have any `store` remember the file."""
        old, owner = _summary_at(self.path), record.owner_of(self.path)
        home = _claim(self._store, self.path, owner)
        if not home and (not old or self._overwrite or self._is_unclaimed(old, owner)):
            home = _homes(self._store, self.path)[0]
        if home and not (owner == _hashed(home) and _holds(self.path, manifest)):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            folder = LocalFolder(str(self.path.parent.absolute()))
            for name, data in manifest.files(self.path.name, _hashed(home)).items():
                folder.write(name, data)
        self._remember(store, home)

    def _remember(self, store: Folder | None, home: str | None) -> None:
        if store:
            # From the store, and from the current folder, for when only one of the two moves with the manifest.
            path = os.path.join(os.path.realpath(self.path.parent), self.path.name)
            paths = [path if is_url(self._store) else os.path.relpath(path, real(self._store)), os.path.relpath(path)]
            place, home = _hashed(real(self._store)), home or _memo(self._store)["home"]
            memo.write(store, memo.MANIFEST, {"paths": paths * self._certain, "store": place, "home": home})
