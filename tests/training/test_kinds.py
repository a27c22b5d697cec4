"""A field behaves by its kind, whatever its name, from the recipe to the batch and the page."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray

import prep
from prep import fields, kinds
from prep.fields import Field
from prep.geometry import cameras
from prep.geometry.curves import Depth
from prep.recipe import Dataset as Description
from prep.recipe import Item, Recipe
from prep.report.pictures import Pictures
from prep.training import Crop, Dataset, Flip, Resize, collate
from tests.evaluation.support import store_of

SIZE = (12, 16)
RANDOM = np.random.default_rng(0)
SAMPLE = {
    "rgb": RANDOM.integers(0, 256, (*SIZE, 3)),
    "depth": np.where(RANDOM.random(SIZE) < 0.2, np.nan, 1 + RANDOM.random(SIZE)),
    "flow": RANDOM.normal(0, 5, (*SIZE, 2)),
    "normals": np.full((*SIZE, 3), [204, 128, 26]),
    "albedo": RANDOM.integers(0, 256, (*SIZE, 3)),
    "segmentation": RANDOM.integers(0, 9, SIZE),
    "intrinsics": cameras.intrinsics(20, 21, 6, 5),
    "pose": cameras.pose(cameras.from_quaternion([0.5, 0.5, 0.5, 0.5]), [1, 2, 3]),
    "pairs": [[4, 5, 6, 9, 1]],
    "points": [[1, 2, 3], [4, np.nan, 6]],
}
TWINS = [fields.STANDARD[name].but(name=f"{name}_next") for name in SAMPLE]


@pytest.mark.parametrize("max_side", [None, 8])
def test_a_copy_of_a_standard_field_behaves_like_it(build, max_side):
    both = SAMPLE | {f"{name}_next": values for name, values in SAMPLE.items()}
    store = store_of(build, {"a": both}, types=TWINS, max_side=max_side)
    assert store[0]["intrinsics_next"][0, 0] == (10 if max_side else 20)
    transforms = [Crop(5), Flip(1), Resize((7, 9))]
    tensors = Dataset(store, "test", list(both), transforms=transforms, seed=1)[0]
    for name in SAMPLE:
        np.testing.assert_array_equal(store[0][f"{name}_next"], store[0][name])
        assert torch.equal(tensors[f"{name}_next"], tensors[name])
    assert torch.equal(tensors["depth_next_valid"], tensors["valid"])
    assert tensors["points"].tolist() == [[-1, 2, 3], [0, 0, 0]] and tensors["points_valid"].tolist() == [True, False]
    drawn = {name for name in both if list(Pictures(store, "a").panels(name))}
    assert drawn == {name for name in both if store.types[name].per_pixel or "pairs" in name}


def test_disparity_is_a_length_along_x(build):
    store = store_of(build, {"a": {"disparity": np.full(SIZE, 6)}}, None, max_side=8)
    assert (store[0]["disparity"] == 3).all()
    assert (Dataset(store, "test", ["disparity"], transforms=[Resize((3, 16))])[0]["disparity"] == 6).all()


@pytest.mark.parametrize(
    ("field", "values"),
    [
        (Field("backward", "float32", ("y", "x", 2)), SAMPLE["flow"] / 100),
        (Field("disparity", "float32", ("y", "x")), np.full(SIZE, 6)),
        (fields.FLOW.but(name="scene_flow", shape=("y", "x", 3)), np.full((*SIZE, 3), 6)),
        (Field("camera", "float64", (3, 3)), SAMPLE["intrinsics"]),
        (Field("focal", "float64", ()), 20),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_field_without_a_kind_is_not_carried_through_a_change(build, field, values):
    samples = {"a": {"depth": SAMPLE["depth"], field.name: values}}
    with pytest.raises(prep.PrepError, match=f"cannot keep `{field.name}` true, as it has no kind"):
        store_of(build, samples, types=[field], max_side=8)
    with pytest.raises(prep.PrepError, match=f"cannot keep `{field.name}` true"):
        Dataset(store_of(build, samples, types=[field]), "test", [field.name], transforms=[Flip(0)])[0]
    store = store_of(build, samples, types=[field.but(kind="plain")], max_side=8)
    assert np.isin(store[0][field.name], np.asarray(values, field.dtype)).all()


def test_channels_first_is_refused_even_as_plain(build):
    store = store_of(
        build,
        {"a": {"depth": SAMPLE["depth"], "maps": np.ones((2, *SIZE))}},
        types=[Field("maps", "uint8", (2, "y", "x"))],
    )
    with pytest.raises(prep.PrepError, match="cannot keep `maps` true"):
        Dataset(store, "test", ["maps"], transforms=[Flip()], plain=["maps"])[0]


def test_a_map_of_ranks_is_tied_to_the_pairs_only_if_it_has_no_other_points(build):
    ranks = np.full(SIZE, np.nan)
    ranks[(4, 6), (5, 9)] = 1, 0
    sample = {"pairs": SAMPLE["pairs"], "ordinal": ranks, "dense": np.ones(SIZE)}
    store = store_of(build, {"a": sample}, None, types=[fields.ORDINAL, fields.ORDINAL.but(name="dense")])
    tensors = Dataset(store, "test", ["ordinal", "dense"], transforms=[Crop(8), Resize(4)], seed=0)[0]
    assert (tensors["ordinal_valid"].sum(), tensors["dense_valid"].sum()) == (2, 16)


def test_plain_does_not_override_a_kind(build):
    store = store_of(build, {"a": dict.fromkeys(("rgb", "rgb_right"), SAMPLE["rgb"])}, None)
    with pytest.raises(prep.PrepError, match="Flip cannot keep `rgb_right` true"):
        Dataset(store, "test", ["rgb", "rgb_right"], transforms=[Flip(1)], plain=["rgb_right"])[0]
    for mistake, message in (({"plain": "rgb"}, "`plain` is a list"), ({"seed": 1.5}, "`seed` is a whole number")):
        with pytest.raises(prep.PrepError, match=message):
            Dataset(store, "test", ["rgb"], **mistake)


def test_odd_types_and_names(build):
    types = [
        fields.RGB.but(name="hot", dtype="float16"),
        fields.FLOW.but(dtype="float16"),
        fields.SKY.but(name="valid"),
    ]
    sample = SAMPLE | {"hot": SAMPLE["rgb"], "valid": np.ones(SIZE), "time": np.nan}
    store = store_of(build, {"a": sample}, types=types, max_side=8)
    tensors = Dataset(
        store, "test", ["hot", "time"], transforms=[lambda frame, _: frame.but({"gain": 2.0}), Flip(1)], plain=["gain"]
    )[0]
    assert tensors["hot"].shape == (3, 6, 8) and (tensors["time"], tensors["time_valid"]) == (0, False)
    with pytest.raises(prep.PrepError, match="`valid` is the key of `depth`'s mask"):
        Dataset(store, "test", ["depth", "valid"])
    panels = {panel.title: panel for panel in Pictures(store, "a").gallery()}
    assert "Valid mask" in panels and "sky" not in [name for _, name in panels["Depth"].key]


def test_a_confidence_without_a_kind_is_shrunk(build):
    samples = {"a": {"confidence": np.full(SIZE, 0.5)}}
    store = store_of(build, samples, None, types=[Field("confidence", "float32", ("y", "x"))], max_side=8)
    assert store[0]["confidence"].tolist() == [[0.5] * 8] * 6


@dataclass(frozen=True)
class Odd(Recipe):
    name, needs = "odd", ()
    own_time: bool = True

    def describe(self, raw):
        stored = (fields.DEPTH, Field("points", "float32", ("n", 3)), Field("time", "float64", ()))
        return Description(stored[: 2 + self.own_time], Depth(), (4, 4), (4, 4), info={"count": np.int64(3)})

    def scan(self, raw):
        return (Item(f"s/{n}", "s", "train", {}, {"n": n}, n / 2 if n else None) for n in np.arange(3))

    def convert(self, files):
        sample = {"depth": np.ones((4, 4), np.float32), "points": np.ones((20_000 * files.data["n"], 3), np.float32)}
        return sample | ({"time": 10.0 * files.data["n"]} if self.own_time else {})


def test_scalars_lists_and_numpy_numbers(run):
    run(Odd, max_side=2)
    store = prep.open("toy.zarr")
    assert [(s["time"].shape, s["time"], len(s.get("points", ()))) for s in store] == [
        ((), 10 * n, 20_000 * n) for n in range(3)
    ]
    batch = collate(list(Dataset(store, fields=["time", "points"], transforms=[Crop(1), Flip()])))
    assert batch["time"].tolist() == [10, 20] and batch["points_valid"].sum(1).tolist() == [20_000, 40_000]
    assert xarray.open_zarr("toy.zarr")["time"].values.ravel().tolist() == [0, 10, 20]
    assert run(Odd, max_side=2).worked == 0 and prep.verify("toy.zarr", workers=0).ok


def test_scene_and_time_come_from_the_scan_and_stay_out_of_the_digest(run, monkeypatch):
    first = run(Odd, own_time=False)
    assert [(s["scene"], s.get("time")) for s in prep.open("toy.zarr")] == [("s", None), ("s", 0.5), ("s", 1)]
    scan = Odd.scan
    monkeypatch.setattr(Odd, "scan", lambda *both: (item._replace(scene="t", time=7) for item in scan(*both)))
    second = run(Odd, own_time=False)
    assert second.worked == 0 and second.manifest.summary.digest == first.manifest.summary.digest
    assert {(s["scene"], s["time"]) for s in prep.open("toy.zarr")} == {("t", 7)}


@pytest.mark.parametrize(
    ("field", "message"),
    [
        (Field("id", "uint8", ()), "one word"),
        (Field("depth_shape", "uint8", ()), "one word"),
        (Field("a", "uint8", ("y", "x"), kind="lable"), "no kind 'lable'"),
        (Field("a", "uint8", ("h", "w")), "shape"),
        (Field("a", "float32", (2, "y", "x"), kind="plain"), "channels last"),
        (Field("a", "str", ()), "no type of numbers"),
        (Field("a", "longdouble", ()), "that a store can hold"),
    ],
)
def test_a_faulty_declaration_is_refused(field, message):
    with pytest.raises(prep.PrepError, match=message):
        kinds.declared([field], "mine")


@pytest.mark.parametrize("like", ["depth", "flow"])
def test_a_derived_field_follows_crop_and_flip(build, like):
    store = store_of(build, {"a": SAMPLE}, tile=(4, 4), out=Path("given.zarr"))
    prep.derive(store.location, "teacher", lambda sample: sample[like], like=like, workers=0)
    wanted = {"split": "test", "fields": [like, "teacher"], "seed": 3}
    whole, moved = (Dataset(store.location, **wanted, transforms=t)[0] for t in ([], [Crop(5, centre=True), Flip(1)]))
    expected = whole["teacher"][..., 3:8, 5:10].flip(-1) * (
        torch.tensor([-1, 1])[:, None, None] if like == "flow" else 1
    )
    assert torch.equal(moved["teacher"], expected) and torch.equal(moved["teacher"], moved[like])
