"""The pages of `prep show --html` and `prep diff --html`."""

import difflib
import itertools
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from prep.checking import kept
from prep.errors import DamagedStore, PrepError
from prep.fields import decoded_name
from prep.kinds.drawing import MARK, Panel
from prep.manifest import changes
from prep.manifest.diff import Difference
from prep.manifest.record import Manifest
from prep.report import markup, pictures, suspects
from prep.store import overview
from prep.store.reader import Store
from prep.store.tables import with_status

_THREADS = 4
_MOST_CHANGED = 12


def _details(store: Store, id: str) -> str:
    height, width = store.size(id)
    return f"{store.labels(id)['split']}, {width} x {height}"


def _card(store: Store, id: str, warning: str) -> str:
    try:
        sample = pictures.load(store, id)
    except DamagedStore as error:
        return markup.card(id, "", str(error), "")
    panels = pictures.panels(store, sample, pictures.span((store, sample)))
    return markup.card(id, _details(store, id), warning, markup.gallery(panels))


def check_ids(store: Store, ids: Sequence[str]) -> None:
    if unknown := [id for id in ids if id not in store]:
        like = difflib.get_close_matches(unknown[0], store.ids[:5000], 1, 0)[0]
        raise PrepError(f"--id {unknown[0]} is not in {store.location}. Its ids look like {like}.")


def _section(store: Store, ids: Sequence[str], brief: bool) -> str:
    manifest = Manifest.in_store(store.folder, suspects.COLUMNS.__contains__)
    shown = dict.fromkeys(ids, "") or suspects.samples_to_show(
        with_status(manifest.table, "ok"), kept.suspects_of(store), *((1, 1) if brief else (3, 6))
    )
    measured, metric = manifest.summary.depth_statistics, bool(store.depth and store.depth.unit == "metres")
    facts = markup.text("pre", overview.text(store.location, store.folder))
    chart = markup.histogram(measured.histogram, metric) if measured else ""
    with ThreadPoolExecutor(_THREADS) as threads:
        cards = "".join(threads.map(_card, itertools.repeat(store), shown, shown.values()))
    return f'<div class="facts">{facts}{chart}</div>{cards}'


def show(path: Path, stores: Sequence[Store], ids: Sequence[str] = ()) -> None:
    """Write one page for the stores, with fewer samples of each if there are several."""
    names = [Path(store.location).name for store in stores]
    names = names if len(set(names)) == len(names) else [store.location for store in stores]
    sections = {name: _section(store, ids, len(stores) > 1) for name, store in zip(names, stores, strict=True)}
    markup.write(path, "prep show", sections)


def _changed_pixels(before: dict[str, Any], after: dict[str, Any], fields: Collection[str]) -> list[Panel]:
    """The pixels that differ, which two pictures side by side may not show."""
    if "rgb" not in after:
        return []
    frame = after["rgb"].shape[:2]
    pairs = [(before[n], after[n]) for n in fields if n in before and n in after and before[n].shape == after[n].shape]
    unequal = [np.atleast_3d((a != b) & ((a == a) | (b == b))).any(axis=2) for a, b in pairs if a.shape[:2] == frame]
    image = np.where(np.any(unequal, axis=0)[..., None], np.array(MARK, np.uint8), after["rgb"] // 2)
    return [Panel("", "Where they differ", image, key=[(MARK, "changed")])] if unequal else []


def _changed(stores: Sequence[Store], id: str, fields: list[str], causes: list[str]) -> str:
    samples, fields = [pictures.load(store, id) for store in stores], [decoded_name(name) for name in fields]
    rows, ends = [], pictures.span(*zip(stores, samples, strict=True))
    for label, store, sample in zip(("Before", "After"), stores, samples, strict=True):
        drawn = [panel for panel in pictures.panels(store, sample, ends) if panel.field in ("rgb", *fields)]
        drawn += _changed_pixels(samples[0], sample, fields) if label == "After" else []
        numbers = (
            f"{name} = {sample[name].round(6).tolist()}"
            for name in fields
            if name in sample and sample[name].size <= 16
        )
        rows += [markup.text("h4", label), markup.gallery(drawn), *(markup.text("pre", line) for line in numbers)]
    warning = f"{', '.join(fields)} changed: {' or '.join(causes)}"
    return markup.card(id, _details(stores[1], id), warning, "".join(rows))


def diff(path: Path, difference: Difference, stores: Sequence[Store]) -> None:
    """Write the page of a difference. `stores` are the one before and the one after, or none."""
    parts = [markup.text("pre", "\n".join(changes.lines(difference)))]
    if stores:
        groups = [group for group in difference.changed if group.fields][:_MOST_CHANGED]
        for group in groups:
            some = group.ids[: _MOST_CHANGED // len(groups)].to_pylist()
            parts += (_changed(stores, id, group.fields, group.causes) for id in some)
        for label, store, ids in (("Removed", stores[0], difference.removed), ("Added", stores[1], difference.added)):
            parts += (_card(store, id, label) for id in ids[:3].to_pylist())
    else:
        parts.append(markup.text("p", "A manifest holds no pixels. Compare two stores to see the samples."))
    markup.write(path, "prep diff", {"Changes": "".join(parts)})
