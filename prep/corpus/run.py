"""`prep.build`: all the stores of a corpus file, on one cluster."""

import contextlib
import contextvars
import difflib
import os
import sys
import threading
import time
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from msgspec import structs

from prep.checking.selection import one_thread_each
from prep.cluster import gpus, local
from prep.cluster.clients import Cluster, ClusterOptions
from prep.cluster.progress import Progress
from prep.cluster.stopping import stoppable
from prep.corpus import file as corpus_file
from prep.corpus import stores
from prep.corpus.file import ClusterKeys, Corpus, Entry
from prep.corpus.report import BuildReport, StoreOutcome, told
from prep.errors import PrepError
from prep.locations import Location
from prep.manifest.diff import compared_columns
from prep.manifest.record import Manifest
from prep.manifest.verify import Problem
from prep.passes import verify
from prep.passes.derive.contract import Pass
from prep.passes.runner import Terms

FILE = "prep.toml"
_AT_ONCE = 3
"""Stores that are being converted, so that the cluster works for one while another is scanned or published."""
_PARTING_SECONDS = 10


def _chosen(corpus: Corpus, names: Sequence[str], file: Location) -> list[Entry]:
    for name in (name for name in names if name not in corpus.entries):
        close = difflib.get_close_matches(name, corpus.entries, 1)
        remedy = f"Did you mean {close[0]}?" if close else f"It has {', '.join(corpus.entries)}."
        raise PrepError(f"{file} has no store {name!r}. {remedy}")
    return [entry for name, entry in corpus.entries.items() if name in names or not names]


def _cluster_options(keys: ClusterKeys, **given: Any) -> ClusterOptions:
    """The file's cluster, with what the command gives in place of its keys. Some options set it aside altogether."""
    given = {key: value for key, value in given.items() if value is not None}
    usual = {key: value for key, value in structs.asdict(keys).items() if value is not None}
    usual |= {"dashboard": str(keys.dashboard)} if "dashboard" in usual else {}
    is_other = "scheduler" in given or given.get("workers") == 0 or (given and keys.scheduler)
    return ClusterOptions(**given if is_other else usual | given)


def _leaks(corpus: Corpus) -> list[Problem]:
    """The leaks among all of the file's stores that exist."""
    manifests = {}
    for name, entry in corpus.entries.items():
        with contextlib.suppress(PrepError, OSError):
            manifests[name] = Manifest.load(entry.conversion.store, lambda c: c == "scene" or compared_columns(c))
    return verify.leaks(manifests)


class _Schedule:
    """Gives each store a thread. Passes take turns, since a worker has memory for one network."""

    def __init__(self, terms: Terms) -> None:
        self._terms, self._board, self._in_process = terms, terms.progress.board, terms.options.workers == 0
        self._places, self._turn = threading.Semaphore(_AT_ONCE), threading.Lock()
        self._outcomes: dict[str, StoreOutcome] = {}

    def _build(self, entry: Entry) -> None:
        give_way = cache(self._places.release)
        try:
            self._board.stores[entry.name] = "reading the download"
            self._outcomes[entry.name] = outcome = stores.built(entry, entry.own(self._terms), give_way, self._turn)
            self._board.stores[entry.name] = outcome.state
            self._board.say(told(entry.name, outcome.state + f". {outcome.remarks}" * bool(outcome.status)))
        except KeyboardInterrupt:
            if self._in_process:
                raise
        finally:
            give_way()

    def run(self, entries: list[Entry]) -> dict[str, StoreOutcome]:
        self._board.stores |= {entry.name: "waiting" for entry in entries}
        threads = []
        try:
            # Those with passes first, which then run beside the other conversions.
            for entry in sorted(entries, key=lambda entry: not entry.steps):
                self._places.acquire()
                if self._in_process:
                    self._build(entry)
                    continue
                run = partial(contextvars.copy_context().run, self._build, entry)
                (thread := threading.Thread(target=run, name=f"prep-{entry.name}", daemon=True)).start()
                threads.append(thread)
            for thread in threads:
                thread.join()
        except BaseException:
            self._board.stopped.set()
            deadline = time.monotonic() + _PARTING_SECONDS  # one that is listing a large folder hears nothing
            for thread in threads:
                thread.join(max(deadline - time.monotonic(), 0))
            raise
        return {entry.name: self._outcomes[entry.name] for entry in entries}


def build_under(terms: Terms, corpus: Corpus, entries: list[Entry]) -> BuildReport:
    """Build some of a corpus's stores, on the cluster of the terms."""
    start = time.perf_counter()
    with one_thread_each():
        outcomes = _Schedule(terms).run(entries)
    return BuildReport(outcomes, _leaks(corpus), time.perf_counter() - start)


def build(
    *names: str,
    file: Location = FILE,
    locked: bool = False,
    dry_run: bool = False,
    overwrite: bool = False,
    reconvert: bool = False,
    gpu: bool = False,
    workers: int | None = None,
    scheduler: Location | None = None,
    slurm: Location | None = None,
    dashboard: str | None = None,
    quiet: bool = False,
) -> BuildReport:
    """Build the stores of a corpus file, or those with these names, as `prep build` does.

    `file` is by default `prep.toml`. `locked` changes no manifest, and reports a store that differs from its own.
    `dry_run` only says what is missing, stale or done. `gpu` runs masks and passes on GPUs.

    A store's failure raises nothing: look at the report's `ok`. While it runs, the working folder is that of the file.
    """
    if not (path := Path(file).expanduser()).is_file():
        raise PrepError(f"There is no corpus file {file}. `prep init` writes one, and --file names another.")
    # As the working folder is about to change.
    scheduler = os.path.abspath(scheduler) if scheduler and os.path.isfile(scheduler) else scheduler
    slurm, progress = slurm and os.path.abspath(slurm), Progress.new(quiet)
    with stoppable(), contextlib.chdir(path.parent):
        corpus = corpus_file.read(path.name, gpu, reconvert)
        entries = _chosen(corpus, names, file)
        options = _cluster_options(
            corpus.cluster, workers=workers, scheduler=scheduler, slurm=slurm, dashboard=dashboard
        )
        if dry_run:
            terms = Terms(options, progress, None, overwrite, locked)
            return BuildReport({e.name: stores.foreseen(e, e.own(terms)) for e in entries}, [], 0, True)
        if options.is_local and any(step.gpu for entry in entries for step in entry.steps):
            gpus.check(gpus.problem())
        memory = max(max(e.conversion.recipe.memory, Pass.memory * bool(e.steps)) for e in entries)
        with Cluster(options, progress, partial(local.worker_count, memory, sys.maxsize)) as cluster:
            return build_under(Terms(cluster, progress, None, overwrite, locked), corpus, entries)
