"""Converting in a child process, so that a sample that crashes its decoder takes nothing else with it."""

import contextlib
import errno
import os
import pickle
import subprocess
import sys

import cloudpickle

from prep.errors import Damaged, PrepError
from prep.passes.convert.sample import Converter, Outcome
from prep.recipe import Item

CRASHED = "crashes its worker"
_CHILD = "import sys; sys.path[:] = sys.argv[1:]; from prep.passes.convert.isolated import serve; serve()"


class Isolated:
    def __init__(self, converter: Converter) -> None:
        self._converter = converter
        self._child: subprocess.Popen[bytes] | None = None

    def _ask(self, question: object) -> object:
        assert self._child and self._child.stdin and self._child.stdout
        self._child.stdin.write(cloudpickle.dumps(question))
        self._child.stdin.flush()
        return pickle.load(self._child.stdout)

    def _start(self) -> None:
        command = [sys.executable, "-c", _CHILD, *sys.path]
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        try:
            self._ask(self._converter)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise OSError("a worker's child process died on starting") from None

    def __call__(self, item: Item) -> Outcome:
        # Twice, since the first death may have been someone else's doing.
        for _ in range(2):
            if not self._child:
                self._start()
            try:
                answer = self._ask(item)
            except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                status = self.close()
                failure = Damaged(CRASHED, f"signal {-status}" if status < 0 else f"exit status {status}")
                continue
            if isinstance(answer, OSError) and answer.errno == errno.ENOMEM:
                self.close()
                failure = Damaged("needs more memory than its worker has", "try fewer --workers, with --overwrite")
                continue
            if isinstance(answer, Exception):
                raise answer
            assert isinstance(answer, Outcome)
            return answer
        return Outcome.failed(item, failure)

    def close(self) -> int:
        child, self._child = self._child, None
        if not child:
            return 0
        with contextlib.suppress(BrokenPipeError):
            child.communicate()
        return child.wait()


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a recipe prints must not end up among the answers
    converter = pickle.load(sys.stdin.buffer)
    answer: object = None
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(answer, answers)
            answers.flush()
            item = pickle.load(sys.stdin.buffer)
            try:
                answer = converter(item)
            except (OSError, PrepError) as error:
                answer = error
