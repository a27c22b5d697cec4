"""The workers of a Dask cluster, as its client sees them: who is there, who is busy, and who has fallen silent."""

import math
import threading
import time
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import cloudpickle

from prep.cluster import calls, tasks
from prep.cluster.progress import Meter
from prep.errors import PrepError
from prep.units import duration

if TYPE_CHECKING:
    from distributed import Client

LOOK_SECONDS = 0.5
_SLOW = 3
GONE = "The scheduler has gone, or has cancelled the run. Run the same command again to resume."


@dataclass
class Worker:
    """`silence` is the seconds since its last heartbeat. It is `stuck` in a task that gets nowhere, until it reports.

    `slowness` is the time that it takes for a sample, over that of the others. `task` names what it last began.
    """

    name: str
    host: str = ""
    threads: int = 0
    beat: object = None
    heard: float = field(default_factory=time.monotonic)
    silence: float = 0.0
    stuck: bool = False
    slowness: float = 1.0
    task: str = ""
    finished: int = 0

    def __str__(self) -> str:
        return f"worker {self.name} on {self.host}"

    @property
    def responds(self) -> bool:
        return not self.stuck and self.silence < tasks.SILENT_SECONDS

    @property
    def trouble(self) -> str:
        if not self.responds:
            return "stuck" if self.stuck else f"silent for {duration(self.silence)}"
        return f"slow ({self.slowness:.0f} times the usual time)" * (self.slowness >= _SLOW)


class Roster:
    """Shared by all that runs on one client. `known` has every worker that was ever seen, by its address.

    Tasks report to the `topic`, and each report goes to the one of the `listeners` that it names. The last one was
    `heard` at that time.
    """

    def __init__(self, client: "Client") -> None:
        from prep.cluster import bars

        self.client, self.topic = client, f"prep-{uuid.uuid4().hex}"
        self.known: dict[str, Worker] = {}
        self.present: dict[str, Worker] = {}
        self.listeners: dict[str, Callable[[tuple[int, int | None, str]], object]] = {}
        self.heard = time.monotonic()
        self._scheduler: Any = client.scheduler
        self._lock, self._looked = threading.Lock(), -math.inf
        client.subscribe_topic(self.topic, self._hear)
        cloudpickle.register_pickle_by_value(bars)
        client.register_plugin(bars.WholeRunBars(f"{self.topic}-bars", client.id))

    def _hear(self, event: tuple[float, Any]) -> None:
        listener, position, done, address, name = event[1]
        self.known.setdefault(address, Worker(name)).stuck = False
        self.heard = time.monotonic()
        if tell := self.listeners.get(listener):
            tell((position, done, address))

    def look(self) -> dict[str, Worker]:
        """The workers that are there now, by their addresses."""
        with self._lock:
            if self.client.status != "running":
                raise PrepError(GONE)
            if not self.present or time.monotonic() - self._looked > LOOK_SECONDS:
                found = self.client.sync(self._scheduler.identity, n_workers=-1)["workers"]
                self._looked = now = time.monotonic()
                for address, facts in found.items():
                    worker = self.known.setdefault(address, Worker(str(facts["name"])))
                    if worker.beat != facts["last_seen"]:  # by the scheduler's clock, which is not ours
                        worker.beat, worker.heard = facts["last_seen"], now
                    worker.host, worker.threads, worker.silence = facts["host"], facts["nthreads"], now - worker.heard
                self.present = {address: self.known[address] for address in found}
            return self.present

    def count(self, name: str, meter: Meter) -> None:
        """Have Dask's bar for the tasks of this name show the meter."""
        if meter.total:
            self.client.log_event(f"{self.topic}-bars", (id(meter), name, meter.done, meter.total))

    def ask(self, function: str, *arguments: Any, workers: Collection[str] | None = None) -> dict[str, Any]:
        """What "module:function" gives on each worker, or on these, but for those that leave or fall silent."""
        while asked := [at for at, each in self.look().items() if each.responds and (workers is None or at in workers)]:
            with suppress(TimeoutError):
                patience = {"on_error": "return", "callback_timeout": tasks.SILENT_SECONDS / 3}
                answers = self.client.run(calls.caller(), function, *arguments, workers=asked, **patience)  # type: ignore[arg-type]
                return {
                    worker: calls.unwrapped((None, answer) if isinstance(answer, Exception) else answer)
                    for worker, answer in answers.items()
                    if not isinstance(answer, OSError)
                }
        return {}
