"""The workers of a Dask cluster, as its client sees them: who is there, who is busy, and who has fallen silent."""

import math
import threading
import time
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import cloudpickle

from prep.cluster import calls, tasks
from prep.cluster.progress import Meter
from prep.errors import PrepError
from prep.units import duration

if TYPE_CHECKING:
    from distributed import Client

LOOK_SECONDS = 0.5
_SLOW = 3
_PATIENCE = 10  # times `SILENT_SECONDS`, after which a stuck worker is restarted, or a silent scheduler given up
GONE = "The scheduler has gone, or has cancelled the run. Run the same command again to resume."


class News(NamedTuple):
    """What a `worker` says of the task with this `key`: None at its start, the units done, and last its answer."""

    position: int
    key: str
    content: int | bytes | None
    worker: str


@dataclass
class Worker:
    """`silence` is the seconds since its last heartbeat. `stuck` is when it was found in a task that hangs.

    `slowness` is the time that it takes for a sample, over that of the others. `task` names what it last began.
    """

    name: str
    host: str = ""
    threads: int = 0
    beat: object = None
    heard: float = field(default_factory=time.monotonic)
    silence: float = 0.0
    stuck: float | None = None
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

    def __init__(self, client: "Client", say: Callable[[str], None]) -> None:
        from prep.cluster import bars

        self.client, self.topic = client, f"prep-{uuid.uuid4().hex}"
        self.known: dict[str, Worker] = {}
        self.present: dict[str, Worker] = {}
        self.listeners: dict[str, Callable[[News], object]] = {}
        self._say, self.heard = say, time.monotonic()
        self._scheduler: Any = client.scheduler
        self._lock, self._looked = threading.Lock(), -math.inf
        client.subscribe_topic(self.topic, self._hear)
        cloudpickle.register_pickle_by_value(bars)
        client.register_plugin(bars.WholeRunBars(f"{self.topic}-bars", client.id))

    def close(self) -> None:
        """Stop listening, or the scheduler would log each report that it cannot pass on."""
        if self.client.status == "running":
            self.client.unsubscribe_topic(self.topic)

    def _hear(self, event: tuple[float, Any]) -> None:
        listener, position, key, content, address, name = event[1]
        self.known.setdefault(address, Worker(name)).stuck = None
        self.heard = time.monotonic()
        if tell := self.listeners.get(listener):
            tell(News(position, key, content, address))

    def look(self) -> dict[str, Worker]:
        """The workers that are there now, by their addresses."""
        with self._lock:
            if self.client.status != "running":
                raise PrepError(GONE)
            if not self.present or time.monotonic() - self._looked > LOOK_SECONDS:
                found = self._request("identity", n_workers=-1)["workers"]
                self._looked = now = time.monotonic()
                for address, facts in found.items():
                    worker = self.known.setdefault(address, Worker(str(facts["name"])))
                    if worker.beat != facts["last_seen"]:  # by the scheduler's clock, which is not ours
                        worker.beat, worker.heard = facts["last_seen"], now
                    worker.host, worker.threads, worker.silence = facts["host"], facts["nthreads"], now - worker.heard
                self.present = {address: self.known[address] for address in found}
                self._restart_stuck(now - _PATIENCE * tasks.SILENT_SECONDS)
            return self.present

    def _request(self, handler: str, **arguments: Any) -> Any:
        """The scheduler's answer. A wait for it is reported, and has an end."""
        for waited in range(1, _PATIENCE + 1):
            try:
                call = getattr(self._scheduler, handler)
                return self.client.sync(call, callback_timeout=tasks.SILENT_SECONDS, **arguments)
            except TimeoutError:
                self._say(f"The scheduler has not answered for {duration(waited * tasks.SILENT_SECONDS)}.")
            except OSError:
                break
        raise PrepError(GONE)

    def _restart_stuck(self, since: float) -> None:
        """Nothing else ends a thread that hangs. Dask does the same to a worker without a heartbeat."""
        for address, worker in self.present.items():
            if worker.stuck and worker.stuck < since:
                self._say(f"The stuck {worker} is being restarted.")
                worker.stuck = time.monotonic()
                assert self.client.loop
                self.client.loop.add_callback(self._restart, address)  # which takes seconds, and is not waited for

    async def _restart(self, address: str) -> None:
        with suppress(Exception):  # it is tried again for as long as the worker is there
            how = {"timeout": 5, "wait_for_workers": False, "on_error": "return"}
            await self._scheduler.restart_workers(workers=[address], stimulus_id=f"{self.topic}-{address}", **how)

    def holders(self) -> dict[str, str]:
        """The worker of each task that has one."""
        return {key: address for address, keys in self._request("processing").items() for key in keys}

    def count(self, name: str, meter: Meter) -> None:
        """Have Dask's bar for the tasks of this name show the meter."""
        if meter.total:
            self._request("log_event", topic=f"{self.topic}-bars", msg=(id(meter), name, meter.done, meter.total))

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
