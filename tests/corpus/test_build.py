"""`prep build`, on toy stores."""

import json
import shutil
import signal
from pathlib import Path

import pytest

import prep
from tests import toy
from tests.support import snapshot, start, until

NOISE = """
import os
from dataclasses import dataclass
import prep

@dataclass(frozen=True)
class Noise(prep.Pass):
    writes = (prep.fields.TIME.but(name="noise"),)
    level: float = 1.0

    def apply(self, samples):
        return [self.level * float(os.environ.get("PROCESSOR", 1))] * len(samples)
"""


def states(report):
    return [each.state for each in report.stores.values()]


def test_a_build_gives_what_the_commands_give_and_a_second_does_nothing(corpus, scheduler):
    report = corpus(scheduler=scheduler)
    assert report.ok and states(report) == ["built", "built"] and "Splits: no leak" in str(report)
    alone = prep.run("toy.py", "raw/two", "alone.zarr", far=500, workers=0, quiet=True)
    assert prep.Manifest.load("manifests/two.json") == alone.manifest
    before = snapshot("data")
    assert states(corpus(scheduler="tcp://127.0.0.1:1")) == ["done", "done"]  # which needs no cluster
    assert snapshot("data") == before


def test_paths_start_at_the_files_folder(corpus, monkeypatch):
    corpus(dry_run=True)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert list(prep.build("two", file="../prep.toml", workers=0, quiet=True).stores) == ["two"]
    assert Path("../manifests/two.json").exists() and not list(Path().iterdir())
    with pytest.raises(prep.PrepError, match="Did you mean two"):
        prep.build("twoo", file="../prep.toml")


@pytest.mark.parametrize(("order", "status", "said"), [("bug", 2, "KeyError"), ("junk", 1, "over --max-rejected")])
def test_one_stores_failure_does_not_stop_the_others(corpus, cli, scheduler, order, status, said):
    corpus(dry_run=True)
    Path("raw/one/a/000.depth").write_text(order)
    done = cli("build", "--scheduler", scheduler, "--json")
    one, two = json.loads(done.stdout)["stores"].values()
    assert done.returncode == status and one["state"] == "failed" and said in one["remarks"]
    assert two["state"] == "built" and len(prep.open("data/stores/two.zarr")) == 8


def test_a_leak_between_stores_is_a_finding(corpus):
    shutil.copytree("raw/one/a", "raw/two/a")
    Path("splits.txt").write_text(f"a {'train' if toy.split_by_scene('a') != 'train' else 'test'}")
    corpus('splits = "splits.txt"', "two")
    report = corpus('splits = "splits.txt"', "one")
    assert report.status == 1 and "one: a/000" in str(report) and "two: a/000" in str(report)


def test_a_dry_run_says_what_is_missing_stale_or_done_and_writes_nothing(corpus):
    planned = corpus(dry_run=True)
    assert states(planned) == ["missing", "missing"] and not Path("data").exists()
    real = corpus()
    assert planned.stores["one"].worked == 16 and 0 < planned.stores["one"].bytes < real.stores["one"].bytes
    Path("raw/one/a/000.depth").write_text("77")
    before = snapshot(".")
    planned = corpus(dry_run=True)
    assert states(planned) == ["stale", "done"] and planned.stores["one"].worked == 4
    assert "Converting would write about" in str(planned) and snapshot(".") == before
    assert corpus().stores["one"].worked == 4
    assert "change --far" in corpus("far = 9", dry_run=True).stores["one"].remarks
    Path("bad.txt").write_text("a/000")
    Path("noise.py").write_text(NOISE)
    assert states(corpus('exclude = "bad.txt"', dry_run=True)) == ["stale", "done"]
    assert "noise for 16 samples" in str(corpus('derive = "noise.py"', dry_run=True))
    assert states(corpus('raw = "nowhere"', dry_run=True)) == ["no download", "done"]


