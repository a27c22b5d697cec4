import io
import json
import os
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import prep
from benchmarks.planted.captures import Capture
from benchmarks.planted.stores import stored
from prep.checking import copies, kept
from prep.passes import check
from tests.support import snapshot


def speckled(sample):
    depth = sample["depth"].copy()
    depth[::100, ::100] = 6000
    return {"depth": depth}


FAULTS = (
    ("blank", lambda s: {"rgb": s["rgb"] * 0}),
    ("blurred", lambda s: {"rgb": cv2.GaussianBlur(s["rgb"], (0, 0), 5)}),
    ("misaligned", lambda s: {"depth": s["depth"][:, ::-1]}),
    ("misaligned", lambda s: {"rgb": s["rgb"][::-1]}),
    ("scale", lambda s: {"depth": s["depth"] * 3}),
    ("empty", lambda s: {"depth": s["depth"] * np.nan}),
    ("outlier", speckled),
)


def spoilt(capture, places):
    samples, kinds = list(capture.samples), {}
    for place, (kind, change) in zip(places, FAULTS, strict=True):
        samples[place] = samples[place] | change(samples[place])
        kinds[samples[place]["id"]] = kind
    return replace(capture, samples=samples), kinds


@pytest.mark.parametrize("places", [(1, 4, 7, 10, 15, 19, 23), (22, 2, 17, 20, 0, 8, 11)])
def test_bad_frames_lead_the_suspects(places, capture, audit):
    wrong, kinds = spoilt(capture("tum"), places)
    found = audit(wrong)
    assert {each.id: each.kind for each in found.suspects[: len(kinds)]} == kinds
    assert not found.findings and len(found.suspects) <= len(kinds) + 4


@pytest.fixture
def bad(capture, store_of):
    """A store of twelve frames, and the id of the black one."""
    frames = [
        each | {"id": f"{n}/{each['id']}", "scene": str(n)} for n in range(3) for each in capture("arkitscenes").samples
    ]
    frames = [{name: value for name, value in each.items() if name != "pose"} for each in frames]
    frames[5]["rgb"] = frames[5]["rgb"] * 0
    return store_of(Capture(frames)), frames[5]["id"]


def test_the_list_of_suspects_is_one_for_exclude(bad, cli):
    store, black = bad
    done = cli("check", store, "--all", "--suspects", "bad.txt", "--json", "--workers", 0)
    found = json.loads(done.stdout)
    assert done.returncode == 0 and found["findings"] == [] and found["checked"]["flow"]["status"] == "not judged"
    assert found["suspects"][0].items() >= {"id": black, "kind": "blank"}.items()
    assert Path("bad.txt").read_text() == f"{black}\n"
    assert cli("exclude", store, "bad.txt").returncode == 0 and black not in prep.open(store)
    assert kept.suspects_of(prep.open(store)) == [] and cli("verify", store, "--workers", 0).returncode == 0


def test_an_edited_list_is_not_replaced(bad, cli):
    arguments = "check", bad[0], "--suspects", "bad.txt"
    assert [cli(*arguments).returncode for _ in "12"] == [0, 0]
    Path("bad.txt").write_text("my own\n")
    assert "--overwrite" in cli(*arguments).stderr and Path("bad.txt").read_text() == "my own\n"
    assert cli(*arguments, "--overwrite").returncode == 0 and bad[1] in Path("bad.txt").read_text()


def test_an_id_that_exclude_would_misread_is_not_listed(capture, store_of, cli):
    black = {"rgb": np.zeros((9, 9, 3), np.uint8), "scene": "room"}
    store = store_of(Capture([black | {"id": id} for id in ("room", "#1", " a", "a")]))
    assert "It lacks ' a', '#1', 'room'" in cli("check", store, "--suspects", "bad.txt").stdout
    assert Path("bad.txt").read_text() == "a\n"


