"""Archives of every kind, inside one another, and how often they are unpacked."""

import gzip
import io
import lzma
import os
import shutil
import struct
import tarfile
import threading
import zipfile
import zlib
from compression import zstd
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import inflate64
import py7zr
import pytest

import prep
from prep import demo
from prep.source import Source
from prep.source.scratch import Scratch
from tests import toy


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()}


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(out := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return out.getvalue()


def tarred(files, compression=""):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, data in files.items():
            header = tarfile.TarInfo(name)
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return out.getvalue()


def seven_zipped(files):
    with py7zr.SevenZipFile(out := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(data, name)
    return out.getvalue()


def deflate64(files):
    """What Windows writes for a large folder."""
    body = directory = b""
    for name, data in files.items():
        deflater = inflate64.Deflater()
        packed = deflater.deflate(data) + deflater.flush()
        common = struct.pack("<5H3I2H", 21, 0, 9, 0, 33, zlib.crc32(data), len(packed), len(data), len(name), 0)
        directory += b"PK\1\2\x15\0" + common + struct.pack("<3H2I", 0, 0, 0, 0, len(body)) + name.encode()
        body += b"PK\3\4" + common + name.encode() + packed
    end = struct.pack("<4H2IH", 0, 0, len(files), len(files), len(directory), len(body), 0)
    return body + directory + b"PK\5\6" + end


def long_window(files):
    """What `zstd --long=31` writes from a pipe."""
    packer = zstd.ZstdCompressor(
        options={zstd.CompressionParameter.window_log: 31, zstd.CompressionParameter.hash_log: 10}
    )
    return packer.compress(tarred(files)) + packer.flush()


FORMS = {
    "data.tar.bz2": lambda files: tarred(files, "bz2"),
    "data.tar.xz": lambda files: tarred(files, "xz"),
    "data.tar.zst": lambda files: zstd.compress(tarred(files)),
    "long.tar.zst": long_window,
    "joined.tar.gz": lambda files: b"".join(tarred({name: data}, "gz") for name, data in files.items()),
    "deflate64.zip": deflate64,
    "Intrinsics": zipped,
    "download": lambda files: tarred(files, "gz"),
    "data.7z.1": seven_zipped,
    "really-a-tar.zip": lambda files: tarred(files, "gz"),
    "data.zip.gz": lambda files: gzip.compress(zipped(files)),
    "zip-in-zip.zip": lambda files: zipped({"deep/inner.zip": zipped(files)}),
    "stored.zip": lambda files: zipped({"inner": zipped(files)}, zipfile.ZIP_STORED),
    "tgz-in-deflate64.zip": lambda files: deflate64({"inner.tgz": tarred(files, "gz")}),
    "zip-in-tar.tar": lambda files: tarred({"inner.zip": zipped(files)}),
    "three-deep.tgz": lambda files: tarred({"a.7z": seven_zipped({"b.txz": lzma.compress(tarred(files))})}, "gz"),
}


@pytest.fixture
def unpacked(run, capsys):
    """Runs a recipe, and gives its result and the names of the archives that it unpacked."""

    def unpacked(*recipe, **options):
        capsys.readouterr()
        result = run(*recipe, quiet=False, **options)
        lines = capsys.readouterr().err.splitlines()
        return result, [Path(line.split()[1]).name for line in lines if line.startswith("Unpacking")]

    return unpacked


@pytest.mark.parametrize("name", FORMS)
def test_every_kind_gives_the_same_manifest_and_is_unpacked_once(run, raw, unpacked, scheduler, name):
    Path("downloads").mkdir()
    Path("downloads", name).write_bytes(FORMS[name](files_in(raw)))
    result = run(raw="downloads", out="other.zarr", scheduler=scheduler)  # whose workers are sent its members
    assert result.manifest.summary == run().manifest.summary and "Not read" not in str(result)
    again, streamed = unpacked(raw=f"downloads/{name}", out="other.zarr")
    assert (again.worked, streamed) == (0, [])


def test_only_a_new_archive_is_unpacked_and_only_a_change_is_swapped_in(unpacked):
    demo.generate("tum", Path("tum"), scenes=3, frames=2, size=(16, 24))
    first, second, third = sorted(os.listdir("tum"))
    for name in (first, second):
        shutil.make_archive(f"downloads/{name}", "gztar", "tum", name)
    assert len(unpacked("tum", raw="downloads")[1]) == 2
    store = prep.open("toy.zarr")

    Path("downloads/NOTES.md").write_text("Downloaded on Monday.")
    result, streamed = unpacked("tum", raw="downloads")
    assert (result.worked, streamed, len(list(store))) == (0, [], 4)

    shutil.make_archive(f"downloads/{third}", "gztar", "tum", third)
    result, streamed = unpacked("tum", raw="downloads")
    assert (result.worked, streamed) == (2, [f"{third}.tar.gz"])

    Path("toy.zarr/rgb/c.0.0.0.0").unlink()
    result, streamed = unpacked("tum", raw="downloads")
    assert streamed == [f"{first}.tar.gz"]
    assert result.manifest.summary == unpacked("tum", raw="tum", out="clean.zarr")[0].manifest.summary


@pytest.mark.parametrize("wrap", [bytes, lambda data: zipped({"inner.tgz": data}, zipfile.ZIP_STORED)])
def test_an_archive_replaced_at_the_same_size_and_time_is_read_again(run, raw, wrap):
    def pack():
        Path("data.tgz").write_bytes(wrap(gzip.compress(tarred(files_in(raw)), 0, mtime=0)))
        os.utime("data.tgz", (1e9, 1e9))

    pack()
    run(raw="data.tgz")
    (raw / "b/001.depth").write_text("99")
    pack()
    result = run(raw="data.tgz")
    assert result.worked == 4 and result.difference.ids() == ["b/001"]


def test_nyu_in_a_zip_is_unpacked_once(unpacked):
    demo.generate("nyu", Path("nyu"), scenes=3, size=(16, 24))
    archive = shutil.make_archive("nyu", "zip", "nyu")
    assert [len(unpacked("nyu", raw=archive)[1]) for _ in "12"] == [1, 0]


@pytest.mark.parametrize("form", [None, "zip"])
def test_two_nyu_files_that_differ_are_never_chosen_between(run, form):
    for folder, seed in (("one", 0), ("same", 0), ("other", 1)):
        demo.generate("nyu", Path(folder), scenes=3, size=(16, 24), seed=seed)
        os.truncate(f"{folder}/nyu_depth_v2_labeled.mat", 1 << 20)
    same, other = (shutil.make_archive(name, form, name) if form else name for name in ("same", "other"))
    assert run("nyu", raw=["one", same]).manifest.summary.samples == 3
    with pytest.raises(prep.PrepError, match="stand for the same file but differ"):
        run("nyu", raw=["one", other], out="mixed.zarr")


def test_what_is_not_read_is_named_in_the_summary(run, raw):
    whole = zipped({"e/000.photo": b"1", "e/000.depth": b"2"})
    deep = whole
    for _ in range(5):
        deep = zipped({"again.zip": deep})
    for name, data in {
        "more.rar": b"Rar!\x1a\x07\0",
        "parts.zip.001": whole[:50],
        "given-up.zip.part": whole[:50],
        "outer.zip": zipped({"cut.zip": whole[:50]}),
        "deep.zip": deep,
        "papers.zip": zipped({"paper.pdf": b"%PDF"}),
        "arrays.npz": whole,
        "used.zip": zipped({"a/000.sky": b"", "idle.zip": zipped({"paper.pdf": b"%PDF"})}),
        "cut-short": tarred({"e/000.photo": b"1"}, "bz2")[:40],
        "lz4": b"\x04\x22\x4d\x18",
        **{f"note{number}": b"" for number in range(300)},
        "unnamed": zipped({"paper.pdf": b"%PDF"}),
    }.items():
        (raw / name).write_bytes(data)
    (raw / "gone").symlink_to("nowhere")
    for outcome in (run(dry_run=True), run(), run()):
        text = str(outcome)
        assert "16 samples" in text and "arrays.npz" not in text
        names = (
            "more.rar parts.zip.001 zip.part outer.zip/cut.zip again.zip papers.zip gone idle.zip cut-short lz4 unnamed"
        )
        assert [name for name in names.split() if f"{name}\n" not in text] == []
    with pytest.raises(prep.PrepError, match="Unpack it first"):
        run(raw=[raw, raw / "more.rar"])


def test_megadepths_sfm_archive_is_named_and_not_unpacked(unpacked):
    demo.generate("megadepth", Path("md"), scenes=1, frames=1, size=(16, 24))
    Path("md/MegaDepth_SfM_v1.tar.xz").write_bytes(tarred({"0000/sparse/cameras.txt": b""}, "xz"))
    result, streamed = unpacked("megadepth", raw="md")
    assert streamed == [] and "MegaDepth_SfM_v1.tar.xz" in str(result)


def test_two_runs_that_unpack_one_archive_at_once(raw, tmp_path):
    """As a dry run does beside the real one. Each waits at the start of its unpacking for the other."""
    toy.write(raw, "e", 1)
    (raw / "e/000.sky").write_bytes(bytes(range(256)) * 200_000)
    archive, both = Path("data.tar.gz").resolve(), threading.Barrier(2)
    archive.write_bytes(gzip.compress(tarred(files_in(raw)), 1))

    def wait(_):
        try:
            both.wait(1)
        except threading.BrokenBarrierError:
            return

    def read(_):
        found = Source([archive], Scratch(tmp_path / "cache", wait)).find("(e)", r"000\.sky")
        return found["e"].read(zlib.crc32)

    with ThreadPoolExecutor(2) as pool:
        assert [*pool.map(read, "12"), read("later")] == [zlib.crc32((raw / "e/000.sky").read_bytes())] * 3


def test_a_run_that_finishes_leaves_a_dry_run_its_copies(raw, tmp_path):
    archive, real, dry = shutil.make_archive("data", "gztar", raw), *(Scratch(tmp_path / "cache") for _ in "12")
    with real:
        Source([archive], real).find("(a)", r"000\.depth")
        with dry:
            file = Source([archive], dry).find("(a)", r"000\.depth")["a"].on_disk()
            real.clear()
            assert file.read(bytes) == b"10"
        real.clear()
    assert not (tmp_path / "cache").exists()
