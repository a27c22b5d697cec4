"""Locks on files, also where the file system has no `flock`, as on some mounts of Lustre and NFS."""

import errno
import fcntl
from contextlib import AbstractContextManager
from typing import IO

import filelock

from prep.errors import PrepError

_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class Taken(PrepError):
    """Another process holds a lock. The message says what to do if that one may be dead, and is otherwise empty."""


def exclusive(path: str) -> AbstractContextManager[object]:
    """Take a lock until the context is left, or raise `Taken`.

    Without `flock`, the lock is a file that names its process, and is void once that is seen to be dead. This can
    only be seen on its own machine.
    """
    try:
        return filelock.FileLock(path, fallback_to_soft=False).acquire(blocking=False)
    except filelock.Timeout:
        raise Taken from None
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    try:
        return filelock.SoftFileLock(f"{path}-holder").acquire(blocking=False)
    except filelock.Timeout:
        raise Taken(f" If it has died on another machine, delete {path}-holder.") from None


def flock(file: IO[bytes], operation: int) -> None:
    """`fcntl.flock`, where there is one."""
    try:
        fcntl.flock(file, operation)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
