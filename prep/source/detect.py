"""Telling archives from other files, by their content."""

import bz2
import contextlib
import io
import lzma
import posixpath
import re
import tarfile
from collections import Counter
from collections.abc import Callable
from compression import zstd
from functools import partial
from typing import IO, Any

from isal import igzip, isal_zlib

from prep.errors import Damaged
from prep.source.file import File
from prep.source.listing import is_tar

OTHER = "other"
"""The kind of an archive that prep cannot open."""
DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    "gz": igzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": partial(zstd.open, options={zstd.DecompressionParameter.window_log_max: 31}),  # zstd --long
}
_CODEC_ERRORS: tuple[Any, ...] = (lzma.LZMAError, zstd.ZstdError, isal_zlib.error)
# bz2 and gzip raise OSError, and an xz header can claim a dictionary of 4 GB.
DECOMPRESSION_ERRORS: tuple[type[Exception], ...] = (EOFError, OSError, MemoryError, *_CODEC_ERRORS)
SUFFIX = re.compile(r"\.(zip|7z|tar(\.(gz|bz2|xz|zstd?))?|tgz|tbz2?|txz|tzst)$", re.IGNORECASE)
_OTHER_SUFFIX = re.compile(r"\.(rar|tlz|tar\.(lz4?|lzma|br|z)|(zip|7z|gz|tar)\.\d{3}|z\d\d)$", re.IGNORECASE)
_MAGIC = re.compile(
    rb"(?P<zip>PK\x03\x04)|(?P<sevenzip>7z\xbc\xaf\x27\x1c)|(?P<gz>\x1f\x8b)|(?P<bz2>BZh[1-9])|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zst>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)|(?P<other>Rar!\x1a\x07)"
)
_OTHER_STREAMS = (b"\x04\x22\x4d\x18", b"LZIP")  # lz4 and lzip
# Formats of their own that are a ZIP inside, and those of which datasets hold millions.
_ZIP_BASED = re.compile(r"\.(npz|pth?|ckpt|keras|whl|jar|docx|xlsx|pptx|od[tsp])$", re.IGNORECASE)
_DATA = re.compile(
    r"\.(png|jpe?g|thumb|webp|tiff?|exr|pfm|flo|dpt|cam|pincam|(geo|photo)metric\.bin|mat|h5|hdf5|npy|txt|csv|json)"
    r"(\.gz)?$",
    re.IGNORECASE,
)
_ENOUGH_MISSES, _ALWAYS_BYTES = 200, 1 << 24


def _head(file: File, length: int) -> bytes:
    head = b""
    with contextlib.suppress(Damaged), contextlib.closing(file.blocks(length)) as blocks:  # type: ignore[type-var]
        while len(head) < length and (block := next(blocks, None)) is not None:
            head += block
    return head[:length]


def _by_magic(head: bytes) -> str | None:
    if is_tar(head):
        return "tar"
    return match.lastgroup if (match := _MAGIC.match(head)) else None


def kind_of(file: File, name: str) -> str | None:
    """The kind of an archive: zip, sevenzip, tar, a key of `DECOMPRESSORS`, or `OTHER`. None for any other file.

    A file that is named like an archive counts as one, so that opening it says what is wrong with it.
    """
    if _OTHER_SUFFIX.search(name):
        return OTHER
    if _ZIP_BASED.search(name):
        return None
    kind, bare = _by_magic(head := _head(file, tarfile.BLOCKSIZE)), not posixpath.splitext(name)[1]
    if suffix := SUFFIX.search(name):
        return kind or {"zip": "zip", "7z": "sevenzip"}.get(suffix[1].lower(), "tar")
    if kind not in DECOMPRESSORS:
        return kind or (OTHER if bare and head.startswith(_OTHER_STREAMS) else None)
    # bzip2 gives nothing before the end of its first block.
    with contextlib.suppress(*DECOMPRESSION_ERRORS), DECOMPRESSORS[kind](io.BytesIO(_head(file, 1 << 20))) as stream:
        return kind if _by_magic(stream.read(tarfile.BLOCKSIZE)) else None
    return OTHER if bare else None


def is_data(name: str) -> bool:
    """Whether the suffix is that of a usual data file, which is never taken for an archive."""
    return bool(_DATA.search(name))


class Sniffer:
    """Finds the archives among many files, without opening each of a million that share a suffix."""

    def __init__(self) -> None:
        self._misses = Counter[str]()

    def __call__(self, name: str, file: File) -> str | None:
        if is_data(name):
            return None
        suffix = posixpath.splitext(name)[1].lower()
        named = SUFFIX.search(name) or _OTHER_SUFFIX.search(name)
        if suffix and not named and self._misses[suffix] >= _ENOUGH_MISSES and file.size < _ALWAYS_BYTES:
            return None
        kind = kind_of(file, name)
        self._misses[suffix] += not kind
        return kind
