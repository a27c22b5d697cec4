"""Raw data and stores in a bucket of an S3 server on loopback. Each step is a process with that server's settings."""

import contextlib
import hashlib
import os
import pickle
import shutil
import sys
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import s3fs
from fsspec.implementations.local import LocalFileSystem

import prep
from prep.passes import locks
from prep.store import journal
from prep.store.folder import Folder, RemoteFolder
from tests import toy
from tests.support import TOY, completed, not_pausing, serving, start, until
from tests.viewing.support import shown, text

SECRET = "the-secret-of-this-test"
# The command, with a lease that is renewed, and seen to be dead, ten times as fast.
HURRIED = "from prep import cli; from prep.passes import locks; locks._BEAT_SECONDS /= 10; cli.main()"


# moto's own server takes a new connection and a new thread for each of these tests' thousands of requests.
SERVER = """
import asyncio, logging
from email.utils import formatdate
from moto.moto_server.werkzeug_app import create_backend_app
from tornado import httpserver, netutil, wsgi

moto = create_backend_app("s3")

def dated(environment, respond):
    return moto(environment, lambda status, headers: respond(status, [*headers, ("Date", formatdate(usegmt=True))]))

async def serve():
    logging.disable(logging.WARNING)
    sockets = netutil.bind_sockets(0, "127.0.0.1")
    httpserver.HTTPServer(wsgi.WSGIContainer(dated)).add_sockets(sockets)
    print(sockets[0].getsockname()[1], flush=True)
    await asyncio.Event().wait()

asyncio.run(serve())
"""


