"""With this folder on PYTHONPATH, every process of a Sintel run logs what it decodes, and misbehaves on request.

A depth file is known by its CRC-32. The variables are:

- WATCHED_CRASH: the file that kills its process.
- WATCHED_HOLD: files at which a fork waits until the client tells the forks to take no more jobs.
- WATCHED_PATIENT: no run counts as long, however busy the machine is. Without it, one of three seconds does.
- WATCHED_FULL: part of the name of a file that cannot be put in its place.
"""

import atexit
import os
import signal
import sys
import time
import zlib
from importlib.machinery import PathFinder
from pathlib import Path

STARTED_AS, ENVIRONMENT = os.getpid(), dict(os.environ)
FOLDER = Path(ENVIRONMENT["WATCHED_FOLDER"])


def patch_floats(module):
    def dpt(data, decode=module.dpt):
        key = str(zlib.crc32(data))
        role = "worker" if "distributed" in sys.modules else "fork" if os.getpid() != STARTED_AS else "program"
        with open(FOLDER / "decoded", "a") as log:
            log.write(f"{key} {role}\n")
        if key == ENVIRONMENT.get("WATCHED_CRASH"):
            os.kill(os.getpid(), signal.SIGKILL)
        while role == "fork" and key in ENVIRONMENT.get("WATCHED_HOLD", "").split() and not (FOLDER / "go").exists():
            time.sleep(0.01)
        return decode(data)

    module.dpt = dpt


def patch_head_start(module):
    def stop(self, stop=module.HeadStart.stop):
        self._watch = lambda watch=self._watch: ((FOLDER / "go").touch(), watch())
        stop(self)

    module.HeadStart.stop = stop
    assert module._FIRST_LOOK and module._WORTH_A_CLUSTER
    module._FIRST_LOOK, module._WORTH_A_CLUSTER = float("inf") if "WATCHED_PATIENT" in ENVIRONMENT else 1, 3


class Patching:
    """Patches modules as they load, so that a process imports what it would anyway, and in the same order."""

    @staticmethod
    def find_spec(name, path, target=None):
        if patch := {"prep.formats.floats": patch_floats, "prep.cluster.headstart": patch_head_start}.get(name):
            spec = PathFinder.find_spec(name, path)
            spec.loader.exec_module = lambda module, load=spec.loader.exec_module: (load(module), patch(module))
            return spec


def full_disk(event, arguments):
    if event == "os.rename" and ENVIRONMENT["WATCHED_FULL"] in str(arguments[1]):
        raise OSError(28, "No space left on device")


sys.meta_path.insert(0, Patching)
atexit.register(lambda: "distributed" in sys.modules and (FOLDER / "distributed").touch())
if "WATCHED_FULL" in ENVIRONMENT:
    sys.addaudithook(full_disk)
