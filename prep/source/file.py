"""One source file, loose or inside an archive, in a form that any worker can read."""

import io
import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, TYPE_CHECKING, NamedTuple

import xxhash
from isal import isal_zlib

from prep.errors import BadSample, Damaged, PrepError
from prep.locations import read_ahead, read_range, reading
from prep.source.scratch_copy import ScratchCopy

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MAX_BYTES = 1 << 30
BLOCK = 1 << 22
DEFLATE64 = 9
ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, DEFLATE64)
_DAMAGED_IN_ZIP = "damaged inside its ZIP"


class Zipped(NamedTuple):
    """What a ZIP's directory says of a member. `method` is 0 if it is stored uncompressed."""

    method: int
    length: int
    crc: int


class File(NamedTuple):
    """One file of the raw data, loose or in an archive, as `Source.find` gives it.

    `name` is the part of the path that the recipe matched, so it is the same wherever the dataset lies. `path` is where
    the bytes lie, which may be an archive.

    The other attributes are for prep's own use. `stamp` changes whenever the content may have. `offset` is None for a
    loose file. `duplicates` are other files under the same name, as when an archive lies beside its unpacked copy.
    `copy` makes a `path` in the scratch folder.
    """

    name: str
    path: str
    size: int
    stamp: str
    offset: int | None = None
    zipped: Zipped | None = None
    duplicates: tuple["File", ...] = ()
    copy: ScratchCopy | None = None

    @property
    def place(self) -> str:
        return self.path if self.offset is None else f"{self.name} in {self.copy.origin if self.copy else self.path}"

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Add this file's name to any `BadSample` raised in the block that names no file yet."""
        try:
            yield
        except BadSample as error:
            error.file = error.file or self.name
            raise

    def read[T](self, decode: Callable[[bytes], T]) -> T:
        """Read the whole file and decode it. Errors name the file."""
        with self.named_in_errors():
            data = self._bytes()
            if any(duplicate._bytes() != data for duplicate in self.duplicates):
                raise Damaged("--raw holds copies of this file that differ")
            return decode(data)

    @contextmanager
    def open(self, read_ahead: int = 1 << 20) -> Iterator[IO[bytes]]:
        """Open the bytes as they lie on disk, for a file too large to read whole. Call `Source.seekable` first."""
        if self.duplicates:
            _check_duplicates(self)
        with self._ranges(read_ahead) as read, self.named_in_errors():
            window = _Window(read, self.start(), self._length)
            try:
                yield io.BufferedReader(window)
            finally:
                if window.failure:  # whatever a decoder made of it, the disk or network failed, and not the sample
                    raise window.failure

    def read_ahead(self) -> None:
        """Have the system begin to fetch a local file into its cache."""
        if self._length <= MAX_BYTES:
            read_ahead(self.path, self.offset or 0, self._length)

    def without_duplicates(self) -> "File":
        """This file without its duplicates, once they have been seen to equal it."""
        if self.duplicates:
            _check_duplicates(self)
        return self._replace(duplicates=())

    def on_disk(self) -> "File":
        """This file with its scratch copy made, for reads that are too many to cache."""
        if self.copy:
            self.copy.make()
        return self._replace(copy=None)

    def blocks(self, length: int = BLOCK) -> Iterator[bytes]:
        """The content, in pieces, however large it is."""
        with self.on_disk()._replace(duplicates=()).open(length) as stream:
            packed = iter(lambda: stream.read(length), b"")
            yield from _unzipped(packed, self.zipped, self.size) if self.zipped else packed

    def digest(self, check: Callable[[], object] = lambda: None) -> int:
        """A digest of the content. `check` is called between blocks, and may raise to stop the reading."""
        state = xxhash.xxh3_64()
        for block in self.blocks():
            check()
            state.update(block)
        return state.intdigest()

    def start(self) -> int:
        """Where in `path` the bytes begin."""
        start = self.offset or 0
        if not self.zipped:
            return start
        header = self._range(start, 30)
        if len(header) < 30 or header[:4] != b"PK\3\4":
            raise Damaged(_DAMAGED_IN_ZIP)
        return start + 30 + int(sum(struct.unpack_from("<HH", header, 26)))

    @property
    def _length(self) -> int:
        return self.zipped.length if self.zipped else self.size

    def _range(self, start: int, length: int) -> bytes:
        return self.copy.read(start, length) if self.copy else read_range(self.path, start, length)

    @contextmanager
    def _ranges(self, read_ahead: int) -> Iterator[Callable[[int, int], bytes]]:
        if self.copy:
            yield self.copy.read
            return
        with reading(self.path, read_ahead) as stream:

            def read(start: int, length: int) -> bytes:
                stream.seek(start)
                return stream.read(length)

            yield read

    def _bytes(self) -> bytes:
        if max(self.size, self._length) > MAX_BYTES:
            raise Damaged("over the limit of 1 GiB for one file", f"{self.size} bytes")
        grown = self.offset is None and self.size > 0  # one byte more shows a file that is still being written
        data = self._range(self.start(), self._length + grown)
        if len(data) != self._length:
            raise OSError(f"{self.place} changed during the run")
        return b"".join(_unzipped(iter([data]), self.zipped, self.size, self.size + 1)) if self.zipped else data


def conflict_error(first: File, second: File) -> PrepError:
    return PrepError(
        f"{first.place} and {second.place} stand for the same file but differ. "
        "Remove the wrong one, or give --raw only the folders and archives to use."
    )


@lru_cache(maxsize=64)
def _check_duplicates(file: File) -> None:
    """Compare a large file with its duplicates, once in each process."""
    expected = file.digest()
    for duplicate in file.duplicates:
        if duplicate.digest() != expected:
            raise conflict_error(file, duplicate)


def _inflated(packed: Iterator[bytes], most: int) -> Iterator[bytes]:
    inflater = isal_zlib.decompressobj(-15)
    for data in packed:
        while not inflater.eof and (block := inflater.decompress(data, most)):
            yield block
            data = inflater.unconsumed_tail


def _inflated64(packed: Iterator[bytes]) -> Iterator[bytes]:
    from inflate64 import Inflater

    inflater, step = Inflater(), 4096  # it takes no limit, and one byte can grow to 30,000
    for data in packed:
        yield from (inflater.inflate(data[start : start + step]) for start in range(0, len(data), step))


def _unzipped(packed: Iterator[bytes], zipped: Zipped, size: int, most: int = BLOCK) -> Iterator[bytes]:
    """The content of a ZIP's member, checked against its size and checksum."""
    if zipped.method:
        packed = _inflated64(packed) if zipped.method == DEFLATE64 else _inflated(packed, most)
    crc = 0
    try:
        for block in packed:
            crc, size = isal_zlib.crc32(block, crc), size - len(block)
            if size < 0:
                break
            yield block
    except (isal_zlib.error, ValueError) as error:  # type: ignore[misc]  # its stubs lack the type
        raise Damaged(_DAMAGED_IN_ZIP, str(error)) from None
    if size or crc != zipped.crc:
        raise Damaged(_DAMAGED_IN_ZIP, "wrong checksum")


class _Window(io.RawIOBase):
    """A stretch of a file, as a file of its own."""

    def __init__(self, read: Callable[[int, int], bytes], start: int, length: int) -> None:
        self._read, self._start, self._length, self._position = read, start, length, 0
        self.failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._length)[whence]
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer).cast("B")
        if not 0 <= self._position < self._length:
            return 0
        try:
            data = self._read(self._start + self._position, min(len(view), self._length - self._position))
        except Exception as error:
            self.failure = error
            raise
        view[: len(data)] = data
        self._position += len(data)
        return len(data)
