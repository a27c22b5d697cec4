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
from typing import Any, NamedTuple

_DOTTED = re.compile(r"[^\W\d]\w*(\.\w+)*")
_DYNAMIC = re.compile(rb"import_module|__import__|spec_from_file_location|run_path|sys\.path")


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


def imports_of(file: Path, package: str = "") -> dict[str, Path | None]:
    """The modules that a file may import, also inside its functions, with the place of any that is not on `sys.path`.

    In a file that imports by a computed name or changes `sys.path`, any string may be a module, its file or its folder.
    """
    try:
        nodes = list(ast.walk(ast.parse(text := file.read_bytes() if file.suffix == ".py" else b"")))
    except (SyntaxError, ValueError):  # importing it will say so
        return {}
    found = dict.fromkeys(_statements(nodes, package))
    if _DYNAMIC.search(text):
        strings = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
        found |= dict.fromkeys(filter(_DOTTED.fullmatch, strings))
        places = [base / string for string in dict.fromkeys(["", *strings]) for base in (file.parent, Path())]
        folders = [os.fspath(place) for place in places if os.path.isdir(place)]
        for name in {name.partition(".")[0] for name in found}:
            if not _spec(name) and (spec := PathFinder.find_spec(name, folders)) and spec.origin:
                found[name] = Path(spec.origin)
        for name in (string for string in strings if string.endswith(".py")):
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
        if file and (top == own_package or not {"site-packages", "dist-packages"} & set(file.parts)):
            further = imports_of(file, name if file.stem == "__init__" else parent)
            found[name] = Module(file, list(further))
            waiting += further.items()
    return dict(sorted(found.items()))


def source_of(kind: type) -> Path | None:
    """The file that defines a class, unless it was a notebook or a prompt."""
    with contextlib.suppress(OSError, TypeError):
        return file if (file := Path(inspect.getfile(kind))).is_file() else None
    return None


def globals_used(functions: Iterable[Any]) -> dict[str, Any]:
    """The global values that these functions name, and those that the functions of their module among them do."""
    found, waiting = dict[str, Any](), [(each.__code__, each) for each in functions if inspect.isfunction(each)]
    while waiting:
        code, function = waiting.pop()
        waiting += ((inner, function) for inner in code.co_consts if inspect.iscode(inner))
        for name in set(code.co_names) & function.__globals__.keys() - found.keys():
            found[name] = value = function.__globals__[name]
            if inspect.isfunction(value) and value.__module__ == function.__module__:
                waiting.append((value.__code__, value))
    return dict(sorted(found.items()))


def modules_of(kind: type) -> dict[str, Module]:
    """The user's modules that a class depends on, other than the one that defines it."""
    imports: dict[str, Path | None] = dict.fromkeys(base.__module__ for base in kind.__mro__[1:])
    package = getattr(sys.modules.get(kind.__module__), "__package__", None) or ""
    if file := source_of(kind):
        imports |= imports_of(file, package)
    else:
        used = map(inspect.getmodule, globals_used(vars(kind).values()).values())
        imports |= dict.fromkeys(module.__name__ for module in used if module)
    found = closure(imports, package.partition(".")[0])
    return {name: module for name, module in found.items() if name != kind.__module__}


def helpers(kind: type) -> dict[str, Path]:
    """The files of `modules_of`."""
    return {name: module.file for name, module in modules_of(kind).items()}


def digests(files: Mapping[str, Path]) -> dict[str, str]:
    return {name: hashlib.sha256(file.read_bytes()).hexdigest() for name, file in files.items()}
