import numpy as np
import pytest
from PIL import Image

from prep.errors import PrepError
from prep.geometry.timeline import associate
from prep.recipes.tum.metadata import frame_list, trajectory
from tests.recipes.support import NAN, assert_same, chunk, picture, png, run, untidy, without

NAME = "rgbd_dataset_freiburg2_desk"
COUNTS = np.uint16([[0, 5000, 12345], [1, 65535, 300]])


def sequence(colour=("1305031240.100000",), depth=("1305031240.110000",), name=NAME, track=""):
    files = {f"{name}/groundtruth.txt": track} if track else {}
    for kind, stamps in (("rgb", colour), ("depth", depth)):
        files[f"{name}/{kind}.txt"] = "# images\n# file\n# stamp name\n" + "".join(
            f"{s} {kind}/{s}.png\n" for s in stamps
        )
    files |= {f"{name}/rgb/{stamp}.png": png(picture(2, 3)) for stamp in colour}
    return files | {f"{name}/depth/{stamp}.png": png(COUNTS + np.uint16(n)) for n, stamp in enumerate(depth)}


def test_depth_is_in_fifths_of_a_millimetre_and_zero_is_unknown():
    outcome = run("tum", sequence())
    assert list(outcome.samples) == [f"{NAME}/1305031240.100000"]
    np.testing.assert_array_equal(outcome.only["depth"], np.float32([[NAN, 1, 2.469], [0.0002, 13.107, 0.06]]))
    np.testing.assert_array_equal(outcome.only["rgb"], picture(2, 3))


def test_a_depth_frame_is_used_once_and_not_by_line_number():
    colour = ("1305031240.100000", "1305031240.125000")
    outcome = run("tum", sequence(colour, ("1305031240.010000", "1305031240.115000")))
    assert list(outcome.samples) == [f"{NAME}/{colour[1]}"]
    assert outcome.only["depth"][0, 1] == np.float32(5001 / 5000)
    assert outcome.skipped == {f"{NAME}/{colour[0]}": "no free depth frame within 0.02 s"}


def test_limit_and_offset():
    files = sequence(depth=["1305031240.150000"])
    assert not run("tum", files).samples
    assert run("tum", files, max_difference=0.06).samples
    assert run("tum", files, offset=-0.05).samples
    assert not run("tum", files, offset=0.05).samples


def test_poses_are_interpolated_with_w_last_and_absent_in_gaps():
    track = "10.00 0 0 0 0 0 0 1.00009\n10.04 4 2 0 0 0 1 0\n22.00 0 0 0 0 0 0 1\n"
    stamps = ("9.0", "10.02", "15.0", "23.0")
    samples = run("tum", sequence(stamps, stamps, track=track)).samples
    assert len(samples) == 4
    assert [id for id, sample in samples.items() if "pose" in sample] == [f"{NAME}/10.02"]
    quarter_turn = [[0, -1, 0, 2], [1, 0, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]]
    np.testing.assert_allclose(samples[f"{NAME}/10.02"]["pose"], quarter_turn, atol=1e-9)


def test_intrinsics_follow_the_name_and_are_never_guessed():
    def full_size(name):
        files = sequence(["1.0"], ["1.0"], name)
        photo, depth = png(np.ones((480, 640, 3), np.uint8)), png(np.ones((480, 640), np.uint16))
        return files | {f"{name}/rgb/1.0.png": photo, f"{name}/depth/1.0.png": depth}

    assert run("tum", full_size(NAME)).only["intrinsics"][1].tolist() == [0, 521.007327, 249.701764]
    assert run("tum", full_size("kitchen"), camera="ros", per_metre=5000).only["intrinsics"][0].tolist() == [
        525,
        0,
        319.5,
    ]
    unnamed = run("tum", full_size("kitchen"), per_metre=5000)
    assert "intrinsics" not in unnamed.only and "kitchen has no intrinsics" in unnamed.notes
    assert "intrinsics" not in run("tum", sequence()).only


def test_a_unit_is_never_assumed_for_another_recording():
    office = sequence(name="my_office")
    with pytest.raises(PrepError, match=r"my_office.*--per-metre"):
        run("tum", office)
    both = run("tum", office | sequence(), per_metre=1000).samples
    assert {id.partition("/")[0]: sample["depth"][0, 1] for id, sample in both.items()} == {"my_office": 5, NAME: 1}


