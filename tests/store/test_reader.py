import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import prep
from tests.support import flip_bit


def test_samples_by_position_and_id(run, raw):
    (raw / "b/001.sky").unlink()
    run()
    store = prep.open("toy.zarr")
    assert len(store) == 16 and store.ids == sorted(store.ids)
    assert store[-1]["id"] == store["d/003"]["id"] == "d/003"
    assert set(store["b/000"]) == {"id", "split", "scene", "rgb", "depth", "sky"}
    assert set(store["b/001"]) == {"id", "split", "scene", "rgb", "depth"}
    assert store.metres(store["a/002"]["depth"]).min() == pytest.approx(12)
    window = (slice(2, 100), slice(7, 11))
    np.testing.assert_array_equal(store.read(5, ["rgb"], window)["rgb"], store[5]["rgb"][window])
    with pytest.raises(KeyError, match="e/000"):
        store["e/000"]
    with pytest.raises(IndexError):
        store[16]


DAMAGE = {
    "flipped bit": lambda: flip_bit("toy.zarr/depth/c.0.0.0"),
    "flipped index bit": lambda: flip_bit("toy.zarr/depth/c.0.0.0", -30),
    "cut shard": lambda: Path("toy.zarr/depth/c.0.0.0").write_bytes(Path("toy.zarr/depth/c.0.0.0").read_bytes()[:-16]),
    "missing shard": lambda: Path("toy.zarr/depth/c.0.0.0").unlink(),
    "missing array": lambda: shutil.rmtree("toy.zarr/depth"),
    "missing shapes": lambda: Path("toy.zarr/depth_shape/c.0.0").unlink(),
    "missing flags": lambda: Path("toy.zarr/ok/c.0").unlink(),
    "changed split": lambda: flip_bit("toy.zarr/split/c.0", 12),
    "changed curve": lambda: Path("toy.zarr/zarr.json").write_text(
        Path("toy.zarr/zarr.json").read_text().replace("1000.0", "9000.0")
    ),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_raises_is_found_and_is_repaired(run, kind):
    clean = run().manifest.summary
    DAMAGE[kind]()
    with pytest.raises(prep.DamagedStore):
        prep.open("toy.zarr")["a/000"]
    assert not prep.verify("toy.zarr", workers=0, quiet=True).ok
    assert run(overwrite=True).manifest.summary == clean
    assert prep.verify("toy.zarr", workers=0, quiet=True).ok


def test_a_reader_open_across_a_swap_never_mixes_the_two(run):
    run()
    old = prep.open("toy.zarr")
    old[0]
    run(far=50.0, overwrite=True)
    with pytest.raises(prep.PrepError, match="replaced"):
        old[0]


def test_a_reader_open_while_its_files_are_overwritten_never_mixes_the_two(run, raw):
    run()
    shutil.copytree("toy.zarr", "same.zarr", copy_function=shutil.copyfile)
    (raw / "a").rename(raw / "z")
    run(out="next.zarr")
    store, expected = prep.open("toy.zarr"), prep.open("same.zarr")
    shutil.copytree("same.zarr", "toy.zarr", dirs_exist_ok=True)
    np.testing.assert_equal(store[0], expected[0])
    shutil.copytree("next.zarr/sky", "toy.zarr/sky", dirs_exist_ok=True)
    shutil.copytree("next.zarr/rgb", "toy.zarr/rgb", dirs_exist_ok=True)
    for reader in (store, prep.open("toy.zarr")):
        with pytest.raises(prep.PrepError, match=r"replaced|checksum"):
            reader.read(15, ["rgb"])


def test_a_reader_that_is_unpickled_during_an_upload_never_mixes_the_two(run, raw):
    run()
    pickled = pickle.dumps(prep.open("toy.zarr"))
    (raw / "d/003.photo").write_text(str(1000 * ord("d") + 3 + 63))  # other noise, of the same size
    run(out="next.zarr")
    old, new = (Path(store, "rgb/c.3.0.0.0") for store in ("toy.zarr", "next.zarr"))
    assert old.stat().st_size == new.stat().st_size
    shutil.copyfile(new, old)
    with pytest.raises(prep.PrepError, match="replaced"):
        pickle.loads(pickled).read(15, ["rgb"])


def test_a_newer_format_is_refused(run):
    run()
    root = json.loads(Path("toy.zarr/zarr.json").read_text())
    root["attributes"]["prep"]["format"] = 3
    Path("toy.zarr/zarr.json").write_text(json.dumps(root))
    with pytest.raises(prep.PrepError, match="Upgrade prep"):
        prep.open("toy.zarr")


def test_no_store_there():
    with pytest.raises(prep.PrepError, match="There is no store"):
        prep.open("nothing.zarr")
