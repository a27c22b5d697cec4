"""Fields that a pass adds to a finished store."""

import json
import os
import shutil
import signal
import sys
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import zarr

import prep
from prep import fields
from tests import toy
from tests.support import completed, executor, flip_bit, snapshot

TEACHER = """
import os, signal
from dataclasses import dataclass
from pathlib import Path

import prep
from prep import fields


@dataclass(frozen=True)
class Teacher(prep.Pass):
    reads = ("rgb",)
    writes = (fields.DEPTH.but(name="teacher"),)

    gain: float = 1.0
    weights: Path = Path("none")

    def setup(self, device):
        self.device = device
        with open(SETUPS, "a") as log:
            print(os.getpid(), file=log)

    def apply(self, samples):
        assert self.device == "cpu" and samples[0].keys() == {"id", "rgb"}
        if samples[0]["id"] == os.environ.get("FATAL"):
            os.kill(os.getpid(), signal.SIGKILL)
        return [{"teacher": sample["rgb"][..., 0] * self.gain} for sample in samples]
"""


@pytest.fixture
def derive(run, tmp_path):
    """Derives a field of toy.zarr, by default with teacher.py."""
    run()
    Path("teacher.py").write_text(TEACHER.replace("SETUPS", repr(str(tmp_path / "setups"))))

    def derive(*arguments, **options):
        arguments = arguments or (() if "remove" in options else ("teacher.py",))
        return prep.derive("toy.zarr", *arguments, quiet=True, **executor(options) | options)

    return derive


def assert_taught(gain=1, lacking=()):
    for sample in prep.open("toy.zarr"):
        expected = None if sample["id"] in lacking else np.float32(sample["rgb"][..., 0]) * gain
        np.testing.assert_array_equal(sample.get("teacher"), expected, strict=True)
    assert prep.verify("toy.zarr", workers=0, quiet=True).ok


def causes(difference):
    return [(group.fields, group.causes, len(group.ids)) for group in difference.changed]


def test_a_pass_adds_its_field_and_touches_no_other(derive, scheduler):
    before, digest = snapshot("toy.zarr/rgb"), prep.Manifest.load("toy.zarr").summary.digest
    result = derive(scheduler=scheduler)
    assert result.worked == 16 and result.manifest.summary.digest == digest
    assert_taught()
    assert snapshot("toy.zarr/rgb")["c.0.0.0.0"] == before["c.0.0.0.0"]
    setups = Path("setups").read_text().split()
    assert len(setups) == len(set(setups)) and str(os.getpid()) not in setups
    group = zarr.open_group("toy.zarr", mode="r")
    height, width = group["teacher_shape"][5]
    np.testing.assert_array_equal(group["teacher"][5, :height, :width], group["rgb"][5, :height, :width, 0])
    before = snapshot("toy.zarr")
    assert derive(scheduler="tcp://127.0.0.1:1").worked == 0 and snapshot("toy.zarr") == before


def test_a_killed_pass_resumes(derive, cli):
    before, command = snapshot("toy.zarr"), ["derive", "toy.zarr", "teacher.py", "--gain", 2, "--workers", 0]
    assert completed(*command, env=os.environ | {"FATAL": "d/000"}).returncode == -signal.SIGKILL
    assert snapshot("toy.zarr") == before
    with pytest.raises(prep.PrepError, match=r"(?s)unfinished work.*3 shard.*--overwrite"):
        derive(gain=3)
    done = cli(*command)
    assert done.returncode == 0 and "4 samples done in this run" in done.stdout
    assert_taught(2)
    assert not list(Path().glob("toy.zarr.prep-derive*"))


def test_shards_of_a_killed_pass_are_dropped_once_the_store_has_other_tiles(derive, run):
    completed("derive", "toy.zarr", "teacher.py", "--workers", 0, env=os.environ | {"FATAL": "d/000"})
    Path("mine.py").write_text(Path(toy.__file__).read_text().replace("(8, 8), (32, 32)", "(4, 16), (32, 32)"))
    run("mine.py")
    assert derive().worked == 16
    assert_taught()


def test_the_command_knows_the_options_of_the_pass(derive, cli):
    assert "--gain" in cli("derive", "toy.zarr", "teacher.py", "--help").stdout
    assert cli("derive", "--gain", 3, "toy.zarr", "teacher.py", "--workers", 0).returncode == 0
    assert_taught(3)
    assert "--gain" in cli("derive", "toy.zarr", "teacher.py", "--gian", 3).stderr


