"""The summary, and the pages in a real browser."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import prep
from prep import demo
from prep.kinds import drawing
from prep.report import pictures, suspects
from tests import toy
from tests.support import flip_bit

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;"


@pytest.fixture(scope="module")
def visit(browser):
    def visit(path):
        """The page, once it is seen to be sound at a phone's width."""
        page, requests, errors = browser.new_page(viewport={"width": 375, "height": 700}), [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: errors.append(what))
        page.goto(address := Path(path).absolute().as_uri())
        assert not errors and {url for url in requests if not url.startswith("data:")} == {address}
        assert page.evaluate("document.images.length && [...document.images].every(i => i.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        return page

    return visit


def test_markup_in_names_shows_as_text(run, raw, cli, visit):
    (raw / "a").rename(raw / MARKUP)
    (raw / MARKUP / "003.depth").unlink()
    run(out="<b>.zarr")
    assert cli("show", "<b>.zarr", "--html", "page.html", "--id", f"{MARKUP}/001").returncode == 0
    page = visit("page.html")
    assert page.locator("h3").all_inner_texts() == [f"{MARKUP}/001"] and page.inner_text("h2") == "<b>.zarr"
    assert f"{MARKUP}/003.photo" in page.inner_text("pre")
    assert "<img" not in prep.open("<b>.zarr")._repr_html_() and "15 samples" in prep.open("<b>.zarr")._repr_html_()


def test_every_kind_of_field_is_drawn(build, cli, visit, tmp_path):
    for name in ("eden", "diw", "kitti-stereo"):
        demo.generate(name, tmp_path / name, scenes=1, frames=2, size=(96, 192))
        build(name, name, out=f"{name}.zarr")
    assert cli("show", "eden.zarr", "diw.zarr", "kitti-stereo.zarr", "--html", "page.html").returncode == 0
    page = visit("page.html")
    titles = set(page.evaluate("[...document.images].map(image => image.alt)"))
    assert titles >= {"Photo", "Depth", "Depth edges over the photo", "Flow", "Normals", "Segmentation", "Point pairs"}
    assert "Their epipolar lines, right" in titles and page.locator(".histogram").count() == 1


def test_a_diff_shows_before_and_after(run, raw, cli, visit):
    run()
    (raw / "b/001.depth").write_text("500")
    toy.write(raw, "e", 1)
    run(out="new.zarr")
    assert cli("diff", "toy.zarr", "new.zarr", "--html", "page.html").returncode == 1
    page = visit("page.html")
    assert page.locator("h3").all_inner_texts() == ["b/001", "e/000"]
    assert page.locator("h4").all_inner_texts() == ["Before", "After"]


def test_the_summary(run, raw, cli):
    (raw / "a/000.photo").unlink()
    run(far=20)
    shown = cli("show", "toy.zarr").stdout
    clipped = np.concatenate([sample["depth"].ravel() for sample in prep.open("toy.zarr")]) == 1
    for part in (
        "15 samples",
        "z-depth, in metres",
        "from 10 m to 20 m",
        f"{clipped.mean():.1%} clipped",
        "no photo file",
    ):
        assert part in shown


def test_a_damaged_sample_is_shown_as_such_and_mistakes_are_refused(run, cli):
    run()
    flip_bit("toy.zarr/rgb/c.0.0.0.0")
    assert cli("show", "toy.zarr", "--html", "page.html").returncode == 0
    assert "fails its checksum" in Path("page.html").read_text()
    assert "look like a/001" in cli("show", "toy.zarr", "--html", "page.html", "--id", "a/01").stderr
    assert "is not a page" in cli("show", "toy.zarr", "--html", "manifests/toy.json").stderr


def test_suspects_come_first():
    table = {
        "id": ["fine", "sky", "holes", "clipped", "askew"],
        "depth_pixels": [100] * 5,
        "sky_pixels": [None, 60, None, None, None],
        "valid_pixels": [100, 40, 10, 100, 100],
        "clipped_pixels": [0, 0, 0, 30, 0],
        "sky_agreement": [1.0, None, None, 0.9, 0.2],
    }
    chosen = suspects.samples_to_show(pa.table(table), [], 1, 5)
    assert list(chosen) == ["holes", "clipped", "askew", "fine", "sky"]
    assert "10.0%" in chosen["holes"] and not chosen["sky"]


def test_the_colour_bar_matches_the_picture(run):
    run()
    store = prep.open("toy.zarr")
    sample = pictures.load(store, "a/000")
    depth = next(panel for panel in pictures.panels(store, sample, pictures.span((store, sample))) if panel.ticks)
    assert (depth.ticks[0], depth.ticks[-1]) == ("10 m", "18 m")
    nearest = np.unravel_index(sample["depth"].argmin(), sample["depth"].shape)
    assert depth.image[nearest].tolist() == drawing.PALETTE[0].tolist()
