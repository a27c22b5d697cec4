"""`python -m benchmarks.planted.table` plants every mistake in every set. Here each is planted in one."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import prep
from benchmarks.planted.captures import CAPTURES, Capture
from benchmarks.planted.mistakes import MISTAKES
from prep import demo
from prep.checking.judgement import KINDS

PLANT = {(each.kind, each.name): each.plant for each in MISTAKES}
EDGES, VIEWS = {"depth-orientation", "depth-registration"}, {"depth-scale", "pose-convention", "intrinsics"}
PLANES = {"depth-inverse", "depth-kind"}
CONFIRMED = {
    "tum": EDGES | PLANES | {"pose-convention"},
    "nyu": EDGES | PLANES,
    "sintel-flow": {"flow"},
    "kitti-stereo": {"stereo"},
    "eth3d": EDGES | PLANES | {"depth-scale", "stereo"},
    "megadepth": EDGES | PLANES | VIEWS,
    "arkitscenes": EDGES | PLANES | VIEWS,
    "colmap": VIEWS | {"normals"},
    "tartanair-v2": EDGES | PLANES | VIEWS | {"flow", "stereo"},
}
# The set for each mistake, and words that its evidence must have.
NAMED = {
    ("depth-orientation", "mirrored"): ("kitti", "mirrored left to right"),
    ("depth-orientation", "upside down"): ("colmap", "upside down"),
    ("depth-orientation", "turned by 180 degrees"): ("geopose3k", "look turned by 180"),
    ("depth-orientation", "transposed"): ("hypersim", "look transposed:"),
    ("depth-registration", "shifted by 3% of the width"): ("hypersim", "26 px right and 16 px down"),
    ("depth-registration", "zoomed by 1.1"): ("hypersim", "zoomed by 1.10:"),
    ("depth-registration", "from the next frame"): ("arkitscenes", "the frame after"),
    ("depth-inverse", "100 over depth"): ("kitti", "disparity"),
    ("depth-kind", "ray for z, or z for ray"): ("hypersim", "like z along"),
    ("depth-scale", "depth times 5"): ("middlebury", "times too large for the baseline"),
    ("depth-scale", "depth over 1000"): ("megadepth", "times too small"),
    ("depth-clipped", "millimetres for metres"): ("arkitscenes", "100% of the known pixels"),
    ("pose-convention", "world-to-camera"): ("arkitscenes", "look world-to-camera:"),
    ("pose-convention", "OpenGL's axes"): ("tartanair", "OpenGL's camera axes"),
    ("pose-convention", "mirrored in y"): ("colmap", "mirrored camera axes y-up"),
    ("pose-convention", "quaternion's order"): ("arkitscenes", "order x, y, z, w, read as w, x, y, z:"),
    ("intrinsics", "focal length times 1.3"): ("tartanair", "like fx 32"),
    ("intrinsics", "centre off by 12%"): ("tartanair", "cx 320, cy 240 for"),
    ("intrinsics", "for twice the size"): ("sintel", "2 times this size"),
    ("flow", "reversed"): ("sintel-flow", "axes -x,-y"),
    ("flow", "y up"): ("sintel-flow", "axes x,-y"),
    ("flow", "y then x"): ("sintel-flow", "axes y,x"),
    ("flow", "halved"): ("sintel-flow", "another unit"),
    ("normals", "OpenGL's axes"): ("colmap", "axes opengl"),
    ("normals", "facing away"): ("colmap", "axes -x,-y,-z"),
    ("normals", "in the world's frame"): ("colmap", "world's"),
    ("stereo", "photos swapped"): ("middlebury", "right photo"),
    ("stereo", "relative pose inverted"): ("kitti-grey", "behind the cameras"),
    ("stereo", "right centre 10 px lower"): ("kitti-grey", "from the epipolar lines"),
}


def with_status(audit, status):
    return {kind for kind, each in audit.checked.items() if each.status == status}


def changed(capture, change):
    return replace(capture, samples=[sample | change(sample) for sample in capture.samples])


@pytest.mark.parametrize("name", CAPTURES)
def test_real_data_gives_no_finding(name, capture, audit):
    found = audit(capture(name))
    assert not found.findings and tuple(found.checked) == KINDS
    assert with_status(found, "passed") >= CONFIRMED.get(name, set())
    assert all(each.evidence for each in found.checked.values())


@pytest.mark.parametrize(
    ("recipe", "folder", "options"),
    [
        ("hypersim", "hypersim", {}),
        ("kitti", "kitti-scans", {"depth": "scan"}),
        ("kitti", "kitti-scans", {"depth": "scan-eigen"}),
        ("kitti", "kitti-scans", {}),
        ("nyu", "nyu/bts_form", {}),
    ],
)
def test_further_real_stores_give_no_finding(recipe, folder, options, samples, build):
    found = prep.check(build(recipe, samples / folder, **options).location)
    assert not found.findings and with_status(found, "passed") >= EDGES


@pytest.mark.parametrize("name", demo.NAMES)
def test_the_demo_gives_no_finding(name, demo_folder):
    found = prep.check(
        shutil.copytree(demo_folder / f"stores/{name}.zarr", "copy", ignore=shutil.ignore_patterns(".*"))
    )
    assert not found.findings and (name == "diw" or "depth-orientation" in with_status(found, "passed"))


@pytest.mark.parametrize("mistake", PLANT, ids=" ".join)
def test_a_planted_mistake_is_named(mistake, capture, audit):
    name, words = NAMED[mistake]
    [finding] = audit(PLANT[mistake](capture(name))).findings
    assert finding.kind == mistake[0] and words in finding.evidence and finding.fix


def test_two_mistakes_at_once_are_both_named(capture, audit):
    wrong = PLANT["pose-convention", "world-to-camera"](PLANT["depth-scale", "depth times 5"](capture("arkitscenes")))
    pose, scale = sorted(audit(wrong).findings, key=lambda each: each.kind, reverse=True)
    assert "world-to-camera" in pose.evidence and scale.kind == "depth-scale"
    assert float(scale.fix.split("about ")[1].partition(",")[0]) == pytest.approx(5, rel=0.1)


def test_a_unit_of_each_scenes_own_is_named(capture, audit):
    views = capture("arkitscenes").samples
    scenes = [
        each | {"id": f"{n}/{each['id']}", "scene": str(n), "depth": each["depth"] * factor}
        for n, factor in enumerate((0.02, 0.2, 4, 40, 400))
        for each in views
    ]
    assert [each.kind for each in audit(Capture(scenes)).findings] == ["depth-scale"]


def test_inverse_depth_shows_in_a_landscape_by_its_skyline(capture, audit):
    [finding] = audit(PLANT["depth-inverse", "100 over depth"](capture("geopose3k"))).findings
    assert finding.kind == "depth-inverse" and "skyline" in finding.evidence


def test_a_plane_without_an_edge_fits_no_turn(capture, audit):
    def wall(sample):
        return {name: sample[name][:336, :448] for name in ("rgb", "depth", "sky")}

    found = audit(changed(capture("tartanair"), wall))
    assert not found.findings and with_status(found, "not judged") >= EDGES


@pytest.mark.parametrize("frames", [range(8), [2, 3], [0, 4, 8], range(9, 17)])
def test_errors_of_real_poses_are_not_taken_for_a_lens_or_a_unit(frames, capture, audit):
    assert not audit(replace(capture("tum"), samples=[capture("tum").samples[n] for n in frames])).findings


def test_a_photo_of_ten_bits_is_not_blank(capture, audit):
    found = audit(changed(capture("hypersim"), lambda sample: {"rgb": sample["rgb"].astype(np.uint16) * 4}))
    assert not found.suspects and with_status(found, "passed") >= EDGES


def test_a_camera_that_stands_still_confirms_no_pose(capture, audit):
    first = capture("arkitscenes").samples[0]
    found = audit(Capture([first | {"id": f"room/{n}", "time": n} for n in range(4)]))
    assert with_status(found, "not judged") >= VIEWS and "move too little" in found.checked["depth-scale"].evidence


def test_a_blank_wall_is_not_judged(capture, audit):
    random = np.random.default_rng(0)

    def wall(sample):
        grain, noise = random.normal(size=(2, *sample["depth"].shape))
        return {"rgb": np.dstack([128 + grain] * 3).astype(np.uint8), "depth": (2 + 0.02 * noise).astype(np.float32)}

    found = audit(changed(capture("arkitscenes"), wall))
    assert not found.findings and with_status(found, "not judged") >= EDGES | VIEWS


def test_a_thing_that_moves_with_the_camera_gives_no_finding(capture, audit):
    thing = capture("sintel").samples[1]["rgb"][100:292, 400:530]

    def covered(sample):
        rgb, depth = sample["rgb"].copy(), sample["depth"].copy()
        rgb[:, 60:190], depth[:, 60:190] = thing, 0.8
        return {"rgb": rgb, "depth": depth}

    assert not audit(changed(capture("arkitscenes"), covered)).findings


def test_distortion_is_honoured(demo_store, audit):
    """The demo's ETH3D has the real fisheye lens."""
    store = demo_store("eth3d")[1]
    fisheye = Capture(list(store), camera_model=store.camera_model)
    assert with_status(audit(fisheye), "passed") >= VIEWS | PLANES
    assert not with_status(audit(replace(fisheye, camera_model="unheard of")), "passed") & (VIEWS | {"depth-kind"})


def test_depth_outside_the_mask_does_not_count(capture, audit):
    def junk(sample):
        width = sample["depth"].shape[1]
        trusted = np.broadcast_to(np.arange(width) < width // 4, sample["depth"].shape)
        return {"depth": np.where(trusted, sample["depth"], np.roll(sample["depth"], 30, axis=0)), "terrain": trusted}

    masked = changed(capture("hypersim"), junk)
    assert with_status(audit(masked), "passed") >= EDGES
    bare = changed(masked, lambda sample: {"terrain": np.ones_like(sample["terrain"])})
    assert [each.kind for each in audit(bare).findings] == ["depth-registration"]


def test_flow_is_not_judged_across_a_missing_frame(capture, audit):
    gap = changed(capture("sintel-flow"), lambda sample: {"time": 2 * sample["time"]})
    assert audit(gap).checked["flow"].status == "not judged"
