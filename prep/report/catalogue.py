"""`prep list`: the recipes, and the stores in the data folder."""

import inspect
import os
import textwrap
from collections.abc import Iterator

from prep import locations, registry, units
from prep.errors import PrepError
from prep.schema import summary
from prep.store import metadata
from prep.store.reader import BUILDING, RETIRING, finished


def _stores(folder: str) -> list[str]:
    if locations.is_url(folder):
        with locations.remote(folder) as (filesystem, path):
            names = [name.rstrip("/").rpartition("/")[2] for name in filesystem.glob(f"{path}/*")]
    else:
        names = os.listdir(folder) if os.path.isdir(folder) else []
    stems = {name.removesuffix(BUILDING).removesuffix(RETIRING) for name in names}
    return sorted(f"{folder}/{stem}" for stem in stems if stem.endswith(".zarr"))


def _state(store: str) -> str:
    try:
        found = metadata.read_summary(finished(store)[0])
    except PrepError as error:
        return str(error)
    needs = ", needs `prep masks`" if summary.unmasked(found) else ""
    return f"{found.recipe.name}, {units.samples(found.samples)} ({summary.splits(found.splits)}){needs}"


def lines() -> Iterator[str]:
    yield "Recipes:"
    for name in registry.names():
        for number, paragraph in enumerate(inspect.cleandoc(registry.find(name).__doc__ or "-").split("\n\n")[:2]):
            lead = f"  {'' if number else name:<13} "
            yield textwrap.fill(paragraph, 120, initial_indent=lead, subsequent_indent=" " * 16, break_on_hyphens=False)
    folder = f"{locations.data_folder()}/stores"
    stores = _stores(folder)
    yield f"\nStores in {units.path(folder)}:{'' if stores else ' none'}"
    yield from (units.printable(f"  {store.rpartition('/')[2]}: {_state(store)}") for store in stores)
