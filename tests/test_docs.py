"""The manual's examples run, its commands parse, and its links lead somewhere."""

import contextlib
import re
import runpy
import shlex
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image

import prep
from prep import registry
from prep.cli.app import app
from prep.cluster import clients as cluster

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


WITH_PYTHON = [page for page in PAGES if blocks(page, "python") and not page.stem.startswith("tutorial")]


@pytest.fixture
def data(demo_folder, scheduler, monkeypatch):
    """The demo's raw data and stores at their default places, with the tests' cluster as the local one."""
    Path("data").symlink_to(demo_folder)
    monkeypatch.setattr(cluster, "local_cluster", lambda *_: contextlib.nullcontext(scheduler))


def test_the_demo_has_every_recipe_with_masks_and_a_page(demo_folder):
    stores = {path.stem: prep.open(path) for path in demo_folder.glob("stores/*.zarr")}
    assert sorted(stores) == registry.built_in()
    assert all(sample["terrain"].any() for name in ("geopose3k", "lsar") for sample in stores[name])
    assert all(f"<b>{name}</b>" in (demo_folder / "index.html").read_text() for name in stores)


@pytest.mark.parametrize("page", WITH_PYTHON, ids=lambda page: page.name)
def test_python_examples_run(page, data):
    for code in blocks(page, "python"):
        Path("example.py").write_text(code)
        runpy.run_path("example.py")


def test_the_example_recipe_makes_a_store(data, cli):
    [code], [command] = (blocks(ROOT / "docs/recipes.md", language) for language in ("python", "sh"))
    Path("rooms.py").write_text(code)
    tum, room = prep.open("data/stores/tum.zarr"), Path("scans/kitchen")
    frames = [sample for sample in tum if "pose" in sample]
    frames = [sample for sample in frames if sample["scene"] == frames[0]["scene"]]
    for folder in ("rgb", "depth", "pose"):
        (room / folder).mkdir(parents=True)
    np.savetxt(room / "intrinsics.txt", frames[0]["intrinsics"])
    for number, frame in enumerate(frames):
        Image.fromarray(frame["rgb"]).save(room / f"rgb/{number}.jpg")
        millimetres = np.nan_to_num(frame["depth"] * 1000).round().astype(np.uint16)
        Image.fromarray(millimetres).save(room / f"depth/{number}.png")
        np.savetxt(room / f"pose/{number}.txt", frame["pose"])
    shutil.copy(room / "rgb/0.jpg", room / "rgb/unposed.jpg")
    shutil.copy(room / "depth/0.png", room / "depth/unposed.png")
    done = cli(*shlex.split(command)[1:])
    assert done.returncode == 0, done.stderr
    store = prep.open("rooms.zarr")
    for number, frame in enumerate(frames):
        sample = store[f"kitchen/{number}"]
        np.testing.assert_allclose(sample["depth"], frame["depth"], atol=6e-4)  # metres, to the nearest millimetre
        np.testing.assert_allclose(sample["intrinsics"], frame["intrinsics"])
        np.testing.assert_allclose(sample["pose"], frame["pose"])
        kept = store.read(sample["id"], ["rgb_file"])["rgb_file"]
        assert kept.tobytes() == (room / f"rgb/{number}.jpg").read_bytes()
        assert sample["rgb"].shape == frame["rgb"].shape
    assert "pose" not in store["kitchen/unposed"]


@pytest.mark.parametrize("where", ["--workers=0", pytest.param("--gpu", marks=pytest.mark.gpu)])
def test_the_example_pass_stores_a_teachers_depth(run, cli, where):
    import torch
    import transformers

    [code, _] = blocks(ROOT / "docs/passes.md", "python")
    assert len(code.splitlines()) < 40
    Path("teacher.py").write_text(code)
    stages = {"out_indices": [1, 2, 3, 4], "reshape_hidden_states": False}
    backbone = transformers.Dinov2Config(hidden_size=8, num_hidden_layers=4, num_attention_heads=1, **stages)
    sizes = {"reassemble_hidden_size": 8, "neck_hidden_sizes": [4] * 4, "fusion_hidden_size": 4, "head_hidden_size": 4}
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone, depth_estimation_type="metric", max_depth=20, initializer_range=0.15, **sizes
    )
    torch.manual_seed(0)
    transformers.DepthAnythingForDepthEstimation(config).save_pretrained("tiny")
    transformers.DPTImageProcessor(size={"height": 28, "width": 28}, keep_aspect_ratio=True).save_pretrained("tiny")
    run()
    done = cli("derive", "toy.zarr", "teacher.py", "--model", "tiny", where)
    assert done.returncode == 0, done.stderr
    for sample in prep.open("toy.zarr"):
        assert sample["teacher"].shape == sample["depth"].shape
        assert 0 <= sample["teacher"].min() < sample["teacher"].max() <= 20.001


@pages
def test_commands_parse_and_links_resolve(page):
    text = page.read_text()
    for code in blocks(page, "toml"):
        tomllib.loads(code)
    names = "|".join(typer.main.get_command(app).commands)
    for line in re.findall(rf"^(?:    )?(?:\w+=\S+ )?prep ((?:{names}) .*)", text, re.M):
        command, words = typer.main.get_command(app), shlex.split(line, comments=True)
        if "[" not in line and ".py" not in line:
            while hasattr(command, "list_commands"):
                command = command.get_command(typer.Context(command), words.pop(0))
            command.make_context("prep", words)
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
