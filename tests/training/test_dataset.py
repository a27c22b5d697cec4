import gc
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import prep
from prep import PrepError, fields
from prep.geometry import cameras
from prep.geometry.curves import Curve, Depth
from prep.store import shards
from prep.training import Crop, Dataset, Flip, Resize, collate
from tests.evaluation.support import store_of
from tests.training.support import NAMES, plain

NAN = np.nan


@pytest.mark.parametrize("name", NAMES)
def test_every_field_of_every_store_is_finite_and_equal_to_what_is_stored(stores, name):
    store = prep.open(stores / f"{name}.zarr")
    for field in store.fields:
        dataset = Dataset(store, None, [field], masks=False)
        assert len(dataset) == sum(field in sample for sample in store)
        sample = dataset[0]
        stored, tensor = store[sample["id"]][field], sample[field]
        expected = np.nan_to_num(stored) / (255 if stored.dtype == np.uint8 else 1)
        np.testing.assert_allclose(tensor.permute(1, 2, 0) if tensor.ndim == 3 else tensor, expected, rtol=1e-6)
        if field in ("depth", "ordinal"):
            np.testing.assert_array_equal(sample["valid" if field == "depth" else "ordinal_valid"], ~np.isnan(stored))


def test_masks_and_types(build):
    sample = {
        "rgb": [[[255, 0, 51]] * 2],
        "flow": [[[1, NAN], [-2, 3]]],
        "normals": [[[0, 0, 0], [0, 255, 255]]],
        "shading": [[[65535, 0, 0]] * 2],
        "segmentation": [[0, 60000]],
    }
    store = store_of(build, {"a": sample}, None, types=[fields.SHADING.but(dtype="uint16")])
    got = plain(Dataset(store, "test", list(sample), uint8=True)[0])
    assert got["rgb"] == [[[255, 255]], [[0, 0]], [[51, 51]]] and got["shading"][0] == [[1, 1]]
    assert got["flow"] == [[[0, -2]], [[0, 3]]] and got["normals"] == [[[0, -1]], [[0, 1]], [[0, 1]]]
    assert got["segmentation"] == [[0, 60000]]
    assert got["flow_valid"] == got["normals_valid"] == got["segmentation_valid"] == [[False, True]]


def test_mountains_need_masks_and_give_z_depth_in_metres(build):
    ray = {"depth": [[1000, 5, NAN, 1250]], "rgb": np.zeros((1, 4, 3)), "render": np.full((1, 4, 3), 255)}
    camera = {"intrinsics": cameras.intrinsics(4, 4, 0, 0)}
    samples = {"a": ray | camera | {"terrain": [[1, 0, 1, 1]], "split": "train"}, "new": ray}
    store = store_of(build, samples, Depth(Curve("log", 0, 250_000), "ray"), terrain=("mountain",))
    got = Dataset(store, depth="metres", input="render")[0]
    assert got["depth"][0].tolist() == pytest.approx([1000, 0, 0, 1000], rel=1e-5)
    assert got["valid"].tolist() == [[True, False, False, True]] and got["rgb"].min() == 1
    assert Dataset(store)[0]["depth"][0, 0] == pytest.approx(np.log1p(1000) / np.log1p(250_000))

    for split in (None, "test"):
        with pytest.raises(PrepError, match=r"such as new.*`prep masks "):
            Dataset(store, split)
    assert Dataset(store, "test", masks=False)[0]["valid"].tolist() == [[True, True, False, True]]
    with pytest.raises(PrepError, match=r"no camera.*such as new"):
        Dataset(store, None, masks=False, depth="metres")
    assert len(Dataset(store, None, masks=False, depth="metres", having=["intrinsics"])) == 1


def test_a_store_with_no_masks_at_all_names_the_command(build):
    with pytest.raises(PrepError, match="prep masks"):
        Dataset(store_of(build, {"a": {"depth": [[1.0]]}}, terrain=("mountain",)), "test", ["depth"])


def test_metres_undo_the_scaling_but_relative_depth_never_poses_as_metres(stores):
    stored, metres = (Dataset(stores / "kitti.zarr", None, depth=depth)[0]["depth"] for depth in ("stored", "metres"))
    torch.testing.assert_close(stored * 20_000, metres)
    with pytest.raises(PrepError, match="relative depth"):
        Dataset(stores / "megadepth.zarr", depth="metres")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"split": "val"}, "train or test"),
        ({"fields": ["flow"]}, "no `flow`"),
        ({"fields": "rgb"}, "a list"),
        ({"depth": "meters"}, "metres"),
        ({"input": "render"}, "no `render`"),
    ],
)
def test_mistakes_are_named(stores, options, words):
    with pytest.raises(PrepError, match=words):
        Dataset(stores / "nyu.zarr", **options)


