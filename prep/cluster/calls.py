"""Calling a function of prep's on a worker, which may have another version of prep, or none."""

from collections.abc import Callable
from typing import Any

import prep
from prep.errors import PrepError


def caller() -> Callable[..., Any]:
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


def poster() -> Callable[..., None]:
    """As `caller`, but the pickled answer goes to a topic. Fetching it from a frozen worker would never end."""
    call = caller()

    def post(topic: str, label: tuple[Any, ...], function: str, *arguments: Any) -> None:
        import cloudpickle
        from distributed import get_worker

        answer, worker = cloudpickle.dumps(call(function, topic, label, *arguments)), get_worker()
        worker.log_event(topic, (*label, answer, worker.address, str(worker.name)))

    return post


def unwrapped(answer: tuple[str | None, Any]) -> Any:
    """The result in what a `caller` has returned."""
    mismatch, result = answer
    if mismatch:
        raise PrepError(f"{mismatch} Install the same version on every worker.")
    if isinstance(result, Exception):
        raise result
    return result