def test_a_manifest_that_would_be_rewritten_and_a_repair_are_not_passed_over(corpus):
    corpus()
    ours, path = snapshot("manifests"), Path("raw/one/a/000.depth")
    path.write_text("77")
    corpus()
    for name, (_, data) in ours.items():  # as after a pull
        Path("manifests", name).write_bytes(data)
    Path("data/stores/two.zarr/depth/zarr.json").unlink()
    assert states(planned := corpus(dry_run=True)) == ["stale", "stale"] and "a/000" in planned.stores["one"].remarks
    assert states(report := corpus()) == ["updated", "updated"] and "one.json has changed" in str(report)
    assert states(corpus(dry_run=True)) == ["done", "done"]


def test_the_list_of_exclusions_is_the_whole_list(corpus):
    keys, listed = 'exclude = "bad.txt"', Path("bad.txt")
    listed.write_text("a\nb/001")
    assert corpus(keys).stores["one"].samples == 11
    listed.write_text("a\nb/01")
    assert "'b/01'" in corpus(keys).stores["one"].remarks
    listed.write_text("a")
    assert "take back 1 excluded name(s)" in corpus(keys).stores["one"].remarks
    assert corpus(keys, overwrite=True).stores["one"].samples == 12


@pytest.fixture
def clone(corpus):
    """As `corpus`, with the manifests of a first build, and not its stores."""
    Path("noise.py").write_text(NOISE)
    Path("bad.txt").write_text("b/001")
    assert corpus('derive = "noise.py"\nexclude = "bad.txt"').ok
    shutil.rmtree("data")
    committed = snapshot("manifests")
    yield lambda one='derive = "noise.py"', **options: corpus(one, locked=True, **options)
    assert snapshot("manifests") == committed


def test_locked_reproduces_and_then_names_the_changed_sample(clone):
    assert clone().ok and prep.verify("data/stores/one.zarr", workers=0, quiet=True).ok
    Path("raw/one/c/002.depth").write_text("77")
    before, report = snapshot("data/stores/one.zarr"), clone()
    assert report.status == 1 and states(report) == ["differs", "done"]
    assert "Changed 1: depth, because of source bytes: c/002" in str(report)
    assert snapshot("data/stores/one.zarr") == before


@pytest.mark.parametrize(
    ("one", "said"),
    [
        ('derive = "noise.py"\nfar = 9', "--far: 1000 -> 9"),
        ('derive = [{file = "noise.py", level = 2}]', "level: 1 -> 2"),
        ("", "samples with noise: 15 -> 0"),
        ('derive = "noise.py"\nexclude = "other.txt"', "Removed 1: a/000"),
    ],
)
def test_locked_finds_a_file_that_no_longer_fits(clone, one, said):
    Path("other.txt").write_text("a/000\nb/001")
    report = clone(one)
    assert report.status == 1 and said in report.stores["one"].remarks


def test_locked_names_a_sample_whose_files_are_gone_or_damaged(clone):
    assert [clone(dry_run=True).status, clone().status, clone(dry_run=True).status] == [1, 0, 0]
    Path("raw/one/a/001.depth").write_text("junk")
    report = clone('derive = "noise.py"\nmax_rejected = 0.5')
    assert report.status == 1 and "Removed 1: a/001" in str(report)
    Path("raw/one/a/001.depth").unlink()
    assert (report := clone()).status == 1 and "not all there: a/001" in str(report)


def test_locked_allows_for_the_processor_and_says_so(clone, monkeypatch):
    monkeypatch.setenv("PROCESSOR", "1.0001")
    report = clone()
    assert report.ok and "depend on the processor: noise" in str(report)


def test_locked_needs_a_manifest(corpus):
    report = corpus(locked=True)
    assert report.status == 2 and "without --locked" in str(report) and not Path("manifests").exists()


def test_ctrl_c_stops_every_store_and_the_same_command_resumes(corpus, scheduler):
    corpus("pause = 0.3", dry_run=True)
    process = start("build", "--scheduler", scheduler)
    until(lambda: list(Path("data/stores/one.zarr.prep-build/_prep").glob("shard-*.parquet")))
    process.send_signal(signal.SIGINT)
    errors = process.communicate(timeout=30)[1]
    assert process.returncode == 130 and "Traceback" not in errors and not Path("data/stores/one.zarr").exists()
    report = corpus("pause = 0.3", scheduler=scheduler)
    assert report.ok and report.stores["one"].worked < 16