def test_an_interrupted_all_keeps_its_rounds(store_of, monkeypatch):
    store = store_of(Capture([{"id": str(n), "scene": "s", "rgb": np.zeros((9, 9, 3), np.uint8)} for n in range(40)]))
    measured, real = [], check.measures.of

    def until_stopped(view, reader):
        measured.append(view.id)
        if len(measured) == 20:
            raise KeyboardInterrupt
        return real(view, reader)

    for name, value in {"_SCORED": 1, "_JOB": 1}.items():
        monkeypatch.setattr(check, name, value)
    monkeypatch.setattr(check.measures, "of", until_stopped)
    with pytest.raises(KeyboardInterrupt):
        prep.check(store, all=True, workers=0, quiet=True)
    assert prep.check(store).stores[0].scored == 17


def test_the_page_leads_with_the_kept_suspects(bad, cli):
    store, black = bad
    prep.check(store)
    cli("show", store, "--html", "page.html")
    page = Path("page.html").read_text()
    assert "Suspect, blank" in page and min(prep.open(store).ids, key=lambda id: (page + id).index(id)) == black


def test_all_scores_the_rest_on_the_cluster_and_only_once(bad, scheduler, monkeypatch):
    store, black = bad
    monkeypatch.setattr(check, "_SCORED", 2)
    some = prep.check(store)
    assert some.stores[0].scored == 2 and "2 of 12 samples were scored" in str(some)
    everything = prep.check(store, all=True, scheduler=scheduler, quiet=True)
    assert everything.stores[0].scored == 12 and everything.suspects[0].id == black
    monkeypatch.setattr(check.measures, "of", None)
    assert prep.check(store, all=True).suspects == everything.suspects


def test_a_changed_sample_is_scored_again(capture, tmp_path):
    [sample] = capture("hypersim").samples
    store = stored(Capture([sample | {"rgb": sample["rgb"] * 0}]), tmp_path).store
    assert [each.kind for each in prep.check(store).suspects] == ["blank"]
    stored(Capture([sample]), tmp_path)
    assert kept.suspects_of(prep.open(store)) == [] and prep.check(store).suspects == []


def test_a_protected_store_is_checked_and_left_alone(bad):
    store, black = bad
    os.chmod(store, 0o555)
    before = snapshot(store)
    assert prep.check(store).suspects[0].id == black and snapshot(store) == before


def copied(rgb, factor, quality):
    image = Image.fromarray(rgb)
    image.resize([round(factor * side) for side in image.size]).save(out := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(out))


def test_copies_are_found_within_and_between_stores(capture, store_of, cli):
    photos = [each["rgb"] for name in ("nyu", "sintel", "kitti", "geopose3k-cyl") for each in capture(name).samples]

    def frames(split, pictures):
        return [{"id": f"{split}{n}", "scene": f"{split}{n}", "split": split, "rgb": p} for n, p in pictures.items()]

    leaked = {n: copied(photos[n], *how) for n, how in {0: (0.3, 90), 6: (1, 20), 8: (1.7, 60), 10: (0.2, 50)}.items()}
    train = frames("train", {n: photo for n, photo in enumerate(photos) if n not in (3, 7)})
    first = store_of(Capture(train + frames("val", {0: leaked.pop(0), 3: photos[3]})))
    second = store_of(Capture(frames("test", leaked | {7: photos[7]})))
    found = json.loads(cli("check", first, second, "--json").stdout)["stores"]
    named = {
        place: {each["id"]: each["evidence"] for each in found[place]["suspects"] if each["kind"] == "duplicate"}
        for place in found
    }
    assert named[first] == {"val0": "this val photo is the train photo train0"}
    prep.exclude(first, ["train0"], quiet=True)
    assert "val0" not in [each.id for each in kept.suspects_of(prep.open(first)) if each.kind == "duplicate"]
    assert named[second].keys() == {"test6", "test8", "test10"} and "train8 of 0/store.zarr" in named[second]["test8"]


def test_near_fingerprints_are_found_among_many():
    random = np.random.default_rng(0)
    originals = random.integers(2**64, size=(50_000, 4), dtype=np.uint64)
    flips = np.packbits(random.permuted(np.tile(np.arange(256) < 12, (500, 1)), axis=1), axis=1).view(np.uint64)
    found, apart = copies.nearest(originals, np.vstack([originals[:500] ^ flips, ~originals[:500]]))
    assert np.mean(found[:500] == np.arange(500)) > 0.99 and np.median(apart[:500]) == 12 and (found[500:] == -1).all()
