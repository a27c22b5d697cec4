"""Finding files by pattern, at whatever depth the dataset starts."""

import itertools
import os
import posixpath
import re
import unicodedata
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import xxhash

from prep.errors import PrepError
from prep.locations import Location, absolute, is_url, remote
from prep.source import archives
from prep.source.file import File
from prep.source.scratch import Scratch

_LITTER = re.compile(
    r"(^|/)(__MACOSX(/|$)|\._|\.DS_Store$|(\.git|lost\+found)(/|$)|\.ipynb_checkpoints(/|$)|Thumbs\.db$)"
)
_STORE = re.compile(r"\.(zarr|prep-[a-z]+)$")
_REMOTE_STAMPS = ("ETag", "etag", "mtime", "LastModified", "created")


def _spelt(name: str) -> str:
    """One spelling for a name: macOS keeps accents apart from their letters."""
    return name if name.isascii() else unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))


def _missing(root: str) -> PrepError:
    return PrepError(f"{root} does not exist. Put the download there, or give its place with --raw.")


def _loose(name: str, path: str) -> File:
    status = os.stat(path)
    # The change time too, since copying tools restore the modification time.
    return File(name, path, status.st_size, f"{status.st_mtime_ns:x}-{status.st_ctime_ns:x}")


def _remote_files(url: str) -> list[File]:
    with remote(url) as (filesystem, path):
        entries = filesystem.find(path, detail=True)
    files = []
    for name, entry in entries.items():
        stamp = next((entry[key] for key in _REMOTE_STAMPS if entry.get(key)), None)
        if not name.endswith("/") and not _LITTER.search(name):
            # A file with no sign of its version is read anew by every run.
            files.append(File(name, filesystem.unstrip_protocol(name), entry["size"], str(stamp or uuid.uuid4())))
    return files


