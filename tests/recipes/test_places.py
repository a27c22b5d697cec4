"""Splits under the datasets' real scene names, and wherever the data lies."""

import json
import re
import shutil
from collections import defaultdict
from pathlib import Path

import pytest

import prep
from prep import demo, registry
from prep.recipe import Item, split_by_scene
from tests.recipes import test_kitti, test_lsar, test_sintel, test_tum
from tests.recipes.support import assert_same, listed, run, scanned, source, write

SINTEL = """alley_1 alley_2, ambush_2 ambush_4 ambush_5 ambush_6 ambush_7 mountain_1, bamboo_1 bamboo_2, cave_2 cave_4,
bandage_1 bandage_2 sleeping_1 sleeping_2, market_2 market_5 market_6, shaman_2 shaman_3, temple_2 temple_3"""
ETH3D = """courtyard, delivery_area, electro, facade, kicker, meadow, office, pipes, playground, relief relief_2,
terrace terrace_2, terrains"""
TUM = """1_xyz 1_rpy 1_desk 1_desk2 1_room 1_360 1_floor 1_plant 1_teddy 1_xyz_validation,
2_desk 2_desk_with_person 2_flowerbouquet 2_flowerbouquet_brownbackground 2_metallic_sphere 2_metallic_sphere2 2_xyz,
3_walking_halfsphere 3_walking_xyz 3_sitting_xyz 3_long_office_household 3_cabinet 3_large_cabinet"""
MEGADEPTH = "0002 0003 0026, 0078 0178, 0100 0122, 0015, 0022, 0012, 0048"
PLACES = {"sintel": SINTEL, "eth3d": ETH3D, "tum": TUM, "megadepth": MEGADEPTH}


def items(name, raw, **options):
    return [found for found in scanned(name, raw, **options) if isinstance(found, Item)]


def splits_of(name, scenes):
    if name == "tum":
        files = {
            path: data for s in scenes for path, data in test_tum.sequence(name=f"rgbd_dataset_freiburg{s}").items()
        }
        return {i.scene.removeprefix("rgbd_dataset_freiburg"): i.split for i in items(name, source(write(files)))}
    path = {
        "sintel": "training/depth/{}/frame_0001.dpt",
        "eth3d": "{}/ground_truth_depth/dslr_images/DSC_0001.JPG",
        "megadepth": "{}/dense0/depths/a.h5",
    }[name]
    return {item.scene: item.split for item in items(name, listed(map(path.format, scenes)))}


def documented(name, split):
    """The names in the manual's table of held-out scenes."""
    text = (Path(__file__).parents[2] / "docs/datasets.md").read_text().partition("## Splits")[2]
    row = re.search(rf"^\| `{name}` \|.*", text, re.M)[0].split("|")
    return set(re.findall(r"`(\w+)`", row[{"val": 3, "test": 4}[split]]))


@pytest.mark.parametrize("name", PLACES)
def test_a_place_is_in_one_split_and_the_dataset_has_all_three(name):
    places = [place.split() for place in PLACES[name].split(",")]
    splits = splits_of(name, [scene for place in places for scene in place])
    assert [place for place in places if len({splits[scene] for scene in place}) > 1] == []
    assert set(splits.values()) == {"train", "val", "test"}


@pytest.mark.parametrize("name", ["sintel", "eth3d", "tum"])
def test_the_manual_lists_the_held_out_places(name):
    for split in ("val", "test"):
        assert documented(name, split) == set(registry.find(name).places.splits[split])


@pytest.mark.parametrize("name", ["sintel", "eth3d"])
def test_an_unknown_scene_is_hashed_by_its_place(name):
    splits = splits_of(name, [f"site{place}_{take}" for place in range(20) for take in (1, 2)])
    assert all(split == split_by_scene(scene.partition("_")[0]) for scene, split in splits.items())
    assert len(set(splits.values())) > 1


@pytest.mark.parametrize(
    "takes",
    [
        "rgbd_bonn_crowd rgbd_bonn_crowd2 rgbd_bonn_balloon_tracking",
        "kitchen_1 kitchen_2 kitchen_3",
        "Room Room2 Room3",
        "2024_01_05_kitchen_1 2024_01_05_kitchen_2 2024_01_05_kitchen_3",
        "living_room_traj0_frei_png living_room_traj1n_frei_png living_room_traj2_frei_png",
    ],
)
def test_the_takes_of_a_recording_in_tums_format_share_a_split(takes):
    files = {path: data for take in takes.split() for path, data in test_tum.sequence(name=take).items()}
    found = items("tum", source(write(files)), per_metre=5000)
    assert len({item.scene for item in found}) == 3 and len({item.split for item in found}) == 1


