"""How a run ends when it is told to, or when a disk fails it."""

import errno
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from prep.errors import PrepError, Stopped

_DEFAULTS: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
_raised: list[type[KeyboardInterrupt]] = []


def _stop(number: int, _: object) -> None:
    if number == signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    _raised.append(Stopped if number == signal.SIGTERM else KeyboardInterrupt)
    raise _raised[-1]


def raise_swallowed_stop() -> None:
    """Raise again a stop that came within `stoppable`. pyarrow swallows one that comes while it tries an import."""
    if _raised and threading.current_thread() is threading.main_thread():
        raise _raised[-1]


@contextmanager
def stoppable() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C, unless the program has its own plans for it, and explain errors of the system."""
    is_main = threading.current_thread() is threading.main_thread()
    ours = [number for number, default in _DEFAULTS.items() if is_main and signal.getsignal(number) == default]
    for number in ours:
        signal.signal(number, _stop)
    try:
        yield
    except OSError as error:
        remedy = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Put that right"
        raise PrepError(
            f"Cannot read or write a file: {error}. {remedy}, and run the same command again: finished work is kept."
        ) from error
    finally:
        for number in ours:
            signal.signal(number, _DEFAULTS[number])
        if ours:
            _raised.clear()
