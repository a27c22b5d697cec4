"""`Loader`: batches of one dataset, or of a weighted mix."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import torch
import xxhash
from torch import Tensor

from prep import units
from prep.errors import PrepError
from prep.fields import DEPTH_MASK, Size
from prep.training import schedule, transforms
from prep.training.batches import Batches, Draw
from prep.training.collation import unmasked
from prep.training.dataset import Dataset
from prep.training.tensors import mask_name


def _check_meanings(datasets: Sequence[Dataset]) -> None:
    first: dict[str, tuple[str, Dataset]] = {}
    for dataset in datasets:
        for name, meaning in dataset.meanings().items():
            if (other := first.setdefault(name, (meaning, dataset)))[0] != meaning:
                remedy = {
                    "depth": ' Give each dataset depth="metres", or ask for `disparity`, which has any scale.',
                    "disparity": " Give computed=True.",
                    "points": " Give computed=True.",
                }.get(name, "")
                raise PrepError(
                    f"`{name}` is {other[0]} in {units.path(other[1].store.location)}, but {meaning} in "
                    f"{units.path(dataset.store.location)}, so they cannot be mixed.{remedy}"
                )


class Loader(Batches):
    """Yields batches of a `Dataset`, `Clips` or `Pairs`, read in threads. It takes the place of a DataLoader.

    - `datasets` is one dataset, or a dict of several with their weights. A batch of such a mix has `dataset`, which
      says for each sample which of them it is from, by its place in the dict.
    - Each loop over it is the next epoch. With `steps`, it is one run of so many batches, across epochs.
    - `batch_size` is over all ranks, and each rank gets its part. `rank` and `world_size` are torchrun's unless given.
    - With `sizes`, each batch draws one of them, and its samples are cropped and resized to that.
    - `seed` and the step alone decide the samples and their transforms, so `load_state_dict` resumes exactly.
    - `device` is where batches arrive. `threads` is by default one for each core, from 2 to 16, or 32 if a store is
      remote.
    """

    def __init__(
        self,
        datasets: Dataset | Mapping[Dataset, float],
        batch_size: int = 1,
        *,
        shuffle: bool = True,
        steps: int | None = None,
        sizes: Sequence[int | Sequence[int]] = (),
        seed: int = 0,
        drop_last: bool = False,
        threads: int | None = None,
        device: str | torch.device | None = None,
        pin_memory: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        weights = (
            dict(datasets) if isinstance(datasets, Mapping) else {datasets: 1} if isinstance(datasets, Dataset) else {}
        )
        if not weights or not all(isinstance(dataset, Dataset) for dataset in weights):
            raise PrepError("Loader takes a Dataset, Clips or Pairs of prep.training, or a dict of them with weights.")
        if not all(0 < weight < math.inf for weight in weights.values()):
            raise PrepError(f"Weights are numbers above 0, not {list(weights.values())}.")
        for name, value, least in (
            ("batch_size", batch_size, 1),
            ("steps", steps or steps is None, 1),
            ("seed", seed, 0),
        ):
            if not isinstance(value, int) or value < least:
                raise PrepError(f"`{name}` is a whole number from {least}, not {value!r}.")
        if isinstance(sizes, tuple) and len(sizes) == 2 and all(isinstance(side, int) for side in sizes):
            raise PrepError(f"`sizes` is a list of heights and widths. For that one, give sizes=[{sizes}].")
        self.datasets, self._weights = list(weights), [Fraction(str(weight)) for weight in weights.values()]
        _check_meanings(self.datasets)
        super().__init__(self.datasets, threads, device, pin_memory, rank, world_size)
        self.batch_size, self.shuffle, self.steps, self.seed = batch_size, shuffle, steps, seed
        self.sizes, self._is_mix = list(map(transforms.size_of, sizes)), isinstance(datasets, Mapping)
        total = sum(map(len, self.datasets))
        self._length = steps or (total // batch_size if drop_last else -(-total // batch_size))
        if not self._length:
            raise PrepError(
                f"drop_last=True leaves no batch of {batch_size}, as there are only {units.samples(total)}."
            )
        self._blanks: dict[str, tuple[Tensor, bool]] = {}

    def __len__(self) -> int:
        return self._length

    def _steps(self) -> range:
        if self.steps:
            return super()._steps()
        # As with a DataLoader, a pass that was broken off is not taken up again, unless it is resumed.
        start = self._step if self._is_placed else -(-self._step // len(self)) * len(self)
        return range(start, (start // len(self) + 1) * len(self))

    def _can_resume_at(self, step: int) -> bool:
        return 0 <= step <= (self.steps or step)

    def _shuffled(self, which: int, epoch: int, place: int) -> int:
        length = len(self.datasets[which])
        return schedule.shuffled(place, length, schedule.key(self.seed, which, epoch)) if self.shuffle else place

    def _drawn(self, turn: int) -> tuple[int, int]:
        """The dataset and the sample that are at this place in the endless order."""
        which, before = 0, [turn]
        if len(self.datasets) > 1:
            before, after = (schedule.apportioned(turns, self._weights) for turns in (turn, turn + 1))
            which = next(number for number, count in enumerate(before) if count != after[number])
        return which, self._shuffled(which, *divmod(before[which], len(self.datasets[which])))

    def _draws(self, step: int, rank: int, world_size: int) -> list[Draw]:
        if world_size > self.batch_size:
            raise PrepError(f"{world_size} ranks share a `batch_size` of {self.batch_size}. Raise it.")
        first, count = step * self.batch_size, self.batch_size
        if not self.steps and len(self.datasets) == 1:  # whole epochs, each of which may end in a short batch
            epoch, place = step // len(self), step % len(self) * self.batch_size
            first, count = epoch * len(self.datasets[0]) + place, min(count, len(self.datasets[0]) - place)
        slots = range(rank * count // world_size, (rank + 1) * count // world_size)
        # In training, a rank without a batch would leave the others waiting for its gradients.
        slots = slots or range(slots.start, slots.start + self.shuffle)
        size = self.sizes[schedule.key(self.seed, "size", step) % len(self.sizes)] if self.sizes else None
        # The turns of a mix repeat, and would give each rank the same datasets at every step.
        is_dealt, deal = self.shuffle and len(self.datasets) > 1, schedule.key(self.seed, "deal", step)
        drawn = {s: self._drawn(first + (schedule.shuffled(s, count, deal) if is_dealt else s)) for s in slots}
        return [Draw(self.datasets[which], n, (self.seed, step, slot), size) for slot, (which, n) in drawn.items()]

    def _blank(self, size: Size | None) -> dict[str, tuple[Tensor, bool]]:
        """Zeros for each key that only some of the datasets give, and whether they are a map."""
        if not self._blanks:
            samples = [self._read(Draw(dataset, 0, (0,), size)) for dataset in self.datasets]
            some = {k: v for sample in samples for k, v in sample.items() if not all(k in other for other in samples)}
            blank = {key: torch.zeros_like(value) for key, value in some.items() if isinstance(value, Tensor)}
            maps = {key for dataset in self.datasets for name in dataset.maps for key in (name, mask_name(name))}
            self._blanks = {key: (zeros, key in maps) for key, zeros in blank.items()}
            self._blanks |= {mask_name(key): (torch.tensor(False), False) for key in unmasked(blank)}
        return self._blanks

    def _completed(self, draws: list[Draw], samples: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Every batch of a mix has the same keys, whichever datasets it draws on."""
        if len({frozenset(dataset.fields) for dataset in self.datasets}) > 1:
            blank = self._blank(draws[0].size)
            for sample in samples:
                sample |= {mask_name(key): torch.tensor(True) for key in unmasked(sample) if key in blank}
            size = next((samples[0][name].shape[-2:] for name in draws[0].dataset.maps), None)
            for key, (zeros, is_map) in blank.items():
                if not any(key in sample for sample in samples):
                    samples[0][key] = zeros.new_zeros(zeros.shape[:-2] + size) if is_map and size else zeros
        return samples

    def _labelled(self, step: int, draws: list[Draw], batch: dict[str, Any]) -> dict[str, Any]:
        if self._is_mix:
            numbers = torch.tensor([self.datasets.index(draw.dataset) for draw in draws])
            batch["dataset"] = numbers.to(self.device, non_blocking=True)
        return batch

    def _fingerprint(self) -> str:
        """Stores may move, and `steps` may change."""
        parts: list[object] = [self.seed, self.batch_size, self.shuffle, self.sizes, bool(self.steps) or len(self)]
        for dataset, weight in zip(self.datasets, self._weights, strict=True):
            store, chosen = dataset.store.attributes, xxhash.xxh3_64_intdigest(dataset.positions.astype("<i8").data)
            parts += [store.digest, store.other_digests.get(DEPTH_MASK.name), chosen, str(weight / sum(self._weights))]
            parts.append(dataset.settings())
        return f"{schedule.key(*parts):016x}"

    def _refusal(self, step: int) -> str:
        return (
            f"The state at step {step} is from another seed, batch size, mix, sizes or data than this loader has, or "
            "is past its `steps`. Restore those, or set `loader.step` to go on in a new order."
        )
