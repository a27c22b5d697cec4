"""The summary, and the static pages in a real browser."""

import re
from pathlib import Path

import numpy as np
import pytest

import prep
from prep import demo
from prep.store import median
from tests import toy
from tests.browsing import MARKUP, NARROW_AND_DARK, check_look, watched, windows
from tests.evaluation.support import store_of, written
from tests.support import flip_bit


@pytest.fixture(scope="module")
def visit(browser):
    return lambda path, window=NARROW_AND_DARK: watched(browser, Path(path).absolute().as_uri(), window)


def titles(page):
    return page.evaluate("[...document.images].map(image => image.alt)")


def test_markup_in_names_shows_as_text(run, raw, cli, visit):
    (raw / "a").rename(raw / MARKUP)
    (raw / MARKUP / "003.depth").unlink()
    run(out="<b>.zarr")
    assert cli("show", "<b>.zarr", "--html", "page.html", "--id", f"{MARKUP}/001").returncode == 0
    with visit("page.html") as page:
        check_look(page, NARROW_AND_DARK)
        assert page.locator("h3").all_inner_texts() == [f"{MARKUP}/001"]
        assert page.inner_text("h1") == page.title() == "<b>" and f"{MARKUP}/003.photo" in page.inner_text("pre")
    assert "<img" not in prep.open("<b>.zarr")._repr_html_() and "15 samples" in prep.open("<b>.zarr")._repr_html_()


def test_every_kind_of_field_is_drawn(build, cli, visit, tmp_path):
    for name in ("eden", "diw", "kitti-stereo"):
        demo.generate(name, tmp_path / name, scenes=1, frames=2, size=(96, 192))
        build(name, name, out=f"{name}.zarr")
    assert cli("show", "eden.zarr", "diw.zarr", "kitti-stereo.zarr", "--html", "page.html").returncode == 0
    with visit("page.html") as page:
        assert {"Photo", "Depth", "Depth edges over the photo", "Flow", "Normals", "Segmentation"} <= {*titles(page)}
        assert {"Point pairs", "Their epipolar lines, right"} <= {*titles(page)}
        assert page.locator(".histogram").count() == 1 and "generated" not in page.inner_text("body")


def test_the_demos_index_is_short_and_says_what_it_shows(demo_folder, visit):
    with visit(demo_folder / "index.html", {"viewport": {"width": 1280, "height": 800}}) as page:
        assert page.title() == "17 stores of generated data" and "This data is generated" in page.inner_text("body")
        assert page.evaluate("document.documentElement.scrollHeight") < 1600 and not page.locator(".warning").count()
        page.click("a:has-text('sintel')")
        shown = page.inner_text("section:visible")
        assert re.search(r"This is a selection: \d of 9 samples", shown) and "median 5.95 m" in shown


@windows
def test_real_samples_at_full_size(real_store, cli, visit, window):
    stores = [real_store(name).location for name in ("kitti", "sintel", "tum")]
    assert cli("show", *stores, "--html", "page.html").returncode == 0
    with visit("page.html", window) as page:
        check_look(page, window)
        page.click("a:has-text('kitti')")
        check_look(page, window)
        shown = page.locator("section:visible")
        drawn = {image.get_attribute("alt") for image in shown.locator("img").all()}
        assert drawn == {"Photo", "Depth", "Depth points over the photo"} and "1242 x 375" in shown.inner_text()
        assert "from 5.2 m to 84.9 m" in shown.inner_text() and not page.locator(".warning").count()
        axis = list(filter(None, shown.locator(".histogram span").all_inner_texts()))
        assert (axis[0], axis[-1]) == ("5 m", "100 m")


@windows
def test_a_diff_of_real_samples_counts_the_metres_that_changed(real_store, cli, visit, window):
    old, new = real_store("sintel"), real_store("sintel", far=20)
    assert cli("diff", old.location, new.location, "--html", "page.html").returncode == 1
    with visit("page.html", window) as page:
        check_look(page, window)
        assert f"Before is {old.location}, and After is {new.location}" in page.inner_text("body")
        for card, sample in zip(page.locator("article").all(), old, strict=True):
            metres, count = old.metres(sample["depth"]), re.search(r"([\d,]+) pixels of 446,464", card.inner_text())[1]
            assert np.sum(metres > 20.0001) <= int(count.replace(",", "")) <= np.sum(metres > 20)
    assert sample["sky"].sum() > 2000 and metres[sample["sky"]].min() == 100


