"""The file of `--slurm`, and the script of a job that it describes. dask-jobqueue writes the script."""

import argparse
import getpass
import os
import re
import shlex
import shutil
import signal
import sys
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

import psutil
from msgspec import Meta, Struct

from prep.cluster.local import WORKER_ENVIRONMENT
from prep.errors import PrepError
from prep.locations import Location
from prep.schema import config
from prep.schema.config import Count

_Line = Annotated[str, Meta(pattern=r"\A[^\r\n\0]+\Z", description="one line of text")]
_Lines = Annotated[str | list[str] | None, Meta(description="text, or a list of texts")]
_Name = Annotated[_Line | int | None, Meta(description="one line of text")]
_TIME = re.compile(r"(?:(\d+)-)?(\d+(?::\d+){0,2})")
_MOST_MARGIN = 300


def seconds(walltime: str | int) -> int:
    """A time in any of SLURM's forms, and 0 for no limit."""
    if str(walltime).lower() in ("infinite", "unlimited"):
        return 0
    if not (match := _TIME.fullmatch(str(walltime))):
        raise ValueError(f'`walltime` must be minutes, or text such as "04:00:00" or "2-12", not {walltime!r}.')
    parts = list(map(int, match[2].split(":")))
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    return 86400 * int(match[1] or 0) + sum(part * unit for part, unit in zip(parts, units, strict=False))


class JobFile(Struct, frozen=True):
    """The keys that describe a job. The rest of dask-jobqueue's would undo the choice of interface, or TLS."""

    interface: Annotated[_Line, Meta(description='a network interface, such as "ib0"')]
    cores: Count
    memory: Annotated[_Line | Count, Meta(description='a size, such as "16GB"')]
    walltime: Annotated[str | int, Meta(description='minutes, or text such as "04:00:00"')]
    account: _Name = None
    queue: _Name = None
    processes: Count | None = None
    job_cpu: Count | None = None
    job_mem: _Name = None
    job_name: _Line = "prep"
    python: _Line | None = None
    shebang: _Line | None = None
    job_extra_directives: _Lines = None
    job_directives_skip: _Lines = None
    job_script_prologue: _Lines = None
    worker_extra_args: Annotated[str | list[str | int | float] | None, Meta(description="a list of arguments")] = None
    death_timeout: Annotated[_Line | int | float | None, Meta(description="seconds")] = None
    local_directory: _Line | None = None
    log_directory: _Line | None = None
    shared_temp_directory: _Line | None = None
    worker_interface: _Line | None = None

    def __post_init__(self) -> None:
        if self.interface not in (interfaces := psutil.net_if_addrs()):
            raise ValueError(f"this machine has no interface {self.interface}. It has {', '.join(interfaces)}.")
        if self.workers > self.cores:
            raise ValueError(f"`processes` is {self.workers}, and may be no more than `cores`.")
        try:
            self.script("tls://scheduler", "trial", [])
            self.log("0")
        except (TypeError, ZeroDivisionError, argparse.ArgumentError) as error:
            raise ValueError(error) from None

    @property
    def workers(self) -> int:
        return self.processes or self.cores

    def log(self, job: str) -> str:
        """The file that a job's errors go to: prep's choice, unless a directive makes another."""
        words = [word for line in self._directives() for word in shlex.split(line, comments=True)]
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
        parser.add_argument("-o", "--output")
        parser.add_argument("-e", "--error")
        given = parser.parse_known_args(words)[0]
        known = {"%": "%", "j": job, "J": job, "A": job, "x": self.job_name, "u": getpass.getuser()}
        return os.path.abspath(re.sub("%(.)", lambda match: known.get(match[1], match[0]), given.error or given.output))

    def _directives(self) -> list[str]:
        log = os.path.join(folder(self.log_directory).replace("%", "%%"), "slurm-%j.out")
        return [f"--output={shlex.quote(log)}", *_listed(self.job_extra_directives)]

    def script(self, scheduler: str, name: str, arguments: Sequence[str]) -> str:
        """The script of one job, whose workers have this `name` and take these further `arguments`."""
        keys = {*JobFile.__struct_fields__} - {
            "interface",
            "worker_interface",
            "log_directory",
            "shared_temp_directory",
        }
        given = {key: value for key in keys if (value := getattr(self, key)) is not None}
        for key in given.keys() & {"account", "queue", "job_name", "job_mem", "death_timeout"}:
            given[key] = shlex.quote(str(given[key]))
        if self.local_directory:
            given["local_directory"] = _word(self.local_directory)
        # Text that names no file is a command, such as "srun python".
        python = self.python or sys.executable
        given["python"] = shlex.quote(python) if os.path.isfile(python) else python
        given["job_extra_directives"] = self._directives()
        given["job_directives_skip"] = _listed(self.job_directives_skip)
        given["job_script_prologue"] = [
            f"export DASK_DISTRIBUTED__NANNY__PRE_SPAWN_ENVIRON={shlex.quote(str(WORKER_ENVIRONMENT))}",
            *(f"export DASK_DISTRIBUTED__WORKER__MEMORY__{step}=False" for step in ("TARGET", "SPILL", "PAUSE")),
            *_listed(self.job_script_prologue),
        ]
        own = ["--interface", self.worker_interface or self.interface, *arguments, *self._retirement()]
        own += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        extra = (
            word
            for item in map(str, _listed(self.worker_extra_args))
            for word in (shlex.split(item) if item.startswith(("-", "'", '"')) else [item])
        )
        given["worker_extra_args"] = [*map(shlex.quote, own), *map(_word, extra)]
        return str(_job_class()(scheduler, name, **given | {"processes": self.workers}).job_script())

    def _retirement(self) -> list[str]:
        """Has workers leave before the walltime, and not all at once."""
        margin = min((limit := seconds(self.walltime)) / 4, _MOST_MARGIN)
        return ["--lifetime", f"{limit - margin:.0f}s", "--lifetime-stagger", f"{margin / 5:.0f}s"] * bool(limit)


