"""The options of a recipe or a pass, which are the fields of its dataclass."""

import dataclasses
import inspect
import math
import os
from collections.abc import Mapping
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, NamedTuple, TypeAliasType, get_args, get_origin, get_type_hints

from prep.errors import PrepError
from prep.units import flag


class Setting(NamedTuple):
    """One option. `default` is `inspect.Parameter.empty` if it must be given."""

    name: str
    type: Any
    default: Any
    help: str


def _resolved(hint: Any) -> Any:
    """What a name from a `type` statement stands for."""
    return _resolved(hint.__value__) if isinstance(hint, TypeAliasType) else hint


def settings(owner: type) -> list[Setting]:
    hints, found = get_type_hints(owner, include_extras=True), []
    for field in (field for field in dataclasses.fields(owner) if field.init):
        hint = _resolved(hints[field.name])
        kind, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        default = inspect.Parameter.empty if field.default is dataclasses.MISSING else field.default
        help = next((note.help for note in notes if hasattr(note, "help")), "")
        found.append(Setting(field.name, _resolved(kind), default, help))
    return found


def configured[T](owner: type[T], options: Mapping[str, Any]) -> T:
    """The recipe or pass with these options, checked as the command line would check them."""
    known = {setting.name: setting for setting in settings(owner)}
    if unknown := sorted(options.keys() - known.keys()):
        name = getattr(owner, "name", "") or owner.__name__
        raise PrepError(f"{name} has no option {unknown[0]!r}. It has: {', '.join(known) or 'none'}.")
    return owner(**{name: _checked(setting, options.get(name, setting.default)) for name, setting in known.items()})


def check_count(name: str, value: object) -> None:
    """Refuse an option that is given, and is not a whole number above 0."""
    if value is not None and (not isinstance(value, int) or value < 1):
        raise PrepError(f"{flag(name)} must be a whole number of at least 1, not {value!r}.")


def _checked(setting: Setting, value: Any) -> Any:
    if value is inspect.Parameter.empty:
        raise PrepError(f"{flag(setting.name)} must be given.")
    given, *others = get_args(setting.type) if NoneType in get_args(setting.type) else (setting.type,)
    if value is None and others:
        return None
    kind = given if others == [NoneType] else setting.type
    if get_origin(kind) is Literal and value not in get_args(kind):
        choices = ", ".join(map(str, get_args(kind)))
        raise PrepError(f"{flag(setting.name)} must be one of {choices}, not {value!r}.")
    if kind is float:
        if isinstance(value, str) or value is None or not math.isfinite(value):
            raise PrepError(f"{flag(setting.name)} must be a finite number, not {value!r}.")
        return float(value)
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if setting.type in (int, str, bool, str | None) and not isinstance(value, kind):
        raise PrepError(f"{flag(setting.name)} must be of type {kind.__name__}, not {value!r}.")
    return Path(value) if setting.type is Path else value
