"""Finding recipes by name, and recipes and passes in files."""

import difflib
import importlib.util
import inspect
import os
import pkgutil
import sys
import traceback
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from prep import usercode
from prep.errors import PrepError
from prep.locations import Location, absolute, default_store
from prep.recipe import Recipe

ENTRY_POINTS = "prep.recipes"


def built_in() -> list[str]:
    modules = pkgutil.iter_modules(import_module("prep.recipes").__path__)
    return sorted(module.name.replace("_", "-") for module in modules if not module.name.startswith("_"))


def names() -> list[str]:
    return sorted({*built_in(), *entry_points(group=ENTRY_POINTS).names})


def store_of(name_or_place: Location) -> str:
    """A store's place. A recipe's name stands for its default store."""
    text = os.fspath(name_or_place)
    named = "/" not in text and "." not in text and not os.path.isfile(f"{text}/zarr.json")
    return absolute(default_store(text) if named and (text in names() or os.path.isdir(default_store(text))) else text)


def find(name: str) -> type[Recipe]:
    """The recipe of this name, or the one in this Python file."""
    if name.endswith(".py"):
        return in_file(Recipe, name)  # type: ignore[type-abstract]
    if name in built_in():
        return _defined_in(Recipe, import_module(f"prep.recipes.{name.replace('-', '_')}"), name)  # type: ignore[type-abstract]
    for point in entry_points(group=ENTRY_POINTS, name=name):
        found = point.load()
        return _defined_in(Recipe, found, name) if isinstance(found, ModuleType) else found  # type: ignore[type-abstract]
    close = difflib.get_close_matches(name.lower(), names(), 1)
    hint = f" Did you mean {close[0]}?" if close else ""
    raise PrepError(f"There is no recipe {name!r}.{hint} Choose from {', '.join(names())}, or give a .py file.")


def in_file[T](base: type[T], path: str) -> type[T]:
    """The subclass of `base`, which is `Recipe` or `Pass`, that a Python file defines."""
    return _defined_in(base, _imported(Path(path), base.__name__.lower()), path)


def _imported(path: Path, what: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"prep_{what}_{path.stem}", path)
    if not path.is_file() or not spec:
        raise PrepError(f"The {what} file {path} does not exist, or does not end in .py.")
    if path.stat().st_size > 10**7:
        raise PrepError(f"{path} is over the limit of 10 MB for a {what} file.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    usercode.prepare(path)
    # Not through the loader, whose bytecode cache misses an edit of the same length within the same second.
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), module.__dict__)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f", at line {lines[-1]}" if lines else ""
        raise PrepError(f"The {what} file {path} fails to load{where}: {type(error).__name__}: {error}") from error
    return module


def _defined_in[T](base: type[T], module: ModuleType, name: str) -> type[T]:
    classes = {value for value in vars(module).values() if isinstance(value, type) and issubclass(value, base)}
    found: list[Any] = [each for each in classes if each.__module__ == module.__name__ and not inspect.isabstract(each)]
    if len(found) != 1:
        methods = ", ".join(sorted(getattr(base, "__abstractmethods__", ())))
        raise PrepError(f"{name} must define one subclass of {base.__name__} with {methods}. It has {len(found)}.")
    if base is Recipe and "name" not in vars(found[0]):
        found[0].name = Path(name).stem
    return cast(type[T], found[0])
