"""Values that cannot be right are rejected, and no edit to a recipe's code leaves old pixels."""

import importlib
import sys
import types
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import prep
from prep import fields
from prep.geometry.curves import Curve, Depth
from prep.recipe import Dataset, Item, Recipe
from tests import toy
from tests.support import cluster

K = np.array([[500.0, 0, 319.5], [0, 500, 239.5], [0, 0, 1]])
TURN = np.array([[0.0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]])
SOUND = {"depth": np.float32([[0, 1, np.nan]]), "intrinsics": K, "pose": TURN, "distortion": np.zeros(5)}
FAULTS = {
    "pose with NaN": {"pose": np.where(TURN == 2, np.nan, TURN)},
    "scaled rotation": {"pose": TURN * [1.01, 1.01, 1.01, 1]},
    "mirrored pose": {"pose": TURN * [1, 1, -1, 1]},
    "transposed pose": {"pose": TURN.T},
    "scaled relative pose": {"relative_pose": TURN * [2, 2, 2, 1]},
    "transposed K": {"intrinsics": K.T},
    "transposed right K": {"intrinsics_right": K.T},
    "negative focal length": {"intrinsics": K * [[1], [-1], [1]]},
    "distortion with NaN": {"distortion": np.full(5, np.nan)},
    "metres for 0..1": {"depth": np.float32([[0.5, 2.5, np.nan]])},
    "negative depth": {"depth": np.float32([[np.nan, -1, 0.5]])},
    "infinite depth": {"depth": np.float32([[0.5, np.inf, 0.5]])},
}

ROUNDED = {"pose": TURN * [[1], [1], [1], [0.99999994]], "intrinsics": K + 1e-14}


@dataclass(frozen=True)
class Faulty(Recipe):
    name = "faulty"
    needs = ()
    curve: str = "linear"

    @property
    def scale(self):
        return Curve("linear", 0, 10) if self.curve == "linear" else Curve()

    def describe(self, raw):
        stored = (fields.DEPTH, fields.INTRINSICS, fields.POSE, fields.DISTORTION, *fields.STEREO)
        return Dataset(stored, Depth(self.scale), (4, 4), (4, 4))

    def scan(self, raw):
        return (Item(id, id, "train", {}) for id in ("sound", "rounded", "all unknown", *FAULTS))

    def convert(self, files):
        unknown = {"depth": np.full((1, 3), np.nan, np.float32)}
        return SOUND | (FAULTS | {"rounded": ROUNDED, "all unknown": unknown}).get(files.id, {})


@pytest.mark.parametrize(("curve", "also"), [("linear", []), ("none", ["metres for 0..1"])])
def test_impossible_cameras_and_depth_are_rejected(run, curve, also):
    summary = run(Faulty, curve=curve, max_rejected=1).manifest.summary
    assert prep.open("toy.zarr").ids == ["all unknown", *also, "rounded", "sound"]
    assert sum(entry.count for entry in summary.rejected.values()) == len(FAULTS) - len(also)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder of the user's modules, and a worker that finds them there and outlives every edit."""
    folder = tmp_path_factory.mktemp("mine")
    sys.path.insert(0, str(folder))
    try:
        with cluster(workers=1) as address:
            yield folder, address
    finally:
        sys.path.remove(str(folder))


def recipe(top, expression, inside="pass"):
    text = (
        Path(toy.__file__).read_text().replace("metres + random.integers(0, 9, size)", f"np.full(size, {expression})")
    )
    return text.replace("import time\n", f"import time\n{top}\n").replace("time.sleep(self.pause)", inside)


def metres():
    store = prep.open("toy.zarr")
    return {round(float(store.metres(sample["depth"]).max())) for sample in store}


IMPORTS = {
    "module": ("import NAME.units", "NAME.units.METRES", "pass"),
    "constant": ("from NAME.units import METRES", "METRES", "pass"),
    "indirect": ("from NAME import reader", "reader.metres()", "pass"),
    "late": ("", "units.METRES", "from NAME import units"),
    "computed": ("import importlib; UNITS = 'NAME.units'", "importlib.import_module(UNITS).METRES", "pass"),
    "by_file": ("import runpy; METRES = runpy.run_path('FOLDER/units.py')['METRES']", "METRES", "pass"),
    "late_path": ("import sys", "units.METRES", "sys.path.append('FOLDER'); import units"),
}


