"""`prep diff` names the right cause, and only what differs."""

import json
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import prep
from tests import toy


def difference(run, **options):
    run(out="new.zarr", **options)
    return prep.diff("toy.zarr", "manifests/new.json").to_json()


def test_no_difference(run, cli):
    run()
    assert difference(run) == {"different": False, "by_sample": True}
    assert cli("diff", "toy.zarr", "new.zarr").returncode == 0


def test_source_bytes(run, raw):
    run()
    (raw / "a/001.depth").write_text("500")
    (raw / "c/002.photo").write_text(f"{1000 * ord('c') + 2}\n")
    found = difference(run)
    assert sorted(found["changed"], key=lambda group: group["ids"]) == [
        {"fields": ["depth"], "causes": ["source bytes"], "ids": ["a/001"]},
        {"fields": [], "causes": ["source bytes"], "ids": ["c/002"]},
    ]
    assert found["depth_statistics"]["farthest"] == (21, 508)
    assert not {"options", "recipe", "masks", "added", "removed", "moved"} & set(found)


def test_an_option(run, cli):
    run()
    found = difference(run, far=15)
    assert found["options"] == {"far": (1000, 15)}
    assert [(group["fields"], group["causes"], len(group["ids"])) for group in found["changed"]] == [
        (["depth"], ["option"], 16)
    ]
    report = cli("diff", "toy.zarr", "new.zarr")
    assert report.returncode == 1 and "depth, because of option (far: 1000 -> 15)" in report.stdout
    assert "clipped pixels: 0% -> 59.8%, farthest depth: 21 m -> 15 m" in report.stdout
    assert json.loads(cli("diff", "toy.zarr", "new.zarr", "--json").stdout)["changed"] == found["changed"]


def test_the_recipes_version(run):
    @dataclass(frozen=True)
    class Darker(toy.Toy):
        version = 2

        def convert(self, files):
            sample = toy.Toy.convert(self, files)
            return sample | {"rgb": sample["rgb"] // 2}

    run()
    found = difference(run, recipe=Darker)
    assert [(group["fields"], group["causes"]) for group in found["changed"]] == [(["rgb"], ["recipe version"])]


def test_added_removed_and_moved(run, raw):
    Path("splits").write_text("a train")
    run(splits="splits")
    toy.write(raw, "e", 1)
    (raw / "b/000.photo").unlink()
    Path("splits").write_text("a train\na/002 test")
    found = difference(run, splits="splits")
    assert (found["added"], found["removed"]) == (["e/000"], ["b/000"])
    assert found["moved"] == [{"from": "train", "to": "test", "ids": ["a/002"]}] and "changed" not in found


def test_against_git_head(run, raw, cli):
    run()
    assert cli("diff", "manifests/toy.json").returncode == 2
    for command in ("init", "add manifests", "-c user.name=test -c user.email=test@example.invalid commit -m first"):
        subprocess.run(["git", *command.split()], check=True, capture_output=True)
    assert cli("diff", "manifests/toy.json").returncode == 0
    toy.write(raw, "e", 1)
    run()
    for argument in ("manifests/toy.json", "toy.zarr"):
        report = cli("diff", argument)
        assert report.returncode == 1 and "Added 1: e/000" in report.stdout


def test_a_summary_without_its_table_still_compares(run, raw, cli):
    run()
    shutil.copy("manifests/toy.json", "old.json")
    (raw / "a/001.depth").write_text("500")
    run()
    report = cli("diff", "old.json", "toy.zarr")
    assert report.returncode == 1 and "Samples cannot be named" in report.stdout


def test_a_manifest_holds_no_path_or_time(run, raw, tmp_path):
    run()
    first = [path.read_bytes() for path in sorted(Path("manifests").iterdir())]
    run(raw=shutil.copytree(raw, "elsewhere", copy_function=shutil.copy), out="b/toy.zarr")
    assert [path.read_bytes() for path in sorted(Path("manifests").iterdir())] == first
    assert tmp_path.name.encode() not in first[0]


def test_every_manifest_against_git(run, raw, cli, monkeypatch):
    def commit():
        for command in ("init", "add -A", "-c user.name=test -c user.email=test@example.com commit -m stores"):
            subprocess.run(["git", *command.split()], check=True, capture_output=True)

    assert cli("diff").returncode == 2
    run()
    run(out="same.zarr", limit=3)
    run(out="gone.zarr", limit=2, manifest="old/gone.json")
    commit()
    assert cli("diff").stdout == "0 of 3 manifest(s) differ from HEAD.\n"
    (raw / "d").rename(raw / "d `|<b>@all")
    run(far=15, overwrite=True)
    run(out="new.zarr", limit=1)
    shutil.rmtree("old")
    monkeypatch.chdir("raw")
    found = json.loads(cli("diff", "--json").stdout)
    assert (found["added"], found["removed"]) == (["../manifests/new.json"], ["../old/gone.json"])
    assert [each["different"] for each in found["manifests"].values()] == [False, True]
    monkeypatch.chdir("..")
    commit()
    done = cli("diff", "--against", "HEAD~1", "--markdown")
    assert done.returncode == 1 and not prep.diff() and prep.diff("toy.zarr", against="HEAD~1")
    assert "| Farthest depth | 21 m | 15 m |" in done.stdout and "- Added 4: `` d `|<b>@all/000 ``" in done.stdout
    assert "### `old/gone.json`\n\nDeleted: 2 samples" in done.stdout
    assert "no such commit" in cli("diff", "--against", "--output=x").stderr
