"""Finding files by pattern, at whatever depth the dataset starts."""

import os
import posixpath
import re
import unicodedata
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, cast

from prep.errors import Damaged, PrepError
from prep.locations import Location, absolute, change_token, is_url, remote
from prep.source import archives, detect
from prep.source.archives import JUNK_FILES, InnerArchive, Unread
from prep.source.file import File, conflict_error
from prep.source.listing import MustUnpack
from prep.source.scratch import Scratch, UnpackBudget

_STORE = re.compile(r"\.(zarr|prep-[\w-]+)$")


class _Archive(NamedTuple):
    """An archive that has yet to be opened.

    `above` counts the parts of its path that lie above `--raw`. Unless `required`, it may be unreadable.
    """

    file: File
    kind: str
    above: int
    required: bool


def _normalized(name: str) -> str:
    """The name in Unicode's composed form, since macOS keeps accents apart from their letters."""
    return name if name.isascii() else unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))


def _missing(root: str) -> PrepError:
    return PrepError(f"{root} does not exist. Put the download there, or give its place with --raw.")


def _loose(name: str, path: str) -> File:
    status = os.stat(path)
    # The change time too, since copying tools restore the modification time.
    return File(name, path, status.st_size, f"{status.st_mtime_ns:x}-{status.st_ctime_ns:x}")


def _nearest_match(pattern: re.Pattern[str], folder: str, above: int, inside: bool) -> re.Match[str] | None:
    """Match the folder's path from the name of its `--raw` on, with as few of the folders `above` as it takes.

    So what lies above `--raw` counts only where `--raw` points into the middle of a dataset.
    """
    parts = _normalized(folder).split("/")
    if inside:
        return pattern.search("/".join(["", *parts[above + 1 :]]))
    for start in range(above, -1, -1):
        if match := pattern.search("/".join(["", *parts[start:]])):
            return match
        if start == above and not pattern.search("/".join(parts)):
            break
    return None


