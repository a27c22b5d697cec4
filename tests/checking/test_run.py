"""The check within `prep run`, and the options that its findings name."""

import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat, savemat

import prep
from benchmarks.planted.mistakes import MISTAKES
from benchmarks.planted.stores import Captured, stored
from prep import fields
from prep.checking.views import roles
from prep.geometry import axes
from tests.support import completed

PLANT = {each.name: each.plant for each in MISTAKES}


def receipts(folder):
    return list(Path(folder).glob("*.prep-build/_prep/shard-*.parquet"))


def test_inverted_poses_and_five_times_the_depth_stop_a_run(capture, tmp_path):
    wrong = PLANT["world-to-camera"](PLANT["depth times 5"](capture("tum")))
    with pytest.raises(prep.Misread, match=r"(?s)pose-convention: poses look world-to-camera.*--no-check") as stop:
        stored(wrong, tmp_path, check=True)
    assert stop.value.exit_code == 1 and not (tmp_path / "store.zarr").exists()
    found = prep.check(stored(wrong, tmp_path, overwrite=True).store).findings
    assert [each.kind for each in found] == ["depth-scale", "pose-convention"]


def test_five_times_the_depth_alone_stops_a_run(capture, tmp_path):
    with pytest.raises(prep.Misread, match=r"depth-scale: depth looks [45]\.\d+ times too large"):
        stored(PLANT["depth times 5"](capture("tum")), tmp_path, check=True)


@pytest.mark.parametrize("cluster", [False, True])
def test_a_stopped_run_ends_early_replaces_nothing_and_keeps_its_shards(
    cluster, capture, tmp_path, request, monkeypatch
):
    monkeypatch.setattr("prep.passes.convert.plan._FEWEST_SHARDS", 16)
    good = capture("arkitscenes")
    good = replace(
        good, samples=[each | {"id": f"{n}/{each['id']}", "scene": str(n)} for n in range(16) for each in good.samples]
    )
    digest = stored(good, tmp_path).manifest.summary.digest
    wrong, where = (
        PLANT["upside down"](good),
        {"workers": None, "scheduler": request.getfixturevalue("scheduler")} if cluster else {},
    )
    with pytest.raises(prep.Misread, match="upside down"):
        stored(wrong, tmp_path, check=True, **where)
    assert prep.open(tmp_path / "store.zarr").attributes.digest == digest
    assert (kept := len(receipts(tmp_path))) == 8 or (cluster and kept > 8)
    options = {"raw": tmp_path / "raw", "out": tmp_path / "store.zarr", "workers": 0, "quiet": True}
    if cluster:  # repeating the command gets no further
        with pytest.raises(prep.Misread):
            prep.run(Captured, **options)
    result = prep.run(Captured, check=False, **options)
    assert result.worked == (0 if cluster else 32) and not result.checked and result.manifest.summary.digest != digest


def test_one_odd_frame_stops_neither_a_run_nor_a_rerun(capture, tmp_path):
    good = capture("arkitscenes")
    odd = good.samples[0] | {"id": "a/0", "scene": "a", "depth": good.samples[0]["depth"] * 1000}
    stored(replace(good, far=50), tmp_path, check=True)
    for folder in (tmp_path, tmp_path / "anew"):
        assert (
            stored(replace(good, far=50, samples=[*good.samples, odd]), folder, check=True).manifest.summary.samples
            == 5
        )


def test_a_check_that_fails_costs_no_run(run, monkeypatch):
    monkeypatch.setattr("prep.passes.convert.watch.judge", lambda selection: 1 / 0)
    assert "could not run (ZeroDivisionError" in str(run())


def test_fields_count_by_their_kinds():
    held = [
        fields.RGB,
        fields.DEPTH.but(kind="disparity"),
        fields.SEGMENTATION.but(name="terrain"),
        fields.FLOW.but(name="back"),
    ]
    assert roles({field.name: field for field in held}, True) == {"image": "rgb", "flow": "back"}
    assert roles({"depth": fields.DEPTH}, False) == {} != roles({"depth": fields.DEPTH}, True)


