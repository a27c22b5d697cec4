"""A built-in recipe begins in forks. Each run is a fresh program, as pytest has threads and so would not fork."""

import contextlib
import os
import signal
import sys
import zlib
from pathlib import Path

import psutil
import pytest

import prep
from prep.manifest.record import Manifest
from tests.support import alive, completed, start, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

STORE, STAGING = "sintel.zarr", Path("sintel.zarr.prep-build")
PROGRAM = "import sys, prep; prep.run('sintel', sys.argv[1], 'sintel.zarr', workers=int(sys.argv[2]))"
THREADS = {
    "none": "",
    "python": "import threading, time; threading.Thread(target=time.sleep, args=[999], daemon=True).start()\n",
    "unknown to threading": "import _thread, time; _thread.start_new_thread(time.sleep, (999,))\n",
}
JOBS = """
import os
from prep.cluster.headstart import HeadStart
from prep.cluster.progress import Meter, Progress
from prep.cluster.tasks import Workload

meter = Meter(Progress.new(quiet=True), "jobs", 6)
work = Workload("jobs", lambda job, report: os.mkdir(job), ["job-a", "job-b", "job-c"], [1, 2, 3], meter)
with HeadStart(work, 3) as forks:
    forks.begin()
    forks.run_while_short()
    print(forks.left())
"""


@pytest.fixture(scope="module")
def raw(demo_raw):
    """Twelve samples, which make four shards."""
    return demo_raw("sintel", scenes=4, frames=3, size=(32, 48))


@pytest.fixture(scope="module")
def clean(raw, build):
    """The store that `--workers 0` gives."""
    return build("sintel", raw)


@pytest.fixture(scope="module")
def keys(raw):
    """What the log calls each sample, in the order of their ids."""
    keys = [str(zlib.crc32(path.read_bytes())) for path in sorted(raw.rglob("*.dpt"), key=lambda path: path.parts[-2:])]
    assert len(set(keys)) == 12
    return keys


