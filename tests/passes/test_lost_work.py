"""Nothing that took work is lost without --overwrite, and no work is done twice."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import zarr

import prep
from prep import demo
from tests import toy
from tests.support import PREP, TOY, snapshot


def shards(folder="toy.zarr.prep-build"):
    return {name: file for name, file in snapshot(folder).items() if "/c." in name or "shard-" in name}


LOSSES = {
    "--limit": lambda raw: {"limit": 1},
    "--far from 1000.0 to 50.0": lambda raw: {"far": 50},
    "--max-side": lambda raw: {"max_side": 8},
    "some of --raw missing": lambda raw: {"raw": raw / "d"},
}


@pytest.mark.parametrize("message", LOSSES)
def test_unfinished_shards_are_guarded(run, raw, interrupt, message):
    interrupt()
    before, options = shards(), LOSSES[message](raw)
    with pytest.raises(prep.PrepError, match=f"(?s)unfinished work.*{message}.*--overwrite"):
        run(**options)
    assert before.items() <= shards().items()
    assert run(overwrite=True, **options).manifest.summary == run(out="clean.zarr", **options).manifest.summary


def test_an_idle_rerun_leaves_the_unfinished_work_of_other_options(run, interrupt):
    run()
    interrupt(far=50, overwrite=True)
    assert run().worked == 0
    assert run(far=50, overwrite=True).worked < 16


def test_an_interrupted_reconversion_is_neither_lost_nor_forgotten(run, interrupt):
    run()
    interrupt(reconvert=True)
    with pytest.raises(prep.PrepError, match="leave out --reconvert"):
        run(reconvert=True)
    assert 0 < run().worked < 16
    assert run().worked == 0


def chmod(folder):
    for path in Path(folder).rglob("*.*"):
        path.chmod(0o640)


@pytest.mark.parametrize("form", [None, "tar", "gztar", "zip"])
def test_chmod_converts_nothing_and_swaps_nothing(run, raw, form, capsys):
    (raw / "a/000.depth").write_text("junk")
    folder = Path(shutil.make_archive("downloads/data", form, raw)).parent if form else raw
    run(raw=folder, max_rejected=0.1)
    store, before = prep.open("toy.zarr"), shards("toy.zarr")
    chmod(folder)
    assert run(raw=folder, max_rejected=0.1, quiet=False).worked == 0
    assert "Unpacking" not in capsys.readouterr().err
    assert len(list(store)) == 15 and shards("toy.zarr") == before
    run(raw=folder, max_rejected=0.1, quiet=False)
    assert capsys.readouterr().err == ""


def test_chmod_converts_no_frame_of_a_shared_file(run):
    demo.generate("nyu", Path("nyu"), scenes=3, size=(16, 24))
    run("nyu", raw="nyu")
    chmod("nyu")
    assert run("nyu", raw="nyu").worked == 0
    demo.generate("nyu", Path("nyu"), scenes=3, size=(16, 24), seed=1)
    assert run("nyu", raw="nyu").worked == 3


def test_bytes_that_move_between_a_samples_files_are_a_change(run, raw):
    run()
    depth, photo = ((raw / f"a/000.{role}").read_text() for role in ("depth", "photo"))
    (raw / "a/000.depth").write_text(depth + photo[0])
    (raw / "a/000.photo").write_text(photo[1:])
    (raw / "a/001.depth").touch()
    assert run().difference.ids() == ["a/000"]


def test_the_users_additions_to_a_store_are_kept(run, raw, tmp_path):
    run()
    store = Path("toy.zarr")
    (store / ".git/refs").mkdir(parents=True)
    (store / ".git").chmod(0o750)
    files = {".gitattributes": "* filter=lfs", ".git/config": "[core]", "rgb/.keep": ""}
    links = {"source": str(raw), "notes.md": "../notes.md", "loop": "loop", "rgb/licence": __file__}
    for name, text in files.items():
        (store / name).write_text(text)
    for name, target in links.items():
        (store / name).symlink_to(target)
    group = zarr.open_group(store, mode="r+")
    group.attrs["licence"] = "CC BY, é"
    group["depth"].attrs["unit"] = {"of": "mine"}
    place = store.stat().st_ino
    assert run().worked == 0 and store.stat().st_ino == place
    for scene in "ef":
        assert prep.verify(store, workers=0, quiet=True).ok
        toy.write(raw, scene)
        assert run().worked == 4
        assert {name: (store / name).read_text() for name in files} == files and (store / ".git/refs").is_dir()
        assert (store / ".git").stat().st_mode & 0o777 == 0o750
        assert {name: os.readlink(store / name) for name in links} == links
        group = zarr.open_group(store, mode="r")
        assert group.attrs["licence"] == "CC BY, é" and group["depth"].attrs["unit"] == {"of": "mine"}
    assert len(list(raw.iterdir())) == 6
    metadata = json.loads((store / "depth/zarr.json").read_text())
    (store / "depth/zarr.json").write_text(json.dumps(metadata | {"fill_value": 0}, indent=2))
    assert not prep.verify(store, workers=0, quiet=True).ok


def test_an_array_that_the_user_has_linked_elsewhere_is_not_replaced(run, raw):
    run()
    Path("toy.zarr/rgb").symlink_to(Path("toy.zarr/rgb").rename("elsewhere").absolute())
    toy.write(raw, "e")
    with pytest.raises(prep.PrepError, match="such as rgb"):
        run()


@pytest.mark.parametrize("part", ["-R a-w toy.zarr", "a-w toy.zarr", "a-w toy.zarr/depth"])
def test_a_write_protected_store_is_left_alone(run, raw, part):
    run()
    subprocess.run(["chmod", *part.split()], check=True)
    before = snapshot("toy.zarr")
    assert run().worked == 0
    toy.write(raw, "e")
    with pytest.raises(prep.PrepError, match="write-protected"):
        run(overwrite=True, scheduler="tcp://127.0.0.1:1")
    assert snapshot("toy.zarr") == before and not Path("toy.zarr.prep-build").exists()
    subprocess.run(["chmod", "-R", "u+w", "toy.zarr"], check=True)
    assert run().worked == 4


def test_write_protected_remains_do_not_jam_a_run(run, raw):
    run()
    shutil.copytree("toy.zarr", "toy.zarr.prep-trash")
    subprocess.run(["chmod", "-R", "a-w", "toy.zarr.prep-trash"], check=True)
    toy.write(raw, "e")
    # Modes do not bind root unless it gives that power up.
    as_user = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    command = [*as_user, *PREP, "run", TOY, "--raw", raw, "--out", "toy.zarr", "--workers", "0"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(prep.open("toy.zarr")) == 20 and not Path("toy.zarr.prep-trash").exists()


@pytest.mark.parametrize("mount", ["-t tmpfs none", "--bind disk"])
def test_a_mount_point_is_refused_at_the_start(raw, mount):
    for name in ("disk", "out"):
        Path(name).mkdir()
    inside = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'mount {mount} out && exec "$@"', "-"]
    if not shutil.which("unshare") or subprocess.run([*inside, "true"], capture_output=True).returncode:
        pytest.skip("this system allows no mount in a namespace")
    command = [*PREP, "run", TOY, "--raw", raw, "--out", "out", "--workers", "0"]
    done = subprocess.run([*inside, *command], capture_output=True, text=True)
    assert done.returncode == 2 and "mount point" in done.stderr and "out/store.zarr" in done.stderr
    assert sorted(os.listdir()) == ["disk", "out", "raw"]


def test_an_equal_reconversion_leaves_readers_alone(run):
    run()
    store = prep.open("toy.zarr")
    assert run(reconvert=True).worked == 16
    np.testing.assert_equal(list(store), list(prep.open("toy.zarr")))
