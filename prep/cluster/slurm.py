"""Workers as SLURM jobs: submitting them, replacing those that end, and giving up on those that keep failing."""

import itertools
import math
import os
import re
import subprocess
import tempfile
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prep.cluster import jobscript, tasks
from prep.cluster.jobscript import JobFile
from prep.cluster.roster import Roster, Worker
from prep.errors import PrepError

_PAUSES = (0.0, 2.0, 20.0)
"""Seconds before a job is replaced, by how many have failed in a row. After one more, none is."""
_SOONEST_QUERY, _LATEST_QUERY = 1.0, 30.0  # seconds between calls of squeue, which burden the controller
_REFUSAL_PAUSE, _MOST_REFUSALS = 30.0, 20  # for a controller that is down, or a limit on submitted jobs
_LOG_LINES = 12


def _call(*command: str) -> str:
    """What one of SLURM's commands prints. A terminal's Ctrl-C does not reach it."""
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=120, start_new_session=True
        )
    except subprocess.TimeoutExpired as error:
        raise OSError(error) from None
    if done.returncode:
        raise OSError(done.stderr.strip() or f"{command[0]} ended with status {done.returncode}")
    return done.stdout


@dataclass
class _Slot:
    """A place for one job at a time. `name` is that of its workers, and `seen` is when one was last there."""

    id: str = ""
    name: str = ""
    state: str = ""
    seen: float = math.inf
    failures: int = 0
    refusals: int = 0
    due: float = 0.0

    def has(self, worker: Worker) -> bool:
        return f"{worker.name}-".startswith(f"{self.name}-")


