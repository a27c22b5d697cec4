"""How a run ends when it is told to, or when a disk fails it."""

import errno
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from prep.errors import PrepError, Stopped


@contextmanager
def stoppable() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C, unless the program has its own plans for it, and explain errors of the system."""

    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise Stopped

    ours = threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if ours:
        signal.signal(signal.SIGTERM, stop)
    try:
        yield
    except OSError as error:
        remedy = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Put that right"
        raise PrepError(
            f"Cannot read or write a file: {error}. {remedy}, and run the same command again: finished work is kept."
        ) from error
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
