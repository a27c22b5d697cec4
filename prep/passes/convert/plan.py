"""From raw data to the list of samples to convert, and the layout of their store."""

import itertools
import math
from bisect import bisect_left
from dataclasses import dataclass
from operator import attrgetter

import pyarrow as pa

from prep import kinds, usercode
from prep.errors import BadSample, PrepError
from prep.geometry.resample import fitted
from prep.passes.convert.sample import Converter
from prep.passes.convert.splits import Splits
from prep.passes.results import unread_lines
from prep.places import SPLITS
from prep.recipe import Dataset, Item, Note, Recipe, Skip
from prep.schema.layout import Layout
from prep.source import Source
from prep.source.archives import Unread

# A sample costs some work however small its files are.
_LEAST_WORK = 100e3
_SHARD_WORK, _MOST_WORK, _MOST_ROWS = 32e6, 1e9, 4096
_FEWEST_SHARDS, _ENOUGH_SHARDS = 4, 256


@dataclass(frozen=True)
class Plan:
    """`items` are sorted by id. The layout suits the whole dataset, whatever `--limit` has left of it."""

    recipe: Recipe
    dataset: Dataset
    items: list[Item]
    skips: list[Skip]
    notes: list[str]
    splits_from: str
    layout: Layout
    max_side: int | None
    unread: list[Unread]

    def converter(self, layout: Layout) -> Converter:
        curve = self.dataset.depth.curve if self.dataset.depth else self.recipe.scale
        return Converter(self.recipe, layout, curve, self.max_side, _failures(self.recipe))

    def labels(self, ids: list[str] | None = None) -> pa.Table:
        """The scene, split and time of every item, or of those with these ids."""
        items = self.items
        if ids is not None:
            items = [items[bisect_left(items, id, key=attrgetter("id"))] for id in ids]
        times = pa.array(map(attrgetter("time"), items), pa.float64())
        return _table(items, ("id", "scene", "split")).append_column("time", times)

    def skipped(self) -> pa.Table:
        table = _table(self.skips, Skip._fields)
        return table.append_column("status", pa.repeat("skipped", len(table)))


def _failures(recipe: Recipe) -> usercode.Failures:
    return usercode.Failures(f"The recipe {recipe.name}", type(recipe), may_reject=True)


def _table(records: list[Item] | list[Skip], names: tuple[str, ...]) -> pa.Table:
    return pa.table({name: pa.array(map(attrgetter(name), records), pa.string()) for name in names})


def _rows_per_shard(items: list[Item]) -> int:
    # Distinct files, since all of NYU is one.
    some = items[:: -(-len(items) // 2000)]
    sizes = {(file.path, file.offset): file.size for item in some for file in item.files.values() if file}
    work = max(sum(sizes.values()) / len(some), _LEAST_WORK)
    shards = min(max(work * len(items) / _SHARD_WORK, _FEWEST_SHARDS), _ENOUGH_SHARDS)
    return max(1, min(math.ceil(len(items) / shards), int(_MOST_WORK / work), _MOST_ROWS))


def layout_of(recipe: Recipe, dataset: Dataset, items: list[Item], max_side: int | None) -> Layout:
    """How the store of these items is cut into shards and chunks."""
    stored, tile, largest = kinds.declared(dataset.fields, recipe.name), dataset.tile, dataset.largest
    if max_side:
        stored += tuple(kinds.of(field).decoded_field for field in stored)
        tile, largest = fitted(tile, max_side), (min(largest[0], max_side), min(largest[1], max_side))
    return Layout(tuple({field.name: field for field in stored}.values()), _rows_per_shard(items), tile, largest)


def _nothing_found(recipe: Recipe, raw: Source, skips: list[Skip], notes: list[str]) -> PrepError:
    lines = [f"No {recipe.name} samples in {', '.join(raw.roots)}."]
    for reason, group in itertools.groupby(sorted(skips, key=attrgetter("reason")), attrgetter("reason")):
        first, *others = group
        lines.append(f"Skipped {1 + len(others):,}: {reason}, such as {first.file or first.id}")
    lines += [*notes, f"Looked for: {recipe.layout}"] if recipe.layout else notes
    lines += [f"Found: {raw.describe()}", *unread_lines(raw.unread())]
    if needed := recipe.download_help():
        lines.append(f"What {recipe.name} needs: {needed}")
    return PrepError("\n".join(lines))


def _admitted(item: Item, recipe: Recipe, splits: Splits | None) -> Item | Skip:
    if splits:
        item = item._replace(split=splits.of(item.id, item.scene, recipe.places.of(item.scene)) or item.split)
    lacking = [role for role in recipe.needs if not item.files.get(role)]
    if lacking or item.split is None:
        reason = f"no {' or '.join(lacking)} file" if lacking else "in none of the dataset's split lists"
        return Skip(item.id, reason, next((file.name for file in item.present().values()), ""))
    if item.split not in SPLITS:
        raise PrepError(f"{recipe.name} puts {item.id} in the split {item.split!r}. It must be train, val or test.")
    if item.time is not None and (isinstance(item.time, str) or not math.isfinite(item.time)):
        raise PrepError(f"{recipe.name} gives {item.id} the time {item.time!r}. It must be a finite number, or None.")
    return item if item.time is None else item._replace(time=float(item.time))


def make(recipe: Recipe, raw: Source, splits: Splits | None, limit: int | None, max_side: int | None) -> Plan:
    items, skips, notes, scenes = list[Item](), list[Skip](), set[str](), set[str]()
    try:
        with _failures(recipe)("to scan --raw"):
            for found in recipe.scan(raw):
                if isinstance(found, Item):
                    if splits:
                        scenes.add(found.scene)
                    found = _admitted(found, recipe, splits)
                if isinstance(found, Note):
                    notes.add(found.text)
                elif isinstance(found, Skip):
                    skips.append(found)
                else:
                    items.append(found)
            skips.sort()
            if not items:
                raise _nothing_found(recipe, raw, skips, sorted(notes))
            dataset = recipe.described(raw)
    except BadSample as error:
        raise PrepError(
            f"Cannot use {error.file or 'a file in --raw'}: {error}. Mend it, or restore it from the download."
        ) from None
    items.sort(key=attrgetter("id"))
    for first, second in itertools.pairwise(items):
        if first.id == second.id:
            places = {file.place for item in (first, second) for file in item.present().values()}
            raise PrepError(f"Two samples have the id {first.id}, from {', '.join(sorted(places))}. Keep one in --raw.")
    origin = dataset.splits
    if splits:
        names = {*scenes, *map(recipe.places.of, scenes), *(item.id for item in items), *(skip.id for skip in skips)}
        splits.check_names(names, f"{items[0].scene!r} or {items[0].id!r}")
        origin = f"{splits.origin}, else {origin}"
    layout = layout_of(recipe, dataset, items, max_side)
    return Plan(recipe, dataset, items[:limit], skips, sorted(notes), origin, layout, max_side, raw.unread())