def watched(**orders):
    """The options that start a program under watched/sitecustomize.py."""
    places = [str(Path(__file__).with_name("watched")), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables = {f"WATCHED_{name.upper()}": str(value) for name, value in (orders | {"folder": Path.cwd()}).items()}
    return {"fresh": True, "env": os.environ | variables | {"PYTHONPATH": os.pathsep.join(places)}}


def command(raw, *options):
    return ["run", "sintel", "--raw", raw, "--out", STORE, *options]


def decoded():
    """The key and the kind of process, for each time that a sample was decoded."""
    log = Path("decoded")
    return sorted(tuple(line.split()) for line in log.read_text().splitlines()) if log.exists() else []


def receipts():
    return {path.stem for path in STAGING.glob("_prep/shard-*.parquet")}


def assert_equals(clean):
    assert Manifest.load(STORE).summary.digest == Manifest.load(clean.location).summary.digest
    assert not any(prep.verify(STORE, workers=0, quiet=True).damage.values())


@pytest.mark.parametrize("by", ["command", "prep.run"])
def test_a_short_run_needs_no_cluster(raw, keys, clean, by):
    if by == "command":
        done = completed(*command(raw), **watched(patient=True))
    else:  # with a fork for each shard, no job waits
        done = completed(raw, 4, code=PROGRAM, **watched())
    assert done.returncode == 0 and "Dashboard" not in done.stderr, done.stderr
    assert not Path("distributed").exists()
    assert decoded() == sorted((key, "fork") for key in keys)
    assert_equals(clean)


def test_a_sample_that_kills_its_fork_is_rejected_and_the_others_are_written(raw, keys, clean):
    done = completed(*command(raw, "--workers", 1, "--max-rejected", 1), **watched(patient=True, crash=keys[4]))
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert (keys[4], "fork") in decoded()
    rows = Manifest.load(STORE).table.to_pylist()
    assert {row["id"]: row["reason"] for row in rows if row["status"] != "ok"} == {clean.ids[4]: "crashes its worker"}
    written, others = prep.open(STORE), [sample for sample in clean if sample["id"] != clean.ids[4]]
    for ours, theirs in zip(written, others, strict=True):
        assert all(ours[name].tobytes() == theirs[name].tobytes() for name in ("rgb", "depth"))


def test_a_long_run_is_handed_to_a_cluster_and_converts_each_sample_once(raw, keys, clean):
    done = completed(*command(raw, "--workers", 1), **watched(hold=keys[4]))
    assert done.returncode == 0 and "Dashboard" in done.stderr and "Traceback" not in done.stderr, done.stderr
    assert Path("distributed").exists()
    assert [key for key, _ in decoded()] == sorted(keys)
    assert {(keys[0], "fork"), (keys[-1], "worker")} <= set(decoded())
    assert_equals(clean)


def test_asking_for_the_dashboard_starts_a_cluster_at_once(raw, keys):
    done = completed(*command(raw, "--workers", 1, "--dashboard", "127.0.0.1:0"), **watched(patient=True))
    assert done.returncode == 0 and "Dashboard" in done.stderr, done.stderr
    assert decoded() == sorted((key, "worker") for key in keys)


def test_a_program_with_another_thread_uses_a_cluster(raw, keys, clean):
    done = completed(raw, 1, code=THREADS["python"] + PROGRAM, **watched(patient=True))
    assert done.returncode == 0 and "Dashboard" in done.stderr, done.stderr
    assert decoded() == sorted((key, "worker") for key in keys)
    assert_equals(clean)


@pytest.mark.parametrize("thread", THREADS)
def test_forks_take_jobs_only_from_a_program_with_one_thread(thread):
    done = completed(code=THREADS[thread] + JOBS, **watched(patient=True))
    expected = ("[]", 3) if thread == "none" else ("[0, 1, 2]", 0)
    assert (done.stdout.strip(), len(list(Path().glob("job-*")))) == expected, done.stderr


@pytest.mark.parametrize(
    ("send", "stop"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGINT), (os.kill, signal.SIGTERM), (os.kill, signal.SIGKILL)],
    ids=["Ctrl-C", "SIGINT", "SIGTERM", "SIGKILL"],
)
def test_no_fork_outlives_its_client_and_a_rerun_finishes(raw, keys, clean, send, stop):
    process = start(*command(raw, "--workers", 2), **watched(patient=True, hold=f"{keys[7]} {keys[10]}"))
    try:
        held = {(keys[7], "fork"), (keys[10], "fork")}
        until(lambda: process.poll() is not None or (held <= set(decoded()) and len(receipts()) == 2))
        assert process.poll() is None, process.communicate()
        forks = psutil.Process(process.pid).children(recursive=True)
        assert len(forks) == 2
        send(process.pid, stop)
        errors = process.communicate(timeout=60)[1]
        until(lambda: not any(map(alive, forks)), 60)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    if stop != signal.SIGKILL:
        assert process.returncode == 128 + stop and "same command again" in errors, errors
    assert "Traceback" not in errors and "Dashboard" not in errors
    assert prep.run("sintel", raw, STORE, workers=0, quiet=True).worked == 6
    assert_equals(clean)


@pytest.mark.parametrize("workers", [0, 1], ids=["in the client", "in a fork and then a worker"])
def test_a_shard_that_cannot_be_finished_leaves_no_receipt(raw, clean, workers):
    """A shard's files are put in their places by the part of its task that is deferred."""
    done = completed(*command(raw, "--workers", workers), **watched(patient=True, full="/depth/c.3."))
    assert done.returncode == 2 and "Free some space" in done.stderr and "Traceback" not in done.stderr, done.stderr
    assert receipts() == {"shard-0", "shard-1", "shard-2"}
    assert not Path(STORE).exists() and not list(STAGING.rglob("*.partial"))
    assert prep.run("sintel", raw, STORE, workers=0, quiet=True).worked == 3
    assert_equals(clean)
