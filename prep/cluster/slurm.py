"""`--slurm FILE.toml`: workers as SLURM jobs, through dask-jobqueue."""

import logging
import shlex
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import psutil

from prep.cluster.clients import WORKER_ENVIRONMENT, ClusterOptions, starting
from prep.errors import PrepError
from prep.locations import read_limited

_REQUIRED = ("interface", "cores", "memory")
# The rest of SLURMCluster's arguments would undo the choice of interface, or TLS.
_OPTIONAL = (
    *("account", "queue", "walltime", "processes", "job_cpu", "job_mem", "job_name", "python", "shebang"),
    *("job_extra_directives", "job_directives_skip", "job_script_prologue", "worker_extra_args", "death_timeout"),
    *("local_directory", "log_directory", "shared_temp_directory", "worker_interface"),
)


def _settings(path: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(read_limited(path, 1).decode("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise PrepError(f"Cannot read --slurm {path}: {error}.") from None
    if missing := [key for key in _REQUIRED if key not in settings]:
        raise PrepError(
            f'--slurm {path} must set {", ".join(missing)}, as in: interface = "ib0", cores = 8, memory = "16GB".'
        )
    if unknown := sorted(settings.keys() - {*_REQUIRED, *_OPTIONAL}):
        raise PrepError(f"--slurm {path} sets {unknown[0]}. It may set: {', '.join(_REQUIRED + _OPTIONAL)}.")
    if settings["interface"] not in (interfaces := psutil.net_if_addrs()):
        raise PrepError(
            f"--slurm {path} names the interface {settings['interface']}. Here are {', '.join(interfaces)}."
        )
    return settings


@contextmanager
def slurm_cluster(options: ClusterOptions) -> Iterator[Any]:
    import dask.config
    from distributed.deploy.spec import ProcessInterface
    from distributed.utils import get_ip_interface

    path = Path(options.slurm or "")
    settings = _settings(path)
    try:
        import cryptography  # noqa: F401
        from dask_jobqueue.slurm import SLURMCluster, SLURMJob
    except ImportError:
        raise PrepError('--slurm needs the extra `slurm`. In a checkout of prep, run: pip install ".[slurm]"') from None
    if not shutil.which("sbatch"):
        raise PrepError("--slurm needs the command sbatch. Run prep on a node of the cluster.")
    interface = settings.pop("interface")
    exports = [
        f"export DASK_DISTRIBUTED__NANNY__PRE_SPAWN_ENVIRON={shlex.quote(str(WORKER_ENVIRONMENT))}",
        *(f"export DASK_DISTRIBUTED__WORKER__MEMORY__{step}=False" for step in ("TARGET", "SPILL", "PAUSE")),
    ]
    settings = {"processes": settings["cores"], "job_name": "prep", "shared_temp_directory": str(Path.cwd())} | settings
    settings["job_script_prologue"] = [*exports, *settings.get("job_script_prologue", [])]
    settings["worker_extra_args"] = [
        *("--interface", shlex.quote(settings.pop("worker_interface", interface))),
        *("--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
        *settings.get("worker_extra_args", []),
    ]
    scheduler = {"host": get_ip_interface(interface), "dashboard_address": options.dashboard_address}
    refusals: list[Exception] = []

    class Job(SLURMJob):  # type: ignore[misc]
        async def start(self) -> None:
            """Dask would only log a refusal by sbatch, and then wait for ever."""
            try:
                await super().start()
            except (RuntimeError, ValueError) as error:
                refusals.append(error)
                await ProcessInterface.start(self)

        async def close(self) -> None:
            await super().close()
            await ProcessInterface.close(self)

    with ExitStack() as stack:
        # Dask would make the link from the scheduler's address, where the dashboard does not listen.
        host = options.dashboard_address.rpartition(":")[0]
        stack.enter_context(dask.config.set({"distributed.dashboard.link": f"{{scheme}}://{host}:{{port}}/status"}))
        try:
            with starting():
                cluster = SLURMCluster(
                    **settings, job_cls=Job, security=True, scheduler_options=scheduler, silence_logs=logging.CRITICAL
                )
                stack.enter_context(cluster)
            cluster.scale(options.workers)
            cluster.sync(cluster._correct_state)
            if refusals:
                raise refusals[0]
        except (OSError, RuntimeError, ValueError, TypeError) as error:
            raise PrepError(f"Cannot start workers from --slurm {path}: {error}") from None
        yield cluster
