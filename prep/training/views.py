"""Datasets whose samples are several views of one scene: clips of a video, and pairs that overlap."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median_low
from typing import Any, SupportsIndex

import numpy as np

from prep import units
from prep.errors import PrepError
from prep.fields import Array, Size
from prep.locations import Location
from prep.store.reader import Store
from prep.training import targets
from prep.training.collation import Rows
from prep.training.dataset import Dataset
from prep.training.tensors import Place

_LAST_NUMBER = re.compile(r"\d+(\.\d+)?(?=\D*$)")
# In usual steps. Real recordings drop single frames: TUM's freiburg1_rpy does so 29 times in 694.
_LONGEST_STEP = 2.5
_MOST_FRAMES = 1e8  # a greater whole number is a time stamp


class Views(Dataset, ABC):
    """A dataset whose tensors have a first axis of views. Each transform draws the same for all views of a sample."""

    def __init__(self, *arguments: Any, relative: bool = False, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if relative and "pose" not in self.fields:
            raise PrepError("relative=True makes poses relative to the first view. Add `pose` to the fields.")
        self.relative = relative

    def meanings(self) -> dict[str, str]:
        pose = "relative to the first view" if self.relative else "from the camera to the world"
        return super().meanings() | ({"pose": pose} if "pose" in self.fields else {})

    @abstractmethod
    def _views(self, index: SupportsIndex, random: np.random.Generator) -> list[int]:
        """The store's positions of a sample's views."""

    @property
    def is_random(self) -> bool:
        return True

    def read(
        self,
        index: SupportsIndex,
        random: np.random.Generator | None,
        size: Size | None = None,
        place: Place | None = None,
        as_bytes: bool = False,
    ) -> dict[str, Any]:
        chooser = random or np.random.default_rng(0)
        positions, seed = self._views(index, chooser), int(chooser.integers(1 << 62))
        # A generator for each transform, since how much a crop draws may depend on the view.
        generators = None if random is None else lambda number: np.random.default_rng([seed, number])
        frames = [self._frame(position, generators, size) for position in positions]
        if self.relative:
            poses = targets.relative([frame.arrays["pose"] for frame in frames])
            frames = [frame.but({"pose": pose}) for frame, pose in zip(frames, poses, strict=True)]
        rows = Rows(len(frames), place or (lambda _, shape, dtype: np.empty(shape, dtype)))
        views = enumerate(zip(positions, frames, strict=True))
        return rows.collated([self._sample(*view, partial(rows.place, row), as_bytes) for row, view in views])


def _sequences(store: Store) -> Iterator[list[tuple[float, int]]]:
    """Times and positions, in order, for each camera of each scene and split. An id's last number can be its time."""
    folders = defaultdict[tuple[str, str, str], list[tuple[float, int]]](list)
    for position in range(len(store)):
        labels = store.labels(position)
        if not np.isnan(time := labels.get("time", _number(labels["id"]))):
            folders[labels.get("scene", ""), labels["split"], labels["id"].rpartition("/")[0]].append((time, position))
    for frames in folders.values():
        cameras = defaultdict[str, list[tuple[float, int]]](list)
        several = len({time for time, _ in frames}) < len(frames)
        for time, position in sorted(frames):
            cameras[_LAST_NUMBER.sub("", store.labels(position)["id"]) if several else ""].append((time, position))
        yield from cameras.values()


def _number(id: str) -> float:
    return float(found[0]) if (found := _LAST_NUMBER.search(id)) else np.nan


def _runs(store: Store, usable: Array, max_gap: float | None) -> Iterator[Array]:
    """The usable positions, in runs that have no gap in time."""
    is_usable, absent = np.isin(np.arange(len(store)), usable), defaultdict[str, list[float]](list)
    for id in store.absent():
        absent[id.rpartition("/")[0]].append(_number(id))
    for frames in (frames for frames in _sequences(store) if len(frames) > 1):
        times, positions = map(np.array, zip(*frames, strict=True))
        steps = np.diff(times[kept := np.flatnonzero(is_usable[positions])])
        if max_gap or not ((times % 1).any() or times[-1] > _MOST_FRAMES):
            gaps = steps > (max_gap or 1)
        else:
            ids = [store.labels(position)["id"] for position in positions]
            passed = np.sort(absent[ids[0].rpartition("/")[0]]).searchsorted([_number(ids[n]) for n in kept])
            gaps = (steps > _LONGEST_STEP * median_low(np.diff(times).tolist())) | (np.diff(kept) > 1)
            gaps |= np.diff(passed) != 0
        yield from np.split(positions[kept], np.flatnonzero(gaps | (steps <= 0)) + 1)


