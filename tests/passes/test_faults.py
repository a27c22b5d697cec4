"""Whatever stops a run, the finished store stays whole and a rerun gives the clean result.

PREP_FAULTS sets how many moments each kind of fault is tried at.
"""

import os
import random
import resource
import shutil
import signal
import time
from pathlib import Path

import psutil
import pytest

import prep
from prep.cluster import executors, pool
from prep.manifest.record import Manifest
from tests import toy
from tests.support import TOY, alive, completed, not_pausing, start, until

MOMENTS = int(os.environ.get("PREP_FAULTS", 2))
COMMAND = ["run", TOY, "--raw", "raw", "--out", "toy.zarr"]
# For a test that times its fault, or needs tasks to overlap.
slowly = pytest.mark.parametrize("pause", [0.05], ids=["slowly"])

# The command, stopped at its Nth change to a file (or its Nth rename of a whole store) by a kill or a full disk.
SABOTAGED = """
import os, signal, sys
from prep.cli import main

fault, counted, left = sys.argv.pop(1), sys.argv.pop(1), int(sys.argv.pop(1))

def hook(event, arguments):
    global left
    creates = event == "open" and "x" in str(arguments[1])
    writes = creates or event in ("os.rename", "os.link", "os.remove", "os.mkdir")
    swaps = event == "os.rename" and os.path.isdir(arguments[0])
    if (swaps if counted == "swap" else writes and "toy." in str(arguments[:2])):
        left -= 1
        if left == 0 and fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if left <= 0 and event != "os.remove":
            raise OSError(28, "No space left on device")

sys.addaudithook(hook)
main()
"""


@pytest.fixture
def pause():
    return 0.0


@pytest.fixture
def recovers(run, raw, pause):
    """Makes a finished store whose sources have since changed. Call it after the fault."""

    def at_once(**options):
        with not_pausing(pause):
            return run(TOY, pause=pause, **options)

    old = at_once().manifest.summary
    toy.write(raw, "efg")
    (raw / "b/001.depth").write_text("99")
    clean = at_once(out="clean.zarr").manifest.summary

    def check():
        assert Manifest.load("toy.zarr").summary in (old, clean)
        assert len(list(prep.open("toy.zarr"))) in (16, 28)
        shutil.rmtree("manifests")
        assert prep.verify("toy.zarr", workers=0, quiet=True).ok
        result = at_once()
        assert result.manifest.summary == Manifest.load("manifests/toy.json").summary == clean
        assert prep.verify("toy.zarr", workers=0, quiet=True).ok
        assert {path.name for path in Path().glob("toy.*")} <= {"toy.zarr", "toy.zarr.prep-lock"}
        return result

    return check


def at_work(process):
    """Waits until a task has begun, and gives the run's processes."""
    until(lambda: process.poll() is not None or list(Path("toy.zarr.prep-build/_prep").glob("run-*/*")))
    assert process.poll() is None, process.communicate()
    return psutil.Process(process.pid).children(recursive=True)


def sabotaged(scheduler, *fault):
    return completed(*fault, *COMMAND, "--scheduler", scheduler, code=SABOTAGED)


@pytest.mark.parametrize("rename", [1, 2, 3], ids=["before", "between", "after"])
def test_a_kill_at_the_swap(recovers, scheduler, rename):
    assert sabotaged(scheduler, "kill", "swap", rename).returncode == -signal.SIGKILL
    assert os.path.exists("toy.zarr") == (rename != 2)
    assert recovers().worked == 0


@pytest.mark.parametrize("seed", range(MOMENTS))
def test_a_kill_at_any_change_to_a_file(recovers, scheduler, seed):
    assert sabotaged(scheduler, "kill", "write", random.Random(seed).randint(1, 110)).returncode == -signal.SIGKILL
    recovers()


@pytest.mark.parametrize("seed", range(MOMENTS))
def test_a_disk_that_fills_under_the_client(recovers, scheduler, seed):
    done = sabotaged(scheduler, "full", "write", random.Random(100 + seed).randint(1, 100))
    assert done.returncode == 2 and "Free some space" in done.stderr and "Traceback" not in done.stderr
    recovers()


def test_a_disk_that_takes_no_shard(recovers):
    process = start(
        *COMMAND, "--max-rejected", 1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
    )
    errors = process.communicate()[1]
    assert (
        process.returncode == 2 and "Dashboard" in errors and "File too large" in errors and "Traceback" not in errors
    )
    assert not recovers().manifest.summary.rejected


@slowly
@pytest.mark.parametrize("seed", range(MOMENTS))
def test_a_kill_of_the_whole_run(recovers, pause, seed):
    process = start(*COMMAND, "--pause", pause, "--workers", 1 + seed % 2)
    children = at_work(process)
    time.sleep(random.Random(seed).uniform(0, 0.8))
    # Half of the time the client alone, whose workers must then end by themselves.
    (os.killpg if seed % 2 else os.kill)(process.pid, signal.SIGKILL)
    process.communicate()
    until(lambda: not any(map(alive, children)))
    recovers()


@slowly
@pytest.mark.parametrize("seed", range(MOMENTS // 2))
def test_a_kill_of_a_worker(recovers, pause, seed):
    process = start(*COMMAND, "--pause", pause, "--workers", 1)
    (worker,) = (child for child in at_work(process) if child.ppid() != process.pid)  # the fork server's
    time.sleep(random.Random(seed).uniform(0, 0.5))
    worker.kill()
    errors = process.communicate()[1]
    assert process.returncode == 0 and "Traceback" not in errors
    assert recovers().worked == 0


@slowly
def test_tasks_that_run_twice(recovers, pause, run, scheduler, monkeypatch):
    def thrice(roster, work, crew):
        positions = range(len(work.jobs))
        return pool.Pool(roster, work.only([*sorted([*positions, *positions]), *positions]), crew)

    with monkeypatch.context() as patch:
        patch.setattr(executors, "Pool", thrice)
        run(TOY, pause=pause, scheduler=scheduler)
    assert recovers().worked == 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_stopping_says_how_to_resume_and_leaves_no_process(raw, stop):
    toy.write(raw, "efgh", 250)  # over four minutes of work
    process = start(*COMMAND, "--pause", 0.5, fresh=True)  # as signals must reach helpers that are started for real
    children = at_work(process)
    (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
    errors = process.communicate(timeout=30)[1]
    assert process.returncode == 128 + stop and "same command again" in errors and "Traceback" not in errors
    until(lambda: not any(map(alive, children)), 10)


def test_a_second_run_is_refused_and_a_dead_one_blocks_nobody(run, raw, scheduler):
    first = start(*COMMAND, "--pause", 1, "--scheduler", scheduler)
    at_work(first)
    with pytest.raises(prep.PrepError, match="Another prep is working"):
        run()
    first.kill()
    first.communicate()
    # Its tasks are still running on the cluster, with another option, and must not reach this store.
    assert run(far=50, overwrite=True).manifest.summary == run(far=50, out="clean.zarr").manifest.summary
    assert prep.verify("toy.zarr", workers=0, quiet=True).ok
