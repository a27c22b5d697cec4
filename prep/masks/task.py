"""Masking one shard on a worker, with reading and filtering in threads so that the device does not wait for them."""

import itertools
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from prep.errors import DamagedStore
from prep.fields import Array, Sample
from prep.formats import images
from prep.geometry.curves import Curve
from prep.masks import filters
from prep.masks.settings import Settings
from prep.masks.weights import Weights
from prep.schema.layout import Layout
from prep.store.fence import Fenced
from prep.store.folder import Folder, fingerprint
from prep.store.metadata import RECORDS
from prep.store.receipt import MASK_COLUMNS, Receipt, SampleWriter, tabulate
from prep.store.shards import ArrayReader

if TYPE_CHECKING:
    from prep.masks.predict import Predictor

_WEIGHT_FILES = {"tensors": f"{RECORDS}/tensors", "backbone": f"{RECORDS}/backbone"}
_MOST_PIXELS_WAITING = 100e6


class _Process:
    """What a worker keeps between tasks."""

    lock = threading.Lock()
    gpu = "cuda"
    loaded: "tuple[tuple[str, str], Predictor] | None" = None


def gpus() -> tuple[list[str], str | None]:
    """A name for each GPU that this worker can use, the same for all workers that share it, or why it has none."""
    import torch

    from prep.masks.predict import gpu_problem

    if not torch.cuda.is_available():
        return [], f"on {socket.gethostname()}, {gpu_problem()}"
    return [str(torch.cuda.get_device_properties(index).uuid) for index in range(torch.cuda.device_count())], None


def claim_gpu(index: int) -> str | None:
    """Make this the worker's GPU, or say why it cannot be."""
    import torch

    from prep.masks.predict import gpu_problem

    if problem := gpu_problem(torch.device("cuda", index)):
        return f"on {socket.gethostname()}, {problem}"
    _Process.gpu = f"cuda:{index}"
    return None


def unload() -> None:
    """Give the GPU's memory back, on a worker that outlives the run."""
    if _Process.loaded and _Process.loaded[1].device.type == "cuda":
        import torch

        _Process.loaded = None
        torch.cuda.empty_cache()


def hand_over(weights: Weights, folder: Folder) -> Weights:
    """Put the weights where workers can read them, since they may reach no model hub. Their digests are left."""
    parts = {part: data for part in _WEIGHT_FILES if (data := getattr(weights, part))}
    digests: Any = {part: folder.write(_WEIGHT_FILES[part], data).digest.encode() for part, data in parts.items()}
    return replace(weights, **digests)


def _collected(weights: Weights, folder: Folder) -> Weights:
    parts: Any = {part: folder.read(name) for part, name in _WEIGHT_FILES.items() if getattr(weights, part)}
    if any(fingerprint(data).digest.encode() != getattr(weights, part) for part, data in parts.items()):
        raise OSError(f"the weights in {folder.location} changed on their way to a worker")
    return replace(weights, **parts)


def needs_mask(row: Mapping[str, Any]) -> bool:
    return bool(row.get("depth_digest") and (row.get("rgb_digest") or row.get("rgb_file_digest")))


@dataclass(frozen=True)
class MaskShard:
    """`record` is what the manifest will say of the masks."""

    store: Folder
    folder: Fenced
    layout: Layout
    curve: Curve
    weights: Weights
    settings: Settings
    record: Mapping[str, Any]
    gpu: bool

    def _predictor(self) -> "Predictor":
        from prep.masks.predict import Predictor

        key = (self.weights.digest, _Process.gpu if self.gpu else "cpu")
        with _Process.lock:
            if not _Process.loaded or _Process.loaded[0] != key:
                _Process.loaded = None
                _Process.loaded = key, Predictor(_collected(self.weights, self.folder), key[1])
            return _Process.loaded[1]

    def __call__(self, shard: int, report: Callable[[int], None]) -> None:
        self.folder.check()
        old = Receipt.read(self.store, shard)
        rows, readers = old.table.to_pylist(), {n: ArrayReader(self.store, g) for n, g in self.layout.grids.items()}

        def read(row: Mapping[str, Any], names: tuple[str, ...]) -> Sample:
            place, held = shard * self.layout.rows + row["row"], (n for n in names if row.get(f"{n}_shape"))
            try:
                return {name: readers[name].read(place, list(map(range, row[f"{name}_shape"]))) for name in held}
            except DamagedStore as error:
                raise DamagedStore(
                    f"Cannot read {row['id']} from {self.store.location}: {error}. See `prep verify`."
                ) from None

        current = old.notes["masks"] == self.record and self._terrain_whole(old)
        wanted = [row for row in rows if needs_mask(row)]
        todo = [row for row in wanted if not (current and row.get("terrain_digest"))]
        with SampleWriter(self.folder, self.layout, shard) as writer:
            for row in wanted:
                if current and row.get("terrain_digest"):
                    writer.add(row["row"], read(row, ("terrain",)))
            masks = self._masks(todo, lambda row: read(row, ("rgb", "rgb_file", "depth", "sky")))
            for done, (row, mask) in enumerate(zip(todo, masks, strict=True), 1):
                figures = (np.count_nonzero(mask.terrain), mask.sky_agreement, mask.pose_wrong)
                row |= writer.add(row["row"], {"terrain": mask.terrain}) | dict(zip(MASK_COLUMNS, figures, strict=True))
                self.folder.check()
                report(done)
        notes = {**old.notes, "masks": self.record, "base": fingerprint(self.store.read(old.name)).digest}
        receipt = Receipt(shard, tabulate(rows), {**old.files, **writer.files}, notes)
        self.folder.write(receipt.name, receipt.to_bytes())

    def _terrain_whole(self, receipt: Receipt) -> bool:
        name = self.layout.grids["terrain"].file(receipt.shard)
        return name in receipt.files and self.store.matches(name, receipt.files[name])

    def _masks(self, rows: list[dict[str, Any]], read: Callable[[dict[str, Any]], Sample]) -> Iterator[filters.Mask]:
        if not rows:
            return
        from dask.system import CPU_COUNT

        predictor = self._predictor()

        def load(row: dict[str, Any]) -> tuple[Sample, Array]:
            sample = read(row)
            if "rgb_file" in sample:
                sample["rgb"] = images.rgb(sample.pop("rgb_file").tobytes())
            return sample, predictor.prepare(sample["rgb"])

        def filtered(sample: Sample, probabilities: Array) -> filters.Mask:
            metres = self.curve.decode(sample["depth"])
            return filters.terrain(
                probabilities, predictor.classes, self.settings, sample["rgb"], metres, sample.get("sky")
            )

        largest = max(row["depth_pixels"] for row in rows)
        # Several steps even in a small shard, or there would be nothing to overlap.
        step = max(1, min(predictor.batch, -(-len(rows) // 4), int(_MOST_PIXELS_WAITING / 3 / largest)))
        with ThreadPoolExecutor(min(CPU_COUNT, 8) if self.gpu else 1) as threads:
            loading = ([threads.submit(load, row) for row in rows[at : at + step]] for at in range(0, len(rows), step))
            filtering: deque[Future[filters.Mask]] = deque()
            # pairwise asks for the next batch, and so starts reading it, before this one goes to the network.
            for batch, _ in itertools.pairwise(itertools.chain(loading, [[]])):
                samples, photos = zip(*(future.result() for future in batch), strict=True)
                with _Process.lock:
                    predicted = predictor.predict(photos)
                filtering += (threads.submit(filtered, *both) for both in zip(samples, predicted, strict=True))
                while len(filtering) > step:
                    yield filtering.popleft().result()
            yield from (future.result() for future in filtering)
