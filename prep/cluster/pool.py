"""Running one task for each of many jobs, on workers that may come, go and die."""

import math
import pickle
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

import cloudpickle

import prep
from prep.cluster.progress import Bar
from prep.cluster.tasks import Task
from prep.errors import PrepError

if TYPE_CHECKING:
    from distributed import Client, Future

ATTEMPTS = 3


def _caller() -> Callable[..., Any]:
    """A function that travels by value, so that a scheduler needs no prep, and a worker without one can say so."""
    expected = prep.__version__

    def call(function: str, *arguments: Any) -> tuple[str | None, Any]:
        import importlib
        import socket

        try:
            found = importlib.import_module("prep").__version__
            if found == expected:
                module, _, name = function.partition(":")
                entry = getattr(importlib.import_module(module), name)
        except (ImportError, AttributeError) as error:
            found = f"missing or broken ({error})"
        if found != expected:
            return f"On the worker on {socket.gethostname()}, prep is {found}, and here it is {expected}.", None
        try:
            return None, entry(*arguments)
        except (OSError, importlib.import_module("prep").PrepError) as error:
            return None, error  # as a result, or Dask would log a traceback for a user's mistake

    return call


def _unwrapped(answer: tuple[str | None, Any]) -> Any:
    mismatch, result = answer
    if mismatch:
        raise PrepError(f"{mismatch} Install the same version on every worker.")
    if isinstance(result, Exception):
        raise result
    return result


def ask(client: "Client", function: str, *arguments: Any, workers: list[str] | None = None) -> dict[str, Any]:
    """What "module:function" gives on each worker, but for those that have just left."""
    answers = client.run(_caller(), function, *arguments, workers=workers, on_error="return")
    return {
        worker: _unwrapped((None, answer) if isinstance(answer, Exception) else answer)
        for worker, answer in answers.items()
        if not isinstance(answer, OSError)
    }


def run_all[J, R](
    client: "Client",
    name: str,
    task: Task[J, R],
    jobs: Sequence[J],
    sizes: Sequence[int],
    bar: Bar,
    choose: Callable[[], list[str]] | None = None,
) -> list[R]:
    """The result of `task(job, report)` for each job. A task reports how many of its job's `sizes` units are done.

    `choose` names the workers that may be used, and is asked again whenever one joins or leaves.
    """
    from distributed import KilledWorker

    run = uuid.uuid4().hex
    call, packed = _caller(), cloudpickle.dumps(task)
    waiting, running = deque(range(len(jobs))), dict["Future[Any]", int]()
    results, done, failures = dict[int, R](), dict[int, int](), Counter[int]()
    events: SimpleQueue[Any] = SimpleQueue()
    threads, counted = dict[str, int](), -math.inf
    workers: list[str] | None = None
    homes: dict[int, str] = {}

    def retry(number: int, error: OSError | None) -> None:
        failures[number] += 1
        if failures[number] >= ATTEMPTS:
            raise error or PrepError("Workers keep dying, perhaps for lack of memory. Try fewer --workers.") from None
        waiting.append(number)

    client.subscribe_topic(run, lambda event: events.put(event[1]))
    try:
        with bar as show:
            while waiting or running:
                if time.monotonic() - counted > 1:
                    earlier, threads, counted = threads, client.nthreads(), time.monotonic()
                    if choose and (workers is None or threads.keys() != earlier.keys()):
                        for future in [future for future, number in running.items() if homes[number] not in threads]:
                            future.release()  # or it would wait for ever for the worker that left
                            retry(running.pop(future), None)
                        workers = choose()
                # A few at a time, so that the scheduler's memory does not grow with the dataset.
                room = (3 * sum(threads.values()) + 2 if workers is None else 2 * len(workers)) - len(running)
                for number in [waiting.popleft() for _ in range(min(room, len(waiting)))]:
                    arguments = ("prep.cluster.worker:perform", packed, pickle.dumps(jobs[number]), run, number)
                    key = f"{name}-{uuid.uuid4().hex}"
                    if workers:
                        homes[number] = min(workers, key=[homes[other] for other in running.values()].count)
                    future = client.submit(call, *arguments, key=key, workers=homes.get(number), priority=-number)
                    running[future] = number
                    future.add_done_callback(events.put)
                try:
                    event = events.get(timeout=1)
                except Empty:
                    show(sum(done.values()), bool(threads))
                    continue
                if isinstance(event, list | tuple):
                    done[event[0]] = max(event[1], done.get(event[0], 0))
                elif event in running:
                    number = running.pop(event)
                    try:
                        results[number], done[number] = _unwrapped(_answer(event)), sizes[number]
                    except (OSError, KilledWorker) as error:
                        retry(number, error if isinstance(error, OSError) else None)
                    finally:
                        event.release()
                show(sum(done.values()), True)
    finally:
        for future in running:
            future.release()
        if client.status == "running":
            client.unsubscribe_topic(run)
    return [results[number] for number in range(len(jobs))]


def _answer(future: "Future[Any]") -> Any:
    if future.status == "cancelled":
        raise PrepError("The scheduler has gone, or has cancelled the run. Run the same command again to resume.")
    return future.result()
