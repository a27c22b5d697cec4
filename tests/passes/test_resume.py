"""Reruns: what is converted again, and what is refused."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr

import prep
from prep.schema.records import to_json
from tests import toy
from tests.support import snapshot


def clean(run, **options):
    return run(out="clean.zarr", overwrite=True, **options).manifest.summary


def test_nothing_changed_needs_no_cluster_and_touches_nothing(run):
    run()
    before = snapshot("toy.zarr")
    again = run(scheduler="tcp://127.0.0.1:1")
    assert again.worked == 0 and "Nothing has changed" in str(again)
    assert snapshot("toy.zarr") == before


def test_a_changed_file_redoes_its_shard_alone(run, raw):
    run()
    before, status = snapshot("toy.zarr"), (raw / "b/001.depth").stat()
    (raw / "b/001.depth").write_text("99")  # with the same length and time, as `cp -p` might leave it
    os.utime(raw / "b/001.depth", ns=(status.st_atime_ns, status.st_mtime_ns))
    result = run()
    assert result.worked == 4 and result.manifest.summary == clean(run)
    assert "Changed 1: depth, because of source bytes: b/001" in str(result)
    after = snapshot("toy.zarr")
    assert [name for name in sorted(after) if name.startswith("depth/c") and after[name] != before[name]] == [
        "depth/c.1.0.0"
    ]


def test_added_samples_leave_the_old_ones_alone(run, raw):
    run()
    toy.write(raw, "A", 3)
    result = run()
    assert result.worked == 3 and result.manifest.summary == clean(run)
    store, fresh = prep.open("toy.zarr"), prep.open("clean.zarr")
    assert store.ids == fresh.ids and store.ids[0] == "A/000"
    for a, b in zip(store, fresh, strict=True):
        np.testing.assert_equal(a, b)


def test_a_limit_can_be_lifted_but_not_imposed(run):
    assert run(limit=3).manifest.summary.samples == 3
    assert run().worked == 13
    with pytest.raises(prep.PrepError, match=r"drop 11 sample.*--limit"):
        run(limit=5)


LOSSES = {
    "--far from 1000.0 to 50.0": lambda raw: {"far": 50},
    "--max-side from None to 8": lambda raw: {"max_side": 8},
    "drop 4 sample": lambda raw: shutil.rmtree(raw / "b"),
    "drop the sky file of 1 sample": lambda raw: (raw / "c/000.sky").unlink(),
    "now rejected": lambda raw: (raw / "c/000.depth").write_text("junk") and {"max_rejected": 0.5},
    "to another split": lambda raw: Path("splits.txt").write_text("a test\nb train") and {"splits": "splits.txt"},
}


@pytest.mark.parametrize("message", LOSSES)
def test_a_loss_needs_overwrite(run, raw, message):
    run()
    before = snapshot("toy.zarr"), snapshot("manifests")
    options = LOSSES[message](raw) or {}
    with pytest.raises(prep.PrepError, match=message) as refusal:
        run(**options)
    assert refusal.value.exit_code == 2 and "--overwrite" in str(refusal.value)
    assert (snapshot("toy.zarr"), snapshot("manifests")) == before
    assert run(overwrite=True, **options).manifest.summary == clean(run, **options)
    for a, b in zip(prep.open("toy.zarr"), prep.open("clean.zarr"), strict=True):
        np.testing.assert_equal(a, b)


def test_a_removed_sample_leaves_an_empty_row(run, raw):
    run()
    (raw / "a/001.photo").unlink()
    summary = run(overwrite=True).manifest.summary
    assert to_json(summary.skipped) == {
        "no photo file": {"count": 1, "first": [{"id": "a/001", "file": "a/001.depth"}]}
    }
    group = zarr.open_group("toy.zarr", mode="r")
    assert not group["ok"][1] and np.isnan(group["depth"][1]).all() and "a/001" not in prep.open("toy.zarr")


def test_too_many_rejected_keeps_the_store_and_the_work(run, raw):
    run()
    before = snapshot("toy.zarr"), snapshot("manifests")
    toy.write(raw, "e")
    (raw / "e/002.depth").write_text("junk")
    with pytest.raises(prep.TooManyRejected, match=r"(?s)1 of 20.*e/002\.depth"):
        run()
    assert (snapshot("toy.zarr"), snapshot("manifests")) == before
    result = run(max_rejected=0.05)
    assert result.worked == 0 and result.manifest.summary.samples == 19


def test_an_interrupted_build_is_not_mixed_with_other_options(run, raw):
    (raw / "d/003.depth").write_text("junk")
    with pytest.raises(prep.TooManyRejected):
        run()
    with pytest.raises(prep.PrepError, match="unfinished"):
        prep.open("toy.zarr")
    (raw / "d/003.depth").write_text("3")
    result = run(far=50, overwrite=True)
    assert result.worked == 16 and result.manifest.summary == clean(run, far=50)


def test_an_edited_recipe_converts_everything_again(run, tmp_path):
    file = Path(shutil.copy(toy.__file__, tmp_path / "mine.py"))
    run(file)
    file.write_text(file.read_text().replace("metres + random", "metres * random"))
    result = run(file)
    assert result.worked == 16 and result.difference.changed[0].causes == ["recipe version"]


@pytest.mark.parametrize("out", ["raw", "raw/a", ".", "notes.txt", "foreign.zarr"])
def test_what_is_not_a_store_is_never_replaced(run, tmp_path, out):
    Path("notes.txt").write_text("mine")
    zarr.create_group("foreign.zarr")
    before = snapshot(tmp_path)
    with pytest.raises(prep.PrepError, match="--out"):
        run(out=out, overwrite=True)
    assert snapshot(tmp_path) == before


def test_a_users_file_in_a_store_is_not_lost(run, raw):
    run()
    Path("toy.zarr/notes.txt").write_text("mine")
    toy.write(raw, "e")
    for options in ({}, {"overwrite": True}):
        with pytest.raises(prep.PrepError, match=r"notes\.txt"):
            run(**options)


def test_a_file_that_is_not_a_manifest_is_not_replaced(run):
    Path("package.json").write_text("{}")
    with pytest.raises(prep.PrepError, match="not a manifest"):
        run(manifest="package.json")


def test_a_linked_store_stays_linked(run, raw, tmp_path):
    (tmp_path / "disk").mkdir()
    Path("toy.zarr").symlink_to(tmp_path / "disk/real.zarr")
    run()
    toy.write(raw, "e")
    run()
    assert Path("toy.zarr").is_symlink() and len(prep.open("disk/real.zarr")) == 20


@pytest.mark.parametrize("record", ["files.json", "manifest.json"])
def test_repairing_a_record_keeps_the_shards_and_the_users_files(run, record):
    run()
    Path("toy.zarr/_prep", record).unlink()
    Path("toy.zarr/notes.txt").write_text("mine")
    with pytest.raises(prep.PrepError, match=r"notes\.txt"):
        run(overwrite=True)
    Path("toy.zarr/notes.txt").unlink()
    assert run(overwrite=True).worked == 0
