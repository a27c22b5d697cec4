"""One store of a corpus: building it, or saying what that would take."""

import contextlib
import dataclasses
import os
import time
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager

from prep import locations, units
from prep.checking.judgement import brief_lines, findings
from prep.cluster.stopping import stoppable
from prep.corpus.file import Entry
from prep.corpus.report import State, StoreOutcome
from prep.errors import NotAsLocked, PrepError
from prep.locations import Location
from prep.manifest import changes
from prep.manifest.diff import compare, compared_columns
from prep.manifest.lock import Lock, departure
from prep.manifest.record import Manifest
from prep.passes.convert.estimate import START_SECONDS
from prep.passes.derive.run import add_fields, waiting_for
from prep.passes.results import Result, unread_lines
from prep.passes.runner import Terms
from prep.schema import summary
from prep.store.folder import Folder


def _failure(entry: Entry, error: BaseException, seconds: float | None = None) -> StoreOutcome:
    state: State = "differs" if isinstance(error, NotAsLocked) else "failed"
    told = str(error) if isinstance(error, PrepError) else "".join(traceback.format_exception(error)).rstrip()
    status = getattr(error, "exit_code", PrepError.exit_code)
    return StoreOutcome(state, entry.conversion.store, seconds=seconds, remarks=told, status=status)


def _lacking(entry: Entry) -> StoreOutcome | None:
    """The outcome of a store whose raw data is not all there."""
    conversion = entry.conversion
    if not (absent := [root for root in conversion.roots if not (locations.is_url(root) or os.path.exists(root))]):
        return None
    told = f"{units.path(absent[0])} does not exist. {conversion.recipe.download_help()}"
    return StoreOutcome("no download", conversion.store, remarks=told.strip(), status=PrepError.exit_code)


def _loaded(location: Location) -> Manifest | None:
    with contextlib.suppress(PrepError):
        return Manifest.load(location, compared_columns)
    return None


def _news(
    entry: Entry, terms: Terms, before: Manifest | None, recorded: Manifest | None, results: list[Result]
) -> tuple[State, list[str]]:
    """The state of a store that was built, and what the table leaves unsaid.

    `before` and `recorded` are what the store and its manifest file held at the start.
    """
    first, last = results[0], results[-1]
    after, now = last.manifest.summary, _loaded(entry.manifest)
    lines = list(changes.lines(own)) if before and (own := compare(before, last.manifest)) else []
    is_replaced = any(each.replaced for each in results)
    if before and is_replaced and not lines:
        lines.append("Files that were damaged or outdated have been written again.")
    if recorded and now and (written := compare(recorded, now)) and list(changes.lines(written)) != lines:
        lines += [f"{units.path(entry.manifest)} has changed:", *changes.lines(written)]
    state: State = "built" if not before else "updated" if lines or not recorded else "done"
    if first.worked:
        lines += [*summary.reasons("Rejected", after.rejected), *unread_lines(first.unread), *summary.notes(after)]
        lines += brief_lines(first.checked, units.path(last.store)) if findings(first.checked.values()) else ()
    if waiting := summary.unmasked(after):
        lines.append(f"No {after.depth_mask} mask on {units.samples(waiting)}. Add `masks = true`.")
    if terms.locked and (rest := Lock(entry.manifest, last.store, False).check_finished(last.manifest)):
        fields = sorted({name for group in rest.changed for name in group.fields})
        lines.append(f"It is as locked, but for values that depend on the processor: {', '.join(fields) or 'some'}.")
    return state, lines


def built(
    entry: Entry, terms: Terms, converted: Callable[[], object], turn: AbstractContextManager[object]
) -> StoreOutcome:
    """Convert a store and call `converted`, and then run its passes, each in its `turn`. An error is its outcome."""
    if lacking := _lacking(entry):
        return lacking
    start, place = time.perf_counter(), entry.conversion.store
    try:
        with stoppable():
            before, recorded = _loaded(place), _loaded(entry.manifest)
            results = [entry.conversion.run(terms)]
            converted()
            for step in entry.steps:
                with turn:
                    terms.progress.check_stopped()
                    results.append(add_fields(place, step.make(place), step.gpu, terms))
            state, lines = _news(entry, terms, before, recorded, results)
    except (Exception, SystemExit) as error:  # even a bug in one store must not cost the others
        return _failure(entry, error, time.perf_counter() - start)
    first, last, seconds = results[0], results[-1], time.perf_counter() - start
    after = last.manifest.summary
    return StoreOutcome(state, place, after, after.samples, first.worked, last.bytes, seconds, "\n".join(lines))


def foreseen(entry: Entry, terms: Terms) -> StoreOutcome:
    """What `built` would have to do. Under a lock, anything at all is a finding."""
    if lacking := _lacking(entry):
        return lacking if terms.locked else dataclasses.replace(lacking, status=0)
    place, passes, lines = entry.conversion.store, [], []
    try:
        with stoppable():
            outlook = entry.conversion.outlook(terms)
            before, cost = outlook.before, outlook.cost
            worked = sum(cost.splits.values()) if cost else 0
            for step in entry.steps:
                if waiting := min(worked + (waiting_for(step.make(place), before) if before else 0), outlook.samples):
                    passes.append(f"{step.name} for {'up to ' * bool(worked)}{units.samples(waiting)}")
            if passes:
                lines.append(f"To do, and not counted in the time: {', '.join(passes)}.")
            if before and not (outlook.is_current or cost):
                lines.append("Its splits, exclusions or list of samples would change, or files would be repaired.")
            if outlook.is_current and not passes:
                lines += _against_file(entry, terms.locked)
            size = cost.bytes if cost else sum(Folder.at(place).sizes().values()) if before else None
    except (Exception, SystemExit) as error:
        return _failure(entry, error)
    state: State = "missing" if not before else "stale" if lines or cost else "done"
    lines += (f"Trial of {failure}" for failure in (cost.failed_trials if cost else ()))
    seconds, status = cost.seconds - START_SECONDS if cost else None, int(terms.locked and state != "done")
    return StoreOutcome(state, place, before, outlook.samples, worked, size, seconds, "\n".join(lines), status)


def _against_file(entry: Entry, locked: bool) -> list[str]:
    """How the manifest file of a store that is up to date would change."""
    place, path = entry.conversion.store, units.path(entry.manifest)
    own = Manifest.load(place, compared_columns)
    if locked:
        Lock(entry.manifest, place, False).check_finished(own)
    if not (recorded := _loaded(entry.manifest)):
        return [f"{path} would be written."]
    return [f"{path} would change:", *changes.lines(found)] if (found := departure(recorded, own)) else []
