"""The other commands, and the limits of scale. Each function gives figures by name."""

import dataclasses
import io
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
from PIL import Image

import prep
from benchmarks import conversion, measure
from benchmarks.cases import CASES
from benchmarks.corpus import ROOT, build, export
from benchmarks.inputs import Inputs, diw_record
from benchmarks.measure import PREP, timed
from benchmarks.reading import files
from benchmarks.remote import s3
from benchmarks.scores import scores
from benchmarks.viewer import view
from prep.cluster import gpus
from prep.evaluation.predictions import save
from prep.manifest.record import Manifest
from prep.store import memo

Figures = Iterator[tuple[str, str]]
TUM = CASES["tum"]


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _fresh(folder: Path, *options: object, recipe: str = "tum") -> measure.Run:
    for name in ("out", "manifests"):
        shutil.rmtree(folder / name, ignore_errors=True)
    return timed(folder, *PREP, "run", recipe, "--out", "out", *options)


def startup(inputs: Inputs, folder: Path, scale: float) -> Figures:
    yield "`prep --help`", f"{min(timed(folder, *PREP, '--help').seconds for _ in range(5)):.2f} s"
    raw = inputs.samples / "tum/rgbd_dataset_freiburg1_rpy"
    command = median(_fresh(folder, "--raw", raw).seconds for _ in range(3))
    script = "import prep, sys; prep.run('tum', sys.argv[1], sys.argv[2])"
    python = median(timed(folder, sys.executable, "-c", script, raw, f"out{n}").seconds for n in range(3))
    yield "The 25 real TUM samples", f"{command:.2f} s; a script with `prep.run` {python:.2f} s"


def workers(inputs: Inputs, folder: Path, seconds: float, rounds: int) -> Figures:
    inputs.write(TUM, folder / "raw", count := TUM.count(seconds))
    turns = [
        [conversion.convert(TUM, folder, count, "prep", "--workers", n).seconds for n in (1, 2)] for _ in range(rounds)
    ]
    one, two = map(median, zip(*turns, strict=True))
    yield f"`prep run tum`, {count:,} samples, one worker and two", f"{one:.1f} and {two:.1f} s, {one / two:.2f}x"
    on_cluster = conversion.convert(TUM, folder, count, "prep", "--dashboard", "127.0.0.1:0").seconds
    yield "The same on a cluster of two from the start, with `--dashboard`", f"{on_cluster:.1f} s"


def options(inputs: Inputs, folder: Path, scale: float) -> Figures:
    count = round(800 * scale)
    inputs.write(TUM, folder / "raw", count)
    for form in ("zip", "gztar"):
        shutil.make_archive(str(folder / "download"), form, folder / "raw")
    runs = {
        "a folder": ("--raw", "raw"),
        "a ZIP": ("--raw", "download.zip"),
        "a tar.gz": ("--raw", "download.tar.gz"),
        "a folder, `--max-side 384`": ("--raw", "raw", "--max-side", 384),
    }
    best = {name: _fresh(folder, *run).seconds for name, run in runs.items()}
    for name, seconds in best.items():
        yield (
            f"`prep run tum`, {count:,} samples from {name}",
            f"{seconds:.1f} s, {best['a folder'] / seconds:.0%} of the first's speed",
        )
    conversion.convert(TUM, folder, count, "prep")
    for sample in (store := prep.open(folder / "prep")):
        save(folder / "predictions", sample["id"], np.nan_to_num(sample["depth"], nan=1) * 1.1)
    split = store[0]["split"]
    calls: dict[tuple[str, ...], Callable[[], object]] = {
        ("run", "tum", "--raw", "raw", "--dry-run"): lambda: prep.run("tum", folder / "raw", dry_run=True),
        ("verify", "prep"): lambda: prep.verify(folder / "prep", quiet=True),
        ("diff", "prep", "prep"): lambda: prep.diff(folder / "prep", folder / "prep"),
        ("show", "prep"): lambda: prep.open(folder / "prep")._repr_html_(),
        ("eval", "prep", "--predictions", "predictions", "--split", split): lambda: prep.evaluate(
            folder / "prep", folder / "predictions", split=split
        ),
    }
    leaks = int(0 < len(store.positions("train")) < len(store))  # as every scene repeats the same frames
    for command, call in calls.items():
        run = timed(folder, *PREP, *command, status=leaks if command[0] == "verify" else 0)
        label = {"run": "`--dry-run`", "eval": f"`eval` of {len(store.positions(split)):,}"}.get(
            command[0], f"`{command[0]}`"
        )
        yield (
            f"{label}, on those samples",
            f"{run.seconds:.1f} s; from Python {_seconds(call):.2f} s",
        )
    yield (
        "`show --html`, on those samples",
        f"{timed(folder, *PREP, 'show', 'prep', '--html', 'page.html').seconds:.1f} s",
    )


