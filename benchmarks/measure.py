"""Timing processes, and what they leave on disk."""

import contextlib
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

PREP = [str(Path(sys.executable).with_name("prep"))]
ROOT = Path(__file__).parents[1]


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
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, own, child = time.perf_counter(), 0, 0
        process = psutil.Popen(list(map(str, command)), cwd=folder, env=environment, stdout=output, stderr=errors)
        descriptor = os.pidfd_open(process.pid)
        while not _ended(descriptor):
            with contextlib.suppress(psutil.NoSuchProcess):
                own, child = max(own, _peak(process)), max([child, *map(_peak, process.children(recursive=True))])
        os.close(descriptor)
        os.sync()
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if process.wait() != status:
            raise subprocess.SubprocessError(f"{command} failed:\n{output.read()[-2000:]}{errors.read()[-4000:]}")
        return Run(seconds, output.read(), own, child)


def _ended(descriptor: int) -> bool:
    return bool(select.select([descriptor], [], [], 0.5)[0])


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
    for path in files_in(folder):
        with open(path, "rb", buffering=0) as stream:
            while stream.readinto(block):
                pass
