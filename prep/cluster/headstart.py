"""Starting on a run's jobs at once, in forks of this process, so that a short run needs no cluster.

Tasks must record their own results, and do nothing for a job that is done. A fork reports no error: it leaves the job
to the cluster, which tries it again and has all the means to say what is wrong.
"""

import contextlib
import gc
import mmap
import os
import select
import signal
import socket
import struct
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path

import cv2

from prep.cluster import tasks
from prep.cluster.local import keep_freed_memory
from prep.cluster.tasks import Workload, finished

_NUMBER = struct.Struct("i")
_MOST_JOBS = select.PIPE_BUF // _NUMBER.size  # which fit in any pipe
# Seconds of the run so far, and of the work that is left. A cluster takes a few to start, and brings the dashboard.
_FIRST_LOOK, _WORTH_A_CLUSTER = 3.0, 60.0
_STOPS = {signal.SIGINT, signal.SIGTERM}
_FORK_SAFE_THREADS = ("jemalloc",)


def _is_alone() -> bool:
    """Whether this process has no other thread that could have held a lock at the time of a fork."""
    threads = (path for path in Path("/proc/self/task").iterdir() if int(path.name) != threading.get_native_id())
    with contextlib.suppress(OSError):
        return all((path / "comm").read_text().startswith(_FORK_SAFE_THREADS) for path in threads)
    return False


class HeadStart[J](AbstractContextManager["HeadStart[J]"]):
    """Up to `workers` forks that take jobs from one queue. There are none where forking is not known to be safe."""

    def __init__(self, work: Workload[J, object], workers: int) -> None:
        self._load, self._jobs, self._sizes, self._workers = work, work.jobs, work.sizes, workers
        # Shared with the forks. A job has -1 until it is begun, then the units that are done, and its size at the end.
        self._done = memoryview(mmap.mmap(-1, _NUMBER.size * len(work.jobs))).cast("i")
        self._done[:] = memoryview(_NUMBER.pack(-1) * len(work.jobs)).cast("i")
        self._forks: dict[int, int] = {}
        """The process of each descriptor, which becomes readable when that process ends."""
        self._queue, self._feed = os.pipe()
        self._failed, self._start = False, time.monotonic()
        self._begun: dict[int, tuple[int, float]] = {}
        """The units of each job that is under way, and when they last changed."""
        self._ended: set[int] = set()

    def begin(self) -> None:
        # Blocked, or a signal could raise in a fork while it still runs the code of its parent.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
        try:
            if sys.platform == "linux" and threading.active_count() == 1:
                with contextlib.suppress(OSError):  # such as a limit on processes
                    # Asked only after a fork, as OpenBLAS ends its threads for one.
                    self._fork()
                    if _is_alone():
                        for _ in range(self._workers - 1):
                            self._fork()
                        os.write(self._feed, b"".join(map(_NUMBER.pack, range(min(len(self._jobs), _MOST_JOBS)))))
                    else:
                        self._kill()
        finally:
            os.close(self._feed)
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def __exit__(self, *_: object) -> None:
        self._kill()
        os.close(self._queue)

    def _fork(self) -> None:
        ours, theirs = (end.detach() for end in socket.socketpair())
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            process = os.fork()
        if process:
            os.close(theirs)
            self._forks[ours] = process
            return
        try:
            for descriptor in (self._feed, ours, *self._forks):
                os.close(descriptor)
            threading.Thread(target=lambda: (os.read(theirs, 1), os._exit(1)), daemon=True).start()  # with the parent
            self._work()
            os._exit(0)
        finally:
            os._exit(1)

    def _work(self) -> None:
        def finish(number: int, result: object) -> None:
            finished(result)
            self._done[number] = self._sizes[number]

        keep_freed_memory()
        gc.freeze()  # or collecting would copy the parent's pages
        behind = ThreadPoolExecutor(1)
        last = behind.submit(lambda: None)
        for number in self._numbers():
            cv2.setNumThreads(1)  # only now, as a fork that gets no job may have a broken pool of threads
            self._done[number] = 0
            result = self._load.task(self._jobs[number], self._reporter(number))
            last.result()
            last = behind.submit(finish, number, result)
        last.result()

    def _reporter(self, number: int) -> Callable[[int], None]:
        return lambda units: self._done.__setitem__(number, min(units, self._sizes[number] - 1))

    def _numbers(self) -> Iterator[int]:
        return (_NUMBER.unpack(data)[0] for data in iter(lambda: os.read(self._queue, _NUMBER.size), b""))

    def _reap(self, descriptor: int) -> None:
        with contextlib.suppress(ChildProcessError):  # the program may ignore SIGCHLD
            self._failed |= bool(os.waitpid(self._forks.pop(descriptor), 0)[1])
        os.close(descriptor)

    def _kill(self) -> None:
        for descriptor, process in list(self._forks.items()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
            self._reap(descriptor)

    def _watch(self) -> None:
        watched = select.poll()
        for descriptor in self._forks:
            watched.register(descriptor, select.POLLIN)
        for descriptor, _ in watched.poll(100):
            self._reap(descriptor)
        self._load.meter.show(self.units_done())
        for number, units in enumerate(self._done[:_MOST_JOBS].tolist()):
            if units == self._sizes[number] and number not in self._ended:
                self._ended.add(number)
                self._begun.pop(number, None)
                self._load.on_done(number)
            elif 0 <= units < self._sizes[number]:
                self._check_alive(number, units)

    def _check_alive(self, number: int, units: int) -> None:
        """End the forks if this job has stood still for long."""
        if self._begun.get(number, (None,))[0] != units:
            self._begun[number] = units, time.monotonic()
        elif self._forks and time.monotonic() - self._begun[number][1] > tasks.SILENT_SECONDS:
            meter = self._load.meter
            meter.progress.board.say(f"{meter.label}: a worker is silent, so its work goes to another")
            self._kill()

    def units_done(self) -> int:
        return sum(max(units, 0) for units in self._done)

    def left(self) -> list[int]:
        """The numbers of the jobs that are not done."""
        return [number for number in range(len(self._jobs)) if number not in self._ended]

    def run_while_short(self) -> None:
        """Wait until the forks have ended, one has failed, or the jobs not yet begun are seen to be worth a cluster."""
        while self._forks and not self._failed:
            self._watch()
            waiting = sum(size for size, units in zip(self._sizes, self._done, strict=True) if units < 0)
            seconds = time.monotonic() - self._start
            if seconds > _FIRST_LOOK and seconds * waiting / max(self.units_done(), 1) > _WORTH_A_CLUSTER:
                return

    def stop(self) -> None:
        """Let the forks finish the jobs that they have begun, and take no more."""
        list(self._numbers())
        while self._forks:
            self._watch()
