"""A difference between two manifests as lines of text."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from prep import units
from prep.manifest.diff import OPTION, VERSION, Difference, derivation_cause


def _steps(changes: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name}: {units.value(before)} -> {units.value(after)}" for name, (before, after) in changes.items()
    )


def _samples(ids: pa.Array) -> str:
    return units.some(ids[:10].to_pylist())


def lines(difference: Difference) -> Iterator[str]:
    d = difference
    if not d:
        yield "No difference."
        return
    derived = {derivation_cause(key).replace("d", "D", 1): changes for key, changes in d.derived.items()}
    for title, changes in ({"Recipe": d.recipe, "Options": d.options, "Mask model": d.masks} | derived).items():
        if changes:
            yield f"{title}: {_steps(changes)}"
    for title, ids in (("Added", d.added), ("Removed", d.removed)):
        if len(ids):
            yield f"{title} {len(ids):,}: {_samples(ids)}"
    for (before, after), ids in d.moved.items():
        yield f"Moved {len(ids):,} from {before} to {after}: {_samples(ids)}"
    options = {name: change for name, change in d.options.items() if name not in ("limit", "splits")}
    details = {OPTION: _steps(options), VERSION: _steps(d.recipe)}
    for group in d.changed:
        why = " or ".join(f"{cause} ({details[cause]})" if details.get(cause) else cause for cause in group.causes)
        what = ", ".join(group.fields) or "no field"
        yield f"Changed {len(group.ids):,}: {what}, because of {why}: {_samples(group.ids)}"
    if statistics := {name: change for name, change in d.statistics.items() if name != "histogram"}:
        yield f"Depth: {_steps(statistics)}"
    if totals := {name: change for name, change in d.totals.items() if not d.by_sample or "digest" not in name}:
        yield f"Totals: {_steps({name: [0 if v is None else v for v in change] for name, change in totals.items()})}"
    if not d.by_sample:
        yield "Samples cannot be named: a manifest lacks its .samples.parquet table, or has another manifest's."