def test_megadepths_real_listing_has_no_photo_in_two_places(samples):
    places, scenes = registry.find("megadepth").places, defaultdict(set)
    for part in ("train", "val"):
        for path in json.loads((samples / f"megadepth/listings/cotr_megadepth_{part}.json").read_text()):
            scenes[Path(path).name.partition("_")[0]].add(path[:4])
    shared = {frozenset(found) for found in scenes.values() if len(found) > 1}
    assert all(len(set(map(places.of, group))) == 1 for group in shared)
    assert set().union(*shared) == {*places.same, *places.same.values()}
    splits = splits_of("megadepth", set().union(*scenes.values()))
    assert splits["0015"] == splits["0022"] == "test"
    for split in ("val", "test"):
        assert documented("megadepth", split) == {scene for scene in splits if splits[scene] == split}


def test_megadepth_scenes_that_share_a_photo_are_held_out_together():
    photos = {"5001": ["11_0123456789_o", "22_0123456789_o"], "0015": ["11_abcdef0123_b"], "5002": ["22_0123456789_o"]}
    names = [f"{scene}/dense0/depths/{stem}.h5" for scene, stems in photos.items() for stem in stems]
    assert {item.split for item in items("megadepth", listed(names))} == {"test"}
    assert {item.split for item in items("megadepth", listed(names[:2]))} == {"train"}


@pytest.mark.parametrize("folder", ["data_depth_annotated", "2011_09_26", "train"])
def test_kitti_knows_its_val_drives_without_their_folder(folder):
    drives = {f"2011_09_26_drive_{n:04}_sync": split for n, split in ((1, "train"), (5, "val"), (2, "test"))}
    files = {name: data for drive in drives for name, data in test_kitti.frame(drive, folder).items()}
    assert {item.scene: item.split for item in run("kitti", files).items.values()} == drives


def test_both_kitti_recipes_agree_with_the_real_val_list(samples):
    listed_val = {line.split()[0][11:] for line in (samples / "lists/monodepth2_benchmark_val.txt").open()}
    days = ("2011_09_26", "2011_09_28", "2011_09_29", "2011_09_30", "2011_10_03")
    drives = [f"{day}_drive_{number:04}_sync" for day in days for number in range(1, 230)]
    parts = ("image_02/data", "image_03/data", "proj_depth/groundtruth/image_02")
    raw = listed(f"{drive}/{part}/0000000005.png" for drive in drives for part in parts)
    mono, stereo = ({item.scene: item.split for item in items(name, raw)} for name in ("kitti", "kitti-stereo"))
    assert mono == stereo and len(mono) == len(drives)
    official = {item.scene for item in items("kitti", raw, protocol="benchmark") if item.split == "val"}
    assert official == listed_val | {"2011_09_28_drive_0037_sync"}


def test_a_drive_that_the_user_keeps_in_val_is_held_out_by_both_recipes():
    mine, other = (f"2011_09_26_drive_{number:04}_sync" for number in (1, 11))
    files = test_kitti.frame(mine, "val") | test_kitti.frame(other, "train")
    files |= {name.replace("image_02", "image_03"): data for name, data in files.items() if "/data/" in name}
    root = write(files)
    for name in ("kitti", "kitti-stereo"):
        for raw in (source(root), source(*root.iterdir())):
            assert {item.scene: item.split for item in items(name, raw)} == {mine: "val", other: "train"}
            assert mine[:-5] in registry.find(name)().describe(raw).splits


def test_a_raw_that_is_itself_called_val_is_never_guessed_at():
    files = {name.removeprefix("train/"): data for name, data in test_kitti.frame().items()}
    with pytest.raises(prep.PrepError, match="no official val drive"):
        run("kitti", write(files, "val"))


def test_kittis_other_protocol_converts_nothing():
    demo.generate("kitti", Path("raw"), frames=1, size=(16, 48))
    prep.run("kitti", "raw", workers=0, quiet=True)
    result = prep.run("kitti", "raw", protocol="benchmark", overwrite=True, workers=0, quiet=True)
    assert result.worked == 0 and result.difference.moved


