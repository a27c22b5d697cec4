"""Timing processes, and what they leave on disk."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

PREP = [sys.executable, "-m", "prep"]


class Run(NamedTuple):
    """Peak resident bytes of the process itself, and of its largest child."""

    seconds: float
    output: str
    memory: int
    child_memory: int


def _peak(process: psutil.Process) -> int:
    with contextlib.suppress(OSError, IndexError):
        return 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])
    return 0


def timed(folder: Path, *command: object, status: int = 0) -> Run:
    """From the start of a process until it has ended and what it wrote is on disk."""
    os.sync()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, own, child = time.perf_counter(), 0, 0
        process = subprocess.Popen(list(map(str, command)), cwd=folder, env=environment, stdout=output, stderr=errors)
        watched, waiting = psutil.Process(process.pid), threading.Thread(target=process.wait)
        waiting.start()
        while waiting.is_alive():
            with contextlib.suppress(psutil.NoSuchProcess):
                own, child = max(own, _peak(watched)), max([child, *map(_peak, watched.children(recursive=True))])
            waiting.join(0.5)
        os.sync()
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if process.wait() != status:
            raise subprocess.SubprocessError(f"{command} failed:\n{output.read()[-2000:]}{errors.read()[-4000:]}")
        return Run(seconds, output.read(), own, child)


def turns(most: int, scale: float) -> range:
    """The turns of a measurement: `most` at the full scale, and fewer at a smaller one."""
    return range(min(most, max(1, round(most * scale))))


def files_in(folder: Path) -> Iterator[Path]:
    return (path for path in folder.rglob("*") if path.is_file())


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in files_in(folder))


def evict(folder: Path) -> None:
    """Take a folder's files out of the page cache."""
    os.sync()
    for path in files_in(folder):
        with open(path, "rb") as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def warm(folder: Path) -> None:
    block = bytearray(1 << 22)
    for path in {path.stat().st_ino: path for path in files_in(folder)}.values():
        with open(path, "rb", buffering=0) as stream:
            while stream.readinto(block):
                pass
