import shutil
import zipfile
from pathlib import Path

import imagecodecs
import numpy as np
import pytest

import prep
from prep.errors import PrepError
from prep.places import BY_FOLDER
from tests.recipes.support import NAN, assert_pose, encoded, npy, pfm, picture, png, run, untidy, without, write

COUNTS = np.uint16([[0, 1500, 65535], [1, 2000, 65534]])
METRES = np.float32([[NAN, 1.5, NAN], [0.001, 2, 65.534]])
TURNED = "0 -1 0 1\n1 0 0 2\n0 0 1 3\n0 0 0 1\n"


def exr(names):
    """Three channels of these names, in the file's order. The last is `METRES`, and the others are constant."""
    data = imagecodecs.exr_encode(np.dstack([METRES, np.ones_like(METRES), np.zeros_like(METRES)]))
    for old, new in zip("BGR", names, strict=True):
        data = data.replace(f"{old}\0\2\0\0\0".encode(), f"{new}\0\2\0\0\0".encode(), 1)
    return data


def capture(scene="kitchen", name="0001", depth=None, suffix="png"):
    return {
        f"{scene}/rgb/{name}.png": png(picture(2, 3)),
        f"{scene}/depth/{name}.{suffix}": png(COUNTS) if depth is None else depth,
    }


