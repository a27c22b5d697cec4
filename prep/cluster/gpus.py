"""Finding GPUs with torch, and giving each to one worker."""

import socket
import warnings
from typing import TYPE_CHECKING

from prep.cluster import pool
from prep.errors import PrepError, missing_torch

if TYPE_CHECKING:
    from distributed import Client

device = "cuda"
"""The card that this process has claimed."""


def problem(card: str | None = None) -> str | None:
    """Why this process cannot use a GPU, or None. It runs something only on `card`, since that occupies it."""
    if missing := missing_torch("it", "torch"):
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
    """Chooses a worker for each of the cluster's GPUs, and keeps to that choice while the worker lives."""

    def __init__(self, client: "Client") -> None:
        self._client, self._owners, self._found_any = client, dict[str, str](), False

    def __call__(self) -> list[str]:
        found = pool.ask(self._client, f"{__name__}:visible")
        self._owners = {gpu: worker for gpu, worker in self._owners.items() if worker in found}
        problems = {problem for _, problem in found.values()}
        for worker, (gpus, _) in sorted(found.items()):
            for index, gpu in enumerate(gpus):
                if gpu not in self._owners and worker not in self._owners.values():
                    answers = pool.ask(self._client, f"{__name__}:claim", index, workers=[worker])
                    if refusal := answers.get(worker, "a worker left"):
                        problems.add(refusal)
                    else:
                        self._owners[gpu] = worker
        self._found_any |= bool(self._owners)  # later, a worker may just be restarting
        if found and not self._found_any:
            check("no worker has a GPU: " + "; ".join(sorted(filter(None, problems))[:3]))
        return list(self._owners.values())
