import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import psutil

from tests import forkserver, toy

PREP = [sys.executable, "-m", "prep"]
TOY = toy.__file__


def start(*arguments, code=None, fresh=False, **options):
    """The command as a process in a group of its own, as a shell would start it. `code` runs in place of its main.

    It is forked with its libraries loaded, unless it is to be `fresh` or has options beyond `env` and `preexec_fn`.
    """
    command = [*(PREP if code is None else [sys.executable, "-c", code]), *map(str, arguments)]
    # On macOS, the system's libraries do not survive a fork.
    if not fresh and options.keys() <= {"env", "preexec_fn"} and sys.platform == "linux":
        return forkserver.Process(command, **options)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    return subprocess.Popen(command, **pipes | options)


def completed(*arguments, **options):
    """What `start` starts, once it has ended."""
    process = start(*arguments, **options)
    try:
        output, errors = process.communicate()
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


@contextlib.contextmanager
def serving(*arguments, **options):
    """The first line that a program prints. It and its children are killed afterwards."""
    process = start(*arguments, **options)
    line = process.stdout.readline().strip()
    assert line, process.communicate()
    threading.Thread(target=process.stderr.read, daemon=True).start()  # or a full pipe would stop it
    try:
        yield line
    finally:
        os.killpg(process.pid, signal.SIGKILL)


CLUSTER = """
import sys
import dask.config, distributed, psutil
from prep.cluster.local import local_cluster, with_fork_server

workers, owner, *sys.path[:] = sys.argv[1:]
# It is idle most of the time, and Dask's watch over its own event loops would take 4% of a core.
calm = {"tick.interval": "500ms", "system-monitor.interval": "10s", "system-monitor.gil.enabled": False}
dask.config.set({f"distributed.admin.{key}": value for key, value in calm.items()})
with with_fork_server(), local_cluster(int(workers)) as cluster:
    print(cluster.scheduler_address, flush=True)
    psutil.Process(int(owner)).wait()
"""


def cluster(workers):
    """The address of a local cluster in other processes. Its workers import from this one's `sys.path`."""
    return serving(workers, os.getpid(), *sys.path, code=CLUSTER)


def pooled(address, task, jobs, crew=None, progress=None):
    """The results of a task on a running cluster, and its roster. `crew(roster)` chooses the workers."""
    from prep.cluster.clients import Cluster, ClusterOptions
    from prep.cluster.pool import Pool
    from prep.cluster.progress import Progress
    from prep.cluster.tasks import Workload

    progress = progress or Progress.new(quiet=True)
    with Cluster(ClusterOptions(scheduler=address), progress, None) as used, progress.meter("test", len(jobs)) as meter:
        work = Workload("test", task, jobs, [1] * len(jobs), meter)
        return Pool(used.roster, work, lambda: crew(used.roster) if crew else used.crew(gpu=False)).run(), used.roster


def executor(options):
    """The keywords by which a test runs its tasks in its own process, unless its `options` ask for a cluster."""
    return {} if "scheduler" in options else {"workers": 0}


@contextlib.contextmanager
def not_pausing(pause):
    """For a toy store that needs the option `pause` only to equal another, this process does not sit through it."""
    with mock.patch("time.sleep", lambda seconds, sleep=time.sleep: None if seconds == pause else sleep(seconds)):
        yield


def until(condition, seconds=120, every=0.01):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(every)
    return found


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def snapshot(folder):
    """Each file's inode and bytes."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): (path.stat().st_ino, path.read_bytes()) for path in files}


def flip_bit(path, at=20):
    data = bytearray(Path(path).read_bytes())
    data[at] ^= 1
    Path(path).write_bytes(data)
