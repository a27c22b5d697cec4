"""Staged training over many stores, in an order that depends only on the seed."""

from bisect import bisect_right
from dataclasses import make_dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec
import torch

from prep.errors import PrepError
from prep.fields import DEPTH_MASK
from prep.locations import Location
from prep.store.reader import Store
from prep.training import config, schedule
from prep.training.batches import Batches, Draw
from prep.training.stages import OpenStage

VIUT = Path(__file__).with_name("viut.toml")
"""The default curriculum: the ten datasets in the order of the Vision UFormer supplement."""


def _as_saved(label: str, record: msgspec.Struct, **changes: object) -> object:
    """Copies a record into a class named `label`. Saved states hash its repr, so the labels must never change."""
    values = msgspec.structs.asdict(record) | changes
    return make_dataclass(label, values)(**values)


class Curriculum(Batches):
    """Yields the batches of a staged training plan over many stores, which a TOML `file` describes.

    A batch has `input`, `target`, `valid` and `id`, and names its `dataset`, `modality`, `stage`, `step` and `epoch`.
    Iterating goes on from `step`, and `curriculum[step]` gives any one batch.

    `stores` is the folder of the stores that the file gives by name. `overrides` replace the file's `seed`, or a key of
    every stage. `workers` is the number of threads, and 0 leaves that to prep. `device`, `pin_memory`, `rank` and
    `world_size` are as for `Loader`. `start_method` has no effect.
    """

    def __init__(
        self,
        file: Location = VIUT,
        *,
        stores: Location | None = None,
        workers: int = 0,
        device: str | torch.device | None = None,
        pin_memory: bool = False,
        start_method: str | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        **overrides: Any,
    ) -> None:
        self.seed, self.stages = config.read(file, stores, overrides)
        self._file = file
        self._open, open_store = list[OpenStage](), cache(Store)
        for number, stage in enumerate(self.stages):
            try:
                self._open.append(OpenStage(stage, schedule.key(self.seed, number), open_store))
            except PrepError as error:
                raise type(error)(f"{file}, stage {stage.name}: {error}") from None
        *self.starts, self._length = accumulate((stage.steps for stage in self._open), initial=0)
        self.modalities = sorted({stream.modality for stage in self._open for stream in stage.streams})
        datasets = [stream.dataset for stage in self._open for stream in stage.streams]
        super().__init__(datasets, workers, device, pin_memory, rank, world_size)

    def __len__(self) -> int:
        return self._length

    def _stage_at(self, step: int) -> tuple[OpenStage, int]:
        number = bisect_right(self.starts, step) - 1
        return self._open[number], step - self.starts[number]

    def _draws(self, step: int, rank: int, world_size: int) -> list[Draw]:
        if world_size > (smallest := min(stage.batch_size for stage in self.stages)):
            raise PrepError(f"{self._file}: {world_size} ranks share a `batch_size` of {smallest}. Raise it.")
        stage, step = self._stage_at(step)
        return stage.draws(step, rank, world_size)

    def _labelled(self, step: int, draws: list[Draw], batch: dict[str, Any]) -> dict[str, Any]:
        stage, own = self._stage_at(step)
        return stage.labelled(own, batch) | {"step": step}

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

    def _refusal(self, step: int) -> str:
        return (
            f"The state at step {step} is from another seed, other stages or other data than {self._file} now has. "
            "Restore those, or set `curriculum.step` to go on in a new order."
        )
