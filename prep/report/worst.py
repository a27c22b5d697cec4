"""The page of `prep eval --html`: each model's worst images, with maps of their errors."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from prep.errors import DamagedStore
from prep.evaluation import tables
from prep.evaluation.metrics import METRICS
from prep.evaluation.predictions import PredictionFiles
from prep.evaluation.report import Report, shown
from prep.evaluation.scoring import Compared
from prep.fields import Array, Size
from prep.geometry import resample
from prep.kinds import drawing
from prep.kinds.drawing import UNKNOWN, WILD, Panel
from prep.report import markup
from prep.report.pages import Card, Row
from prep.report.pictures import PHOTO, SIDE, Pictures

_WORST = 12
_RATIOS = ("half or less", "right", "twice or more")


def _whole(compared: Compared, values: Array) -> Array:
    """A map of the scored window, in its place in the whole frame."""
    whole = np.full(compared.score.size, np.nan, np.float32)
    whole[compared.window] = values
    return whole


def _reduced(compared: Compared, values: Array, size: Size) -> Array:
    """A map of the scored window, in its place in a picture of the whole frame."""
    between = resample.nearest(_whole(compared, values), resample.fitted(compared.score.size, 3 * max(size)))
    small = resample.sparse(between, size)
    return drawing.grown(small, 2) if compared.valid.mean() < 0.5 else small


def _panels(report: Report, id: str) -> Iterator[Panel]:
    scorer, store = report.scorer, report.scorer.store
    assert isinstance(report.model, PredictionFiles)
    compared, sample = scorer.compare(id, report.model.load(id)), Pictures(store, id)
    size = resample.fitted(sample.size, SIDE)
    yield from sample.gallery((PHOTO, "pairs"))
    if not (fit := compared.score.fit):
        values = resample.nearest(compared.guessed, size) * (-1 if scorer.is_disparity else 1)
        ranks = np.searchsorted(np.sort(values, axis=None), values) / values.size
        yield Panel("Predicted order", drawing.coloured(ranks, UNKNOWN), ("nearest", "farthest"))
        return
    with np.errstate(all="ignore"):  # where nothing is scored, a prediction may be anything
        guessed, true = fit.depth(compared.guessed), compared.as_map(compared.true)
    ends, aligned = drawing.span(compared.true), ", aligned" * bool(scorer.protocol.align)
    maps = {
        "Truth that is scored": (true, true, 1),
        f"Prediction{aligned}": (guessed, compared.as_map(compared.predicted), WILD),
    }
    for title, (values, scored, slack) in maps.items():
        small, whole = _reduced(compared, values, size), _whole(compared, scored)
        yield drawing.distances(title, small, whole, ends, sample.is_metric, slack)
    ratios = _reduced(compared, compared.as_map(np.log2(compared.predicted / compared.true)), size)
    image = drawing.coloured((ratios + 1) / 2, sample.photo() // 4)
    yield Panel("Error: prediction over truth", image, _RATIOS)


def _card(report: Report, row: Mapping[str, Any]) -> Card:
    details = ", ".join(f"{METRICS[name].heading} {shown(name, row[name])}" for name in report.means if name in row)
    try:
        return Card(row["id"], details, rows=[Row("", list(_panels(report, row["id"])))])
    except DamagedStore as error:  # of the photo, which scoring does not read
        return Card(row["id"], details, [str(error)])


def write(path: Path, reports: tables.Reports) -> None:
    sections = {}
    for (store, model), report in reports.items():
        metric = "rel" if "rel" in report.means else "whdr"
        rows = sorted(report.per_image(), key=lambda row: -row.get(metric, -1))[:_WORST]
        lead = f"The {len(rows)} worst of {report.images:,} by {METRICS[metric].heading}."
        sections[f"{model} on {store}"] = lead, [_card(report, row) for row in rows]
    markup.write(path, "report/worst.html", scores=tables.write(reports, "text", None), sections=sections)