def test_only_samples_whose_inputs_changed_are_derived_again(derive, run, raw):
    derive()
    (raw / "a/001.depth").write_text("99")
    (raw / "b/002.photo").write_text("5")
    toy.write(raw, "e", 1)
    result = run()
    assert_taught(lacking={"b/002", "e/000"})
    assert "Derive it again for 2 samples" in str(result)
    assert (["depth", "rgb", "sky", "teacher"], ["source bytes"], 1) in causes(result.difference)
    assert np.isnan(zarr.open_array("toy.zarr/teacher", mode="r")[6]).all()
    assert derive().worked == 2
    assert_taught()
    assert not run().difference


def test_values_follow_their_samples_into_other_shards(derive, run, raw):
    derive()
    shutil.rmtree(raw / "a")
    assert run(far=50, overwrite=True).worked == 12
    assert_taught()
    assert "teacher" not in run(max_side=4, overwrite=True).manifest.summary.fields
    assert not Path("toy.zarr/teacher").exists()


def test_a_pass_that_reads_depth_depends_on_its_curve(derive, run):
    derive("far", lambda sample: sample["metres"], like="depth", reads=["metres"])
    store = prep.open("toy.zarr")
    np.testing.assert_array_equal(store[0]["far"], store.metres(store[0]["depth"]))
    assert "far" not in run(far=50, overwrite=True).manifest.summary.fields


def test_options_code_and_weights_are_causes_in_a_diff(derive, cli):
    shutil.copytree("toy.zarr", "bare.zarr")
    derive()
    assert causes(prep.diff("bare.zarr", "toy.zarr")) == [(["teacher"], ["derived field teacher"], 16)]
    shutil.copytree("toy.zarr", "first.zarr")
    assert derive(gain=2).worked == 16
    done = cli("diff", "first.zarr", "toy.zarr")
    assert "Derived field teacher: gain: 1 -> 2" in done.stdout and "because of derived field teacher" in done.stdout
    assert json.loads(cli("diff", "first.zarr", "toy.zarr", "--json").stdout)["derived"] == {
        "teacher": {"gain": [1, 2]}
    }

    Path("teacher.py").write_text(Path("teacher.py").read_text().replace("* self.gain", "* self.gain * 3"))
    assert "pass version" in derive(gain=2).difference.derived["teacher"]
    assert_taught(6)
    for content, worked in (("a", 16), ("a", 0), ("b", 16)):
        Path("weights.pt").write_text(content)
        assert derive(gain=2, weights=Path("weights.pt").absolute()).worked == worked
    assert os.getcwd() not in Path("manifests/toy.json").read_text()


def test_the_short_form_notices_its_code_and_its_values(derive, scheduler):
    def times(gain):
        return lambda sample: sample["rgb"][..., 0] * gain

    assert [derive("teacher", times(np.float64(gain)), like="depth").worked for gain in (1, 1, 2)] == [16, 0, 16]
    assert_taught(2)
    assert derive("teacher", lambda sample: sample["rgb"][..., 0], like="depth", scheduler=scheduler).worked == 16
    assert_taught()


SCRIPT = """
import prep, torch

torch.manual_seed(int(__import__("sys").argv[1]))
model, store, words = torch.nn.Linear(3, 1), prep.open("toy.zarr"), {"a", "b", "c", "d"}

def predict(sample):
    assert words and store.metres(sample["depth"]).any()
    return model(torch.from_numpy(sample["rgb"]).float())[..., 0].abs()

print(prep.derive("toy.zarr", "teacher", predict, like="depth", workers=0, quiet=True).worked)
"""


def test_a_function_with_a_network_is_known_again_by_its_weights(derive, monkeypatch, capsys):
    kept = []  # so that each network lies at another address
    for seed in "001":
        monkeypatch.setattr(sys, "argv", ["script", seed])
        kept.append({"__name__": "__main__"})
        exec(SCRIPT, kept[-1])
    assert capsys.readouterr().out.split() == ["16", "0", "16"]


def test_a_field_that_is_derived_from_another_goes_stale_with_it(derive):
    def first(sample):
        return np.zeros(sample["depth"].shape) + (sample["id"] == "a/000")

    derive("first", lambda sample: np.zeros(sample["depth"].shape), like="depth")
    second = {"like": "depth", "reads": ["first"]}
    derive("second", lambda sample: sample["first"] + 1, **second)
    derive("first", first, like="depth")
    assert [sample["id"] for sample in prep.open("toy.zarr") if "second" not in sample] == ["a/000"]
    assert derive("second", lambda sample: sample["first"] + 1, **second).worked == 1
    assert [sample["second"].max() for sample in prep.open("toy.zarr")] == [2] + [1] * 15
    with pytest.raises(prep.PrepError, match="made from its own"):
        derive("first", first, like="depth", reads=["second"])
    with pytest.raises(prep.PrepError, match="`second` is derived from `first`"):
        derive(remove="first")


