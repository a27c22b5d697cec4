"""`prep export`: what other readers make of the files, and what it refuses."""

import io
import json
import shutil
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
import webdataset
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import prep
from prep.exporting import encoding
from prep.formats import images
from tests.support import executor, snapshot


def export(store, form, out="out", **options):
    return prep.export(getattr(store, "location", store), out, form, quiet=True, **executor(options) | options)


def in_metres(store, id):
    sample = store[id]
    return sample | ({"depth": store.depth.curve.decode(sample["depth"])} if "depth" in sample else {})


def from_webdataset():
    shards = list(map(str, sorted(Path("out").glob("*.tar"))))
    for sample in webdataset.WebDataset(shards, shardshuffle=False).decode("rgb8"):
        arrays = {key.partition(".")[0]: value for key, value in sample.items() if "." in key}
        yield sample["json"] | arrays


def from_folders():
    for record in sorted(Path("out").glob("*/camera/**/*.json")):
        sample, (_, split, _, *below) = json.loads(record.read_text()), record.with_suffix("").parts
        assert unquote("/".join(below)) == sample["id"] and split == sample["split"]
        for path in (
            Path("out", split).glob(f"*/{'/'.join(below)}.[!j]*"),
            Path("out", split).glob(f"*/{'/'.join(below)}.jpg"),
        ):
            sample |= {p.parts[2]: np.load(p) if p.suffix == ".npy" else np.asarray(Image.open(p)) for p in path}
        yield sample


def check_equal(samples, store):
    samples = {sample["id"]: sample for sample in samples}
    assert sorted(samples) == store.ids
    for id, sample in samples.items():
        expected = in_metres(store, id)
        assert sample.keys() == expected.keys()
        for name, values in expected.items():
            is_mask = np.asarray(values).dtype.kind == "b"
            np.testing.assert_array_equal(np.asarray(sample[name], bool) if is_mask else sample[name], values, name)
        assert "depth" not in sample or sample["depth"].dtype == np.float32


@pytest.mark.parametrize("name", ["tum", "eden", "diw", "megadepth", "kitti-stereo"])
@pytest.mark.parametrize(("form", "read"), [("webdataset", from_webdataset), ("folders", from_folders)])
def test_other_readers_get_the_stores_values(demo_store, name, form, read):
    export(store := demo_store(name)[1], form)
    check_equal(read(), store)


@pytest.mark.parametrize("name", ["tum", "kitti", "colmap"])
def test_webdataset_reads_real_samples_from_a_cluster(samples, build, scheduler, name):
    export(store := build(name, samples / name), "webdataset", scheduler=scheduler)
    check_equal(from_webdataset(), store)


@pytest.mark.parametrize("name", ["sintel", "diw"])
def test_shrinking_gives_what_a_conversion_does(demo_store, build, name):
    raw, store = demo_store(name)
    direct = build(name, raw, max_side=50)
    export(store, "webdataset", max_side=50)
    check_equal(from_webdataset(), direct)
    result = export(store, "zarr", "small.zarr", max_side=50)
    assert (
        result.manifest.summary.digest == direct.attributes.digest and result.manifest.summary.options["max_side"] == 50
    )
    assert export(store, "zarr", "small.zarr", max_side=50).worked == 0


def test_fields_without_pixels_shrink_too(demo_store, build):
    raw, store = demo_store("tum")
    export(store, "zarr", fields="intrinsics", max_side=50)
    np.testing.assert_array_equal(prep.open("out")[0]["intrinsics"], build("tum", raw, max_side=50)[0]["intrinsics"])


def test_an_unfinished_store_of_the_same_name_is_left_alone(run, interrupt):
    run(out="whole.zarr")
    interrupt()
    before = snapshot("toy.zarr.prep-build")
    export("whole.zarr", "folders", "toy.zarr", masks=False)
    assert snapshot("toy.zarr.prep-build") == before


def test_a_smaller_store_needs_no_raw_data_and_keeps_what_depth_depends_on(run, raw):
    run()
    prep.derive("toy.zarr", "terrain", lambda sample: sample["depth"] > 0.012, like="terrain", workers=0, quiet=True)
    prep.exclude("toy.zarr", ["a/001"], quiet=True)
    shutil.rmtree(raw)
    whole = prep.open("toy.zarr")
    export(whole, "zarr", "small.zarr", fields="depth", split=whole["a/000"]["split"])
    small = prep.open("small.zarr")
    assert small.fields == ["depth", "sky", "terrain"] and small.attributes.depth_mask == "terrain"
    assert len(small) < len(whole) and small.absent() == ["a/001"] and small.depth == whole.depth
    for sample in small:
        np.testing.assert_equal(sample, whole.read(sample["id"], small.fields))
    assert prep.verify("small.zarr", workers=0, quiet=True).ok


