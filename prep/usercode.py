"""The user's own modules that a recipe imports, so that an edit to one never leaves old samples in a store."""

import ast
import contextlib
import hashlib
import importlib.util
import inspect
import os
import socket
import sys
from collections.abc import Iterator, Mapping
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from prep.errors import PrepError

# For each module that this process has imported, its spec, which a reload replaces, and the digest of its text then.
_loaded: dict[str, tuple[ModuleSpec | None, str]] = {}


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


def _file(name: str) -> Path | None:
    spec = _spec(name)
    return Path(spec.origin) if spec and spec.origin and os.path.isfile(spec.origin) else None


def _imports(file: Path, package: str) -> Iterator[str]:
    """The modules that a file may import, also inside its functions, or by a literal name in `import_module`."""
    try:
        nodes = ast.walk(ast.parse(file.read_bytes())) if file.suffix == ".py" else iter(())
    except (SyntaxError, ValueError):  # importing it will say so
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            yield from (str(first.value) for first in node.args[:1] if isinstance(first, ast.Constant))


def imported_by(names: list[str], own_package: str = "") -> dict[str, Path]:
    """The user's modules among `names`, with those that they import in turn.

    They are the ones outside Python's and its installed packages' folders, and those of the package `own_package`.
    """
    found, seen = dict[str, Path](), {"", "__main__"}
    while names:
        name = names.pop()
        top = name.partition(".")[0]
        if name in seen or top == "prep" or top in sys.stdlib_module_names:
            continue
        seen.add(name)
        names.append(name.rpartition(".")[0])
        if (file := _file(name)) and (top == own_package or not {"site-packages", "dist-packages"} & set(file.parts)):
            found[name] = file
            names += _imports(file, name if file.stem == "__init__" else name.rpartition(".")[0])
    return dict(sorted(found.items()))


def source_of(kind: type) -> Path | None:
    """The file that defines a class, unless it was a notebook or a prompt."""
    with contextlib.suppress(OSError, TypeError):
        return file if (file := Path(inspect.getfile(kind))).is_file() else None
    return None


def helpers(kind: type) -> dict[str, Path]:
    """The user's modules that a class depends on, other than the one that defines it."""
    module, names = sys.modules.get(kind.__module__), [base.__module__ for base in kind.__mro__[1:]]
    package = getattr(module, "__package__", None) or ""
    if file := source_of(kind):
        names += _imports(file, package)
    elif module:
        text = "".join(str(value.__code__.co_names) for value in vars(kind).values() if inspect.isfunction(value))
        used = (value for name, value in vars(module).items() if repr(name) in text)
        names += (found.__name__ for found in map(inspect.getmodule, used) if found)
    found = imported_by(names, package.partition(".")[0])
    return {name: path for name, path in found.items() if name != kind.__module__}


def digests(files: Mapping[str, Path]) -> dict[str, str]:
    return {name: hashlib.sha256(file.read_bytes()).hexdigest() for name, file in files.items()}


def _edited(name: str, digest: str) -> bool | None:
    """Whether the imported module is older than its text, which has this digest. None if that is not known."""
    spec, then = _loaded.get(name, (None, digest))
    return then != digest if spec is getattr(sys.modules[name], "__spec__", None) else None


def check_current(files: Mapping[str, Path]) -> None:
    """Refuse modules that were edited since an earlier run in this process, and not imported again."""
    for name, digest in digests(files).items():
        if name in sys.modules:
            if _edited(name, digest):
                raise PrepError(
                    f"{files[name]} was edited after this Python imported it, so the old code would run. "
                    "Reload it and the recipe, or start Python again."
                )
            _loaded[name] = getattr(sys.modules[name], "__spec__", None), digest


def _forget_edited(files: Mapping[str, Path]) -> None:
    """Make the next import of these modules run their present text."""
    import psutil

    started, stale = psutil.Process().create_time() - 2, False
    for name, digest in digests(files).items():
        status = files[name].stat()
        if name in sys.modules:
            edited = _edited(name, digest)
            stale |= status.st_ctime > started if edited is None else edited
        # The bytecode cache misses an edit of the same length within the same second.
        with contextlib.suppress(OSError):
            if os.stat(cached := importlib.util.cache_from_source(str(files[name]))).st_mtime_ns <= status.st_ctime_ns:
                os.unlink(cached)
    for name in files if stale else ():  # all, as one may hold on to what it took from another
        sys.modules.pop(name, None)
    importlib.invalidate_caches()


def prepare(recipe_file: Path) -> None:
    """Before a recipe's file is run, make its imports give the present text of the user's modules."""
    _forget_edited(imported_by(list(_imports(recipe_file, ""))))


def use(expected: Mapping[str, str]) -> None:
    """On a worker, which may have outlived an edit: run the same text of the user's modules as the client has."""
    files = {name: file for name in expected if (file := _file(name))}
    for name, digest in digests(files).items():
        if digest != expected[name]:
            raise PrepError(
                f"The worker on {socket.gethostname()} has another text of {files[name]}, which the recipe imports. "
                "Give every worker the same."
            )
    _forget_edited(files)
