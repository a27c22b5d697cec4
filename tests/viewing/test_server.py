"""What `prep view` serves, and to whom."""

import os
import re
import signal
import socket
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import psutil
import pytest
from scipy.spatial import KDTree

import prep
from prep.geometry import cameras
from prep.geometry.curves import Curve, Depth
from prep.viewing import cloud, pages
from tests.evaluation.support import store_of
from tests.support import flip_bit, start
from tests.viewing.support import ask, shown, text


@pytest.fixture
def viewer(run):
    run()
    with prep.view("toy.zarr", port=0) as viewer:
        yield viewer


def test_the_grid_filters_sorts_and_pages(build, monkeypatch):
    def sample(holes, split="train"):
        return {"depth": np.where(np.arange(100).reshape(10, 10) < holes, np.nan, 2.0), "split": split}

    samples = {"Hall/10": sample(5), "Hall/9": sample(100), "Hall/2": sample(30), "yard/2": sample(0, "val")}
    store = store_of(build, samples | {"yard/3": {"rgb": np.zeros((10, 10, 3)), "split": "val"}})
    with prep.view(store.location, port=0) as viewer:
        assert shown(viewer) == ["Hall/2", "Hall/9", "Hall/10", "yard/2", "yard/3"]
        assert shown(viewer, sort="valid_share") == ["Hall/9", "Hall/2", "Hall/10", "yard/2", "yard/3"]
        assert shown(viewer, sort="valid_share", order="descending")[::4] == ["yard/2", "yard/3"]
        assert shown(viewer, search=" 2 hALL") == ["Hall/2"] and shown(viewer, search=".*") == []
        assert shown(viewer, split="val") == shown(viewer, scene="yard") == ["yard/2", "yard/3"]
        assert shown(viewer, only="warnings") == ["Hall/9"]
        monkeypatch.setattr(pages, "PAGE", 2)
        assert shown(viewer, page=2) == ["Hall/10", "yard/2"] and shown(viewer, page=99) == ["yard/3"]
        last_of_scene = text(viewer, "sample", id="Hall/10", sort="valid_share")
        assert re.findall(r'id=([^"&]*)" data-key="(\w+)"', last_of_scene) == [
            ("Hall%2F9", "ArrowLeft"),
            ("Hall%2F2", "p"),
            ("yard%2F2", "n"),
        ]


def test_a_check_adds_its_scores_to_a_running_viewer(capture, store_of_capture):
    frames = capture("tum").samples[:5]
    frames[3] = frames[3] | {"rgb": 0 * frames[3]["rgb"]}
    with prep.view(store := store_of_capture(frames), port=0) as viewer:
        assert ask(viewer, "grid", sort="contrast")[0] == 400
        prep.check(store, quiet=True)
        assert shown(viewer, sort="contrast")[0] == shown(viewer, sort="suspect")[0] == frames[3]["id"]
        assert "Suspect, blank" in text(viewer, "sample", id=frames[3]["id"])


def test_the_frames_of_a_cloud_coincide_only_under_the_right_poses(capture, store_of_capture):
    def gap(change):
        frames = [each | {"pose": change(each["pose"])} for each in capture("tum").samples[:7:6]]
        found = cloud.of(prep.open(store_of_capture(frames)), frames[0]["id"], (frames[1]["id"],))
        own, other = (found.points["place"][found.points["frame"] == number] for number in (0, 1))
        return np.quantile(KDTree(own).query(other[::40])[0], 0.25)

    far_away = cameras.pose(np.eye(3), [4e6, 1e6, 4e6])
    assert gap(lambda pose: far_away @ pose) < 0.015 and gap(cameras.inverted) > 0.05


def test_only_what_is_shown_is_read(viewer, monkeypatch):
    read, arrays = [], prep.Store.arrays
    monkeypatch.setattr(prep.Store, "arrays", lambda *given: read.append(given[1:]) or arrays(*given))
    assert len(shown(viewer, sort="median")) == 16 and not read
    assert ask(viewer, "picture", id="c/002", layer="rgb", small=1)[0] == 200 and read == [("c/002", ["rgb"])]


def test_a_damaged_sample_says_so_and_the_others_show(viewer):
    flip_bit("toy.zarr/depth/c.0.0.0")
    assert "Cannot read a/000" in text(viewer, "sample", id="a/000") and "<canvas" in text(viewer, "sample", id="b/000")
    assert "no point cloud, since it has no intrinsics" in text(viewer, "sample", id="b/000", cloud=1)


