"""What stands for the text of code that has no file of its own: a function, or a class from a script or a notebook."""

import copyreg
import dis
import hashlib
import inspect
import itertools
import pickle
import sys
from collections.abc import Collection, Iterator
from operator import methodcaller
from pathlib import Path
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

_SPECIAL = ("__init__", "__post_init__", "__call__")


def is_installed(file: Path | str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)


def module_of(value: object) -> str:
    """The name of the module that defines a class, an object's class, or a function, also a partial one."""
    return getattr(getattr(value, "func", value), "__module__", None) or ""


def _is_users_module(value: object) -> bool:
    if not inspect.ismodule(value) or value.__name__.partition(".")[0] in {"prep", *sys.stdlib_module_names}:
        return False
    return not is_installed(getattr(value, "__file__", None) or "")


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _steps(inner)


class Digest(pickle.Pickler):
    """A digest of a value, with all code and values that it refers to in its own module. It is alike in every process.

    `modules` are the others that it uses, and `opaque` the types of the objects in it whose state cannot be read.
    An open store counts with all of its fields but the `ignored` ones.
    """

    def __init__(self, value: object, ignored: Collection[str] = ()) -> None:
        state, self.modules, self.opaque = hashlib.sha256(), set[str](), list[str]()
        super().__init__(SimpleNamespace(write=state.update), 4)
        self._module, self._ignored, self._seen = module_of(value), ignored, set[int]()
        self.dump(value)
        self.text = state.hexdigest()

    def persistent_id(self, value: Any) -> Any:
        """What is pickled in place of the value, or None for the value itself."""
        if type(value) in (str, bytes, int, float, bool, tuple, list, dict, type(None)):
            return None
        if inspect.ismodule(value):
            self.modules.add(value.__name__)
            return value.__name__
        if isinstance(value, type | FunctionType):
            return self._definition(value)
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_consts
        if isinstance(value, property | staticmethod | classmethod):
            return [getattr(value, "fget", None) or getattr(value, "__func__", None)]
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):  # whose pickle holds an address
            data = value.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy()
            return str(value.dtype), tuple(value.shape), hashlib.sha256(data).digest()
        if hasattr(type(value), "__prep_digest__"):
            return [value.__prep_digest__(self._ignored)]
        try:
            reduced = copyreg.dispatch_table.get(type(value), methodcaller("__reduce_ex__", 4))(value)
        except TypeError:
            # Locks, open files, descriptors and the like of Python's own have no bearing on results.
            if type(value).__module__.partition(".")[0] not in sys.stdlib_module_names:
                self.opaque.append(f"{type(value).__module__}.{type(value).__name__}")
            return type(value).__name__
        # A name in place of a recipe for rebuilding it: a function of a library, or a decorated one.
        return (module_of(value), reduced, getattr(value, "__wrapped__", None)) if isinstance(reduced, str) else None

    def _definition(self, value: Any) -> Any:
        local = value.__module__ == self._module or "<locals>" in value.__qualname__
        if not local or id(value) in self._seen:
            self.modules.add(value.__module__ or "")
            return value.__qualname__ if local else f"{value.__module__}.{value.__qualname__}"
        self._seen.add(id(value))
        if isinstance(value, type):
            members = vars(value).items()
            return value.__bases__, [(n, v) for n, v in members if n in _SPECIAL or not n.startswith(("__", "_abc_"))]
        steps = list(_steps(value.__code__))
        for before, step in itertools.pairwise(steps):
            if step.opname == "IMPORT_NAME":  # which follows the names that are taken from the module
                self.modules |= {step.argval, *(f"{step.argval}.{name}" for name in before.argval or ())}
        used = {step.argval: value.__globals__.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"}
        used |= inspect.getclosurevars(value).nonlocals
        # The user's program may have set these since it imported their modules.
        names = dict.fromkeys(step.argval for step in steps if step.opname == "LOAD_ATTR")
        settings = [vars(module).get(name) for module in filter(_is_users_module, used.values()) for name in names]
        return value.__code__, value.__defaults__, value.__kwdefaults__, used, settings
