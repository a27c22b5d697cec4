"""Opening an archive of any kind, and the archives inside it."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from prep.errors import Damaged
from prep.source import detect, listing
from prep.source.file import File, Zipped
from prep.source.scratch import Scratch, UnpackBudget

JUNK_FILES = re.compile(
    r"(^|/)(__MACOSX(/|$)|\._|\.DS_Store$|(\.git|lost\+found)(/|$)|\.ipynb_checkpoints(/|$)|Thumbs\.db$)"
)
DEAD_LINK = "a link that leads to no file"
_MOST_LEVELS = 4


class Unread(NamedTuple):
    """An archive or a link in `--raw` whose content the recipe does not get."""

    path: str
    reason: str


class InnerArchive(NamedTuple):
    """An archive inside another that was opened. Its files lie in the folder `name`."""

    name: str
    path: str


def _members(archive: File, kind: str) -> list[Any]:
    """Name, size, offset, ZIP record and kind of each member of a ZIP or tar, as values that an index can keep."""
    archive, sniff, rows = archive.on_disk(), detect.Sniffer(), []
    base = archive.start()
    with archive.open() as stream:
        members = list((listing.zip_members if kind == "zip" else listing.tar_members)(stream))
    for name, size, offset, zipped in members:
        if not JUNK_FILES.search(name):
            file = File(name, archive.path, size, "", offset if offset is None else base + offset, zipped)
            inner = None if offset is None else sniff(name, file)
            rows.append((posixpath.normpath(name).lstrip("/"), size, file.offset, zipped, inner))
    return rows


def contents(
    archive: File, kind: str, shown: str, scratch: Scratch, budget: UnpackBudget, level: int = 1
) -> Iterator[File | InnerArchive | Unread]:
    """The files in an archive, named by their paths in it. An inner archive counts as a folder, less its suffix.

    Raises `Damaged` if this archive cannot be read. An inner one that cannot, which the user cannot move out of the
    way, is given as `Unread`. `shown` is the archive's path in messages.
    """
    if kind == detect.OTHER:
        raise listing.MustUnpack("not a ZIP, 7z or tar archive in one piece")
    if level > _MOST_LEVELS:
        raise listing.MustUnpack(f"packed more than {_MOST_LEVELS} times over")
    if archive.zipped and archive.zipped.method:
        archive = scratch.inflated(archive, shown, budget)
    if kind not in ("zip", "tar"):
        plain = scratch.unpacked(archive, kind, shown, budget)
        assert plain.copy
        inner = plain.copy.cached("kind", lambda: detect.kind_of(plain, ".tar") or "tar")
        yield from contents(plain, inner, shown, scratch, budget, level + (inner != "tar"))
        return
    copy = archive.copy
    rows = copy.cached(f"at {archive.offset}", lambda: _members(archive, kind)) if copy else _members(archive, kind)
    opened = set[int]()
    for name, size, offset, zipped, inner in rows:
        if offset is None:
            yield Unread(f"{shown}/{name}", DEAD_LINK)
            continue
        file = File(name, archive.path, size, archive.stamp, offset, zipped and Zipped(*zipped), (), copy)
        yield file
        if inner and offset in opened:
            yield Unread(f"{shown}/{name}", "a link to an archive that is read under its own name")
        elif inner:
            opened.add(offset)
            folder = detect.SUFFIX.sub("", name)
            try:
                budget.spend(size)
                for found in list(contents(file, inner, f"{shown}/{name}", scratch, budget, level + 1)):
                    yield found if isinstance(found, Unread) else found._replace(name=f"{folder}/{found.name}")
                yield InnerArchive(folder, f"{shown}/{name}")
            except Damaged as error:
                yield Unread(f"{shown}/{name}", str(error))
