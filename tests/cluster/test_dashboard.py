"""The dashboard during a run, in a real browser."""

import contextlib
import os
import re
import signal
from pathlib import Path

from distributed import Client
from playwright.sync_api import expect

from prep.cluster import dashboard
from prep.cluster.pool import Crew
from prep.cluster.progress import Board
from prep.cluster.roster import Worker
from tests import toy
from tests.support import pooled, start, until

MARKUP = "<img src=x onerror=alert(1)>"
GATED = f"""
import os, time
from dataclasses import dataclass
import prep
from tests import toy

def wait_for(scene):
    while not os.path.exists(f"open-{{scene}}"):
        time.sleep(0.01)

@dataclass(frozen=True)
class Gated(toy.Toy):
    def scan(self, raw):
        if raw.roots[0].endswith("last"):
            wait_for("z")
        return super().scan(raw)

    def convert(self, files):
        wait_for(files.id[0])
        if files.id == "a/001":
            raise prep.Damaged({MARKUP!r})
        return super().convert(files)
"""
CORPUS = """
[defaults]
recipe = "gated.py"
raw = "$name"
max_rejected = 0.5
[store.first]
[store.last]
"""
BARS = """() => {
    const models = window.Bokeh?.documents[0]?.all_models ?? [];
    const data = [...models].map((model) => model.data).find((data) => data?.["show-name"] && data.done);
    return Object.fromEntries((data?.name ?? []).map((name, index) => [name, data.done[index]]));
}"""


def test_the_counts_rise_to_the_total(browser):
    toy.write(Path("first"), frames=25)
    toy.write(Path("last"), "z", frames=1)  # which keeps the cluster up
    Path("gated.py").write_text(GATED)
    Path("prep.toml").write_text(CORPUS)
    environment = os.environ | {"PYTHONPATH": str(Path(toy.__file__).parents[1])}
    process = start("build", "--workers", 2, "--dashboard", "127.0.0.1:0", env=environment)
    try:
        links = [re.search(r"http://\S+", process.stderr.readline())[0] for _ in range(2)]
        dask, own = browser.new_page(), browser.new_page()
        own.on("dialog", lambda dialog: Path("alert").touch())
        dask.goto(links[0])
        own.goto(links[1])
        row = own.locator("#steps tr", has_text="first-convert")
        for scenes, done in (("", 0), ("ab", 50), ("cd", 100)):
            for scene in scenes:
                Path(f"open-{scene}").touch()
            expect(row).to_contain_text(f"{done} of 100 samples", timeout=60_000)
            until(lambda done=done: dask.evaluate(BARS).get("first-convert") == f"{done} / 100", 60, 0.1)
            if done == 50:
                assert re.search(r"/s\s+[\d.]+ (s|min)", row.inner_text())
        expect(row).to_contain_text(f"1: {MARKUP}")
        expect(own.locator("#workers tr")).to_have_count(2)
        assert dask.locator("a[href=prep]").count() == 1 and not Path("alert").exists()
        Path("open-z").touch()
        errors = process.communicate()[1]
        assert process.returncode == 0, errors
        expect(own.locator("#notice")).to_contain_text("has ended")
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def test_the_bars_count_the_whole_run_on_a_scheduler_that_holds_few_tasks(scheduler):
    def bar(dask_scheduler):
        states = getattr(dask_scheduler.task_prefixes.get("test"), "states", {})
        done = sum(states.get(name, 0) for name in ("memory", "released", "erred"))
        return done, sum(states.values()) - states.get("forgotten", 0), len(dask_scheduler.tasks)

    def crew(roster):
        seen.append(client.run_on_scheduler(bar))
        return Crew(list(roster.look()))

    with Client(scheduler, set_as_default=False) as client:
        seen = []
        pooled(scheduler, lambda job, report: __import__("time").sleep(0.05), range(80), crew)
        counted = [each for each in seen if each[1] == 80]
        assert len(counted) > 1 and counted[-1][0] > counted[0][0] and max(held for *_, held in seen) < 20
        until(lambda: client.run_on_scheduler(bar)[:2] == (0, 0), 10)  # once its client has left


def test_workers_in_trouble_come_first():
    workers = [Worker("fine"), Worker("slow", slowness=4.2), Worker("gone", silence=45)]
    listed = dashboard.status(Board(quiet=True), workers)["workers"]
    assert [each["trouble"] for each in listed] == ["silent for 45 s", "slow (4 times the usual time)", ""]
