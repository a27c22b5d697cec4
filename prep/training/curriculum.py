"""Staged training over many stores, in an order that depends only on the seed."""

import multiprocessing
import os
import sys
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, make_dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import distributed
from torch.utils.data import DataLoader

from prep.errors import PrepError
from prep.fields import DEPTH_MASK
from prep.locations import Location
from prep.store.reader import Store
from prep.training import config, schedule
from prep.training.stages import OpenStage

VIUT = Path(__file__).with_name("viut.toml")
"""The default curriculum: the ten datasets in the order of the Vision UFormer supplement."""


@dataclass(frozen=True)
class _Batches(torch.utils.data.Dataset[dict[str, Any]]):
    stages: list[OpenStage]
    starts: list[int]
    rank: int
    world_size: int

    def __getitem__(self, step: int) -> dict[str, Any]:
        number = bisect_right(self.starts, step) - 1
        return self.stages[number].batch(step - self.starts[number], self.rank, self.world_size) | {"step": step}


def _rank_and_world_size() -> tuple[int, int]:
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def _as_saved(label: str, record: msgspec.Struct, **changes: object) -> object:
    """Copies a record into a class named `label`. Saved states hash its repr, so the labels must never change."""
    values = msgspec.structs.asdict(record) | changes
    return make_dataclass(label, values)(**values)


def _start_method() -> str | None:
    """Fork on Linux, unless the program spawns. Under Python's fork server, each worker would import torch again."""
    return "fork" if sys.platform == "linux" and multiprocessing.get_start_method(allow_none=True) != "spawn" else None


class Curriculum:
    """Yields the batches of a TOML `file`. Iterating goes on from `step`, and `curriculum[step]` gives any one batch.

    A batch has `input`, `target`, `valid` and `id`, and names its `dataset`, `modality`, `stage`, `step` and `epoch`.
    `stores` is the folder of the stores that the file gives by name. `overrides` replace the file's `seed`, or a key
    of every stage. Each rank gets its part of the global batch: rank and world size are torchrun's unless given.
    """

    def __init__(
        self,
        file: Location = VIUT,
        *,
        stores: Location | None = None,
        workers: int = 0,
        pin_memory: bool = False,
        start_method: str | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        **overrides: Any,
    ) -> None:
        if (rank is None) != (world_size is None) or not 0 <= (rank or 0) < (1 if world_size is None else world_size):
            raise PrepError(f"Give both `rank` and a greater `world_size`, or neither, not {rank} and {world_size}.")
        self.seed, self.stages = config.read(file, stores, overrides)
        self._file, self._place = file, None if rank is None or world_size is None else (rank, world_size)
        self._workers, self._pin_memory, self._start_method = workers, pin_memory, start_method
        self._open, open_store = list[OpenStage](), cache(Store)
        for number, stage in enumerate(self.stages):
            try:
                self._open.append(OpenStage(stage, schedule.key(self.seed, number), open_store))
            except PrepError as error:
                raise type(error)(f"{file}, stage {stage.name}: {error}") from None
        *self.starts, self._length = accumulate((stage.steps for stage in self._open), initial=0)
        self.modalities = sorted({stream.modality for stage in self._open for stream in stage.streams})
        self.step = 0

    def __len__(self) -> int:
        return self._length

    def _batches(self) -> _Batches:
        # Not before it is needed, as the process group may start after the curriculum is made.
        rank, world_size = self._place or _rank_and_world_size()
        if world_size > (smallest := min(stage.batch_size for stage in self.stages)):
            raise PrepError(f"{self._file}: {world_size} ranks share a `batch_size` of {smallest}. Raise it.")
        return _Batches(self._open, self.starts, rank, world_size)

    def __getitem__(self, step: int) -> dict[str, Any]:
        return self._batches()[range(len(self))[step]]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        loader = DataLoader(
            self._batches(),
            batch_size=None,
            sampler=range(self.step, len(self)),
            collate_fn=dict,  # each item is a finished batch
            num_workers=self._workers,
            pin_memory=self._pin_memory,
            multiprocessing_context=(self._start_method or _start_method()) if self._workers else None,
            generator=torch.Generator(),  # or it would draw from the model's, and a resumed run would differ
        )
        for batch in loader:
            self.step = batch["step"] + 1
            yield batch

    def _fingerprint(self) -> str:
        """Hashes all that decides the batches so far. Stores may move, and unfinished stages may change in length."""
        parts: list[object] = [self.seed]
        for start, opened in zip(self.starts, self._open, strict=True):
            if start < self.step:
                sources = tuple(_as_saved("Source", source, path="") for source in opened.stage.sources)
                stores = (stream.dataset.store.attributes for stream in opened.streams)
                contents = [(store.digest, store.other_digests.get(DEPTH_MASK.name)) for store in stores]
                parts += [start, _as_saved("Stage", opened.stage, sources=sources, steps=None, epochs=None), contents]
        return f"{schedule.key(*parts):016x}"

    def state_dict(self) -> dict[str, int | str]:
        """Gives the place after the last batch that was handed out, whatever workers have read ahead."""
        return {"step": self.step, "fingerprint": self._fingerprint()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Moves to a saved place. It refuses a state if the batches before that place would now differ."""
        if state.keys() != {"step", "fingerprint"}:
            raise PrepError("This is not a curriculum's state. Give what `Curriculum.state_dict` returned.")
        previous, self.step = self.step, int(state["step"])
        if not 0 <= self.step <= len(self) or state["fingerprint"] != self._fingerprint():
            self.step = previous
            raise PrepError(
                f"The state at step {state['step']} is from another seed, other stages or other data than "
                f"{self._file} now has. Restore those, or set `curriculum.step` to go on in a new order."
            )
