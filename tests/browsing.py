"""Pages in a real browser."""

import contextlib
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;{{7*7}}"
WIDE = {"viewport": {"width": 1280, "height": 800}, "color_scheme": "light"}
NARROW_AND_DARK = {"viewport": {"width": 375, "height": 700}, "color_scheme": "dark"}
windows = pytest.mark.parametrize("window", [WIDE, NARROW_AND_DARK], ids=["wide", "narrow and dark"])


@contextlib.contextmanager
def watched(browser, address, window=WIDE):
    """A tab at this address, which must raise no error or dialog, and ask nothing of any other place."""
    page, requests, errors = browser.new_page(**window), [], []
    page.set_default_timeout(60_000)
    page.on("request", lambda request: requests.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: errors.append(what))
    try:
        page.goto(address)
        yield page
    finally:
        page.close()
    home = address if address.startswith("file:") else f"http://{urlsplit(address).netloc}/"
    assert not errors and all(url.startswith(("data:", home)) for url in requests)


def decoded(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)


def check_look(page, window):
    """The page fits its window, the pictures in sight have loaded, and it is as dark or light as was asked for."""
    page.wait_for_function(
        "() => [...document.images].every(i => i.naturalWidth || i.getBoundingClientRect().top > innerHeight)"
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= window["viewport"]["width"]
    margin = decoded(page.screenshot(clip={"x": 0, "y": 0, "width": 4, "height": 4})).mean()
    ink = np.mean(page.evaluate("getComputedStyle(document.body).color.match(/\\d+/g).map(Number)"))
    assert (margin < 50 and ink > 200) if window["color_scheme"] == "dark" else (margin > 200 and ink < 50)
