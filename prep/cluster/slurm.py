"""Starts workers as SLURM jobs, through dask-jobqueue, for `--slurm FILE.toml`."""

import logging
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any

import psutil
from msgspec import Meta, Struct, structs

from prep.cluster.local import WORKER_ENVIRONMENT, starting
from prep.errors import PrepError
from prep.locations import Location
from prep.schema.config import Count, Text, read

_Lines = Annotated[str | list[str] | None, Meta(description="text, or a list of texts")]


class SlurmFile(Struct, frozen=True):
    """The keys of the file. The rest of SLURMCluster's arguments would undo the choice of interface, or TLS."""

    interface: Annotated[Text, Meta(description='a network interface, such as "ib0"')]
    cores: Count
    memory: Annotated[Text | Count, Meta(description='a size, such as "16GB"')]
    account: str | int | None = None
    queue: str | int | None = None
    walltime: Annotated[str | int | None, Meta(description='minutes, or text such as "04:00:00"')] = None
    processes: Count | None = None
    job_cpu: Count | None = None
    job_mem: str | int | None = None
    job_name: str = "prep"
    python: Text | None = None
    shebang: Text | None = None
    job_extra_directives: _Lines = None
    job_directives_skip: _Lines = None
    job_script_prologue: _Lines = None
    worker_extra_args: Annotated[str | list[str | int | float] | None, Meta(description="a list of arguments")] = None
    death_timeout: Annotated[Text | int | float | None, Meta(description="seconds")] = None
    local_directory: str | None = None
    log_directory: str | None = None
    shared_temp_directory: str | None = None
    worker_interface: Text | None = None

    def __post_init__(self) -> None:
        if self.interface not in (interfaces := psutil.net_if_addrs()):
            raise ValueError(f"this machine has no interface {self.interface}. It has {', '.join(interfaces)}.")


def _job_arguments(file: SlurmFile) -> dict[str, Any]:
    """Gives SLURMCluster's arguments for a job: the file's, and the settings that prep's workers need."""
    given = {key: value for key, value in structs.asdict(file).items() if value is not None}
    for key in ("job_extra_directives", "job_directives_skip", "job_script_prologue", "worker_extra_args"):
        if isinstance(given.get(key), str):  # dask-jobqueue would take each letter for an item
            given[key] = [given[key]]
    given["job_script_prologue"] = [
        f"export DASK_DISTRIBUTED__NANNY__PRE_SPAWN_ENVIRON={shlex.quote(str(WORKER_ENVIRONMENT))}",
        *(f"export DASK_DISTRIBUTED__WORKER__MEMORY__{step}=False" for step in ("TARGET", "SPILL", "PAUSE")),
        *given.get("job_script_prologue", []),
    ]
    given["worker_extra_args"] = [
        *("--interface", shlex.quote(given.pop("worker_interface", given.pop("interface")))),
        *("--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
        *given.get("worker_extra_args", []),
    ]
    return {"processes": file.cores} | given


@contextmanager
def slurm_cluster(path: Location, workers: int | None, dashboard: str) -> Iterator[Any]:
    """Starts a scheduler here and submits the jobs. Leaving the context cancels them."""
    import dask.config
    from distributed.deploy.spec import ProcessInterface
    from distributed.utils import get_ip_interface

    file = read(path, SlurmFile, "--slurm")
    try:
        import cryptography  # noqa: F401
        from dask_jobqueue.slurm import SLURMCluster, SLURMJob
    except ImportError:
        raise PrepError('--slurm needs the extra `slurm`. Install it with: pip install "depth-prep[slurm]"') from None
    if not shutil.which("sbatch"):
        raise PrepError("--slurm needs the command sbatch. Run prep on a node of the cluster.")
    refusals: list[Exception] = []

    class Job(SLURMJob):  # type: ignore[misc]
        async def start(self) -> None:
            """Submits the job and keeps any refusal by sbatch. Dask would only log it, and then wait for ever."""
            try:
                await super().start()
            except (RuntimeError, ValueError) as error:
                refusals.append(error)
                await ProcessInterface.start(self)

        async def close(self) -> None:
            await super().close()
            await ProcessInterface.close(self)

    async def submitted() -> None:
        await cluster

    with ExitStack() as stack:
        # Dask would make the link from the scheduler's address, where the dashboard does not listen.
        host = dashboard.rpartition(":")[0]
        stack.enter_context(dask.config.set({"distributed.dashboard.link": f"{{scheme}}://{host}:{{port}}/status"}))
        try:
            scheduler = {"host": get_ip_interface(file.interface), "dashboard_address": dashboard}
            arguments = _job_arguments(file) | {"scheduler_options": scheduler, "silence_logs": logging.CRITICAL}
            # dask-jobqueue leaves the workers' private key to the garbage collector, which may never come.
            shared = os.path.expanduser(os.path.expandvars(file.shared_temp_directory or os.getcwd()))
            keys = stack.enter_context(tempfile.TemporaryDirectory(prefix=".prep-keys-", dir=shared))
            arguments["shared_temp_directory"] = keys
            with starting():
                cluster = SLURMCluster(**arguments, job_cls=Job, security=True)
                stack.enter_context(cluster)
            cluster.scale(workers)
            cluster.sync(submitted)
            if refusals:
                raise refusals[0]
        except (OSError, RuntimeError, ValueError, TypeError) as error:
            raise PrepError(f"Cannot start workers from --slurm {path}: {error}") from None
        yield cluster
