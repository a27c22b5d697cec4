"""The unit of work of a derived field: one shard, in which each sample's values are carried over or computed."""

import copy
import gc
import itertools
import os
import pickle
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from prep import kinds, usercode
from prep.cluster import gpus
from prep.cluster.progress import Report
from prep.errors import BadSample, Damaged, DamagedStore, PrepError
from prep.fields import Array, Field, Size, decoded_name
from prep.geometry.curves import Curve
from prep.passes import checks
from prep.passes.derive.contract import Pass
from prep.schema.layout import Layout
from prep.schema.records import METRES, Derivation
from prep.schema.store import ReceiptNotes
from prep.store import tables
from prep.store.fence import Fenced
from prep.store.folder import Folder, fingerprint
from prep.store.receipt import Receipt, SampleWriter
from prep.store.shards import ArrayReader

_MOST_PIXELS, _READERS = 32e6, min(os.cpu_count() or 1, 8)
_lock = threading.Lock()
_ready: dict[str, Pass] = {}
"""The pass that this process has set up, by the mark of its run."""


def release() -> None:
    """Drop the pass and give its GPU's memory back, on a worker that outlives the run."""
    _ready.clear()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


def load(folder: Folder, name: str, digest: str) -> Pass:
    """The pass that the client has left in the staging folder, since one with weights is too large for a scheduler."""
    if fingerprint(data := folder.read(name)).digest != digest:
        raise OSError(f"{folder.location}/{name} changed on its way to a worker")
    found: Pass = pickle.loads(data)
    return found


class DeriveJob(NamedTuple):
    """A shard's samples, and in `old` their columns and rows in the finished store, null where those are stale."""

    shard: int
    samples: pa.Table
    old: pa.Table


def _typed(value: Any, field: Field) -> Array:
    """A result in its field's type, unless that would change more than its precision."""
    if hasattr(value, "detach"):  # a tensor, perhaps on a GPU or in bfloat16, which NumPy lacks
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() and value.itemsize < 4 else value
        value = value.numpy()
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise Damaged(f"`{field.name}` is no array of numbers", type(value).__name__)
    with np.errstate(all="ignore"):
        typed = array.astype(field.dtype, copy=False)
    return typed if typed.dtype.kind == "f" or np.array_equal(typed, array) else array


