"""What stands for the text of a recipe that has no file, as one from a notebook or a prompt."""

import contextlib
import dis
import inspect
import pickle
from collections.abc import Iterator
from types import CodeType
from typing import Any


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _codes(inner)


def _named_by(value: Any, module: str) -> list[Any]:
    """The values that one of the notebook's classes, functions or objects refers to."""
    if isinstance(value, property | staticmethod | classmethod):
        return [getattr(value, "fget", None) or getattr(value, "__func__", None)]
    if getattr(value, "__module__", None) != module:
        return []
    if inspect.isclass(value):
        members = (member for name, member in vars(value).items() if not name.startswith(("__", "_abc_")))
        special = (member for name, member in vars(value).items() if name in ("__post_init__", "__call__"))
        return [*value.__bases__, *members, *special]
    if inspect.isfunction(value):
        steps = (step for code in _codes(value.__code__) for step in dis.get_instructions(code))
        names = dict.fromkeys(step.argval for step in steps if step.opname == "LOAD_GLOBAL")
        return [value.__defaults__, value.__kwdefaults__, *map(value.__globals__.get, names)]
    return [type(value), getattr(value, "__wrapped__", None)]


def reached(kind: type) -> list[Any]:
    """A class, and all that it refers to, directly or through the notebook's other classes and functions."""
    found, waiting = dict[int, Any](), [kind]
    while waiting:
        if id(value := waiting.pop()) not in found:
            found[id(value)] = value
            waiting += _named_by(value, kind.__module__)
    return list(found.values())


def text(kind: type) -> bytes:
    """The code and the values that a class refers to, whatever cells and lines they came from."""
    parts = []
    for value in reached(kind):
        if inspect.isfunction(value) and value.__module__ == kind.__module__:
            for code in _codes(value.__code__):
                plain = (each for each in code.co_consts if not inspect.iscode(each))
                constants = [sorted(map(repr, each)) if isinstance(each, frozenset) else each for each in plain]
                parts.append(code.co_code + repr((code.co_names, constants)).encode())
        else:
            with contextlib.suppress(pickle.PicklingError, TypeError, AttributeError):  # as for a module
                parts.append(pickle.dumps(sorted(map(repr, value)) if isinstance(value, set | frozenset) else value))
    return b"".join(parts)
