"""Getting a Dask client: for a local cluster, a running scheduler, or workers started through SLURM."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from prep.cluster.local import local_cluster
from prep.errors import PrepError
from prep.locations import Location

if TYPE_CHECKING:
    from distributed import Client

DASHBOARD = "127.0.0.1:8787"
_CONNECT_SECONDS = 10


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

    from prep.cluster.tls import isolate_connections

    isolate_connections()
    with ExitStack() as stack:
        if options.scheduler:
            client = _existing(os.fspath(options.scheduler))
        else:
            if options.slurm:
                from prep.cluster.slurm import slurm_cluster

                cluster = stack.enter_context(slurm_cluster(options.slurm, options.workers, options.dashboard_address))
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