@pytest.mark.parametrize(("value", "message"), [(1000, "Leave out"), (0, "above 0"), (float("nan"), "finite")])
def test_a_unit_that_cannot_hold_is_refused(value, message):
    with pytest.raises(PrepError, match=f"--per-metre.*{message}|{message} --per-metre"):
        run("tum", sequence(), per_metre=value)


def test_depth_with_a_transparent_value():
    files = sequence()
    name = f"{NAME}/depth/1305031240.110000.png"
    marked = files[name][:33] + chunk(b"tRNS", b"\0\0") + files[name][33:]
    assert_same(run("tum", files), run("tum", files | {name: marked}))


def test_untidy_lists_and_upper_case():
    files = sequence(track="1305031240.09 0 0 0 0 0 0 1\n1305031240.11 1 0 0 0 0 0 1\n")
    changed = {
        n.replace(".png", ".PNG").replace("/rgb/", "/RGB/"): untidy(d) if n.endswith("txt") else d
        for n, d in files.items()
    }
    assert_same(run("tum", files), run("tum", changed))


def test_missing_frames_are_skipped_and_eight_bit_depth_is_rejected():
    assert list(run("tum", without(sequence(), "/depth/")).skipped.values()) == ["no depth file"]
    files = sequence() | {f"{NAME}/depth/1305031240.110000.png": png(COUNTS.astype(np.uint8))}
    run("tum", files).assert_rejected("depth/1305031240.110000.png", "not a 16-bit")


def test_a_broken_list_names_its_file_and_line():
    with pytest.raises(PrepError, match="line 2") as caught:
        run("tum", sequence(track="1 0 0 0 0 0 0 1\n2 0 0\n"))
    assert f"{NAME}/groundtruth.txt:" in str(caught.value)


def test_real_excerpt(build, samples):
    folder = samples / "tum/rgbd_dataset_freiburg1_rpy"
    rows = [line.split() for line in (samples / "tum/expected_associations_rpy_excerpt.txt").read_text().splitlines()]
    store = build("tum", folder)
    assert len(rows) == 25 and store.ids == [f"{folder.name}/{row[0]}" for row in rows]
    for sample, (_, colour, _, depth) in zip(store, rows, strict=True):
        with Image.open(folder / colour) as photo, Image.open(folder / depth) as counts:
            np.testing.assert_array_equal(sample["rgb"], photo)
            metres = np.asarray(counts) / 5000
        np.testing.assert_array_equal(sample["depth"], np.where(metres > 0, metres, NAN).astype(np.float32))
        assert sample["intrinsics"][0, 0] == 517.306408 and "pose" in sample


def test_real_full_lists(samples):
    folder = samples / "tum/full_lists/freiburg1_rpy"
    colour, depth = (frame_list((folder / name).read_bytes()) for name in ("rgb.txt", "depth.txt"))
    expected = [line.split()[::2] for line in (folder / "expected_associations.txt").read_text().splitlines()]
    assert len(expected) == 694
    assert [[colour[a][0], depth[b][0]] for a, b in associate(colour, depth, 0.02)] == expected


def test_real_trajectory_has_no_pose_in_its_gaps(samples):
    path = samples / "tum/full_lists/freiburg2_desk/groundtruth.txt"
    stamps, track = np.unique(np.loadtxt(path, usecols=0)), trajectory(path.read_bytes())
    assert sum(track.at(middle, 0.1) is None for middle in (stamps[1:] + stamps[:-1]) / 2) == 27


def test_one_sequence_linked_at_the_default_place_keeps_its_name(samples, build, tmp_path):
    (tmp_path / "tum").symlink_to(samples / "tum/rgbd_dataset_freiburg1_rpy")
    sample = build("tum", tmp_path / "tum", limit=1)[0]
    assert sample["id"].startswith("rgbd_dataset_freiburg1_rpy/") and "intrinsics" in sample


def test_per_metre_outweighs_a_head_that_was_copied_from_tum():
    files = sequence(name="tum")
    files["tum/rgb.txt"] = f"# file: '{NAME}.bag'\n{files['tum/rgb.txt']}"
    theirs, mine = (run("tum", files, **options).only for options in ({}, {"per_metre": 1000}))
    np.testing.assert_allclose(mine["depth"], 5 * theirs["depth"], rtol=1e-6)


