import contextlib
import functools
import gc
import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

import prep
from benchmarks.planted.captures import CAPTURES, Capture
from benchmarks.planted.stores import stored
from prep import demo
from prep.cli import main
from prep.cluster import gpus
from tests import toy
from tests.support import cluster, completed, executor

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# A worker takes one file at a time, or all that one line here names. The slowest go first, so that workers end
# together. The tests of a line share a network or stores, and the demo comes early because others reuse its data.
SLOWEST = (
    ("tests/masks/", "tests/test_docs.py::test_the_example_pass"),
    ("tests/test_docs.py", "tests/test_tutorials.py"),
    ("tests/checking/test_findings.py",),
    ("tests/checking/",),
    ("tests/viewing/", "tests/report/"),
    ("tests/passes/test_s3.py",),
    ("tests/training/",),
    ("tests/corpus/test_demo.py",),
    ("tests/cluster/test_slurm.py",),
    ("tests/cluster/",),
    ("tests/passes/test_faults.py",),
    ("tests/recipes/test_contract.py",),
    ("tests/demo/",),
    ("tests/passes/test_head_start.py",),
    ("tests/test_bad_input.py",),
    ("tests/passes/test_lost_work.py",),
    ("tests/passes/test_wrong_data.py",),
    ("tests/passes/test_samples.py",),
    ("tests/examples/",),
    ("tests/source/",),
    ("tests/passes/test_derive.py",),
    ("tests/released/",),
    ("tests/recipes/test_megadepth.py",),
    ("tests/store/",),
)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Default paths are relative, so each test works in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PREP_DATA", raising=False)


@pytest.fixture(autouse=True)
def usual_ctrl_c():
    """A background job starts with Ctrl-C ignored, and importing dask-jobqueue makes it exit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def roomy_memory_folder():
    """Where an fsync waits for no disk. A container's is often tiny, or forbids the programs that tests write."""
    with contextlib.suppress(OSError):
        found = os.statvfs("/dev/shm")
        if found.f_bavail * found.f_frsize > 4 << 30 and not found.f_flag & (os.ST_NOEXEC | os.ST_RDONLY):
            return "/dev/shm"


def pytest_configure():
    if "TMPDIR" not in os.environ and (folder := roomy_memory_folder()):
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", folder)
    if os.environ.get("PREP_SAMPLES"):
        os.environ["PREP_SAMPLES"] = os.path.abspath(os.environ["PREP_SAMPLES"])


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The imports make a million objects that stay. Each full pass of the garbage collector would visit them all."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    def rank(item):
        return next((n for n, start in enumerate(SLOWEST) if item.nodeid.startswith(start)), len(SLOWEST))

    if "PYTEST_XDIST_WORKER" in os.environ:
        items.sort(key=rank)
        for item in items:
            item.add_marker(pytest.mark.xdist_group((*SLOWEST, item.nodeid.split("::"))[rank(item)][0]))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (problem := gpus.problem()):
        pytest.skip(problem)


@pytest.fixture(scope="session")
def samples():
    if not os.environ.get("PREP_SAMPLES"):
        pytest.skip("PREP_SAMPLES does not name a folder of real sample files")
    return Path(os.environ["PREP_SAMPLES"])


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        yield browser


@pytest.fixture(scope="session")
def scheduler():
    """The address of one cluster for all tests, which saves starting one for each."""
    with cluster(workers=2) as address:
        yield address


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """`build(recipe, raw, **options)` runs a recipe, into a new store unless `out` is given, and opens the store."""
    folder, numbers = tmp_path_factory.mktemp("stores"), itertools.count()

    def run(recipe, raw, out=None, **options):
        out = out or folder / f"{next(numbers)}.zarr"
        options = {"manifest": f"{out}.json", "scratch": folder / "cache"} | executor(options) | options
        prep.run(recipe, raw=raw, out=out, quiet=True, **options)
        return prep.open(out)

    return run


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder that all workers of this run share."""
    base = tmp_path_factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared"


def made_once(folder, make):
    """`folder`, after `make(folder)` has succeeded in this or another process."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (done := Path(f"{folder}.done")).exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            done.touch()
    return folder


@pytest.fixture(scope="session")
def demo_folder(shared):
    """What `prep demo` leaves, when it is started as a user starts it. Each further worker would import torch again."""

    def make(folder):
        done = completed("demo", folder, "--workers", 1, cwd=folder, fresh=True)
        assert done.returncode == 0, done.stderr

    return made_once(shared / "demo", make)


@pytest.fixture(scope="session")
def demo_raw(shared):
    """`demo_raw(name, **arguments)` is a generated dataset, only to be read. It is `prep demo`'s, if that has run."""

    def folder(name, **arguments):
        if not arguments and (shared / "demo.done").exists():
            return shared / "demo/raw" / name
        key = "-".join([name, *re.findall(r"\w+", str(sorted(arguments.items())))])
        return made_once(shared / "raw" / key, lambda folder: demo.generate(name, folder, **arguments))

    return folder


@pytest.fixture(scope="session")
def demo_store(shared, demo_raw, build):
    """`demo_store(name)` is the raw folder and the store of a generated dataset, without masks and only to be read."""

    def opened(name):
        def make(folder):
            (folder / "raw").symlink_to(demo_raw(name))
            build(name, (folder / "raw").resolve(), folder / "store.zarr")

        folder = made_once(shared / "stores" / name, make)
        return (folder / "raw").resolve(), prep.open(folder / "store.zarr")

    return opened


@pytest.fixture(scope="session")
def real_store(shared, samples, build):
    """`real_store(name, **options)` is the store of a dataset's real samples, only to be read."""

    def opened(name, **options):
        stem = "-".join([name, *(f"{option}{value}" for option, value in options.items())])
        raw = samples / {"tum": "tum/rgbd_dataset_freiburg1_rpy"}.get(name, name)
        folder = made_once(shared / "real" / stem, lambda made: build(name, raw, made / f"{stem}.zarr", **options))
        return prep.open(folder / f"{stem}.zarr")

    return opened


@pytest.fixture(scope="session")
def capture(samples):
    """`capture(name)` is a real sample set, read rightly."""
    return functools.cache(lambda name: CAPTURES[name](samples))


@pytest.fixture
def store_of_capture(tmp_path):
    """The place of a new store of some of a capture's samples."""
    numbers = itertools.count()
    return lambda frames: stored(Capture(frames, camera_model="opencv"), tmp_path / str(next(numbers))).store


@pytest.fixture
def raw(tmp_path):
    """Sixteen toy samples, which make four shards."""
    return toy.write(tmp_path / "raw")


@pytest.fixture
def run(raw):
    """Runs the toy recipe from `raw` into toy.zarr."""

    def run(recipe=toy.Toy, **options):
        return prep.run(recipe, **{"raw": raw, "out": "toy.zarr", "quiet": True} | executor(options) | options)

    return run


@pytest.fixture
def interrupt(run, raw, tmp_path):
    """Makes a run stop after three of its four shards. The cause is gone afterwards."""

    def interrupt(**options):
        (tmp_path / "mended").unlink(missing_ok=True)
        with pytest.raises(prep.PrepError, match="Input/output"):
            run(**options)
        (tmp_path / "mended").touch()
        assert list(Path("toy.zarr.prep-build/_prep").glob("shard-*.parquet"))

    (raw / "d/003.depth").write_text(f"unreadable-until {tmp_path}/mended")
    (tmp_path / "mended").touch()
    return interrupt


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process, and gives its exit status, output and errors."""

    def cli(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["prep", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(arguments, stop.value.code or 0, *capsys.readouterr())

    return cli
