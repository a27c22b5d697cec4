"""What a run may not do, without `--overwrite`, to a finished store or to the shards of an unfinished one."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from prep.fields import decoded_name
from prep.manifest.record import Manifest
from prep.passes.convert.plan import Plan
from prep.schema.manifest import Header
from prep.schema.records import Derivation, RecipeVersion
from prep.store.tables import column, field_names, with_status
from prep.units import flag


def _some(ids: list[str]) -> str:
    return f"{len(ids):,} sample(s), such as {min(ids)}"


def _converted(samples: pa.Table) -> pa.Table:
    """The samples that have arrays, whether or not they are excluded."""
    excluded = pc.and_(pc.equal(samples["status"], "excluded"), pc.is_null(column(samples, "reason")))
    return samples.filter(pc.or_(pc.equal(samples["status"], "ok"), excluded))


def losses(
    recipe: RecipeVersion, options: Mapping[str, Any], samples: pa.Table, header: Header, plan: Plan
) -> Iterator[str]:
    """What a plan would take from `samples`, which were converted with this recipe and these options."""
    was, now = recipe.name, header.recipe.name
    if was != now:
        yield f"replace its {was} data with {now}"
        return
    for name, value in header.options.items():
        # An option that is newer than the samples was unset for them.
        default, is_later = getattr(type(plan.recipe), name, value), name in plan.recipe.later_options
        if (earlier := options.get(name, None if options and (default is None or is_later) else value)) != value:
            earlier, value = (default if is_later and each is None else each for each in (earlier, value))
            yield f"change {flag(name)} from {earlier} to {value}"
    planned, held = {item.id: item for item in plan.items}, _converted(samples)
    dropped, poorer = list[str](), dict[str, list[str]]()
    for id, roles in zip(held["id"].to_pylist(), held["roles"].to_pylist(), strict=True):
        if not (item := planned.get(id)):
            dropped.append(id)
            continue
        for role in roles.splitlines():
            if not item.files.get(role):
                poorer.setdefault(role, []).append(id)
    if dropped:
        yield f"drop {_some(dropped)} ({'because of --limit' if header.limit else 'is some of --raw missing?'})"
    for role, ids in poorer.items():
        yield f"drop the {role} file of {_some(ids)} (is some of --raw missing?)"


def moved(old: Manifest, plan: Plan) -> list[str]:
    """The samples that a new source of splits puts in another split."""
    if old.summary.splits_from == plan.splits_from:
        return []
    held = with_status(old.table, "ok")
    splits = dict(zip(held["id"].to_pylist(), held["split"].to_pylist(), strict=True))
    return [item.id for item in plan.items if splits.get(item.id, item.split) != item.split]


def result_losses(old: Manifest, new: Manifest) -> Iterator[str]:
    """The losses that show only after converting."""
    assert new.table is not None
    before, after = with_status(old.table, "ok"), _converted(new.table)
    places = pc.index_in(before["id"], value_set=after["id"].combine_chunks())
    if places.null_count:
        lost = before["id"].filter(pc.is_null(places)).to_pylist()
        why = new.table.filter(pc.equal(new.table["id"], min(lost))).to_pylist()[0]
        where = f", in {why['file']}" if why.get("file") else ""
        yield f"drop {_some(lost)}, which is now {why['status']}: {why.get('reason')}{where}"
    for name in field_names(before):
        if name in old.summary.other_digests:
            continue
        gone = pc.and_(pc.is_valid(places), pc.is_null(column(after, f"{name}_digest").take(places)))
        ids = before["id"].filter(pc.and_(gone, pc.is_valid(before[f"{name}_digest"]))).to_pylist()
        if ids:
            yield f"drop `{name}` from {_some(ids)}"


def is_displaced(derivation: Derivation, header: Header) -> bool:
    """Whether the recipe now has a field of its own under a derived field's name."""
    return any(decoded_name(field.name) in header.declared for field in derivation.writes)


def plan_losses(old: Manifest, header: Header, plan: Plan) -> Iterator[str]:
    was = old.summary
    yield from losses(was.recipe, was.options, old.table, header, plan)
    yield from (f"drop the derived `{key}`" for key, each in was.derived.items() if is_displaced(each, header))
    if was.recipe.name == plan.recipe.name and (ids := moved(old, plan)):
        origins = f"from {was.splits_from!r} to {plan.splits_from!r}"
        yield f"move {_some(ids)}, to another split, as the splits change {origins}"
