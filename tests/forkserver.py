"""Starts Python programs by forking from a server that has imported their libraries, which saves half a second each.

A program gets a session, a folder, an environment and pipes of its own, and its exit handlers run. It imports
all of prep for itself. Python and the libraries read some variables as they load, so each set of those has its own
server. The helpers that multiprocessing starts for a program are forked too.
"""

import atexit
import contextlib
import gc
import multiprocessing.util
import os
import pickle
import runpy
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import types
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module

import cloudpickle

LIBRARIES = (
    *("cv2", "filelock", "fsspec", "imagecodecs", "msgspec", "numcodecs", "pandas", "pyarrow.parquet"),
    *("distributed.http.scheduler.prometheus", "distributed.http.worker.prometheus"),
    *("rich.progress", "typer._adapters"),
)
_READ_AT_LOAD = ("DASK_", "GLIBC_", "LANG", "LC_", "MALLOC_", "NPY_", "OMP_", "OPENBLAS_", "OPENCV_", "PYTHON")
_NUMBER = struct.Struct("i")


@cache
def _server(read_at_load):
    """The socket of a new server, which ends when this process does."""
    ours, theirs = socket.socketpair()
    with theirs:
        variables = {name: value for name, value in os.environ.items() if not name.startswith(_READ_AT_LOAD)}
        # As prep's command sets it before it imports NumPy.
        variables |= {"OPENBLAS_NUM_THREADS": "1", **dict(read_at_load)}
        command = [sys.executable, "-P", __file__]
        process = subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE, env=variables, start_new_session=True)
    return ours, process


class Process:
    """What tests use of `subprocess.Popen`, for `python -m MODULE ...` or `python -c CODE ...` with text pipes."""

    def __init__(self, args, env=None, preexec_fn=None):
        self.args, self.returncode, self._reading = args, None, None
        environment = dict(os.environ if env is None else env)
        server, _ = _server(frozenset(pair for pair in environment.items() if pair[0].startswith(_READ_AT_LOAD)))
        self._channel, theirs = socket.socketpair()
        readers, writers = zip(os.pipe(), os.pipe(), strict=True)
        socket.send_fds(server, [b"."], [theirs.fileno(), *writers])
        for descriptor in (theirs.detach(), *writers):
            os.close(descriptor)
        self.stdout, self.stderr = map(open, readers)
        self._channel.sendall(cloudpickle.dumps((args[1:], os.getcwd(), environment, preexec_fn)))
        self.pid = self._receive()

    def _receive(self):
        return _NUMBER.unpack(self._channel.recv(_NUMBER.size, socket.MSG_WAITALL))[0]

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._channel], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(self.args, timeout)
            self.returncode = self._receive()
            self._channel.close()
        return self.returncode

    def communicate(self, timeout=None):
        if not self._reading:
            threads = ThreadPoolExecutor(2)
            self._reading = [threads.submit(stream.read) for stream in (self.stdout, self.stderr)]
            threads.shutdown(wait=False)
        self.wait(timeout)
        return tuple(text.result(timeout) for text in self._reading)

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _serve():
    """Returns only in a new program's process, with its descriptors. A parent in between reports its exit status."""
    gc.disable()
    for name in LIBRARIES:
        with contextlib.suppress(ImportError):
            import_module(name)
    gc.freeze()
    # Arrow's allocator has started a thread, and takes care of it in a fork.
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    gc.set_threshold(20_000)
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=os.dup(0))
    while descriptors := socket.recv_fds(requests, 1, 3)[1]:
        if not os.fork():
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            if not (pid := os.fork()):
                return descriptors
            try:
                channel, *pipes = descriptors
                for pipe in pipes:
                    os.close(pipe)
                os.write(channel, _NUMBER.pack(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)
    os._exit(0)


def _fork_helper(path, command, passed, spawn=multiprocessing.util.spawnv_passfds):
    """In place of `python -c CODE`, by which multiprocessing starts its fork server and its resource tracker."""
    if "-c" not in command or threading.active_count() > 1:
        return spawn(path, command, passed)
    if pid := os.fork():
        return pid
    try:
        # Descriptors are covered and not closed, since objects of the parent still hold their numbers.
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {0, 1, 2, nothing, *passed}:
            os.dup2(nothing, descriptor, inheritable=False)
        code, *arguments = command[command.index("-c") + 1 :]
        sys.argv = ["-c", *arguments]
        exec(code, {})
    finally:
        os._exit(0)


def _run(channel, output, errors):
    for target, descriptor in enumerate((os.open(os.devnull, os.O_RDONLY), output, errors)):
        os.dup2(descriptor, target)
        os.close(descriptor)
    os.setsid()
    with open(channel, "rb") as request:
        (flag, program, *arguments), folder, environment, prepare = pickle.load(request)
        os.write(channel, _NUMBER.pack(os.getpid()))
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    if prepare:
        prepare()
    multiprocessing.util.spawnv_passfds = _fork_helper
    sys.argv = [flag, *arguments]
    sys.path.insert(0, folder if flag == "-m" else "")
    if flag == "-m":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        main = sys.modules["__main__"] = types.ModuleType("__main__")
        exec(program, vars(main))


def _exit(status):
    """End as the interpreter does, but for taking the libraries apart, which would copy all of the server's pages."""
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    try:
        _run(*_serve())
    except SystemExit as stop:
        if not isinstance(stop.code, int | None):
            raise
        _exit(stop.code or 0)
    _exit(0)