def test_stereo_2015_takes_the_splits_of_the_drives_that_it_was_cut_from():
    raw = listed(f"training/image_{camera}/{scene:06}_10.png" for scene in range(200) for camera in (2, 3))
    splits = [item.split for item in sorted(items("kitti-stereo", raw), key=lambda item: item.id)]
    assert [splits.count(split) for split in ("train", "val", "test")] == [148, 2, 50]
    # The last scene of each: no known drive, and drives 0005, 0009 and 0011.
    assert [splits[scene] for scene in (1, 3, 12, 17)] == ["train", "val", "test", "train"]
    places = registry.find("kitti-stereo").places
    assert len(places.same) == 142 and places.of("training/000012") == places.of("2011_09_26_drive_0009_sync")


def test_verify_finds_a_place_in_two_splits(build):
    demo.generate("sintel", Path("raw"), scenes=2, frames=1, size=(16, 24))
    for folder in Path("raw/training").iterdir():
        for number, scene in enumerate(sorted(folder.iterdir()), 1):
            scene.rename(folder / f"market_{number + 4}")
    Path("splits").write_text("market_5 train\nmarket_6 test")
    (leak,) = prep.verify(build("sintel", "raw", splits="splits").location, workers=0, quiet=True).leaks
    assert "the place market (market_5, market_6) is in both train and test" in leak.what
    Path("splits").write_text("market val")
    assert {sample["split"] for sample in build("sintel", "raw", splits="splits")} == {"val"}


def test_moving_samples_converts_nothing_even_beside_a_rejected_one(run, raw):
    (raw / "a/000.depth").write_text("junk")
    run(max_rejected=0.1)
    Path("splits").write_text("a val\nb test")
    result = run(max_rejected=0.1, splits="splits", overwrite=True)
    assert result.worked == 0 and prep.open("toy.zarr")["b/000"]["split"] == "test"


def test_the_demo_has_real_scene_names():
    for name, real in PLACES.items():
        demo.generate(name, Path(name), frames=1, size=(16, 24))
        scenes = {item.scene.removeprefix("rgbd_dataset_freiburg") for item in items(name, source(name))}
        assert len(scenes) == 3 and scenes <= set(real.replace(",", " ").split())


ELSEWHERE = [
    ("lsar", test_lsar.view("tatra/out"), ["nepal/mine", "yosemite_publish/a/b"]),
    ("lsar", test_lsar.view("tatra/export/out"), ["nepal/mine"]),
    ("sintel", {name[9:]: data for name, data in test_sintel.frame().items()}, ["test", "test/sintel"]),
    ("kitti", {name.removeprefix("train/"): data for name, data in test_kitti.frame().items()}, ["val/kitti"]),
]


@pytest.mark.parametrize(("name", "files", "folders"), ELSEWHERE, ids=[case[0] for case in ELSEWHERE])
def test_folders_above_raw_change_no_id_and_no_split(name, files, folders):
    expected = run(name, files)
    assert set(expected.splits.values()) != {None}
    for folder in folders:
        assert_same(expected, run(name, write(files, folder)))
        shutil.rmtree(folder)


def test_a_raw_named_like_a_test_scene_is_never_guessed_at():
    expected = run("lsar", test_lsar.view("yosemite/export/run1/out"))
    assert set(expected.splits.values()) == {"test"}
    assert_same(expected, run("lsar", write(test_lsar.view("export/run1/out"), "a/yosemite")))
    for inner in ("renders/out", "tatra/export/out"):
        with pytest.raises(prep.PrepError, match=f"test scene nepal, and holds a folder {inner.partition('/')[0]}"):
            run("lsar", write(test_lsar.view(inner), f"{inner}/nepal"))


def test_raw_may_point_into_the_middle_of_a_dataset():
    whole = write(test_lsar.view())
    assert_same(run("lsar", whole), run("lsar", whole / test_lsar.OUTPUT))
    whole = write(test_sintel.frame(), "sintel")
    (item,) = items("sintel", source(whole / "training/final/cave_2", whole / "training/depth/cave_2"))
    assert item.id == "cave_2/frame_0001" and sorted(item.present()) == ["depth", "photo"]
