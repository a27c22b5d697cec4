"""Calling a pass on a worker: setting it up once, feeding it batches, and checking what it gives."""

import copy
import gc
import itertools
import os
import pickle
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from prep.cluster import gpus
from prep.errors import BadSample, Damaged, PrepError
from prep.fields import Array, Field, Sample, Size
from prep.passes import checks
from prep.passes.derive.contract import Pass
from prep.schema.layout import Layout
from prep.schema.records import Derivation
from prep.store.fence import Fenced
from prep.store.folder import fingerprint
from prep.store.metadata import RECORDS
from prep.usercode import Failures

PICKLE = f"{RECORDS}/pass.pickle"
type Reader = Callable[[], tuple[dict[str, Any], Size | None]]
"""Gives what a pass gets of one sample, and the size of that sample's pixel grid."""
_MOST_PIXELS = 32e6
_lock = threading.Lock()
_ready: dict[str, Pass] = {}
"""The pass that this process has set up, by the mark of its run."""


def release() -> None:
    """Drop the pass and give its GPU's memory back, on a worker that outlives the run."""
    _ready.clear()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


def _typed(value: Any, field: Field) -> Array:
    """A result in its field's type, unless that would change more than its precision."""
    if hasattr(value, "detach"):  # a tensor, perhaps on a GPU, or in bfloat16, which NumPy lacks
        value = (value.float() if value.is_floating_point() and value.itemsize < 4 else value).numpy(force=True)
    if np.ma.is_masked(value):
        value = value.astype(float).filled(np.nan)
    if (array := np.asarray(value)).dtype.kind not in "biuf":
        raise Damaged(f"`{field.name}` is no array of numbers", type(value).__name__)
    with np.errstate(all="ignore"):
        typed = array.astype(field.dtype, copy=False)
    return typed if typed.dtype.kind == "f" or np.array_equal(typed, array) else array


@dataclass(frozen=True)
class Applier:
    """`source` is the pass, or the digest of its pickle in `folder`, since weights are too large for a scheduler."""

    source: Pass | str
    folder: Fenced
    derivation: Derivation
    layout: Layout
    failures: Failures
    gpu: bool

    def _set_up(self) -> Pass:
        if self.folder.mark not in _ready:
            release()
            data = self.folder.read(PICKLE) if isinstance(self.source, str) else None
            if data is not None and fingerprint(data).digest != self.source:
                raise OSError(f"{self.folder.location}/{PICKLE} changed on its way to a worker")
            with self.failures("in its setup"):
                ready: Any = pickle.loads(data) if data else copy.copy(self.source)
                # As a subclass, a frozen dataclass takes new attributes, while its options stay frozen.
                object.__setattr__(ready, "__class__", type("Ready", (type(ready),), {"__module__": __name__}))
                ready.setup(gpus.device if self.gpu else "cpu")
            _ready[self.folder.mark] = ready
        return _ready[self.folder.mark]

    def __call__(self, readers: Sequence[Reader], pixels: int) -> Iterator[tuple[Sample, dict[str, Any]]]:
        """Each sample's arrays and scores. Threads read the next batch meanwhile, so that a GPU does not wait."""
        with _lock:
            ready = self._set_up()
        step, pending = max(1, min(ready.batch_size, int(_MOST_PIXELS / pixels))), deque[tuple[str, Any, Size | None]]()
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8) if self.gpu else 1) as threads:
            batches = (list(map(threads.submit, readers[at : at + step])) for at in range(0, len(readers), step))
            # pairwise asks for the next batch, and so starts reading it, before it gives this one.
            for batch, following in itertools.pairwise(itertools.chain(batches, [[]])):
                samples, sizes = zip(*(future.result() for future in batch), strict=True)
                ids = [sample["id"] for sample in samples]
                pending += zip(ids, self._applied(ready, list(samples), ids), sizes, strict=True)
                while pending and not (following and len(pending) <= step and isinstance(pending[0][1], Future)):
                    yield self._checked(*pending.popleft())
                self.folder.check()

    def _applied(self, ready: Pass, samples: list[dict[str, Any]], ids: list[str]) -> list[Any]:
        with _lock, self.failures(f"on {ids[0]}" + " or the rest of its batch" * (len(ids) > 1)):
            results: Any = ready.apply(samples)
            if isinstance(results, Mapping):  # one batch for each name
                results = [dict(zip(results, each, strict=True)) for each in zip(*results.values(), strict=True)]
            if isinstance(results, Iterator):  # copied, as a generator may fill one buffer again and again
                results = [each if isinstance(each, Future) else copy.deepcopy(each) for each in results]
        if not hasattr(results, "__len__") or len(results) != len(ids):
            raise PrepError(f"{self.failures.who} must return a list with one result for each of its samples.")
        return list(results)

    def _checked(self, id: str, result: Any, size: Size | None) -> tuple[Sample, dict[str, Any]]:
        """A result's arrays and scores. A wrong one stops the run, since the pass is at fault and not the sample."""
        with self.failures(f"on {id}"):
            result = result.result() if isinstance(result, Future) else result
        writes, scores = {field.name: field for field in self.derivation.writes}, self.derivation.scores
        given = result if isinstance(result, Mapping) else {self.derivation.key: result}
        given = {name: value for name, value in given.items() if value is not None}
        try:
            if unknown := sorted(given.keys() - {*writes, *scores}):
                raise Damaged(f"`{unknown[0]}` is not among its `writes`")
            arrays, found = checks.checked({n: _typed(given[n], writes[n]) for n in writes if n in given}, self.layout)
            if found not in (None, size):
                raise Damaged("its maps are not of the sample's size", f"{found}, not {size or 'that of one it reads'}")
            checks.check_room(arrays, self.layout)
            casts = {"bool": bool, "int": int, "float": float}
            made = {name: casts[kind](given[name]) for name, kind in scores.items() if name in given}
            return arrays, {name: score for name, score in made.items() if score == score}  # NaN is no score
        except (BadSample, TypeError, ValueError) as error:
            raise PrepError(f"{self.failures.who} gave a wrong result for {id}: {error}.") from None
