"""The scores of many images, as a table and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from prep import units
from prep.evaluation.metrics import Errors
from prep.evaluation.protocol import FLOOR, Protocol
from prep.evaluation.scoring import EDGES, Score, Scorer

_KINDS = {"z": "z-depth", "ray": "ray distance"}
_ALIGNMENTS = {None: "none", "median": "median scaling of each image", "scale-shift": "scale and shift of each image"}
_RATIOS = ("1.25", "1.25^2", "1.25^3")
_HEADS = ("images", "pixels %", "RMS", "REL", "Log10", *(sign + ratio for sign in (">", "<=") for ratio in _RATIOS))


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


class Report:
    """The result of scoring depth. `errors` and `whdr` are means over images, or None without depth or pairs."""

    def __init__(self, scorer: Scorer, split: str | None, scores: Sequence[Score], without_target: int) -> None:
        self.protocol: Protocol = scorer.protocol
        self._scorer, self._split, self._scores, self._without_target = scorer, split, scores, without_target
        sums = [score.sums for score in scores if score.sums is not None]
        self._all = Band.of(0, None, [rows.sum(axis=0) for rows in sums])
        self.errors = self._all.errors if self._all else None
        self.images = sum(score.sums is not None or score.whdr is not None for score in scores)
        rates = [score.whdr for score in scores if score.whdr is not None]
        self.whdr = float(np.mean(rates)) if rates else None
        meaning = scorer.store.depth
        self._metres = bool(meaning and meaning.unit == "metres")
        bounds = enumerate(zip((0.0, *EDGES), (*EDGES, None), strict=True)) if self._metres else ()
        bands = (Band.of(start, end, [rows[index] for rows in sums]) for index, (start, end) in bounds)
        self.by_distance = [band for band in bands if band]

    @property
    def notes(self) -> list[str]:
        """Whatever else a reader needs in order to compare these figures with others."""
        scores, notes = self._scores, []
        if resized := [score for score in scores if score.given != score.size]:
            sizes = " to ".join(f"{width}x{height}" for height, width in (resized[0].given, resized[0].size))
            notes.append(f"{len(resized):,} prediction(s) were stretched bilinearly, such as from {sizes}.")
        if raised := sum(score.raised for score in scores):
            notes.append(f"{raised:,} predicted value(s) were below {FLOOR}, and were raised to it.")
        if empty := len(scores) - self.images:
            notes.append(f"{empty:,} image(s) have no pixel to score, and are left out.")
        if self._without_target:
            notes.append(f"{self._without_target:,} sample(s) have neither depth nor pairs, and are left out.")
        if excluded := self._scorer.store.attributes.excluded_samples:
            notes.append(f"`prep exclude` has taken {excluded:,} sample(s) out of the store, and they are not scored.")
        if side := self._scorer.store.attributes.options.get("max_side"):
            notes.append(f"The store was built with --max-side {side}, so its ground truth may be resampled.")
        if (usual := self.protocol.published) and self.images != usual.scored:
            notes.append(f"Published figures are for {usual.scored} frames, not {self.images:,}: do not compare them.")
        return notes

    def _described(self) -> dict[str, str]:
        store, protocol = self._scorer.store, self.protocol
        chosen = f"split {self._split}" if self._split else "all splits"
        lines = {"store": units.path(store.location), "samples": f"{self.images:,} from {chosen}"}
        if not store.depth or not self._all:
            return lines | {"protocol": "the order of each pair; a tie is wrong; per image, then averaged"}
        unit = "metres" if self._metres else "each scene's own unit"
        left_out = "sky and clipped pixels" + (f", and all but {self._scorer.mask}" if self._scorer.mask else "")
        if store.attributes.depth_mask and not self._scorer.mask:
            left_out += f"; {store.attributes.depth_mask} masks are NOT used"
        crop = "none"
        if protocol.crop:
            height, width = size = self._scores[0].size
            rows, columns = protocol.window(size, store.attributes.recipe.name)
            crop = f"{protocol.crop} (of {width}x{height}: rows {rows.start}:{rows.stop}, "
            crop += f"columns {columns.start}:{columns.stop})"
        return lines | {
            "protocol": f"{protocol.name or 'plain'}: {_KINDS[store.depth.kind]} in {unit}, per image, then averaged",
            "predictions": _KINDS["ray" if protocol.ray else "z"] + ", converted by the camera" * self._scorer.converts,
            "left out": left_out,
            "alignment": _ALIGNMENTS[protocol.align],
            "depth cap": f"{protocol.max_depth:g} m" if protocol.max_depth else "none",
            "crop": crop,
        }

    def _table(self, whole: Band) -> list[str]:
        rows = [("", *_HEADS)]
        for band in (whole, *self.by_distance):
            span = f"{band.start:,g}-{band.end:,g} m" if band.end else f"from {band.start:,g} m"
            errors = band.errors
            rows.append(
                (
                    "all" if band is whole else span,
                    f"{band.images:,}",
                    f"{100 * band.pixels / whole.pixels:.1f}",
                    *(f"{value:.3f}" for value in (errors.rms, errors.rel, errors.log10)),
                    *(f"{value:.2f}" for value in (*errors.delta_over, *errors.delta_within)),
                )
            )
        first, *widths = (max(map(len, column)) + 2 for column in zip(*rows, strict=True))
        title = " " * (first + sum(widths[:5])) + "errors, % over".rjust(sum(widths[5:8]))
        title += "accuracy, % within".rjust(sum(widths[8:]))
        return [title, *(name.ljust(first) + "".join(map(str.rjust, cells, widths)) for name, *cells in rows)]

    def __str__(self) -> str:
        lines = [f"{name:<13}{value}" for name, value in self._described().items()]
        lines += [f"{'note':<13}{note}" for note in self.notes]
        if self._all:
            lines += ["", *self._table(self._all)]
        if self.whdr is not None:
            lines += ["", f"WHDR {self.whdr:.4f} ({self.whdr:.2%} of pairs in the wrong order)"]
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        meaning = self._scorer.store.depth
        errors = self.errors.to_json() if self.errors else dict.fromkeys(Errors(0, 0, 0, ()).to_json())
        used: dict[str, Any] = {"split": self._split, "masks": bool(self._scorer.mask)}
        used |= {"kind": meaning and meaning.kind, "unit": meaning and meaning.unit}
        return {
            **errors,
            "whdr": self.whdr,
            "images": self.images,
            "pixels": self._all.pixels if self._all else 0,
            "protocol": asdict(self.protocol) | used,
            "notes": self.notes,
            "by_distance": [
                {"from": band.start, "to": band.end, "images": band.images, "pixels": band.pixels}
                | band.errors.to_json()
                for band in self.by_distance
            ],
        }