@pytest.fixture(scope="module")
def server():
    with serving(code=SERVER) as port:
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def bucket(server, monkeypatch):
    settings = {"ENDPOINT_URL": server, "ACCESS_KEY_ID": "tester", "SECRET_ACCESS_KEY": SECRET}
    for name, value in (settings | {"EC2_METADATA_DISABLED": "true", "DEFAULT_REGION": "us-east-1"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    filesystem = s3fs.S3FileSystem(key="tester", secret=SECRET, endpoint_url=server, skip_instance_cache=True)
    filesystem.mkdirs("depth", exist_ok=True)
    return filesystem


def finish(process):
    output, errors = process.communicate()
    assert SECRET not in output + errors and "Traceback" not in errors, errors
    return process.returncode, output + errors


def test_a_lease_is_dead_after_eight_silent_seconds():
    assert (locks._BEAT_SECONDS, locks._BEATS_MISSED) == (2, 4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_from_a_bucket_to_a_bucket(bucket, run, raw, cli, monkeypatch):
    bucket.put(f"{raw}/a", "depth/raw/a", recursive=True)
    for scene, form in zip("bcd", ("zip", "tar", "gztar"), strict=True):
        archive = shutil.make_archive(scene, form, raw, scene)
        bucket.put(archive, f"depth/raw/{Path(archive).name}")
    command = ["run", TOY, "--raw", "s3://depth/raw", "--out", "s3://depth/far.zarr", "--pause", "0.3"]

    first = start(*command, "--workers", 1, code=HURRIED)
    until(
        lambda: (
            first.poll() is not None
            or bucket.invalidate_cache()
            or bucket.exists("depth/far.zarr/_prep/shard-0.parquet")
        ),
        every=0.1,
    )
    monkeypatch.setattr(locks, "_BEAT_SECONDS", 0.6)
    second = cli(*command)
    assert second.returncode == 2 and "Another prep" in second.stderr
    os.killpg(first.pid, 9)
    first.communicate()
    # What a worker leaves when it dies in the middle of a large shard, and an upload that is someone else's.
    for key in ("far.zarr/rgb/c.9.0.0.0", "far.zarr2/other"):
        bucket.call_s3("create_multipart_upload", Bucket="depth", Key=key)

    status, text = finish(start(*command, code=HURRIED))
    assert [each["Key"] for each in bucket.call_s3("list_multipart_uploads", Bucket="depth")["Uploads"]] == [
        "far.zarr2/other"
    ]
    assert status == 0 and "16 samples done" not in text
    with not_pausing(0.3):
        assert prep.Manifest.load("manifests/far.json").summary == run(pause=0.3).manifest.summary
    bucket.invalidate_cache()
    assert not any(SECRET.encode() in data for data in bucket.cat(bucket.find("depth/far.zarr")).values())
    compare = "import prep, numpy; numpy.testing.assert_equal(*(list(prep.open(s)) for s in ('toy.zarr', 's3://depth/far.zarr')))"
    compared = completed(code=compare)
    assert compared.returncode == 0, compared.stderr
    assert finish(start("verify", "s3://depth/far.zarr"))[0] == 0
    assert "Nothing has changed" in cli(*command).stdout

    bucket.put(f"{toy.write(raw, 'e')}/e", "depth/raw/e", recursive=True)
    refused = cli(*command, "--overwrite")
    assert refused.returncode == 2 and "new prefix" in refused.stderr
    foreign = cli("run", TOY, "--raw", raw, "--out", "s3://depth/raw")
    assert foreign.returncode == 2 and "not a store" in foreign.stderr


@pytest.fixture
def in_process(bucket):
    """For a test whose own process talks to the server."""
    s3fs.S3FileSystem.clear_instance_cache()
    yield bucket
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_store_that_is_uploaded_again_while_open(in_process, run, raw):
    def upload(store):
        in_process.put(f"{store}/", "depth/open.zarr", recursive=True)

    run()
    for path in raw.iterdir():
        path.rename(path.with_name(f"new-{path.name}"))
    (raw / "new-a").rename(raw / "new-z")
    run(out="next.zarr")
    upload("toy.zarr")
    store, expected = prep.open("s3://depth/open.zarr"), prep.open("toy.zarr")
    upload("toy.zarr")
    np.testing.assert_equal(store[0], expected[0])
    upload("next.zarr")
    for position in (0, 15):
        with pytest.raises(prep.PrepError, match="replaced"):
            store[position]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("dead", [False, True], ids=["free", "left by a dead run"])
def test_of_two_runs_that_start_together_one_gets_the_lease(in_process, monkeypatch, dead):
    place, together, decided = f"s3://depth/lease-{dead}.zarr", threading.Barrier(2), threading.Barrier(2)
    if dead:
        in_process.pipe(f"{place}/_prep/lease", b"old")
    monkeypatch.setattr(locks, "_BEAT_SECONDS", 0.2)

    def attempt(_):
        folder, waited = Folder.at(place), []
        write = folder.write

        def held_back(*arguments, **options):
            if not waited:
                waited.append(together.wait(30))
                time.sleep(waited[0] / 2)  # so that the outcome rests on no race inside the server
            return write(*arguments, **options)

        folder.write = held_back
        try:
            with locks.lease(folder):
                decided.wait(30)
                return "won"
        except prep.PrepError:
            decided.wait(30)
            return "refused"

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(attempt, "12")) == ["refused", "won"]
    assert not Folder.at(place).sizes()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_whole_file_takes_one_request(in_process):
    in_process.pipe({"depth/small/full": b"data", "depth/small/empty": b""})
    folder, call = Folder.at("s3://depth/small"), s3fs.S3FileSystem._call_s3
    with mock.patch.object(s3fs.S3FileSystem, "_call_s3", autospec=True, side_effect=call) as calls:
        assert (folder.read("full"), folder.read("empty"), calls.call_count) == (b"data", b"", 2)
    with pytest.raises(FileNotFoundError):
        folder.read("missing")


@pytest.fixture
def upload(in_process, request):
    """Copies toy.zarr into the bucket, and gives its address."""

    def upload():
        place = f"s3://depth/{hashlib.sha1(request.node.name.encode()).hexdigest()}/toy.zarr"
        in_process.put("toy.zarr/", place, recursive=True)
        return place

    return upload


def constant(store, value):
    options = {"like": "depth", "reads": ["depth"], "manifest": "far.json", "workers": 0, "quiet": True}
    return prep.derive(store, "teacher", lambda sample: np.full(sample["depth"].shape, value), **options)


def teachers(store):
    store = prep.open(store)
    return {float(sample["teacher"][0, 0]) if "teacher" in sample else None for sample in (store[0], store[-1])}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_viewer_reads_a_bucket_and_follows_its_changes(run, upload):
    run()
    with prep.view(url := upload(), port=0) as viewer:
        assert len(shown(viewer)) == 16 and "depth: 1" in text(viewer, "pixel", id="a/000")
        prep.exclude(url, ["a"], quiet=True, overwrite=True)
        assert len(shown(viewer)) == 12


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_finished_store_takes_fields_and_exclusions(run, upload, in_process):
    run()
    reader = prep.open(uploaded := upload())
    assert constant(uploaded, 1).worked == 16 and teachers(uploaded) == {1}
    np.testing.assert_equal(reader[3], prep.open("toy.zarr")[3])
    assert prep.exclude(uploaded, ["b"]).manifest.summary.samples == len(prep.open(uploaded)) == 12
    prep.derive(uploaded, remove="teacher")
    assert teachers(uploaded) == {None} and prep.verify(uploaded, workers=0, quiet=True).ok
    in_process.invalidate_cache()
    left = in_process.find(uploaded.rpartition("/")[0])
    assert not [name for name in left if "teacher" in name or ".prep-" in name or "lease" in name]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("fatal", ["teacher/c.1.0.0", "zarr.json"])
def test_a_run_that_dies_while_it_changes_a_finished_store_mixes_nothing(run, upload, monkeypatch, fatal):
    run(raw=toy.write(Path("two-shards"), "ab"))
    constant("toy.zarr", 1).manifest_path.unlink()  # or the copy would be refused the original's manifest
    uploaded, adopt = upload(), RemoteFolder.adopt
    assert teachers(uploaded) == {1}

    def dying(folder, name, other):
        if name == fatal:
            raise KeyboardInterrupt
        adopt(folder, name, other)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RemoteFolder, "adopt", dying)
        constant(uploaded, 2)
    assert teachers(uploaded) == {None}
    assert constant(uploaded, 2).worked == 0 and teachers(uploaded) == {2}
    assert prep.verify(uploaded, workers=0, quiet=True).ok


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_store_opens_while_its_records_are_half_replaced(run, upload, monkeypatch):
    run()
    uploaded, adopt = upload(), RemoteFolder.adopt

    def dying(folder, name, other):
        if name == "_prep/files.json":
            raise KeyboardInterrupt
        adopt(folder, name, other)

    monkeypatch.setattr(RemoteFolder, "adopt", dying)
    monkeypatch.setattr(journal, "ThreadPoolExecutor", lambda _: contextlib.nullcontext(Each))
    with pytest.raises(KeyboardInterrupt):
        prep.exclude(uploaded, ["b"], manifest="far.json")
    assert len(list(prep.open(uploaded))) == 12


class Each:
    """Copies the inventory last."""

    @staticmethod
    def map(function, names):
        return map(function, sorted(names, key="_prep/files.json".__eq__))


def test_files_on_hugging_face_are_not_read_again(run, raw, monkeypatch):
    """The hub's filesystem gives no time and no ETag. This stand-in describes local files as it does."""

    class Hub(LocalFileSystem):
        protocol, cachable = "hf", False

        @classmethod
        def _strip_protocol(cls, path):
            return str(path).removeprefix("hf://")

        def unstrip_protocol(self, name):
            return f"hf://{name}"

        def find(self, path, detail):
            files = {str(file): file.read_bytes() for file in Path(path).rglob("*.*")}
            return {
                name: {"size": len(data), "blob_id": hashlib.sha1(data).hexdigest()} for name, data in files.items()
            }

    monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, "hf", Hub)
    shutil.make_archive("hub/data", "gztar", raw)
    url = f"hf://{Path('hub').absolute()}"
    assert run(raw=url).worked == 16
    monkeypatch.setattr(tarfile, "open", None)  # nothing is unpacked, so nothing is listed
    assert run(raw=url).worked == 0


