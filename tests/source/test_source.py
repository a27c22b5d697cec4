"""The same data, however it lies on disk, makes the same store."""

import io
import os
import shutil
import signal
import tarfile
import time
import unicodedata
import zipfile
from pathlib import Path

import py7zr
import pytest

import prep
from prep.formats import hdf5
from prep.source import File, Source, join
from prep.source.scratch import Scratch
from tests import toy
from tests.recipes.support import listed
from tests.support import flip_bit


def packed(form):
    return lambda raw: shutil.make_archive("downloads/data", form, raw)


def stored_zip(raw):
    with zipfile.ZipFile("data.ZIP", "w") as archive:
        for path in raw.rglob("*.*"):
            archive.write(path, f"deep/er/{path.relative_to(raw)}")
            archive.writestr(f"__MACOSX/deep/er/{path.parent.name}/._{path.name}", "junk")
    return "data.ZIP"


def seven_zip(raw):
    with py7zr.SevenZipFile("data.7z", "w") as archive:
        archive.writeall(raw, "top")
    return "data.7z"


def spread(raw):
    """One scene in each of a ZIP, a tar.gz, a linked folder and a folder."""
    shutil.make_archive("one/a", "zip", raw, "a")
    shutil.make_archive("b", "gztar", raw, "b")
    Path("one/c").symlink_to(raw / "c")
    Path("one/loop").symlink_to(Path("one").absolute())
    return ["one", "b.tar.gz", raw / "d"]


def littered(raw):
    copy = Path(shutil.copytree(raw, "mes données/à part"))
    for name in (".DS_Store", "a/._000.photo", "a/._000.depth"):
        (copy / name).write_text("junk")
    return copy.parent


def beside_its_archive(raw):
    shutil.make_archive("both/data", "zip", raw)
    return Path(shutil.copytree(raw, "both/data")).parent


FORMS = {name: packed(name) for name in ("zip", "tar", "gztar")}
FORMS |= {form.__name__: form for form in (stored_zip, seven_zip, spread, littered, beside_its_archive)}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_manifest(run, raw, form):
    expected, other = run(), FORMS[form](raw)
    assert run(raw=other, out="other.zarr").manifest.summary == expected.manifest.summary
    assert not list(Path("data/cache").glob("*"))
    assert run(raw=other, out="other.zarr").worked == 0


def test_a_tar_gz_is_streamed_once_and_kept_until_the_store_is_finished(run, raw):
    (raw / "a/000.depth").write_text("junk")
    archive = shutil.make_archive("data", "gztar", raw)
    with pytest.raises(prep.TooManyRejected):
        run(raw=archive)
    (copy,) = Path("data/cache").rglob("*.copy")
    made = copy.stat().st_mtime_ns
    assert tarfile.is_tarfile(copy)
    run(raw=archive, dry_run=True)
    assert copy.stat().st_mtime_ns == made
    run(raw=archive, max_rejected=0.1)
    assert not copy.exists()


def test_no_room_to_stream_is_refused_first(run, raw, monkeypatch):
    archive, usage = shutil.make_archive("data", "gztar", raw), shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=2000))
    with pytest.raises(prep.PrepError, match="--scratch"):
        run(raw=archive)


@pytest.mark.parametrize("form", ["zip", "tar", "gztar", "seven_zip"])
def test_a_cut_download_is_named(run, raw, form):
    archive = Path(FORMS[form](raw))
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size // 2])
    with pytest.raises(prep.PrepError, match=f"{archive.name} is damaged or incomplete"):
        run(raw=archive)


def test_a_flipped_bit_in_a_zip_rejects_that_sample(run, raw):
    archive = Path(stored_zip(raw))
    flip_bit(archive, archive.read_bytes().index(b"98002"))
    rejected = run(raw=archive, max_rejected=0.1).manifest.summary.rejected
    assert rejected["damaged inside its ZIP"].first[0].file == "b/002.photo"


def test_two_copies_that_differ_are_never_chosen_between(run, raw):
    other = Path(shutil.copytree(raw, "other"))
    (other / "a/000.depth").write_text("77")
    assert list(run(raw=[raw, other], max_rejected=0.1).manifest.summary.rejected) == [
        "--raw holds copies of this file that differ"
    ]
    (other / "a/000.depth").write_text("777")
    with pytest.raises(prep.PrepError, match="stand for the same file but differ"):
        run(raw=[raw, other])


def test_accents_and_letter_case(tmp_path):
    folder = toy.write(tmp_path / "raw", "a", 1) / "a"
    (folder / "000.photo").rename(folder / "000.PHOTO")
    folder.rename(folder.with_name(unicodedata.normalize("NFD", "é")))
    assert list(Source([folder.parent], Scratch(tmp_path)).find("([^/]+)", r"(\d+)\.photo")) == ["é/000"]


def test_a_sound_copy_of_a_damaged_zip_is_taken_up(run, raw):
    archive = Path(stored_zip(raw))
    flip_bit(archive, archive.read_bytes().index(b"98002"))
    run(raw=archive, max_rejected=0.1)
    assert run(raw=archive, max_rejected=0.1).worked == 0
    result = run(raw=stored_zip(raw))
    assert result.worked == 4 and result.manifest.summary.samples == 16


def test_ctrl_c_abandons_the_unpacking(raw, tmp_path, monkeypatch):
    scratch = Scratch(tmp_path / "cache")

    def endless(_, __, out, ___):
        for step in range(6000):
            time.sleep(0.01)
            out.write(b"x")
            if step == 20:  # once the main thread waits for this one
                os.kill(os.getpid(), signal.SIGINT)

    source = Source([shutil.make_archive("data", "gztar", raw)], scratch)
    monkeypatch.setattr("prep.source.scratch._decompress", endless)
    with pytest.raises(KeyboardInterrupt):
        source.find("", "none")
    assert {path.suffix for path in scratch.folder.iterdir()} <= {".lock"}


def test_a_failing_disk_under_an_open_file_is_not_damage(tmp_path, monkeypatch):
    class Failing(io.BytesIO):
        def read(self, *_):
            raise OSError(5, "Input/output error")

    monkeypatch.setattr("prep.source.file.reading", lambda *_: Failing())
    with (
        pytest.raises(OSError, match="Input/output"),
        File("big.mat", "big.mat", 9999, "").open() as stream,
        hdf5.opened(stream),
    ):
        pass


def test_fallback_names_rewritten_keys_and_the_join():
    raw = listed(["rgb/A.png", "rgb/a.jpg", "rgb/b.jpg", "depth/a.png", "depth/C.png", "sky/d.png"])
    assert raw.find("rgb", name=r"(.)\.jpg").keys() == {"a", "b"}
    found = {role: raw.find(role, r"(.)\.png", r"(.)\.jpg", key=str.lower) for role in ("rgb", "depth", "sky")}
    names = {key: [file and file.name for file in files.values()] for key, files in join(found, "rgb", "depth")}
    assert names == {
        "a": ["rgb/A.png", "depth/a.png", None],
        "b": ["rgb/b.jpg", None, None],
        "c": [None, "depth/C.png", None],
    }
    assert dict(join(found)).keys() == {*"abcd"}


def test_a_cached_result_is_computed_once_for_each_source():
    calls = []
    first, second = listed(["a.png"]), listed(["a.png"])
    for raw in (first, first, second):
        raw.cached(calls.append)
    assert calls == [first, second]