class Jobs:
    """Keeps `count` jobs of one `kind` going for as long as `tend` is called, and so only while work remains."""

    def __init__(
        self, kind: str, file: JobFile, count: int, script: Callable[[JobFile, str], str], say: Callable[[str], None]
    ) -> None:
        self.kind, self._file, self._script, self._say = kind, file, script, say
        self._slots, self._numbers, self._lock = [_Slot() for _ in range(count)], itertools.count(1), threading.Lock()
        self._queried = -math.inf
        self._accepted, self._failure, self._squeue_error = False, "", ""

    def tend(self, roster: Roster) -> str:
        """Submit the jobs that are missing. Gives the last known states of all, in words."""
        with self._lock:
            present, now = list(roster.look().values()), time.monotonic()
            absent = []
            for slot in (slot for slot in self._slots if slot.id):
                if any(map(slot.has, present)):
                    slot.seen = now
                else:
                    absent.append(slot)
            # Often just after a change, and seldom while jobs wait in the queue.
            newest = min((now - (slot.due if math.isinf(slot.seen) else slot.seen) for slot in absent), default=0)
            if absent and now - self._queried > min(max(newest / 4, _SOONEST_QUERY), _LATEST_QUERY):
                self._queried = now
                self._query(absent)
            for slot in absent:
                # A worker that its nanny starts again is back within seconds.
                if not slot.state or now - slot.seen > 2 * tasks.SILENT_SECONDS:
                    self._ended(slot, list(filter(slot.has, list(roster.known.values()))))
            for slot in (slot for slot in self._slots if not slot.id and now >= slot.due):
                # A thread is waited for even after Ctrl-C, so no job is submitted without its number being known.
                with ThreadPoolExecutor(1) as thread:
                    thread.submit(self._submit, slot).result()
            self._accepted = True
            if all(math.isinf(slot.due) for slot in self._slots):
                raise PrepError(f"SLURM's {self.kind} jobs keep failing. Finished work is kept. {self._failure}")
            states = Counter(slot.state for slot in self._slots if slot.id or slot.refusals)
            return self._squeue_error or ", ".join(f"{count} {state}" for state, count in states.items())

    def _query(self, slots: list[_Slot]) -> None:
        try:
            listed = _call("squeue", "--noheader", "--all", f"--user={os.getuid()}", "--format=%i %T %r")
        except OSError as error:
            self._squeue_error = f"squeue fails ({error})"
            return
        found = {id: rest for id, *rest in (line.split(maxsplit=2) for line in listed.splitlines() if line.strip())}
        self._squeue_error = ""
        for slot in slots:
            state, reason = [*found.get(slot.id, ["COMPLETING"]), "None", "None"][:2]
            slot.state = "" if state == "COMPLETING" else state.lower() + f" ({reason})" * (reason != "None")

    def _submit(self, slot: _Slot) -> None:
        name = f"{self.kind.lower()}-job{next(self._numbers)}"
        try:
            os.makedirs(jobscript.folder(self._file.log_directory), exist_ok=True)
            with tempfile.NamedTemporaryFile("w", suffix=".sh") as script:
                print(self._script(self._file, name), file=script, flush=True)
                answer = _call("sbatch", script.name)
            if not (match := re.search(r"^(?:Submitted batch job )?(\d+)\b", answer, re.M)):
                raise OSError(f"it gave no job's number, but {answer!r}")
        except OSError as error:
            if not self._accepted:
                raise PrepError(f"sbatch refuses the {self.kind} jobs of --slurm: {error}") from None
            slot.refusals, slot.state = slot.refusals + 1, f"refused by sbatch ({error})"
            slot.due = time.monotonic() + (_REFUSAL_PAUSE if slot.refusals < _MOST_REFUSALS else math.inf)
            self._failure = f"sbatch refused the last one: {error}"
            return
        slot.refusals = 0
        slot.id, slot.name, slot.state, slot.seen, slot.due = match[1], name, "submitted", math.inf, time.monotonic()

    def _ended(self, slot: _Slot, workers: list[Worker]) -> None:
        """Free the slot. The job has failed unless it finished a task, or joined and was given none."""
        id, log = slot.id, self._file.log(slot.id)
        self._cancel([slot] if slot.state else [])
        slot.id = ""
        if any(each.finished for each in workers) or (workers and not any(each.task for each in workers)):
            slot.failures = 0
            self._say(f"SLURM job {id} has ended, and another takes its place.")
            return
        how = "before it finished a shard" if workers else "before its workers joined"
        try:
            with open(log, errors="replace") as lines:
                tail = f"{log} ends with:\n" + "".join(f"  {line}" for line in deque(lines, _LOG_LINES)).rstrip()
        except OSError as error:
            tail = f"Its log {log} cannot be read: {error.strerror}."
        self._say(f"SLURM job {id} ended {how}.")
        self._failed(slot, f"The last one, {id}, ended {how}. {tail}")

    def _failed(self, slot: _Slot, why: str) -> None:
        slot.failures, self._failure = slot.failures + 1, why
        slot.due = time.monotonic() + (*_PAUSES, math.inf)[slot.failures]
        if math.isinf(slot.due) and not all(math.isinf(each.due) for each in self._slots):
            self._say(f"{slot.failures} jobs in a row have failed, so the run goes on with one fewer. {why}")

    def _cancel(self, slots: Sequence[_Slot]) -> None:
        if slots:
            with suppress(OSError):  # a job that is left finds no scheduler, and ends by itself
                _call("scancel", *(slot.id for slot in slots))

    def release(self) -> None:
        """Cancel the jobs, until `tend` is called again."""
        with self._lock:
            self._cancel([slot for slot in self._slots if slot.id])
            for slot in self._slots:
                slot.id = ""

    def lacks_some(self, workers: Collection[Worker]) -> bool:
        """Whether any job has none of these workers, and may yet bring some."""
        return any(math.isfinite(slot.due) and not (slot.id and any(map(slot.has, workers))) for slot in self._slots)

    def owns(self, worker: Worker) -> bool:
        return any(slot.id and slot.has(worker) for slot in self._slots)


@contextmanager
def credentials(file: JobFile) -> Iterator[tuple[Any, list[str]]]:
    """Temporary TLS certificates for the scheduler, and the arguments by which workers find them in a shared folder."""
    from distributed import Security

    security, shared = Security.temporary(), jobscript.folder(file.shared_temp_directory)
    with ExitStack() as stack:
        try:
            keys = stack.enter_context(tempfile.TemporaryDirectory(prefix=".prep-keys-", dir=shared))
        except OSError as error:
            raise PrepError(f"Cannot write to {shared}: {error.strerror}. Set `shared_temp_directory`.") from None
        arguments = ["--protocol", "tls"]
        for name in ("ca_file", "cert", "key"):
            (path := Path(keys, name)).write_text(security.get_tls_config_for_role("worker")[name])
            arguments += [f"--tls-{name.replace('_', '-')}", str(path)]
        yield security, arguments