class Source:
    """The raw data as a recipe's `scan` and `describe` get it: every file under some folders and archives.

    An archive counts as a folder named like it, less its suffix. Those that match the recipe's `unused` are not opened.
    """

    def __init__(self, roots: Sequence[Location], scratch: Scratch, unused: str = "") -> None:
        self.roots = list(dict.fromkeys(map(absolute, roots)))
        self._scratch, self._unused, self._sniff = scratch, unused, detect.Sniffer()
        # A folder's loose files are kept as bare names, and only those that a recipe asks for are ever stat-ed.
        self._loose: dict[str, list[str]] = defaultdict(list)
        self._packed: dict[str, list[File]] = defaultdict(list)
        self._above: dict[str, int] = {}
        self._archives: dict[str, _Archive] = {}
        self._unread: set[Unread] = set()
        self._folders_of: dict[str, set[str]] = {}
        self._inner: dict[str, list[InnerArchive]] = defaultdict(list)
        self._matched: set[str] = set()
        self._cache: dict[object, Any] = {}
        for root in self.roots:
            self._enter(root)

    @staticmethod
    def check_exists(root: str) -> None:
        if not is_url(root) and not os.path.exists(root):
            raise _missing(root)

    def _enter(self, root: str) -> None:
        """Record the files and the archives of one root."""
        self.check_exists(root)
        if is_url(root):
            self._enter_remote(root)
        elif os.path.isdir(root):
            self._walk(root, os.path.realpath(root), root.count("/"), frozenset())
        else:
            (folder, name), file = os.path.split(root), _loose("", root)
            kind = detect.kind_of(file, name) if os.path.isfile(root) else None
            if self._is_plain(file, kind, root.count("/"), True):
                self._loose[self._folder(folder, root.count("/"))].append(name)

    def _enter_remote(self, url: str) -> None:
        with remote(url) as (filesystem, path):
            entries, root = filesystem.find(path, detail=True), filesystem.unstrip_protocol(path)
        entries = {
            name: entry for name, entry in entries.items() if not name.endswith("/") and not JUNK_FILES.search(name)
        }
        if not entries:
            raise _missing(url)
        for name, entry in entries.items():
            place = filesystem.unstrip_protocol(name)
            # A file with no sign of its version is read anew by every run.
            file = File(posixpath.basename(name), place, entry["size"], change_token(entry) or uuid.uuid4().hex)
            kind = self._sniff(file.name, file)
            if self._is_plain(file, kind, root.count("/"), place == root):
                self._packed[self._folder(posixpath.dirname(place), root.count("/"))].append(file)

    def _walk(self, folder: str, real: str, above: int, visited: frozenset[str]) -> None:
        if real in visited:
            return
        names, below = self._loose[self._folder(folder, above)], []
        with os.scandir(folder) as entries:
            for entry in entries:
                if JUNK_FILES.match(entry.name):
                    continue
                if entry.is_dir():
                    target = os.path.realpath(entry) if entry.is_symlink() else os.path.join(real, entry.name)
                    below += [] if _STORE.search(entry.name) else [(entry.path, target)]
                elif not entry.is_file():
                    self._unread.add(Unread(entry.path, archives.DEAD_LINK))
                elif detect.is_data(entry.name) or self._is_plain_loose(entry.name, entry.path, above):
                    names.append(entry.name)
        for path, target in sorted(below):
            self._walk(path, target, above, visited | {real})

    def _is_plain_loose(self, name: str, path: str, above: int) -> bool:
        try:
            file = _loose("", path)
            return self._is_plain(file, self._sniff(name, file), above, False)
        except (PermissionError, FileNotFoundError) as error:
            if detect.SUFFIX.search(name):
                raise
            self._unread.add(Unread(path, str(error.strerror).lower()))
            return True

    def _folder(self, path: str, above: int) -> str:
        self._above[path] = min(above, self._above.get(path, above))
        return path

    def _is_plain(self, file: File, kind: str | None, above: int, given: bool) -> bool:
        """Note the file if it is an archive, and say whether a recipe may also ask for the file itself."""
        name = posixpath.basename(file.path)
        named = bool(detect.SUFFIX.search(name))
        if kind and self._unused and re.fullmatch(self._unused, name, re.IGNORECASE):
            self._unread.add(Unread(file.path, "the recipe does not use it"))
        elif kind:
            # Under another suffix, such as .part, it may be a download that was given up.
            required = given or (kind != detect.OTHER and (named or "." not in name))
            earlier = self._archives.get(file.path, _Archive(file, kind, above, required))
            self._archives[file.path] = _Archive(file, kind, min(above, earlier.above), required or earlier.required)
        return not named

    def _contents(self, archive: _Archive) -> list[File | InnerArchive | Unread]:
        file = archive.file
        try:
            return list(archives.contents(file, archive.kind, file.path, self._scratch, UnpackBudget(file.size)))
        except Damaged as error:
            if not archive.required:
                return [Unread(file.path, str(error))]
            remedy = "Unpack it first" if isinstance(error, MustUnpack) else "Download it again"
            raise PrepError(f"{file.path} is {error}. {remedy}, or move it out of --raw.") from None

    def _open_archives(self) -> None:
        waiting, self._archives = [archive for _, archive in sorted(self._archives.items())], {}
        for (file, _, above, _), found in zip(waiting, self._scratch.in_threads(self._contents, waiting), strict=True):
            top, folders = detect.SUFFIX.sub("", file.path), set[str]()
            for member in found:
                if isinstance(member, Unread):
                    self._unread.add(member)
                elif isinstance(member, InnerArchive):
                    self._inner[file.path].append(member._replace(name=f"{top}/{member.name}"))
                else:
                    folder, _, name = f"{top}/{member.name}".rpartition("/")
                    self._packed[folder].append(member._replace(name=name))
                    folders.add(folder)
            self._folders_of[file.path] = {self._folder(folder, above) for folder in folders}

    def find(
        self, folder: str, name: str, *fallbacks: str, key: Callable[[str], str] = str, inside: bool = False
    ) -> dict[str, File]:
        """The files whose folder ends with one regular expression and whose name is another, in any letter case.

        A file's key is the groups of both, joined by "/". So `find(r"depth/([^/]+)", r"(\\d+)\\.png")` and
        `find(r"rgb/([^/]+)", r"(\\d+)\\.jpg")` give partners one key, such as "garden/0012". `key` rewrites each key:
        `str.lower` joins partners whose names differ in case. `fallbacks` are further names, best first, each for
        the keys that no earlier name has. With `inside`, all of `folder` must lie inside a `--raw` path, whose own
        name does not count.
        """
        worst_first = (self._matching(folder, each, inside) for each in reversed((name, *fallbacks)))
        return {key(groups): file for files in worst_first for groups, file in files.items()}

    def cached[T](self, function: Callable[["Source"], T]) -> T:
        """`function(self)`, computed once, for what a recipe's `scan` and `describe` both need. Do not modify it."""
        if function not in self._cache:
            self._cache[function] = function(self)
        return cast(T, self._cache[function])

    def _matching(self, folder: str, name: str, inside: bool) -> dict[str, File]:
        found: dict[str, File] = {}
        for _, key, file in self.matches(folder, name, inside):
            found[key] = _merged(found[key], file) if key in found else file
        return found

    def matches(self, folder: str, name: str, inside: bool = False) -> Iterator[tuple[str, str, File]]:
        """Like `find`, but yield (whole path of the folder, key, file) for every match, even where keys repeat."""
        self._open_archives()
        folders = re.compile(rf"/(?:{folder})$" if folder else "$", re.IGNORECASE)
        names = re.compile(name, re.IGNORECASE)
        for path, above in sorted(self._above.items()):
            loose, packed = self._loose.get(path, ()), self._packed.get(path, ())
            if not (loose or packed) or not (place := _nearest_match(folders, path, above, inside)):
                continue
            prefix, outer = f"{place[0][1:]}/" if folder else "", place.groups()
            for entry in chain[str | File](loose, packed):
                if match := names.fullmatch(_normalized(entry if isinstance(entry, str) else entry.name)):
                    label = prefix + match[0]
                    file = _loose(label, f"{path}/{entry}") if isinstance(entry, str) else entry._replace(name=label)
                    key = "/".join([group for group in outer + match.groups() if group is not None])
                    self._matched.add(path)
                    yield path, key, file

    def seekable(self, file: File) -> File:
        """`file` in a form that `File.open` can jump around in, and whose stamp changes only with its content."""
        file = file.without_duplicates()
        with file.named_in_errors():
            if file.zipped and file.zipped.method:
                return self._scratch.inflated(file, file.place, UnpackBudget(file.zipped.length))
        return file if file.zipped else self._scratch.with_content_stamp(file)

    def unread(self) -> list[Unread]:
        """The archives and links from which the recipe has got nothing so far."""
        idle = set[str]()
        for path, folders in self._folders_of.items():
            if not (matched := folders & self._matched):
                idle.add(path)
            elif inner := self._inner.get(path):
                used = {folder[: slash.start()] for folder in matched for slash in re.finditer("/|$", folder)}
                idle.update(archive.path for archive in inner if archive.name not in used)
        idle -= {unread.path for unread in self._unread}
        return sorted([*self._unread, *(Unread(path, "it holds no file that the recipe looks for") for path in idle)])

    def describe(self) -> str:
        """What the tree holds, for someone who gave the wrong one."""
        paths = [f"{folder}/{name}" for folder, names in self._loose.items() for name in names]
        paths += [f"{folder}/{file.name}" for folder, files in self._packed.items() for file in files]
        if not paths:
            return "no files"
        suffixes = Counter(os.path.splitext(path)[1].lower() or "without a suffix" for path in paths)
        counts = ", ".join(f"{count:,} {suffix}" for suffix, count in suffixes.most_common(5))
        examples = sorted(paths)[:: -(-len(paths) // 3)]
        return "\n  ".join([f"{len(paths):,} files ({counts}), such as", *map(_normalized, examples)])


def join[Key](found: Mapping[str, Mapping[Key, File]], *by: str) -> Iterator[tuple[Key, dict[str, File | None]]]:
    """Join what `Source.find` gave for each role: each key with its files by role, None where one is missing.

    The keys are those that any of the roles `by` has. Without `by`, those of all roles.
    """
    for key in dict.fromkeys(key for role in by or found for key in found[role]):
        yield key, {role: files.get(key) for role, files in found.items()}


def _merged(first: File, second: File) -> File:
    """One file for two under the same key. Whoever reads it checks that their bytes agree."""
    if first.offset == second.offset and os.path.realpath(first.path) == os.path.realpath(second.path):
        return first
    if first.size != second.size:
        raise conflict_error(first, second)
    return first._replace(duplicates=(*first.duplicates, second))
