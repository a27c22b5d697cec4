import zipfile
from collections import Counter

import numpy as np
import pytest

from prep.errors import PrepError
from tests.recipes.support import NAN, hdf5, mat5, picture, run, scanned, source, without, write

MAIN = "nyu_depth_v2_labeled.mat"
DEPTHS = np.float32([[1.5, 2, 2.5], [3, 9.995, 0.713]])
LABELS = np.uint16([[0, 894, 894], [21, 21, 277]])
INSTANCES = np.uint8([[0, 1, 2], [1, 1, 1]])


def splits(train, test):
    return mat5(trainNdxs=(np.uint16(train)[:, None], "float64"), testNdxs=(np.uint16(test)[:, None], "float64"))


def download(count=3, **changes):
    def stacked(frame):
        return np.stack([frame(n).T for n in range(count)])

    variables = {
        "images": stacked(lambda n: picture(2, 3, n % 100)),
        "depths": stacked(lambda n: DEPTHS + n),
        "rawDepths": stacked(lambda n: np.where(LABELS > 0, DEPTHS, 0)),
        "labels": stacked(lambda n: LABELS),
        "instances": stacked(lambda n: INSTANCES),
        "names": ["book", "café"],
        "scenes": [f"kitchen_{n // 2}" for n in range(count)],
    }
    return {MAIN: hdf5(matlab=True, **variables | changes), "splits.mat": splits([3], [1, 2])}


def test_frames_are_transposed_and_count_from_one():
    outcome = run("nyu", download())
    assert outcome.splits == {"1": "test", "2": "test", "3": "train"}
    assert [item.scene for item in outcome.items.values()] == ["kitchen_0", "kitchen_0", "kitchen_1"]
    assert outcome.dataset.info["classes"] == ["unlabelled", "book", "café"]
    sample = outcome.samples["3"]
    np.testing.assert_array_equal(sample["rgb"], picture(2, 3, 2))
    np.testing.assert_array_equal(sample["depth"], DEPTHS + 2)
    np.testing.assert_array_equal(sample["segmentation"], LABELS)
    assert sample["instances"].tolist() == [[0, 3, 4], [1, 1, 2]]
    assert "intrinsics" not in sample


def test_raw_depth_keeps_its_holes():
    depth = run("nyu", download(), depth="rawDepths").samples["2"]["depth"]
    np.testing.assert_array_equal(depth, np.where(LABELS > 0, DEPTHS, NAN))


def test_full_size_frames_have_the_colour_cameras_intrinsics():
    main = hdf5(matlab=True, images=np.ones((1, 3, 640, 480), np.uint8), depths=np.ones((1, 640, 480), np.float32))
    outcome = run("nyu", download() | {MAIN: main})
    assert outcome.only["intrinsics"][0].tolist() == [518.857901, 0, 325.582449]
    assert outcome.only.keys() == {"rgb", "depth", "intrinsics"} and outcome.skipped.keys() == {"2", "3"}


def test_it_cannot_run_without_splits():
    with pytest.raises(PrepError, match=r"splits\.mat was not found"):
        run("nyu", without(download(), "splits"))


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("splits.mat", splits([0, 1], [2]), "count from 1"),
        ("splits.mat", splits([1, 2], [2]), "repeat a frame"),
        (MAIN, download()[MAIN][:4000], "unreadable HDF5"),
        (MAIN, hdf5(rgb=np.ones((2, 2))), "no variable images"),
    ],
    ids=["from zero", "overlap", "cut", "other file"],
)
def test_unusable_downloads_are_named(name, data, reason):
    with pytest.raises(PrepError, match=reason) as caught:
        run("nyu", download() | {name: data})
    assert str(caught.value).startswith(f"Cannot use {name}:")


@pytest.mark.parametrize(
    ("depths", "reason"), [(np.ones((1, 3, 2), np.uint16), "not metres"), (np.ones((1, 2, 3)), "differ in size")]
)
def test_derived_forms_are_rejected(depths, reason):
    run("nyu", download(1, depths=depths)).assert_rejected(MAIN, reason)


def test_workers_read_it_from_a_zip(build, scheduler):
    with zipfile.ZipFile("nyu.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in download().items():
            archive.writestr(name, data)
    store = build("nyu", "nyu.zip", scheduler=scheduler)
    np.testing.assert_array_equal([sample["depth"] for sample in store], [DEPTHS + n for n in range(3)])


def test_real_splits(samples):
    main = hdf5(matlab=True, images=np.ones((1449, 3, 3, 2), np.uint8), depths=np.ones((1449, 3, 2), np.float32))
    found = {item.id: item.split for item in scanned("nyu", source(write({MAIN: main}), samples / "nyu/splits.mat"))}
    assert Counter(found.values()) == {"train": 795, "test": 654}
    assert [found[id] for id in ("1", "2", "3", "8", "9", "1449")] == ["test", "test", "train", "train", "test", "test"]


def test_measured_depth_lies_beside_the_filled_one():
    sample = run("nyu", download()).samples["1"]
    np.testing.assert_array_equal(sample["measured_depth"], np.where(LABELS > 0, DEPTHS, NAN))
    assert "measured_depth" not in run("nyu", download(), depth="rawDepths").samples["1"]
