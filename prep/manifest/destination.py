"""The manifest file of a store: where it lies, and when it may be replaced."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from prep.errors import DamagedStore, PrepError
from prep.locations import Location, absolute, default_manifest, is_url
from prep.manifest import record
from prep.manifest.record import Manifest
from prep.store import memo
from prep.store.folder import Folder, LocalFolder


def _hashed(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _real(store: str) -> str:
    return store if is_url(store) else os.path.realpath(store)


def _owner(store: str, path: Path) -> str:
    """Names the store as seen from its manifest, which stays the same in another checkout, and gives no path away."""
    return _hashed(store if is_url(store) else os.path.relpath(_real(store), os.path.realpath(path.parent)))


def _existing(path: Path) -> Manifest | None:
    """None also for an empty file, or one with git's conflict marks in it, which are fine to replace."""
    try:
        return Manifest.load(path)
    except DamagedStore:
        return Manifest.parse_summary(record.read_file(path), path.name)
    except PrepError:
        return None


def locate(chosen: Location | None, store: str) -> Path:
    """The `chosen` manifest, else the one that the store remembers, else the default."""
    if chosen:
        if is_url(absolute(chosen)):
            raise PrepError("--manifest must be a local file. The store holds a copy of it, wherever the store lies.")
        return Path(chosen).expanduser()
    if remembered := memo.read(Folder.at(store), memo.MANIFEST):
        path = Path(os.path.normpath(os.path.join("" if is_url(store) else _real(store), remembered["path"])))
        # A store that was copied or moved has no claim to that file, unless the file moved with it.
        if remembered["store"] == _hashed(_real(store)) or (
            (found := _existing(path)) and found.owner == _owner(store, path)
        ):
            return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    return default_manifest(store)


def _settings(summary: Mapping[str, Any]) -> dict[str, Any]:
    origin = summary["splits_from"].partition(",")[0]
    given = {"limit": summary["limit"], "splits": origin if origin.startswith("--splits") else None}
    options = {f"--{name.replace('_', '-')}": value for name, value in (summary["options"] | given).items()}
    return {"recipe": summary["recipe"]["name"]} | {name: value for name, value in options.items() if value is not None}


def _total(summary: Mapping[str, Any]) -> int:
    reasons = (*summary["skipped"].values(), *summary["rejected"].values())
    return int(summary["samples"] + sum(entry["count"] for entry in reasons))


class Destination:
    """The file that a run will write its manifest to. Making one checks that it can be written, before any work."""

    def __init__(self, path: Path, store: str, overwrite: bool) -> None:
        self.path, self._store, self._overwrite = path, store, overwrite
        if path.is_dir():
            raise PrepError(f"--manifest {path} is a folder. Give the name of a .json file.")
        if path.exists() and (data := record.read_file(path)) and b'"source_digest"' not in data:
            raise PrepError(f"{path} is not a manifest, and will not be replaced. Give --manifest another name.")
        parent = next(folder for folder in path.absolute().parents if folder.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise PrepError(f"Cannot write the manifest {path}: {parent} is not a writable folder. See --manifest.")

    def check(self, before: Manifest | None, expected: Mapping[str, Any], planned: int | None = None) -> None:
        """Refuse to replace a manifest that describes another store, or other options.

        `before` is the store's present manifest. `expected` is as much of its next summary as is known: at least the
        recipe, the options, the limit and the origin of the splits. `planned` counts the samples to be converted.
        """
        if self._overwrite or not (found := _existing(self.path)):
            return
        old, owned = found.summary, found.owner == _owner(self._store, self.path)
        was, now = _settings(old), _settings(expected)
        # Release 0.1.0 named no owner, so its manifests are known by their content.
        unowned_copy = not found.owner and before and before.summary["digest"] == old["digest"]
        if before and _settings(before.summary) == was and (owned or unowned_copy):
            return
        if changed := [name for name in was | now if was.get(name) != now.get(name)]:
            what = "other options (" + ", ".join(f"{n} {was.get(n)} and not {now.get(n)}" for n in changed) + ")"
        elif owned:
            return
        else:
            fits = planned is None or old["samples"] <= planned <= _total(old)
            if "digest" in expected:
                whole = found.owner and "samples" in expected
                fits = old == expected if whole else old["digest"] == expected["digest"]
            if fits:
                return
            what = f"another store, of {old['samples']:,} samples"
        raise PrepError(
            f"{self.path} describes {what}. Give --manifest another file for {self._store}, or --overwrite to replace "
            "this one. Work that is done is kept."
        )

    def write(self, manifest: Manifest) -> None:
        """Write the manifest, unless the file has it already."""
        owner, found = _owner(self._store, self.path), _existing(self.path)
        if found != manifest or (self._overwrite and found.owner != owner):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            folder = LocalFolder(str(self.path.parent.absolute()))
            if found and found.summary == manifest.summary and found.owner and not self._overwrite:
                owner = found.owner  # an equal store takes no manifest over
            for name, data in manifest.files(self.path.name, owner).items():
                folder.write(name, data)

    def remember(self, store: Folder) -> None:
        """Make this the store's manifest for later commands."""
        path = os.path.join(os.path.realpath(self.path.parent), self.path.name)
        relative = os.path.relpath(path, os.getcwd() if is_url(self._store) else _real(self._store))
        memo.write(store, memo.MANIFEST, {"path": relative, "store": _hashed(_real(self._store))})
