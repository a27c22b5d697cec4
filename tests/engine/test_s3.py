"""Raw data and stores in a bucket of an S3 server on loopback. Each step is a process with that server's settings."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import s3fs

from tests import toy
from tests.support import TOY, start, until

SECRET = "the-secret-of-this-test"


@pytest.fixture(scope="module")
def server():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
        yield f"http://127.0.0.1:{port}"
        process.kill()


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


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_from_a_bucket_to_a_bucket(bucket, run, raw, cli):
    bucket.put(f"{raw}/a", "depth/raw/a", recursive=True)
    for scene, form in zip("bcd", ("zip", "tar", "gztar"), strict=True):
        archive = shutil.make_archive(scene, form, raw, scene)
        bucket.put(archive, f"depth/raw/{Path(archive).name}")
    command = ["run", TOY, "--raw", "s3://depth/raw", "--out", "s3://depth/far.zarr", "--pause", "0.3"]

    first = start(*command, "--workers", 1)
    until(
        lambda: (
            first.poll() is not None
            or bucket.invalidate_cache()
            or bucket.exists("depth/far.zarr/_prep/shard-0.parquet")
        )
    )
    second = cli(*command)
    assert second.returncode == 2 and "Another prep" in second.stderr
    os.killpg(first.pid, 9)
    first.communicate()

    status, text = finish(start(*command))
    assert status == 0 and "16 samples done" not in text
    assert json.loads(Path("manifests/far.json").read_text()) == run(pause=0.3).manifest.summary
    bucket.invalidate_cache()
    assert not any(SECRET.encode() in data for data in bucket.cat(bucket.find("depth/far.zarr")).values())
    compare = "import prep, numpy; numpy.testing.assert_equal(*(list(prep.open(s)) for s in ('toy.zarr', 's3://depth/far.zarr')))"
    subprocess.run([sys.executable, "-c", compare], check=True)
    assert finish(start("verify", "s3://depth/far.zarr"))[0] == 0
    assert "Nothing has changed" in cli(*command).stdout

    bucket.put(f"{toy.write(raw, 'e')}/e", "depth/raw/e", recursive=True)
    refused = cli(*command, "--overwrite")
    assert refused.returncode == 2 and "new prefix" in refused.stderr
    foreign = cli("run", TOY, "--raw", raw, "--out", "s3://depth/raw")
    assert foreign.returncode == 2 and "not a store" in foreign.stderr


def test_a_password_in_a_url_is_refused_and_not_repeated(cli):
    done = cli("run", "tum", "--raw", f"s3://tester:{SECRET}@depth/raw")
    assert done.returncode == 2 and "password" in done.stderr and SECRET not in done.stderr