def check(inputs: Inputs, folder: Path, scale: float) -> Figures:
    """Copies of the real TUM sequence, which unlike the inputs of the conversions has poses."""
    first = folder / "raw/rgbd_dataset_freiburg1_rpy"
    shutil.copytree(inputs.samples / "tum" / first.name, first)
    for copies in (1, round(20 * scale), round(200 * scale)):
        for number in range(len(os.listdir(first.parent)), copies):
            shutil.copytree(first, f"{first}_{number}", copy_function=os.link)
        shutil.rmtree(folder / "out", ignore_errors=True)
        run = timed(folder, sys.executable, "-m", "benchmarks.watched", "run", "tum", "--raw", "raw", "--out", "out")
        count, own = len(prep.open(folder / "out")), float(run.output.split()[-1])
        yield f"The check in `prep run tum`, {count:,} samples", f"{own:.2f} s of one core, in {run.seconds:.1f} s"
        some = timed(folder, *PREP, "check", "out").seconds
        os.remove(folder / "out" / memo.SCORES)
        run = timed(folder, *PREP, "check", "out", "--all")
        memory = f"client {run.memory / 1e6:.0f} MB, worker {run.child_memory / 1e6:.0f} MB"
        yield (
            f"`prep check`, {count:,} samples",
            f"{some:.1f} s; with `--all` {run.seconds:.1f} s, {count / run.seconds:.0f} a second, {memory}",
        )


def _thumbnails(raw: Path, count: int) -> None:
    """DIW with pictures of 32 pixels, as hard links."""
    shutil.rmtree(raw, ignore_errors=True)
    (raw / "DIW_train_val").mkdir(parents=True)
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)).save(out := io.BytesIO(), "JPEG")
    names, record = [raw / f"DIW_train_val/{i:040}.thumb" for i in range(count)], diw_record("*", out.getvalue())
    for i, name in enumerate(names):
        if i % 10000:
            name.hardlink_to(names[i - i % 10000])
        else:
            name.write_bytes(out.getvalue())
    (raw / "DIW_train_val.csv").write_text("\n".join(record.replace("*", name.name) for name in names))


def growth(inputs: Inputs, folder: Path, scale: float) -> Figures:
    for count in (round(10_000 * scale), round(100_000 * scale)):
        _thumbnails(folder / "raw", count)
        run = _fresh(folder, "--raw", "raw", recipe="diw")
        memory = f"worker {run.child_memory / 1e6:.0f} MB, client {run.memory / 1e6:.0f} MB"
        yield (
            f"{count:,} small samples",
            f"{run.seconds:.0f} s, {memory}, {len(list(measure.files_in(folder / 'out'))):,} files",
        )
    yield "`show --html`, on the larger", f"{timed(folder, *PREP, 'show', 'out', '--html', 'page.html').seconds:.1f} s"
    _thumbnails(folder / "raw", count := round(500_000 * scale))
    run = timed(folder, *PREP, "run", "diw", "--raw", "raw", "--dry-run")
    yield f"Planning {count:,} DIW records", f"{run.seconds:.0f} s, {run.memory / 1e6:.0f} MB"


