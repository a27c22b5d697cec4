"""Copies with random access of what has none: compressed tars, 7z, and a large file deflated inside a ZIP."""

import contextlib
import errno
import fcntl
import io
import lzma
import os
import shutil
import tarfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

from prep import locking, units
from prep.errors import Damaged, PrepError
from prep.source import detect
from prep.source.file import BLOCK, File
from prep.source.index import SourceIndex, key_of
from prep.source.listing import BROKEN, MustUnpack
from prep.source.scratch_copy import ScratchCopy

_MOST_GROWTH, _ALWAYS_ALLOWED = 100, 1 << 29
_USERS = "users.lock"


def _check_growth(packed: int, unpacked: int) -> None:
    if unpacked > _ALWAYS_ALLOWED + _MOST_GROWTH * packed:
        raise MustUnpack(f"packed to under 1/{_MOST_GROWTH} of its size, like a file made to fill a disk")


class UnpackBudget:
    """How much may be unpacked from one download, the archives inside it included."""

    def __init__(self, packed: int) -> None:
        self._packed, self._unpacked = packed, 0

    def spend(self, size: int) -> None:
        self._unpacked += size
        _check_growth(self._packed, self._unpacked)


class _CancellableWriter(io.BufferedWriter):
    """Writes a new file, and calls `check` before each write, since Ctrl-C reaches only the main thread."""

    def __init__(self, path: Path, check: Callable[[], None]) -> None:
        super().__init__(io.FileIO(path, "w"))
        self._check = check

    def write(self, data: Any, /) -> int:
        self._check()
        return super().write(data)


