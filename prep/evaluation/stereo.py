"""Scores of estimated fundamental matrices: the table of Poursaeed's slides, with a distance in pixels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from prep.errors import PrepError
from prep.evaluation.ground_truth import no_samples_error
from prep.evaluation.predictions import PredictionFiles
from prep.fields import Array
from prep.geometry import epipolar
from prep.locations import Location
from prep.store.reader import Store

INLIER_PIXELS = 1.0  # pixels from the calibrated lines
MIN_MATCHES = 15  # with fewer matches, OpenCV runs LMedS when asked for RANSAC
_COLUMNS = [(norm, score) for norm in epipolar.NORMS for score in ("epi_abs", "epi_sqr")]


def seven_point(matches: Array) -> Array | None:
    """F from the seven most distinctive matches. Of its up to three solutions, the one that best fits all matches."""
    # Given more than seven points, OpenCV runs LMedS under this flag.
    solutions = _opencv(cv2.FM_7POINT, matches[:7])
    if solutions is None:
        return None
    return min(solutions.reshape(-1, 3, 3), key=lambda f: float(np.median(epipolar.distances(f, matches))))


def _opencv(method: int, matches: Array) -> Array | None:
    found: Array | None = cv2.findFundamentalMat(matches[:, :2].copy(), matches[:, 2:].copy(), method)[0]
    return found if found is not None and np.isfinite(found).all() and found.any() else None


ESTIMATORS: dict[str, Callable[[Array], Array | None]] = {
    "7-point": seven_point,
    "LMedS": partial(_opencv, cv2.FM_LMEDS),
    "RANSAC": partial(_opencv, cv2.FM_RANSAC),
}


def agreeing(fundamental: Array, matches: Array) -> Array:
    """The matches that scores use: those that the true F bears out."""
    return np.asarray(matches[epipolar.distances(fundamental, matches) <= INLIER_PIXELS])


@dataclass(frozen=True)
class StereoReport:
    """The scores of fundamental matrices, as `prep.evaluate` returns them. Printed, it is a table.

    `scores` has an array for each method, with a row for each pair: the distance in pixels, then EPI-ABS and EPI-SQR
    under ETR, FBN and ABS in turn. `etr` marks the pairs whose true F can be divided by its last entry. `left_out`
    counts the pairs that are not scored.
    """

    scores: dict[str, Array]
    etr: Array
    left_out: int

    def _means(self, method: str) -> list[float]:
        pixels, *columns = self.scores[method].T
        chosen = (c[self.etr] if norm == "etr" else c for (norm, _), c in zip(_COLUMNS, columns, strict=True))
        return [float(column.mean()) if column.size else math.nan for column in (pixels, *chosen)]

    def to_json(self) -> dict[str, Any]:
        """The mean scores by method. One that is undefined or infinite is None."""
        methods: dict[str, Any] = {}
        for method in self.scores:
            pixels, *means = (mean if math.isfinite(mean) else None for mean in self._means(method))
            methods[method] = {"pixels": pixels}
            for (norm, score), mean in zip(_COLUMNS, means, strict=True):
                methods[method].setdefault(norm, {})[score] = mean
        counts = {"pairs": len(self.etr), "etr_pairs": int(self.etr.sum()), "left_out": self.left_out}
        return counts | {"agreement": INLIER_PIXELS, "methods": methods}

    def __str__(self) -> str:
        lines = [
            f"{len(self.etr):,} pairs. Estimators get all matches; scores use those within {INLIER_PIXELS:g} px of the "
            "calibrated lines.",
            "Means over each pair's matches, then over pairs. Lower is better.",
            "",
            " " * 22 + "".join(f"{norm.upper():>20}" for norm in epipolar.NORMS),
            f"{'pixels':>22}" + "".join(f"{score.upper().replace('_', '-'):>10}" for _, score in _COLUMNS),
        ]
        for method in self.scores:
            cells = ("-" if math.isnan(mean) else f"{mean:.3g}" for mean in self._means(method))
            lines.append(f"{method:<12}" + "".join(f"{cell:>10}" for cell in cells))
        notes = []
        if rectified := int((~self.etr).sum()):
            notes.append(f"ETR leaves out {rectified:,} rectified pair(s), whose F ends in zero.")
        if self.left_out:
            notes.append(f"Left out: {self.left_out:,} pair(s) with no F, too few matches or a failed estimator.")
        return "\n".join([*lines, "", *notes]).rstrip()


def _scores(fundamental: Array, matches: Array) -> list[float]:
    row = [float(epipolar.distances(fundamental, matches).mean())]
    for norm in epipolar.NORMS:
        if norm == "etr" and not epipolar.has_etr(fundamental):
            row += [math.nan] * 2
        else:
            scaled = epipolar.normalised(fundamental, norm)
            row += [epipolar.epi_abs(scaled, matches), epipolar.epi_sqr(scaled, matches)]
    return row


def _predicted(files: PredictionFiles, id: str) -> Array:
    matrix, source = files.load(id)
    try:
        return epipolar.normalised(matrix, "fbn")
    except PrepError as error:
        raise PrepError(f"Cannot use {source}. {error} Write it again.") from None


def evaluate(
    store: Store, predictions: Location | None = None, split: str | None = None, ids: Sequence[str] | None = None
) -> StereoReport:
    """Score the classical estimators, the true F and any `<id>.npy` in `predictions`, all on the same pairs."""
    if "matches" not in store.fields:
        raise PrepError(f"{store.location} holds no matches to score on. Build it again with --keypoints above 0.")
    chosen = [store.ids[position] for position in store.positions(split)]
    if ids is not None:
        if unknown := sorted(set(ids) - set(chosen)):
            where = f"the split {split} of {store.location}" if split else store.location
            raise PrepError(f"{len(unknown):,} of the ids are not in {where}, such as {unknown[0]!r}. Correct them.")
        chosen = sorted(set(ids))
    if not (stereo := {store.ids[position] for position in store.positions(split, ["fundamental"])}):
        raise no_samples_error(store, split, ["fundamental"], "--split")
    pairs = [id for id in chosen if id in stereo]
    predicted = {}
    if predictions:
        (files := PredictionFiles.find([predictions], pairs)).check_complete(pairs)
        predicted = {id: _predicted(files, id) for id in pairs}

    rows, etr = dict[str, list[list[float]]](), []
    for id in pairs:
        sample = store.read(id, ["fundamental", "matches"])
        truth, matches = sample["fundamental"], sample.get("matches", ())
        if len(matches) < MIN_MATCHES or not len(scored := agreeing(truth, matches)):
            continue
        found = {name: f for name, estimate in ESTIMATORS.items() if (f := estimate(matches)) is not None}
        if len(found) < len(ESTIMATORS):
            continue
        found |= {"ground truth": truth} | ({"predicted": predicted[id]} if predicted else {})
        for method, fundamental in found.items():
            rows.setdefault(method, []).append(_scores(fundamental, scored))
        etr.append(epipolar.has_etr(truth))
    if not etr:
        raise PrepError(
            f"None of the {len(chosen):,} chosen samples of {store.location} has F and {MIN_MATCHES} matches to "
            "estimate it from. Choose another --split, or build the store with its calibration and more --keypoints."
        )
    scores = {method: np.array(table) for method, table in rows.items()}
    return StereoReport(scores, np.array(etr), len(chosen) - len(etr))
