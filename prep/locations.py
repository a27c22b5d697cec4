"""Paths and fsspec URLs, and the default places for raw data, stores and manifests."""

import errno
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self, cast

from prep.errors import PrepError

type Location = str | os.PathLike[str]
DEMO_MARK = "made-by-prep-demo"
"""A file in the folder of `prep demo`, which lists the digests of its stores."""
_URL = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)
# What fsspec's backends call the sign of a file's version. Hugging Face has `blob_id`, or `xet_hash` in a bucket.
_CHANGE_TOKENS = ("ETag", "etag", "blob_id", "xet_hash", "mtime", "LastModified", "last_modified", "created")
_FILESYSTEMS: dict[int, object] = {}
"""Kept, or a forked process would drop its parent's, and try to close connections that are not its own."""


def data_folder() -> str:
    return os.environ.get("PREP_DATA", "").rstrip("/") or "data"


def default_raw(recipe: str) -> str:
    return f"{data_folder()}/raw/{recipe}"


def default_store(recipe: str) -> str:
    return f"{data_folder()}/stores/{recipe}.zarr"


def default_scratch() -> str:
    return "data/cache" if is_url(data_folder()) else f"{data_folder()}/cache"


def default_manifest(store: Location) -> Path:
    return Path("manifests", Path(absolute(store)).name.removesuffix(".zarr") + ".json")


def is_generated(store: str, digest: str) -> bool:
    """Whether a store with this content digest is one of those that `prep demo` has made."""
    mark = Path(real(store)).parent.parent / DEMO_MARK
    return not is_url(store) and mark.is_file() and digest in mark.read_text().split()


def short_names(stores: Sequence[str]) -> list[str]:
    """Each store's stem, with as many of the folders above it as tell it from the others."""
    paths = [store.removesuffix(".zarr").split("/") for store in stores]

    def name(number: int, parts: list[str]) -> str:
        others = paths[:number] + paths[number + 1 :]
        fitting = (parts[-n:] for n in range(1, len(parts) + 1) if all(each[-n:] != parts[-n:] for each in others))
        return "/".join(next(fitting, [stores[number]]))

    return [name(*each) for each in enumerate(paths)]


def is_url(location: str) -> bool:
    return bool(_URL.match(location))


def absolute(location: Location) -> str:
    """A form that means the same in any working folder, and is safe to print."""
    text = os.fspath(location).removeprefix("file://")
    if not is_url(text):
        return os.path.abspath(os.path.expanduser(text))
    if re.search(r"://[^/@]*:[^@]*@|\?.*=", text):
        raise PrepError(
            f"The {text.partition(':')[0]}:// address holds a password or a query, which would end up in logs. "
            "Give credentials in the environment or in fsspec's configuration instead."
        )
    return text.rstrip("/")


def real(location: str) -> str:
    """A place past any links."""
    return location if is_url(location) else os.path.realpath(location)


@contextmanager
def remote(url: str) -> Iterator[tuple[Any, str]]:
    """The fsspec filesystem of `url` and the path in it. Each backend has errors of its own, which become OSError."""
    from fsspec.core import url_to_fs

    try:
        found = url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        remedy = ' Install it with: pip install "depth-prep[s3]"' * url.startswith("s3")
        raise PrepError(f"Cannot use {url}: {error}.{remedy}") from None
    if getattr(found[0], "async_impl", False):
        _FILESYSTEMS[id(found[0])] = found[0]
    try:
        yield found
    except Exception as error:
        if type(error).__module__.partition(".")[0] in ("botocore", "aiobotocore", "aiohttp", "gcsfs", "azure"):
            raise OSError(f"{url}: {error}") from None
        raise


@contextmanager
def reading(location: str, read_ahead: int = 1 << 20) -> Iterator[IO[bytes]]:
    if is_url(location):
        with remote(location) as (filesystem, path), filesystem.open(path, block_size=read_ahead) as stream:
            yield cast(IO[bytes], stream)
    else:
        with open(location, "rb") as stream:
            yield stream


def change_token(entry: Mapping[str, Any]) -> str | None:
    """From fsspec's record of a file, a text that changes whenever the file does. None if the backend gives none."""
    return next((str(entry[key]) for key in _CHANGE_TOKENS if entry.get(key)), None)


def read_limited(location: Location, megabytes: int) -> bytes:
    """A whole file that the user names. One over the limit is some other file, and raises OSError."""
    blocks = []
    with reading(absolute(location)) as stream:
        while block := stream.read(10**6):
            blocks.append(block)
            if len(blocks) > megabytes:
                raise OSError(errno.EFBIG, f"it is over the limit of {megabytes:,} MB")
    return b"".join(blocks)


class OpenFile:
    """A context that reads ranges from a file descriptor, and closes it. It is lighter than a file object."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)

    def __call__(self, start: int, length: int) -> bytes:
        data = os.pread(self.descriptor, length, start)
        while len(data) < length and (more := os.pread(self.descriptor, length - len(data), start + len(data))):
            data += more
        return data


def read_ahead(location: str, start: int, length: int) -> None:
    """Ask the system to cache a range of a local file. Any error is left to the reading."""
    if is_url(location) or not hasattr(os, "posix_fadvise"):
        return
    step, end = 1 << 20, start + length  # Linux cuts a longer request short
    with suppress(OSError), OpenFile(os.open(location, os.O_RDONLY)) as file:
        for offset in range(start, end, step):
            os.posix_fadvise(file.descriptor, offset, min(step, end - offset), os.POSIX_FADV_WILLNEED)


def read_range(location: str, start: int, length: int) -> bytes:
    if is_url(location):
        with remote(location) as (filesystem, path):
            return bytes(filesystem.cat_file(path, start=start, end=start + length)) if length else b""
    with OpenFile(os.open(location, os.O_RDONLY)) as read:
        return read(start, length)
