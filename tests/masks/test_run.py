"""`prep masks` on a store, with the shipped head."""

import json
import multiprocessing
import os
import shutil
import signal
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import torch
import zarr

import prep
from prep import demo, registry
from prep.manifest.record import Manifest
from prep.schema.records import to_json
from tests.support import cluster, executor, flip_bit, snapshot

no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alps")
    demo.generate("geopose3k", folder, scenes=5, size=(128, 256))
    return folder


@pytest.fixture
def alps(generated, tmp_path):
    """Converts a copy of the generated photos into alps.zarr, and again whenever it is called."""
    shutil.copytree(generated, "photos")

    def convert(**options):
        return prep.run("geopose3k", "photos", "alps.zarr", workers=0, quiet=True, **options)

    convert()
    return convert


@pytest.fixture
def mask(loaded):
    return lambda **options: prep.add_masks("alps.zarr", quiet=True, **executor(options) | options)


def terrains():
    return {sample["id"]: sample.get("terrain") for sample in prep.open("alps.zarr")}


def test_masks_are_added_and_redone_without_reconverting(alps, mask):
    digest, before = Manifest.load("alps.zarr").summary.digest, snapshot("alps.zarr/depth")
    first = mask()
    summary = first.manifest.summary
    jsonschema.validate(to_json(summary), json.loads((Path(__file__).parents[2] / "manifests/schema.json").read_text()))
    assert summary == Manifest.load("manifests/alps.json").summary and summary.digest == digest
    assert summary.masks["classes"] == ["ground", "mountain", "snow", "water"]
    assert 0.3 < summary.mask_statistics.kept_share < 1
    group = zarr.open_group("alps.zarr", mode="r")
    for row, sample in enumerate(prep.open("alps.zarr")):
        assert not (sample["terrain"] & np.isnan(sample["depth"])).any()
        np.testing.assert_array_equal(group["terrain"][row], sample["terrain"])
    assert mask(scheduler="tcp://127.0.0.1:1").worked == 0

    second = mask(threshold=0.95)
    assert second.manifest.summary.mask_statistics.kept_share < summary.mask_statistics.kept_share
    assert second.difference.masks == {"threshold": (summary.masks["threshold"], 0.95)}
    assert [(group.fields, group.causes) for group in second.difference.changed] == [(["terrain"], ["mask model"])]
    assert {k: v for k, v in snapshot("alps.zarr/depth").items() if k != "zarr.json"}.items() <= before.items()
    assert prep.verify("alps.zarr", workers=0, quiet=True).ok


def test_masks_survive_a_rerun_and_are_never_stale(alps, mask):
    mask()
    before = terrains()
    assert alps().worked == 0
    changed, other = (next(Path("photos").rglob(f"{id}/photo.*")) for id in list(before)[:2])
    shutil.copy(other, changed)
    result = alps()
    assert result.worked == 2 and "no terrain mask on 1 sample;" in str(result)
    np.testing.assert_equal(terrains(), before | {changed.parent.name: None})
    assert mask().worked == 1
    np.testing.assert_equal(terrains()[other.parent.name], before[other.parent.name])
    assert alps(far=100_000, overwrite=True).manifest.summary.masks is None
    assert not Path("alps.zarr/terrain").exists()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_killed_run_leaves_the_store_and_resumes(alps, mask, predictor, cli):
    def command():
        """Forked with the network loaded, and killed at the first photo after a finished shard."""

        def predict(photos, skies, predict=predictor.predict):
            if list(Path("alps.zarr.prep-derive-terrain/_prep").glob("shard-*.parquet")):
                os.kill(os.getpid(), signal.SIGKILL)
            return predict(photos, skies)

        predictor.predict = predict
        cli("masks", "alps.zarr", "--workers", 0)

    before = snapshot("alps.zarr")
    process = multiprocessing.get_context("fork").Process(target=command, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == -signal.SIGKILL
    assert snapshot("alps.zarr") == before
    with pytest.raises(prep.PrepError, match=r"(?s)unfinished work.*terrain from other settings.*--overwrite"):
        mask(threshold=0.9)
    assert mask().worked < 5 and all(terrain is not None for terrain in terrains().values())
    assert prep.verify("alps.zarr", workers=0, quiet=True).ok
    assert not Path("alps.zarr.prep-derive-terrain").exists()


def test_masks_go_into_the_stores_own_manifest_and_keep_the_users_additions(alps, mask):
    alps(manifest="mine.json")
    shutil.rmtree("manifests")
    Path("alps.zarr/.gitattributes").write_text("* -text")
    zarr.open_array("alps.zarr/depth", mode="r+").attrs["seen"] = True
    mask()
    assert Manifest.load("mine.json").summary.masks and not Path("manifests").exists()
    assert Path("alps.zarr/.gitattributes").exists() and zarr.open_array("alps.zarr/depth").attrs["seen"]


def test_masks_between_an_interruption_and_its_resume_void_no_shard(run, interrupt, loaded):
    run(limit=4)
    interrupt()
    waiting = 12 - 4 * len(list(Path("toy.zarr.prep-build/_prep").glob("shard-*.parquet")))
    prep.add_masks("toy.zarr", workers=0, quiet=True)
    result = run()
    assert result.worked == waiting and result.manifest.summary.fields["terrain"] == 4


def test_a_damaged_store_is_not_masked(alps, mask):
    flip_bit("alps.zarr/rgb/c.0.0.0.0")
    with pytest.raises(prep.DamagedStore, match="prep verify"):
        mask()


@no_gpu
def test_gpu_without_one_fails_with_the_reason(alps, mask):
    with pytest.raises(prep.PrepError, match="--gpu cannot be used: torch"):
        mask(gpu=True, scheduler=None)
    with cluster(workers=1) as scheduler, pytest.raises(prep.PrepError, match=r"no worker has a GPU: on .*, torch"):
        mask(gpu=True, scheduler=scheduler)


@pytest.mark.gpu
def test_the_gpu_gives_the_masks_of_the_cpu(alps, mask):
    shutil.copytree("alps.zarr", "gpu.zarr")
    mask()
    prep.add_masks("gpu.zarr", gpu=True, quiet=True)
    on_cpu = terrains()
    assert np.mean([np.mean(sample["terrain"] == on_cpu[sample["id"]]) for sample in prep.open("gpu.zarr")]) > 0.995


def test_masks_survive_a_new_version_of_the_recipe(alps, mask, monkeypatch):
    mask()
    before = terrains()
    monkeypatch.setattr(registry.find("geopose3k"), "version", 99)
    assert alps().worked == 5
    np.testing.assert_equal(terrains(), before)
