import csv
import shutil
from collections import Counter, defaultdict

import numpy as np

from prep.recipes.arkitscenes import scenes
from tests.recipes.support import NAN, assert_pose, assert_values, picture, png, run, source, without, write


def video(number=7, fold="Training", stamp="9.999", lens="10.000", track="9.99952 0 0 1.5707963268 1 0 0\n"):
    top = f"3dod/{fold}/{number}/{number}_frames/lowres"
    return {
        f"{top}_wide/{number}_{stamp}.png": png(picture(2, 3)),
        f"{top}_depth/{number}_{stamp}.png": png(np.uint16([[0, 1000, 2500], [1, 2, 3]])),
        f"{top}_wide_intrinsics/{number}_{lens}.pincam": "3 2 5 6 1.5 0.5",
        f"{top}_wide.traj": track,
    }


def test_stamps_that_were_rounded_apart_still_join():
    sample = run("arkitscenes", video()).only
    np.testing.assert_array_equal(sample["depth"][0], np.float32([NAN, 1, 2.5]))
    assert sample["intrinsics"][:2].tolist() == [[5, 0, 1.5], [0, 6, 0.5]]
    assert_pose(sample["pose"], [[0, 1, 0, 0], [-1, 0, 0, 1], [0, 0, 1, 0]])


def test_a_neighbouring_frame_lends_no_camera():
    assert run("arkitscenes", video(lens="10.016", track="10.016 0 0 0 0 0 0\n")).only.keys() == {"rgb", "depth"}


def test_a_visit_is_in_one_split():
    listed = {"3dod/metadata.csv": "video_id,visit_id,sky_direction,fold\n1,50.0,Up,Training\n2,50.0,Up,Validation\n"}
    listed["3dod/metadata.csv"] += "3,NA,Up,Training\n4,NA,Up,Validation\n"
    items = run("arkitscenes", video(1) | video(3) | video(41159521) | listed).items.values()
    assert {(i.scene, i.split) for i in items} == {("50/1", "val"), ("3", "train"), ("381879/41159521", "val")}


def test_a_video_without_a_split_is_skipped_with_advice():
    outcome = run("arkitscenes", video(fold="mine"))
    assert not outcome.samples and "3dod_train_val_splits.csv" in outcome.notes


def test_intrinsics_for_another_size_are_rejected():
    files = without(video(), "pincam") | {"lowres_wide_intrinsics/7_9.999.pincam": "256 192 5 6 1 1"}
    run("arkitscenes", files).assert_rejected(".pincam", "not of the size")


def test_real_frames(build, samples):
    store = build("arkitscenes", samples / "arkitscenes")
    sample = store["40777060/108.760"]
    assert (sample["scene"], sample["split"], sample["time"]) == ("369709/40777060", "train", 108.76)
    assert_values(sample["depth"], {(0, 0): 1.226, (96, 128): 1.580, (150, 40): 2.314})
    assert (sample["depth"].min(), sample["depth"].max()) == (np.float32(1.182), np.float32(2.570))
    assert sample["intrinsics"][:2].tolist() == [[211.949, 0, 127.933], [0, 211.949, 95.9333]]
    assert_pose(
        sample["pose"],
        [
            [0.488360, -0.026151, -0.872250, -1.204032],
            [-0.000430, -0.999558, 0.029728, 2.683623],
            [-0.872642, -0.014143, -0.488155, -0.044524],
        ],
    )
    assert len(store) == 4 and "pose" in store["40777060/110.359"]


def test_the_real_list_puts_no_visit_in_two_splits(samples):
    path = samples / "arkitscenes/extras/3dod_train_val_splits.csv"
    found, visits = scenes(source(path), ()), defaultdict(set)
    for row in csv.DictReader(path.read_text().splitlines()):
        visits[row["visit_id"]].add(found[row["video_id"]][1])
    assert all(len(splits) == 1 for splits in visits.values())
    assert Counter(split for _, split in found.values()) == {"train": 4496, "val": 551}
    assert scenes(source(write(video(41159526))), ())["41159526"] == found["41159526"]


def test_a_videos_own_archive_gives_its_split_even_without_a_trajectory():
    write(without(video(fold="Validation"), "traj"))
    shutil.make_archive("download/Validation/7", "zip", "raw/3dod/Validation", "7")
    assert run("arkitscenes", "download").splits == {"7/9.999": "val"}
