"""Stores and manifests that release 0.1.0 wrote, with masks, kept JPEGs and stereo pairs. See record.py."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
import zarr

import prep
from prep import demo
from prep.manifest.record import Manifest
from prep.schema import migration
from tests.released.record import RECIPES, contents
from tests.released.record_own import STORES

each = pytest.mark.parametrize("name", RECIPES)


@pytest.fixture(autouse=True)
def released(own_folder):
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(filter="data")


@pytest.fixture
def rerun():
    def rerun(name, raw=None, **options):
        raw = raw or f"raw/{name}.zip"
        return prep.run(name, raw, f"stores/{name}.zarr", workers=0, quiet=True, **options)

    return rerun


def assert_whole(name):
    assert contents(prep.open(f"stores/{name}.zarr")) == json.loads(Path("contents.json").read_text())[name]


def test_they_hold_masks_kept_jpegs_and_stereo():
    held = {field for name in RECIPES for field in Manifest.load(f"manifests/{name}.json").summary.fields}
    assert {"terrain", "rgb_file", "rgb_right", "matches", "fundamental"} <= held


@each
def test_they_open_verify_and_diff(name):
    assert_whole(name)
    verdict = prep.verify(f"stores/{name}.zarr", workers=0, quiet=True)
    assert not any(verdict.damage.values())
    # Their generated scenes are numbered takes of one place, which that release spread over the splits.
    assert bool(verdict.leaks) == (name in ("sintel", "tum"))
    difference = prep.diff(f"manifests/{name}.json", f"stores/{name}.zarr")
    assert difference.by_sample and not difference


@each
def test_their_samples_have_scenes(name):
    table = Manifest.load(f"manifests/{name}.json").table.to_pylist()
    scenes = {sample["id"]: sample["scene"] for sample in prep.open(f"stores/{name}.zarr")}
    assert scenes == {row["id"]: row["scene"] for row in table if row["status"] == "ok"}


def format_of(name):
    return json.loads(Path(f"stores/{name}.zarr/zarr.json").read_text())["attributes"]["prep"]["format"]


@each
def test_a_change_takes_them_whole_to_format_2(name):
    store, before = f"stores/{name}.zarr", Manifest.load(f"manifests/{name}.json")
    assert format_of(name) == 1
    prep.exclude(store, first := prep.open(store).ids[:1])
    assert prep.exclude(store, first, undo=True).manifest == before and format_of(name) == 2
    assert_whole(name)
    assert not any(prep.verify(store, workers=0, quiet=True).damage.values())


def test_their_masks_are_a_derived_field(rerun):
    store = "stores/geopose3k.zarr"
    assert prep.derive(store, "kept", lambda s: ~s["terrain"], like="terrain", reads=["terrain"], workers=0).worked == 3
    assert rerun("geopose3k").worked == 0
    assert all((sample["kept"] != sample["terrain"]).all() for sample in prep.open(store))
    assert [prep.add_masks(store, workers=0).worked for _ in "12"] == [3, 0]  # this version's masks are others
    for field in ("kept", "terrain"):
        prep.derive(store, remove=field)
    assert rerun("geopose3k").manifest.summary.masks is None and "terrain" not in prep.open(store).fields
    assert prep.verify(store, workers=0, quiet=True).ok and not Path(store, "terrain").exists()


def test_an_option_that_is_newer_than_a_store_needs_overwrite_too(rerun):
    with pytest.raises(prep.PrepError, match="change --depth-kind from None to z"):
        rerun("geopose3k", depth_kind="z")
    assert_whole("geopose3k")


def test_a_rerun_keeps_the_jpegs(rerun):
    result = rerun("megadepth")
    assert result.worked == 0 and not result.difference.ids()
    assert_whole("megadepth")


def test_a_store_that_grows_keeps_the_codecs_that_it_was_begun_with(rerun):
    """Today's recipe would give the photos LZ4, and one array cannot hold chunks of two codecs."""
    old = {sample["id"] for sample in prep.open("stores/megadepth.zarr")}
    demo.generate("megadepth", Path("more"), scenes=1, frames=1, size=RECIPES["megadepth"])
    [scene] = {path.parents[1] for path in Path("more").rglob("depths")}
    scene.rename(scene.with_name("5999"))
    raw = ["raw/megadepth.zip", "more"]
    grown, fresh = rerun("megadepth", raw), prep.run("megadepth", raw, "fresh.zarr", workers=0, quiet=True)
    assert 0 < grown.worked == fresh.worked - len(old) and not prep.diff("stores/megadepth.zarr", "fresh.zarr")

    stores = prep.open("stores/megadepth.zarr"), prep.open("fresh.zarr")
    assert [store.types["rgb_file"].codec for store in stores] == ["zstd", "lz4"]
    assert contents(stores[0]) == contents(stores[1])
    photos = (
        {row.tobytes() for row in zarr.open_array(f"{store.location}/rgb_file")[:] if row.any()} for store in stores
    )
    assert next(photos) == next(photos)