@dataclass(frozen=True)
class DeriveShard:
    """Without a pass to `load`, it only carries values over from the finished `store`, whose layout is `old_layout`."""

    store: Folder
    old_layout: Layout
    folder: Fenced
    layout: Layout
    derivation: Derivation
    curve: Curve
    load: Callable[[], Pass] | None
    gpu: bool

    def __call__(self, job: DeriveJob, report: Report) -> None:
        self.folder.check()
        readers = {name: ArrayReader(self.store, grid) for name, grid in self.old_layout.grids.items()}
        rows, waiting = list[dict[str, Any]](), list[dict[str, Any]]()
        with SampleWriter(self.folder, self.layout, job.shard) as writer:
            for row, old in zip(job.samples.to_pylist(), job.old.to_pylist(), strict=True):
                shapes = {f.name: shape for f in self.derivation.writes if (shape := old.get(f"{f.name}_shape"))}
                with suppress(DamagedStore):
                    if old["row"] is not None:
                        arrays = {name: readers[name].whole(old["row"], shape) for name, shape in shapes.items()}
                        rows.append(old | {"row": row["row"]} | writer.add(row["row"], arrays))
                        continue
                waiting += [row] if self.load and not row["excluded"] else []
            results = self._results(waiting, lambda row: self._read(readers, job.shard, row))
            for done, (row, (result, size)) in enumerate(zip(waiting, results, strict=True), 1):
                arrays, scores = self._checked(row["id"], result, size)
                rows.append(
                    {name: row[name] for name in ("id", "row", "inputs")} | scores | writer.add(row["row"], arrays)
                )
                report(done)
        notes = ReceiptNotes(writer.files, derivation=self.derivation)
        table = tables.tabulate(rows, self.derivation.scores, "inputs")
        Receipt(self.folder, job.shard, self.derivation.key, table, notes).write(self.folder)

    def _read(
        self, readers: Mapping[str, ArrayReader], shard: int, row: dict[str, Any]
    ) -> tuple[dict[str, Any], Size | None]:
        """What the pass gets of a sample, and the size of its pixel grid."""
        sample, size, wanted = {}, None, self.derivation.reads + self.derivation.optional
        for name, grid in self.old_layout.grids.items():
            if decoded_name(name) in self.derivation.inputs and (shape := row.get(f"{name}_shape")):
                try:
                    values = readers[name].whole(shard * grid.rows + row["row"], shape)
                except DamagedStore as error:
                    raise DamagedStore(
                        f"Cannot read {row['id']} from {self.store.location}: {error}. See `prep verify`."
                    ) from None
                kind = kinds.of(grid.field)
                sample[kind.decoded_field.name], size = kind.decode(values), kind.size(values) or size
        if METRES in wanted and "depth" in sample:
            sample[METRES] = self.curve.decode(sample["depth"])
        return {"id": row["id"]} | {name: sample[name] for name in wanted if name in sample}, size

    def _pass(self) -> Pass:
        if self.folder.mark not in _ready:
            assert self.load
            release()
            with usercode.failures(f"The pass {self.derivation.name}", "in its setup"):
                ready = copy.copy(self.load())
                # As a subclass, a frozen dataclass takes new attributes, while its options stay frozen.
                object.__setattr__(
                    ready, "__class__", type(type(ready).__name__, (type(ready),), {"__module__": __name__})
                )
                ready.setup(gpus.device if self.gpu else "cpu")
            _ready[self.folder.mark] = ready
        return _ready[self.folder.mark]

    def _results(
        self, rows: list[dict[str, Any]], read: Callable[[dict[str, Any]], tuple[dict[str, Any], Size | None]]
    ) -> Iterator[tuple[Any, Size | None]]:
        """The pass's result for each row. Threads read the next batch meanwhile, so that a GPU does not wait."""
        if not rows:
            return
        with _lock:
            ready, who = self._pass(), f"The pass {self.derivation.name}"
        pixels = max(
            (np.prod(shape[:2]) for row in rows for n, shape in row.items() if n.endswith("_shape") and shape),
            default=1,
        )
        step = max(1, min(ready.batch_size, int(_MOST_PIXELS / pixels)))
        pending = deque[tuple[str, Any, Size | None]]()
        with ThreadPoolExecutor(_READERS if self.gpu else 1) as threads:
            reading = ([threads.submit(read, row) for row in rows[at : at + step]] for at in range(0, len(rows), step))
            # pairwise asks for the next batch, and so starts reading it, before it gives this one.
            for batch, following in itertools.pairwise(itertools.chain(reading, [[]])):
                samples, sizes = zip(*(future.result() for future in batch), strict=True)
                ids = [sample["id"] for sample in samples]
                with _lock, usercode.failures(who, f"on {ids[0]}" + " or the rest of its batch" * (len(ids) > 1), True):
                    results = ready.apply(list(samples))
                    if isinstance(results, Mapping):  # one batch for each name
                        results = [
                            dict(zip(results, each, strict=True)) for each in zip(*results.values(), strict=True)
                        ]
                    if isinstance(results, Iterator):  # copied, as a generator may fill one buffer again and again
                        results = [each if isinstance(each, Future) else copy.deepcopy(each) for each in results]
                if not hasattr(results, "__len__") or len(results := list(results)) != len(ids):
                    raise PrepError(f"{who} must return a list with one result for each of its {len(ids)} samples.")
                pending += zip(ids, results, sizes, strict=True)
                while pending and not (following and len(pending) <= step and isinstance(pending[0][1], Future)):
                    id, result, size = pending.popleft()
                    with usercode.failures(who, f"on {id}", True):
                        result = result.result() if isinstance(result, Future) else result
                    yield result, size
                self.folder.check()

    def _checked(self, id: str, result: Any, size: Size | None) -> tuple[dict[str, Array], dict[str, Any]]:
        """A result's arrays and scores. A wrong one stops the run, since the pass is at fault and not the sample."""
        derivation, writes = self.derivation, {field.name: field for field in self.derivation.writes}
        given = result if isinstance(result, Mapping) else {derivation.key: result}
        given = {name: value for name, value in given.items() if value is not None}
        try:
            if unknown := sorted(given.keys() - {*writes, *derivation.scores}):
                raise Damaged(f"`{unknown[0]}` is not among its `writes`")
            arrays, found = checks.checked({n: _typed(given[n], writes[n]) for n in writes if n in given}, self.layout)
            if found not in (None, size):
                raise Damaged(
                    "its maps are not of the sample's size", f"{found}, not {size or 'that of a map that it reads'}"
                )
            checks.check_room(arrays, self.layout)
            casts = {"bool": bool, "int": int, "float": float}
            return arrays, {name: casts[kind](given[name]) for name, kind in derivation.scores.items() if name in given}
        except (BadSample, TypeError, ValueError) as error:
            raise PrepError(f"The pass {derivation.name} gave a wrong result for {id}: {error}.") from None
