"""Finding recipes, by name or in a file, and setting their options."""

import dataclasses
import difflib
import hashlib
import importlib.util
import inspect
import math
import os
import pkgutil
import sys
import traceback
from collections.abc import Mapping
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from prep import usercode
from prep.errors import PrepError
from prep.locations import Location, absolute, default_store
from prep.recipe import Option, Recipe

ENTRY_POINTS = "prep.recipes"


class Setting(NamedTuple):
    """One option of a recipe. `default` is `inspect.Parameter.empty` if it must be given."""

    name: str
    type: Any
    default: Any
    help: str


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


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
        return _defined_in(_imported(Path(name)), name)
    if name in built_in():
        return _defined_in(import_module(f"prep.recipes.{name.replace('-', '_')}"), name)
    for point in entry_points(group=ENTRY_POINTS, name=name):
        found = point.load()
        return _defined_in(found, name) if isinstance(found, ModuleType) else found
    close = difflib.get_close_matches(name.lower(), names(), 1)
    hint = f" Did you mean {close[0]}?" if close else ""
    raise PrepError(f"There is no recipe {name!r}.{hint} Choose from {', '.join(names())}, or give a .py file.")


def _imported(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"prep_recipe_{path.stem}", path)
    if not path.is_file() or not spec:
        raise PrepError(f"The recipe file {path} does not exist.")
    if path.stat().st_size > 10**7:
        raise PrepError(f"{path} is over the limit of 10 MB for a recipe file.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    usercode.prepare(path)
    # Not through the loader, whose bytecode cache misses an edit of the same length within the same second.
    try:
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), module.__dict__)
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f", at line {lines[-1]}" if lines else ""
        raise PrepError(f"The recipe file {path} fails to load{where}: {type(error).__name__}: {error}") from error
    return module


def _defined_in(module: ModuleType, name: str) -> type[Recipe]:
    found = {
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Recipe) and value.__module__ == module.__name__
        if not inspect.isabstract(value)
    }
    if len(found) != 1:
        raise PrepError(
            f"{name} must define one subclass of Recipe with describe, scan and convert. It has {len(found)}."
        )
    recipe = found.pop()
    if "name" not in vars(recipe):
        recipe.name = Path(name).stem
    return recipe


def settings(recipe: type[Recipe]) -> list[Setting]:
    hints = get_type_hints(recipe, include_extras=True)
    found = []
    for field in dataclasses.fields(recipe):
        hint = hints[field.name]
        kind, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        default = inspect.Parameter.empty if field.default is dataclasses.MISSING else field.default
        found.append(Setting(field.name, kind, default, next((n.help for n in notes if isinstance(n, Option)), "")))
    return found


def configured(recipe: type[Recipe], options: Mapping[str, Any]) -> Recipe:
    """The recipe with these options, checked as the command line would check them."""
    known = {setting.name: setting for setting in settings(recipe)}
    if unknown := sorted(options.keys() - known.keys()):
        raise PrepError(f"{recipe.name} has no option {unknown[0]!r}. It has: {', '.join(known) or 'none'}.")
    values = {name: _checked(setting, options.get(name, setting.default)) for name, setting in known.items()}
    made = recipe(**values)
    _ = made.scale  # raises on impossible bounds, before any archive is opened
    return made


def _checked(setting: Setting, value: Any) -> Any:
    if value is inspect.Parameter.empty:
        raise PrepError(f"{flag(setting.name)} must be given.")
    if get_origin(setting.type) is Literal and value not in get_args(setting.type):
        choices = ", ".join(map(str, get_args(setting.type)))
        raise PrepError(f"{flag(setting.name)} must be one of {choices}, not {value!r}.")
    if setting.type is float or (setting.type == float | None and value is not None):
        if isinstance(value, str) or value is None or not math.isfinite(value):
            raise PrepError(f"{flag(setting.name)} must be a finite number, not {value!r}.")
        return float(value)
    if setting.type in (int, str, bool) and not isinstance(value, setting.type):
        raise PrepError(f"{flag(setting.name)} must be of type {setting.type.__name__}, not {value!r}.")
    return str(value) if isinstance(value, Path) else value


def is_own(recipe: type[Recipe]) -> bool:
    """Whether the recipe is the user's and not one of prep's."""
    return not recipe.__module__.startswith("prep.recipes.")


def version(recipe: type[Recipe]) -> str:
    """A recipe's version. For a user's own, it covers its text and its helpers', so no edit leaves old samples."""
    if not is_own(recipe):
        return str(recipe.version)
    return f"{recipe.version}+{hashlib.sha256(usercode.fingerprint(recipe)).hexdigest()[:12]}"
