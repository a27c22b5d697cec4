"""`prep.run`: from raw data to a finished store and its manifest."""

import dataclasses
import gc
import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, overload

import msgspec

from prep import locations, registry, usercode
from prep.cluster.clients import ClusterOptions
from prep.cluster.progress import Progress
from prep.cluster.stopping import stoppable
from prep.errors import PrepError
from prep.fields import decoded_name
from prep.locations import Location
from prep.options import configured
from prep.passes.convert import plan as planning
from prep.passes.convert import splits as splitting
from prep.passes.convert.build import Build
from prep.passes.convert.estimate import estimate
from prep.passes.results import Estimate, Result
from prep.passes.runner import Runner
from prep.recipe import Recipe
from prep.schema.manifest import Header
from prep.schema.records import DepthMeaning, RecipeVersion, to_json
from prep.source import Source
from prep.source.scratch import Scratch
from prep.store.reader import BUILDING

type Named = Location | type[Recipe]
type Raw = Location | Sequence[Location] | None


def _check_numbers(limit: int | None, max_side: int | None, max_rejected: float) -> None:
    for name, value in (("--limit", limit), ("--max-side", max_side)):
        if value is not None and (not isinstance(value, int) or value < 1):
            raise PrepError(f"{name} must be a whole number of at least 1, not {value!r}.")
    if not 0 <= max_rejected <= 1:
        raise PrepError(f"--max-rejected is a share from 0 to 1, not {max_rejected}.")


def _check_apart(store: str, others: dict[str, str]) -> None:
    """Refuse places inside the store, since replacing it removes all that is in it."""
    for place, option in others.items():
        if Path(os.path.realpath(place)).is_relative_to(store):
            raise PrepError(f"{option} {place} lies inside --out {store}. Give --out a folder of its own.")


@contextmanager
def _without_collection() -> Iterator[None]:
    """Turn the garbage collector off. A plan is millions of small objects, on which it would spend half the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _asked(recipe: Recipe, max_side: int | None, limit: int | None, splits_from: str) -> Header:
    """What the user has asked for, which is known before --raw is read."""
    unset = {name: None for name in recipe.later_options if getattr(recipe, name) == getattr(type(recipe), name)}
    return Header(
        recipe=RecipeVersion(recipe.name, usercode.version(type(recipe))),
        options=to_json(dataclasses.asdict(recipe) | unset | {"max_side": max_side}),
        limit=limit,
        splits_from=splits_from,
        mask_classes=recipe.mask_classes(),
    )


def _planned(asked: Header, plan: planning.Plan) -> Header:
    dataset = plan.dataset
    return asked.but(
        splits_from=plan.splits_from,
        depth=dataset.depth and msgspec.convert(to_json(dataset.depth.to_record()), DepthMeaning),
        declared=tuple(sorted({decoded_name(field.name) for field in dataset.fields})),
        info=to_json(dict(dataset.info)),
        notes=tuple(plan.notes),
    )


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
    """Turn raw data into a store, as `prep run` does. Printing the result gives the command's summary.

    `recipe` is a name, a Python file or a `Recipe` class. `quiet` turns off the progress on standard error.
    `check=False` is --no-check.
    """
    kind = recipe if isinstance(recipe, type) else registry.find(os.fspath(recipe))
    chosen = configured(kind, options)
    _ = chosen.scale  # raises on impossible bounds, before any archive is opened
    _check_numbers(limit, max_side, max_rejected)
    cluster = ClusterOptions(workers, scheduler, slurm, dashboard)
    given = [raw] if isinstance(raw, str | os.PathLike) else raw or [locations.default_raw(kind.name)]
    if not all(map(os.fspath, [*given, *([] if out is None else [out])])):
        raise PrepError("--raw or --out is empty. Is a shell variable unset?")
    roots, store = list(map(locations.absolute, given)), locations.absolute(out or locations.default_store(kind.name))
    cache = locations.absolute(scratch or locations.default_scratch())
    place = store if locations.is_url(store) else os.path.realpath(store)
    _check_apart(place, dict.fromkeys(roots, "--raw") | {cache: "--scratch"})
    name = f"{hashlib.sha256(os.fsencode(place)).hexdigest()[:16]}.prep-scratch"
    copies = Scratch(Path(cache, name), Progress(quiet).say)

    with stoppable(), copies:
        own_splits = splitting.read(splits) if splits else None
        asked = _asked(chosen, max_side, limit, own_splits.origin if own_splits else "")

        @_without_collection()
        def make_plan() -> planning.Plan:
            plan = planning.make(chosen, Source(roots, copies, kind.unused), own_splits, limit, max_side)
            copies.stop_remembering()
            return plan

        if dry_run:
            return estimate(make_plan(), cluster)
        runner = Runner(store, BUILDING, manifest, overwrite, cluster, quiet)
        _check_apart(place, {str(runner.destination.path): "--manifest"})
        for root in roots:
            Source.check_exists(root)
        with runner.locked(converting=True):
            build = Build(runner, copies, reconvert, max_rejected, check)
            runner.destination.check(runner.before, asked)
            plan = make_plan()
            after, converted = build.run(plan, _planned(asked, plan))
            copies.clear()
            return dataclasses.replace(runner.result(after, converted, plan.unread), checked=build.checked)
