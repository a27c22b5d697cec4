"""Finding GPUs with torch, and giving each to one worker."""

import math
import socket
import time
import warnings
from collections import Counter
from collections.abc import Callable

from prep.cluster import tasks
from prep.cluster.roster import Roster
from prep.cluster.tasks import ATTEMPTS
from prep.errors import PrepError, missing_extra

_RETRY_SECONDS = 2.0
device = "cuda"
"""The card that this process has claimed."""


def problem(card: str | None = None) -> str | None:
    """Why this process cannot use a GPU, or None. It runs something only on `card`, since that occupies it."""
    if missing := missing_extra("it", "torch", "torch"):
        return missing
    import torch

    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without GPU support"
    # torch gives the reason, such as an old driver, only as a warning.
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            if not torch.cuda.is_available():
                cause = str(caught[0].message) if caught else "check nvidia-smi and CUDA_VISIBLE_DEVICES"
                return f"torch finds no CUDA device ({cause.splitlines()[0]})"
            if card:
                torch.ones(1, device=card).add(1).item()
        except RuntimeError as error:
            return f"the GPU cannot run torch ({str(error).splitlines()[0]})"
    return None


def check(found: str | None) -> None:
    if found:
        raise PrepError(f"--gpu cannot be used: {found}. Leave out --gpu to run on the CPU.")


def count() -> int:
    check(problem())
    import torch

    return int(torch.cuda.device_count())


def visible() -> tuple[list[str], str | None]:
    """A name for each GPU that this worker can use, the same for all workers that share it, or why it has none."""
    if found := problem():
        return [], f"on {socket.gethostname()}, {found}"
    import torch

    return [str(torch.cuda.get_device_properties(index).uuid) for index in range(count())], None


def claim(index: int) -> str | None:
    """Make this the process's GPU, or say why it cannot be."""
    global device
    if found := problem(f"cuda:{index}"):
        return f"on {socket.gethostname()}, {found}"
    device = f"cuda:{index}"
    return None


class OnePerGpu:
    """Chooses a worker for each of the cluster's GPUs, and keeps to that choice while the worker lives.

    `problem` says why workers have none.
    """

    def __init__(self, roster: Roster, say: Callable[[str], None]) -> None:
        self._roster, self._say, self.problem = roster, say, ""
        self._cards: dict[str, tuple[list[str], str | None]] = {}
        self._owners, self._refusals = dict[str, str](), Counter[tuple[str, str]]()
        self._had_one, self._tried = -math.inf, 0.0

    def __call__(self, workers: list[str], more_to_come: bool = False) -> list[str]:
        """Those of these workers that have a card. Raises if none can have one, and there are no `more_to_come`."""
        if new := [worker for worker in workers if worker not in self._cards]:
            self._cards |= self._roster.ask(f"{__name__}:visible", workers=new)
        self._owners = {gpu: worker for gpu, worker in self._owners.items() if worker in workers}
        cards = {worker: self._cards[worker] for worker in sorted(workers) if worker in self._cards}
        claims = [(worker, index, gpu) for worker, (gpus, _) in cards.items() for index, gpu in enumerate(gpus)]
        is_time = time.monotonic() - self._tried > _RETRY_SECONDS
        for worker, index, gpu in claims:
            is_free = gpu not in self._owners and worker not in self._owners.values()
            if is_free and self._refusals[worker, gpu] < (ATTEMPTS if is_time else 1):
                self._claim(worker, index, gpu)
        if self._owners:
            self._had_one = time.monotonic()
        elif cards and all(self._refusals[worker, gpu] >= ATTEMPTS for worker, _, gpu in claims):
            if not claims:
                self.problem = "; ".join(sorted({problem for _, problem in cards.values() if problem})[:3])
            # The worker that had one may just be restarting. Where none sees a card, one may yet join.
            may_return = time.monotonic() - self._had_one < (2 * tasks.SILENT_SECONDS if claims else math.inf)
            if not may_return and not more_to_come:
                check(f"no worker has a GPU: {self.problem}")
        return list(self._owners.values())

    def _claim(self, worker: str, index: int, gpu: str) -> None:
        answers = self._roster.ask(f"{__name__}:claim", index, workers=[worker])
        if not (refusal := answers.get(worker, "a worker left")):
            self._owners[gpu] = worker
            return
        self.problem, self._tried = refusal, time.monotonic()
        self._refusals[worker, gpu] += 1
        if self._refusals[worker, gpu] == ATTEMPTS:
            self._say(f"GPU {index} could not be claimed in {ATTEMPTS} tries: {refusal}.")
