"""Listing ZIP and tar archives, whose members are then read in place."""

import contextlib
import posixpath
import tarfile
import zipfile
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from prep.errors import Damaged
from prep.source.file import ZIP_METHODS, Zipped

BROKEN = "damaged or incomplete"
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1
_LONGEST_HEADER, _USUAL_HEADERS, _MOST_GLOBALS, _MOST_PADDING = 1 << 20, 4096, 100, 1 << 22
_END_MARK = bytes(tarfile.BLOCKSIZE)
_EXTENDED = (tarfile.XHDTYPE, tarfile.XGLTYPE, b"X", tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)


class MustUnpack(Damaged):
    """An archive is sound, and of a form that prep does not read."""


class Member(NamedTuple):
    """One file in an archive. `offset` counts from the archive's start, and is None for a link that leads nowhere."""

    name: str
    size: int
    offset: int | None
    zipped: Zipped | None = None


def zip_members(stream: IO[bytes]) -> Iterator[Member]:
    try:
        with zipfile.ZipFile(stream) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
        raise Damaged(BROKEN, str(error)) from None
    for member in members:
        name = member.filename.replace("\\", "/")
        if name.endswith("/"):
            continue
        if member.compress_type not in ZIP_METHODS or member.flag_bits & _ENCRYPTED:
            raise MustUnpack("encrypted, or packed by a method other than Deflate or Deflate64")
        if not member.flag_bits & _UTF8_NAME and not name.isascii():
            with contextlib.suppress(UnicodeError):  # macOS writes UTF-8 without setting the flag
                name = name.encode("cp437").decode()
        zipped = Zipped(member.compress_type, member.compress_size, member.CRC)
        yield Member(name, member.file_size, member.header_offset, zipped)


class _BoundedHeader(tarfile.TarInfo):
    """Refuses an extended header that is too long to be one, which tarfile would read into memory."""

    def _proc_member(self, archive: tarfile.TarFile) -> Any:  # tarfile's hook for subclasses
        if self.size < 0 or (self.type in _EXTENDED and self.size > _LONGEST_HEADER):
            raise tarfile.ReadError(f"a header claims {self.size:,} bytes")
        return super()._proc_member(archive)  # type: ignore[misc]


def _headers(archive: tarfile.TarFile, stream: IO[bytes]) -> Iterator[tarfile.TarInfo]:
    """Each member of a tar, and of any further ones that `cat` has joined to it."""
    spare = 16 * _LONGEST_HEADER
    while True:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # half a million headers would take 400 MB
            spare += _USUAL_HEADERS - (member.offset_data - member.offset)
            if spare < 0 or len(archive.pax_headers) > _MOST_GLOBALS:
                raise tarfile.ReadError("its headers are far too long")
            yield member
        # tarfile takes a cut or garbled header for the end of the archive.
        end = stream.seek(archive.offset)
        while (block := stream.read(tarfile.BLOCKSIZE)) == _END_MARK and archive.offset < end + _MOST_PADDING:
            archive.offset += tarfile.BLOCKSIZE
        if archive.offset == end:
            raise tarfile.ReadError("no end mark after the last readable member")
        if not is_tar(block):
            return


def is_tar(head: bytes) -> bool:
    """Whether a block is a tar's header."""
    with contextlib.suppress(tarfile.TarError, ValueError):
        return bool(tarfile.TarInfo.frombuf(head, "utf-8", "surrogateescape"))
    return False


def tar_members(stream: IO[bytes]) -> Iterator[Member]:
    files: dict[str, Member] = {}
    links: dict[str, str] = {}
    try:
        with tarfile.open(fileobj=stream, mode="r:", tarinfo=_BoundedHeader) as archive:
            for member in _headers(archive, stream):
                name = posixpath.normpath(member.name)
                if member.issparse():
                    raise MustUnpack("a tar with a sparse file", name)
                if member.size < 0:
                    raise tarfile.ReadError("a member has a negative size")
                if member.isreg():
                    files[name] = Member(name, member.size, member.offset_data)
                elif member.islnk() or member.issym():
                    base = posixpath.dirname(name) if member.issym() else ""
                    links[name] = posixpath.normpath(posixpath.join(base, member.linkname))
    except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
        raise Damaged(BROKEN, str(error)) from None
    yield from files.values()
    for name, target in links.items():
        yield files[target]._replace(name=name) if target in files else Member(name, 0, None)
