"""One model's scores on one store, as text and as JSON."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from prep import units
from prep.evaluation import intervals, plausibility, wording
from prep.evaluation.metrics import METRICS, Errors
from prep.evaluation.predictions import Predict, PredictionFiles
from prep.evaluation.scoring import EDGES, Score, Scorer
from prep.evaluation.selection import ChosenSamples

_RATIOS = ("1.25", "1.25^2", "1.25^3")
_PLAIN, _WITHIN = list(METRICS)[:6], list(METRICS)[6:9]
_MOST_NAMED = 100
_WHOLE_WORDS: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}


@dataclass(frozen=True)
class Band:
    """The pixels whose true distance is at least `start` and below `end`, in the `images` that have some."""

    start: float
    end: float | None
    images: int
    pixels: int
    errors: Errors

    @classmethod
    def of(cls, start: float, end: float | None, sums: Sequence[Any]) -> "Band | None":
        if not (rows := [row for row in sums if row[0]]):
            return None
        pixels = int(sum(row[0] for row in rows))
        return cls(start, end, len(rows), pixels, Errors.mean([Errors.of_sums(row) for row in rows]))


def _values(score: Score) -> dict[str, float]:
    depth = Errors.of_sums(score.sums.sum(axis=0)).by_name() if score.sums is not None else {}
    others = {"boundary_f1": score.boundary_f1, "whdr": score.whdr}
    return depth | {name: value for name, value in others.items() if value is not None}


def shown(metric: str, value: float) -> str:
    return f"{value:.{METRICS[metric].decimals}f}"


class Report:
    """The scores of one model's depth on one store, as `prep.evaluate` returns them. Printed, it is a table.

    `means` has each metric that the store can give, by name, as a mean over images. `errors`, `boundary_f1` and `whdr`
    have the same figures, or None. `left_out` has, by reason, the ids that were asked for and are not scored.
    """

    def __init__(
        self, scorer: Scorer, selection: ChosenSamples, model: PredictionFiles | Predict, scores: Sequence[Score]
    ) -> None:
        self.scorer, self.protocol, self.model, self._selection = scorer, scorer.protocol, model, selection
        self._scores = [score for score in scores if score.signs]
        self.images, self._values = len(self._scores), list(map(_values, self._scores))
        left_out = selection.left_out | {"no pixel to score": [score.id for score in scores if not score.signs]}
        self.left_out = {reason: ids for reason, ids in left_out.items() if ids}
        sums = [score.sums for score in scores if score.sums is not None]
        self._all = Band.of(0, None, [rows.sum(axis=0) for rows in sums])
        self.errors = self._all.errors if self._all else None
        self.pixels = self._all.pixels if self._all else 0
        columns = {name: [image[name] for image in self._values if name in image] for name in METRICS}
        self._with_boundary = len(columns["boundary_f1"])
        if 2 * self._with_boundary < len(sums):  # a mean over the few densest would say little
            del columns["boundary_f1"]
        self.means = {name: float(np.mean(column)) for name, column in columns.items() if column}
        self.boundary_f1, self.whdr = self.means.get("boundary_f1"), self.means.get("whdr")
        meaning = scorer.store.depth
        in_metres = meaning and meaning.unit == "metres"
        bounds = enumerate(zip((0.0, *EDGES), (*EDGES, None), strict=True)) if in_metres else ()
        bands = (Band.of(start, end, [rows[index] for rows in sums]) for index, (start, end) in bounds)
        self.by_distance = [band for band in bands if band]
        self._scenes = [scorer.store.labels(score.id).get("scene", "") for score in self._scores]

    @property
    def source(self) -> str:
        """Where the predictions came from."""
        if isinstance(model := self.model, PredictionFiles):
            return f"{units.path(model.folder)}/<id>{model.suffix}"
        return f"of the function {getattr(model, '__name__', type(model).__name__)}"

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The 95% interval of each of `means`, where there are several scenes."""
        table = np.array([[image.get(name, np.nan) for name in self.means] for image in self._values])
        found = zip(self.means, intervals.of_means(table, self._scenes), strict=True)
        return {name: interval for name, interval in found if interval}

    @cached_property
    def objection(self) -> str | None:
        """Why the predictions are plainly not of the stated kind, if they are not."""
        judged = [score for score in self._scores if score.fit] or self._scores
        signs, scales = [s.signs for s in judged if s.signs], [s.fit.scale for s in judged if s.fit]
        return plausibility.objection(signs, scales, self.scorer.options, self.protocol)

    @property
    def departures(self) -> list[str]:
        """Why the scores cannot stand beside published ones, if they cannot."""
        doubt = [f"These scores are in doubt, since {self.objection}"] if self.objection else []
        return [*doubt, *wording.departures(self.scorer, self._selection.ids)]

    @property
    def notes(self) -> list[str]:
        """The departures, and whatever else a reader needs in order to compare these figures with others."""
        notes = [*self.departures, *wording.notes(self.scorer, self._selection, self._scores, len({*self._scenes}))]
        if self.boundary_f1 is not None and self._with_boundary < self.images:
            notes.append(f"Boundary F1 is for the {self._with_boundary:,} images with dense truth and a boundary.")
        return notes

    def per_image(self) -> list[dict[str, Any]]:
        """A dict for each scored image: its id, scene, count of pixels, metrics, and any fitted scale and shift."""
        rows = []
        for score, scene, values in zip(self._scores, self._scenes, self._values, strict=True):
            pixels = 0 if score.sums is None else int(score.sums[:, 0].sum())
            fit = {"scale": score.fit.scale, "shift": score.fit.shift} if score.fit and self.protocol.align else {}
            rows.append({"id": score.id, "scene": scene, "pixels": pixels} | values | fit)
        return rows

    def described(self) -> dict[str, str]:
        """What was scored and how, under headings."""
        chosen = f"split {self._selection.split}" if self._selection.split else "all splits"
        lines = {"store": units.path(self.scorer.store.location), "samples": f"{self.images:,} from {chosen}"}
        lines["predictions"] = f"{self.source}, as {wording.predictions(self.scorer)}"
        if self._all:
            return lines | wording.rules(self.scorer, self._scores[0])
        pairs = "the order of each pair; a tie is wrong; per image, then averaged"
        return lines | {"protocol": f"{self.protocol.name or 'plain'}; {pairs}"}

    def unscored(self) -> list[str]:
        """A sentence for each reason for leaving samples out, which names them."""
        return [
            f"{len(ids):,} sample(s), {reason}: {units.some(ids, _MOST_NAMED)}"
            + " (--json and --per-image name all)" * (len(ids) > _MOST_NAMED)
            for reason, ids in self.left_out.items()
        ]

    def _table(self, whole: Band) -> list[str]:
        def row(name: str, counts: Iterable[str], values: dict[str, float], over: Iterable[str]) -> list[str]:
            plain, within = ([shown(metric, values[metric]) for metric in some] for some in (_PLAIN, _WITHIN))
            return [name, *counts, *plain, *over, *within]

        signs = (">=", "<") if self.protocol.strict else (">", "<=")
        heads = [
            *(METRICS[name].heading for name in _PLAIN),
            *(sign + each for sign in signs for each in _RATIOS),
        ]
        rows = [["", "images", "pixels %", *heads]]
        for band in (whole, *self.by_distance):
            span = f"{band.start:,g}-{band.end:,g} m" if band.end else f"from {band.start:,g} m"
            counts = f"{band.images:,}", f"{100 * band.pixels / whole.pixels:.1f}"
            over = (f"{share:.2f}" for share in band.errors.delta_over)
            rows.append(row("all" if band is whole else span, counts, band.errors.by_name(), over))
            for end, name in enumerate(("  95% from", "  95% to") if band is whole and "rel" in self.intervals else ()):
                rows.append(
                    row(name, [""] * 2, {metric: ends[end] for metric, ends in self.intervals.items()}, [""] * 3)
                )
        first, *widths = (max(map(len, column)) + 2 for column in zip(*rows, strict=True))
        title = "errors, % over".rjust(first + sum(widths[:-3])) + "accuracy, % within".rjust(sum(widths[-3:]))
        return [title, *(name.ljust(first) + "".join(map(str.rjust, cells, widths)) for name, *cells in rows)]

    def __str__(self) -> str:
        lines = [f"{name:<13}{value}" for name, value in self.described().items()]
        lines += [f"{'note':<13}{note}" for note in self.notes]
        for sentence in self.unscored():
            lines += textwrap.wrap(f"{'not scored':<13}{sentence}", 120, subsequent_indent=" " * 13, **_WHOLE_WORDS)
        if self._all:
            lines += ["", *self._table(self._all)]
        for name in sorted(self.means.keys() - {*_PLAIN, *_WITHIN}):
            line = f"{METRICS[name].heading} {shown(name, self.means[name])}"
            line += f" ({self.means[name]:.2%} of pairs in the wrong order)" * (name == "whdr")
            if name in self.intervals:
                line += f", 95% from {' to '.join(shown(name, end) for end in self.intervals[name])}"
            lines += ["", line]
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        """The scores and the rules behind them as plain dicts and lists, for `json.dumps`."""
        scorer, rules, meaning = self.scorer, self.protocol, self.scorer.store.depth
        errors = self.errors.to_json() if self.errors else dict.fromkeys([*_PLAIN, "delta_over", "delta_within"])
        used = {name: getattr(rules, name) for name in ("name", "truth", "ray", "align", "max_depth", "crop")}
        used |= {"split": self._selection.split, "masks": bool(scorer.mask)}
        used |= {"kind": meaning and meaning.kind, "unit": meaning and meaning.unit}
        folder = str(self.model.folder) if isinstance(self.model, PredictionFiles) else None
        return {
            **errors,
            "boundary_f1": self.boundary_f1,
            "whdr": self.whdr,
            "intervals": {name: list(ends) for name, ends in self.intervals.items()},
            "images": self.images,
            "scenes": len({*self._scenes}),
            "pixels": self.pixels,
            "store": scorer.store.location,
            "predictions": {"folder": folder, "kind": scorer.options.kind, "per_metre": scorer.options.per_metre},
            "protocol": used,
            "departures": self.departures,
            "notes": self.notes,
            "left_out": self.left_out,
            "by_distance": [
                {"from": band.start, "to": band.end, "images": band.images, "pixels": band.pixels}
                | band.errors.to_json()
                for band in self.by_distance
            ],
        }