class SlurmFile(JobFile, frozen=True):
    gpu: Annotated[dict[str, Any] | None, Meta(description="a table of the keys that differ for jobs with a GPU")] = (
        None
    )


class GpuJobs(JobFile, frozen=True):
    jobs: Count = 1


def folder(given: str | None) -> str:
    """A folder that this machine shares with the jobs: the working one, unless another is given."""
    return os.path.abspath(os.path.expanduser(os.path.expandvars(given or ".")))


def _listed(value: Any) -> list[Any]:
    """dask-jobqueue would take each letter of a lone text for an item."""
    return [value] if isinstance(value, str) else list(value or ())


def _word(text: str) -> str:
    """One word for the shell, in which only variables, such as a node's $TMPDIR, are expanded."""
    escaped = re.sub(r'(["`\\]|\$(?![A-Za-z_]|\{\w))', r"\\\1", os.path.expanduser(text))
    return f'"{escaped}"'


@cache
def _job_class() -> Any:
    handler = signal.getsignal(signal.SIGINT)
    try:
        import cryptography  # noqa: F401
        from dask_jobqueue.slurm import SLURMJob
    except ImportError:
        raise PrepError('--slurm needs the extra `slurm`. Install it with: pip install "depth-prep[slurm]"') from None
    if signal.getsignal(signal.SIGINT) is not handler:  # the import has Ctrl-C end the program with status 0
        signal.signal(signal.SIGINT, handler)
    return SLURMJob


def read(path: Location) -> tuple[SlurmFile, GpuJobs | None]:
    """The ordinary jobs, and those with a GPU if the file has a table for them."""
    file, with_gpu = config.read(path, SlurmFile, "--slurm"), None
    if file.gpu is not None:
        if shared := sorted(file.gpu.keys() & {"interface", "shared_temp_directory"}):
            raise PrepError(f"{path}, [gpu]: `{shared[0]}` is for all jobs. Move it above the table.")
        usual = {key: getattr(file, key) for key in JobFile.__struct_fields__}
        with_gpu = config.convert(usual | {"processes": 1} | file.gpu, GpuJobs, f"{path}, [gpu]")
    if not shutil.which("sbatch"):
        raise PrepError("--slurm needs the command sbatch. Run prep on a node of the cluster.")
    return file, with_gpu
