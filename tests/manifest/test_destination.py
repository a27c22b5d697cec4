"""Which manifest file a store writes, and which it may replace."""

import shutil
from pathlib import Path

import pytest

import prep
from prep.manifest.record import Manifest
from tests import toy
from tests.support import snapshot


def test_a_store_remembers_its_manifest(run, raw, monkeypatch):
    run()
    run(out="small/toy.zarr", limit=3, manifest="small.json")
    before = snapshot("manifests")
    monkeypatch.chdir("small")
    assert run(limit=5).manifest_path == Path("..", "small.json").resolve()
    assert prep.verify("toy.zarr", workers=0, quiet=True).ok and not Path("manifests").exists()
    monkeypatch.chdir("..")
    assert run(out="small/toy.zarr", limit=6).manifest_path == Path("small.json")
    assert Manifest.load("small.json").summary.samples == 6 and snapshot("manifests") == before


OTHERS = {
    r"other options \(--limit": lambda raw: {"limit": 3},
    r"other options \(--far": lambda raw: {"far": 50},
    "another store, of 16 samples": lambda raw: {"raw": raw / "a"},
}


@pytest.mark.parametrize("message", OTHERS)
def test_another_stores_manifest_is_refused_before_any_work(run, raw, message):
    run()
    before, options = snapshot("manifests"), OTHERS[message](raw) | {"out": "small/toy.zarr"}
    with pytest.raises(prep.PrepError, match=f"describes {message}.*--manifest.*--overwrite"):
        run(scheduler="tcp://127.0.0.1:1", **options)
    assert snapshot("manifests") == before
    assert run(overwrite=True, **options).manifest == Manifest.load("manifests/toy.json")
    with pytest.raises(prep.PrepError, match="describes"):
        run()


def test_a_twin_shares_the_manifest_only_while_it_is_equal(run, raw):
    run()
    before = snapshot("manifests")
    run(out="twin/toy.zarr")
    (raw / "a/000.depth").write_text("77")
    with pytest.raises(prep.PrepError, match="another store"):
        run(out="twin/toy.zarr")
    assert snapshot("manifests") == before
    assert run(out="twin/toy.zarr", manifest="twin.json").worked == 0
    assert run().worked == 4


def test_a_copy_does_not_inherit_the_manifest(run, raw, monkeypatch):
    run(manifest="mine.json")
    before = Path("mine.json").read_bytes()
    shutil.copytree("toy.zarr", "copy.zarr")
    toy.write(raw, "e")
    assert run(out="copy.zarr").manifest_path == Path("manifests/copy.json")
    assert Path("mine.json").read_bytes() == before
    monkeypatch.chdir(raw)
    assert run(out="../copy.zarr").manifest_path == raw.parent / "manifests/copy.json"


def test_a_project_that_moves_keeps_its_manifest(run, raw):
    run(out="old/data/toy.zarr", manifest="old/mine.json")
    Path("old").rename("new")
    toy.write(raw, "e")
    run(out="new/data/toy.zarr")
    assert Manifest.load("new/mine.json").summary.samples == 20


def test_a_new_checkout_rebuilds_its_manifest_but_not_with_other_options(run, raw, monkeypatch):
    run()
    shutil.copytree("manifests", "checkout/manifests")
    monkeypatch.chdir("checkout")
    with pytest.raises(prep.PrepError, match="other options"):
        run(limit=2)
    toy.write(raw, "e")
    assert run().manifest == Manifest.load("manifests/toy.json")


@pytest.mark.parametrize("manifest", [None, "mine.json"])
@pytest.mark.parametrize("linked", [False, True])
def test_a_store_that_moves_keeps_its_manifest(run, raw, manifest, linked):
    path = run(out="data/toy.zarr", manifest=manifest).manifest_path
    Path("far").mkdir()
    moved = Path("data").rename("far/disk")
    if linked:
        Path("data").symlink_to(moved)
    for scene in "ef":
        toy.write(raw, scene)
        result = run(out="data/toy.zarr" if linked else moved / "toy.zarr")
        assert result.manifest_path == path and Manifest.load(path) == result.manifest


def test_a_project_that_is_renamed_apart_from_its_data_keeps_its_manifest(run, raw, tmp_path, monkeypatch):
    for name in ("disk", "project"):
        Path(name).mkdir()
    Path("project/data").symlink_to(tmp_path / "disk")
    monkeypatch.chdir("project")
    run(out="data/toy.zarr")
    monkeypatch.chdir((tmp_path / "project").rename(tmp_path / "renamed"))
    toy.write(raw, "e")
    assert run(out="data/toy.zarr").manifest == Manifest.load("manifests/toy.json")
    assert not (tmp_path / "project").exists()


def test_a_copy_takes_the_manifest_over_once_the_original_is_gone(run, raw):
    run(out="data/toy.zarr")
    shutil.copytree("data", "disk")
    run(out="disk/toy.zarr")
    shutil.rmtree("data")
    toy.write(raw, "e")
    assert run(out="disk/toy.zarr").manifest == Manifest.load("manifests/toy.json")


def test_a_manifest_in_conflict_is_mended_only_by_its_own_store(run):
    run()
    path = Path("manifests/toy.json")
    path.write_text(f"<<<<<<< HEAD\n{path.read_text()}")
    with pytest.raises(prep.PrepError, match="another store"):
        run(out="small/toy.zarr", limit=2)
    assert run().manifest == Manifest.load(path)
