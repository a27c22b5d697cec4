"""A difference between two manifests in words: as lines of text, or as Markdown."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from prep import units
from prep.manifest.diff import OPTION, VERSION, Difference, derivation_cause, unequal

type Row = tuple[str, str, str]
"""A figure's name, and its values before and after."""
_SHARES = {"valid_share": "valid pixels", "sky_share": "sky pixels", "clipped_share": "clipped pixels"}
_DISTANCES = {"nearest": "nearest depth", "median": "median of the samples' medians", "farthest": "farthest depth"}


def _rows(changes: Mapping[str, Any]) -> list[Row]:
    return [(name, units.value(before), units.value(after)) for name, (before, after) in changes.items()]


def _joined(rows: list[Row]) -> str:
    return ", ".join(f"{name}: {before} -> {after}" for name, before, after in rows)


def steps(before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    """The settings that differ, each with both values."""
    return _joined(_rows(unequal(before, after)))


def _told_apart(values: tuple[float | None, ...], factor: float, unit: str) -> list[str]:
    """Two figures, with as few digits as show that they differ."""
    for digits in range(3, 7):
        texts = ["none" if each is None else f"{float(f'{each * factor:.{digits}g}'):,.12g}{unit}" for each in values]
        if texts[0] != texts[1]:
            break
    return texts


def _depth(d: Difference) -> list[Row]:
    rows = []
    for key, change in d.statistics.items():
        if key in _SHARES:
            before, after = _told_apart(change, 100, "%")
        elif key in _DISTANCES:
            before, after = _told_apart(change, 1, " m" if d.metric else " (relative)")
        else:
            before, after = (f"{each or 0:,}" if key != "histogram" else "" for each in change)
        rows += [((_SHARES | _DISTANCES).get(key, key.replace("_", " ")), before, after)] * bool(before)
    return rows


def _totals(d: Difference) -> list[Row]:
    rows = []
    for key, change in d.totals.items():
        if not key.endswith("digest"):
            before, after = (f"{each or 0:,}" for each in change)
            rows.append((key if key == "samples" else f"samples {key}", before, after))
        elif not d.by_sample:
            rows += _rows({key.replace("source_digest", "source digest"): change})
    return rows


def _settings(d: Difference) -> dict[str, list[Row]]:
    derived = {derivation_cause(key).replace("d", "D", 1): changes for key, changes in d.derived.items()}
    titled = {"Recipe": d.recipe, "Options": d.options, "Mask model": d.masks} | derived
    return {title: _rows(changes) for title, changes in titled.items() if changes}


def _samples(d: Difference, plain: Callable[[str], str] = str, name: Callable[[str], str] = str) -> Iterator[str]:
    """What has become of which samples. Words pass through `plain`, and ids through `name`."""

    def line(words: str, ids: pa.Array) -> str:
        return f"{plain(words)}: {units.some(list(map(name, ids[:10].to_pylist())))}"

    for title, ids in (("Added", d.added), ("Removed", d.removed)):
        if len(ids):
            yield line(f"{title} {len(ids):,}", ids)
    for (before, after), ids in d.moved.items():
        yield line(f"Moved {len(ids):,} from {before} to {after}", ids)
    options = {option: change for option, change in d.options.items() if option not in ("limit", "splits")}
    details = {OPTION: _joined(_rows(options)), VERSION: _joined(_rows(d.recipe))}
    for group in d.changed:
        why = " or ".join(f"{cause} ({details[cause]})" if details.get(cause) else cause for cause in group.causes)
        yield line(f"Changed {len(group.ids):,}: {', '.join(group.fields) or 'no field'}, because of {why}", group.ids)
    if not d.by_sample:
        yield "Samples cannot be named: a manifest lacks its .samples.parquet table, or has another manifest's."


def lines(difference: Difference) -> Iterator[str]:
    if not difference:
        yield "No difference."
        return
    yield from (f"{title}: {_joined(rows)}" for title, rows in _settings(difference).items())
    yield from _samples(difference)
    figures = {"Depth": _depth(difference), "Totals": _totals(difference)}
    yield from (f"{title}: {_joined(rows)}" for title, rows in figures.items() if rows)


def code(text: str) -> str:
    """A name as a code span of Markdown, which nothing in the name can end."""
    text = units.one_line(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def markdown(difference: Difference) -> str:
    """A list of the samples and a table of the figures, for a pull request."""
    if not difference:
        return "No difference."
    rows = [(f"{title}: {name}", *both) for title, some in _settings(difference).items() for name, *both in some]
    rows += [(name[0].upper() + name[1:], *both) for name, *both in _totals(difference) + _depth(difference)]
    table = ["| what | before | after |", "| --- | ---: | ---: |"] * bool(rows)
    table += (f"| {' | '.join(map(units.markdown, row))} |" for row in rows)
    samples = [f"- {line}" for line in _samples(difference, units.markdown, code)]
    return "\n\n".join("\n".join(part) for part in (samples, table) if part)
