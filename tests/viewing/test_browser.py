"""`prep view` in a real browser."""

import shlex
import shutil
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import prep
from prep.kinds.drawing import MARK
from tests.browsing import MARKUP, check_look, decoded, watched, windows
from tests.evaluation.support import store_of

expect.set_options(timeout=60_000)
FIRST, SECOND = (f"rgbd_dataset_freiburg1_rpy/1305031240.{time}" for time in (729633, 761607))


@pytest.fixture(scope="module")
def viewer(real_store, tmp_path_factory):
    stores = [*map(real_store, ("tum", "kitti", "sintel")), real_store("sintel", far=20)]
    with prep.view(*(store.location for store in stores), port=0, marks=tmp_path_factory.mktemp("marks")) as viewer:
        yield viewer


def settled(page, act=None):
    """Do something that leads to another view, and wait until that is drawn."""
    before = act and page.evaluate("location.pathname + location.search")
    act and act()
    arrived = "old => location.pathname + location.search !== old && document.body?.dataset.shown === location.search"
    page.wait_for_function(arrived, arg=before)


def canvas(page):
    return decoded(page.locator("canvas").last.screenshot())


def point_at_middle(page, right=0):
    box = page.locator("canvas").last.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2 + right, box["y"] + box["height"] / 2)


def middle(page, right=0):
    picture = canvas(page)
    return picture[len(picture) // 2, picture.shape[1] // 2 + right].tolist()


@windows
def test_every_view_of_real_samples(browser, viewer, window):
    with watched(browser, viewer.url, window) as page:
        check_look(page, window)
        assert page.locator("h3").all_inner_texts() == ["tum", "kitti", "sintel", "sintel-far20"]
        assert "from 5.2 m to 84.9 m" in page.inner_text("main") and page.locator(".histogram").count() == 4
        settled(page, lambda: page.click("h3 a"))
        check_look(page, window)
        assert page.locator(".samples figure").count() == 25
        settled(page, lambda: page.click(".samples a"))
        check_look(page, window)
        assert page.inner_text("h3") == FIRST and "640 x 480" in page.inner_text(".zoom") and canvas(page).std() > 30
        settled(page, lambda: page.keyboard.press("c"))
        check_look(page, window)
        seen = canvas(page)
        assert page.locator(".key").count() == 5 and (seen.max(axis=2) > 60).mean() > 0.05
        point_at_middle(page)
        page.mouse.down()
        point_at_middle(page, 90)
        page.wait_for_url("**#yaw=-5*")
        assert np.mean(canvas(page) != seen) > 0.05

        page.goto(f"{viewer.url}grid?store=sintel-far20&before=sintel&only=changed")
        check_look(page, window)
        assert "far: 100 -> 20" in page.inner_text("pre") and page.inner_text(".found") == "2 of 2 samples"
        settled(page, lambda: page.locator(".samples a").last.click())
        settled(page, lambda: page.select_option("[name=layer]", label="Where depth differs"))
        check_look(page, window)
        assert page.locator("h4").all_inner_texts() == ["Before: sintel", "After: sintel-far20"]
        assert "from 100 m to 20 m" in page.inner_text(".panes")


def test_a_pixel_has_the_colour_and_the_metres_of_the_raw_files(browser, viewer, samples):
    raw = samples / "tum/rgbd_dataset_freiburg1_rpy"
    photo = np.asarray(Image.open(raw / "rgb/1305031240.729633.png"))
    metres = np.asarray(Image.open(raw / "depth/1305031240.743958.png")) / 5000
    with watched(browser, f"{viewer.url}sample?{urlencode({'id': FIRST})}#zoom=32&x=341.5&y=262.5&blend=0") as page:
        settled(page)
        for step in (0, 1):
            point_at_middle(page, 32 * step)
            expect(page.locator("output")).to_contain_text(f"x {341 + step}, y 262")
            assert f"depth: {metres[262, 341 + step]:g} m" in page.inner_text("output")
            assert middle(page, 32 * step) == photo[262, 341 + step].tolist()
        assert photo[262, 341].tolist() != photo[262, 342].tolist()

        page.keyboard.press("b")
        point_at_middle(page)
        page.mouse.wheel(0, -200)
        page.wait_for_url("**zoom=64*")
        point_at_middle(page, 70)
        expect(page.locator("output")).to_contain_text("x 342, y 262")
        assert middle(page) != photo[262, 341].tolist()
        page.keyboard.press("-")
        expect(page.locator("output")).to_contain_text("x 343, y 262")  # which is now under the pointer
        page.keyboard.press("+")
        settled(page, lambda: page.keyboard.press("ArrowRight"))
        assert page.inner_text("h3") == SECOND and "6400%" in page.inner_text(".zoom")
        page.reload()
        settled(page)
        assert page.inner_text("h3") == SECOND and "6400%" in page.inner_text(".zoom")
        settled(page, page.go_back)
        assert page.inner_text("h3") == FIRST


def test_a_shift_of_four_pixels_shows(browser, capture, store_of_capture):
    first = capture("sintel").samples[0]
    stores = [store_of_capture([first | {"depth": np.roll(first["depth"], shift, 1)}]) for shift in (0, 4)]
    query, edges = urlencode({"id": first["id"], "layer": "depth.1"}), []
    for store in stores:
        with prep.view(store, port=0) as own, watched(browser, f"{own.url}sample?{query}#zoom=8&blend=1&x=330") as page:
            settled(page)
            edges.append((canvas(page) == MARK).all(axis=2))
    assert edges[0].mean() > 0.02 and (edges[0][:, :-32] == edges[1][:, 32:]).all()


def test_a_large_sample_gets_its_own_pixels_when_zoomed(browser, build):
    photo = np.random.default_rng(0).integers(0, 256, (200, 2500, 3), np.uint8)
    store = store_of(build, {"a": {"rgb": photo}}, None, tile=(200, 1280), largest=(200, 2560))
    with prep.view(store.location, port=0) as own, watched(browser, f"{own.url}sample?id=a") as page:
        expect(page.locator(".zoom")).to_contain_text("reduced")
        page.evaluate("location.hash = 'zoom=16&x=2048.5&y=100.5'")
        expect(page.locator(".zoom")).to_have_text("2500 x 200 at 1600%")
        assert [middle(page, right) for right in (-16, 0)] == photo[100, 2047:2049].tolist()


def test_marks_become_a_list_for_exclude_and_markup_stays_text(browser, run, raw, cli):
    (raw / "a").rename(raw / MARKUP)
    run(out="<b>.zarr")
    shutil.copytree("<b>.zarr", "other.zarr")
    marks = Path("<b>.marks.txt")
    marks.write_bytes(b"\xef\xbb\xbf# mine\r\nb/000\r\nd")
    with prep.view("<b>.zarr", "other.zarr", port=0) as own, watched(browser, own.url) as page:
        settled(page, lambda: page.click("h3 a"))
        assert page.inner_text("nav b") == "<b>" and page.locator(":checked[data-mark]").count() == 5
        page.locator("figure:has-text('b/000') input").uncheck()
        expect(page.locator("#count")).to_have_text("4")
        page.fill("[name=scene]", MARKUP)
        settled(page, lambda: page.keyboard.press("Enter"))
        assert page.locator(".id").all_inner_texts() == [f"{MARKUP}/00{n}" for n in range(4)]
        settled(page, lambda: page.click(".samples a"))
        settled(page, lambda: page.keyboard.press("n"))
        settled(page, lambda: page.select_option("[name=before]", "other"))
        assert page.inner_text("h3") == f"{MARKUP}/001" and page.title() == f"{MARKUP}/001 of <b>"
        page.keyboard.press("m")
        expect(page.locator("#count")).to_have_text("5")
        assert marks.read_text("utf-8-sig") == f"# mine\nd\n{MARKUP}/001\n"
        assert cli(*shlex.split(page.inner_text("#marks code"))[1:]).returncode == 0
        settled(page, lambda: page.keyboard.press("Escape"))
        assert page.inner_text(".found") == "3 of 11 samples" and "only Before has" in page.inner_text("main")


def test_keys_that_are_pressed_while_a_sample_loads_apply_to_it(browser, run):
    run()
    with prep.view("toy.zarr", port=0) as own, watched(browser, f"{own.url}sample?id=a/000") as page:
        settled(page)
        page.evaluate(
            "keys => keys.forEach(key => dispatchEvent(new KeyboardEvent('keydown', {key})))",
            ["ArrowRight", "ArrowRight", "m", "ArrowRight"],
        )
        expect(page.locator("h3")).to_have_text("a/003")
        assert Path("toy.marks.txt").read_text() == "a/002\n" and page.inner_text("#count") == "1"
