"""Scores one image's prediction against the store."""

from dataclasses import dataclass

import numpy as np

from prep.errors import PrepError
from prep.evaluation import ground_truth, metrics, predictions
from prep.evaluation.protocol import FLOOR, Protocol
from prep.fields import Array, Size
from prep.geometry import resample
from prep.locations import Location
from prep.store.reader import Store

EDGES = (1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1e3, 3e3, 1e4, 3e4, 1e5)


@dataclass(frozen=True)
class Score:
    """One image's score. `sums` has a row for each range between `EDGES`. `raised` counts values below `FLOOR`."""

    size: Size
    given: Size
    sums: Array | None = None
    whdr: float | None = None
    raised: int = 0


@dataclass(frozen=True)
class Scorer:
    store: Store
    folder: Location
    protocol: Protocol
    mask: str | None

    @property
    def converts(self) -> bool:
        """Whether one of predictions and store is z-depth, and the other ray distance."""
        return bool(self.store.depth and self.protocol.ray != (self.store.depth.kind == "ray"))

    def __call__(self, id: str) -> Score:
        size, values = self.store.size(id), predictions.load(self.folder, id)
        given, source = resample.size_of(values), str(predictions.path(self.folder, id))
        values = values.astype(np.float32 if values.itemsize <= 4 else np.float64, copy=False)
        if given != size:
            values = resample.bilinear(values, size)
        fields = ["depth", "sky", "pairs", *filter(None, [self.mask]), *["intrinsics", "distortion"] * self.converts]
        window = self.protocol.window(size, self.store.attributes.recipe.name)
        sample, whdr = self.store.read(id, fields, window), None
        if "pairs" in sample:
            _check_finite(values[tuple(sample["pairs"][:, :4].reshape(-1, 2).T)], source)
            whdr = metrics.whdr(values, sample["pairs"])
        if "depth" not in sample or not (valid := self._valid(sample)).any():
            return Score(size, given, whdr=whdr)

        assert self.store.depth
        true = self.store.depth.curve.decode(sample["depth"][valid]).astype(np.float64)
        predicted = values[window][valid].astype(np.float64)
        _check_finite(predicted, source)
        stretch: Array | float = 1.0
        if self.converts:
            rows, columns = (index + part.start for index, part in zip(valid.nonzero(), window, strict=True))
            length = ground_truth.ray_length(sample, self.store.camera_model, rows, columns)
            stretch = 1 / length if self.protocol.ray else length
        # A shift belongs to the kind of depth that was predicted, so the fit is made there.
        predicted = self.protocol.aligned(predicted, true / stretch, source) * stretch
        raised = int(np.count_nonzero(predicted < FLOOR))
        sums = metrics.sums(predicted.clip(FLOOR, self.protocol.max_depth), true, EDGES)
        return Score(size, given, sums, whdr, raised)

    def _valid(self, sample: dict[str, Array]) -> Array:
        assert self.store.depth
        curve = self.store.depth.curve
        # Compared as stored: decoding could round a value that was clipped, or lies on the cap, to just inside.
        low, high = curve.encode([0.0, self.protocol.max_depth or curve.far])
        valid: Array = (sample["depth"] > low) & (sample["depth"] < high)
        if "sky" in sample:
            valid &= ~sample["sky"]
        if self.mask:
            valid &= sample[self.mask]
        return valid


def _check_finite(values: Array, source: str) -> None:
    if bad := np.count_nonzero(~np.isfinite(values)):
        raise PrepError(f"{source} is NaN or infinite at {bad:,} pixel(s) that are scored. Predict a depth for each.")
