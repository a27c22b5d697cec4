"""What every recipe must do, on generated data."""

import json
import os
import platform
import tarfile
import zipfile
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import prep
from prep import registry
from prep.manifest.record import Manifest
from prep.schema.manifest import json_schema
from prep.schema.records import to_json
from tests import simd

MANIFESTS = Path(__file__).parents[2] / "manifests"


@pytest.fixture(scope="module", params=registry.built_in())
def made(request, demo_store):
    raw, store = demo_store(request.param)
    return request.param, raw, store, Manifest.load(store.location)


def test_ids_are_unique_and_splits_disjoint(made):
    name, _, store, manifest = made
    assert len(set(store.ids)) == len(store) > 3
    held_out = "val" if name == "arkitscenes" else "test"  # which publishes no test set
    assert {"train", held_out} <= {sample["split"] for sample in store} <= {"train", "val", "test"}
    assert not manifest.summary.rejected
    assert prep.verify(store.location, workers=0, quiet=True).ok


def test_samples_have_their_declared_types_and_shapes(made):
    _, _, store, _ = made
    for sample in store:
        height, width, _ = sample["rgb"].shape
        assert sample["rgb"].dtype == np.uint8 and sample.keys() & {"depth", "ordinal", "rgb_right"}
        for name in sample.keys() & store.types.keys():
            lengths = {"y": height, "x": width, "n": len(sample[name])}
            assert sample[name].shape == tuple(lengths.get(axis, axis) for axis in store.types[name].shape)
            assert sample[name].dtype == store.types[name].dtype
            assert not np.isinf(sample[name]).any()
        if "depth" in sample:
            assert 0 <= np.nanmin(sample["depth"]) < np.nanmax(sample["depth"]) <= store.depth.curve.encode([1e30])


def zipped(folder):
    with zipfile.ZipFile("download.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder))
    return archive.filename


def tarred(folder):
    with tarfile.open("download.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(folder, ".")
    return archive.name


def test_a_cluster_and_an_archive_give_the_same_manifest(made, build, scheduler):
    name, raw, _, manifest = made
    archive = (zipped if len(name) % 2 else tarred)(raw)
    other = Manifest.load(build(name, archive, scheduler=scheduler).location)
    assert other.summary == manifest.summary and other.table == manifest.table


def test_a_rerun_converts_nothing(made):
    name, raw, store, _ = made
    result = prep.run(name, raw, store.location, workers=0, quiet=True)
    assert result.worked == 0 and not result.difference


def test_max_side_shrinks_every_field_and_invents_no_depth(made, build):
    name, raw, store, _ = made
    for whole, small in zip(store, build(name, raw, max_side=100), strict=True):
        assert small.keys() == whole.keys() and max(small["rgb"].shape) == 100
        if "depth" in small:
            assert np.isin(small["depth"][~np.isnan(small["depth"])], whole["depth"]).all()


def test_the_committed_manifest_is_reproduced(made):
    """After a deliberate change, `prep demo` and then `prep build --overwrite` write them anew."""
    name, _, store, manifest = made
    jsonschema.validate(to_json(manifest.summary), json.loads((MANIFESTS / "schema.json").read_text()))
    path = MANIFESTS / "demo" / f"{name}.json"
    assert manifest.summary.digest == Manifest.load(path).summary.digest, prep.diff(path, store.location).to_json()


def test_the_committed_schema_is_that_of_the_records():
    text = json.dumps(json_schema(), indent=2) + "\n"
    if os.environ.get("PREP_RECORD"):
        (MANIFESTS / "schema.json").write_text(text)
    assert (MANIFESTS / "schema.json").read_text() == text
    with pytest.raises(jsonschema.ValidationError, match="samples"):
        jsonschema.validate(json.loads((MANIFESTS / "demo/tum.json").read_text()) | {"samples": "9"}, json.loads(text))


CONVERT = """
import sys
import prep

for name, raw in zip(sys.argv[1::2], sys.argv[2::2]):
    prep.run(name, raw, f"{name}.zarr", quiet=True, workers=0)
"""


def test_the_committed_manifests_are_reproduced_without_vector_instructions(demo_raw):
    simd.run_without(CONVERT, *(word for name in registry.built_in() for word in (name, demo_raw(name))))
    for name in registry.built_in():
        path, store = MANIFESTS / "demo" / f"{name}.json", f"{name}.zarr"
        assert Manifest.load(store).summary.digest == Manifest.load(path).summary.digest, prep.diff(path, store)


@pytest.mark.skipif(not simd.X86, reason="other processors have fewer features to choose between")
def test_the_check_for_vector_instructions_sees_them_when_they_are_on():
    used = simd.in_use()
    assert used["OpenCV"] and {"simplejpeg", "Pillow"} <= set(used["libjpeg-turbo"])
    if "AVX2" in used["OpenCV"]:
        assert used["NumPy"] and ("AVX2" in used["glibc"] or platform.libc_ver() < ("glibc", "2.33"))
