"""`prep.derive`: adding a field to a finished store, or removing one."""

import os
from collections.abc import Callable, Sequence
from graphlib import CycleError
from typing import Any

from prep import fields, kinds, registry, usercode
from prep.cluster import gpus
from prep.cluster.clients import ClusterOptions
from prep.cluster.progress import Progress
from prep.errors import PrepError, refuse
from prep.fields import Field, decoded_name
from prep.locations import Location
from prep.options import configured
from prep.passes.assembly import LABELS
from prep.passes.derive import plan
from prep.passes.derive.contract import Pass
from prep.passes.receipts import Receipts
from prep.passes.results import Result
from prep.passes.runner import Runner, Terms
from prep.schema.layout import Layout
from prep.schema.manifest import Header, Summary
from prep.schema.records import METRES, Derivation
from prep.schema.store import Attributes, Unfinished
from prep.store import tables
from prep.store.reader import finished


class _Function(Pass):
    """The short form: a function from one sample to one array."""

    batch_size = 1

    def __init__(self, function: Callable[[dict[str, Any]], Any]) -> None:
        object.__setattr__(self, "function", function)

    def apply(self, samples: list[dict[str, Any]]) -> list[Any]:
        return list(map(vars(self)["function"], samples))


def _names(names: Sequence[str], who: str) -> tuple[str, ...]:
    if isinstance(names, str) or not all(isinstance(name, str) for name in names):
        raise PrepError(f'{who} is a tuple of names, such as ("rgb",), not {names!r}.')
    return tuple(names)


def _of_function(
    store: Attributes, name: str, function: object, like: str | Field | None, reads: Sequence[str] | None
) -> Derivation:
    known = fields.STANDARD | {field.name: field for field in store.layout.fields}
    if not isinstance(like, Field) and like not in known:
        raise PrepError(f"`like` is the field that `{name}` resembles: a Field, or one of {', '.join(sorted(known))}.")
    field = kinds.of(like if isinstance(like, Field) else known[str(like)]).field.but(name=name)
    return Derivation(
        name="a function",
        version=usercode.version(function, ignored=[name]),
        options={},
        reads=_names(reads or (), "`reads`"),
        optional=() if reads else tuple(sorted({decoded_name(each.name) for each in store.converted_layout.fields})),
        writes=kinds.declared([field], "prep.derive"),
        scores={},
    )


def _of_pass(instance: Pass) -> Derivation:
    name, writes = instance.name or type(instance).__name__, instance.writes
    if not isinstance(writes, tuple | list) or not writes or not all(isinstance(each, Field) for each in writes):
        raise PrepError(f'{name} must say what it writes, as in: writes = (fields.DEPTH.but(name="teacher"),)')
    # A script's text says neither all nor only what its class does: it may have arguments, and much other code.
    in_script = (kind := type(instance)).__module__ == "__main__" or "<locals>" in kind.__qualname__
    return Derivation(
        name=name,
        version=usercode.version(kind, in_script, [field.name for field in writes]),
        options=instance.recorded_options(),
        reads=_names(instance.reads, f"{name}.reads"),
        optional=_names(instance.optional, f"{name}.optional"),
        writes=kinds.declared(writes, name),
        scores=dict(instance.scores),
    )


def _added(runner: Runner, store: Attributes, header: Header, new: Derivation) -> Header:
    """The header with a derivation added, once it is seen to fit the store."""
    held = sorted({decoded_name(name) for name in store.fields})
    if unknown := sorted(new.needs - {*held}):
        raise PrepError(f"{runner.place} holds no `{unknown[0]}`, which {new.name} reads. It has {', '.join(held)}.")
    others = header.with_derived({key: each for key, each in header.derived.items() if key != new.key})
    own = {name for field in store.converted_layout.fields for name in (field.name, decoded_name(field.name))}
    taken = {*own, *others.derived_fields, *LABELS, METRES, "depth"}
    scores = {name for each in others.derived.values() for name in each.scores}
    clashes = [f.name for f in new.writes if {f.name, decoded_name(f.name)} & taken]
    clashes += [name for name in new.scores if name in scores or tables.column_type(name)]
    if clashes:
        raise PrepError(f"{new.name} writes `{clashes[0]}`, and the store has its own use for that name. Rename it.")
    if (old := header.derived.get(new.key)) and not runner.overwrite:
        lost = [f"replace the `{new.key}` of {old.name} with that of {new.name}"] * (old.name != new.name)
        lost += [f"drop `{f.name}`" for f in old.writes if f.name not in {each.name for each in new.writes}]
        refuse(f"{runner.place} is finished", lost, "choose another name")
    header = header.with_derived(header.derived | {new.key: new})
    try:
        header.derivations()
    except CycleError:
        raise PrepError(f"{new.name} reads `{new.key}`, or a field that is made from its own output.") from None
    return header


