"""A curriculum's TOML file, read and checked. It opens no store."""

import difflib
import math
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from prep import locations
from prep.errors import PrepError
from prep.locations import Location
from prep.training.dataset import DepthAs
from prep.training.losses import BY_MODALITY


@dataclass(frozen=True)
class Source:
    """A `[[stage.store]]`. Without a `path`, it is the store that `prep run NAME` makes."""

    name: str
    path: str
    modalities: tuple[str, ...] = ("depth",)
    weight: float = 1.0
    share: float | None = None
    split: str = "train"
    input: Literal["rgb", "render"] = "rgb"
    masks: bool = True
    having: tuple[str, ...] = ()


@dataclass(frozen=True)
class Stage:
    """A `[[stage]]`. Its length is `steps` or `epochs`. The keys after those may also be set for the whole file."""

    name: str
    sources: tuple[Source, ...]
    steps: int | None = None
    epochs: int | None = None
    batch_size: int = 16
    size: int | tuple[int, int] = 384
    cover: tuple[float, float] | Literal[False] = (0.7, 1.0)
    flip: bool = True
    depth: DepthAs = "stored"
    max_instances: int = 32


def _is_count(value: Any) -> bool:
    return type(value) is int and value > 0


def _is_positive(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < math.inf


def _is_share(value: Any) -> bool:
    return _is_positive(value) and value <= 1


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value)


def _list_of(test: Callable[[Any], bool], length: int | None = None) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list | tuple) and length in (None, len(value)) and all(map(test, value))


def _one_of(*choices: str) -> tuple[Callable[[Any], bool], str]:
    return choices.__contains__, " or ".join(f'"{choice}"' for choice in choices)


_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    **dict.fromkeys(("steps", "epochs", "batch_size", "max_instances"), (_is_count, "a whole number above 0")),
    **dict.fromkeys(("name", "path"), (_is_text, "text")),
    **dict.fromkeys(("flip", "masks"), (lambda value: type(value) is bool, "true or false")),
    **dict.fromkeys(
        ("stage", "store"),
        (
            lambda value: bool(value) and _list_of(lambda item: isinstance(item, dict))(value),
            "tables in [[double brackets]]",
        ),
    ),
    "seed": (lambda value: type(value) is int, "a whole number"),
    "weight": (_is_positive, "a number above 0"),
    "share": (_is_share, "a number above 0, and at most 1"),
    "size": (lambda value: _is_count(value) or _list_of(_is_count, 2)(value), "pixels, or [height, width]"),
    "cover": (
        lambda value: value is False or (_list_of(_is_share, 2)(value) and value[0] <= value[1]),
        "[lowest, highest], above 0 and at most 1, or false",
    ),
    "modalities": (
        lambda value: _list_of(tuple(BY_MODALITY).__contains__)(value) and 0 < len(value) == len(set(value)),
        f"a list of some of {', '.join(BY_MODALITY)}, each once",
    ),
    "having": (_list_of(_is_text), "a list of fields"),
    "depth": _one_of("stored", "metres"),
    "input": _one_of("rgb", "render"),
    "split": _one_of("train", "val", "test"),
}
_SHARED = ("batch_size", "size", "cover", "flip", "depth", "max_instances")
_LENGTHS = ("steps", "epochs")


def _checked(table: Mapping[str, Any], keys: tuple[str, ...], where: str) -> dict[str, Any]:
    for name, value in table.items():
        if name not in keys:
            close = difflib.get_close_matches(name, keys, 1)
            remedy = f"Did you mean `{close[0]}`?" if close else f"The keys here are {', '.join(keys)}."
            raise PrepError(f"{where}: `{name}` is not a key. {remedy}")
        test, wanted = _RULES[name]
        if not test(value):
            raise PrepError(f"{where}: `{name}` must be {wanted}, not {value!r}.")
    return {name: tuple(value) if isinstance(value, list) else value for name, value in table.items()}


def _source(table: Mapping[str, Any], where: str, stores: Location | None) -> Source:
    values = _checked(table, tuple(field.name for field in fields(Source)), where)
    if "path" in values:
        values.setdefault("name", Path(values["path"]).stem)
    elif name := values.get("name"):
        values["path"] = locations.default_store(name) if stores is None else f"{stores}/{name}.zarr"
    else:
        raise PrepError(f"{where}: a store needs a `name` or a `path`.")
    return Source(**values)


def read(file: Location, stores: Location | None, overrides: Mapping[str, Any]) -> tuple[int, list[Stage]]:
    """The seed and the stages. `overrides` win over the file, in every stage."""
    try:
        document = tomllib.loads(locations.read_limited(file, 1).decode("utf-8-sig"))
    except OSError as error:
        raise PrepError(f"Cannot read the curriculum {file}: {error.strerror or error}.") from None
    except ValueError as error:
        raise PrepError(f"The curriculum {file} is not TOML in UTF-8: {error}.") from None
    top = _checked(document, ("seed", "stage", *_SHARED), str(file))
    forced = _checked(overrides, ("seed", *_LENGTHS, *_SHARED), "Curriculum")
    seed = forced.pop("seed", top.pop("seed", 0))
    if "stage" not in top:
        raise PrepError(f"{file} has no stage. Add a [[stage]], and a [[stage.store]] under it.")
    stages = []
    for number, table in enumerate(top.pop("stage"), 1):
        where = f"{file}, stage {table.get('name', number)}"
        values = top | dict[str, Any](name=str(number))
        values |= _checked(table, ("name", "store", *_LENGTHS, *_SHARED), where)
        if forced.keys() & _LENGTHS:
            values = {name: value for name, value in values.items() if name not in _LENGTHS}
        values |= forced
        if len(values.keys() & _LENGTHS) != 1:
            raise PrepError(f"{where}: give its length as either `steps` or `epochs`.")
        if "store" not in values:
            raise PrepError(f"{where}: it has no store. Add a [[stage.store]] under it.")
        tables = enumerate(values.pop("store"), 1)
        sources = tuple(_source(entry, f"{where}, store {entry.get('name', n)}", stores) for n, entry in tables)
        stages.append(Stage(sources=sources, **values))
    return seed, stages
