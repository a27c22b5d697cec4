"""No silent wait: frozen workers, locks without `flock`, and tasks that wake up late."""

import errno
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import prep
from prep import locking
from prep.cluster import roster, tasks
from prep.cluster.progress import Progress
from prep.store.fence import Fenced
from prep.store.folder import Folder, LocalFolder
from tests import toy
from tests.support import cluster, completed, pooled

IMPATIENT = """
from prep.cli import main
from prep.cluster import progress, tasks

tasks.SILENT_SECONDS, progress._LOG_SECONDS = 3, 0.2
main()
"""
FREEZING = """
import os, signal
from dataclasses import dataclass
from tests import toy

@dataclass(frozen=True)
class Freezing(toy.Toy):
    name = "toy"

    def convert(self, files):
        if files.id == "a/001" and not os.path.exists("frozen"):
            open("frozen", "w").write(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGSTOP)
        return super().convert(files)
"""


def test_a_frozen_workers_shard_goes_to_another(run, raw):
    Path("freezing.py").write_text(FREEZING)
    environment = os.environ | {"PYTHONPATH": str(Path(toy.__file__).parents[1])}
    done = completed(
        "run", "freezing.py", "--raw", raw, "--out", "a.zarr", "--workers", 2, code=IMPATIENT, env=environment
    )
    assert done.returncode == 0 and "so its work goes to another" in done.stderr, done.stderr
    assert any("of 16 samples" in line and "is silent for" in line for line in done.stderr.splitlines())
    assert prep.Manifest.load("a.zarr").summary.digest == run().manifest.summary.digest
    assert not Path(f"/proc/{Path('frozen').read_text()}").exists()


def test_a_task_that_hangs_goes_to_another_worker_and_blocks_no_later_run(tmp_path, monkeypatch, capsys):
    def hanging(job, report):
        if job == 0 and not (tmp_path / "begun").exists():
            (tmp_path / "begun").touch()
            time.sleep(999)
        time.sleep(0.02)
        return job

    monkeypatch.setattr(tasks, "SILENT_SECONDS", 2)
    with cluster(workers=2) as address:
        assert pooled(address, hanging, range(6), progress=Progress.new())[0] == list(range(6))
        assert "is stuck, so its work goes to another" in capsys.readouterr().err
        # To Dask and to this new client, both workers look free.
        assert pooled(address, hanging, range(2))[0] == [0, 1]


def test_a_job_that_always_hangs_ends_its_run_and_frees_the_workers(monkeypatch):
    monkeypatch.setattr(tasks, "SILENT_SECONDS", 1.5)
    monkeypatch.setattr(roster, "_PATIENCE", 1)
    with cluster(workers=2) as address, pytest.raises(prep.PrepError, match="has hung on 3 workers"):
        pooled(address, lambda job, report: time.sleep(0.01 if job else 999), [1, 1, 1, 0])


FROZEN_FORK = """
import os, signal
from prep.cluster import tasks
from prep.cluster.headstart import HeadStart
from prep.cluster.progress import Meter, Progress

tasks.SILENT_SECONDS = 0.5
task = lambda job, report: os.kill(os.getpid(), signal.SIGSTOP) if job == "b" else None
with HeadStart(tasks.Workload("jobs", task, "ab", [1, 1], Meter(Progress.new(), "jobs", 2)), 2) as forks:
    forks.begin()
    forks.run_while_short()
    print(forks.left())
"""


def test_a_frozen_fork_leaves_its_job_to_the_cluster():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", FROZEN_FORK], capture_output=True, text=True, env=environment, timeout=60
    )
    assert "1]" in done.stdout and "a worker is silent" in done.stderr


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK], ids=errno.errorcode.get)
def no_flock(request, monkeypatch):
    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)


def test_without_flock_a_live_runs_lock_holds_and_is_named(no_flock, run, raw):
    with locking.exclusive(os.path.abspath("toy.zarr.prep-lock")):  # noqa: SIM117
        with pytest.raises(prep.PrepError, match=r"Another prep.* delete .*toy.zarr.prep-lock-holder"):
            run()
    assert run(raw=shutil.make_archive("download", "gztar", raw)).worked == 16
    assert not list(Path("data/cache").iterdir())


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_without_flock_a_dead_runs_lock_is_recognised(no_flock, run):
    if not (child := os.fork()):
        try:
            with locking.exclusive(os.path.abspath("toy.zarr.prep-lock")):
                os.kill(os.getpid(), signal.SIGKILL)
        finally:
            os._exit(1)
    os.waitpid(child, 0)
    assert Path("toy.zarr.prep-lock-holder").exists() and run().worked == 16


@pytest.fixture
def fenced(tmp_path):
    (folder := Fenced(Folder.at(tmp_path))).begin()
    return folder


def test_an_old_task_publishes_nothing_whatever_nfs_has_cached(fenced, monkeypatch):
    begun, idle = fenced.attempt(0, "receipt-0"), fenced.attempt(1, "receipt-1")
    monkeypatch.setattr(LocalFolder, "status", lambda self, name: os.stat("gone") if "receipt" in name else (0, 0))
    with pytest.raises(FileNotFoundError), begun.create("shard-0") as append:
        append(b"old")
        Fenced(Folder.at(fenced.location)).begin()
        begun.check()  # which passes, from the cache
    for late in (lambda: idle.write("shard-1", b"old"), lambda: fenced.attempt(2, "receipt-2")):
        with pytest.raises(FileNotFoundError):
            late()
    assert not list(Path().glob("shard-*"))


def test_all_files_of_a_shard_come_from_the_attempt_that_finishes_first(fenced, monkeypatch):
    slow, fast = fenced.attempt(0, "_prep/receipt"), fenced.attempt(0, "_prep/receipt")
    assert slow.is_first and not fast.is_first
    with pytest.raises(OSError, match="Another worker"), slow.create("shard") as append:
        append(b"slow")
        fast.write("shard", b"fast")
    late = fenced.attempt(0, "_prep/receipt")
    fast.write("_prep/receipt", b"")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="Another worker"):
        patch.setattr(LocalFolder, "status", lambda self, name: os.stat("gone") if "receipt" in name else (0, 0))
        late.write("shard", b"late")
    assert Path("shard").read_bytes() == b"fast" and fenced.attempt(0, "_prep/receipt") is None
