"""`prep eval` on NYU's 654 test frames, beside a plain loop."""

import json
import math
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import cv2
import numpy as np

import prep
from benchmarks import measure
from benchmarks.inputs import Inputs
from benchmarks.measure import PREP, timed
from prep.evaluation.predictions import path, save

_ROUNDS = 5
_SCRIPT = "import json, prep; print(json.dumps(prep.evaluate('./nyu', 'predictions', protocol='bts').to_json()))"


def _write(inputs: Inputs, folder: Path) -> None:
    """BTS's layout, from copies of its three real frames. A prediction is the truth with a smooth error."""
    real, random = sorted(inputs.samples.glob("nyu/bts_form/sync_depth_*.png")), np.random.default_rng(0)
    for line in (inputs.samples / "lists/bts_nyu_test.txt").read_text().splitlines():
        photo, truth = (folder / "raw/test" / name for name in line.split()[:2])
        source = real[(number := int(photo.stem[-5:])) % len(real)]
        photo.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, truth)
        shutil.copyfile(source.with_name(f"rgb_{source.stem[-5:]}.jpg"), photo)
        metres = np.asarray(cv2.imread(str(source), cv2.IMREAD_UNCHANGED), np.float32) / 1000
        error = cv2.resize(random.lognormal(0, 0.2, (6, 8)).astype(np.float32), metres.shape[::-1])
        save(folder / "predictions", str(number + 1), np.where(metres > 0, metres, 3) * error)


def scores(inputs: Inputs, folder: Path, scale: float) -> Iterator[tuple[str, str]]:
    _write(inputs, folder)
    timed(folder, *PREP, "run", "nyu", "--raw", "raw", "--out", "nyu", "--no-check")
    commands = (
        (sys.executable, "-m", "benchmarks.score_loop", "raw", "predictions"),
        (*PREP, "eval", "./nyu", "--predictions", "predictions", "--protocol", "bts", "--json"),
        (sys.executable, "-c", _SCRIPT),
    )
    turns = [[timed(folder, *command) for command in commands] for _ in measure.turns(_ROUNDS, scale)]
    theirs, *ours = (json.loads(run.output) for run in turns[0])
    for found in ours:
        found |= {f"delta{n}": share / 100 for n, share in enumerate(found["delta_within"], 1)}
        assert all(math.isclose(found[name], value, abs_tol=1e-4) for name, value in theirs.items()), (found, theirs)
    loop, command, script = (median(run.seconds for run in runs) for runs in zip(*turns, strict=True))
    yield (
        "`eval` of NYU's 654 frames by BTS's protocol",
        f"{command:.1f} s, {loop / command:.2f}x the plain loop; a script with `prep.evaluate` {loop / script:.2f}x",
    )

    # As frames of videos, which may have any number.
    tested, copies = prep.open(folder / "nyu").ids, round(10 * scale)
    for copy in range(copies):
        (video := folder / f"more/extra{copy}").mkdir(parents=True)
        (folder / "predictions" / video.name).mkdir()
        for file in folder.glob("raw/test/*/*"):
            (video / file.name).hardlink_to(file)
        for id in tested:
            path(folder / "predictions", f"{video.name}/{int(id) - 1:05}").hardlink_to(path(folder / "predictions", id))
    timed(folder, *PREP, "run", "nyu", "--raw", "more", "--out", "many", "--no-check")
    plain = "--predictions", "predictions", "--split", "all", "--crop", "eigen", "--max-depth", 10
    few, many = (timed(folder, *PREP, "eval", store, *plain) for store in ("./nyu", "./many"))
    peaks = " and ".join(f"{run.memory / 1e6:.0f}" for run in (few, many))
    yield f"`eval` of 654 and of {654 * copies:,}", f"{peaks} MB; the larger takes {many.seconds:.0f} s"
