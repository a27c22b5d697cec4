"""Copies with random access of what has none: tar.gz, 7z, and a large file deflated inside a ZIP."""

import errno
import gzip
import io
import lzma
import os
import shutil
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import xxhash
from isal import igzip, isal_zlib

from prep.errors import PrepError
from prep.locations import reading
from prep.source.archives import broken
from prep.source.file import File

_BLOCK = 1 << 22


class _Abandonable(io.BufferedWriter):
    """A new file. Ctrl-C reaches only the main thread, which stops the writing of this one through `event`."""

    def __init__(self, path: Path, event: threading.Event) -> None:
        super().__init__(io.FileIO(path, "w"))
        self._event = event

    def write(self, data: Any, /) -> int:
        if self._event.is_set():
            raise KeyboardInterrupt
        return super().write(data)


class Scratch:
    """A folder of one store's copies. Each is made once, and kept until `clear`."""

    def __init__(self, folder: Path, say: Callable[[str], None] = lambda _: None) -> None:
        self.folder, self._say = folder, say
        self._promised, self._lock = 0, threading.Lock()
        self.abandoned = threading.Event()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        if held := sum(path.stat().st_size for path in self.folder.glob("*")):
            self._say(f"{self.folder} keeps {held / 1e9:.1f} GB of unpacked archives until this --out is finished.")

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def plain_tar(self, archive: File) -> str:
        if archive.path.lower().endswith(".7z"):
            return self._from_7z(archive)
        with reading(archive.path, _BLOCK) as stream:
            if stream.read(2) != b"\x1f\x8b":
                return archive.path  # a plain tar, whatever its name
            stream.seek(-4, os.SEEK_END)
            size = int.from_bytes(stream.read(4), "little")
        # Gzip records the size modulo 4 GiB. Take the least that the archive's own size allows.
        size += max(0, -((size - archive.size * 99 // 100 + 1024) >> 32)) << 32

        def gunzip(out: IO[bytes]) -> None:
            try:
                with reading(archive.path, _BLOCK) as packed, igzip.GzipFile(fileobj=packed) as stream:
                    shutil.copyfileobj(stream, out, _BLOCK)
            except (EOFError, gzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
                raise broken(archive.path, error) from None

        return self._copy(archive, ".tar", size, gunzip)

    def inflated(self, file: File) -> File:
        def inflate(out: IO[bytes]) -> None:
            try:
                with reading(file.path, _BLOCK) as packed, zipfile.ZipFile(packed) as archive:
                    member = next(each for each in archive.infolist() if each.header_offset == file.offset)
                    with archive.open(member) as stream:
                        shutil.copyfileobj(stream, out, _BLOCK)
            except (EOFError, zipfile.BadZipFile, zlib.error) as error:
                raise broken(file.path, error) from None

        copy = self._copy(file, ".member", file.size, inflate)
        return File(file.name, copy, file.size, str(file.zipped and file.zipped.crc))

    def _from_7z(self, archive: File) -> str:
        import py7zr

        from prep.source.sevenzip import write_tar

        try:
            with reading(archive.path, _BLOCK) as stream, py7zr.SevenZipFile(stream) as packed:
                size = sum(member.uncompressed + 3 * tarfile.BLOCKSIZE for member in packed.list())
                return self._copy(archive, ".tar", size, lambda out: write_tar(packed, out))
        except (py7zr.exceptions.ArchiveError, py7zr.PasswordRequired, lzma.LZMAError, EOFError) as error:
            raise broken(archive.path, str(error) or type(error).__name__) from None

    def _copy(self, file: File, suffix: str, size: int, write: Callable[[IO[bytes]], None]) -> str:
        key = xxhash.xxh3_64_hexdigest(os.fsencode(f"{file.path} {file.offset} {file.size} {file.stamp}"))
        target = self.folder / (key + suffix)
        if target.exists():
            return str(target)
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = target.with_suffix(".partial")
        partial.unlink(missing_ok=True)
        no_room = PrepError(
            f"{file.place} must be unpacked once, to {size / 1e9:.1f} GB or more, and {self.folder.parent} has no room "
            "for that. Give --scratch a folder on a larger disk."
        )
        with self._lock:
            if size + self._promised > shutil.disk_usage(self.folder).free:
                raise no_room
            self._promised += size
        self._say(f"Unpacking {file.place} into {self.folder}")
        try:
            with _Abandonable(partial, self.abandoned) as out:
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
                self._promised -= size
        return str(target)