class Source:
    """Every file under some folders and archives. An archive counts as a folder named like it, less its suffix."""

    def __init__(self, roots: Sequence[Location], scratch: Scratch) -> None:
        self.roots = list(dict.fromkeys(map(absolute, roots)))
        self.passed_over: dict[str, list[str]] = defaultdict(list)
        self._scratch = scratch
        # A folder's loose files are kept as bare names, and only those that a recipe asks for are ever stat-ed.
        self._loose: dict[str, list[str]] = {}
        self._packed: dict[str, list[File]] = defaultdict(list)
        self._archives = sorted({archive for root in self.roots for archive in self._enter(root)})

    def signature(self) -> str | None:
        """A digest that changes with any file, if an archive here is costly to open. Ask before the first `find`."""
        if all(archive.path.lower().endswith((".zip", ".tar")) for archive in self._archives):
            return None
        loose = (_loose(name, f"{folder}/{name}") for folder, names in self._loose.items() for name in names)
        files = itertools.chain(self._archives, loose, *self._packed.values())
        return xxhash.xxh3_128_hexdigest(ascii(sorted((file.path, file.size, file.stamp) for file in files)).encode())

    def _open_archives(self) -> None:
        packed, self._archives = self._archives, []
        with ThreadPoolExecutor(4) as pool:
            try:
                for archive, tar in zip(packed, pool.map(self._plain_tar, packed), strict=True):
                    path, stamp = archive.path, archive.stamp
                    members = archives.tar_members(tar, path, stamp) if tar else archives.zip_members(path, stamp)
                    self._add(archives.SUFFIX.sub("", path), members)
            except KeyboardInterrupt:
                self._scratch.abandoned.set()
                raise
            finally:
                pool.shutdown(cancel_futures=True)

    @staticmethod
    def check_exists(root: str) -> None:
        if not is_url(root) and not os.path.exists(root):
            raise _missing(root)

    def _enter(self, root: str) -> Iterator[File]:
        """Record the files of one root, and yield its archives."""
        self.check_exists(root)
        if is_url(root):
            if not (files := _remote_files(root)):
                raise _missing(root)
            yield from (file for file in files if archives.SUFFIX.search(file.path))
            plain = (file for file in files if not archives.SUFFIX.search(file.path))
            self._add(root.partition("://")[0] + ":/", plain)
        elif os.path.isdir(root):
            yield from (_loose("", path) for path in self._walk(root, frozenset()))
        elif archives.SUFFIX.search(root):
            yield _loose("", root)
        elif archives.UNSUPPORTED.search(root):
            raise PrepError(f"{root} is not a ZIP, tar, tar.gz or 7z archive. Unpack it first.")
        else:
            self._loose.setdefault(os.path.dirname(root), []).append(os.path.basename(root))

    def _plain_tar(self, archive: File) -> str | None:
        return None if archive.path.lower().endswith(".zip") else self._scratch.plain_tar(archive)

    def _walk(self, folder: str, above: frozenset[str]) -> Iterator[str]:
        """Record the files below `folder`, and yield the archives."""
        real = os.path.realpath(folder)
        if real in above:
            return
        names = self._loose[folder] = []
        with os.scandir(folder) as entries:
            below = []
            for entry in entries:
                if _LITTER.match(entry.name):
                    continue
                if entry.is_dir():
                    below += [] if _STORE.search(entry.name) else [entry.path]
                elif not entry.is_file():
                    self.passed_over["link(s) that lead nowhere"].append(entry.path)
                elif archives.SUFFIX.search(entry.name):
                    yield entry.path
                elif archives.UNSUPPORTED.search(entry.name):
                    self.passed_over["archive(s) that must be unpacked first"].append(entry.path)
                else:
                    names.append(entry.name)
        for path in sorted(below):
            yield from self._walk(path, above | {real})

    def _add(self, top: str, members: Iterator[File]) -> None:
        for member in members:
            if not _LITTER.search(member.name):
                folder, name = posixpath.split(posixpath.normpath(member.name).lstrip("/"))
                self._packed[f"{top}/{folder}" if folder else top].append(member._replace(name=name))

    def find(self, folder: str, name: str) -> dict[str, File]:
        """The files whose folder ends with one regular expression and whose name is another, in any letter case.

        A file's key is the groups of both, joined by "/". So `find(r"depth/([^/]+)", r"(\\d+)\\.png")` and
        `find(r"rgb/([^/]+)", r"(\\d+)\\.jpg")` give partners one key, such as "garden/0012".
        """
        self._open_archives()
        folders = re.compile(rf"/(?:{folder})$" if folder else "$", re.IGNORECASE)
        names = re.compile(name, re.IGNORECASE)
        found: dict[str, File] = {}
        for path in sorted({*self._loose, *self._packed}):
            if not (place := folders.search(_spelt(path))):
                continue
            prefix = f"{place[0][1:]}/" if folder else ""
            entries: list[str | File] = [*self._loose.get(path, ()), *self._packed.get(path, ())]
            for entry in entries:
                if match := names.fullmatch(_spelt(entry if isinstance(entry, str) else entry.name)):
                    label = prefix + match[0]
                    file = _loose(label, f"{path}/{entry}") if isinstance(entry, str) else entry._replace(name=label)
                    key = "/".join(group for group in place.groups() + match.groups() if group is not None)
                    found[key] = _merged(found[key], file) if key in found else file
        return found

    def seekable(self, file: File) -> File:
        """`file` in a form that `File.open` can jump around in."""
        return self._scratch.inflated(file) if file.zipped and file.zipped.deflated else file

    def describe(self) -> str:
        """What the tree holds, for someone who gave the wrong one."""
        paths = [f"{folder}/{name}" for folder, names in self._loose.items() for name in names]
        paths += [f"{folder}/{file.name}" for folder, files in self._packed.items() for file in files]
        if not paths:
            return "no files"
        kinds = Counter(os.path.splitext(path)[1].lower() or "without a suffix" for path in paths)
        counts = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common(5))
        examples = sorted(paths)[:: -(-len(paths) // 3)]
        return "\n  ".join([f"{len(paths):,} files ({counts}), such as", *map(_spelt, examples)])


def _merged(first: File, second: File) -> File:
    """One file for two under the same key. Whoever reads it checks that their bytes agree."""
    if first.offset == second.offset and os.path.realpath(first.path) == os.path.realpath(second.path):
        return first
    if first.size != second.size:
        raise PrepError(
            f"{first.place} and {second.place} stand for the same file but differ. "
            "Remove the wrong one, or give --raw only the folders and archives to use."
        )
    return first._replace(twins=(*first.twins, second))