def test_sources_with_new_stamps_are_converted_once_and_the_store_stays(rerun):
    """That release's receipts cannot say whether the bytes are the same."""
    shutil.unpack_archive("raw/geopose3k.zip", "unpacked")
    store = prep.open("stores/geopose3k.zarr")
    assert [rerun("geopose3k", "unpacked").worked for _ in "12"] == [3, 0] and len(list(store)) == 3
    assert_whole("geopose3k")


def test_a_rerun_with_the_same_splits_keeps_the_store_and_its_masks(rerun):
    store, manifest = prep.open("stores/geopose3k.zarr"), Manifest.load("manifests/geopose3k.json")
    result = rerun("geopose3k")
    assert result.worked == 0 and not result.difference and len(list(store)) == 3
    assert Manifest.load("manifests/geopose3k.json") == manifest
    assert_whole("geopose3k")


@pytest.mark.parametrize(("name", "converted"), [("kitti-stereo", 3), ("tum", 0), ("sintel", 0)])
def test_the_upgrade_step_moves_samples_and_converts_only_for_a_new_version(name, converted, rerun):
    """kitti-stereo has version 2, which gives photos as small as these the same matches."""
    with pytest.raises(prep.PrepError, match=r"(?s)to another split.*--overwrite"):
        rerun(name)
    result = rerun(name, overwrite=True)
    assert result.worked == converted and result.difference.moved and not result.difference.changed
    assert_whole(name)
    assert prep.verify(f"stores/{name}.zarr", workers=0, quiet=True).ok
    again = rerun(name)
    assert again.worked == 0 and not again.difference
    assert format_of(name) == 2 and any("time" in sample for sample in prep.open(f"stores/{name}.zarr"))


@pytest.mark.parametrize("claimed", [False, True], ids=["default store", "after a rerun"])
def test_a_copy_does_not_take_the_originals_manifest(rerun, monkeypatch, claimed):
    if claimed:
        rerun("megadepth")
    else:
        monkeypatch.setenv("PREP_DATA", ".")
    shutil.copytree("stores/megadepth.zarr", "copy/megadepth.zarr")
    with pytest.raises(prep.PrepError, match="describes other options"):
        prep.run("megadepth", "raw/megadepth.zip", "copy/megadepth.zarr", limit=99, workers=0, quiet=True)
    assert Manifest.load("manifests/megadepth.json").summary.limit is None


def test_a_run_from_another_folder_does_not_bind_the_store_to_it(rerun, monkeypatch):
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    for _ in "12":
        prep.run("megadepth", "../raw/megadepth.zip", "../stores/megadepth.zarr", workers=0, quiet=True)
    monkeypatch.chdir("..")
    assert rerun("megadepth").manifest_path == Path("manifests/megadepth.json")
    monkeypatch.chdir("elsewhere")
    result = prep.run("megadepth", "../raw/megadepth.zip", "../stores/megadepth.zarr", workers=0, quiet=True)
    assert result.manifest_path == Path("../manifests/megadepth.json").resolve()


def test_a_new_checkout_learns_of_the_new_splits_before_any_work():
    shutil.rmtree("stores")
    with pytest.raises(prep.PrepError, match=r"other splits.*--overwrite"):
        prep.run("sintel", "raw/sintel.zip", "stores/sintel.zarr", scheduler="tcp://127.0.0.1:1", quiet=True)


def test_an_equal_store_elsewhere_leaves_a_masked_manifest_as_it_is(rerun):
    rerun("geopose3k")
    prep.run("geopose3k", "raw/geopose3k.zip", "other/geopose3k.zarr", workers=0, quiet=True)
    assert "terrain" in Manifest.load("manifests/geopose3k.json").summary.fields
    with pytest.raises(prep.PrepError, match="lacks this `terrain`"):
        prep.add_masks("other/geopose3k.zarr", threshold=0.123, scheduler="tcp://127.0.0.1:1", quiet=True)


def test_a_users_fields_keep_their_way_of_resizing():
    old = [
        {"name": n, "dtype": "uint8", "shape": [], "codec": "zstd", "resize": n} for n in ("area", "sparse", "nearest")
    ]
    migrated = migration.attributes({"layout": {"fields": old}})["layout"]["fields"]
    assert [field["kind"] for field in migrated] == ["image", "sparse_depth", ""]


@pytest.mark.parametrize(("name", "converted", "flow"), [("whole", 0, 4), ("shrunk", 0, None), ("wrong", 1, 2)])
def test_a_users_own_recipe_is_converted_again_only_where_that_release_was_wrong(name, converted, flow):
    """Its --max-side left `flow_backward` unscaled."""
    with tarfile.open(Path(__file__).with_name("0.1.0-own.tar.xz")) as archive:
        archive.extractall(filter="data")
    assert prep.open(f"{name}.zarr").attributes.format == 1
    options = STORES[name] | {"manifest": f"{name}.json", "workers": 0, "quiet": True}
    assert [prep.run("rooms.py", "rooms.zip", f"{name}.zarr", **options).worked for _ in "12"] == [converted, 0]
    [sample] = prep.open(f"{name}.zarr")
    assert (sample["confidence"] == 0.5).all() and (not flow or (sample["flow_backward"] == flow).all())