def _removed(place: str, header: Header, name: str) -> Header:
    if not (key := header.derived_fields.get(name)):
        known = ", ".join(header.derived_fields) or "none"
        raise PrepError(f"{place} has no derived field `{name}`, and only those can be removed. It has: {known}.")
    gone = {field.name for field in header.derived[key].writes}
    if users := [each.key for each in header.derived.values() if each.inputs & gone]:
        raise PrepError(f"`{users[0]}` is derived from `{name}`. Remove that first.")
    return header.with_derived({other: each for other, each in header.derived.items() if other != key})


def _resume(runner: Runner, running: plan.Running, new: Derivation, layout: Layout) -> None:
    """Take up the shards that an interrupted run of this pass has finished."""
    staging, made = Receipts(runner.workspace.staging), runner.workspace.staged()
    # Those that the store has too were only linked there, by a run that died just before its swap.
    begun = [r for r in staging.derived[new.key].values() if r.stored != (runner.listed or {}).get(r.name)]
    if not (made and made.layout and made.layout.with_fields(()) == layout.with_fields(())):
        begun = []  # the store has since been converted into other shards
    running.staged = {r.shard: r for r in begun if r.notes.derivation == new and staging.is_whole(r, True)}
    others = sum(receipt.notes.derivation != new for receipt in begun)
    lost = [f"drop {others:,} shard(s) of {new.key} from other settings or other code"] * bool(others)
    runner.resume(Unfinished(layout=layout), list(running.staged.values()), lost)


def derive(
    store: Location,
    source: Location | Pass | type[Pass] | None = None,
    function: Callable[[dict[str, Any]], Any] | None = None,
    *,
    like: str | Field | None = None,
    reads: Sequence[str] | None = None,
    remove: str | None = None,
    gpu: bool = False,
    manifest: Location | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: Location | None = None,
    slurm: Location | None = None,
    dashboard: str | None = None,
    quiet: bool = False,
    **options: Any,
) -> Result:
    """Add fields to a finished store, or remove derived ones, as `prep derive` does. Call it in one of three ways.

    - `derive(store, source, **options)` runs a pass: a Python file or a `Pass` class with its options, or an instance.
    - `derive(store, "name", function, like=...)` stores `function(sample)` as a new field. `like` is the `Field`, or
      the name of one, whose type and kind it has. `reads` limits the fields that the function gets.
    - `derive(store, remove="name")` removes a derived field, with all else that its pass wrote.

    `gpu` uses one worker for each GPU, and fails if there is none.
    """
    cluster, place = ClusterOptions(workers, scheduler, slurm, dashboard), registry.store_of(store)
    if (source is None) == (remove is None):
        raise PrepError("Give either a pass, or --remove with the name of a derived field.")
    if options and (function or remove or isinstance(source, Pass)):
        raise PrepError(f"There is no option {min(options)!r} here. Only a pass's file or class takes options.")
    if not function and (like or reads):
        raise PrepError('`like` and `reads` go with a function: prep.derive(store, "name", function, like="depth").')
    if gpu and cluster.is_local:
        gpus.check(gpus.problem())
    terms, attributes = Terms(cluster, Progress.new(quiet), manifest, overwrite), finished(place)[1]
    if source is None:
        return _changed(place, terms, remove=remove)
    if function:
        new = _of_function(attributes, str(source), function, like, reads)
        return _changed(place, terms, new, plan.Running(new.key, _Function(function), function, gpu))
    kind = registry.in_file(Pass, os.fspath(source)) if isinstance(source, str | os.PathLike) else source  # type: ignore[type-abstract]
    instance = configured(kind, options) if isinstance(kind, type) and issubclass(kind, Pass) else kind
    if not isinstance(instance, Pass):
        raise PrepError('This is no pass. For a function, call prep.derive(store, "name", function, like="depth").')
    return add_fields(place, instance, gpu, terms)


def add_fields(place: str, instance: Pass, gpu: bool, terms: Terms) -> Result:
    """Bring the fields of a pass up to date."""
    new = _of_pass(instance)
    return _changed(place, terms, new, plan.Running(new.key, instance, type(instance), gpu))


def waiting_for(instance: Pass, summary: Summary) -> int:
    """How many samples of a store have yet to see a pass as it is now."""
    new = _of_pass(instance)
    return summary.underived.get(new.key, 0) if summary.derived.get(new.key) == new else summary.samples


def _changed(
    place: str,
    terms: Terms,
    new: Derivation | None = None,
    running: plan.Running | None = None,
    remove: str | None = None,
) -> Result:
    runner = Runner(place, f".prep-derive-{new.key}" if new else ".prep-edit", terms)
    with runner.locked():
        attributes, header, converted = runner.whole_store(new.key if new else remove)
        layout = attributes.converted_layout
        if new and running:
            header = _added(runner, attributes, header, new)
            assert runner.before
            runner.destination.check(runner.before, runner.before.summary.with_derived(header.derived))
            _resume(runner, running, new, layout)
        elif remove in header.derived_fields or not runner.recovered:  # as the run that died may have removed it
            header = _removed(place, header, str(remove))
        assembly = runner.reassembled(header, *plan.updated(runner, header, layout, converted, running))
        runner.publish(assembly)
        return runner.result(assembly.manifest, running.worked if running else 0)
