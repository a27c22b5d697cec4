import subprocess
import sys
import time
from pathlib import Path

import psutil

from tests import forkserver, toy

PREP = [sys.executable, "-m", "prep"]
TOY = toy.__file__


def start(*arguments, code=None, fresh=False, **options):
    """The command as a process in a group of its own, as a shell would start it. `code` runs in place of its main.

    It is forked with its libraries loaded, unless it is to be `fresh` or has options beyond `env` and `preexec_fn`.
    """
    command = [*(PREP if code is None else [sys.executable, "-c", code]), *map(str, arguments)]
    # On macOS, the system's libraries do not survive a fork.
    if not fresh and options.keys() <= {"env", "preexec_fn"} and sys.platform == "linux":
        return forkserver.Process(command, **options)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    return subprocess.Popen(command, **pipes | options)


def completed(*arguments, **options):
    """What `start` starts, once it has ended."""
    process = start(*arguments, **options)
    try:
        output, errors = process.communicate()
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def executor(options):
    """The keywords by which a test runs its tasks in its own process, unless its `options` ask for a cluster."""
    return {} if "scheduler" in options else {"workers": 0}


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return found


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def snapshot(folder):
    """Each file's inode and bytes."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): (path.stat().st_ino, path.read_bytes()) for path in files}


def flip_bit(path, at=20):
    data = bytearray(Path(path).read_bytes())
    data[at] ^= 1
    Path(path).write_bytes(data)
