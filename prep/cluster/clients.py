"""Getting a Dask client: for a local cluster, a running scheduler, or workers started through SLURM."""

import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from multiprocessing import forkserver, resource_tracker
from typing import TYPE_CHECKING, Any

from prep.errors import PrepError
from prep.locations import Location

if TYPE_CHECKING:
    from distributed import Client, LocalCluster

DASHBOARD = "127.0.0.1:8787"
_CONNECT_SECONDS = 10
WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Dask has freed memory handed back to the system at once, and then every frame's arrays are paged in anew.
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(256 << 20),
    "MALLOC_TOP_PAD_": str(64 << 20),
}
_CONFIG = {
    "distributed.nanny.pre-spawn-environ": WORKER_ENVIRONMENT,
    # Tasks return no data, so there is nothing to spill, and a paused worker would never resume.
    **{f"distributed.worker.memory.{step}": False for step in ("target", "spill", "pause")},
    "distributed.worker.profile.enabled": False,
}


@dataclass(frozen=True)
class ClusterOptions:
    workers: int | None = None
    scheduler: Location | None = None
    slurm: Location | None = None
    dashboard: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 0:
            raise PrepError(f"--workers must be 0 or more, not {self.workers}.")
        if self.scheduler and (self.workers is not None or self.slurm or self.dashboard):
            raise PrepError("--scheduler uses a cluster as it is. Leave out --workers, --slurm and --dashboard.")
        if self.slurm and not self.workers:
            raise PrepError("--slurm needs --workers, the number of workers to ask SLURM for.")
        if self.dashboard and self.workers == 0:
            raise PrepError("--workers 0 starts no cluster, and so no dashboard. Leave out --dashboard.")
        if self.dashboard:
            port = self.dashboard.rpartition(":")[2]
            if not port.isdecimal() or int(port) > 65535:
                raise PrepError(f"--dashboard must be PORT or HOST:PORT, not {self.dashboard!r}.")

    @property
    def is_local(self) -> bool:
        return not self.scheduler and not self.slurm

    @property
    def dashboard_address(self) -> str:
        """With no host, loopback. Dask would take that to mean every interface."""
        host, _, port = (self.dashboard or DASHBOARD).removeprefix("http://").rpartition(":")
        return f"{host or '127.0.0.1'}:{port}"


def cores() -> int:
    """As many as the process may use, by its affinity and its cgroup."""
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)


def worker_count(memory_each: float, tasks: int) -> int:
    from distributed.system import MEMORY_LIMIT

    return max(1, min(cores(), int(0.9 * MEMORY_LIMIT / memory_each), tasks))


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
def warming_up(local: bool) -> Iterator[None]:
    """Import the workers' libraries once, while the client plans, in a process that local workers are then forked from.

    Only for the command line: a program has one fork server, and a user's may need it for something else.
    """
    if not local:
        yield
        return
    environment = WORKER_ENVIRONMENT | {"PYTHONSAFEPATH": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    with _restoring(*environment), starting():
        os.environ.update(environment)
        forkserver.set_forkserver_preload(["prep.cluster.preloaded"])
        forkserver.ensure_running()
    import dask.config

    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        yield


@contextmanager
def starting() -> Iterator[None]:
    """Threads and processes begun in here inherit a blocked SIGINT. A taken dashboard port is no news."""
    resource_tracker.ensure_running()  # later, it would unblock the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"Port \d+ is already in use")
            yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def local_cluster(workers: int, dashboard: str | None = None) -> Iterator["LocalCluster"]:
    import dask.config
    from distributed import LocalCluster

    with dask.config.set(_CONFIG), _spawning(), ExitStack() as stack:
        with starting():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=dashboard or "127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
        if dashboard:
            from prep.cluster.dashboard import on_first_visit

            cluster.sync(on_first_visit, cluster.scheduler)
        yield cluster


def _existing(address: str) -> "Client":
    from distributed import Client

    where: dict[str, Any] = {"scheduler_file": address} if os.path.isfile(address) else {"address": address}
    if "address" in where and ":" not in address:
        raise PrepError(f"--scheduler {address} is neither a scheduler file nor an address such as tcp://HOST:8786.")
    if "scheduler_file" in where and os.path.getsize(address) > 10**8:
        raise PrepError(f"--scheduler {address} is over the limit of 100 MB, so it is no scheduler file.")
    try:
        # prep checks the one version that matters, its own, and says what to do about it.
        with warnings.catch_warnings(action="ignore"):
            return Client(**where, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError, KeyError) as error:
        raise PrepError(
            f"Cannot connect to --scheduler {address}: {error}. Check that it is running, and for tls:// that Dask's "
            "distributed.comm.tls settings are in place."
        ) from None


@contextmanager
def connect(options: ClusterOptions, workers: int, say: Callable[[str], None]) -> Iterator["Client"]:
    """A client whose cluster has a worker. `workers` is the size of a local cluster, unless the user chose one."""
    from distributed import Client

    with ExitStack() as stack:
        if options.scheduler:
            client = _existing(os.fspath(options.scheduler))
        else:
            if options.slurm:
                from prep.cluster.slurm import slurm_cluster

                cluster = stack.enter_context(slurm_cluster(options))
            else:
                try:
                    cluster = stack.enter_context(local_cluster(options.workers or workers, options.dashboard_address))
                except (OSError, RuntimeError) as error:
                    raise PrepError(
                        f"Cannot start a cluster with its dashboard at {options.dashboard_address}: {error}"
                    ) from None
            client = Client(cluster, set_as_default=False)
        stack.callback(client.close)
        say(f"Dashboard: {client.dashboard_link}")
        if not client.nthreads():
            say("Waiting for a worker to join.")
            client.wait_for_workers(1)
        yield client