def test_weak_evidence_is_told_and_stops_nothing(capture, tmp_path):
    result = stored(PLANT["for twice the size"](capture("sintel")), tmp_path, check=True)
    assert "on weak evidence" in str(result) and "intrinsics look" in str(result)


def test_the_summary_says_what_was_confirmed(samples, cli):
    arguments = "run", "tum", "--raw", samples / "tum/rgbd_dataset_freiburg1_rpy", "--workers", 0
    assert "Check passed on a few samples: depth-orientation" in cli(*arguments).stdout
    assert "Check" not in cli(*arguments).stdout


def test_clipped_depth_stops_the_command_and_its_forks(demo_raw):
    arguments = "run", "sintel", "--raw", demo_raw("sintel"), "--far", 0.1
    done = completed(*arguments)
    assert done.returncode == 1 and "depth-clipped" in done.stderr and "--far" in done.stderr
    assert "Traceback" not in done.stderr and receipts("data/stores")
    assert completed(*arguments, "--no-check").returncode == 0


def to_world(normals, matrix):
    return normals @ matrix[:3, :3]


def to_rays(depth, _):
    y, x = np.indices(depth.shape[:2])
    return depth * np.hypot(1, np.hypot(x - 127.5, y - 95.5) / 256)[..., None].astype(depth.dtype)


@pytest.mark.parametrize(
    ("folder", "variable", "change", "given", "advised"),
    [
        ("cam_matrix", "RT_L", lambda rt, _: rt, "camera-to-world", "--pose=world-to-camera"),
        ("cam_matrix", "RT_L", lambda rt, _: axes.matrix("opengl") @ rt, "world-to-camera", "--pose-axes=opengl"),
        ("SurfaceNormal", "SurfaceNormal", lambda n, _: n[..., [1, 2, 0]], "world-to-camera", "--normals-axes=z,x,y"),
        ("SurfaceNormal", "SurfaceNormal", to_world, "world-to-camera", "--normals-axes=world"),
        ("ForwardFlow", "ForwardFlow", lambda flow, _: flow * [-1, 1], "none", "--flow-axes=-x,y"),
        ("Depth", "Depth", to_rays, "none", "--depth-kind=ray"),
    ],
)
def test_the_option_that_a_finding_names_mends_eden(folder, variable, change, given, advised, demo_raw, cli):
    raw = shutil.copytree(demo_raw("eden"), Path("raw"))
    for path in raw.glob(f"{folder}/**/*.mat"):
        camera = raw / "cam_matrix" / str(path.relative_to(raw / folder)).replace("_L.", ".")
        held = {name: value for name, value in loadmat(path).items() if not name.startswith("_")}
        savemat(path, held | {variable: change(held[variable], loadmat(camera)["RT_L"])})
    arguments = "run", "eden", "--raw", raw, "--workers", 0, "--pose", given
    assert cli(*arguments, "--no-check").returncode == 0
    [finding] = prep.check("eden").findings
    assert finding.fix == f"Run again with {advised} --overwrite." and cli("check", "eden").returncode == 1
    assert cli(*arguments, *shlex.split(advised), "--overwrite").returncode == 0
    assert (after := prep.check("eden")).ok and after.checked[finding.kind].status == "passed"


@pytest.mark.parametrize(("name", "kind"), [("geopose3k", "z"), ("lsar", "ray")])
def test_the_kind_of_rendered_depth_can_be_chosen(name, kind, demo_store, build):
    raw, usual = demo_store(name)
    assert build(name, raw, depth_kind=kind, check=False).depth.kind == kind != usual.depth.kind


@pytest.mark.parametrize(
    "options", [{"flow_axes": "x,x"}, {"normals_axes": "world"}, {"pose_axes": "opengl"}, {"depth_kind": "radial"}]
)
def test_impossible_readings_are_refused(options):
    with pytest.raises(prep.PrepError, match=r"axes|--depth-kind"):
        prep.run("eden", "nowhere", **options)