def test_a_smaller_store_keeps_the_recipes_own_options(demo_store):
    store = demo_store("kitti")[1]
    options = export(store, "zarr", split="test").manifest.summary.options
    assert options.items() >= store.attributes.options.items()


def test_16_bit_depth_is_exact_or_an_error(demo_store):
    store = demo_store("tum")[1]
    with pytest.raises(prep.PrepError, match=r"has a depth of .* holds .* to 0.65535"):
        export(store, "folders", per_metre=100_000)
    with pytest.raises(prep.PrepError, match=r"holds 50 to"):
        export(store, "folders", per_metre=0.01)
    assert not Path("out").exists()
    export(store, "folders", per_metre=5000)
    for sample in from_folders():
        expected = np.nan_to_num(store[sample["id"]]["depth"])
        np.testing.assert_array_equal((sample["depth"] / 5000).astype(np.float32), expected)


def test_sky_is_no_depth_in_a_16_bit_png(demo_store):
    export(demo_store("sintel")[1], "folders", per_metre=100, fields=["depth"])
    found = list(from_folders())
    assert any(each["sky"].any() for each in found)
    assert all(((each["depth"] == 0) == (each["sky"] > 0)).all() for each in found)


def test_a_jpeg_that_other_readers_would_turn_is_not_copied():
    picture, exif = Image.new("RGB", (8, 4)), Image.Exif()
    exif[0x0112] = 6
    for options, suffix in (({}, "jpg"), ({"exif": exif}, None)):
        picture.save(data := io.BytesIO(), "JPEG", **options)
        assert images.plain_suffix(data.getvalue()) == suffix


@given(st.text(st.sampled_from("ab./%_\\\n é"), min_size=1), st.booleans())
def test_an_id_gives_a_name_that_stays_inside_and_leads_back(id, dots):
    parts = encoding.file_name(id, dots).split("/")
    assert all(part and not part.startswith((".", "__")) and (dots or "." not in part) for part in parts)
    assert "/".join("" if part == "%" else unquote(part) for part in parts) == id


@pytest.mark.parametrize("form", ["folders", "webdataset"])
def test_an_interrupted_export_resumes_and_is_not_there_until_it_is_whole(run, monkeypatch, form):
    run()
    export("toy.zarr", form, "clean", masks=False)

    def failing(self, position, encode=encoding.Encoder.__call__):
        if len(list(Path("out.prep-export/_prep").glob("*.json"))) == 2:
            raise OSError(28, "No space left on device")
        return encode(self, position)

    with monkeypatch.context() as patch, pytest.raises(prep.PrepError, match="Free some space"):
        patch.setattr(encoding.Encoder, "__call__", failing)
        export("toy.zarr", form, masks=False)
    assert not Path("out").exists()
    with pytest.raises(prep.PrepError, match="unfinished export"):
        export("toy.zarr", form, masks=False, max_side=5)
    assert [export("toy.zarr", form, masks=False).worked for _ in range(2)] == [8, 0]
    out, clean = ({name: data for name, (_, data) in snapshot(each).items()} for each in ("out", "clean"))
    assert out == clean


def test_nothing_is_replaced_unasked(run):
    run()
    export("toy.zarr", "folders", fields="rgb")
    before = snapshot("out")
    with pytest.raises(prep.PrepError, match="differs in `max_side`"):
        export("toy.zarr", "folders", fields="rgb", max_side=5)
    Path("out/notes.txt").write_text("mine")
    with pytest.raises(prep.PrepError, match=r"did not write, such as notes.txt"):
        export("toy.zarr", "folders", fields="rgb", max_side=5, overwrite=True)
    Path("out/notes.txt").unlink()
    assert snapshot("out") == before
    export("toy.zarr", "webdataset", fields="rgb", overwrite=True)
    assert not list(Path("out").rglob("*.png")) and not list(Path().glob("out.prep-export*"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("out --as folders", "Run `prep masks toy.zarr`, or use every pixel with --no-masks"),
        ("raw --as folders --no-masks --overwrite", "is not an export"),
        ("raw --as zarr --no-masks --overwrite", "is not a store"),
        ("toy.zarr --as zarr --overwrite", "is the store"),
        (". --as folders", "holds it"),
        ("out --as zarr --fields rgb,dept", "no field 'dept'"),
        ("out --as zarr --split val", "no sample in val"),
        ("small/toy.zarr --as zarr --no-masks --overwrite", "is the manifest of"),
        ("out --as zarr", "Run `prep masks toy.zarr`"),
        ("out --as zarr --per-metre 1000", "--per-metre makes"),
        ("out --as folders --per-metre 0", "above 0"),
    ],
)
def test_a_mistake_gets_one_message(run, cli, arguments, message):
    run()
    done = cli("export", "toy.zarr", *arguments.split(), "--workers", 0)
    assert done.returncode == 2 and message in done.stderr and not Path("out").exists()
