"""Finding the user's modules that a recipe depends on, without running them."""

import ast
import contextlib
import hashlib
import importlib.util
import inspect
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

from prep.places import SPLITS
from prep.usercode import values

_DOTTED = re.compile(r"[^\W\d]\w*(\.\w+)*")
_BY_NAME, _BY_FILE = ("import_module", "__import__"), ("spec_from_file_location", "run_path")


class Module(NamedTuple):
    """One of the user's modules, and the names of those that it may import."""

    file: Path
    imports: list[str]


def _spec(name: str) -> ModuleSpec | None:
    """Where a module lies, found without running it or its packages."""
    if found := getattr(sys.modules.get(name), "__spec__", None):
        return found  # type: ignore[no-any-return]
    parent, _, _ = name.rpartition(".")
    if not parent:
        with contextlib.suppress(ImportError, ValueError):
            return importlib.util.find_spec(name)
    elif (package := _spec(parent)) and package.submodule_search_locations:
        with contextlib.suppress(KeyError):  # a namespace package inside one that is not imported
            return PathFinder.find_spec(name, list(package.submodule_search_locations))
    return None


def file_of(name: str) -> Path | None:
    spec = _spec(name)
    return Path(spec.origin) if spec and spec.origin and os.path.isfile(spec.origin) else None


def _statements(nodes: list[ast.AST], package: str) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


def _strings(nodes: Iterable[ast.AST]) -> list[str]:
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def imports_of(file: Path, package: str = "") -> dict[str, Path | None]:
    """The modules that a file may import, also inside its functions, with the place of any that is not on `sys.path`.

    Where the file computes a module's name, its file or a folder of `sys.path`, any of its strings may be that.
    """
    try:
        nodes = list(ast.walk(ast.parse(text := file.read_bytes() if file.suffix == ".py" else b"")))
    except (SyntaxError, ValueError):  # importing it will say so
        return {}
    found, strings, by_file = dict.fromkeys(_statements(nodes, package)), _strings(nodes), False
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        function = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
        by_file |= function in _BY_FILE
        if function in _BY_NAME:
            names = _strings(call.args[:1]) or [string for string in strings if string not in SPLITS]
            found |= dict.fromkeys(filter(_DOTTED.fullmatch, names))
    if by_file or b"sys.path" in text:
        places = [base / string for string in dict.fromkeys(["", *strings]) for base in (file.parent, Path())]
        folders = [os.fspath(place) for place in places if os.path.isdir(place)]
        for name in {name.partition(".")[0] for name in found}:
            if not _spec(name) and (spec := PathFinder.find_spec(name, folders)) and spec.origin:
                found[name] = Path(spec.origin)
        for name in (string for string in strings if by_file and string.endswith(".py")):
            found |= {Path(name).name: Path(base, name) for base in folders if os.path.isfile(Path(base, name))}
    return found


def closure(imports: Mapping[str, Path | None], own_package: str = "") -> dict[str, Module]:
    """The user's modules among `imports`, with those that they import in turn.

    They are the ones outside Python's and its installed packages' folders, and those of the package `own_package`.
    """
    found, seen, waiting = dict[str, Module](), {"", "__main__"}, list(imports.items())
    while waiting:
        name, file = waiting.pop()
        top = name.partition(".")[0]
        if name in seen or top == "prep" or top in sys.stdlib_module_names:
            continue
        seen.add(name)
        parent = name.rpartition(".")[0]
        waiting.insert(0, (parent, None))
        file = file or file_of(name)
        if file and (top == own_package or not values.is_installed(file)):
            further = imports_of(file, name if file.stem == "__init__" else parent)
            found[name] = Module(file, list(further))
            waiting += further.items()
    return dict(sorted(found.items()))


def source_of(kind: object) -> Path | None:
    """The file that defines a class, unless it was a notebook or a prompt."""
    with contextlib.suppress(OSError, TypeError):
        return file if isinstance(kind, type) and (file := Path(inspect.getfile(kind))).is_file() else None
    return None


def modules_of(kind: object) -> dict[str, Module]:
    """The user's modules that a class or a function depends on, other than the one that defines it."""
    imports: dict[str, Path | None] = dict.fromkeys(base.__module__ for base in getattr(kind, "__mro__", ())[1:])
    own = values.module_of(kind)
    package = getattr(sys.modules.get(own), "__package__", None) or ""
    if file := source_of(kind):
        imports |= imports_of(file, package)
    else:
        imports |= dict.fromkeys(sorted(values.Digest(kind).modules - {own}))
    found = closure(imports, package.partition(".")[0])
    return {name: module for name, module in found.items() if name != own}


def digests(modules: Mapping[str, Module]) -> dict[str, str]:
    return {name: hashlib.sha256(module.file.read_bytes()).hexdigest() for name, module in modules.items()}
