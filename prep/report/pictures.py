"""A sample's fields as pictures."""

from collections.abc import Collection, Iterator
from functools import cached_property

import numpy as np

from prep import fields, kinds
from prep.errors import BadSample, DamagedStore
from prep.fields import Array, Sample, Size
from prep.geometry import resample
from prep.kinds import Frame, drawing
from prep.kinds.drawing import Canvas, Panel
from prep.store.reader import Store

type Ends = tuple[float, float]
SIDE = 560
PHOTO, DEPTH, SKY = fields.RGB.name, fields.DEPTH.name, fields.SKY.name


def in_order(store: Store, names: Collection[str]) -> list[str]:
    """Fields in the order in which pages draw them."""
    return sorted(names, key=lambda n: (n != PHOTO, n != DEPTH, kinds.NAMES.index(store.types[n].kind), n))


class Pictures:
    """Draws one sample. It reads each field once, at full size, when a picture first needs it."""

    def __init__(self, store: Store, id: str) -> None:
        self.store, self.id = store, id
        self.names = in_order(store, store.fields_of(id))
        self._stored: Sample = {}
        self._photos: dict[Size, Array] = {}

    def stored(self, name: str) -> Array:
        if name not in self._stored:
            try:
                self._stored |= self.store.arrays(self.id, [name])
            except BadSample as error:
                raise DamagedStore(f"Cannot decode {self.id} of {self.store.location}: {error}.") from None
        return self._stored[name]

    @cached_property
    def size(self) -> Size:
        grids = [name for name in self.names if self.store.types[name].per_pixel]
        return resample.size_of(self.stored(grids[0])) if grids else (1, 1)

    def has_curve(self, name: str) -> bool:
        """Whether this field is the depth that the store's curve and unit describe."""
        return name == DEPTH and name in self.names and self.store.depth is not None

    @property
    def is_metric(self) -> bool:
        return bool(self.store.depth and self.store.depth.unit == "metres")

    @cached_property
    def distances(self) -> Array:
        """The sample's depth with its curve undone. The sky is NaN."""
        return self.store.distances({name: self.stored(name) for name in (DEPTH, SKY) if name in self.names})

    @cached_property
    def ends(self) -> Ends | None:
        """The ends of the colour bar for its depth."""
        return drawing.span(self.distances) if self.has_curve(DEPTH) else None

    def _at_both_sizes(self, names: Collection[str], size: Size) -> tuple[Sample, Sample]:
        whole = {name: self.distances if self.has_curve(name) else self.stored(name) for name in names}
        whole = {name: each.astype(np.float32) if each.dtype == np.float16 else each for name, each in whole.items()}
        return whole, Frame(whole, self.store.types, self.size).resized(size).arrays

    def photo(self, side: int = SIDE) -> Array:
        """The photo as 8-bit RGB, or plain grey if the sample has none. Every picture of this size shares it."""
        size = resample.fitted(self.size, side)
        if PHOTO not in self.names:
            return np.full((*size, 3), 128, np.uint8)
        if size not in self._photos:
            self._photos[size] = drawing.eight_bit(self._at_both_sizes([PHOTO], size)[1][PHOTO])
        return self._photos[size]

    def panels(self, name: str, side: int = SIDE, ends: Ends | None = None) -> Iterator[Panel]:
        """One field's pictures, whose longer side is at most `side`. `ends` replaces those of its depth's bar."""
        if name not in self.names or not (kind := kinds.of(self.store.types[name])).picture_titles:
            return
        types, photo, wanted = self.store.types, self.photo(side), (*kind.drawn_with, kind.moves_with)
        if name == PHOTO:
            yield Panel("Photo", photo)
            return
        others = [n for n in self.names if n in fields.STANDARD and fields.STANDARD[n].kind in wanted]
        whole, small = self._at_both_sizes({name, *others}, resample.size_of(photo))
        shown = {PHOTO: photo} | small if PHOTO in self.names else small
        by_kind = {types[n].kind: values for n, values in shown.items() if n in fields.STANDARD}
        bars = {DEPTH: ends} if name == DEPTH and (ends := ends or self.ends) else {}
        yield from kind.panels(small[name], Canvas(photo, self.size, by_kind, whole, bars, list(bars) * self.is_metric))

    def gallery(self, names: Collection[str] | None = None, ends: Ends | None = None) -> list[Panel]:
        """The pictures that show these fields. By default, that is all fields, each of them once."""
        own = {name: kinds.of(self.store.types[name]) for name in self.names}
        held = {kind.field.kind for name, kind in own.items() if names is None or name in names}
        if names is None:
            chosen = [n for n in own if n not in fields.STANDARD or held.isdisjoint(own[n].shown_by)]
        else:
            chosen = [n for n in own if n in names or not held.isdisjoint(own[n].drawn_with)]
        return [panel for name in chosen for panel in self.panels(name, SIDE, ends)]

    def numbers(self, name: str) -> str:
        """A small field's values as text, or else its shape."""
        values = self.stored(name)
        if values.size > 16:
            return f"{name}: {' x '.join(map(str, values.shape))} values"
        lead, digits = f"{name} = ", "{:.12g}" if values.itemsize > 4 else "{:.7g}"
        return lead + np.array2string(values, 200, separator=", ", prefix=lead, formatter={"float_kind": digits.format})


def common_ends(*samples: Pictures) -> Ends | None:
    """The ends of one colour bar for the depth of all these samples."""
    found = [each.ends for each in samples if each.ends and not np.isnan(each.distances).all()]
    return (min(low for low, _ in found), max(high for _, high in found)) if found else None
