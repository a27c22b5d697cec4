"""Reading batches in threads, in an order that depends only on the step. `Loader` and `Curriculum` share this."""

import itertools
import os
import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, distributed

from prep.errors import PrepError
from prep.fields import Array, Size
from prep.store import memory
from prep.training import pipeline
from prep.training.collation import Recycler, Rows
from prep.training.dataset import Dataset
from prep.training.tensors import Place, mask_name, scale_and_offset

_MOST_THREADS, _REMOTE_THREADS = 16, 32
_MOST_AT_ONCE = 4  # samples in one job of a thread
# A thread waits this long for the interpreter after each call that let go of it. By default that is 5 ms.
_SWITCH_SECONDS = 1e-4


class Draw(NamedTuple):
    """One sample of a batch, with the seed of its transforms and the size that it is to have."""

    dataset: Dataset
    number: int
    seed: Sequence[int]
    size: Size | None = None


class _Begun(NamedTuple):
    step: int
    draws: list[Draw]
    rows: Rows
    parts: list[Future[list[dict[str, Any]]]]


@contextmanager
def _reading_threads(count: int) -> Iterator[Executor]:
    memory.keep_for_reuse()
    usual, threads = sys.getswitchinterval(), ThreadPoolExecutor(count, "prep-loader")
    sys.setswitchinterval(min(usual, _SWITCH_SECONDS))
    try:
        yield threads
    finally:
        sys.setswitchinterval(max(usual, sys.getswitchinterval()))
        threads.shutdown(wait=False, cancel_futures=True)


