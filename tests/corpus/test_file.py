"""`prep.toml`, and `prep init`."""

import os
import tomllib
from pathlib import Path

import pytest

import prep
from prep.corpus import file as corpus_file


def read(text):
    Path("prep.toml").write_text(text)
    return corpus_file.read("prep.toml").entries


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[store.kitti]\nfarr = 80", r"\[store.kitti\]: `farr` is not a key. Did you mean `far`\?"),
        ("[store.kitti]\nmax-side = 80", "Did you mean `max_side`"),
        ("[defaults]\nmax_sied = 3\n[store.tum]", r"\[defaults\]: `max_sied` is not a key. Did you mean `max_side`"),
        ("[defaults]\nfar = 3\n[store.diw]", r"\[defaults\]: `far` is not a key"),
        ("[stores.tum]", "Did you mean `store`"),
        ("[defaults]", "must set store"),
        ("[store.kiti]", "Did you mean kitti"),
        ('[store.kitti]\nfar = "80"', "`far` must be a number, not '80'"),
        ('[defaults]\nfar = "80"\n[store.kitti]', r"\[defaults\]: `far` must be a number"),
        ("[store.kitti]\nnear = 90\nfar = 80", r"`near` \(90\) must be 0 or more, and below `far`"),
        ("[store.kitti]\nmax_side = true", "`max_side` must be a whole number"),
        ("[store.kitti]\nraw = []", "`raw` must be a path, or a list"),
        ("[store.lsar]\nmasks = {treshold = 0.5}", "masks: `treshold` is not a key. Did you mean `threshold`"),
        ("[store.tum]\noverwrite = true", "Give --overwrite instead"),
        ("[store.tum]\nworkers = 2", r"Move `workers` to \[defaults\]"),
        ('[store.tum]\nraw = "$NO_SUCH_PLACE/tum"', "NO_SUCH_PLACE, which is unset"),
        ('[store.tum]\nraw = "US$"', r"Write \$\$"),
        ('[store."../tum"]', "a store's name has only"),
        ('[defaults]\nout = "all.zarr"\n[store.tum]\n[store.nyu]', "tum and nyu have the same `out`"),
        ('[store.tum]\nout = "a"\n[store.nyu]\nout = "a/b"', "lies inside the store tum"),
        ('[store.tum]\nderive = [{model = "x"}]', "must set file"),
    ],
)
def test_a_mistake_is_named_before_any_work(text, message):
    with pytest.raises(prep.PrepError, match=message):
        read(text)
    assert os.listdir() == ["prep.toml"]


def test_defaults_go_to_the_stores_that_take_them(monkeypatch):
    monkeypatch.setenv("DISK", "/a disk")
    found = read(
        '\ufeff[defaults]\r\nfar = 80\r\nmax_side = 64\r\nmasks = true\r\nraw = "${DISK}/$name"\r\n'
        '[store.diw]\r\nmax_side = false\r\n[store.near]\r\nrecipe = "kitti"\r\n[store.lsar]\r\nfar = 9000'
    )
    diw, near, lsar = (entry.conversion for entry in found.values())
    assert (diw.max_side, near.max_side, near.recipe.far, lsar.recipe.far) == (None, 64, 80, 9000)
    assert near.roots == ["/a disk/near"] and near.store == os.path.abspath("data/stores/near.zarr")
    assert [len(entry.steps) for entry in found.values()] == [0, 0, 1]


def test_the_preset_has_the_curriculums_stores_with_their_masks(cli):
    assert cli("init", "viut").returncode == 0
    stages = tomllib.loads((Path(prep.__file__).parent / "training/viut.toml").read_text())["stage"]
    found = corpus_file.read("prep.toml").entries
    assert len(found) == 10 and set(found) == {store["name"] for stage in stages for store in stage["store"]}
    assert [name for name, entry in found.items() if entry.steps] == ["geopose3k", "lsar"]
    planned = cli("build", "--dry-run")
    assert planned.stdout.count("no download") == 10 and "MPI-Sintel-complete.zip" in planned.stdout


def test_init_finds_the_downloads_and_replaces_nothing():
    Path("data/raw/tum").mkdir(parents=True)
    assert list(corpus_file.read(prep.init()).entries) == ["tum"]
    with pytest.raises(prep.PrepError, match="exists"):
        prep.init("viut")
    with pytest.raises(prep.PrepError, match="Choose viut"):
        prep.init("midas", overwrite=True)
