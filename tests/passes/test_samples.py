"""What becomes of samples that go wrong, of splits, and of a dry run."""

import json
import sys
from functools import partial
from pathlib import Path

import pytest

import prep
from prep.recipe import split_by_scene
from tests import toy


def test_a_sample_that_crashes_its_worker_is_rejected_alone(run, raw):
    (raw / "b/002.depth").write_text("crash")
    summary = run(max_rejected=0.1, scheduler=None, workers=1).manifest.summary
    assert [entry.id for entry in summary.rejected["crashes its worker"].first] == ["b/002"]
    assert summary.samples == 15 and "b/001" in prep.open("toy.zarr")


def test_a_sample_that_takes_all_memory_is_rejected_alone(run, raw, scheduler):
    (raw / "b/002.depth").write_text("greedy")
    summary = run(scheduler=scheduler, max_rejected=0.1).manifest.summary
    assert [entry.id for entry in summary.rejected["needs more memory than its worker has"].first] == ["b/002"]
    assert summary.samples == 15


@pytest.fixture(params=["in this process", "on a cluster"])
def run_on_each(request, run):
    cluster = {"scheduler": request.getfixturevalue("scheduler")} if request.param == "on a cluster" else {}
    return partial(run, **cluster)


def test_a_passing_read_error_is_tried_again(run_on_each, raw, tmp_path):
    run = run_on_each
    (raw / "b/002.depth").write_text(f"unreadable-once {tmp_path}/seen")
    assert run().manifest.summary.samples == 16
    assert (tmp_path / "seen").exists()


def test_a_lasting_read_error_stops_the_run_and_rejects_nothing(run_on_each, raw, tmp_path):
    run = run_on_each
    (raw / "b/002.depth").write_text(f"unreadable-until {tmp_path}/mended")
    with pytest.raises(prep.PrepError, match="Input/output error") as failure:
        run(max_rejected=1)
    assert failure.value.exit_code == 2
    (tmp_path / "mended").touch()
    result = run()
    assert result.manifest.summary.samples == 16 and result.worked < 16


@pytest.mark.parametrize(
    ("line", "error"),
    [('return {}["oops"]', "KeyError"), ("return np.stack([np.ones(1), np.ones(2)])", "ValueError")],
    ids=["in the recipe", "in NumPy"],
)
def test_a_bug_in_a_recipe_names_its_line_and_sample(run_on_each, raw, line, error):
    text = Path(toy.__file__).read_text().replace('return {}["oops"]', line)
    Path("mine.py").write_text(text)
    (raw / "b/002.depth").write_text("bug")
    number = 1 + text[: text.index(line)].count("\n")
    with pytest.raises(prep.PrepError, match=rf"failed on b/002, at line {number} of \S*mine.py, with {error}.*b/002"):
        run_on_each("mine.py", max_rejected=1)


def test_a_bug_in_a_scan_names_its_line(run):
    Path("mine.py").write_text(text := Path(toy.__file__).read_text().replace('key.partition("/")[0]', "Path(3)"))
    number = 1 + text[: text.index("Path(3)")].count("\n")
    with pytest.raises(prep.PrepError, match=rf"failed to scan --raw, at line {number} of \S*mine.py, with TypeError"):
        run("mine.py")


def test_a_breakpoint_in_a_recipe_stops_in_this_process(cli, raw, monkeypatch):
    Path("mine.py").write_text(Path(toy.__file__).read_text().replace("time.sleep(self.pause)", "breakpoint()"))
    stops = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append(sys._getframe(1).f_locals["files"].id))
    done = cli("run", "mine.py", "--raw", raw, "--out", "toy.zarr", "--workers", 0)
    assert done.returncode == 0 and "Dashboard" not in done.stderr and stops == prep.open("toy.zarr").ids


def test_a_wrong_raw_says_what_was_looked_for_and_found(run, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other/holiday.jpg").touch()
    with pytest.raises(prep.PrepError, match=r"(?s)Looked for: <scene>/<frame>\.photo.*Found: 1 files.*holiday\.jpg"):
        run(raw=tmp_path / "other")


@pytest.mark.parametrize(
    "text",
    [
        "a test\nb/001 val\n",
        '\ufeffname,split\r\n"a",TEST\r\n\r\nb/001\tval\r\n',
        "a;test\nb/001 ; val",
        '"a";"test"\n"b/001";"val"\n;\n',
        "test,a\nval,b/001\n",
        "split;name\ntest;a\nval;b/001\n",
        "sep=;\n0;a;test\n1;b/001;val\n",
        'My splits,,,\n,frames,split,name,note\n0,4,test,a,"dark, and small"\n1,1,val,b/001,train\n',
        "a,test,4\nb/001,val,1\n",
        "a test" + " " * 1600 + "# the kitchen\nval b/001\n",
        json.dumps({"a": "test", "b/001": "val"}),
        json.dumps({"test": ["a"], "val": ["b/001"]}, indent=1),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_splits_file_overrides_by_scene_and_id(run, text):
    Path("splits").write_text(text)
    run(splits="splits")
    splits = {sample["id"]: sample["split"] for sample in prep.open("toy.zarr")}
    assert (splits["a/003"], splits["b/001"], splits["b/002"]) == ("test", "val", split_by_scene("b"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("aa test", "'aa'"),
        ("a tst", "'tst'"),
        ("a test\na train", "both"),
        ("", "empty"),
        ("a", "line 1"),
        ("a,b,test", "line 1"),
        ("room,floor,split\na,b,test", "which column"),
        ('{"a": ' + "[" * 10**5, "Cannot use"),
        ("{", "Cannot use"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_splits_file_is_refused(run, text, message):
    Path("splits").write_text(text)
    with pytest.raises(prep.PrepError, match=message):
        run(splits="splits")


def test_a_dry_run_counts_estimates_and_writes_nothing(run, raw, tmp_path):
    (raw / "a/000.depth").unlink()
    (raw / "a/001.sky").unlink()
    estimate = run(dry_run=True)
    assert list(tmp_path.iterdir()) == [raw]
    result = run()
    assert estimate.splits == result.manifest.summary.splits and estimate.files == result.files
    assert estimate.skipped == result.manifest.summary.skipped and estimate.lacking == {"sky": 1}
    shards = sum(path.stat().st_size for name in ("rgb", "depth", "sky") for path in Path("toy.zarr", name).glob("c.*"))
    assert estimate.bytes == pytest.approx(shards, rel=0.2)


def test_a_recipe_from_an_entry_point(run, tmp_path, monkeypatch):
    (tmp_path / "site/mine-1.dist-info").mkdir(parents=True)
    (tmp_path / "site/mine-1.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (tmp_path / "site/mine-1.dist-info/entry_points.txt").write_text("[prep.recipes]\ntoy = mine:Toy\n")
    (tmp_path / "site/mine.py").write_text(Path(toy.__file__).read_text())
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert run("toy").manifest.summary.samples == 16
