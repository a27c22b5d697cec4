"""What a run may not do to a finished store without `--overwrite`."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow.compute as pc

from prep.engine.plan import Plan
from prep.errors import PrepError
from prep.manifest.record import UNSTEADY, Manifest, column, field_names, with_status
from prep.registry import flag


def _some(ids: list[str]) -> str:
    return f"{len(ids):,} sample(s), such as {min(ids)}"


def _before_converting(old: Manifest, header: Mapping[str, Any], plan: Plan) -> Iterator[str]:
    was, now = old.summary["recipe"]["name"], header["recipe"]["name"]
    if was != now:
        yield f"replace its {was} data with {now}"
        return
    for name, value in header["options"].items():
        if (earlier := old.summary["options"].get(name, value)) != value:
            yield f"change {flag(name)} from {earlier} to {value}"
    planned, held = {item.id: item for item in plan.items}, with_status(old.table, "ok")
    dropped, moved, poorer = list[str](), list[str](), dict[str, list[str]]()
    for id, split, roles in zip(*(held[name].to_pylist() for name in ("id", "split", "roles")), strict=True):
        if not (item := planned.get(id)):
            dropped.append(id)
            continue
        if item.split != split:
            moved.append(id)
        for role in roles.splitlines():
            if not item.files.get(role):
                poorer.setdefault(role, []).append(id)
    if dropped:
        yield f"drop {_some(dropped)} ({'because of --limit' if header['limit'] else 'is some of --raw missing?'})"
    for role, ids in poorer.items():
        yield f"drop the {role} file of {_some(ids)} (is some of --raw missing?)"
    if moved and old.summary["splits_from"] != header["splits_from"]:
        origins = f"from {old.summary['splits_from']!r} to {header['splits_from']!r}"
        yield f"move {_some(moved)}, to another split, as the splits change {origins}"


def _after_converting(old: Manifest, new: Manifest) -> Iterator[str]:
    assert new.table is not None
    before, after = with_status(old.table, "ok"), with_status(new.table, "ok")
    places = pc.index_in(before["id"], value_set=after["id"].combine_chunks())
    if places.null_count:
        lost = before["id"].filter(pc.is_null(places)).to_pylist()
        why = new.table.filter(pc.equal(new.table["id"], min(lost))).to_pylist()[0]
        yield f"drop {_some(lost)}, which is now {why['status']}: {why['reason']}, in {why.get('file')}"
    for name in field_names(before):
        if name in UNSTEADY:
            continue
        gone = pc.and_(pc.is_valid(places), pc.is_null(column(after, f"{name}_digest").take(places)))
        ids = before["id"].filter(pc.and_(gone, pc.is_valid(before[f"{name}_digest"]))).to_pylist()
        if ids:
            yield f"drop `{name}` from {_some(ids)}"


def _refuse(store: str, losses: Iterator[str]) -> None:
    if listed := "".join(f"\n  {loss}" for loss in losses):
        raise PrepError(
            f"{store} is finished, and this run would:{listed}\n"
            "It is untouched. Give --overwrite to go ahead, or --out to build another store."
        )


def check_plan(store: str, old: Manifest, header: Mapping[str, Any], plan: Plan) -> None:
    _refuse(store, _before_converting(old, header, plan))


def check_result(store: str, old: Manifest, new: Manifest) -> None:
    _refuse(store, _after_converting(old, new))
