from collections import Counter

import numpy as np
import pytest
from PIL import Image

from prep.errors import PrepError
from prep.recipe import Item
from prep.recipes.nyu.official import official_splits
from prep.recipes.nyu.scenes import PLACES, labelled_frames
from tests.recipes.support import encoded, hdf5, listed, picture, png, run, scanned
from tests.recipes.test_nyu import download

RGB, MM = picture(2, 3), png(np.full((2, 3), 2500, np.uint16))
FRAME = hdf5(rgb=RGB.transpose(2, 0, 1), depth=np.full((2, 3), 2.5, np.float32))


def bts(folder, number=45):
    return {f"{folder}/rgb_{number:05}.jpg": encoded(RGB), f"{folder}/sync_depth_{number:05}.png": MM}


REPACKS = {
    "bts": bts("sync/kitchen_0028b", 1) | bts("official_splits/test/kitchen", 0),
    "fastdepth": {"nyudepthv2/train/kitchen_0028b/00001.h5": FRAME, "nyudepthv2/val/official/00001.h5": FRAME},
    "densedepth": {
        "data/nyu2_train/kitchen_0028b_out/1.jpg": encoded(RGB),
        "data/nyu2_train/kitchen_0028b_out/1.png": png(np.full((2, 3), 64, np.uint8)),
        "data/nyu2_test/00000_colors.png": png(RGB),
        "data/nyu2_test/00000_depth.png": MM,
    },
    "marigold": {f"test/kitchen_0004/{n}_0001.png": d for n, d in (("rgb", png(RGB)), ("depth", MM), ("filled", MM))},
}


@pytest.mark.parametrize("name", REPACKS)
def test_each_gives_metres_scenes_and_the_official_ids(name):
    outcome = run("nyu", REPACKS[name])
    video = {} if name == "marigold" else {"kitchen_0028b/00001": ("kitchen_0028b", "train")}
    assert {id: (i.scene, i.split) for id, i in outcome.items.items()} == {"1": ("kitchen_0004", "test")} | video
    for id, sample in outcome.samples.items():
        np.testing.assert_allclose(sample["depth"], 64 / 255 * 10 if name == "densedepth" and id != "1" else 2.5)
        assert sample["rgb_file"].tobytes() == encoded(RGB) if "rgb_file" in sample else (sample["rgb"] == RGB).all()
    assert len(outcome.samples) == len(outcome.items) and not outcome.skipped
    assert outcome.dataset.info["truth"] == ("measured" if name in ("bts", "marigold") else "filled")


def test_no_video_of_a_test_room_or_of_an_unknown_one_is_train():
    outcome = run("nyu", bts("sync/kitchen_0004b") | bts("train/kitchen_0004") | bts("mine"))
    assert {id: outcome.splits[id] for id in outcome.samples} == {"mine/00045": "val"}
    assert "kitchen_0004b is left out" in outcome.notes


def test_a_number_that_contradicts_its_folder_is_skipped():
    assert list(run("nyu", bts("official_splits/train/bathroom", 45)).skipped.values()) == [
        "its number is not in that split"
    ]


def test_the_official_file_goes_first_and_two_repacks_need_a_choice():
    outcome = run("nyu", download() | REPACKS["bts"])
    assert len(outcome.samples) == 3 and "--release bts" in outcome.notes
    assert len(run("nyu", download() | REPACKS["bts"], release="bts").samples) == 2
    with pytest.raises(PrepError, match=r"bts and marigold.*--release"):
        run("nyu", REPACKS["bts"] | REPACKS["marigold"])
    with pytest.raises(PrepError, match="only filled depth"):
        run("nyu", REPACKS["fastdepth"], depth="rawDepths")


def test_the_table_of_rooms_agrees_with_the_real_splits(samples):
    frames = labelled_frames()
    assert {n: split for n, (_, split) in frames.items()} == official_splits((samples / "nyu/splits.mat").read_bytes())
    assert Counter(split for _, split in set(frames.values())) == {"train": 249, "test": 215}


def test_the_real_lists_of_bts(samples):
    tops = {"train": "sync", "test": "official_splits/test/"}
    rows = (
        (tops[n], line.split()) for n in tops for line in (samples / f"lists/bts_nyu_{n}.txt").read_text().splitlines()
    )
    items = [
        i for i in scanned("nyu", listed(top + name for top, row in rows for name in row[:2])) if isinstance(i, Item)
    ]
    assert Counter(item.split for item in items) == {"train": 22_848, None: 1_383, "test": 654}
    rooms = {split: {PLACES.of(i.scene) for i in items if i.split == split} for split in ("train", "test", None)}
    assert rooms["train"].isdisjoint(rooms["test"]) and rooms[None] == {"bookstore_0001"}
    assert all(item.scene.startswith(item.files["photo"].name.split("/")[1]) for item in items if item.split == "test")


def test_real_frames_of_bts(build, samples):
    store = build("nyu", samples / "nyu/bts_form")
    with Image.open(samples / "nyu/bts_form/sync_depth_00050.png") as counts:
        np.testing.assert_allclose(np.nan_to_num(store["bts_form/00050"]["depth"]), np.asarray(counts) / 1000)
    assert len(store) == 3 and store[0]["intrinsics"][0, 0] == 518.857901


def test_test_frames_are_known_among_the_videos_too():
    assert run("nyu", bts("nyu/bathroom") | bts("nyu/kitchen_0028b")).splits == {
        "46": "test",
        "kitchen_0028b/00045": "train",
    }
