"""A forked command cannot be told from a fresh one by what the tests rely on."""

import os
import resource
import signal
import subprocess

import pytest

from tests.support import completed, start

pytestmark = pytest.mark.parametrize("fresh", [False, True], ids=["forked", "fresh"])

REPORT = """
import atexit, os, resource, sys
atexit.register(print, "at exit", file=sys.stderr)
print(__name__, *sys.argv, os.getcwd(), os.environ["WORD"], "prep" in sys.modules)
print(os.getpid() == os.getpgrp() == os.getsid(0), *resource.getrlimit(resource.RLIMIT_CPU))
sys.exit(3)
"""


def test_arguments_folder_environment_limits_and_status(fresh, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_CPU, (7, 9))

    done = completed("a", 1, code=REPORT, env=os.environ | {"WORD": "b"}, preexec_fn=limit, fresh=fresh)
    assert done.stdout == f"__main__ -c a 1 {tmp_path} b False\nTrue 7 9\n"
    assert (done.returncode, done.stderr) == (3, "at exit\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_signal_to_its_group_ends_it(fresh, number):
    process = start(code="import time; print(flush=True); time.sleep(60)", fresh=fresh)
    process.stdout.readline()
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.01)
    assert process.poll() is None
    os.killpg(process.pid, number)
    errors = process.communicate(timeout=30)[1]
    assert process.returncode == -number and ("KeyboardInterrupt" in errors) == (number == signal.SIGINT)
