"""The files of one store, on a disk or behind an fsspec URL."""

import contextlib
import errno
import os
import uuid
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import IO, Any, NamedTuple

import xxhash

from prep.locations import Location, OpenFile, absolute, change_token, is_url, read_range, reading, remote

_WRITE_BACK = 1 << 21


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
    def status(self, name: str) -> tuple[int, object]:
        """A file's size, and a token that changes when the file is written again."""

    def size(self, name: str) -> int:
        return self.status(name)[0]

    def change_tokens(self, names: Collection[str]) -> dict[str, object]:
        """The tokens of `status`, for as many of these files as can be had quickly."""
        tokens = {}
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                tokens[name] = self.status(name)[1]
        return tokens

    def discard_begun(self) -> None:
        """Remove what is left of files whose writers died."""
        for name in self.sizes():
            if name.endswith(".partial"):
                self.remove(name)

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


def sync_path(path: str) -> None:
    """Make a file, or a folder's new and renamed entries, durable, on the file systems that need and allow it."""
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

    def ranges(self, name: str) -> AbstractContextManager[Callable[[int, int], bytes]]:
        return OpenFile(self._descriptor(name))

    def status(self, name: str) -> tuple[int, object]:
        status = os.stat(self._prefix + name, dir_fd=self._pinned)
        return status.st_size, status.st_mtime_ns

    def sizes(self) -> dict[str, int]:
        sizes = {}
        for folder, _, names in os.walk(self.location):
            for path in (f"{folder}/{name}" for name in names):
                try:
                    sizes[path[len(self.location) + 1 :]] = os.stat(path).st_size
                except OSError as error:  # a stopped task may still be clearing up, and a link may lead nowhere
                    if not isinstance(error, FileNotFoundError) and not os.path.islink(path):
                        raise
        return sizes

    def _prepared(self, name: str) -> str:
        path = f"{self.location}/{name}"
        if "/" in name:
            # One level only, so that a task that outlives its run cannot bring the whole folder back.
            with contextlib.suppress(FileExistsError):
                os.mkdir(os.path.dirname(path))
        return path

    @contextmanager
    def create(self, name: str, through: str = "") -> Iterator[Callable[[bytes], object]]:
        """Begin the file beside its place, or in the folder `through`. If that is removed, the file cannot appear."""
        path = self._prepared(name)
        begun = f"{self.location}/{through}/{os.path.basename(name)}" if through else path
        partial, sent = f"{begun}.{uuid.uuid4().hex}.partial", 0

        def append(data: bytes) -> None:
            nonlocal sent
            stream.write(data)
            if (written := stream.tell()) - sent > _WRITE_BACK and hasattr(os, "posix_fadvise"):
                # On dirty pages this starts the disk writing, so that the closing fsync has little to wait for.
                # Those that are written by now are freed, and so push no source file out of the cache.
                os.posix_fadvise(stream.fileno(), 0, written, os.POSIX_FADV_DONTNEED)
                sent = written

        try:
            with open(partial, "xb") as stream:
                yield append
                stream.flush()
                os.fsync(stream.fileno())
                if sent:  # the next file reuses these pages, which is cheaper than taking untouched ones
                    os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            os.replace(partial, path)
            sync_path(os.path.dirname(path))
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
        for folder, _, _ in os.walk(self.location, topdown=False):
            if os.listdir(folder):
                sync_path(folder)
            else:
                os.rmdir(folder)


def _make_parent(filesystem: Any, path: str) -> None:
    if not getattr(filesystem, "async_impl", False):  # object stores have no folders
        filesystem.makedirs(path.rpartition("/")[0], exist_ok=True)


class RemoteFolder(Folder):
    @contextmanager
    def ranges(self, name: str) -> Iterator[Callable[[int, int], bytes]]:
        yield lambda offset, length: read_range(f"{self.location}/{name}", offset, length)

    def read(self, name: str) -> bytes:
        """Read in one request. s3fs would ask for the size first, to cut a large file into parts."""
        with remote(self.location) as (filesystem, path):
            whole = {"max_concurrency": 1} if hasattr(filesystem, "call_s3") else {}
            return bytes(filesystem.cat_file(f"{path}/{name}", **whole))

    def status(self, name: str) -> tuple[int, object]:
        with remote(self.location) as (filesystem, path):
            entry = filesystem.info(f"{path}/{name}")
        return int(entry["size"]), change_token(entry)

    def _entries(self) -> dict[str, Any]:
        with remote(self.location) as (filesystem, path):
            entries = filesystem.find(path, detail=True)
        return {name[len(path) + 1 :]: entry for name, entry in entries.items() if not name.endswith("/")}

    def sizes(self) -> dict[str, int]:
        return {name: entry["size"] for name, entry in self._entries().items()}

    def change_tokens(self, names: Collection[str]) -> dict[str, object]:
        # By one listing, which a web server does not have, and a bucket may not allow.
        if not self.location.lower().startswith("http"):
            with contextlib.suppress(PermissionError):
                entries = self._entries()
                return {name: change_token(entries[name]) for name in names if name in entries}
        return {}

    def discard_begun(self) -> None:
        """Abort the multipart uploads of dead writers too, which S3 does not list as files, and charges for."""
        super().discard_begun()
        with remote(self.location) as (filesystem, path), contextlib.suppress(PermissionError):
            if not hasattr(filesystem, "call_s3"):
                return
            bucket, key, _ = filesystem.split_path(path)
            prefix, more = f"{key}/" if key else "", True
            while more:
                page = filesystem.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=prefix)
                for upload in page.get("Uploads", ()):
                    with contextlib.suppress(FileNotFoundError):
                        which = {"Bucket": bucket, "Key": upload["Key"], "UploadId": upload["UploadId"]}
                        filesystem.call_s3("abort_multipart_upload", **which)
                more = page.get("IsTruncated", False)

    def write(self, name: str, data: bytes, only_new: bool = False) -> Fingerprint:
        """Write in one request. With `only_new`, of several writers of one name all but one get FileExistsError."""
        with remote(self.location) as (filesystem, path):
            _make_parent(filesystem, f"{path}/{name}")
            filesystem.pipe_file(f"{path}/{name}", data, **({"mode": "create"} if only_new else {}))
        return fingerprint(data)

    @contextmanager
    def create(self, name: str) -> Iterator[Callable[[bytes], object]]:
        with remote(self.location) as (filesystem, path):
            _make_parent(filesystem, f"{path}/{name}")
            stream = filesystem.open(f"{path}/{name}", "wb", autocommit=False)
            try:
                with stream:
                    yield stream.write
            except BaseException:
                stream.discard()
                raise
            stream.commit()

    def adopt(self, name: str, other: Folder) -> None:
        """Copy a file from another folder of the same service, which does that by itself."""
        with remote(self.location) as (filesystem, path), remote(other.location) as (_, source):
            _make_parent(filesystem, f"{path}/{name}")
            filesystem.cp_file(f"{source}/{name}", f"{path}/{name}")

    def remove(self, name: str) -> None:
        with remote(self.location) as (filesystem, path), contextlib.suppress(FileNotFoundError):
            filesystem.rm_file(f"{path}/{name}")
