"""Reads TOML files into `msgspec.Struct` records, with errors that name the file, the table and the key."""

import difflib
import tomllib
from collections.abc import Collection, Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, inspect

from prep.errors import PrepError
from prep.locations import Location, read_limited

Count = Annotated[int, Meta(gt=0, description="a whole number above 0")]
Text = Annotated[str, Meta(min_length=1)]
_WORDS = {inspect.BoolType: "true or false", inspect.IntType: "a whole number", inspect.StrType: "text"}
_WORDS |= {inspect.FloatType: "a number", inspect.ListType: "a list"}


def _expected(kind: inspect.Type) -> str:
    """Says what a type allows. Any but a plain type needs a `description` in its `Meta`."""
    if isinstance(kind, inspect.UnionType):
        return " or ".join(_expected(one) for one in kind.types if not isinstance(one, inspect.NoneType))
    if isinstance(kind, inspect.LiteralType):
        return " or ".join(f'"{choice}"' for choice in kind.values)
    return str(_WORDS.get(type(kind)) or getattr(kind, "extra_json_schema", {}).get("description", "of another type"))


def check_keys(given: Collection[str], known: Collection[str], where: str) -> None:
    """Names the first key that is not known, with the nearest that is."""
    for key in (key for key in given if key not in known):
        close = difflib.get_close_matches(key, known, 1)
        remedy = f"Did you mean `{close[0]}`?" if close else f"The keys here are {', '.join(known)}."
        raise PrepError(f"{where}: `{key}` is not a key. {remedy}")


def convert[Record: Struct](table: Mapping[str, Any], record: type[Record], where: str) -> Record:
    """Makes a `record` from a table. Errors start with `where`, also those that its `__post_init__` raises."""
    fields, values = {field.encode_name: field for field in msgspec.structs.fields(record)}, {}
    check_keys(table, fields, where)
    for key, value in table.items():
        field = fields[key]
        try:
            values[field.name] = msgspec.convert(value, field.type)
        except msgspec.ValidationError:
            wanted = _expected(inspect.type_info(field.type))
            raise PrepError(f"{where}: `{key}` must be {wanted}, not {value!r}.") from None
    if missing := {key: field.type for key, field in fields.items() if field.required and key not in table}:
        hints = (f"`{key}` is {_expected(inspect.type_info(kind))}." for key, kind in missing.items())
        raise PrepError(f"{where} must set {', '.join(missing)}. {' '.join(hints)}")
    try:
        return record(**values)
    except ValueError as error:
        raise PrepError(f"{where}: {error}") from None


def read[Record: Struct](file: Location, record: type[Record], role: str) -> Record:
    """Reads a TOML file into a `record`. `role` says what the file is, as in "the curriculum"."""
    try:
        document = tomllib.loads(read_limited(file, 1).decode("utf-8-sig"))
    except OSError as error:
        raise PrepError(f"Cannot read {role} {file}: {error.strerror or error}.") from None
    except (ValueError, RecursionError) as error:
        raise PrepError(f"Cannot read {role} {file}, which is not TOML in UTF-8: {error}.") from None
    return convert(document, record, str(file))
