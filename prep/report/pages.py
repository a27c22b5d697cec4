"""The pages of `prep show --html` and `prep diff --html`."""

import difflib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from prep import locations
from prep.checking import kept
from prep.errors import DamagedStore, PrepError
from prep.fields import decoded_name
from prep.kinds.drawing import Panel
from prep.manifest import changes
from prep.manifest.diff import Difference
from prep.manifest.record import Manifest
from prep.report import changed, histogram, markup, suspects
from prep.report.pictures import DEPTH, PHOTO, Pictures, common_ends
from prep.store.reader import Store
from prep.store.tables import with_status

_THREADS = 4
_MOST_CHANGED, _MOST_ADDED = 12, 3


@dataclass
class Row:
    """A row of pictures under a heading, with the values of small fields."""

    heading: str
    panels: list[Panel]
    numbers: list[str] = field(default_factory=list)


@dataclass
class Card:
    """One sample on a page."""

    id: str
    details: str = ""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)


def _details(sample: Pictures) -> str:
    size = f", {sample.size[1]} x {sample.size[0]}" * any(sample.store.types[n].per_pixel for n in sample.names)
    return f"{sample.store.labels(sample.id)['split']}{size}"


def _card(store: Store, id: str, warnings: list[str], notes: list[str]) -> Card:
    try:
        sample = Pictures(store, id)
        return Card(id, _details(sample), warnings, notes, [Row("", sample.gallery())])
    except DamagedStore as error:
        return Card(id, warnings=[*warnings, str(error)])


def check_ids(store: Store, ids: Sequence[str]) -> None:
    if unknown := [id for id in ids if id not in store]:
        like = difflib.get_close_matches(unknown[0], store.ids[:5000], 1, 0)[0]
        raise PrepError(f"--id {unknown[0]} is not in {store.location}. Its ids look like {like}.")


def _section(name: str, store: Store, ids: Sequence[str], brief: bool) -> dict[str, Any]:
    manifest = Manifest.in_store(store.folder, suspects.COLUMNS.__contains__)
    written, most = with_status(manifest.table, "ok"), (1, 1) if brief else (3, 6)
    warned = suspects.warnings(written, kept.suspects_of(store))
    shown = {id: list[str]() for id in ids} or suspects.samples_to_show(written, list(warned), *most)
    with ThreadPoolExecutor(_THREADS) as threads:
        cards = list(threads.map(lambda id: _card(store, id, warned.get(id, []), shown[id]), shown))
    return {
        "name": name,
        "summary": manifest.summary,
        "facts": store.describe(),
        "chart": histogram.chart(manifest.summary),
        "generated": locations.is_generated(store.location, store.attributes.digest),
        "cards": cards,
        "cover": next((card.rows[0].panels[:2] for card in reversed(cards) if card.rows), []),
        "unshown_warnings": len(warned.keys() - shown.keys()),
    }


def show(path: Path, stores: Sequence[Store], ids: Sequence[str] = ()) -> list[str]:
    """Write one page for the stores, with fewer samples of each if there are several, and give their summaries."""
    names = locations.short_names([store.location for store in stores])
    sections = [_section(*each, ids, len(stores) > 1) for each in zip(names, stores, strict=True)]
    markup.write(path, "report/show.html", sections=sections, picked=bool(ids))
    return [section["facts"] for section in sections]


def _changed(stores: Sequence[Store], id: str, fields: list[str], causes: list[str]) -> Card:
    names, samples = list(dict.fromkeys(map(decoded_name, fields))), [Pictures(store, id) for store in stores]
    card = Card(id, notes=[f"The stored values of {', '.join(names)} differ. Cause: {' or '.join(causes)}"])
    names += [DEPTH] * (stores[0].depth != stores[1].depth and DEPTH not in names)
    try:
        ends = common_ends(*samples) if DEPTH in names else None
        for label, sample in zip(("Before", "After"), samples, strict=True):
            numbers = [sample.numbers(n) for n in sample.names if n in names and not sample.store.types[n].per_pixel]
            card.rows.append(Row(f"{label}: {_details(sample)}", sample.gallery({PHOTO, *names}, ends), numbers))
        if panels := list(filter(None, (changed.panel(samples[0], samples[1], name) for name in names))):
            card.rows.append(Row("Where they differ", panels))
        elif any(each.store.types[name].per_pixel for each in samples for name in each.names if name in names):
            card.notes.append("Their pixels cannot be compared, since a field is missing or has another shape.")
    except DamagedStore as error:
        card.warnings.append(str(error))
    return card


def diff(path: Path, difference: Difference, sides: Sequence[str], stores: Sequence[Store]) -> None:
    """Write the page of a difference. `sides` names what is before and what is after, and `stores` has both or none."""
    cards: list[Card] = []
    if stores:
        groups = [group for group in difference.changed if group.fields][:_MOST_CHANGED]
        for group in groups:
            some = group.ids[: _MOST_CHANGED // len(groups)].to_pylist()
            cards += (_changed(stores, id, group.fields, group.causes) for id in some)
        for label, store, ids in (("Removed", stores[0], difference.removed), ("Added", stores[1], difference.added)):
            cards += (_card(store, id, [], [label]) for id in ids[:_MOST_ADDED].to_pylist())
    context = {"lines": list(changes.lines(difference)), "count": len(difference.ids()), "has_pixels": bool(stores)}
    markup.write(path, "report/diff.html", sides=sides, cards=cards, **context)
