"""The `time` of samples in a sequence."""

import pytest

from prep.recipe import Item
from tests.recipes.support import listed, scanned, source

DRIVE = "2011_09_26_drive_0051"


def times(name, raw):
    return {item.id: item.time for item in scanned(name, raw) if isinstance(item, Item)}


def test_tum_gives_the_colour_stamp_in_seconds(samples):
    found = times("tum", source(samples / "tum/rgbd_dataset_freiburg1_rpy"))
    rows = (samples / "tum/expected_associations_rpy_excerpt.txt").read_text().splitlines()
    assert sorted(found.values()) == [float(row.split()[0]) for row in rows]
    assert found["rgbd_dataset_freiburg1_rpy/1305031240.729633"] == 1305031240.729633


def test_sintel_and_kitti_give_frame_numbers(samples):
    frames = {"alley_1/frame_0001": 1, "alley_1/frame_0002": 2, "alley_2/frame_0001": 1, "market_2/frame_0001": 1}
    assert times("sintel", source(samples / "sintel")) == frames
    frames = {f"2011_09_26_drive_0001_sync/image_02/{number:010}": number for number in (5, 50)}
    assert times("kitti", source(samples / "kitti")) == frames


def test_a_cropped_kitti_frame_has_its_number_in_the_drive():
    raw = listed([f"val_selection_cropped/image/{DRIVE}_sync_image_0000000017_image_03.png"])
    assert list(times("kitti", raw).values()) == [17]


def test_only_one_form_of_a_drive_gives_its_time(samples):
    day, numbers = samples / "kitti-stereo/2011_09_26", (23, 218, 379)
    sync, extract = ({f"{DRIVE}_{form}/{n:010}": n for n in numbers} for form in ("sync", "extract"))
    assert times("kitti-stereo", source(day)) == sync | dict.fromkeys(extract)
    assert times("kitti-stereo", source(day / f"{DRIVE}_extract", day / "calib_cam_to_cam.txt")) == extract


def test_stereo_2015_has_two_frames_in_each_scene():
    raw = listed(f"training/image_{camera}/000003_{frame}.png" for camera in "23" for frame in (10, 11))
    assert times("kitti-stereo", raw) == {"training/000003_10": 10, "training/000003_11": 11}


def test_eden_gives_none_as_a_scene_holds_many_sequences(samples):
    names = (samples / "eden/sample_set_file_names.txt").read_text().split()
    assert set(times("eden", listed(names[::50])).values()) == {None}


@pytest.mark.parametrize("name", ["sintel", "kitti", "kitti-stereo", "tum"])
def test_time_makes_no_sample_stale(samples, name):
    items = [item for item in scanned(name, source(samples / name)) if isinstance(item, Item) and item.time]
    assert items
    for item in items:
        without = item._replace(time=None)
        assert (item.listing(), item.stamp()) == (without.listing(), without.stamp())