def test_nothing_is_served_but_the_stores(viewer, run):
    run(out="secret.zarr")
    for path in ("../manifests/toy.json", "scripts/../server.py", "scripts/%2e%2e/server.py", "toy.zarr/zarr.json"):
        assert ask(viewer, path)[0] == 404
    for name in ("secret", "secret.zarr", os.path.abspath("secret.zarr")):
        assert ask(viewer, "grid", store=name)[0] == ask(viewer, "grid", before=name)[0] == 404
    assert ask(viewer, "picture", id="a/000", layer="../x")[0] == ask(viewer, "pixel", id="a/000", x=-1)[0] == 404
    assert ask(viewer, "grid", page="two")[0] == 400 and b"<b>" not in ask(viewer, "sample", id="<b>")[1]
    assert ask(viewer, "", headers={"Host": "localhost:9"})[0] == 200
    assert ask(viewer, "", headers={"Host": "127.0.0.1.example.org"})[0] == 403
    assert ask(viewer, "marks", "POST", id="a/000")[0] == ask(viewer, "marks", "OPTIONS")[0] == 405
    assert ask(viewer, "marks", "PUT", id="nobody")[0] == 404 and not Path("toy.marks.txt").exists()


@pytest.mark.skipif(os.getuid() != 0 or not os.path.exists("/proc/net/tcp"), reason="only root can be another user")
def test_another_user_of_the_machine_is_refused(viewer):
    os.seteuid(65534)
    try:
        theirs = socket.socket()
    finally:
        os.seteuid(0)
    with theirs:
        theirs.connect(("127.0.0.1", viewer.port))
        theirs.sendall(b"PUT /marks?id=a/000 HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert theirs.recv(100).startswith(b"HTTP/1.1 403") and not Path("toy.marks.txt").exists()
    assert ask(viewer, "marks", "PUT", id="a/000") == (200, b"1")


def test_a_mark_that_exclude_would_misread_is_refused(build):
    store = store_of(build, {id: {"depth": np.ones((4, 4))} for id in ("a", "a/1", "#b")})
    with prep.view(store.location, port=0) as viewer:
        assert [ask(viewer, "marks", "PUT", id=id)[0] for id in ("a", "#b", "a/1")] == [400, 400, 200]
        assert text(viewer, "marks") == "a/1\n"


def test_the_command_listens_locally_until_ctrl_c(viewer, cli):
    assert "Cannot listen on port" in cli("view", "toy.zarr", "--port", viewer.port).stderr
    assert "There is no store" in cli("view", "toy.zarr", "other.zarr").stderr
    assert "must name a folder" in cli("view", "toy.zarr", "--marks", "nowhere").stderr
    process = start("view", "toy.zarr", "--port", 0)
    try:
        url = process.stdout.readline()
        [listening] = (each.laddr for each in psutil.Process(process.pid).net_connections() if each.status == "LISTEN")
        assert url == f"http://127.0.0.1:{listening.port}/\n" and listening.ip == "127.0.0.1"
        assert len(shown(listening)) == 16
        os.kill(process.pid, signal.SIGINT)
        assert "Traceback" not in process.communicate()[1] and process.returncode == 130
    finally:
        process.kill()


def test_stores_of_one_name_have_their_own_marks_and_may_lack_each_others_fields(build):
    sample = {"rgb": np.zeros((4, 4, 3)), "depth": np.ones((4, 4))}
    store_of(build, {"s/1": sample}, out="a/x.zarr")
    store_of(build, {"s/1": sample | {"sky": np.eye(4)}}, Depth(Curve(), "ray"), out="b/x.zarr")
    with prep.view("a/x.zarr", "b/x.zarr", port=0) as viewer:
        ask(viewer, "marks", "PUT", store="a/x", id="s/1")
        assert Path("a-x.marks.txt").exists() and shown(viewer, store="b/x", only="marked") == []
        both = {"store": "b/x", "before": "a/x", "id": "s/1"}
        assert "This sample has no `sky`" in text(viewer, "sample", layer="sky", **both)
        assert "After holds ray distance" in text(viewer, "sample", layer="depth.changes", **both)
        assert shown(viewer, only="changed", **both) == ["s/1"]


def test_an_open_page_gets_no_pixel_of_the_store_that_replaced_its_own(viewer, run):
    version = re.search(r"version=(\w+)", text(viewer, "sample", id="a/000"))[1]
    assert "depth: 1" in text(viewer, "pixel", id="a/000", version=version)
    run(far=5, overwrite=True, check=False)
    assert len(shown(viewer)) == 16 and "Reload" in text(viewer, "pixel", id="a/000", version=version)
    assert "depth: clipped to 5 m" in text(viewer, "pixel", id="a/000")


def test_keys_keep_to_one_camera_and_lead_on_from_a_sample_outside_the_filter(demo_store):
    store = demo_store("kitti")[1]
    first, second = [id for id in store.ids if id.startswith(store.ids[0].rpartition("/")[0])][:2]
    assert second != store.ids[-1] and first.replace("image_02", "image_03") in store
    with prep.view(store.location, port=0) as viewer:
        page = text(viewer, "sample", id=first, search="image_03")
        links = {key: unquote(id) for id, key in re.findall(r'id=([^"&]*)" data-key="(\w+)"', page)}
        assert (links["ArrowRight"], links["n"]) == (second, first.replace("image_02", "image_03"))
