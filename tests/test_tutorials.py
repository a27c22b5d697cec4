"""Both tutorials work as they are written: their files are saved, and their commands are run, in order."""

import contextlib
import os
import re
import runpy
import shlex
import subprocess
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

import prep
from prep.cluster import clients

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture
def follow(cli, capsys, scheduler, monkeypatch):
    """Follows a tutorial, and gives all that it has printed. Python runs in this process, which saves its imports."""

    def look(viewer):
        opened = build_opener(ProxyHandler({})).open
        first = re.search(r'href="(sample[^"]*)"', opened(f"{viewer.url}grid").read().decode())[1]
        assert b"<canvas" in opened(viewer.url + first.replace("&amp;", "&")).read()

    monkeypatch.setattr(prep.Viewer, "wait", look)
    monkeypatch.setattr(clients, "local_cluster", lambda *_: contextlib.nullcontext(scheduler))

    def run(line):
        match shlex.split(line, comments=True):
            case ["prep", *arguments]:
                done = cli(*arguments)
                assert done.returncode == line.endswith("# exits with 1"), done
                return done.stdout + done.stderr
            case ["python", "-c", code]:
                exec(code, {})
            case ["python", script]:
                runpy.run_path(script, run_name="__main__")
            case ["cd", folder]:
                os.chdir(folder)
            case _:
                subprocess.run(line, shell=True, check=True)
        return capsys.readouterr().out

    def follow(name):
        Path("clone").mkdir()
        os.chdir("clone")
        printed = ""
        for lead, language, code in re.findall(r"(.*?)^```(\w+)\n(.*?)^```", (DOCS / name).read_text(), re.S | re.M):
            if language == "sh":
                printed += "".join(map(run, code.splitlines()))
            else:
                Path(re.findall(r"\sas\s`(.+?)`", lead)[-1]).write_text(code)
        return printed

    return follow


def test_from_a_download_to_a_results_table(follow):
    printed = follow("tutorial.md")
    errors = [float(re.search(rf"^\| {name} \|\D*([\d.]+)", printed, re.M)[1]) for name in ("Network", "Baseline")]
    assert 0 < min(errors) < max(errors) < 10 and Path("errors.html").exists()


def test_from_a_capture_to_a_checked_store(follow):
    printed = follow("tutorial-capture.md")
    quoted = re.search(r"^    prep: .*?\n\n", (DOCS / "tutorial-capture.md").read_text(), re.S | re.M)[0]
    assert " ".join(quoted.split()) in " ".join(printed.split())
    assert "no finding" in printed and "The median depth is" in printed
    assert len(prep.open("data/stores/rgbd.zarr").positions("test")) == 6
