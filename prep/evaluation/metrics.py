"""The usual metrics of depth, for one image, and their mean over images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
import numpy.typing as npt

from prep.errors import PrepError
from prep.fields import Array

THRESHOLDS = (1.25, 1.25**2, 1.25**3)
_SUMS = 7 + len(THRESHOLDS)
_FEW = 16  # a range with less than one pixel in so many is copied out, which is quicker than masking
_BLOCK = 1 << 18  # pixels at a time, so that their terms stay in the cache


class Metric(NamedTuple):
    """A column of a table: its heading, its decimals, and which way is better."""

    heading: str
    decimals: int = 3
    higher_is_better: bool = False


METRICS = {
    "rms": Metric("RMS"),
    "rel": Metric("REL"),
    "log10": Metric("Log10"),
    "sq_rel": Metric("SqRel"),
    "rms_log": Metric("RMS log"),
    "silog": Metric("SILog", 2),
    "delta1": Metric("d1 %", 2, True),
    "delta2": Metric("d2 %", 2, True),
    "delta3": Metric("d3 %", 2, True),
    "boundary_f1": Metric("Boundary F1", 3, True),
    "whdr": Metric("WHDR", 4),
}


@dataclass(frozen=True)
class Errors:
    """The usual errors of depth, for one image or as a mean over images.

    `rel` is the mean absolute relative error. `delta_over` has the percentages of pixels whose ratio to the truth,
    taken either way, is over 1.25, 1.25² and 1.25³. Lower is better for all.
    """

    rms: float
    rel: float
    log10: float
    delta_over: tuple[float, ...]
    sq_rel: float
    rms_log: float
    silog: float

    @property
    def delta_within(self) -> tuple[float, ...]:
        """The usual accuracy, in percent: higher is better."""
        return tuple(100 - share for share in self.delta_over)

    @classmethod
    def of_sums(cls, sums: Array) -> "Errors":
        square, relative, sq_rel, log_gap, log, log_square, *over = (sums[1:] / sums[0]).tolist()
        spread = max(log_square - log * log, 0) ** 0.5
        shares = tuple(100 * share for share in over)
        return cls(square**0.5, relative, log_gap / math.log(10), shares, sq_rel, log_square**0.5, 100 * spread)

    @classmethod
    def mean(cls, images: Sequence["Errors"]) -> "Errors":
        """Average the errors of several images, each with the same weight."""
        columns = zip(*(vars(image).values() for image in images), strict=True)
        rms, rel, log10, over, *others = (np.mean(column, axis=0).tolist() for column in columns)
        return cls(rms, rel, log10, tuple(over), *others)

    def by_name(self) -> dict[str, float]:
        """The values by their names in tables, with `delta_within` as `delta1`, `delta2` and `delta3`."""
        plain = {name: value for name, value in vars(self).items() if name in METRICS}
        return plain | {f"delta{power}": share for power, share in enumerate(self.delta_within, 1)}

    def to_json(self) -> dict[str, float | list[float]]:
        """The values, with `delta_within`, as plain numbers and lists."""
        return vars(self) | {"delta_over": list(self.delta_over), "delta_within": list(self.delta_within)}


def _masks(truth: Array, edges: Sequence[float]) -> dict[int, Array | None]:
    """For each range of distance that the values span, which are in it. None stands for all."""
    first, last = np.searchsorted(edges, (truth.min(), truth.max()), "right").tolist()
    if first == last:
        return {first: None}
    nearer = [truth < edge for edge in edges[first:last]]
    return dict(enumerate([nearer[0], *map(np.logical_xor, nearer, nearer[1:]), ~nearer[-1]], first))


def _add(rows: Array, prediction: Array, truth: Array, edges: Sequence[float], strict: bool) -> None:
    """Each term is added up while it is in the cache, and the next takes its place."""
    masks = _masks(truth, edges)
    for band, mask in list(masks.items()):
        if mask is not None and np.count_nonzero(mask) < len(truth) // _FEW:
            rows[band] += sums(prediction[mask], truth[mask], (), strict)[0]
            del masks[band]

    def norms(term: Array, kind: int = cv2.NORM_L1, where: Array | None = None) -> Array:
        """OpenCV adds float32 values up in float64, and a mask costs it nothing."""
        chosen: list[Any] = [
            where if mask is None else mask if where is None else mask & where for mask in masks.values()
        ]
        return np.fromiter((cv2.norm(term, kind, mask=mask) for mask in chosen), float)

    def counts(which: Array) -> list[int]:
        return [int(np.count_nonzero(which if mask is None else which & mask)) for mask in masks.values()]

    gap = prediction - truth
    square, rel = norms(gap, cv2.NORM_L2SQR), norms(term := gap / truth)
    sq_rel = norms(np.multiply(gap, term, out=gap))
    ratio = np.divide(prediction, truth, out=term)
    log = cv2.log(ratio, gap)
    log_gap, log_above = norms(log), norms(log, where=log > 0)
    log_square = norms(log.astype(float), cv2.NORM_L2SQR)  # SILog is a difference, which float32 squares would swamp
    np.divide(truth, prediction, out=gap)
    np.maximum(ratio, gap, out=ratio)
    over = [counts(ratio >= bound if strict else ratio > bound) for bound in THRESHOLDS]
    pixels = [len(truth) if mask is None else np.count_nonzero(mask) for mask in masks.values()]
    rows[list(masks)] += np.transpose(
        [pixels, square, rel, sq_rel, log_gap, 2 * log_above - log_gap, log_square, *over]
    )


def sums(prediction: Array, truth: Array, edges: Sequence[float] = (), strict: bool = False) -> Array:
    """A row for each range of true distance between `edges`: its count of pixels, then what `Errors.of_sums` takes.

    The two are flat arrays of one type. If `strict`, a ratio that equals a threshold is over it.
    """
    rows = np.zeros((len(edges) + 1, _SUMS))
    for start in range(0, len(truth), _BLOCK):
        _add(rows, prediction[start : start + _BLOCK], truth[start : start + _BLOCK], edges, strict)
    return rows


def depth_errors(prediction: npt.ArrayLike, truth: npt.ArrayLike, valid: npt.ArrayLike | None = None) -> Errors:
    """The errors of one image, from arrays or CPU tensors in metres. By default, every true value above 0 is valid."""
    prediction, truth = np.asarray(prediction), np.asarray(truth)
    valid = truth > 0 if valid is None else np.asarray(valid, bool)
    if not prediction.shape == truth.shape == valid.shape:
        raise PrepError(f"Prediction {prediction.shape}, truth {truth.shape} and mask {valid.shape} differ in shape.")
    if sum(length > 1 for length in truth.shape) > 2:
        raise PrepError(f"{truth.shape} is not one image. Score each, and average them with Errors.mean.")
    prediction, truth = prediction[valid].astype(float), truth[valid].astype(float)
    if not truth.size or not all((np.isfinite(values) & (values > 0)).all() for values in (prediction, truth)):
        raise PrepError("Depth metrics need a valid pixel, and finite depths above 0 at every valid pixel.")
    return Errors.of_sums(sums(prediction, truth)[0])


def whdr(prediction: npt.ArrayLike, pairs: npt.ArrayLike) -> float:
    """The share of one image's point pairs, from 0 to 1, whose order in depth the map gets wrong. A tie is wrong.

    A row of `pairs` is y and x of A, y and x of B, and a relation that is positive if A is farther. Rows whose relation
    is 0 are a batch's padding, and do not count.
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
