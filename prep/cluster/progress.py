"""Progress, on standard error: a bar in a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

from prep.units import duration

_LOG_SECONDS = 15
type Report = Callable[[int], None]
"""What a task calls with the number of its samples that are done."""
type Bar = AbstractContextManager[Callable[[int, bool], None]]


class Timings(NamedTuple):
    """The seconds of a task's parts. If a task returns them, Dask's dashboard shows them."""

    read: float
    convert: float
    write: float


def following(show: Callable[[int, bool], None], done: int) -> Bar:
    """A bar for the next part of the work, within one that shows that so much is `done`."""
    return nullcontext(lambda units, working: show(done + units, working))


@contextmanager
def watched(bar: Bar, watch: Report) -> Iterator[Callable[[int, bool], None]]:
    """The bar, which also tells `watch` how much is done. What that raises ends the run."""
    with bar as show:

        def both(done: int, working: bool) -> None:
            show(done, working)
            watch(done)

        yield both


@dataclass(frozen=True)
class Progress:
    quiet: bool = False

    def say(self, text: str) -> None:
        if not self.quiet:
            print(text, file=sys.stderr, flush=True)

    @contextmanager
    def bar(self, label: str, total: int, unit: str = "samples") -> Iterator[Callable[[int, bool], None]]:
        """Gives a function of how much is done, and whether any worker is there to do the rest."""
        start = logged = time.monotonic()

        def status(done: int, working: bool) -> str:
            rate = done / max(time.monotonic() - start, 1e-3)
            pace = f", {rate:,.1f}/s, {duration((total - done) / rate)} left" if done else ""
            return f"{done:,} of {total:,} {unit}{pace if working else ', waiting for a worker to join'}"

        def log(done: int, working: bool) -> None:
            nonlocal logged
            if time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                self.say(f"{label}: {status(done, working)}")

        if self.quiet or not sys.stderr.isatty():
            self.say(f"{label}: {total:,} {unit.removesuffix('s') if total == 1 else unit} to do")
            yield log
            return
        from rich import console, progress

        name, figures = (progress.TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[s]}"))
        screen = console.Console(stderr=True)
        with progress.Progress(name, progress.BarColumn(), figures, console=screen, redirect_stdout=False) as display:
            task = display.add_task(label, total=total, s=status(0, True))
            yield lambda done, working: display.update(task, completed=done, s=status(done, working))
