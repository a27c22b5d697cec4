"""What differs between two manifests, and why."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.fields import DEPTH_MASK, Array
from prep.manifest.record import Manifest
from prep.schema.manifest import Summary
from prep.schema.records import to_json
from prep.store.tables import column, field_names, with_status

SOURCE, OPTION, VERSION, MASKS, UNKNOWN = "source bytes", "option", "recipe version", "mask model", "unknown"


def derivation_cause(key: str) -> str:
    return MASKS if key == DEPTH_MASK.name else f"derived field {key}"


@dataclass(frozen=True)
class Group:
    """Samples in which the same fields changed for the same causes."""

    fields: list[str]
    causes: list[str]
    ids: pa.Array


@dataclass(frozen=True)
class Difference:
    """What differs between two manifests, as `prep.diff` returns it. It is true if anything does.

    The mappings from `recipe` to `totals` hold (before, after) for the keys that differ, and `derived` has one such for
    each derived field. `added` and `removed` are ids, `moved` has ids by their old and new split, and `changed` groups
    ids by the fields that changed and the causes. These four need both manifests' tables: `by_sample` is false if one
    was missing. `metric` says whether distances are in metres.
    """

    recipe: dict[str, Any]
    options: dict[str, Any]
    masks: dict[str, Any]
    derived: dict[str, dict[str, Any]]
    statistics: dict[str, Any]
    totals: dict[str, Any]
    metric: bool = True
    by_sample: bool = False
    added: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))
    removed: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))
    moved: dict[tuple[str, str], pa.Array] = field(default_factory=dict)
    changed: list[Group] = field(default_factory=list)

    def __bool__(self) -> bool:
        heads = (self.recipe, self.options, self.masks, self.derived, self.statistics, self.totals)
        return any(heads) or bool(self.moved or self.changed or len(self.added) or len(self.removed))

    def ids(self) -> list[str]:
        """The ids of all samples that were added, removed, moved or changed, sorted."""
        groups = (self.added, self.removed, *self.moved.values(), *(group.ids for group in self.changed))
        return sorted({id for group in groups for id in group.to_pylist()})

    def to_json(self) -> dict[str, Any]:
        """The difference as plain dicts and lists. Beside `different` and `by_sample`, it has only what differs."""
        record = {
            "recipe": self.recipe,
            "options": self.options,
            "masks": self.masks,
            "derived": self.derived,
            "depth_statistics": self.statistics,
            "totals": self.totals,
            "added": self.added.to_pylist(),
            "removed": self.removed.to_pylist(),
            "moved": [{"from": a, "to": b, "ids": ids.to_pylist()} for (a, b), ids in self.moved.items()],
            "changed": [{"fields": g.fields, "causes": g.causes, "ids": g.ids.to_pylist()} for g in self.changed],
        }
        return {"different": bool(self), "by_sample": self.by_sample} | {k: v for k, v in record.items() if v}


def unequal(a: Mapping[str, Any] | None, b: Mapping[str, Any] | None) -> dict[str, Any]:
    a, b = a or {}, b or {}
    return {key: (a.get(key), b.get(key)) for key in sorted({*a, *b}) if a.get(key) != b.get(key)}


def _settings(summary: Summary) -> dict[str, Any]:
    return {**summary.options, "limit": summary.limit, "splits": summary.splits_from}


def _pass_settings(summary: Summary, key: str) -> dict[str, Any]:
    if not (found := summary.derived.get(key)):
        return {}
    return {"pass": found.name, "pass version": found.version, "reads": sorted(found.inputs), **found.options}


def _totals(summary: Summary) -> dict[str, Any]:
    totals = {"samples": summary.samples, "digest": summary.digest, "source_digest": summary.source_digest}
    totals |= {f"{name} digest": digest for name, digest in summary.other_digests.items()}
    totals |= {f"in {split}": count for split, count in summary.splits.items()}
    totals |= {f"with {name}": count for name, count in summary.fields.items()}
    for status, reasons in (("skipped", summary.skipped), ("rejected", summary.rejected)):
        totals |= {f"{status}, {reason}": entry.count for reason, entry in reasons.items()}
    return totals | {"excluded": summary.excluded_samples}


def compared_columns(name: str) -> bool:
    return name in ("id", "split", "status", "source", "listing") or name.endswith("_digest")


def compare(before: Manifest, after: Manifest) -> Difference:
    a, b = before.summary, after.summary
    keys = sorted({*a.derived, *b.derived} - {DEPTH_MASK.name})
    heads = (
        unequal(to_json(a.recipe), to_json(b.recipe)),
        unequal(_settings(a), _settings(b)),
        unequal(a.masks, b.masks),
        {key: changes for key in keys if (changes := unequal(_pass_settings(a, key), _pass_settings(b, key)))},
        unequal(to_json(a.depth_statistics), to_json(b.depth_statistics)),
        unequal(_totals(a), _totals(b)),
        all(each.depth.unit == "metres" for each in (a, b) if each.depth),
    )
    if before.table is None or after.table is None:
        return Difference(*heads)
    old, new = with_status(before.table, "ok"), with_status(after.table, "ok")
    places = pc.fill_null(pc.index_in(old["id"], value_set=new["id"].combine_chunks()), -1).to_numpy()
    in_old = np.flatnonzero(places >= 0)
    in_new = places[in_old]
    ids = old["id"].combine_chunks().take(in_old)

    def differs(name: str) -> Array:
        left, right = (pc.fill_null(column(table, name), 0).to_numpy() for table in (old, new))
        return np.asarray(left[in_old] != right[in_new])

    moved = {}
    was, now = old["split"].take(in_old), new["split"].take(in_new)
    for first in sorted(a.splits):
        for second in sorted(b.splits.keys() - {first}):
            if len(some := ids.filter(pc.and_(pc.equal(was, first), pc.equal(now, second)).combine_chunks())):
                moved[first, second] = some

    fields = {name: differs(f"{name}_digest") for name in sorted({*field_names(old), *field_names(new)})}
    causes = _causes(fields, differs("source"), differs("listing"), a, b)
    return Difference(
        *heads,
        by_sample=True,
        added=new["id"].combine_chunks().filter(np.bincount(in_new, minlength=len(new)) == 0),
        removed=old["id"].combine_chunks().filter(places < 0),
        moved=moved,
        changed=_grouped(ids, fields, causes),
    )


def _causes(fields: dict[str, Array], source: Array, listing: Array, a: Summary, b: Summary) -> dict[str, Array]:
    """For each cause, the samples that it can account for."""
    makers = a.derived_fields | b.derived_fields

    def changed(key: str | None) -> Array:
        own = (differs for name, differs in fields.items() if makers.get(name) == key)
        return np.asarray(np.any([np.zeros(len(source), bool), *own], axis=0))

    converted, options, version = changed(None), a.options != b.options, a.recipe != b.recipe
    causes = {
        # An option may choose other files, and then their bytes are not the cause.
        SOURCE: source & ~listing if options or version else source | (listing & converted),
        OPTION: converted & options,
        VERSION: converted & version,
    }
    causes[UNKNOWN] = converted & ~np.any(list(causes.values()), axis=0)
    for key in sorted(set(makers.values())):
        # Where its inputs have changed, they are the cause, unless the pass has changed too.
        redone = key in a.derived and key in b.derived and a.derived[key] != b.derived[key]
        causes[derivation_cause(key)] = changed(key) & (~converted | redone)
    return causes


def _grouped(ids: pa.Array, fields: dict[str, Array], causes: dict[str, Array]) -> list[Group]:
    flags = [*fields.values(), *causes.values()]
    codes = np.zeros(len(ids), np.uint64)
    for bit, flag in enumerate(flags):
        codes |= flag.astype(np.uint64) << np.uint64(bit)
    groups = []
    for code in np.unique(codes[codes > 0]):
        members = codes == code
        one = members.argmax()
        named = ([name for name, flag in kind.items() if flag[one]] for kind in (fields, causes))
        groups.append(Group(next(named), next(named), ids.filter(members)))
    return sorted(groups, key=lambda group: -len(group.ids))