def test_a_diff_gives_the_stored_intrinsics(capture, store_of_capture, cli):
    first = capture("tum").samples[0]
    focal = first["intrinsics"].copy()
    focal[0, 0] = 535.4
    stores = store_of_capture([first]), store_of_capture([first | {"intrinsics": focal}])
    assert cli("diff", *stores, "--html", "page.html").returncode == 1
    assert re.findall(r"intrinsics = \[\[([\d.]+)", Path("page.html").read_text()) == ["517.306408", "535.4"]


def test_a_diff_shows_before_and_after_and_outlives_a_damaged_chunk(run, raw, cli, visit):
    run()
    for name in ("a/000", "b/001"):
        (raw / f"{name}.depth").write_text("500")
    toy.write(raw, "e", 1)
    run(out="new.zarr")
    flip_bit("toy.zarr/depth/c.0.0.0")
    assert cli("diff", "toy.zarr", "new.zarr", "--html", "page.html").returncode == 1
    with visit("page.html") as page:
        assert page.locator("h3").all_inner_texts() == ["a/000", "b/001", "e/000"]
        assert "Cannot read a/000" in page.inner_text(".warning")
        headings = [each.partition(":")[0] for each in page.locator("h4").all_inner_texts()]
        assert headings == ["Before", "After", "Where they differ"]


def test_the_summary(run, raw, cli):
    (raw / "a/000.photo").unlink()
    run(far=20)
    shown, store = cli("show", "toy.zarr").stdout, prep.open("toy.zarr")
    stored = np.concatenate([sample["depth"].ravel() for sample in store])
    figures = f"from 10 m to 20 m, median {np.median(store.metres(stored)):g} m", f"{np.mean(stored == 1):.1%} clipped"
    for part in ("15 samples", "z-depth, in metres", *figures, "no photo file"):
        assert part in shown


def test_the_median_is_of_pixels_and_not_of_samples(build, monkeypatch):
    random = np.random.default_rng(0)
    maps = [random.uniform(1, 9, (64, 64)) if n % 3 == 0 else random.uniform(30, 40, (16, 16)) for n in range(30)]
    store = store_of(build, {f"s/{n}": {"depth": each} for n, each in enumerate(maps)})
    true = np.median(np.concatenate([each.ravel() for each in maps]))
    assert f"median {true:.3g} m" in store.describe()
    monkeypatch.setattr(median, "_MOST", 6)
    assert float(re.search(r"median about ([\d.]+) m", store.describe())[1]) == pytest.approx(true, rel=0.05)


def test_a_damaged_sample_is_shown_as_such_and_mistakes_are_refused(run, cli):
    run()
    for name in ("rgb/c.0.0.0.0", "depth/c.1.0.0"):
        flip_bit(f"toy.zarr/{name}")
    assert cli("show", "toy.zarr", "--html", "page.html").returncode == 0
    assert "fails its checksum" in Path("page.html").read_text() and "median about" in Path("page.html").read_text()
    assert "look like a/001" in cli("show", "toy.zarr", "--html", "page.html", "--id", "a/01").stderr
    assert "is not a page" in cli("show", "toy.zarr", "--html", "manifests/toy.json").stderr


def test_every_sample_that_is_shown_has_its_warning_and_the_rest_are_counted(build, cli):
    store = store_of(build, {f"s/{n:02}": {"depth": np.full((4, 4), np.nan if n else 1)} for n in range(40)})
    cli("show", store.location, "--html", "page.html")
    page = Path("page.html").read_text()
    warned = page.count("No pixel has valid depth")
    assert warned == page.count("<h3>") - 1 and f"leaves out {39 - warned} samples with warnings" in page
    cli("show", store.location, "--html", "page.html", "--id", "s/38")
    assert "No pixel has valid depth" in Path("page.html").read_text()


def test_the_page_of_scores_shows_a_wild_prediction_and_outlives_a_damaged_photo(build, cli):
    truth = np.linspace(2, 8, 1200) * np.ones((300, 1))
    sample = {"rgb": np.zeros((300, 1200, 3)), "depth": truth}
    store = store_of(build, {"a": sample, "b": sample}, tile=(300, 1200))
    flip_bit(f"{store.location}/rgb/c.0.0.0.0")
    wild = truth.copy()
    wild[101, 701] = 5000
    assert cli("eval", store.location, "--predictions", written({"a": truth, "b": wild}), "--html", "page.html").stdout
    page = Path("page.html").read_text()
    assert "1 pixel far beyond the bar, at 5 km" in page and "Cannot read a " in page
