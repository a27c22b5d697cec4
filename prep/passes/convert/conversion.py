"""One conversion as it was asked for: checking its options, and running or estimating it."""

import dataclasses
import gc
import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from prep import locations, registry, usercode
from prep.cluster.clients import ClusterOptions
from prep.cluster.progress import Progress
from prep.cluster.stopping import stoppable
from prep.errors import PrepError
from prep.fields import decoded_name
from prep.locations import Location
from prep.options import check_count, configured
from prep.passes import exclude
from prep.passes.convert import plan as planning
from prep.passes.convert import splits as splitting
from prep.passes.convert.build import Build
from prep.passes.convert.estimate import estimate
from prep.passes.results import Estimate, Outlook, Result
from prep.passes.runner import Runner, Terms
from prep.recipe import Recipe
from prep.schema.manifest import Header
from prep.schema.records import DepthMeaning, RecipeVersion, to_json
from prep.source import Source
from prep.source.scratch import Scratch
from prep.store.reader import BUILDING

type Named = Location | type[Recipe]
type Raw = Location | Sequence[Location] | None


def _check_numbers(limit: int | None, max_side: int | None, max_rejected: float) -> None:
    check_count("limit", limit)
    check_count("max_side", max_side)
    if not 0 <= max_rejected <= 1:
        raise PrepError(f"--max-rejected is a share from 0 to 1, not {max_rejected}.")


def check_apart(store: str, others: dict[str, str]) -> None:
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


@dataclasses.dataclass(frozen=True)
class Conversion:
    """A recipe with its options, its raw data, and the store to make. The names in the file `exclude` are left out."""

    recipe: Recipe
    roots: list[str]
    store: str
    cache: str
    splits: Location | None = None
    max_side: int | None = None
    limit: int | None = None
    max_rejected: float = 0.01
    reconvert: bool = False
    check: bool = True
    exclude: Location | None = None

    @classmethod
    def of(
        cls,
        recipe: Named,
        options: Mapping[str, Any],
        raw: Raw,
        out: Location | None,
        scratch: Location | None,
        **more: Any,
    ) -> "Conversion":
        """Check the options, and fill in the default places."""
        kind = recipe if isinstance(recipe, type) else registry.find(os.fspath(recipe))
        chosen = configured(kind, options)
        _ = chosen.scale  # raises on impossible bounds, before any archive is opened
        given = [raw] if isinstance(raw, str | os.PathLike) else raw or [locations.default_raw(kind.name)]
        if not all(map(os.fspath, [*given, *([] if out is None else [out])])):
            raise PrepError("--raw or --out is empty. Is a shell variable unset?")
        places = out or locations.default_store(kind.name), scratch or locations.default_scratch()
        store, cache = map(locations.absolute, places)
        made = cls(chosen, list(map(locations.absolute, given)), store, cache, **more)
        _check_numbers(made.limit, made.max_side, made.max_rejected)
        check_apart(made.place, dict.fromkeys(made.roots, "--raw") | {cache: "--scratch"})
        return made

    @property
    def place(self) -> str:
        return locations.real(self.store)

    @contextmanager
    def _reading(self, progress: Progress) -> Iterator[tuple[Scratch, Header, Callable[[], planning.Plan]]]:
        """The scratch folder, what was asked for, and a function that scans the raw data."""
        name = f"{hashlib.sha256(os.fsencode(self.place)).hexdigest()[:16]}.prep-scratch"
        with stoppable(), Scratch(Path(self.cache, name), progress.say, progress.check_stopped) as copies:
            splits = splitting.read(self.splits) if self.splits else None

            @_without_collection()
            def make_plan() -> planning.Plan:
                raw = Source(self.roots, copies, self.recipe.unused)
                plan = planning.make(self.recipe, raw, splits, self.limit, self.max_side)
                copies.stop_remembering()
                return plan

            yield copies, _asked(self.recipe, self.max_side, self.limit, splits.origin if splits else ""), make_plan

    def _runner(self, terms: Terms) -> Runner:
        runner = Runner(self.store, BUILDING, terms)
        check_apart(self.place, {str(runner.destination.path): "--manifest"})
        for root in self.roots:
            Source.check_exists(root)
        return runner

    def _excluded(self, listed: list[str] | None, plan: planning.Plan) -> set[str] | None:
        if listed is None:
            return None
        known = {name for item in plan.items for name in (item.id, item.scene)} | {skip.id for skip in plan.skips}
        # The list may be about samples that a limit has cut off.
        return exclude.checked(listed, known | {*listed} if self.limit else known, self.store, plan.items[0].id)

    def run(self, terms: Terms) -> Result:
        with self._reading(terms.progress) as (copies, asked, make_plan):
            runner, listed = self._runner(terms), exclude.read(self.exclude) if self.exclude else None
            with runner.locked(converting=True):
                build = Build(runner, copies, self.reconvert, self.max_rejected, self.check)
                runner.destination.check(runner.before, asked)
                plan = make_plan()
                after, converted = build.run(plan, _planned(asked, plan), self._excluded(listed, plan))
                copies.clear()
                return dataclasses.replace(runner.result(after, converted, plan.unread), checked=build.checked)

    def estimate(self, cluster: ClusterOptions, progress: Progress) -> Estimate:
        """What the whole conversion would cost."""
        with self._reading(progress) as (_, _, make_plan):
            return estimate(make_plan(), cluster)

    def outlook(self, terms: Terms) -> Outlook:
        """What `run` would do to the store as it is. Raises what would refuse that run before its first sample."""
        with self._reading(terms.progress) as (copies, asked, make_plan):
            runner, listed = self._runner(terms), exclude.read(self.exclude) if self.exclude else None
            runner.load(converting=True)
            runner.destination.check(runner.before, asked)
            build = Build(runner, copies, self.reconvert, self.max_rejected, self.check)
            plan = make_plan()
            items, samples, is_current = build.pending(plan, _planned(asked, plan), self._excluded(listed, plan))
            cost = estimate(dataclasses.replace(plan, items=items), terms.options) if items else None
            return Outlook(samples, runner.before.summary if runner.before else None, is_current, cost)
