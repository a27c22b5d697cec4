"""`prep.export`: a store's samples for code that wants another format."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

from prep import locations, registry
from prep.cluster.clients import ClusterOptions
from prep.cluster.progress import Progress
from prep.cluster.stopping import stoppable
from prep.errors import PrepError
from prep.evaluation.ground_truth import depth_mask
from prep.exporting import files, smaller
from prep.exporting.files import Exported
from prep.exporting.selection import Extract
from prep.locations import Location
from prep.passes.results import Result
from prep.passes.runner import Terms
from prep.store.reader import Store

Form = Literal["folders", "webdataset", "zarr"]


def export(
    store: Location,
    out: Location,
    as_: Form,
    *,
    split: str | None = None,
    fields: str | Sequence[str] | None = None,
    max_side: int | None = None,
    per_metre: float | None = None,
    masks: bool = True,
    manifest: Location | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: Location | None = None,
    slurm: Location | None = None,
    dashboard: str | None = None,
    quiet: bool = False,
) -> Exported | Result:
    """Write a store's samples to `out` in another form, as `prep export` does.

    `as_` is "folders", "webdataset", or "zarr" for a smaller store, which returns a `Result`. `split` and `fields`
    choose what to write, and `max_side` shrinks it. In files, depth is float32 metres, or with `per_metre` a 16-bit PNG
    with so many counts to the metre. `masks=False` exports rendered depth without the mask that it otherwise requires.
    """
    terms = Terms(ClusterOptions(workers, scheduler, slurm, dashboard), Progress.new(quiet), manifest, overwrite)
    if as_ not in get_args(Form):
        raise PrepError(f"--as is folders, webdataset or zarr, not {as_!r}.")
    if per_metre is not None and not (math.isfinite(per_metre) and per_metre > 0):
        raise PrepError(f"--per-metre must be above 0, such as 1000 for millimetres, not {per_metre:g}.")
    if not os.fspath(out):
        raise PrepError("The export's path is empty. Is a shell variable unset?")
    extract = Extract.of(Store(registry.store_of(store)), split, fields, max_side, masks)
    source, place = (locations.real(locations.absolute(each)) for each in (extract.store.location, out))
    if Path(place).is_relative_to(source) or Path(source).is_relative_to(place):
        raise PrepError(f"{place} is the store, lies in it or holds it. Give the export a place of its own.")
    if per_metre and (as_ == "zarr" or "depth" not in extract.fields):
        raise PrepError("--per-metre makes `depth` a 16-bit PNG, so it needs that field, and folders or webdataset.")
    if masks and "depth" in extract.fields:
        depth_mask(extract.store, extract.store.positions(split, ["depth"]), "--no-masks")
    if as_ == "zarr":
        return smaller.write(extract, locations.absolute(out), terms)
    if manifest or locations.is_url(place):
        raise PrepError(f"--as {as_} writes to a folder on a disk, and has no manifest. Only --as zarr takes those.")
    with stoppable():
        return files.write(extract, place, as_, per_metre, terms)
