"""How far a command's work has come: on standard error, as bars in a terminal and a line now and then in a log."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from prep.units import duration, printable

_LOG_SECONDS, _DRAW_SECONDS = 15, 0.1
type Report = Callable[[int], None]
"""What a task calls with the number of its samples that are done."""


class Timings(NamedTuple):
    """The seconds of a task's parts. If a task returns them, Dask's dashboard shows them."""

    read: float
    convert: float
    write: float


@dataclass(eq=False)
class Meter:
    """One step of the work, such as converting a store. `note` says what holds it up, if anything does."""

    progress: "Progress"
    label: str
    total: int
    unit: str = "samples"
    done: int = 0
    note: str = ""
    rejected: Counter[str] = field(default_factory=Counter)
    started: float = field(default_factory=time.monotonic)
    ended: float | None = None
    logged: float = field(default_factory=time.monotonic)

    @property
    def rate(self) -> float:
        return self.done / max((self.ended or time.monotonic()) - self.started, 1e-3)

    @property
    def time_left(self) -> str:
        return duration((self.total - self.done) / self.rate) if self.done and not self.ended else ""

    def __str__(self) -> str:
        pace = f"{self.rate:,.1f}/s, {self.time_left} left" * bool(self.time_left)
        rejected = f"{self.rejected.total():,} rejected" * bool(self.rejected)
        parts = f"{self.done:,} of {self.total:,} {self.unit}", pace, rejected, self.note
        return printable(", ".join(filter(None, parts)))

    def show(self, done: int, note: str = "") -> None:
        self.done, self.note = done, note
        self.progress.check_stopped()
        self.progress.board.draw(self)


class Board:
    """The meters of one command, which its threads and the dashboard share.

    `stores` has the state of each store of a corpus. Once `stopped` is set, every thread ends at its next report.
    """

    def __init__(self, quiet: bool) -> None:
        self.quiet, self.meters, self.stores = quiet, list[Meter](), dict[str, str]()
        self.stopped, self._lock = threading.Event(), threading.RLock()
        self._live: Any = None
        self._drawn = 0.0

    def say(self, text: str) -> None:
        if not self.quiet:
            print(f"{printable(text)}\n", end="", file=sys.stderr, flush=True)

    def add(self, meter: Meter) -> None:
        with self._lock:
            self.meters.append(meter)
            if self.quiet or not sys.stderr.isatty():
                unit = meter.unit.removesuffix("s") if meter.total == 1 else meter.unit
                self.say(f"{meter.label}: {meter.total:,} {unit} to do")
            elif not self._live:
                from rich import console, live

                # With no thread of its own, which would keep a run from forking.
                settings: dict[str, Any] = {"auto_refresh": False, "transient": True, "redirect_stdout": False}
                self._live = live.Live(console=console.Console(stderr=True), get_renderable=self._bars, **settings)
                self._live.start(refresh=True)

    def draw(self, meter: Meter) -> None:
        with self._lock:
            now = time.monotonic()
            if self._live and now - self._drawn > _DRAW_SECONDS:
                self._drawn = now
                self._live.refresh()
            elif not self._live and now - meter.logged > _LOG_SECONDS:
                meter.logged = now
                self.say(f"{meter.label}: {meter}")

    def end(self, meter: Meter) -> None:
        with self._lock:
            meter.ended, meter.note = time.monotonic(), ""
            if self._live:
                if all(each.ended for each in self.meters):
                    self._live.stop()
                    self._live = None
                self.say(f"{meter.label}: {meter}, in {duration(meter.ended - meter.started)}")

    def _bars(self) -> Any:
        from rich import progress_bar, table, text

        grid = table.Table.grid(padding=(0, 1))
        for meter in (each for each in self.meters if not each.ended):
            bar = progress_bar.ProgressBar(meter.total, meter.done, width=30)
            grid.add_row(text.Text(printable(meter.label)), bar, text.Text(str(meter)))
        return grid


@dataclass(frozen=True)
class Progress:
    """Where work reports to. In a corpus, it knows which `store` the work is for."""

    board: Board
    store: str = ""

    @classmethod
    def new(cls, quiet: bool = False) -> "Progress":
        return cls(Board(quiet))

    def say(self, text: str) -> None:
        self.board.say(f"{self.store}: {text}" if self.store else text)

    def check_stopped(self) -> None:
        """Raise in this thread the Ctrl-C that only the main one gets."""
        if self.board.stopped.is_set():
            raise KeyboardInterrupt

    @contextmanager
    def meter(self, label: str, total: int, unit: str = "samples") -> Iterator[Meter]:
        self.check_stopped()
        self.board.add(meter := Meter(self, label, total, unit))
        try:
            yield meter
        finally:
            self.board.end(meter)
