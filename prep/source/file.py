"""One source file, loose or inside an archive, in a form that any worker can read."""

import io
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, NamedTuple, TypeVar

from isal import isal_zlib

from prep.errors import BadSample, Damaged
from prep.locations import read_range, reading

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

T = TypeVar("T")
MAX_BYTES = 1 << 30


class Zipped(NamedTuple):
    """What a ZIP's directory says of a member."""

    deflated: bool
    length: int
    crc: int


class File(NamedTuple):
    """`name` is the part of the path that the recipe matched, so it is the same wherever the dataset lies.

    `stamp` changes whenever the content may have. `offset` is None for a loose file. `twins` are other files under
    the same name, as when an archive lies beside its unpacked copy.
    """

    name: str
    path: str
    size: int
    stamp: str
    offset: int | None = None
    zipped: Zipped | None = None
    twins: tuple["File", ...] = ()

    @property
    def place(self) -> str:
        return self.path if self.offset is None else f"{self.name} in {self.path}"

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put this file's name on whatever is found wrong with a sample meanwhile."""
        try:
            yield
        except BadSample as error:
            error.file = error.file or self.name
            raise

    def read(self, decode: Callable[[bytes], T]) -> T:
        with self.blamed():
            data = self._bytes()
            if any(twin._bytes() != data for twin in self.twins):
                raise Damaged("--raw holds copies of this file that differ")
            return decode(data)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The bytes as they lie on disk, for a file too large to read whole. See `Source.seekable`."""
        with reading(self.path) as stream, self.blamed():
            window = _Window(stream, self._start(), self._length)
            try:
                yield io.BufferedReader(window)
            finally:
                if window.failure:  # whatever a decoder made of it, the disk or network failed, and not the sample
                    raise window.failure

    @property
    def _length(self) -> int:
        return self.zipped.length if self.zipped else self.size

    def _start(self) -> int:
        start = self.offset or 0
        if not self.zipped:
            return start
        header = read_range(self.path, start, 30)
        if header[:4] != b"PK\3\4":
            raise Damaged("damaged inside its ZIP")
        return start + 30 + int(sum(struct.unpack_from("<HH", header, 26)))

    def _bytes(self) -> bytes:
        if self.size > MAX_BYTES:
            raise Damaged("over the limit of 1 GiB for one file", f"{self.size} bytes")
        grown = self.offset is None and self.size > 0  # one byte more shows a file that is still being written
        data = read_range(self.path, self._start(), self._length + grown)
        if len(data) != self._length:
            raise OSError(f"{self.place} changed during the run")
        if not self.zipped:
            return data
        try:
            data = isal_zlib.decompressobj(-15).decompress(data, self.size + 1) if self.zipped.deflated else data
        except isal_zlib.error as error:  # type: ignore[misc]  # its stubs lack the type
            raise Damaged("damaged inside its ZIP", str(error)) from None
        if isal_zlib.crc32(data) != self.zipped.crc:
            raise Damaged("damaged inside its ZIP", "wrong checksum")
        return data


class _Window(io.RawIOBase):
    """A stretch of a stream, as a file of its own."""

    def __init__(self, stream: IO[bytes], start: int, length: int) -> None:
        self._stream, self._start, self._length, self._position = stream, start, length, 0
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
            self._stream.seek(self._start + self._position)
            data = self._stream.read(min(len(view), self._length - self._position))
        except Exception as error:
            self.failure = error
            raise
        view[: len(data)] = data
        self._position += len(data)
        return len(data)
