"""Running one task for each of many jobs, on workers that may come, go, freeze and die."""

import itertools
import math
import pickle
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from statistics import median
from typing import TYPE_CHECKING, Any, NamedTuple

import cloudpickle

from prep.cluster import calls, tasks
from prep.cluster.roster import GONE, LOOK_SECONDS, News, Roster, Worker
from prep.cluster.tasks import ATTEMPTS, Workload
from prep.errors import PrepError
from prep.units import duration

if TYPE_CHECKING:
    from distributed import Future

_MOST_STARTS = 10
_STUCK = 10  # times the longest that a job has taken
_order = itertools.count()


class Crew(NamedTuple):
    """The workers that may be given tasks, and what a run waits for if there are none.

    If they are `chosen`, the cluster's others must get no task.
    """

    workers: list[str]
    lack: str = "waiting for a worker to join"
    chosen: bool = False


@dataclass
class _Flight:
    """A job that is submitted, to its `home` or to any worker. It was last `heard` of then, or in a report."""

    future: "Future[Any]"
    home: str | None
    worker: str | None = None
    begun: float = 0.0
    heard: float = 0.0
    hung: float = 0.0
    """When the try was begun that was last found to hang."""


class Pool[J, R]:
    """One workload on a cluster. `crew` is asked again and again which workers to use."""

    def __init__(self, roster: Roster, work: Workload[J, R], crew: Callable[[], Crew]) -> None:
        self._roster, self._work, self._find_crew, self._crew = roster, work, crew, Crew([])
        self._id, self._task, self._rank = uuid.uuid4().hex, cloudpickle.dumps(work.task), next(_order)
        self._waiting, self._flights = deque(range(len(work.jobs))), dict[int, _Flight]()
        self._results, self._partly, self._done = dict[int, R](), dict[int, int](), work.meter.done
        self._failures, self._moves, self._starts, self._hangs = (Counter[int]() for _ in range(4))
        self._events: SimpleQueue[News] = SimpleQueue()
        self._paces, self._longest = deque[float](maxlen=100), 0.0
        self._note = ""

    def run(self) -> list[R]:
        """The result of each job."""
        roster, meter, reviewed = self._roster, self._work.meter, -math.inf
        roster.listeners[self._id], roster.heard = self._events.put, time.monotonic()
        try:
            while self._waiting or self._flights:
                if time.monotonic() - reviewed > LOOK_SECONDS:
                    self._review()
                    reviewed = time.monotonic()
                self._submit()
                with suppress(Empty):
                    self._hear(self._events.get(timeout=LOOK_SECONDS))
                meter.show(self._done + sum(self._partly.values()), self._note)
            roster.count(self._work.name, meter)
        finally:
            del roster.listeners[self._id]
            for flight in self._flights.values():
                flight.future.release()
        return [self._results[position] for position in range(len(self._work.jobs))]

    def _submit(self) -> None:
        """Submit a few jobs at a time, so that the scheduler's memory does not grow with the dataset."""
        present, crew = self._roster.present, self._crew
        placed = crew.chosen or len(crew.workers) < len(present)
        most = 2 * len(crew.workers) if placed else 3 * sum(each.threads for each in present.values()) + 2
        while self._waiting and len(self._flights) < most:
            position, home = self._waiting.popleft(), None
            if placed:
                home = min(crew.workers, key=Counter(each.home for each in self._flights.values()).__getitem__)
            self._send(position, home)

    def _send(self, position: int, home: str | None) -> None:
        key = f"{self._work.name}-{uuid.uuid4().hex}"
        future = self._roster.client.submit(
            calls.poster(),
            *(self._roster.topic, (self._id, position, key), "prep.cluster.worker:perform"),
            *(self._task, pickle.dumps(self._work.jobs[position])),
            key=key,
            workers=home,
            # In the order in which they were asked for, but first those that only some workers can do.
            priority=-position - (0 if self._crew.chosen else (self._rank + 1) << 32),
        )
        self._flights[position] = _Flight(future, home, heard=time.monotonic())

    def _hear(self, news: News) -> None:
        position, _, content, worker = news
        if not (flight := self._flights.get(position)) or flight.future.key != news.key:
            return
        flight.heard = time.monotonic()
        if isinstance(content, bytes):
            self._land(position, flight, pickle.loads(content))
        elif content is None:
            self._begin(position, flight, worker)
        else:
            self._partly[position] = max(content, self._partly.get(position, 0))

    def _begin(self, position: int, flight: _Flight, worker: str) -> None:
        flight.worker, flight.begun, self._roster.known[worker].task = worker, flight.heard, self._work.name
        if not self._starts and not self._done:  # the time in the queue is no part of the rate
            self._work.meter.started = flight.begun
        self._starts[position] += 1
        if self._starts[position] > _MOST_STARTS:
            raise PrepError(
                f"A shard of {self._work.name} was begun {_MOST_STARTS} times, and its worker left each time. "
                "Let workers live longer, as with a longer `walltime`. Finished work is kept."
            )

    def _land(self, position: int, flight: _Flight, answer: tuple[str | None, Any]) -> None:
        try:
            self._results[position] = calls.unwrapped(answer)
        except OSError as error:
            self._retry(position, error)
            return
        self._flights.pop(position).future.release()
        self._partly.pop(position, None)
        seconds, size = time.monotonic() - flight.begun, self._work.sizes[position]
        self._done += size
        if flight.worker:
            worker = self._roster.known[flight.worker]
            worker.finished, worker.stuck = worker.finished + 1, None
            self._longest = max(self._longest, seconds)
            self._paces.append(seconds / max(size, 1))
        self._work.on_done(position)

    def _retry(self, position: int, error: OSError | None) -> None:
        self._flights.pop(position).future.release()
        self._failures[position] += 1
        if self._failures[position] >= ATTEMPTS:
            raise error or PrepError("Workers keep dying, perhaps for lack of memory. Try fewer --workers.") from None
        self._waiting.append(position)

    def _review(self) -> None:
        """Look at the workers, and take jobs back from those that have left or frozen."""
        from distributed import KilledWorker

        self._crew, present, now = self._find_crew(), self._roster.look(), time.monotonic()
        for position, flight in list(self._flights.items()):
            if flight.future.status == "cancelled":
                raise PrepError(GONE)
            error = flight.future.exception() if flight.future.status == "error" else None
            if error and not isinstance(error, KilledWorker):
                raise error
            if error or (flight.home and flight.home not in present):  # or it would wait for ever for that worker
                self._retry(position, None)
            elif (worker := present.get(flight.worker or "")) and self._events.empty():
                self._judge(worker, position, now)
        if (frozen := {at: each for at, each in present.items() if not each.responds}) and self._crew.workers:
            self._relieve(frozen)
        self._unblock(now - tasks.SILENT_SECONDS)
        notes = [f"{each} is {each.trouble}" for each in frozen.values()][:2]
        if not self._crew.workers:
            notes.append(self._crew.lack)
        elif (silence := now - self._roster.heard) > tasks.SILENT_SECONDS:
            notes.append(f"no word from any task for {duration(silence)}")
        elif not self._starts:
            notes.append("queued")
        self._note = ", ".join(notes)
        self._roster.count(self._work.name, self._work.meter)

    def _judge(self, worker: Worker, position: int, now: float) -> None:
        """Hold a job's pace against that of the finished ones. A task can hang, on a mount say, in a live worker."""
        flight, done = self._flights[position], self._partly.get(position, 0)
        if not self._paces:
            return
        worker.slowness = (now - flight.begun) / (done + 1) / median(self._paces) if now - flight.begun > 2 else 1
        is_overdue = now - flight.heard > max(tasks.SILENT_SECONDS, _STUCK * self._longest)
        if is_overdue and not worker.stuck and worker.silence < tasks.SILENT_SECONDS / 2:
            worker.stuck = now
            if flight.hung != flight.begun:
                flight.hung, self._hangs[position] = flight.begun, self._hangs[position] + 1
            if self._hangs[position] >= ATTEMPTS:
                raise PrepError(
                    f"A shard of {self._work.name} has hung on {ATTEMPTS} workers. Is a file on a mount that does not "
                    "answer? With --workers 0, a debugger shows where it waits. Finished work is kept."
                )

    def _relieve(self, frozen: dict[str, Worker]) -> None:
        """Give their jobs to others. They are left to run, in case they are only slow: the first to finish counts."""
        holders = self._roster.holders()
        moved = {
            position: holder
            for position, flight in self._flights.items()
            if (holder := holders.get(str(flight.future.key))) in frozen
            # One that hangs a second time is at fault itself, and would take all workers with it.
            if self._moves[position] < ATTEMPTS and not (flight.hung and self._hangs[position] > 1)
        }
        for worker in (frozen[at] for at in frozen.keys() & moved.values()):
            news = f"{worker} is {worker.trouble}, so its work goes to another"
            self._work.meter.progress.board.say(f"{self._work.meter.label}: {news}")
        for position in reversed(moved):
            self._flights.pop(position).future.release()
            self._moves[position] += 1
            self._waiting.appendleft(position)

    def _unblock(self, since: float) -> None:
        """Give idle workers the jobs that have waited since then. Dask does not, if it takes their worker for free.

        That is so while the task of a cancelled run holds the worker's thread.
        """
        if late := [at for at, each in self._flights.items() if not each.worker and each.heard < since]:
            idle = {*self._crew.workers} - {*self._roster.holders().values()}
            for position, worker in zip(late, sorted(idle), strict=False):
                self._flights.pop(position).future.release()
                self._send(position, worker)
