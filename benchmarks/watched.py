"""The command `prep`, which ends by printing the processor time of a run's check. Whole runs differ by far more."""

import atexit
import time

from prep.cli import main
from prep.passes.convert.watch import Watch

_look, _seconds = Watch.look, list[float]()


def _timed(self: Watch) -> None:
    start = time.thread_time()
    _look(self)
    _seconds.append(time.thread_time() - start)


if __name__ == "__main__":
    Watch.look = _timed  # type: ignore[method-assign]
    atexit.register(lambda: print(sum(_seconds)))
    main()
