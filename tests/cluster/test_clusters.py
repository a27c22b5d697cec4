"""Clusters that are started apart from prep, on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path

import psutil
import pytest
from distributed import Client, Security

import prep
from prep.cluster import clients as cluster
from tests.support import TOY, not_pausing, start, until

# `dask`, in the folder that comes first.
DASK = "import os, runpy, sys; os.chdir(sys.argv.pop(1)); runpy.run_module('dask', run_name='__main__')"
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def apart(tmp_path_factory):
    """A `dask scheduler` that demands TLS: its folder, and the environment in which to reach it."""
    folder, security = tmp_path_factory.mktemp("cluster"), Security.temporary()
    (folder / "cert.pem").write_text(security.tls_ca_file)
    (folder / "key.pem").write_text(security.tls_client_key)
    settings = {"REQUIRE_ENCRYPTION": "True", "TLS__CA_FILE": folder / "cert.pem"}
    for role in ("CLIENT", "SCHEDULER", "WORKER"):
        settings |= {f"TLS__{role}__CERT": folder / "cert.pem", f"TLS__{role}__KEY": folder / "key.pem"}
    environment = os.environ | {f"DASK_DISTRIBUTED__COMM__{name}": str(value) for name, value in settings.items()}
    command = ["scheduler", *LOOPBACK, "--port", "0", "--protocol", "tls", "--scheduler-file", "scheduler.json"]
    process = start(folder, *command, code=DASK, env=environment)
    threading.Thread(target=process.stderr.read, daemon=True).start()
    try:
        until(lambda: (folder / "scheduler.json").exists() and (folder / "scheduler.json").read_text())
        yield folder, environment
    finally:
        process.kill()


@pytest.fixture
def join(apart):
    """Starts a `dask worker` in the scheduler's folder, after the code `startup`."""
    folder, environment = apart
    workers = []

    def join(startup=""):
        options = ["--scheduler-file", "scheduler.json", "--nthreads", "1", "--no-nanny", "--protocol", "tls"]
        workers.append(start(folder, "worker", *LOOPBACK, *options, code=f"{startup}\n{DASK}", env=environment))
        assert any("Registered to" in line for line in workers[-1].stderr)
        return workers[-1]

    yield join
    for worker in workers:
        worker.kill()
        worker.communicate()


def on(apart, *arguments):
    folder, environment = apart
    return start(*arguments, "--scheduler", folder / "scheduler.json", env=environment)


def test_a_users_recipe_on_workers_that_join_and_leave(apart, join, run, raw):
    shutil.copy(TOY, "mine.py")
    process = on(apart, "run", "mine.py", "--raw", "raw", "--out", "far.zarr", "--pause", 0.1)
    assert any("Waiting for a worker" in line for line in process.stderr)
    first = join()
    until(lambda: list(Path("far.zarr.prep-build/_prep").glob("shard-*.parquet")))
    first.kill()
    join()
    errors = process.communicate()[1]
    assert process.returncode == 0, errors
    with not_pausing(0.1):
        assert prep.Manifest.load("manifests/far.json").summary == run(pause=0.1).manifest.summary


@pytest.mark.parametrize(
    ("startup", "message"),
    [
        ("import prep; prep.__version__ = '0.0.1'", "prep is 0.0.1"),
        ("import sys; sys.modules['prep'] = None", "prep is missing"),
        ("import os; access = os.access; os.access = lambda p, *a: '/raw/' not in p and access(p, *a)", "cannot see"),
    ],
    ids=["version", "no prep", "no data"],
)
def test_an_unfit_worker_fails_the_run_at_the_start(apart, join, raw, startup, message):
    join(startup)
    process = on(apart, "run", TOY, "--raw", "raw", "--out", "toy.zarr")
    errors = process.communicate()[1]
    assert process.returncode == 2 and message in errors and "Traceback" not in errors
    assert not list(Path().glob("toy.zarr.prep-build/rgb/*"))


def test_a_scheduler_that_is_not_there(run, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(prep.PrepError, match="Cannot connect"):
            run(scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    with pytest.raises(prep.PrepError, match="neither a scheduler file"):
        run(scheduler="scheduler.jsno")


def listening(process):
    family = [process, *process.children(recursive=True)]
    return {c.laddr.ip for each in family for c in each.net_connections() if c.status == psutil.CONN_LISTEN}


def test_a_taken_dashboard_port_is_no_error_and_all_stays_on_loopback(raw):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        process = start("run", TOY, "--raw", "raw", "--pause", 30, "--dashboard", f":{port}")
        link = process.stderr.readline().removeprefix("Dashboard: ").strip()
        assert link.startswith("http://127.0.0.1:") and f":{port}/" not in link
        assert listening(psutil.Process(process.pid)) == {"127.0.0.1"}
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link) as page:
            assert b"bokeh" in page.read()
        process.terminate()
        errors = process.communicate()[1]
        assert process.returncode == 143 and "Traceback" not in errors
        process = start("run", TOY, "--raw", "raw", "--dashboard", f":{port}")
        process.communicate()
    assert process.returncode == 0


def test_tasks_are_named_and_their_time_is_split(run, scheduler):
    def metrics(dask_scheduler):
        return {key[-2] for key in dask_scheduler.cumulative_worker_metrics if "toy-convert" in key}

    run(scheduler=scheduler)
    with Client(scheduler, set_as_default=False) as client:
        until(lambda: client.run_on_scheduler(metrics) >= {"read", "convert", "write"}, 20)


def test_a_script_without_a_main_guard(raw, monkeypatch):
    """It has the default number of workers."""
    monkeypatch.delenv("MALLOC_TOP_PAD_", raising=False)
    lines = ["import os, prep, sys", f"print(prep.run({TOY!r}, raw='raw'))"]
    lines += ["assert 'torch' not in sys.modules", "assert os.environ.get('MALLOC_TOP_PAD_') is None"]
    Path("script.py").write_text("\n".join(lines))
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.count("16 samples (") == 1, done.stderr
