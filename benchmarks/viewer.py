"""How long the pages of `prep view` take to appear in a browser, on a store of 200,000 samples."""

import itertools
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.inputs import Inputs
from benchmarks.measure import PREP, evict, timed

_FRAMES, _VISITS = 1000, 12
_CAMERA = ("--per-metre", 5000, "--intrinsics", "517.3,516.5,318.6,255.3", "--poses", "poses.txt")
# Every picture that is in sight has arrived, and the page's script has drawn its canvases.
_SHOWN = """() => document.body.dataset.shown === location.search && [...document.images].every(
    image => image.getBoundingClientRect().top > innerHeight || image.naturalWidth > 0)"""


def _capture(samples: Path, raw: Path, scenes: int) -> list[str]:
    """Scenes of hard links to real TUM frames. Gives the three that have their full size; the others are tiny."""
    full = [f"scene{number:04}" for number in (0, scenes // 2, scenes - 1)]
    for part in ("rgb", "depth"):
        (sources := raw.with_name(part)).mkdir()
        for number, path in enumerate(sorted(samples.glob(f"tum/rgbd_dataset_freiburg1_rpy/{part}/*"))[:25]):
            shutil.copy(path, sources / f"full{number}.png")
            cv2.imwrite(str(sources / f"tiny{number}.png"), np.asarray(cv2.imread(str(path), -1))[::20, ::20])
        for scene in (f"scene{number:04}" for number in range(scenes)):
            (raw / scene / part).mkdir(parents=True)
            (raw / scene / "poses.txt").write_text("".join(f"{n} {n / 100} 0 0 0 0 0 1\n" for n in range(_FRAMES)))
            for frame in range(_FRAMES):
                source = sources / f"{'full' if scene in full else 'tiny'}{frame % 25}.png"
                (raw / scene / part / f"{frame}.png").hardlink_to(source)
    return full


def _seconds(page: Any, act: Callable[[], object]) -> float:
    start, before = time.perf_counter(), page.url.partition("#")[0]
    act()
    page.wait_for_function("before => location.href.split('#')[0] !== before", arg=before, polling=10)
    page.wait_for_function(_SHOWN, polling=10)
    return time.perf_counter() - start


def _span(times: list[float]) -> str:
    return f"{np.median(times):.2f} s, at most {max(times):.2f} s"


def visits(folder: Path, full: list[str]) -> Iterator[tuple[str, str]]:
    """Three turns, each with a new server, a new browser profile, and the store out of the page cache."""
    from playwright.sync_api import sync_playwright

    found, random = dict[str, list[float]](), np.random.default_rng(0)
    with sync_playwright() as driver, driver.chromium.launch(executable_path=shutil.which("chromium")) as browser:
        for _ in range(3):
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            evict(folder / "out.zarr")
            start, command = time.perf_counter(), [*PREP, "view", "out.zarr", "--port", "0"]
            with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
                assert server.stdout
                url = server.stdout.readline().decode().strip()
                found.setdefault("`prep view`, until it prints its link", []).append(time.perf_counter() - start)
                ids = (f"{scene}/{random.integers(_FRAMES - 1)}" for scene in itertools.cycle(full))
                steps: list[tuple[str, Callable[[], object]]] = [
                    ("The first screen", partial(page.goto, url, wait_until="commit"))
                ]
                for path, name in [
                    (f"grid?sort=valid_share&search={full[1]}", "The grid, searched and sorted"),
                    *((f"sample?id={id}", "A sample, by its URL") for id in itertools.islice(ids, _VISITS)),
                ]:
                    steps.append((name, partial(page.goto, url + path, wait_until="commit")))
                for key, name in (("ArrowRight", "The next frame, by its key"), ("c", "A point cloud of five frames")):
                    steps.append((name, partial(page.keyboard.press, key)))
                try:
                    for name, act in steps:
                        found.setdefault(name, []).append(_seconds(page, act))
                finally:
                    server.terminate()
            page.close()
    yield from ((name, _span(times)) for name, times in found.items())


def view(inputs: Inputs, folder: Path, scale: float) -> Iterator[tuple[str, str]]:
    scenes = max(3, round(200 * scale))
    full = _capture(inputs.samples, folder / "raw", scenes)
    timed(folder, *PREP, "run", "rgbd", "--raw", "raw", "--out", "out.zarr", *_CAMERA, "--no-check")
    subprocess.run([*PREP, "check", "out.zarr"], cwd=folder, capture_output=True)  # the poses are invented
    for name, figure in visits(folder, full):
        yield f"{name}, {scenes * _FRAMES:,} samples", figure