def test_a_field_can_be_removed(derive, run, cli):
    before, files = prep.Manifest.load("toy.zarr"), snapshot("toy.zarr").keys()
    derive()
    assert cli("derive", "toy.zarr", "--remove", "teacher").returncode == 0
    assert prep.Manifest.load("manifests/toy.json") == before and snapshot("toy.zarr").keys() == files
    assert not run().difference
    with pytest.raises(prep.PrepError, match="no derived field `depth`"):
        derive(remove="depth")


@dataclass(frozen=True)
class Several(prep.Pass):
    reads, optional, batch_size = ("rgb",), ("sky",), 3
    writes = (fields.SKY.but(name="bright", kind="mask"), fields.TIME.but(name="mean"))
    scores = {"has_sky": "bool"}  # noqa: RUF012

    def apply(self, samples):
        assert len(samples) <= 3
        for sample in samples:
            result = {"bright": sample["rgb"][..., 0] > 127, "mean": sample["rgb"].mean(), "has_sky": "sky" in sample}
            (future := Future()).set_result(None if sample["id"] == "d/003" else result)
            yield future


def test_several_fields_scores_and_samples_without_a_result(derive, run, raw):
    (raw / "a/000.sky").unlink()
    run(overwrite=True)
    result = derive(Several())
    assert result.manifest.table["has_sky"].to_pylist() == [False, *[True] * 14, None]
    *samples, last = prep.open("toy.zarr")
    assert all(s["mean"] == s["rgb"].mean() and (s["bright"] == (s["rgb"][..., 0] > 127)).all() for s in samples)
    assert "mean" not in last and not result.manifest.summary.underived and derive(Several).worked == 0
    with pytest.raises(prep.PrepError, match=r"(?s)replace the `bright` of Several.*drop `mean`.*--overwrite"):
        derive("bright", lambda sample: sample["rgb"][..., 0] > 1, like="sky")


@pytest.mark.parametrize(
    ("name", "function", "options", "message"),
    [
        ("new", lambda s: s["depth"][1:], {}, "a/000: its maps are not of the sample's size"),
        ("new", lambda s: s["rgb"], {}, "wrong type or shape"),
        ("new", lambda s: s["depth"] - 1, {}, "negative or infinite"),
        ("new", lambda s: s["depth"], {"like": "segmentation"}, "wrong type or shape"),
        ("new", lambda s: "text", {}, "no array of numbers"),
        ("new", lambda s: {"other": 1}, {}, "`other` is not among its `writes`"),
        (
            "new",
            lambda s: np.stack([s["rgb"], s["depth"]]),
            {},
            r"on a/000, at line \d+ of \S*test_derive.py, with Val",
        ),
        ("new", len, {"like": "nothing"}, "`like` is the field"),
        ("new", len, {"reads": ["flow"]}, "holds no `flow`"),
        ("new", len, {"reads": "rgb"}, "tuple of names"),
        ("depth", len, {}, "its own use for that name"),
        ("scene", len, {}, "its own use for that name"),
        ("../up", len, {}, "must be one word"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_pass_changes_nothing(derive, name, function, options, message):
    before = snapshot("toy.zarr"), snapshot("manifests")
    with pytest.raises(prep.PrepError, match=message):
        derive(name, function, **{"like": "depth"} | options)
    assert (snapshot("toy.zarr"), snapshot("manifests")) == before


def test_damage_to_a_derived_field_costs_only_its_samples(derive, run):
    derive()
    flip_bit("toy.zarr/teacher/c.1.0.0")
    assert [problem.ids for problem in prep.verify("toy.zarr", workers=0).damage.popitem()[1]] == [["b/000"]]
    assert run(overwrite=True).worked == 0
    assert_taught(lacking={"b/000"})
    assert derive().worked == 1
    assert_taught()


def test_a_recipe_takes_a_derived_name_only_with_overwrite(derive, run):
    derive("flow", lambda sample: np.zeros((*sample["depth"].shape, 2)), like="flow")
    Path("mine.py").write_text(Path(toy.__file__).read_text().replace("fields.SKY)", "fields.SKY, fields.FLOW)"))
    with pytest.raises(prep.PrepError, match="drop the derived `flow`"):
        run("mine.py")
    assert not run("mine.py", overwrite=True).manifest.summary.derived
