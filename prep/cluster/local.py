"""Starting a Dask cluster on this machine."""

import ctypes
import logging
import os
import runpy
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distributed import LocalCluster

# glibc's settings, by their variable and their number. Freed memory is kept, or each frame would be paged in anew.
_MALLOC = {
    ("MALLOC_TRIM_THRESHOLD_", -1): 1 << 30,
    ("MALLOC_TOP_PAD_", -2): 64 << 20,
    ("MALLOC_MMAP_THRESHOLD_", -3): 256 << 20,
    ("MALLOC_ARENA_MAX", -8): 1,  # a thread's own arena would not keep an array of over 64 MB
}
WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    **{variable: str(value) for (variable, _), value in _MALLOC.items()},
}
_CONFIG = {
    "distributed.nanny.pre-spawn-environ": WORKER_ENVIRONMENT,
    # Tasks return no data, so there is nothing to spill, and a paused worker would never resume.
    **{f"distributed.worker.memory.{step}": False for step in ("target", "spill", "pause")},
    "distributed.worker.profile.enabled": False,
    # Dask's watch over its own event loops, which would take some percent of a core in each process.
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.gil.enabled": False,
}
_FEW_FORKS = 4
_owns_fork_server = ContextVar("owns_fork_server", default=False)


def keep_freed_memory() -> None:
    """Give this process the allocator's settings that a worker gets from its environment."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for (_, number), value in _MALLOC.items():
            mallopt(number, value)


def _memory_limit() -> int:
    """Dask's figure, which knows of containers. Its module is run alone, as its package takes long to import."""
    package = find_spec("distributed")
    assert package and package.origin
    return int(runpy.run_path(str(Path(package.origin).with_name("system.py")))["MEMORY_LIMIT"])


def _most_processes(cores: int, memory_each: float, tasks: int) -> int:
    return max(1, min(cores, int(0.9 * _memory_limit() / memory_each), tasks))


def worker_count(memory_each: float, tasks: int) -> int:
    """As many workers as the tasks, and the process's cores and memory, allow."""
    from dask.system import CPU_COUNT

    return _most_processes(CPU_COUNT, memory_each, tasks)


def fork_count(memory_each: float, tasks: int) -> int:
    """As `worker_count`. Only Dask knows a container's quota of cores, but a few forks can share any quota."""
    count = _most_processes(os.process_cpu_count() or 1, memory_each, tasks)
    return count if count <= _FEW_FORKS else worker_count(memory_each, tasks)


@contextmanager
def _restoring(*names: str) -> Iterator[None]:
    environment = dict(os.environ)
    try:
        yield
    finally:
        for name in names:
            os.environ.pop(name, None)
            os.environ.update({name: environment[name]} if name in environment else {})


@contextmanager
def _spawning() -> Iterator[None]:
    """Workers do not import the user's script again, which may have no main guard."""
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        with _restoring(*WORKER_ENVIRONMENT, "PYTHONHASHSEED"):
            yield
    finally:
        main.__spec__ = spec


@contextmanager
def with_fork_server(at_once: bool = True) -> Iterator[None]:
    """Within this, local workers are forked from one server, which imports their libraries for all of them.

    With `at_once` it starts now, and otherwise with the cluster. Only for the command line: a program has one fork
    server, and a user's may need it for something else.
    """
    token = _owns_fork_server.set(True)
    try:
        if at_once:
            warm_up()
        yield
    finally:
        _owns_fork_server.reset(token)


def warm_up() -> None:
    """Start the fork server, if it is prep's to use and is not running yet."""
    if not _owns_fork_server.get():
        return
    from multiprocessing import forkserver

    environment = WORKER_ENVIRONMENT | {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    with _restoring(*environment), starting():
        os.environ.update(environment)
        forkserver.set_forkserver_preload(["prep.cluster.preloaded"])
        forkserver.ensure_running()


@contextmanager
def starting() -> Iterator[None]:
    """Threads and processes begun in here inherit a blocked SIGINT. A taken dashboard port is no news."""
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # later, it would unblock the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"Port \d+ is already in use")
            yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def local_cluster(
    workers: int, dashboard: str | None = None, status: Callable[[], dict[str, Any]] = dict, **network: Any
) -> Iterator["LocalCluster"]:
    """A scheduler in this process, and `workers` beside it. With `status`, prep's page on the `dashboard` is filled.

    It listens on loopback, unless `network` has other arguments for Dask.
    """
    import dask.config
    from distributed import LocalCluster

    method = {"distributed.worker.multiprocessing-method": "forkserver"} if _owns_fork_server.get() else {}
    # Dask would make the link from the scheduler's address, where the dashboard need not listen.
    host = (dashboard or "").rpartition(":")[0]
    link = {"distributed.dashboard.link": f"{{scheme}}://{host}:{{port}}/status"} if network else {}
    with dask.config.set(_CONFIG | method | link), _spawning(), ExitStack() as stack:
        with starting():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                dashboard_address=dashboard or "127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
                **{"host": "127.0.0.1"} | network,
            )
            stack.enter_context(cluster)
        if dashboard:
            from prep.cluster.dashboard import serve

            cluster.sync(serve, cluster.scheduler, status)
        yield cluster
