"""Connecting to a Dask cluster: a local one, a running scheduler, or workers started through SLURM."""

import math
import os
import threading
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from prep.cluster import gpus, local
from prep.cluster.local import local_cluster
from prep.cluster.pool import Crew
from prep.cluster.progress import Progress
from prep.cluster.roster import Roster
from prep.errors import PrepError
from prep.locations import Location

if TYPE_CHECKING:
    from distributed import Client

    from prep.cluster.jobscript import JobFile
    from prep.cluster.slurm import Jobs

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


class Cluster(AbstractContextManager["Cluster"]):
    """The cluster that the options ask for. It starts on first use, and serves any number of threads.

    `size` gives the number of a local cluster's workers, unless the user chose one.
    """

    def __init__(self, options: ClusterOptions, progress: Progress, size: Callable[[], int]) -> None:
        self.options, self._progress, self._size = options, progress, size
        self._open, self._lock = ExitStack(), threading.Lock()
        self._roster: Roster | None = None
        self._failure: PrepError | None = None
        self._files: dict[str, tuple[JobFile, int]] = {}
        self._jobs: dict[str, Jobs] = {}
        if options.slurm and options.workers:
            from prep.cluster import jobscript

            usual, with_gpu = jobscript.read(options.slurm)
            self._files["CPU"] = usual, math.ceil(options.workers / usual.workers)
            self._files |= {"GPU": (with_gpu, with_gpu.jobs)} if with_gpu else {}

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._failure = PrepError("The cluster has been closed.")
            self._open.close()

    @property
    def roster(self) -> Roster:
        with self._lock:
            if self._failure:
                raise self._failure
            if not self._roster:
                try:
                    self._roster = Roster(client := self._connect(), self._progress.say)
                except PrepError as error:
                    self._failure = error
                    raise
                self._open.callback(self._roster.close)
                self._gpus = gpus.OnePerGpu(self._roster, self._progress.say)
                self._progress.say(f"Dashboard: {(link := client.dashboard_link)}")
                if not self.options.scheduler:
                    self._progress.say(f"Stores and workers: {link.removesuffix('status')}prep")
            return self._roster

    def _connect(self) -> "Client":
        options = self.options
        if options.is_local:
            local.warm_up()
        from distributed import Client

        from prep.cluster.tls import isolate_connections

        isolate_connections()
        if options.scheduler:
            client = _existing(os.fspath(options.scheduler))
        else:
            cluster = self._for_slurm() if options.slurm else self._started(options.workers or self._size())
            client = Client(cluster, set_as_default=False)
        self._open.callback(client.close)
        return client

    def _started(self, workers: int, **network: Any) -> Any:
        from prep.cluster import dashboard

        def status() -> dict[str, Any]:
            return dashboard.status(self._progress.board, self._roster.present.values() if self._roster else ())

        address = self.options.dashboard_address
        try:
            return self._open.enter_context(local_cluster(workers, address, status, **network))
        except (OSError, RuntimeError) as error:
            raise PrepError(f"Cannot start a cluster with its dashboard at {address}: {error}") from None

    def _for_slurm(self) -> Any:
        from distributed.utils import get_ip_interface

        from prep.cluster import slurm

        usual = self._files["CPU"][0]
        try:
            host = get_ip_interface(usual.interface)
        except ValueError as error:
            raise PrepError(f"Cannot listen on the `interface` of --slurm: {error}.") from None
        security, keys = self._open.enter_context(slurm.credentials(usual))
        cluster = self._started(0, host=host, protocol="tls://", security=security)

        def script(file: "JobFile", name: str) -> str:
            return file.script(cluster.scheduler_address, name, keys)

        for kind, (file, count) in self._files.items():
            self._jobs[kind] = slurm.Jobs(kind, file, count, script, self._progress.say)
            self._open.callback(self._jobs[kind].release)
        return cluster

    def crew(self, gpu: bool) -> Crew:
        """The workers that can take tasks now, with one for each card if those need a `gpu`.

        On SLURM, asking is what keeps jobs coming.
        """
        roster = self.roster
        jobs = self._jobs.get("GPU" if gpu and "GPU" in self._jobs else "CPU")
        queue = f" ({jobs.kind} jobs: {jobs.tend(roster) or 'none yet'})" if jobs else ""
        present = roster.look()
        workers = {at: each for at, each in present.items() if each.responds}
        lack = f"waiting for a worker to {'respond' if len(workers) < len(present) else 'join'}{queue}"
        if not gpu:
            return Crew(list(workers), lack)
        able = [at for at, each in workers.items() if not jobs or jobs.owns(each)]
        chosen = self._gpus(able, more_to_come=bool(jobs and jobs.lacks_some(workers.values())))
        return Crew(chosen, f"waiting for a GPU ({self._gpus.problem}){queue}" if able else lack, chosen=True)

    def release_gpus(self) -> None:
        """End the jobs that were only there for their GPUs."""
        if jobs := self._jobs.get("GPU"):
            jobs.release()
