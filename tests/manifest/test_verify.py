import json
import shutil
from pathlib import Path

import pytest

from tests import toy
from tests.support import flip_bit

SHARD = Path("toy.zarr/rgb/c.1.0.0.0")
ALL_OF_IT = ["b/000", "b/001", "b/002", "b/003"]


@pytest.fixture
def verify(cli):
    def verify(*arguments, on=("--workers", 0)):
        done = cli("verify", *arguments, "--json", *on)
        found = json.loads(done.stdout)
        assert done.returncode == (0 if found["ok"] else 1)
        return [problem for problems in found["damage"].values() for problem in problems] + found["leaks"]

    return verify


@pytest.mark.parametrize(
    ("damage", "ids"),
    [
        (lambda: flip_bit(SHARD), ["b/000"]),
        (lambda: SHARD.write_bytes(SHARD.read_bytes()[:-100]), ALL_OF_IT),
        (SHARD.unlink, ALL_OF_IT),
        (lambda: shutil.copy("toy.zarr/rgb/c.2.0.0.0", SHARD), ALL_OF_IT),
    ],
    ids=["flipped", "cut", "missing", "swapped"],
)
def test_names_the_samples_hit(run, verify, scheduler, damage, ids):
    run()
    assert verify("toy.zarr") == []
    damage()
    (problem,) = verify("toy.zarr")
    assert SHARD.name in problem["what"] and problem["ids"] == ids
    assert verify("toy.zarr", on=("--scheduler", scheduler)) == [problem]


def test_damage_to_any_file_is_found(run, verify):
    run()
    kinds = {(path.parent.name, path.suffix): path for path in Path("toy.zarr").rglob("*") if path.is_file()}
    for path in kinds.values():
        data = path.read_bytes()
        flip_bit(path, len(data) // 2)
        assert verify("toy.zarr"), path
        path.write_bytes(data)


def test_a_store_that_differs_from_its_manifest(run, raw, verify):
    run()
    (raw / "a/001.depth").write_text("500")
    run(manifest="later.json")
    assert verify("toy.zarr") == []
    (problem,) = verify("toy.zarr", "--manifest", "manifests/toy.json")
    assert "manifests/toy.json" in problem["what"] and problem["ids"] == ["a/001"]


def test_a_scene_in_train_and_test(run, verify):
    Path("splits").write_text("a train\na/002 test")
    run(splits="splits")
    (leak,) = verify("toy.zarr")
    assert "scene a is in both train and test" in leak["what"]


def test_recipes_with_like_names_share_no_scene(run, verify, tmp_path):
    for name, scene, split in (("my-rooms", "a", "train"), ("my-streets", "b", "test")):
        folder = toy.write(tmp_path / name, scene, 1)
        (folder / scene).rename(folder / "0001")
        Path("splits").write_text(f"0001 {split}")
        Path("mine.py").write_text(Path(toy.__file__).read_text().replace('name = "toy"', f'name = "{name}"'))
        run("mine.py", raw=folder, out=f"{name}.zarr", splits="splits")
    assert verify("my-rooms.zarr", "my-streets.zarr") == []


def test_one_image_in_train_and_test_of_two_stores(run, raw, verify, tmp_path):
    other = toy.write(tmp_path / "other", "e")
    shutil.copy(raw / "a/001.photo", other / "e/003.photo")
    for name, folder, splits in (("toy", raw, "a train"), ("other", other, "e test")):
        Path("splits").write_text(splits)
        run(raw=folder, out=f"{name}.zarr", splits="splits")
        assert verify(f"{name}.zarr") == []
    (leak,) = verify("toy.zarr", "other.zarr")
    assert "one image" in leak["what"] and [id.rpartition(" ")[2] for id in leak["ids"]] == ["a/001", "e/003"]