class Batches(ABC):
    """Batches that are numbered by their step. A subclass says which samples make each."""

    def __init__(
        self,
        datasets: Sequence[Dataset],
        threads: int | None,
        device: str | torch.device | None,
        pin_memory: bool,
        rank: int | None,
        world_size: int | None,
    ) -> None:
        if (rank is None) != (world_size is None) or not 0 <= (rank or 0) < (1 if world_size is None else world_size):
            raise PrepError(f"Give both `rank` and a greater `world_size`, or neither, not {rank} and {world_size}.")
        if threads is not None and threads < 0:
            raise PrepError(f"`threads` is a whole number above 0, not {threads}.")
        self._place = None if rank is None or world_size is None else (rank, world_size)
        cores = (os.process_cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        is_remote = any(dataset.store.is_remote for dataset in datasets)
        self.threads = threads or (_REMOTE_THREADS if is_remote else min(max(cores, 2), _MOST_THREADS))
        self.device = torch.device(device or "cpu")
        if self.device.type == "cuda" and not torch.cuda.is_available():
            raise PrepError(f"`device` is {device}, and PyTorch finds no GPU. Leave it out.")
        self._pinned = self.device.type == "cuda" or (pin_memory and torch.cuda.is_available())
        # A quarter as much then crosses to the device.
        self._as_bytes = self.device.type != "cpu" and all(pipeline.keeps_bytes(d.transforms) for d in datasets)
        self._photos = {
            name: pipeline.normalization(d.transforms) for d in datasets for name in d.photos if not d.uint8
        }
        self._step, self._is_placed, self._has_ended = 0, True, False

    @property
    def step(self) -> int:
        """The number of the next batch. Setting it moves there."""
        return self._step

    @step.setter
    def step(self, step: int) -> None:
        self._step, self._is_placed, self._has_ended = step, True, False

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _draws(self, step: int, rank: int, world_size: int) -> list[Draw]:
        """One rank's part of a step's batch."""

    @abstractmethod
    def _fingerprint(self) -> str:
        """A digest of all that decides the batches so far."""

    @abstractmethod
    def _refusal(self, step: int) -> str:
        """Why a state from that step cannot be loaded."""

    def _completed(self, draws: list[Draw], samples: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return samples

    def _labelled(self, step: int, draws: list[Draw], batch: dict[str, Any]) -> dict[str, Any]:
        return batch

    def _steps(self) -> range:
        """The steps of a pass: the rest, or all again once a pass has come to the end."""
        return range(0 if self._has_ended else self._step, len(self))

    def _can_resume_at(self, step: int) -> bool:
        return 0 <= step <= len(self)

    def _rank_and_world_size(self) -> tuple[int, int]:
        # Not before it is needed, as the process group may start after the loader is made.
        if self._place:
            return self._place
        if distributed.is_available() and distributed.is_initialized():
            return distributed.get_rank(), distributed.get_world_size()
        return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))

    def _allocator(self) -> Place:
        if not self._pinned:
            return Recycler()
        card = torch.cuda.current_device() if self.device.index is None else self.device.index

        def pinned(key: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
            """PyTorch recycles pinned memory by itself. A new thread would otherwise start up the first card."""
            with torch.cuda.device(card):
                return torch.empty(shape, dtype=torch.from_numpy(np.empty(0, dtype)).dtype, pin_memory=True).numpy()

        return pinned

    def _read(self, draw: Draw, place: Place | None = None) -> dict[str, Any]:
        random = draw.dataset.generator(draw.number, draw.seed) if draw.size or draw.dataset.is_random else None
        return draw.dataset.read(draw.number, random, draw.size, place, self._as_bytes)

    def _begin(self, step: int, threads: Executor, allocate: Place) -> _Begun:
        rows = Rows(len(draws := self._draws(step, *self._rank_and_world_size())), allocate)
        parts = itertools.batched(range(len(draws)), min(len(draws) // self.threads, _MOST_AT_ONCE) or 1)

        def read(part: Sequence[int]) -> list[dict[str, Any]]:
            return [self._read(draws[row], partial(rows.place, row)) for row in part]

        return _Begun(step, draws, rows, [threads.submit(read, part) for part in parts])

    def _on_device(self, name: str, tensor: Tensor) -> Tensor:
        tensor = tensor.pin_memory() if self._pinned else tensor
        tensor = tensor.to(self.device, non_blocking=True)
        if not self._as_bytes or name not in self._photos:
            return tensor
        white = torch.iinfo(tensor.dtype).max
        if not (normalization := self._photos[name]):
            return tensor.float().div_(white)
        terms = torch.from_numpy(scale_and_offset(white, normalization)).to(self.device, non_blocking=True)
        return tensor.float().mul_(terms[0, :, None, None]).add_(terms[1, :, None, None])

    def _finish(self, begun: _Begun) -> dict[str, Any]:
        wait(begun.parts)  # which wakes this thread once, and not for each part
        samples = [sample for part in begun.parts for sample in part.result()]
        batch = begun.rows.collated(self._completed(begun.draws, samples))
        if self._pinned or self.device.type != "cpu":
            batch = {name: self._on_device(name, v) if isinstance(v, Tensor) else v for name, v in batch.items()}
            for name in (name for name in self._photos if self._as_bytes and mask_name(name) in batch):
                photos = batch[name]  # those that are missing are 0, and not what 0 is normalised to
                photos *= batch[mask_name(name)].reshape(-1, *[1] * (photos.ndim - 1))
        return self._labelled(begun.step, begun.draws, batch)

    def _batches(self, steps: range) -> Iterator[tuple[int, dict[str, Any]]]:
        begun, allocate = deque[_Begun](), self._allocator()
        with _reading_threads(self.threads) as threads:
            for step in steps:
                begun.append(self._begin(step, threads, allocate))
                # Two batches are read ahead, or as many as keep every thread at work.
                while (
                    len(begun) > 2 and sum(len(each.draws) for each in begun) > len(begun[0].draws) + 2 * self.threads
                ):
                    if (first := begun.popleft()).draws:
                        yield first.step, self._finish(first)
            while begun:
                if (first := begun.popleft()).draws:
                    yield first.step, self._finish(first)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        steps, self._is_placed, self._has_ended = self._steps(), False, False
        for step, batch in self._batches(steps):
            self._step = step + 1
            yield batch
        self._step, self._has_ended = max(steps.start, steps.stop), True

    def __getitem__(self, step: int) -> dict[str, Any]:
        step = range(len(self))[step]
        [(_, batch)] = self._batches(range(step, step + 1))
        return batch

    def state_dict(self) -> dict[str, int | str]:
        """The state to save in a checkpoint: the place after the last batch handed out, whatever was read ahead."""
        return {"step": self._step, "fingerprint": self._fingerprint()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a saved state. It raises `PrepError` if the batches before that place would now differ."""
        if state.keys() != {"step", "fingerprint"}:
            name = type(self).__name__
            raise PrepError(f"This is not a {name.lower()}'s state. Give what `{name}.state_dict` returned.")
        previous, self._step = self._step, int(state["step"])
        if not self._can_resume_at(self._step) or state["fingerprint"] != self._fingerprint():
            self._step = previous
            raise PrepError(self._refusal(state["step"]))
        self.step = self._step