@pytest.mark.parametrize(
    ("suffix", "data", "per_metre"),
    [
        ("png", png(COUNTS), 1000),
        ("png", png(np.dstack([COUNTS] * 3)), 1000),
        ("npy", npy(COUNTS.astype(">i4")), 1000),
        ("npy", npy(np.asfortranarray(COUNTS, np.float32)), 1000),
        ("npy", npy(METRES[None].astype(float)), None),
        ("pfm", pfm(np.nan_to_num(METRES, nan=np.inf)), None),
        ("tif", imagecodecs.tiff_encode(COUNTS, compression="lzw"), 1000),
        ("tiff", imagecodecs.tiff_encode(np.nan_to_num(METRES, nan=-1)), None),
        ("exr", imagecodecs.exr_encode(np.dstack([np.nan_to_num(METRES, nan=1e10)] * 3)), None),
        ("exr", exr("BGZ"), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_form_of_depth_gives_the_same_metres(suffix, data, per_metre):
    depth = run("rgbd", capture(depth=data, suffix=suffix), per_metre=per_metre).only["depth"]
    np.testing.assert_allclose(depth, METRES, 1e-7)


@pytest.mark.parametrize("depth", [png(COUNTS), npy(np.full((2, 3), 1500, np.float32))], ids=["integers", "floats"])
def test_whole_numbers_need_a_unit(depth):
    with pytest.raises(PrepError, match=r"kitchen/depth/0001.png (holds whole|has values like).*--per-metre"):
        run("rgbd", capture(depth=depth))


@pytest.mark.parametrize(
    ("depth", "reason"),
    [
        (png(picture(2, 3)), "picture in colours"),
        (png(COUNTS.astype(np.uint8)), "preview"),
        (exr("BGX"), "named for depth"),
        (encoded(picture(2, 3)), "no PNG, NPY"),
        (npy(np.array([print]), allow_pickle=True), "does not hold numbers"),
        (npy(METRES)[:-1], "wrong length"),
        (png(np.ones((30, 10), np.uint16)), "cropped or turned"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_depth_is_rejected(depth, reason):
    (error,) = run("rgbd", capture(depth=depth), per_metre=1000).rejected.values()
    assert reason in error.reason and "depth/0001.png" in error.file


def test_a_jpeg_is_kept_and_a_small_map_grows_to_it(build):
    jpeg = encoded(picture(4, 6))
    raw = write(capture() | {"kitchen/rgb/2.jpg": jpeg, "kitchen/depth/2.png": png(COUNTS)})
    store = build("rgbd", raw, per_metre=1000)
    assert store.arrays("kitchen/2", ["rgb_file"])["rgb_file"].tobytes() == jpeg
    np.testing.assert_array_equal(store["kitchen/2"]["depth"], np.kron(METRES, np.ones((2, 2), np.float32)))
    assert [(sample["rgb"].shape, sample["time"]) for sample in store] == [((2, 3, 3), 1), ((4, 6, 3), 2)]


@pytest.mark.parametrize(
    ("photos", "depths"), [("frame-*.color.png", "frame-*.depth.png"), ("*.png", "*_depth.png"), ("*/a.png", "*/b.png")]
)
def test_the_star_joins_the_files(photos, depths):
    files = {f"hall/{photos}": png(picture(2, 3)), f"hall/{depths}": png(COUNTS)}
    outcome = run("rgbd", {n.replace("*", "x"): d for n, d in files.items()}, photos=photos, depths=depths, per_metre=1)
    assert list(outcome.samples) == ["hall/x"] and not outcome.skipped and outcome.items["hall/x"].time is None


def test_folders_of_one_name_are_told_apart_and_a_copy_is_not():
    raw = write(capture("chess/seq-01") | capture("fire/seq-01", "0002"))
    shutil.make_archive("raw/chess", "zip", "raw", "chess")
    assert list(run("rgbd", raw, per_metre=1000).samples) == ["chess/seq-01/0001", "fire/seq-01/0002"]


def test_photos_and_maps_may_come_in_two_archives():
    for (name, data), archive in zip(capture().items(), ("colour.zip", "maps.zip"), strict=True):
        with zipfile.ZipFile(archive, "w") as file:
            file.writestr(name, data)
    assert list(run("rgbd", ["colour.zip", "maps.zip"], per_metre=1000).samples) == ["kitchen/0001"]


def test_takes_of_one_place_share_it():
    places = {
        "kitchen": ["kitchen", "Kitchen_2", "kitchen/seq-03", "monday/kitchen", "kitchen/zed", "kitchen_take2"],
        "d435_hall": ["d435_hall", "2026-01-05/d435_hall"],
        "0a5c013435": ["0a5c013435"],
        "scene0707": ["scene0707_00", "scene0707_01/sensor_data"],
        "room_2": ["room_2", "room_2/take3"],
        "41069021": ["41069021"],
    }
    assert all(BY_FOLDER.of(scene) == place for place, scenes in places.items() for scene in scenes)


@pytest.mark.parametrize(
    ("option", "files"),
    [
        ("5,6,1,0.5", {}),
        ("K.txt", {"kitchen/K.txt": untidy("5 0 1\n0 6 0.5\n0 0 1\n")}),
        ("K.txt", {"K.txt": "5 6 1 0.5"}),
        ("K/*.txt", {"kitchen/K/0001.txt": "5 0 1 0\n0 6 0.5 0\n0 0 1 0\n0 0 0 1\n"}),
        ("elsewhere/K.txt", {"../elsewhere/K.txt": "5,6,1,0.5"}),
    ],
)
def test_every_form_of_intrinsics(option, files):
    k = run("rgbd", capture() | files, per_metre=1000, intrinsics=option).only["intrinsics"]
    assert k.tolist() == [[5, 0, 1], [0, 6, 0.5], [0, 0, 1]]


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, [[0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3]]),
        ({"pose_axes": "opengl"}, [[0, 1, 0, 1], [1, 0, 0, 2], [0, 0, -1, 3]]),
        ({"pose_axes": "ned"}, [[-1, 0, 0, 1], [0, 0, 1, 2], [0, 1, 0, 3]]),
        ({"pose_axes": "y-up"}, [[0, 1, 0, 1], [-1, 0, 0, -2], [0, 0, 1, 3]]),
        ({"world_to_camera": True}, [[0, 1, 0, -2], [-1, 0, 0, 1], [0, 0, 1, -3]]),
    ],
)
def test_a_list_and_matrices_give_the_same_pose(options, rows):
    listed = "frame,tx,ty,tz,qx,qy,qz,qw\n2,0,0,0,0,0,0,1\n1,1,2,3,0,0,0.70710678,0.70710678\n"
    files = capture() | {"kitchen/poses.csv": listed, "kitchen/pose/0001.txt": TURNED}
    for poses in ("poses.csv", "pose/*.txt"):
        assert_pose(run("rgbd", files, per_metre=1000, poses=poses, **options).only["pose"], rows)


def test_a_frame_that_the_tracker_lost_has_no_pose():
    outcome = run("rgbd", capture() | {"kitchen/0001.txt": "-inf " * 16}, per_metre=1000, poses="*.txt")
    assert "pose" not in outcome.only and outcome.counts == {"frames without a pose": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"photos": "rgb/0001.png"}, "Put it in quotes"),
        ({"photos": "/data/rgb/*.png"}, "inside a scene's folder"),
        ({"depths": "rgb/*"}, "same files"),
        ({"depths": "maps/*.png"}, r"maps/\*.png matches 0.*\n.*matches 2 file.*0001 of the scene hall"),
        ({"intrinsics": "525,319.5,239.5"}, "FX,FY,CX,CY"),
        ({"intrinsics": "K.txt"}, "K.txt is no file"),
        ({"poses": "pose/*.txt"}, "--poses has no file for any frame"),
        ({"poses": "kitchen.txt"}, r"not named or numbered like the frames \(77, against 0001"),
        ({"poses": "raw/kitchen/kitchen.txt"}, "one file for 2 scenes"),
        ({"pose_axes": "opengl"}, "Give --poses too"),
        ({"per_metre": 0}, "above 0"),
        ({"per_metre": 0.001}, "1000 for millimetres"),
        ({"intrinsics": "old.txt"}, "old.txt is no file"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(options, message):
    raw = write(capture() | capture("hall") | {"kitchen/kitchen.txt": "77 0 0 0 0 0 0 1\n", "other/old.txt": "5 5 1 1"})
    with pytest.raises(PrepError, match=message):
        prep.run("rgbd", raw, workers=0, quiet=True, **{"per_metre": 1000} | options)


def test_the_options_that_a_finding_names_mend_real_poses(samples, cli):
    """ARKitScenes' frames as a capture of one's own, with matrices from world to camera."""
    [folder] = samples.glob("arkitscenes/3dod/*/*/*_frames")
    prep.run("arkitscenes", folder.parent.parent, "known.zarr", workers=0, quiet=True)
    shutil.copytree(folder, "room")
    for sample in (known := list(prep.open("known.zarr"))):
        np.savetxt(f"room/{sample['id'].replace('/', '_')}.txt", np.linalg.inv(sample["pose"]))
    command = "run rgbd --raw room --photos lowres_wide/*.png --depths lowres_depth/*.png --per-metre 1000 --workers 0"
    command += " --intrinsics 211.949,211.949,127.933,95.9333 --poses *.txt"
    assert cli(*command.split(), "--no-check").returncode == 0
    assert "--world-to-camera --overwrite" in cli("check", "rgbd", "--workers", 0).stdout
    assert cli(*command.split(), "--world-to-camera", "--overwrite").returncode == 0
    assert cli("check", "rgbd", "--workers", 0).returncode == 0
    for ours, theirs in zip(prep.open(Path("data/stores/rgbd.zarr")), known, strict=True):
        for name in ("rgb", "depth", "intrinsics", "pose"):
            np.testing.assert_allclose(ours[name], theirs[name], atol=1e-9)


def frames(*names, scene="kitchen"):
    return {path: data for name in names for path, data in capture(scene, name).items()}


def positions(outcome):
    return [sample["pose"][0, 3] if "pose" in sample else None for _, sample in sorted(outcome.samples.items())]


def test_a_list_of_matrices_goes_by_the_frames_numbers():
    lines = "".join(f"1 0 0 {x} 0 1 0 0 0 0 1 0\n" for x in (5, 6, "nan", 8))
    files = frames("000", "002", "003") | {"kitchen/traj.txt": lines}
    assert positions(run("rgbd", files, per_metre=1000, poses="traj.txt")) == [5, None, 8]


@pytest.mark.parametrize("keys", ["0.0 0.5 1.0", "1 2 3"], ids=["seconds", "counted from 1"])
def test_a_list_that_is_keyed_otherwise_than_the_frames_is_refused(keys):
    files = frames("0", "1", "2") | {"kitchen/p.txt": "".join(f"{key} 0 0 0 0 0 0 1\n" for key in keys.split())}
    with pytest.raises(PrepError, match="not named or numbered like the frames"):
        run("rgbd", files, per_metre=1000, poses="p.txt")


def test_a_scene_takes_its_own_intrinsics_or_the_nearest_above_it():
    files = capture("a") | capture("b") | {"K.txt": "5 5 1 1", "a/K.txt": "7 7 1 1"}
    samples = run("rgbd", files, per_metre=1000, intrinsics="K.txt").samples
    assert [sample["intrinsics"][0, 0] for sample in samples.values()] == [7, 5]


def test_a_scenes_name_and_split_do_not_depend_on_the_others():
    alone = run("rgbd", files := capture("chess/seq-01") | capture("chess/seq-02"), per_metre=1000)
    assert alone.splits.items() < run("rgbd", files | capture("fire/seq-01"), per_metre=1000).splits.items()
    assert "chess/seq-01 and chess/seq-02, count as the one place chess" in alone.notes


def test_folders_named_for_splits_are_followed():
    files = capture("train/a") | capture("Test/b") | capture("val/hall/seq-01")
    assert run("rgbd", files, per_metre=1000).splits == {"a/0001": "train", "b/0001": "test", "hall/seq-01/0001": "val"}


def test_scenes_whose_files_have_equal_sizes_are_no_copies():
    files = {f"{top}/scan/rgb/1.bmp": encoded(picture(2, 3, n), "BMP") for n, top in enumerate("ab")}
    files |= {f"{top}/scan/depth/1.png": png(COUNTS) for top in "ab"}
    assert list(run("rgbd", files, per_metre=1000).samples) == ["a/scan/1", "b/scan/1"]


def test_scenes_may_lie_below_the_folders_of_photos_and_maps():
    files = {"rgb/hall/1.png": png(picture(2, 3)), "depth/hall/1.png": png(COUNTS)}
    assert list(run("rgbd", files, photos="rgb/*/*.png", depths="depth/*/*", per_metre=1000).samples) == ["hall/1"]


def test_an_archive_may_hold_the_folder_of_its_name():
    write(capture())
    for name in ("rgb", "depth"):
        shutil.make_archive(f"hall/{name}", "zip", "raw/kitchen", name)
    assert list(run("rgbd", "hall", per_metre=1000).samples) == ["hall/0001"]


def test_side_files_are_passed_over_and_two_maps_need_a_choice():
    files = capture() | {"kitchen/rgb/0001.json": "{}", "kitchen/rgb/stamps.txt": "1"}
    assert run("rgbd", files, per_metre=1000).items["kitchen/0001"].time == 1
    with pytest.raises(PrepError, match="Add the suffix"):
        run("rgbd", files | {"kitchen/depth/0001.npy": npy(METRES)})


def test_a_photo_with_16_bits_of_grey_keeps_its_tones():
    files = without(capture(), "rgb") | {"kitchen/rgb/0001.tif": imagecodecs.tiff_encode(COUNTS)}
    assert run("rgbd", files, per_metre=1000).only["rgb"][0, :, 1].tolist() == [0, 6, 255]
