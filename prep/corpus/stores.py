"""One store of a corpus: building it, or saying what that would take."""

import contextlib
import os
import time
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager

from prep import locations, units
from prep.checking.judgement import brief_lines, findings
from prep.cluster.clients import ClusterOptions
from prep.cluster.stopping import stoppable
from prep.corpus.file import Entry
from prep.corpus.report import State, StoreOutcome
from prep.errors import NotAsLocked, PrepError
from prep.manifest import changes
from prep.manifest.diff import compare, compared_columns
from prep.manifest.lock import Lock
from prep.manifest.record import Manifest
from prep.passes.convert.estimate import START_SECONDS
from prep.passes.derive.run import add_fields, waiting_for
from prep.passes.results import Result, unread_lines
from prep.passes.runner import Terms
from prep.schema import summary
from prep.store.folder import Folder


def _failure(entry: Entry, error: Exception, seconds: float | None = None) -> StoreOutcome:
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


def _news(entry: Entry, terms: Terms, before: Manifest | None, first: Result, last: Result) -> tuple[State, list[str]]:
    """The state of a store that was built, and what the table leaves unsaid."""
    after, difference = last.manifest.summary, compare(before, last.manifest) if before else None
    lines = list(changes.lines(difference)) if difference else []
    if first.worked:
        lines += [*summary.reasons("Rejected", after.rejected), *unread_lines(first.unread), *summary.notes(after)]
        lines += brief_lines(first.checked, units.path(last.store)) if findings(first.checked.values()) else ()
    if waiting := summary.unmasked(after):
        lines.append(f"No {after.depth_mask} mask on {units.samples(waiting)}. Add `masks = true`.")
    if terms.locked and (rest := Lock(entry.manifest, last.store, False).check_finished(last.manifest)):
        fields = sorted({name for group in rest.changed for name in group.fields})
        lines.append(f"It is as locked, but for values that depend on the processor: {', '.join(fields) or 'some'}.")
    return "built" if difference is None else "updated" if difference else "done", lines


def built(
    entry: Entry, terms: Terms, converted: Callable[[], object], turn: AbstractContextManager[object]
) -> StoreOutcome:
    """Convert a store and call `converted`, and then run its passes, each in its `turn`. An error is its outcome."""
    if lacking := _lacking(entry):
        return lacking
    start, place, before = time.perf_counter(), entry.conversion.store, None
    try:
        with stoppable():
            with contextlib.suppress(PrepError):
                before = Manifest.load(place, compared_columns)
            first = last = entry.conversion.run(terms)
            converted()
            for step in entry.steps:
                with turn:
                    terms.progress.check_stopped()
                    last = add_fields(place, step.make(place), step.gpu, terms)
            state, lines = _news(entry, terms, before, first, last)
    except Exception as error:  # even a bug in one store must not cost the others
        return _failure(entry, error, time.perf_counter() - start)
    after, seconds = last.manifest.summary, time.perf_counter() - start
    return StoreOutcome(state, place, after, after.samples, first.worked, last.bytes, seconds, "\n".join(lines))


def foreseen(entry: Entry, terms: Terms, cluster: ClusterOptions) -> StoreOutcome:
    """What `built` would have to do."""
    if lacking := _lacking(entry):
        return lacking
    place, passes = entry.conversion.store, []
    try:
        with stoppable():
            outlook = entry.conversion.outlook(terms, cluster)
            before, cost = outlook.before, outlook.cost
            worked = sum(cost.splits.values()) if cost else 0
            for step in entry.steps:
                if waiting := min(worked + (waiting_for(step.make(place), before) if before else 0), outlook.samples):
                    passes.append(f"{step.name} for {'up to ' * bool(worked)}{units.samples(waiting)}")
            if terms.locked and outlook.is_current and not passes:
                Lock(entry.manifest, place, False).check_finished(Manifest.load(place, compared_columns))
            size = cost.bytes if cost else sum(Folder.at(place).sizes().values()) if before else None
    except Exception as error:
        return _failure(entry, error)
    state: State = "missing" if not before else "done" if outlook.is_current and not passes else "stale"
    lines = [f"To do, and not counted in the time: {', '.join(passes)}."] * bool(passes)
    if before and not (outlook.is_current or cost):
        lines.append("Its splits, exclusions or list of samples would change.")
    lines += (f"Trial of {failure}" for failure in (cost.failed_trials if cost else ()))
    seconds = cost.seconds - START_SECONDS if cost else None
    return StoreOutcome(state, place, before, outlook.samples, worked, size, seconds, "\n".join(lines))