def test_only_the_fields_asked_for_and_the_tiles_of_a_crop_are_read(build, monkeypatch):
    sample = {"rgb": np.zeros((64, 64, 3)), "depth": np.ones((64, 64)), "flow": np.zeros((64, 64, 2))}
    dataset = Dataset(store_of(build, {"a": sample}), "test", transforms=[Crop(16, centre=True), Flip()])
    read, decompress = [], shards._decompress
    monkeypatch.setattr(shards, "_decompress", lambda grid, *a: (read.append(grid.field.name), decompress(grid, *a)))
    dataset[0]
    assert sorted(read) == ["depth"] * 4 + ["rgb"] * 4


@pytest.mark.parametrize(
    ("name", "wanted"), [("geopose3k", ["rgb", "depth", "intrinsics"]), ("diw", ["rgb", "ordinal", "pairs"])]
)
def test_a_crop_of_tiles_equals_a_crop_of_the_whole_frame(stores, name, wanted):
    crop = Crop(16, cover=(0.5, 1))
    tiled, whole = (
        Dataset(stores / f"{name}.zarr", None, wanted, transforms=transforms, depth="metres", seed=1)
        for transforms in ([crop], [Resize(max_side=999), crop])
    )
    assert [plain(tiled[index]) for index in range(4)] == [plain(whole[index]) for index in range(4)]


@pytest.mark.parametrize("name", ["eden", "diw", "kitti"])
def test_resize_equals_max_side(stores, build, name):
    small = build(name, stores / "raw" / name, max_side=20)
    for wanted in (small.fields, [field for field in small.fields if field != "pairs"]):
        resized = Dataset(stores / f"{name}.zarr", None, wanted, transforms=[Resize(max_side=20)])
        assert plain(resized[0]) == plain(Dataset(small, None, wanted)[0])


def test_augmentations_follow_torch_unless_there_is_a_seed(stores):
    free, fixed = (Dataset(stores / "nyu.zarr", transforms=[Crop(8)], seed=seed) for seed in (None, 0))
    torch.manual_seed(0)
    first, second = plain(free[0]), plain(free[0])
    torch.manual_seed(0)
    assert second != first == plain(free[0])
    assert plain(fixed[0]) == plain(fixed[0])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_give_the_same_batches(stores, method):
    dataset = Dataset(stores / "nyu.zarr", transforms=[Crop(16), Flip()], seed=0)
    expected = list(map(plain, DataLoader(dataset, 2)))
    loader = DataLoader(dataset, 2, collate_fn=collate, num_workers=1, multiprocessing_context=method)
    assert list(map(plain, loader)) == expected


def test_memory_does_not_grow_with_epochs(stores):
    dataset = Dataset(stores / "nyu.zarr", transforms=[Crop(16), Flip()])

    def after(epochs):
        for index in [*range(len(dataset))] * epochs:
            dataset[index]
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        # Caches fill by some 30 kB. Keeping each sample would take over 1 MB.
        warm = after(5)
        assert after(50) - warm < 100_000
    finally:
        tracemalloc.stop()


def test_there_is_no_python_object_for_each_sample_that_a_forked_worker_would_copy(build):
    def freed(path):
        dataset = Dataset(path, "test", ["depth"])
        dataset[0]
        gc.collect()
        held = sys.getallocatedblocks()
        del dataset
        gc.collect()
        return held - sys.getallocatedblocks()

    def blocks(count):
        path = Path(store_of(build, {f"id{n}": {"depth": [[1.0]]} for n in range(count)}).location)
        gc.collect()
        gc.freeze()  # so that each collection visits only the dataset
        # By the median of what deleting it frees, as the test cluster's threads allocate and free meanwhile.
        return np.median([freed(path) for _ in range(7)])

    assert blocks(400) - blocks(2) < 200


def test_collate_pads_pairs_and_explains_mixed_sizes(build):
    pair, photo = [0, 0, 0, 1, 1], np.zeros((1, 2, 3))
    samples = {"a": {"pairs": [pair], "rgb": photo}, "b": {"pairs": [pair] * 2, "rgb": photo}}
    dataset = Dataset(
        store_of(build, samples | {"c": {"pairs": [pair], "rgb": photo[[0, 0]]}}, None), "test", ["rgb", "pairs"]
    )
    batch = plain(collate([dataset[0], dataset[1]]))
    assert batch["pairs"] == [[pair, [0] * 5], [pair] * 2] and batch["pairs_valid"] == [[True, False], [True, True]]
    assert batch["id"] == ["a", "b"]
    with pytest.raises(PrepError, match="Resize or a Crop"):
        collate([dataset[0], dataset[2]])


@pytest.mark.parametrize("options", [{"transforms": Flip()}, {"transforms": [Flip]}, {"having": "sky"}, {"seed": -1}])
def test_arguments_of_the_wrong_form_are_named(stores, options):
    with pytest.raises(PrepError, match=f"`{next(iter(options))}` is a"):
        Dataset(stores / "nyu.zarr", **options)


def test_the_split_all_is_every_sample_as_in_prep_eval(stores):
    assert len(Dataset(stores / "nyu.zarr", "all")) == len(Dataset(stores / "nyu.zarr", None)) == 8
