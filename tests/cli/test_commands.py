import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import prep
from prep import registry
from prep.cli.app import app
from prep.masks import backbone
from tests.support import PREP, TOY, completed

COMMANDS = [command.name or command.callback.__name__.replace("_", "-") for command in app.registered_commands]


@pytest.mark.parametrize("command", ["", "run", *COMMANDS, *(f"run {name}" for name in registry.built_in())])
def test_every_help_has_an_example(cli, command):
    done = cli(*command.split(), "--help")
    assert done.returncode == 0 and f"prep {command}" in done.stdout.partition("Example:")[2]
    assert not command.startswith("run ") or "Download" in done.stdout or "Give --raw" in done.stdout


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *PREP[1:], "--help"], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"numpy", "cv2", "dask", "zarr", "torch", "pyarrow"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run sintle", "Did you mean sintel?"),
        ("run missing.py", "missing.py does not exist"),
        ("run tum", "data/raw/tum does not exist"),
        ("run geopose3k --near 9 --far 3", "--near (9) must be 0 or more, and below --far (3)"),
        ("run geopose3k --far nan", "--far must be a finite number"),
        ("run geopose3k --curve zbuffer", "--near above 0"),
        ("run geopose3k --curve cubic", "'log', 'zbuffer', 'linear'"),
        ("run tum --max-side 0", "--max-side must be"),
        ("run tum --max-rejected 5", "share from 0 to 1"),
        ("run tum --workers -1", "--workers must be"),
        ("run tum --workers 0 --dashboard 80", "no dashboard"),
        ("derive lsar", "either a pass"),
        ("derive lsar none.py", "does not exist"),
        ("exclude lsar none.txt", "Cannot read the list"),
        ("run tum --dashboard here", "HOST:PORT"),
        ("run tum --slurm x.toml", "needs --workers"),
        ("masks lsar", "no store at"),
        ("verify nothing.zarr", "no store at"),
        ("diff a.json b.json", "no manifest at"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(cli, command, message):
    done = cli(*command.split())
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr
    assert not os.listdir()


WITHOUT_TORCH = """
import sys
from prep import demo
from prep.cli import main

sys.modules.update(dict.fromkeys(["torch", "torchvision", "transformers", "safetensors", "huggingface_hub", "scipy"]))
demo.NAMES = ("eden", "lsar")
main()
"""


def test_without_their_extra_the_demo_leaves_the_masks_out():
    done = completed("demo", "here", "--workers", 0, code=WITHOUT_TORCH)
    assert done.returncode == 0 and "leaves the masks out" in done.stdout and "2 stores verify" in done.stdout
    done = completed("masks", "here/stores/lsar.zarr", "--workers", 0, code=WITHOUT_TORCH)
    assert done.returncode == 2 and 'pip install "depth-prep[masks]"' in done.stderr


def test_masks_need_no_torch_and_leave_no_telemetry(monkeypatch):
    code = (
        WITHOUT_TORCH.replace(', "safetensors", "huggingface_hub"', "")
        .replace('"eden", ', "")
        .replace('"lsar"', '"lsar",')
    )
    monkeypatch.setenv("PREP_BACKBONE", str(backbone._locate()))
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    monkeypatch.delenv("CI", raising=False)  # which turns it off too
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(Path("home").absolute()))
    Path("home").mkdir()
    assert completed("demo", "here", "--workers", 0, code=code).returncode == 0
    assert prep.open("here/stores/lsar.zarr")[0]["terrain"].any()
    done = completed("masks", "here/stores/lsar.zarr", "--weights", "voc", "--workers", 0, code=code)
    assert done.returncode == 2 and 'pip install "depth-prep[torch]"' in done.stderr
    assert not list(Path("home").rglob("*onnxruntime*"))


def test_defaults_streams_and_the_list(cli, raw, scheduler, monkeypatch):
    monkeypatch.setenv("PREP_DATA", "disk")
    Path("disk/raw").mkdir(parents=True)
    raw.rename("disk/raw/toy")
    done = cli("run", TOY, "--far", 500, "--scheduler", scheduler)
    assert done.returncode == 0 and "Dashboard" in done.stderr and "Dashboard" not in done.stdout
    assert "16 samples" in done.stdout and "Next: prep masks disk/stores/toy.zarr" in done.stdout
    assert json.loads(Path("manifests/toy.json").read_text())["options"]["far"] == 500
    assert len(prep.open("disk/stores/toy.zarr")) == 16
    listed = cli("list").stdout
    assert "toy.zarr: toy, 16 samples" in listed and "MPI-Sintel-complete.zip" in listed
    Path("disk/raw/toy/a/000.depth").write_text("junk")
    assert cli("run", TOY, "--far", 500, "--workers", "0").returncode == 1


@pytest.mark.parametrize(
    ("typed", "offered"), [("prep ve", "verify"), ("prep run geo", "geopose3k"), ("prep run sintel --fa", "--far")]
)
def test_shell_completion(typed, offered):
    environment = {"_PREP_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert subprocess.run(PREP, env=os.environ | environment, capture_output=True, text=True).stdout.split() == [
        offered
    ]
