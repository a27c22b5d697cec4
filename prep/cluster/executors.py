"""The ways to run tasks: one after another in this process, in its forks, or on the workers of a Dask cluster."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from types import ModuleType

import cloudpickle

from prep import usercode
from prep.cluster import gpus, local
from prep.cluster.clients import Cluster, ClusterOptions
from prep.cluster.headstart import HeadStart
from prep.cluster.pool import Pool
from prep.cluster.progress import Progress
from prep.cluster.roster import LOOK_SECONDS
from prep.cluster.tasks import ATTEMPTS, Workload, finished
from prep.usercode.values import is_installed, module_of

_REMINDER_SECONDS = 60
_sent, _sent_lock = Counter[str](), threading.Lock()


class Executor:
    """Runs tasks in this process, where a debugger can stop in them. This is `--workers 0`."""

    in_process = True

    def map[J, R](self, work: Workload[J, R]) -> list[R]:
        """The result of the task for each job. One that raises OSError is tried again."""
        results, meter = list[R](), work.meter
        for position, job in enumerate(work.jobs):
            before = meter.done
            for attempts_left in reversed(range(ATTEMPTS)):
                try:
                    results.append(finished(work.task(job, lambda part, before=before: meter.show(before + part))))  # type: ignore[misc]
                    break
                except OSError:
                    if not attempts_left:
                        raise
            meter.show(before + work.sizes[position])
            work.on_done(position)
        return results

    def perform[J](self, work: Workload[J, object]) -> None:
        """As `map`, for a task that records its own results."""
        self.map(work)

    def tidy_up(self, function: Callable[[], object]) -> None:
        """Call a function on every worker that outlives this executor."""
        function()

    def check_visible(self, places: Sequence[str]) -> None:
        """Refuse workers that have another prep, or do not see these files."""

    @contextmanager
    def sending(self, code: object) -> Iterator[None]:
        """Within this, a class or function of the user's is pickled so that workers run its present text."""
        yield


@contextmanager
def _by_value(module: ModuleType) -> Iterator[None]:
    """Pickle a module's classes and functions by value, until the last thread that needs that is done."""
    with _sent_lock:
        _sent[module.__name__] += 1
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        with _sent_lock:
            _sent[module.__name__] -= 1
            if not _sent[module.__name__]:
                cloudpickle.unregister_pickle_by_value(module)


class DaskExecutor(Executor):
    """Making one waits until the cluster has a worker for it. A cluster that `stays` has work after this."""

    in_process = False

    def __init__(self, cluster: Cluster, progress: Progress, gpu: bool, stays: bool) -> None:
        self._roster, self._crew = cluster.roster, partial(cluster.crew, gpu)
        self._local, self._stays, due = cluster.options.is_local, stays, 0.0
        while not (crew := self._crew()).workers:
            if time.monotonic() > due:
                progress.say(f"{crew.lack[0].upper()}{crew.lack[1:]}.")
                due = time.monotonic() + _REMINDER_SECONDS
            progress.check_stopped()
            time.sleep(LOOK_SECONDS / 2)

    def map[J, R](self, work: Workload[J, R]) -> list[R]:
        return Pool(self._roster, work, self._crew).run()

    def tidy_up(self, function: Callable[[], object]) -> None:
        if self._stays:  # one that ends anyway may be too busy to answer
            with suppress(Exception):  # the run's own error, if any, says more
                self._roster.ask(f"{function.__module__}:{function.__name__}")

    def check_visible(self, places: Sequence[str]) -> None:
        if not self._local:
            self._roster.ask("prep.cluster.worker:check_visible", list(places))

    @contextmanager
    def sending(self, code: object) -> Iterator[None]:
        with ExitStack() as stack:
            if usercode.is_users(code) and (module := sys.modules.get(module_of(code))):
                if helpers := usercode.digests(usercode.modules_of(code)):
                    self._roster.ask("prep.usercode:use", helpers)
                # By value, since workers do not have the user's file. A library's function or module goes by its name.
                if isinstance(code, type) or not is_installed(getattr(module, "__file__", None) or ""):
                    stack.enter_context(_by_value(module))
            yield


class HeadStartExecutor(Executor):
    """Begins in `workers` forks of this process, and starts a local cluster only for the work that they leave."""

    in_process = False

    def __init__(self, workers: int, start_cluster: Callable[[], Executor]) -> None:
        self._workers, self._cluster = workers, cache(start_cluster)

    def map[J, R](self, work: Workload[J, R]) -> list[R]:
        return self._cluster().map(work)

    def perform[J](self, work: Workload[J, object]) -> None:
        with HeadStart(work, self._workers) as forks:
            forks.begin()
            forks.run_while_short()
            if not forks.left():
                return
            self._cluster()
            forks.stop()
            rest = work.only(forks.left())
        work.meter.show(sum(work.sizes) - sum(rest.sizes))
        self.map(rest)


@contextmanager
def start(
    cluster: ClusterOptions | Cluster,
    progress: Progress,
    memory: float,
    tasks: int,
    gpu: bool = False,
    may_fork: bool = False,
) -> Iterator[Executor]:
    """An executor on a shared cluster, or on the one that the options ask for.

    A local cluster of its own is sized for `tasks` that need `memory` bytes each. With `gpu`, each task has the card
    that `gpus.device` names to itself. `may_fork` says that the tasks run only prep's own code, which shares no open
    file or other state with this process.
    """
    is_shared, options = isinstance(cluster, Cluster), cluster.options if isinstance(cluster, Cluster) else cluster
    with ExitStack() as stack:
        if options.workers == 0:
            gpus.check(gpus.claim(0) if gpu else None)
            yield Executor()
        elif may_fork and not is_shared and options.is_local and not options.dashboard:
            workers = min(options.workers or local.fork_count(memory, tasks), tasks)
            yield HeadStartExecutor(workers, lambda: stack.enter_context(start(options, progress, memory, tasks)))
        else:
            if not isinstance(cluster, Cluster):
                size = gpus.count if gpu else partial(local.worker_count, memory, tasks)
                cluster = stack.enter_context(Cluster(options, progress, size))
            if gpu:
                stack.callback(cluster.release_gpus)
            yield DaskExecutor(cluster, progress, gpu, is_shared or bool(options.scheduler))
