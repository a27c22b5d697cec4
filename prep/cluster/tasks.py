"""What a task is to an executor."""

from collections.abc import Callable
from dataclasses import dataclass

from prep.cluster.progress import Report


@dataclass(frozen=True)
class Behind[R]:
    """What a task gives when the rest of its work only waits for a disk, so that its worker can begin the next task.

    `finish` does that rest, perhaps in another thread, and gives the task's result.
    """

    finish: Callable[[], R]


type Task[J, R] = Callable[[J, Report], R | Behind[R]]


def finished[R](result: R | Behind[R]) -> R:
    return result.finish() if isinstance(result, Behind) else result
