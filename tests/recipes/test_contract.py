"""What every recipe must do, on generated data."""

import json
import os
import shutil
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import prep
from prep import demo, registry
from prep.cluster.clients import local_cluster
from prep.manifest.record import Manifest

MANIFESTS = Path(__file__).parents[2] / "manifests"


@pytest.fixture(scope="module")
def one_worker():
    with local_cluster(workers=1) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(scope="module", params=registry.built_in())
def made(request, build, tmp_path_factory):
    raw = tmp_path_factory.mktemp(request.param)
    demo.generate(request.param, raw)
    store = build(request.param, raw)
    return request.param, raw, store, Manifest.load(store.location)


def test_ids_are_unique_and_splits_disjoint(made, scheduler):
    _, _, store, manifest = made
    assert len(set(store.ids)) == len(store) > 3
    assert {"train", "test"} <= {sample["split"] for sample in store} <= {"train", "val", "test"}
    assert not manifest.summary["rejected"]
    assert prep.verify(store.location, scheduler=scheduler, quiet=True).ok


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


def test_one_worker_and_a_zip_give_the_same_manifest(made, build, one_worker):
    name, raw, _, manifest = made
    archive = shutil.make_archive("download", "zip" if len(name) % 2 else "gztar", raw)
    other = Manifest.load(build(name, archive, scheduler=one_worker).location)
    assert other.summary == manifest.summary and other.table == manifest.table


def test_a_rerun_converts_nothing(made, scheduler):
    name, raw, store, _ = made
    result = prep.run(name, raw, store.location, scheduler=scheduler, quiet=True)
    assert result.worked == 0 and not result.difference


def test_max_side_shrinks_every_field_and_invents_no_depth(made, build):
    name, raw, store, _ = made
    for whole, small in zip(store, build(name, raw, max_side=100), strict=True):
        assert small.keys() == whole.keys() and max(small["rgb"].shape) == 100
        if "depth" in small:
            assert np.isin(small["depth"][~np.isnan(small["depth"])], whole["depth"]).all()


def test_the_committed_manifest_is_reproduced(made):
    """After a deliberate change, PREP_RECORD=1 writes them anew."""
    name, _, store, manifest = made
    jsonschema.validate(manifest.summary, json.loads((MANIFESTS / "schema.json").read_text()))
    path = MANIFESTS / "demo" / f"{name}.json"
    if os.environ.get("PREP_RECORD"):
        for file, data in manifest.files(path.name).items():
            path.with_name(file).write_bytes(data)
    assert manifest.summary["digest"] == Manifest.load(path).summary["digest"], prep.diff(
        path, store.location
    ).to_json()