def test_a_password_in_a_url_is_refused_and_not_repeated(cli):
    done = cli("run", "tum", "--raw", f"s3://tester:{SECRET}@depth/raw")
    assert done.returncode == 2 and "password" in done.stderr and SECRET not in done.stderr


@pytest.fixture
def requests():
    """The names of the requests that this process sends to S3."""
    made, call = [], s3fs.S3FileSystem._call_s3

    def counted(filesystem, method, *arguments, **options):
        made.append(method)
        return call(filesystem, method, *arguments, **options)

    with mock.patch.object(s3fs.S3FileSystem, "_call_s3", counted):
        yield made


@pytest.fixture
def settled(run, upload):
    """A store that was uploaded before the second in which it is opened."""
    run()
    place = upload()
    time.sleep(1.05)
    return place


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_opening_takes_three_requests_and_a_field_one(settled, requests):
    store, local = prep.open(settled), prep.open("toy.zarr")
    assert requests == ["get_object"] * 3
    np.testing.assert_equal(list(store), list(local))
    for window in (None, np.s_[1:-1, :3]):
        requests.clear()
        np.testing.assert_equal(store.read(5, ["rgb", "depth"], window), local.read(5, ["rgb", "depth"], window))
        assert requests == ["get_object"] * 2
    np.testing.assert_equal(dict(store.every("depth")), {n: sample["depth"] for n, sample in enumerate(local)})


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("has_index", [True, False])
def test_a_shard_of_equal_size_that_is_replaced_after_the_opening_is_refused(settled, in_process, has_index):
    if not has_index:  # as earlier releases wrote it
        in_process.rm(f"{settled}/_prep/index.msgpack")
    store = prep.open(settled)
    copy, name = pickle.dumps(store), f"{settled}/depth/c.0.0.0"
    data = in_process.cat(name)
    in_process.pipe(name, bytes([data[0] ^ 1]) + data[1:])
    time.sleep(1.05 * has_index)
    for each in (store, pickle.loads(copy)):
        with pytest.raises(prep.PrepError, match="replaced"):
            [each.read(position, ["depth"]) for position in range(16)]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_disk_cache_saves_requests_keeps_to_its_limit_and_survives_damage(settled, requests):
    def held(folder):
        return [file for file in Path(folder, "prep-chunks").iterdir() if len(file.name) == 32]

    expected, store = list(prep.open("toy.zarr")), prep.open(settled, cache="cache")
    np.testing.assert_equal(list(store), expected)
    requests.clear()
    np.testing.assert_equal(list(store), expected)
    assert not requests
    for file in held("cache"):
        file.write_bytes(file.read_bytes()[:-1])
    np.testing.assert_equal(list(pickle.loads(pickle.dumps(store))), expected)

    Path("small/prep-chunks").mkdir(parents=True)
    Path("small/prep-chunks/mine.txt").write_text("mine")
    store = prep.open(settled, cache="small", cache_size=40_000)
    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_equal(list(threads.map(store.read, range(16))), expected)
    assert 0 < sum(-(-file.stat().st_size // 4096) * 4096 for file in held("small")) <= 40_000
    assert len(held("small")) < len(held("cache")) and Path("small/prep-chunks/mine.txt").exists()
    prep.open(settled, cache="small").read(0)
    assert len(held("small")) <= 9
    for options in (
        {"cache": "small", "cache_size": "5GB"},
        {"cache": "s3://depth/cache"},
        {"cache": "small/prep-chunks/mine.txt"},
    ):
        with pytest.raises(prep.PrepError, match="cache"):
            prep.open(settled, **options)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_what_was_cached_from_a_half_copied_store_is_not_served_for_the_whole_one(run, upload, in_process):
    run()
    constant("toy.zarr", 0x818181)
    place, old = upload(), Path("toy.zarr/teacher/c.0.0.0").read_bytes()
    constant("toy.zarr", 0x828282)
    upload()
    in_process.pipe(f"{place}/teacher/c.0.0.0", old)
    time.sleep(1.05)
    assert {float(sample["teacher"][0, 0]) for sample in prep.open(place, cache="cache")} == {0x818181, 0x828282}
    upload()
    assert {float(sample["teacher"][0, 0]) for sample in prep.open(place, cache="cache")} == {0x828282}
