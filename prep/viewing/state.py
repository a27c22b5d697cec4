"""What a running viewer holds: its stores, and the few samples and pictures that were shown last."""

import contextlib
import itertools
import threading
import time
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from prep import kinds, locations, units
from prep.errors import DamagedStore, NotFound, PrepError
from prep.kinds.drawing import Panel
from prep.report import changed
from prep.report.pictures import DEPTH, PHOTO, Pictures, common_ends, in_order
from prep.store.reader import Store, finished
from prep.viewing import cloud
from prep.viewing.marks import Marks
from prep.viewing.samples import SampleTable, version_of

CHANGES = "changes"


def layers(store: Store, compared: bool = False) -> dict[str, str]:
    """The titles of a store's pictures by name. `depth` is that field's first picture, and `depth.1` its second."""
    found = dict[str, str]()
    for name in in_order(store, store.fields):
        titles = ["Photo"] if name == PHOTO else kinds.of(store.types[name]).picture_titles
        found |= {f"{name}.{number}".removesuffix(".0"): title for number, title in enumerate(titles)}
        if compared and store.types[name].per_pixel:
            found[f"{name}.{CHANGES}"] = changed.title(name)
    return found


def draw(sample: Pictures, other: Pictures | None, layer: str, side: int) -> Panel:
    """One picture of a sample. Beside the same sample of an `other` store, depth has one colour bar for both."""
    name, _, number = layer.partition(".")
    if name == PHOTO and not number:
        return Panel("Photo", sample.photo(side))
    if number == CHANGES:
        if not other or not (found := changed.panel(other, sample, name, side)):
            raise NotFound(f"The two stores do not both have this sample's `{name}` at one size.")
        return found
    ends = None
    with contextlib.suppress(DamagedStore):  # The other store's damage is told in its own pane.
        ends = common_ends(sample, other) if other and name == DEPTH else None
    if not (panels := list(itertools.islice(sample.panels(name, side, ends), int(number or 0) + 1))):
        raise NotFound(f"This sample has no `{name}` to draw.")
    return panels[-1]


class Served:
    """One store of a viewer. It is opened on first use, and again once it has changed."""

    def __init__(self, name: str, location: str, marks: Path) -> None:
        self.name, self.location, self.marks = name, location, Marks(marks, name)
        self._table: SampleTable | None = None
        self._opening = threading.Lock()

    def table(self, fresh: bool = False) -> SampleTable:
        with self._opening:
            if not self._table or (fresh and self._table.version != version_of(self.location)):
                self._table = SampleTable(self.location)
            return self._table


class Stores:
    """The only stores that a viewer serves, by their names in its URLs."""

    def __init__(self, places: Sequence[str], marks: Path) -> None:
        if not marks.is_dir():
            raise PrepError(f"--marks {marks} must name a folder that exists.")
        for place in places:
            finished(place)
        names = map(units.one_line, locations.short_names(places))
        self.started = time.time()
        self.by_name = {name: Served(name, place, marks) for name, place in zip(names, places, strict=True)}
        # A sample may take hundreds of megabytes, so only those that one page shows are kept.
        self.sample, self._panels, self.cloud = lru_cache(2)(Pictures), lru_cache(8)(self._draw), lru_cache(2)(cloud.of)
        self._drawing = threading.Lock()

    def __getitem__(self, name: str) -> Served:
        if name not in self.by_name:
            raise NotFound(f"There is no store {name!r} here. This viewer has {', '.join(self.by_name)}.")
        return self.by_name[name]

    def panel(self, store: Store, other: Store | None, id: str, layer: str, side: int) -> Panel:
        """A picture of a sample. The requests for its tiles come together, and wait for the first to draw it."""
        with self._drawing:
            return self._panels(store, other, id, layer, side)

    def _draw(self, store: Store, other: Store | None, id: str, layer: str, side: int) -> Panel:
        return draw(self.sample(store, id), self.sample(other, id) if other and id in other else None, layer, side)
