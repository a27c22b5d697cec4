"""The depth metrics of the Vision UFormer supplement, for one image, and their mean over images."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np
import numpy.typing as npt

from prep.errors import PrepError
from prep.fields import Array

THRESHOLDS = (1.25, 1.25**2, 1.25**3)


@dataclass(frozen=True)
class Errors:
    """Depth errors. `delta_over` is the percentage of pixels whose ratio is over each threshold: lower is better."""

    rms: float
    rel: float
    log10: float
    delta_over: tuple[float, ...]

    @property
    def delta_within(self) -> tuple[float, ...]:
        """The usual accuracy, in percent: higher is better."""
        return tuple(100 - share for share in self.delta_over)

    @classmethod
    def of_sums(cls, sums: Array) -> "Errors":
        squared, relative, log10, *over = (sums[1:] / sums[0]).tolist()
        return cls(squared**0.5, relative, log10, tuple(100 * share for share in over))

    @classmethod
    def mean(cls, images: Sequence["Errors"]) -> "Errors":
        rms, rel, log10, over = (np.mean(column, axis=0) for column in zip(*map(astuple, images), strict=True))
        return cls(float(rms), float(rel), float(log10), tuple(over.tolist()))

    def to_json(self) -> dict[str, float | list[float]]:
        shares = {"delta_over": list(self.delta_over), "delta_within": list(self.delta_within)}
        return {"rms": self.rms, "rel": self.rel, "log10": self.log10, **shares}


def sums(prediction: Array, truth: Array, edges: Sequence[float] = ()) -> Array:
    """A row for each range of true distance between `edges`: its count of pixels, then each metric's sum."""
    prediction, truth = (np.asarray(values, np.float64) for values in (prediction, truth))
    gap, ratio = np.abs(prediction - truth), np.maximum(prediction, truth) / np.minimum(prediction, truth)
    ranges = np.searchsorted(edges, truth, side="right")
    terms = (None, gap * gap, gap / truth, np.log10(ratio), *(ratio > threshold for threshold in THRESHOLDS))
    return np.stack([np.bincount(ranges, term, len(edges) + 1) for term in terms], axis=1)


def depth_errors(prediction: npt.ArrayLike, truth: npt.ArrayLike, valid: npt.ArrayLike | None = None) -> Errors:
    """The errors of one image, from arrays or CPU tensors in metres. By default, every true value above 0 is valid."""
    prediction, truth = np.asarray(prediction), np.asarray(truth)
    valid = truth > 0 if valid is None else np.asarray(valid, bool)
    if not prediction.shape == truth.shape == valid.shape:
        raise PrepError(f"Prediction {prediction.shape}, truth {truth.shape} and mask {valid.shape} differ in shape.")
    if sum(length > 1 for length in truth.shape) > 2:
        raise PrepError(f"{truth.shape} is not one image. Score each, and average them with Errors.mean.")
    prediction, truth = prediction[valid], truth[valid]
    if not truth.size or not all((np.isfinite(values) & (values > 0)).all() for values in (prediction, truth)):
        raise PrepError("Depth metrics need a valid pixel, and finite depths above 0 at every valid pixel.")
    return Errors.of_sums(sums(prediction, truth)[0])


def whdr(prediction: npt.ArrayLike, pairs: npt.ArrayLike) -> float:
    """The share of one image's pairs, from 0 to 1, whose order the map gets wrong. A tie is wrong.

    Rows whose relation is 0 are a batch's padding, and do not count.
    """
    values, pairs = np.asarray(prediction), np.asarray(pairs)
    if values.ndim != 2 or pairs.shape[1:] != (5,) or not pairs[:, 4].any():
        raise PrepError(f"WHDR takes one map and at least one of its pairs, not {values.shape} and {pairs.shape}.")
    ya, xa, yb, xb, sign = pairs[pairs[:, 4] != 0].T
    if max(*ya, *yb) >= values.shape[0] or max(*xa, *xb) >= values.shape[1]:
        raise PrepError(f"A pair lies outside the prediction {values.shape}. Resize it to the photo's size.")
    a, b = values[ya, xa], values[yb, xb]
    if np.isnan([a, b]).any():
        raise PrepError("The prediction is NaN at a point of a pair, so it gives no order. Predict a depth for each.")
    return float(np.mean(~np.where(sign > 0, a > b, a < b)))