class Scratch(contextlib.AbstractContextManager["Scratch"]):
    """A folder of one store's copies. Each is made when it is first read, and kept until `clear`.

    `check_stopped` is called while unpacking, and may raise to end it.
    """

    def __init__(
        self,
        folder: Path,
        say: Callable[[str], None] = lambda _: None,
        check_stopped: Callable[[], None] = lambda: None,
    ) -> None:
        self.folder, self._say, self._check_stopped = folder, say, check_stopped
        self.index = SourceIndex()
        self._copies: dict[str, ScratchCopy] = {}
        self._reserved, self._lock = 0, threading.Lock()
        self._cancelled = threading.Event()
        self._using: IO[bytes] | None = None

    def __exit__(self, *_: object) -> None:
        self._cancelled.set()
        if self._using:
            self._using.close()
        if held := sum(path.stat().st_size for path in self.folder.glob("*.copy")):
            self._say(f"{self.folder} keeps {units.size(held)} of unpacked archives for this store's next run.")

    def _use(self) -> None:
        """Make the folder, and keep other processes from clearing it while this one lives."""
        with self._lock:
            while not self._using or not os.fstat(self._using.fileno()).st_nlink:
                if self._using:
                    self._using.close()
                    self._using = None
                self.folder.mkdir(parents=True, exist_ok=True)
                with contextlib.suppress(FileNotFoundError):
                    self._using = (self.folder / _USERS).open("a+b")
                    locking.flock(self._using, fcntl.LOCK_SH)

    def clear(self) -> None:
        """Delete the copies, unless another process uses them, such as a dry run."""
        if self.folder.is_dir():
            with contextlib.suppress(OSError):
                self._use()
                assert self._using
                locking.flock(self._using, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(self.folder)

    def stop_remembering(self) -> None:
        """Keep what is read from now on out of the index, as planning is over and samples follow."""
        for copy in self._copies.values():
            copy.caching = False

    def _check(self) -> None:
        self._check_stopped()
        if self._cancelled.is_set():
            raise KeyboardInterrupt

    def in_threads[T, R](self, function: Callable[[T], R], jobs: Iterable[T], threads: int = 4) -> Iterator[R]:
        """Map a function that may unpack. If one call fails, or Ctrl-C comes, the others' unpacking is cancelled."""
        with ThreadPoolExecutor(threads) as pool:
            try:
                yield from pool.map(function, jobs)
            except BaseException:
                self._cancelled.set()
                raise
            finally:
                pool.shutdown(cancel_futures=True)

    def make(self, files: Iterable[File]) -> None:
        """Make the copies that these files lie in, as workers cannot."""
        copies = {each.copy: None for file in files for each in (file, *file.duplicates) if each.copy}
        list(self.in_threads(ScratchCopy.make, copies))

    def with_content_stamp(self, file: File) -> File:
        """`file` under a stamp that changes only with its content."""
        # A gzip file of one uncompressed block, 64 KiB at most, has the same checksum whatever it holds.
        if file.zipped and file.size > 1 << 17:
            return file._replace(stamp=str(file.zipped.crc))
        return file if file.copy else self.index.with_content_stamp(file, self._check)

    def inflated(self, file: File, shown: str, budget: UnpackBudget) -> File:
        """A copy of a file that is compressed inside a ZIP."""
        budget.spend(file.size)

        def write(target: Path) -> None:
            self._write(target, shown, file.size, lambda out: [out.write(block) for block in file.blocks()])

        return self._copy(file, shown, write)

    def unpacked(self, archive: File, kind: str, shown: str, budget: UnpackBudget) -> File:
        """A copy of what a compressed stream holds, or of a 7z archive as a tar."""

        def write(target: Path) -> None:
            with archive.on_disk().open(BLOCK) as stream:
                if kind == "sevenzip":
                    self._write_7z(target, shown, stream, budget)
                else:
                    size = _least_size(stream, archive.size) if kind == "gz" else archive.size
                    self._write(target, shown, size, lambda out: _decompress(stream, kind, out, budget))

        return self._copy(archive, shown, write)

    def _copy(self, file: File, shown: str, write: Callable[[Path], None]) -> File:
        file = self.with_content_stamp(file)
        key = key_of(Path(file.path).name if file.copy else file.path, file.offset, file.size, file.stamp)
        target = self.folder / f"{key}.copy"
        if target.exists():
            self._use()
        new = ScratchCopy(str(target), shown, lambda: write(target), self.index.cache(key))
        copy = self._copies.setdefault(key, new)
        return File(file.name, copy.path, copy.size(), file.stamp, copy=copy)

    def _write_7z(self, target: Path, shown: str, stream: IO[bytes], budget: UnpackBudget) -> None:
        import py7zr

        from prep.source.sevenzip import write_tar

        try:
            with py7zr.SevenZipFile(stream) as packed:
                size = sum(member.uncompressed + 3 * tarfile.BLOCKSIZE for member in packed.list())
                budget.spend(size)
                self._write(target, shown, size, lambda out: write_tar(packed, out))
        except py7zr.PasswordRequired:
            raise MustUnpack("encrypted") from None
        except (py7zr.exceptions.ArchiveError, lzma.LZMAError, EOFError) as error:
            raise Damaged(BROKEN, str(error) or type(error).__name__) from None

    def _write(self, target: Path, shown: str, size: int, write: Callable[[IO[bytes]], object]) -> None:
        """Make one copy, or wait while another process does, such as a dry run beside the real one."""
        self._use()
        lock, has_said = target.with_suffix(".lock"), False
        while True:
            self._check()
            try:
                held = locking.exclusive(str(lock))
                break
            except locking.Taken as remedy:
                if not has_said:
                    self._say(f"Waiting for another prep, which is unpacking {shown}.{remedy}")
                has_said = True
                time.sleep(0.2)
        with held:
            if not target.exists():
                self._write_locked(target, shown, size, write)
            lock.unlink(missing_ok=True)  # whoever still waits on it will find the copy

    def _write_locked(self, target: Path, shown: str, size: int, write: Callable[[IO[bytes]], object]) -> None:
        partial = target.with_suffix(".partial")
        partial.unlink(missing_ok=True)
        no_room = PrepError(
            f"{shown} must be unpacked once, to {size / 1e9:.1f} GB or more, and {self.folder.parent} has no room "
            "for that. Give --scratch a folder on a larger disk."
        )
        with self._lock:
            if size + self._reserved > shutil.disk_usage(self.folder).free:
                raise no_room
            self._reserved += size
        self._say(f"Unpacking {shown} into {self.folder}")
        try:
            with _CancellableWriter(partial, self._check) as out:
                write(out)
                out.flush()
                os.fsync(out.fileno())
            partial.rename(target)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise no_room from None
            raise
        finally:
            partial.unlink(missing_ok=True)
            with self._lock:
                self._reserved -= size


def _least_size(gzip: IO[bytes], packed: int) -> int:
    """The least size of a gzip file's content. It records that modulo 4 GiB."""
    gzip.seek(-4, os.SEEK_END)
    size = int.from_bytes(gzip.read(4), "little")
    gzip.seek(0)
    return size + (max(0, -((size - packed * 99 // 100 + 1024) >> 32)) << 32)


def _decompress(packed: IO[bytes], kind: str, out: IO[bytes], budget: UnpackBudget) -> None:
    with detect.DECOMPRESSORS[kind](packed) as stream:
        while True:
            try:
                block = stream.read(BLOCK)
            except detect.DECOMPRESSION_ERRORS as error:
                raise Damaged(BROKEN, str(error)) from None
            if not block:
                return
            budget.spend(len(block))
            # By what has been read so far, so that a large one stops early too.
            _check_growth(packed.tell(), out.tell())
            out.write(block)