@pytest.mark.parametrize("how", IMPORTS)
def test_an_edit_to_an_imported_module_converts_again(run, site, how):
    folder, scheduler = site
    (package := folder / f"lab_{how}").mkdir()
    (package / "__init__.py").touch()
    (package / "reader.py").write_text("from .units import METRES\ndef metres(): return METRES")
    Path("mine.py").write_text(recipe(*IMPORTS[how]).replace("NAME", package.name).replace("FOLDER", str(package)))
    for value, worked in ((3, 16), (3, 0), (5, 16)):
        (package / "units.py").write_text(f"METRES = {value}")
        importlib.invalidate_caches()
        assert run("mine.py", scheduler=scheduler).worked == worked and metres() == {value}


def test_a_class_whose_helper_was_edited_and_not_reloaded_is_refused(run, site):
    folder, scheduler = site
    (folder / "lab_units.py").write_text("METRES = 3")
    (folder / "lab_recipe.py").write_text(recipe("from lab_units import METRES", "METRES"))
    importlib.invalidate_caches()
    kind = importlib.import_module("lab_recipe").Toy
    run(kind, scheduler=scheduler)
    (folder / "lab_units.py").write_text("METRES = 55")
    with pytest.raises(prep.PrepError, match=r"lab_units\.py was edited.*Reload"):
        run(kind, scheduler=scheduler)
    for name in ("lab_units", "lab_recipe"):
        module = importlib.reload(sys.modules[name])
    assert run(module.Toy, scheduler=scheduler).worked == 16 and metres() == {55}


@pytest.mark.parametrize("reloaded", ["", "units", "recipe", "units recipe", "units reader"])
def test_an_edit_before_the_first_run_is_refused_until_all_is_reloaded(run, site, reloaded):
    (folder, scheduler), lab = site, f"lab{len(reloaded)}{reloaded[-1:]}"
    (folder / f"{lab}units.py").write_text("METRES = 3")
    (folder / f"{lab}reader.py").write_text(f"from {lab}units import METRES")
    (folder / f"{lab}recipe.py").write_text(recipe(f"from {lab}reader import METRES", "METRES"))
    importlib.invalidate_caches()
    module = importlib.import_module(f"{lab}recipe")
    (folder / f"{lab}units.py").write_text("METRES = 55")
    for name in reloaded.split():
        importlib.reload(sys.modules[lab + name])
    with pytest.raises(prep.PrepError, match="old code would run"):
        run(module.Toy, scheduler=scheduler)
    for name in ("units", "reader", "recipe"):
        importlib.reload(sys.modules[lab + name])
    assert run(module.Toy, scheduler=scheduler).worked == 16 and metres() == {55}


def test_a_notebooks_recipe_is_converted_again_for_what_it_uses_and_nothing_else(run, scheduler, monkeypatch):
    monkeypatch.setitem(sys.modules, "notebook", notebook := types.ModuleType("notebook"))
    base, subclass = (
        recipe("def distance(): return settings.metres", "self.times * distance()"),
        "class Mine(Toy): pass",
    )
    setup = (
        f"{base}\nfrom types import SimpleNamespace\nsettings = SimpleNamespace(metres=3)\nToy.times = 1\n{subclass}"
    )
    for cell, worked, expected in (
        (setup, 16, 3),
        ("encode = np.ones(3)", 0, 3),
        (f"\n\n{setup}", 0, 3),
        ("settings.metres = 5", 16, 5),
        ("Toy.times = 2", 16, 10),
        (setup.replace("* distance()", "+ distance()"), 16, 4),
    ):
        exec(cell, vars(notebook))
        assert run(notebook.Mine, scheduler=scheduler).worked == worked and metres() == {expected}


def test_a_script_beside_the_recipe_that_it_does_not_import_is_not_part_of_it(run):
    Path("mine.py").write_text(recipe("import sys; sys.path.index(sys.path[0]); SPLIT = 'train'", "3"))
    run("mine.py")
    Path("train.py").write_text("rate = 0.01")
    assert run("mine.py").worked == 0


def test_reconvert_takes_in_a_change_that_prep_cannot_see(cli, raw, tmp_path):
    Path("mine.py").write_text(recipe("", f"int(Path('{tmp_path}/table').read_text())"))
    for value, flags, expected in ((3, [], 3), (5, [], 3), (5, ["--reconvert"], 5)):
        Path("table").write_text(str(value))
        assert cli("run", "mine.py", "--raw", raw, "--out", "toy.zarr", "--workers", "0", *flags).returncode == 0
        assert metres() == {expected}
