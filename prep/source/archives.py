"""Listing ZIP and tar archives, whose members are then read in place."""

import contextlib
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Iterator

from prep.errors import PrepError
from prep.locations import reading
from prep.source.file import File, Zipped

SUFFIX = re.compile(r"\.(zip|tar|tar\.gz|tgz|7z)$", re.IGNORECASE)
UNSUPPORTED = re.compile(r"\.(rar|tbz2?|txz|tar\.(bz2|xz|zst|lz4)|(zip|7z|gz)\.001|z01)$", re.IGNORECASE)
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1


def broken(path: str, cause: object) -> PrepError:
    return PrepError(f"{path} is damaged or incomplete ({cause}). Download it again, or move it out of --raw.")


def zip_members(path: str, stamp: str) -> Iterator[File]:
    try:
        with reading(path) as stream, zipfile.ZipFile(stream) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, UnicodeDecodeError) as error:
        raise broken(path, error) from None
    for member in members:
        name = member.filename.replace("\\", "/")
        if name.endswith("/"):
            continue
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.flag_bits & _ENCRYPTED:
            raise PrepError(f"{path} is encrypted, or packed by a method other than deflate. Unpack it first.")
        if not member.flag_bits & _UTF8_NAME and not name.isascii():
            with contextlib.suppress(UnicodeError):  # macOS writes UTF-8 without setting the flag
                name = name.encode("cp437").decode()
        zipped = Zipped(member.compress_type == zipfile.ZIP_DEFLATED, member.compress_size, member.CRC)
        yield File(name, path, member.file_size, stamp, member.header_offset, zipped)


def tar_members(path: str, original: str, stamp: str) -> Iterator[File]:
    """The files in the plain tar at `path`, which is `original` or was streamed from it."""
    files: dict[str, File] = {}
    links: dict[str, str] = {}
    try:
        with reading(path) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # half a million headers would take 400 MB
                name = posixpath.normpath(member.name)
                if member.issparse():
                    raise PrepError(f"{original} holds a sparse file, {name}. Unpack it first.")
                if member.isreg():
                    files[name] = File(name, path, member.size, stamp, member.offset_data)
                elif member.islnk() or member.issym():
                    base = posixpath.dirname(name) if member.issym() else ""
                    links[name] = posixpath.normpath(posixpath.join(base, member.linkname))
            # tarfile takes a cut or garbled header for the end of the archive.
            stream.seek(archive.offset)
            if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise broken(original, "no end mark after the last readable member")
    except tarfile.TarError as error:
        raise broken(original, error) from None
    yield from files.values()
    yield from (files[target]._replace(name=name) for name, target in links.items() if target in files)
