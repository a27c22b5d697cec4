import itertools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import prep
from prep.cli import main
from tests import toy

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Default paths are relative, so each test works in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PREP_DATA", raising=False)


def pytest_configure():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with Ctrl-C ignored
    if os.environ.get("PREP_SAMPLES"):
        os.environ["PREP_SAMPLES"] = os.path.abspath(os.environ["PREP_SAMPLES"])


@pytest.fixture(scope="session")
def samples():
    if not os.environ.get("PREP_SAMPLES"):
        pytest.skip("PREP_SAMPLES does not name a folder of real sample files")
    return Path(os.environ["PREP_SAMPLES"])


@pytest.fixture(scope="session")
def scheduler():
    """The address of one cluster for all tests, which saves starting one for each."""
    from prep.cluster.clients import local_cluster

    with local_cluster(workers=2) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(scope="session")
def build(scheduler, tmp_path_factory):
    """`build(recipe, raw, **options)` runs a recipe, into a new store unless `out` is given, and opens the store."""
    folder, numbers = tmp_path_factory.mktemp("stores"), itertools.count()

    def run(recipe, raw, out=None, **options):
        out = out or folder / f"{next(numbers)}.zarr"
        options = {"manifest": f"{out}.json", "scratch": folder / "cache", "scheduler": scheduler} | options
        prep.run(recipe, raw=raw, out=out, quiet=True, **options)
        return prep.open(out)

    return run


@pytest.fixture
def raw(tmp_path):
    """Sixteen toy samples, which make four shards."""
    return toy.write(tmp_path / "raw")


@pytest.fixture
def run(raw, scheduler):
    """Runs the toy recipe from `raw` into toy.zarr."""

    def run(recipe=toy.Toy, **options):
        return prep.run(recipe, **{"raw": raw, "out": "toy.zarr", "scheduler": scheduler, "quiet": True} | options)

    return run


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