def big_diff(inputs: Inputs, folder: Path, scale: float) -> Figures:
    """Two manifests with the columns of a real one, in which one sample in a hundred differs."""
    _fresh(folder, "--raw", inputs.samples / "tum/rgbd_dataset_freiburg1_rpy")
    model, count = Manifest.load(folder / "out"), round(1_000_000 * scale)
    assert model.table is not None
    random, table = (
        np.random.default_rng(0),
        model.table.take(np.zeros(count, int) + model.table["status"].index("ok").as_py()),
    )
    columns = {name: table[name] for name in table.column_names}
    columns["id"] = pa.array(f"rgbd_dataset_freiburg1_{i // 1000:04}/{1305031240 + i / 30:.6f}" for i in range(count))
    digests = {
        name: random.integers(1, 2**63, count, np.uint64) for name in columns if pa.types.is_uint64(columns[name].type)
    }
    for name in ("a.json", "b.json"):
        for file, data in dataclasses.replace(model, table=pa.table(columns | digests)).files(name).items():
            (folder / file).write_bytes(data)
        for changed in ("source", "depth_digest"):
            digests[changed] = digests[changed] + (np.arange(count) % 100 == 0)
    run = timed(folder, *PREP, "diff", "a.json", "b.json", "--json", status=1)
    assert len(json.loads(run.output)["changed"][0]["ids"]) == -(-count // 100)
    yield f"`diff` of two manifests of {count:,}", f"{run.seconds:.1f} s, {run.memory / 1e6:.0f} MB"


def _masks(inputs: Inputs, folder: Path, count: int, card: str | None, scale: float) -> tuple[str, str]:
    case = CASES["geopose3k"]
    inputs.write(case, folder / "raw", count, inputs.real_mountains())
    turns, plain = [], (sys.executable, "-m", "benchmarks.mask_loop", "out", "loop", "cuda" if card else "cpu")
    for _ in measure.turns(3, scale):
        _fresh(folder, "--raw", "raw", recipe=case.recipe)
        turns.append(
            [timed(folder, *each).seconds for each in ((*PREP, "masks", "out", *["--gpu"] * bool(card)), plain)]
        )
    ours, loop = np.median(turns, axis=0)
    kept = [sample for sample in prep.open(folder / "out") if sample["terrain"].any()]  # empty ones prove little
    assert len(kept) > count / 2
    equal = np.mean([np.mean(s["terrain"] == np.load(folder / f"loop/{s['id']}.npy")) for s in kept])
    return (
        f"`prep masks`, {count:,} photos on {card or 'the CPU'}",
        f"{ours:.1f} s, {loop / ours:.2f}x the plain loop, {equal:.2%} of pixels equal",
    )


def masks(inputs: Inputs, folder: Path, scale: float) -> Figures:
    for count in (6, round(45 * scale)):
        yield _masks(inputs, folder, count, None, scale)


def gpu(inputs: Inputs, folder: Path, scale: float) -> Figures:
    """The GPU tests, and then masks on the GPU for as many photos as GeoPose3K has."""
    import torch

    if problem := gpus.problem("cuda"):
        sys.exit(f"There is no GPU to test: {problem}.")
    card, (major, minor) = torch.cuda.get_device_name(), torch.cuda.get_device_capability()
    yield f"{card}, compute capability {major}.{minor}", f"torch {torch.__version__}, CUDA {torch.version.cuda}"
    tests = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-m", "gpu"], cwd=ROOT, capture_output=True, text=True
    )
    if tests.returncode:
        sys.exit(f"{tests.stdout}{tests.stderr}The GPU tests failed, so nothing was timed.")
    yield f"`pytest -m gpu` on {card}", tests.stdout.splitlines()[-1]
    for count in (6, round(3111 * scale)):
        yield _masks(inputs, folder, count, f"{card} with {len(os.sched_getaffinity(0))} cores", scale)


PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (startup, options, build, export, check, scores, files, s3, growth, view, big_diff, masks, gpu)
}
