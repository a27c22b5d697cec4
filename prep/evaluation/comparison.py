"""`prep.compare`: several models on several stores, as one table."""

import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from prep import units
from prep.errors import PrepError
from prep.evaluation import tables
from prep.evaluation.options import Options
from prep.evaluation.predictions import Predict
from prep.evaluation.report import Report
from prep.evaluation.run import Evaluation, folders_for, name_of, opened
from prep.locations import Location
from prep.store.reader import Store

type Format = Literal["text", "json", "csv", "markdown", "latex"]


@dataclass(frozen=True)
class Comparison:
    """The outcome of `prep.compare`. `reports` has a `Report` for each (store's name, model's name)."""

    reports: Mapping[tuple[str, str], Report]

    def table(self, format: Format = "text", metrics: Sequence[str] | None = None) -> str:
        """The scores as a table, as `prep eval --format` prints it. `metrics` chooses its columns."""
        return tables.write(self.reports, format, metrics.split(",") if isinstance(metrics, str) else metrics)

    def to_json(self) -> dict[str, Any]:
        """The reports as plain dicts and lists, for `json.dumps`."""
        return tables.to_json(self.reports)

    def __str__(self) -> str:
        return self.table()


def options_for(names: Sequence[str], options: Mapping[str, Any]) -> dict[str, Any]:
    """The options of one model and store. One that is a mapping has values by their names, and under None a default.

    The first of the `names` that has a value wins.
    """
    chosen = {}
    for option, value in options.items():
        if not isinstance(value, Mapping):
            chosen[option] = value
        elif keys := [name for name in (*names, None) if name in value]:
            chosen[option] = value[keys[0]]
    return chosen


def check_names(stores: Sequence[str], models: Collection[str], options: Mapping[str, Any]) -> None:
    if twice := [name for name, count in Counter(stores).items() if count > 1]:
        raise PrepError(f"Two stores are called {twice[0]}. Give each once, or link one under another name.")
    for option, value in options.items():
        if isinstance(value, Mapping) and (unknown := value.keys() - {None, *stores, *models}):
            raise PrepError(
                f"{units.flag(option)} names {min(unknown)!r}, which is none of {', '.join([*stores, *models])}."
            )


def _check_alike(reports: Mapping[tuple[str, str], Report]) -> None:
    """Refuse a table in which models were scored on different pixels of one store."""
    first: dict[str, tuple[str, Report, list[tuple[str, int]]]] = {}
    for (store, model), report in reports.items():
        pixels = [(row["id"], row["pixels"]) for row in report.per_image()]
        other, its, theirs = first.setdefault(store, (model, report, pixels))
        if pixels != theirs:
            raise PrepError(
                f"On {store}, {other} is scored at {its.pixels:,} pixels of {its.images:,} images, and {model} at "
                f"{report.pixels:,} of {report.images:,}, so they cannot be compared. If one predicts a crop, give a "
                "--crop or a --protocol that lies within it."
            )


def compare(
    stores: Store | Location | Sequence[Store | Location], models: Mapping[str, Location | Predict], **options: Any
) -> Comparison:
    """Score each model on each store, with the options of `prep.evaluate`.

    `models` are folders or functions, by name. With several stores, a folder has a subfolder for each store's name.
    An option may be a mapping from the names of models or stores, as in `kind={"midas": "disparity"}`.
    """
    given = [opened(store) for store in ([stores] if isinstance(stores, Store | str | os.PathLike) else stores)]
    if not given or not models or not isinstance(models, Mapping):
        raise PrepError("A table needs a store, and --predictions of a model, by its name.")
    check_names(names := list(map(name_of, given)), models, options)
    planned = {}
    for store, name in zip(given, names, strict=True):
        for title, model in models.items():
            own = Options(**options_for((title, name), options))
            source = model if callable(model) else folders_for(store, model, own, is_alone=len(given) == 1)
            planned[name, title] = Evaluation.of(store, source, own)
    reports = {key: evaluation.run() for key, evaluation in planned.items()}
    _check_alike(reports)
    return Comparison(reports)
