"""What stands for the text of code that has no file of its own: a function, or a class from a notebook."""

import dis
import hashlib
import inspect
import pickle
import sys
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

_SPECIAL = ("__init__", "__post_init__", "__call__")


def _global_names(code: CodeType) -> list[str]:
    names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    return names + [name for inner in filter(inspect.iscode, code.co_consts) for name in _global_names(inner)]


class _Digester(pickle.Pickler):
    """Pickles a value into a hash, alike in every process, with the code of `module` spelt out."""

    def __init__(self, module: str) -> None:
        self.state, self.modules = hashlib.sha256(), set[str]()
        super().__init__(SimpleNamespace(write=self.state.update), 4)
        self._module, self._seen = module, set[int]()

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
            return [value.__prep_digest__()]
        try:
            return [getattr(value, "__wrapped__", None)] if isinstance(value.__reduce_ex__(4), str) else None
        except TypeError:  # as for a lock or an open file
            return type(value).__name__

    def _definition(self, value: Any) -> Any:
        local = value.__module__ == self._module or "<locals>" in value.__qualname__
        if not local or id(value) in self._seen:
            self.modules.add(value.__module__ or "")
            return value.__qualname__ if local else f"{value.__module__}.{value.__qualname__}"
        self._seen.add(id(value))
        if isinstance(value, type):
            members = vars(value).items()
            return value.__bases__, [(n, v) for n, v in members if n in _SPECIAL or not n.startswith(("__", "_abc_"))]
        used = dict(inspect.getclosurevars(value).nonlocals) | {
            n: value.__globals__.get(n) for n in _global_names(value.__code__)
        }
        return value.__code__, value.__defaults__, value.__kwdefaults__, used


def module_of(value: object) -> str:
    return getattr(getattr(value, "func", value), "__module__", None) or ""


def digest(value: object) -> tuple[str, set[str]]:
    """A digest of the value, and of all code and values that it refers to in its own module; and the other modules."""
    digester = _Digester(module_of(value))
    digester.dump(value)
    return digester.state.hexdigest(), digester.modules
