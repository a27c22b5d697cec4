"""The two ways to run tasks: one after another in this process, or on the workers of a Dask cluster."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any

import cloudpickle

from prep import usercode
from prep.cluster import clients, gpus, local, pool
from prep.cluster.clients import ClusterOptions
from prep.cluster.headstart import HeadStart
from prep.cluster.progress import Bar, following
from prep.cluster.tasks import Task, finished
from prep.usercode.values import is_installed, module_of

if TYPE_CHECKING:
    from distributed import Client


class Executor:
    """Runs tasks in this process, where a debugger can stop in them. This is `--workers 0`."""

    in_process = True

    def map[J, R](self, name: str, task: Task[J, R], jobs: Sequence[J], sizes: Sequence[int], bar: Bar) -> list[R]:
        """The result of `task(job, report)` for each job. A task reports how many of its job's `sizes` units are done.

        One that raises OSError is tried again.
        """
        results, done = list[R](), 0
        with bar as show:
            for job, size in zip(jobs, sizes, strict=True):
                for attempts_left in reversed(range(pool.ATTEMPTS)):
                    try:
                        results.append(finished(task(job, lambda part, done=done: show(done + part, True))))  # type: ignore[misc]
                        break
                    except OSError:
                        if not attempts_left:
                            raise
                show(done := done + size, True)
        return results

    def perform[J](self, name: str, task: Task[J, object], jobs: Sequence[J], sizes: Sequence[int], bar: Bar) -> None:
        """As `map`, for a task that records its own results."""
        self.map(name, task, jobs, sizes, bar)

    def each_worker(self, function: Callable[[], object]) -> None:
        """Have every worker tidy up."""
        function()

    def check_visible(self, places: Sequence[str]) -> None:
        """Refuse workers that have another prep, or do not see these files."""

    @contextmanager
    def sending(self, code: object) -> Iterator[None]:
        """Within this, a class or function of the user's is pickled so that workers run its present text."""
        yield

    def options(self) -> dict[str, Any]:
        """The keywords by which prep's functions use this executor too."""
        return {"workers": 0}


class DaskExecutor(Executor):
    in_process = False

    def __init__(self, client: "Client", is_local: bool, gpu: bool) -> None:
        self._client, self._local, self._choose = client, is_local, gpus.OnePerGpu(client) if gpu else None

    def map[J, R](self, name: str, task: Task[J, R], jobs: Sequence[J], sizes: Sequence[int], bar: Bar) -> list[R]:
        return pool.run_all(self._client, name, task, jobs, sizes, bar, self._choose)

    def each_worker(self, function: Callable[[], object]) -> None:
        with suppress(Exception):  # the run's own error, if any, says more
            pool.ask(self._client, f"{function.__module__}:{function.__name__}")

    def check_visible(self, places: Sequence[str]) -> None:
        if not self._local:
            pool.ask(self._client, "prep.cluster.worker:check_visible", list(places))

    @contextmanager
    def sending(self, code: object) -> Iterator[None]:
        with ExitStack() as stack:
            if usercode.is_users(code) and (module := sys.modules.get(module_of(code))):
                if helpers := usercode.digests(usercode.modules_of(code)):
                    pool.ask(self._client, "prep.usercode:use", helpers)
                # By value, since workers do not have the user's file. A library's function or module goes by its name.
                if isinstance(code, type) or not is_installed(getattr(module, "__file__", None) or ""):
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
            yield

    def options(self) -> dict[str, Any]:
        return {"scheduler": self._client.scheduler_info()["address"]}


class HeadStartExecutor(Executor):
    """Begins in `workers` forks of this process, and starts a local cluster only for the work that they leave."""

    in_process = False

    def __init__(self, workers: int, start_cluster: Callable[[], Executor]) -> None:
        self._workers, self._cluster = workers, cache(start_cluster)

    def map[J, R](self, name: str, task: Task[J, R], jobs: Sequence[J], sizes: Sequence[int], bar: Bar) -> list[R]:
        return self._cluster().map(name, task, jobs, sizes, bar)

    def perform[J](self, name: str, task: Task[J, object], jobs: Sequence[J], sizes: Sequence[int], bar: Bar) -> None:
        with HeadStart(task, jobs, sizes, self._workers) as forks:
            forks.begin()  # before the bar, which has a thread
            with bar as show:
                forks.run_while_short(show)
                if not forks.left():
                    return
                self._cluster()
                forks.stop(show)
                left, done = forks.left(), sum(sizes)
                done -= sum(sizes[number] for number in left)
                rest = following(show, done)
                self.map(name, task, [jobs[number] for number in left], [sizes[number] for number in left], rest)


@contextmanager
def start(
    options: ClusterOptions,
    say: Callable[[str], None],
    memory: float,
    tasks: int,
    gpu: bool = False,
    may_fork: bool = False,
) -> Iterator[Executor]:
    """The executor that the options ask for. A local cluster is sized for `tasks` that need `memory` bytes each.

    With `gpu`, each task has the card that `gpus.device` names to itself. `may_fork` says that the tasks
    run only prep's own code, which shares no open file or other state with this process.
    """
    if options.workers == 0:
        gpus.check(gpus.claim(0) if gpu else None)
        yield Executor()
        return
    if may_fork and options.is_local and not options.dashboard:
        with ExitStack() as stack:
            workers = min(options.workers or local.fork_count(memory, tasks), tasks)
            yield HeadStartExecutor(workers, lambda: stack.enter_context(start(options, say, memory, tasks)))
        return
    if options.is_local:
        local.warm_up()
    size = gpus.count() if gpu and options.is_local else local.worker_count(memory, tasks)
    with clients.connect(options, size, say) as client:
        yield DaskExecutor(client, options.is_local, gpu)
