"""`prep.diff`: two manifests against each other, or manifests against their versions in git."""

import os
import subprocess
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, overload

from prep import units
from prep.errors import DamagedStore, PrepError
from prep.locations import Location, absolute
from prep.manifest import changes, destination
from prep.manifest.diff import Difference, compare, compared_columns
from prep.manifest.record import Manifest
from prep.schema import summary
from prep.schema.manifest import Summary
from prep.store.metadata import MANIFEST

_IN_A_MANIFEST = '^ *"source_digest": *"'


@dataclass(frozen=True)
class Differences:
    """How all manifests of a git repository differ from those of a `revision`. It is true if any does.

    `compared` has the manifests that exist in both, `added` the new ones and `removed` the deleted ones, each by path.
    """

    revision: str
    compared: dict[str, Difference]
    added: dict[str, Summary]
    removed: dict[str, Summary]

    def __bool__(self) -> bool:
        return bool(self.added or self.removed) or any(self.compared.values())

    def to_json(self) -> dict[str, Any]:
        """The differences as plain dicts and lists, as `prep diff --json` prints them."""
        compared = {path: difference.to_json() for path, difference in self.compared.items()}
        return {"different": bool(self), "manifests": compared, "added": [*self.added], "removed": [*self.removed]}

    def _sections(self) -> dict[str, Difference | str]:
        found: dict[str, Difference | str] = {path: each for path, each in self.compared.items() if each}
        for state, summaries in (("New", self.added), ("Deleted", self.removed)):
            for path, each in summaries.items():
                found[path] = f"{state}: {units.samples(each.samples)} ({summary.splits(each.splits)})"
        return dict(sorted(found.items()))

    def _closing(self) -> str:
        count = len({*self.compared, *self.added, *self.removed})
        return f"{len(self._sections()):,} of {count:,} manifest(s) differ from {self.revision}."

    def __str__(self) -> str:
        lines = []
        for path, each in self._sections().items():
            lines += [path, *(f"  {line}" for line in ([each] if isinstance(each, str) else changes.lines(each)))]
        return units.printable("\n".join([*lines, self._closing()]))

    def to_markdown(self) -> str:
        """The differences as Markdown, for a pull request."""
        parts = [units.markdown(self._closing())]
        for path, each in self._sections().items():
            parts += [f"### {changes.code(path)}", each if isinstance(each, str) else changes.markdown(each)]
        return "\n\n".join(parts)


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["git", *arguments], cwd=folder, capture_output=True)
    except FileNotFoundError:
        raise PrepError(f"Cannot ask git about {folder}: that folder, or git itself, is missing.") from None


def _commit(folder: Path, revision: str) -> str:
    done = _git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    if done.returncode:
        cause = os.fsdecode(done.stderr).strip().removeprefix("fatal: ") or "there is no such commit"
        raise PrepError(
            f"Cannot compare with git's {revision}: {cause}. Commit first, or give two manifests or stores."
        )
    return done.stdout.decode().strip()


def _committed(path: Path, commit: str) -> Manifest:
    folder = next(folder for folder in path.parents if folder.is_dir())  # its own may have been deleted

    def read(name: str) -> bytes:
        within = path.with_name(name).relative_to(folder)
        if (done := _git(folder, "cat-file", "--filters", f"{commit}:./{within}")).returncode:
            raise FileNotFoundError(name)
        return done.stdout

    return Manifest.parse(read, path.name, compared_columns)


def _found(*where: str) -> set[str]:
    """The manifests of the whole repository, by their paths from here. A store's copy of its own is not one."""
    done = _git(
        Path(),
        "grep",
        "--files-with-matches",
        "--null",
        "--basic-regexp",
        "-e",
        _IN_A_MANIFEST,
        *where,
        "--",
        ":/*.json",
    )
    if done.returncode > 1:
        raise PrepError(f"git cannot list the manifests: {os.fsdecode(done.stderr).strip()}")
    names = (os.fsdecode(name).removeprefix(f"{where[0]}:") for name in done.stdout.split(b"\0") if name)
    return {name for name in names if not name.endswith(MANIFEST)}


def _all(revision: str) -> Differences:
    commit = _commit(Path(), revision)
    then = _found(commit)
    now = _found("--untracked") | set(filter(os.path.exists, then))
    if not then and not now:
        raise PrepError("This repository has no manifest that git would commit. Give two manifests or stores.")
    old = partial(_committed, commit=commit)

    def new(name: str) -> Manifest:
        try:
            return Manifest.load(name, compared_columns)
        except PrepError as error:
            raise PrepError(f"Cannot compare {name}: {error} After a merge conflict, build its store again.") from None

    return Differences(
        revision,
        {name: compare(old(Path(name)), new(name)) for name in sorted(then & now)},
        {name: new(name).summary for name in sorted(now - then)},
        {name: old(Path(name)).summary for name in sorted(then - now)},
    )


@overload
def diff(a: None = None, *, against: str | None = None) -> Differences: ...
@overload
def diff(a: Location, b: Location | None = None, *, against: str | None = None) -> Difference: ...
def diff(
    a: Location | None = None, b: Location | None = None, *, against: str | None = None
) -> Difference | Differences:
    """Say what has changed between manifests, as `prep diff` does. A store stands for its manifest.

    With `a` and `b`, it compares those two. With `a` alone, it compares that with its version in git, and with neither,
    every manifest of the repository. `against` is the revision in git, by default HEAD.
    """
    if b is not None and (a is None or against):
        raise PrepError("--against compares with git. Give it one manifest or store, or none.")
    revision = against or "HEAD"
    try:
        if a is None:
            return _all(revision)
        first = Manifest.load(a, compared_columns)
        if b is not None:
            return compare(first, Manifest.load(b, compared_columns))
        path = Path(a) if Path(a).is_file() else destination.locate(None, absolute(a))
        try:
            return compare(_committed(path, _commit(path.parent, revision)), first)
        except FileNotFoundError:
            raise PrepError(f"{path} is not in git's {revision}. Commit it, or give two manifests or stores.") from None
    except DamagedStore as error:  # whose exit status would read as "they differ"
        raise PrepError(str(error)) from None
