"""`prep.run`: from raw data to a finished store and its manifest."""

from typing import Any, Literal, overload

from prep.cluster.clients import ClusterOptions
from prep.cluster.progress import Progress
from prep.locations import Location
from prep.passes.convert.conversion import Conversion, Named, Raw
from prep.passes.results import Estimate, Result
from prep.passes.runner import Terms


@overload
def run(
    recipe: Named, raw: Raw = None, out: Location | None = None, *, dry_run: Literal[True], **options: Any
) -> Estimate: ...
@overload
def run(
    recipe: Named, raw: Raw = None, out: Location | None = None, *, dry_run: Literal[False] = False, **options: Any
) -> Result: ...
def run(
    recipe: Named,
    raw: Raw = None,
    out: Location | None = None,
    *,
    manifest: Location | None = None,
    splits: Location | None = None,
    max_side: int | None = None,
    limit: int | None = None,
    max_rejected: float = 0.01,
    overwrite: bool = False,
    reconvert: bool = False,
    check: bool = True,
    dry_run: bool = False,
    scratch: Location | None = None,
    workers: int | None = None,
    scheduler: Location | None = None,
    slurm: Location | None = None,
    dashboard: str | None = None,
    quiet: bool = False,
    **options: Any,
) -> Result | Estimate:
    """Convert raw data into a store, as `prep run` does. Printing the result gives the command's summary.

    - `recipe` is a name, a Python file or a `Recipe` class, and `options` are its own, such as `far`.
    - `raw` is one or more folders, archives or URLs, by default `data/raw/<recipe>`. Compressed archives are unpacked
      in `scratch`.
    - `out` is the store, by default `data/stores/<recipe>.zarr`, and `manifest` the JSON file that describes it.
    - `splits` is a file with lines of `name split`, which override the recipe's splits by scene or id.
    - `max_side` shrinks samples to this longer side, and `limit` takes only the first samples by id.
    - `max_rejected` is the share of damaged samples above which it raises `TooManyRejected`.
    - `overwrite` allows a change that loses something, and repairs damage. `reconvert` converts every sample again.
    - `check=False` goes on although the first samples look misread.
    - `dry_run` writes no store, and returns an `Estimate`.
    - `workers` is the number of processes: 0 works in this one, and None fits the cores and the memory. `scheduler` is
      the address or file of a running Dask cluster, `slurm` a TOML file for starting workers as SLURM jobs, and
      `dashboard` the address of Dask's dashboard. `quiet` turns off the progress on standard error. These five mean the
      same in every function that takes them.
    """
    cluster, progress = ClusterOptions(workers, scheduler, slurm, dashboard), Progress.new(quiet)
    numbers = {"max_side": max_side, "limit": limit, "max_rejected": max_rejected}
    conversion = Conversion.of(
        recipe, options, raw, out, scratch, splits=splits, reconvert=reconvert, check=check, **numbers
    )
    if dry_run:
        return conversion.estimate(cluster, progress)
    return conversion.run(Terms(cluster, progress, manifest, overwrite))
