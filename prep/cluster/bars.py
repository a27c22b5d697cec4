"""Makes Dask's own progress bars count a whole run, of which the scheduler holds only a few tasks at a time.

A bar shows the counts of states in a task prefix, so this adds the difference to those. It reaches the scheduler by
value, and must import nothing of prep's.
"""

from collections import Counter
from typing import Any

from dask.utils import key_split
from distributed import SchedulerPlugin

_DONE = ("memory", "released", "erred")


class WholeRunBars(SchedulerPlugin):
    """Takes events of `(meter, task name, done, total)` on the topic of its `name`, until its `client` leaves."""

    def __init__(self, name: str, client: str) -> None:
        self.name, self._client = name, client
        self._meters: dict[str, dict[int, tuple[int, int]]] = {}
        self._added: dict[str, Counter[str]] = {}

    async def start(self, scheduler: Any) -> None:
        self._scheduler = scheduler

    def log_event(self, topic: str, msg: Any) -> None:
        if topic == self.name:
            meter, tasks, done, total = msg
            self._meters.setdefault(name := key_split(f"{tasks}-0"), {})[meter] = done, total
            self._adjust(name)

    def transition(self, key: Any, *_: Any, **__: Any) -> None:
        if (name := key_split(key)) in self._meters:
            self._adjust(name)

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._client:
            for name in self._added:
                self._add(name, Counter())
            scheduler.remove_plugin(self.name)

    def _adjust(self, name: str) -> None:
        if name not in self._scheduler.task_prefixes:
            return
        real = Counter[str]()
        for group in self._scheduler.task_prefixes[name].groups:
            real.update(group.states)
        done, total = map(sum, zip(*self._meters[name].values(), strict=True))
        ended = sum(real[state] for state in _DONE)
        under_way = real.total() - real["forgotten"] - ended
        self._add(name, Counter(released=done - ended, waiting=total - done - under_way))

    def _add(self, name: str, counts: Counter[str]) -> None:
        earlier, self._added[name] = self._added.get(name, Counter()), counts
        if (prefix := self._scheduler.task_prefixes.get(name)) is not None:
            for state in ("released", "waiting"):
                prefix.states[state] += counts[state] - earlier[state]