class Clips(Views):
    """A dataset of video clips, whose tensors have a first axis of `frames` views. It takes `Dataset`'s options too.

    There is a clip for each frame at which one can start. `stride` is the step from one view to the next, or the least
    and the most, between which each clip draws its own. A clip stays within one scene, split and camera. It spans no
    missing frame, but for single ones that a camera has dropped. With `max_gap`, it spans any step in time up to that
    instead. With `relative=True`, poses are in the frame of the first view's camera.
    """

    def __init__(
        self,
        store: Store | Location,
        split: str | None = "train",
        fields: Sequence[str] = ("rgb", "depth"),
        *,
        frames: int = 8,
        stride: int | Sequence[int] = 1,
        max_gap: float | None = None,
        **options: Any,
    ) -> None:
        strides = tuple(stride) if isinstance(stride, Sequence) else (stride, stride)
        if len(strides) != 2 or not all(isinstance(n, int) and n > 0 for n in strides) or strides[0] > strides[1]:
            raise PrepError(f"`stride` is a whole number above 0, or the least and the most, not {stride!r}.")
        if not isinstance(frames, int) or frames < 2 or (max_gap is not None and not max_gap > 0):
            raise PrepError(f"`frames` is 2 or more, and `max_gap` above 0, not {frames!r} and {max_gap!r}.")
        super().__init__(store, split, fields, **options)
        self.frames, self.stride, self.max_gap = frames, strides, max_gap
        runs, span = list(_runs(self.store, self.positions, max_gap)), (frames - 1) * strides[0]
        if (longest := max(map(len, runs), default=1)) <= span:
            raise PrepError(
                f"A clip spans {span + 1} frames, and the longest run without a gap in time in {self.store.location} "
                f"has {longest}. Lower `frames` or `stride`, or raise `max_gap`."
            )
        self._order = np.concatenate(runs)
        self._ahead = np.concatenate([np.arange(len(run))[::-1] for run in runs])  # frames to the end of each one's run
        self._starts = np.flatnonzero(self._ahead >= span)
        self.positions = self._order[self._starts]

    def settings(self) -> object:
        return self.frames, self.stride, self.max_gap

    def _views(self, index: SupportsIndex, random: np.random.Generator) -> list[int]:
        start = int(self._starts[index])
        most = min(self.stride[1], int(self._ahead[start]) // (self.frames - 1))
        return list(self._order[start :: random.integers(self.stride[0], most + 1)][: self.frames].tolist())


class Pairs(Views):
    """A dataset of overlapping views, whose tensors have a first axis of two. It takes `Dataset`'s options too.

    There is a pair for each sample that has a partner. That is drawn from the views of the same scene and split whose
    overlap is between the two shares in `overlap`. Run `prep overlaps` on the store first. With `relative=True`, poses
    are in the frame of the first view's camera.
    """

    def __init__(
        self,
        store: Store | Location,
        split: str | None = "train",
        fields: Sequence[str] = ("rgb", "depth"),
        *,
        overlap: Sequence[float] = (0.3, 0.9),
        **options: Any,
    ) -> None:
        from prep.passes import overlaps  # which loads the runner of passes, and Arrow with it

        if np.shape(overlap) != (2,) or not 0 <= overlap[0] <= overlap[1] <= 1:
            raise PrepError(f"`overlap` is a least and a most share, from 0 to 1, not {overlap!r}.")
        super().__init__(store, split, fields, **options)
        firsts, partners, shares = overlaps.of(self.store)
        usable = np.isin(firsts, self.positions) & np.isin(partners, self.positions)
        if not (chosen := usable & (shares >= overlap[0]) & (shares <= overlap[1])).any():
            found = f"{shares[usable].min():.2f} to {shares[usable].max():.2f}" if usable.any() else "none"
            raise PrepError(
                f"No two of these samples of {units.path(self.store.location)} overlap by {overlap[0]} to "
                f"{overlap[1]}. Their overlaps are {found}."
            )
        self.overlap, self._partners = tuple(overlap), partners[chosen]
        self.positions, starts, counts = np.unique(firsts[chosen], return_index=True, return_counts=True)
        self._spans = np.stack([starts, starts + counts], axis=1)

    def settings(self) -> object:
        return self.overlap

    def _views(self, index: SupportsIndex, random: np.random.Generator) -> list[int]:
        start, stop = self._spans[index].tolist()
        pair = int(random.integers(int(start), int(stop)))
        return [int(self.positions[index]), int(self._partners[pair])]