def full_size(files):
    photo, depth = png(np.ones((480, 640, 3), np.uint8)), png(np.full((480, 640), 10_000, np.uint16))
    return {name: photo if "/rgb/" in name else depth if "/depth/" in name else data for name, data in files.items()}


def test_bonn_has_its_own_camera_and_a_listed_map_that_is_absent_takes_no_photo():
    stamps = ("72.90172", "72.91872")
    files = sequence(["72.91372"], stamps, "rgbd_bonn_balloon", "72.9 1 2 3 0 0 0 1\n72.95 1 2 3 0 0 0 1\n")
    outcome = run("tum", without(full_size(files), stamps[1]))
    assert outcome.items["rgbd_bonn_balloon/72.91372"].files["depth"].name.endswith("72.90172.png")
    assert outcome.only["intrinsics"][0].tolist() == [542.822841, 0, 315.59352] and (outcome.only["depth"] == 2).all()
    # The markers' rotation over its scale, at the tracked place with x negated and y and z swapped.
    published = [[1.0157, 0.1828, -0.2389], [0.0009, -0.8431, -0.6413], [-0.3009, 0.6147, -0.8085]]
    np.testing.assert_allclose(outcome.only["pose"][:3, :3], np.divide(published, 1.0593), atol=2e-4)
    np.testing.assert_allclose(outcome.only["pose"][:3, 3], [-0.9887, 2.9902, 2.0111])


@pytest.mark.parametrize("name", ["living_room_traj0_frei_png", "renamed"])
def test_icl_nuim_is_paired_by_its_list_and_its_poses_are_mirrored(name):
    files = without(full_size(sequence("012", "012", name)), ".txt")
    files[f"{name}/associations.txt"] = "".join(f"{n} depth/{n}.png {n} rgb/{n}.png\n" for n in range(3))
    files[f"{name}/livingRoom0.gt.freiburg"] = "1 0 0 -2.25 0 0 0 1\n2 1 2 3 0 0 0.70710678 0.70710678\n"
    first, _, third = run("tum", files).samples.values()
    assert "pose" not in first and first["intrinsics"][1].tolist() == [0, 480, 239.5] and (first["depth"] == 2).all()
    np.testing.assert_allclose(third["pose"][:3], [[0, 1, 0, 1], [-1, 0, 0, -2], [0, 0, 1, 3]], atol=1e-8)


def test_eth3d_slam_is_known_by_name_and_camera_together():
    def recording(name, focal):
        return sequence(name=name) | {f"{name}/calibration.txt": f"{focal} {focal} 354.5 186.5\n"}

    sample = run("tum", recording("cables_1", 726.25)).only
    assert sample["intrinsics"][:2].tolist() == [[726.25, 0, 354.5], [0, 726.25, 186.5]] and sample["depth"][0, 1] == 1
    for name, focal in (("cables_1", 600), ("my_office", 726.25)):
        with pytest.raises(PrepError, match="--per-metre"):
            run("tum", recording(name, focal))
    assert run("tum", recording("my_office", 600), per_metre=1000).only["intrinsics"][0, 0] == 600
    one_room = ("cables_1", "einstein_global_light_changes_2", "plant_scene_1", "sofa_1", "repetitive")
    theirs = run("tum", {path: data for name in one_room for path, data in recording(name, 726.25).items()})
    assert set(theirs.splits.values()) == {"train"} and "rooms of" in theirs.dataset.splits
    assert set(run("tum", recording("sofa_1", 600), per_metre=1000).splits.values()) == {"test"}


def test_icl_nuim_is_split_by_room_whatever_its_folders_are_called():
    tracks = {
        "lr_kt0": "livingRoom0",
        "living_room_traj1_frei_png": "livingRoom1",
        "of0": "traj0",
        "traj1_frei_png": "traj1",
    }
    files = {path: data for name in tracks for path, data in sequence(name=name).items()}
    outcome = run("tum", files | {f"{name}/{track}.gt.freiburg": "1 0 0 0 0 0 0 1\n" for name, track in tracks.items()})
    splits = {item.scene: item.split for item in outcome.items.values()}
    assert [splits[name] for name in tracks] == ["val", "val", "train", "train"]
