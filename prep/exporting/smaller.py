"""`--as zarr`: a conversion whose raw data is a finished store."""

import dataclasses
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from prep.errors import PrepError, Unusable
from prep.exporting.selection import Extract
from prep.fields import Sample
from prep.geometry.curves import Curve
from prep.manifest.destination import locate
from prep.manifest.record import Manifest
from prep.passes.convert import plan as planning
from prep.passes.convert.build import Build
from prep.passes.convert.conversion import check_apart
from prep.passes.results import Result
from prep.passes.runner import Runner, Terms
from prep.recipe import Dataset, Files, Item, Recipe
from prep.schema.manifest import Header
from prep.source import Source
from prep.source.scratch import Scratch
from prep.store import metadata
from prep.store.reader import BUILDING


@dataclass(frozen=True)
class FromStore(Recipe):
    """Copies samples. An item's data is the digests of its arrays, or the reason why the store lacks it."""

    extract: Extract

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.extract.store.attributes.recipe.name

    @classmethod
    def is_built_in(cls) -> bool:
        return True

    @property
    def scale(self) -> Curve:
        return depth.curve if (depth := self.extract.store.depth) else Curve()

    def describe(self, raw: Source | None = None) -> Dataset:
        store, layout = self.extract.store, self.extract.store.attributes.layout
        return Dataset(tuple(self.extract.stored), store.depth, layout.tile, layout.largest)

    def scan(self, raw: Source | None = None) -> Iterator[Item]:
        """Samples that the store has dropped are carried over as skipped, since evaluation asks which are missing."""
        extract, digests = self.extract, [f"{field.name}_digest" for field in self.extract.stored]
        table = Manifest.in_store(extract.store.folder).table
        assert table is not None
        columns = {"id", "scene", "split", "time", "status", "reason", *digests} & {*table.column_names}
        for batch in table.select(sorted(columns)).to_batches(10_000):
            for row in (row for row in batch.to_pylist() if row["split"] and extract.split in (None, row["split"])):
                held, reason = [row.get(name) for name in digests], row.get("reason") or row["status"]
                data = reason if row["status"] != "ok" else held if any(held) else "has none of the exported fields"
                yield Item(row["id"], row["scene"], row["split"], {}, data, row.get("time"))

    def convert(self, files: Files) -> Sample:
        if isinstance(files.data, str):
            raise Unusable(files.data)
        files.record(repr(files.data).encode())
        return self.extract.read(files.id)


def _header(extract: Extract) -> Header:
    """The store's own, so that training and evaluation know the dataset. Derived fields become ordinary ones."""
    old = Header.taking(metadata.read_summary(extract.store.folder))
    max_side = min(filter(None, (old.options.get("max_side"), extract.max_side)), default=None)
    taken = {"exported_fields": list(extract.fields), "exported_split": extract.split}
    return old.with_derived({}).but(
        recipe=old.recipe.but(version=f"{old.recipe.version.removesuffix(', exported')}, exported"),
        options=old.options | {"max_side": max_side} | taken,
        declared=extract.fields,
        excluded=(),
        mask_classes=old.mask_classes if "depth" in extract.fields else (),
    )


def write(extract: Extract, out: str, terms: Terms) -> Result:
    recipe = FromStore(extract)
    items, dataset = list(recipe.scan()), recipe.describe()
    layout = planning.layout_of(recipe, dataset, items, extract.max_side)
    # The plan knows no file sizes to go by.
    layout = dataclasses.replace(layout, rows=min(layout.rows, extract.store.attributes.layout.rows))
    header, runner = _header(extract), Runner(out, BUILDING, terms)
    plan = planning.Plan(recipe, dataset, items, [], [], header.splits_from, layout, extract.max_side, [])
    check_apart(runner.workspace.store.location, {str(runner.destination.path): "--manifest"})
    if os.path.realpath(runner.destination.path) == os.path.realpath(locate(None, extract.store.location)):
        raise PrepError(
            f"{runner.destination.path} is the manifest of {extract.store.location}. "
            "Give the export another name, or --manifest another file."
        )
    with runner.locked(converting=True):
        build = Build(runner, Scratch(Path()), reconvert=False, max_rejected=0, check=False)
        return runner.result(*build.run(plan, header))
