"""The files of one store, on a disk or behind an fsspec URL."""

import contextlib
import errno
import os
import uuid
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import IO, NamedTuple

import xxhash

from prep.locations import Location, absolute, is_url, read_range, reading, remote

_WRITE_BACK = 1 << 22


class Fingerprint(NamedTuple):
    size: int
    digest: str


def fingerprint(data: bytes) -> Fingerprint:
    return Fingerprint(len(data), xxhash.xxh3_64_hexdigest(data))


class Folder(ABC):
    """Names are relative, with "/" between their parts. A missing file raises FileNotFoundError."""

    def __init__(self, location: str) -> None:
        self.location = location

    @staticmethod
    def at(location: Location) -> "Folder":
        location = absolute(location)
        return RemoteFolder(location) if is_url(location) else LocalFolder(location)

    def stream(self, name: str) -> AbstractContextManager[IO[bytes]]:
        return reading(f"{self.location}/{name}")

    @abstractmethod
    def ranges(self, name: str) -> AbstractContextManager[Callable[[int, int], bytes]]:
        """A function from offset and length to bytes."""

    @abstractmethod
    def size(self, name: str) -> int: ...

    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """Every file."""

    @abstractmethod
    def create(self, name: str) -> AbstractContextManager[Callable[[bytes], object]]:
        """A function that appends to a new file. The file appears whole and durable, or not at all."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """Remove a file if it is there."""

    def read(self, name: str) -> bytes:
        with self.stream(name) as stream:
            return stream.read()

    def write(self, name: str, data: bytes) -> Fingerprint:
        with self.create(name) as append:
            append(data)
        return fingerprint(data)

    def exists(self, name: str) -> bool:
        try:
            self.size(name)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def matches(self, name: str, expected: Fingerprint) -> bool:
        """Whether the file is there, with exactly the bytes that were written."""
        digest = xxhash.xxh3_64()
        try:
            with self.stream(name) as stream:
                while block := stream.read(1 << 22):
                    digest.update(block)
        except FileNotFoundError:
            return False
        return digest.hexdigest() == expected.digest


def sync_folder(path: str) -> None:
    """Make the folder's new and renamed entries durable, on the file systems that need and allow it."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


class LocalFolder(Folder):
    def __init__(self, location: str) -> None:
        super().__init__(location)
        self._prefix = location + "/"
        self._pinned: int | None = None

    def pin(self) -> None:
        """From now on, read this very folder, even after another has taken its name."""
        self._pinned, self._prefix = os.open(self.location, os.O_RDONLY | os.O_DIRECTORY), ""
        weakref.finalize(self, os.close, self._pinned)

    def replaced(self) -> bool:
        try:
            return self._pinned is not None and not os.path.samestat(os.fstat(self._pinned), os.stat(self.location))
        except OSError:
            return True

    def __reduce__(self) -> tuple[type["LocalFolder"], tuple[str]]:
        return LocalFolder, (self.location,)

    def _descriptor(self, name: str) -> int:
        return os.open(self._prefix + name, os.O_RDONLY, dir_fd=self._pinned)

    def stream(self, name: str) -> AbstractContextManager[IO[bytes]]:
        return open(self._descriptor(name), "rb")

    @contextmanager
    def ranges(self, name: str) -> Iterator[Callable[[int, int], bytes]]:
        descriptor = self._descriptor(name)
        try:
            yield lambda offset, length: os.pread(descriptor, length, offset)
        finally:
            os.close(descriptor)

    def size(self, name: str) -> int:
        return os.stat(self._prefix + name, dir_fd=self._pinned).st_size

    def sizes(self) -> dict[str, int]:
        sizes = {}
        for folder, _, names in os.walk(self.location):
            for path in (f"{folder}/{name}" for name in names):
                with contextlib.suppress(FileNotFoundError):  # a stopped task may still be clearing up
                    sizes[path[len(self.location) + 1 :]] = os.stat(path).st_size
        return sizes

    def _prepared(self, name: str) -> str:
        path = f"{self.location}/{name}"
        if "/" in name:
            # One level only, so that a task that outlives its run cannot bring the whole folder back.
            with contextlib.suppress(FileExistsError):
                os.mkdir(os.path.dirname(path))
        return path

    @contextmanager
    def create(self, name: str) -> Iterator[Callable[[bytes], object]]:
        path = self._prepared(name)
        partial, sent = f"{path}.{uuid.uuid4().hex}.partial", 0

        def append(data: bytes) -> None:
            nonlocal sent
            stream.write(data)
            if (written := stream.tell()) - sent > _WRITE_BACK and hasattr(os, "posix_fadvise"):
                # On dirty pages this starts the disk writing, so that the closing fsync has little to wait for.
                os.posix_fadvise(stream.fileno(), sent, written - sent, os.POSIX_FADV_DONTNEED)
                sent = written

        try:
            with open(partial, "xb") as stream:
                yield append
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(partial, path)
            sync_folder(os.path.dirname(path))
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(partial)

    def adopt(self, name: str, other: Folder) -> None:
        """Take over another folder's file: by a hard link, or by a copy where the file system has none."""
        self.remove(name)
        try:
            os.link(f"{other.location}/{name}", self._prepared(name))
        except OSError:
            with other.stream(name) as stream, self.create(name) as append:
                while block := stream.read(1 << 22):
                    append(block)

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"{self.location}/{name}")

    def sync(self) -> None:
        for folder, below, names in os.walk(self.location):
            if below or names:
                sync_folder(folder)
            else:
                os.rmdir(folder)


class RemoteFolder(Folder):
    @contextmanager
    def ranges(self, name: str) -> Iterator[Callable[[int, int], bytes]]:
        yield lambda offset, length: read_range(f"{self.location}/{name}", offset, length)

    def size(self, name: str) -> int:
        with remote(self.location) as (filesystem, path):
            return int(filesystem.size(f"{path}/{name}"))

    def sizes(self) -> dict[str, int]:
        with remote(self.location) as (filesystem, path):
            entries = filesystem.find(path, detail=True)
        return {name[len(path) + 1 :]: entry["size"] for name, entry in entries.items() if not name.endswith("/")}

    @contextmanager
    def create(self, name: str) -> Iterator[Callable[[bytes], object]]:
        with remote(self.location) as (filesystem, path):
            if "/" in name and not getattr(filesystem, "async_impl", False):  # object stores have no folders
                filesystem.makedirs(f"{path}/{name}".rpartition("/")[0], exist_ok=True)
            stream = filesystem.open(f"{path}/{name}", "wb", autocommit=False)
            try:
                with stream:
                    yield stream.write
            except BaseException:
                stream.discard()
                raise
            stream.commit()

    def remove(self, name: str) -> None:
        with remote(self.location) as (filesystem, path), contextlib.suppress(FileNotFoundError):
            filesystem.rm_file(f"{path}/{name}")
