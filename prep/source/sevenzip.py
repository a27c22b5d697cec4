"""Streaming a 7z archive into a plain tar."""

import os
import tarfile
from typing import IO

import py7zr
from py7zr.io import NullIO, Py7zIO, WriterFactory


class _Member(NullIO):
    def __init__(self, out: IO[bytes], start: int) -> None:
        self._out, self._position = out, start

    def write(self, data: bytes | bytearray) -> int:
        self._out.seek(self._position)
        self._position += self._out.write(data)
        return len(data)


class _Members(WriterFactory):
    def __init__(self, out: IO[bytes], starts: dict[str, int]) -> None:
        self._out, self._starts = out, starts

    def create(self, filename: str) -> Py7zIO:
        return _Member(self._out, self._starts[os.path.normpath(filename).lstrip("/")])


def write_tar(archive: py7zr.SevenZipFile, out: IO[bytes]) -> None:
    """Lay out all headers from the listing, and then fill in each member as it is decompressed."""
    starts = {}
    for member in archive.list():
        if not member.is_directory:
            header = tarfile.TarInfo(os.path.normpath(member.filename).lstrip("/"))
            header.size = member.uncompressed
            out.write(header.tobuf())
            starts[header.name] = out.tell()
            out.seek(header.size + -header.size % tarfile.BLOCKSIZE, os.SEEK_CUR)
    out.write(bytes(2 * tarfile.BLOCKSIZE))
    archive.extractall(factory=_Members(out, starts))
