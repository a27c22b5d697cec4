"""What a task is to an executor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from prep.cluster.progress import Meter, Report

ATTEMPTS = 3
SILENT_SECONDS = 30.0
"""How long a worker or a fork may give no sign of life before its work goes to another."""


@dataclass(frozen=True)
class Behind[R]:
    """What a task gives when the rest of its work only waits for a disk, so that its worker can begin the next task.

    `finish` does that rest, perhaps in another thread, and gives the task's result.
    """

    finish: Callable[[], R]


type Task[J, R] = Callable[[J, Report], R | Behind[R]]


def finished[R](result: R | Behind[R]) -> R:
    return result.finish() if isinstance(result, Behind) else result


@dataclass(frozen=True)
class Workload[J, R]:
    """A `task` to run for each of the `jobs`. It reports how many of its job's `sizes` units are done, for the `meter`.

    `on_done` is called with the position of each job that has ended well. What it raises ends the work.
    """

    name: str
    task: Task[J, R]
    jobs: Sequence[J]
    sizes: Sequence[int]
    meter: Meter
    on_done: Callable[[int], object] = lambda position: None

    def only(self, positions: Sequence[int]) -> "Workload[J, R]":
        jobs, sizes = [self.jobs[at] for at in positions], [self.sizes[at] for at in positions]
        return Workload(self.name, self.task, jobs, sizes, self.meter, lambda at: self.on_done(positions[at]))
