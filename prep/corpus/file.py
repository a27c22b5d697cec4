"""Reading `prep.toml` into the conversions and passes that it asks for."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from string import Template
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, defstruct, structs

from prep import locations, options, registry, units
from prep.errors import PrepError
from prep.locations import Location
from prep.masks.run import masks_pass
from prep.passes.convert.conversion import Conversion
from prep.passes.derive.contract import Pass
from prep.passes.overlaps import overlaps_pass
from prep.passes.runner import Terms
from prep.schema import config
from prep.schema.config import Count, Text

_Table = dict[str, Any]
_Names = Annotated[list[Text] | None, Meta(description="a list of names")]
_NAME = re.compile(r"\w[\w.-]*")
_ONLY_FLAGS = ("overwrite", "reconvert", "dry_run", "locked", "gpu", "quiet")
_CAN_BE_OFF = ("splits", "max_side", "limit", "exclude")


class _Document(Struct):
    store: Annotated[dict[str, _Table], Meta(min_length=1, description="a table for each store, such as [store.tum]")]
    defaults: Annotated[_Table, Meta(description="a table")] = {}


class ClusterKeys(Struct):
    """The keys of `[defaults]` that describe the one cluster."""

    workers: int | None = None
    scheduler: Text | None = None
    slurm: Text | None = None
    dashboard: Annotated[Text | int | None, Meta(description="a port, or HOST:PORT")] = None


class _StoreKeys(Struct):
    recipe: Text | None = None
    raw: Annotated[Text | Annotated[list[Text], Meta(min_length=1)] | None, Meta(description="a path, or a list")] = (
        None
    )
    out: Text | None = None
    manifest: Text | None = None
    splits: Text | None = None
    scratch: Text | None = None
    exclude: Text | None = None
    max_side: Count | None = None
    limit: Count | None = None
    max_rejected: float = Conversion.max_rejected
    check: bool = True
    masks: Annotated[bool | _Table, Meta(description="true, false, or a table of options")] = False
    overlaps: bool = False
    derive: Annotated[Text | list[Text | _Table] | None, Meta(description="a list of files, or of tables")] = None


class _MaskKeys(Struct):
    gpu: bool | None = None
    weights: Text | None = None
    class_names: _Names = None
    classes: _Names = None
    threshold: float | None = None
    margin: int | None = None


class _PassKeys(Struct):
    file: Text
    gpu: bool | None = None


@dataclass(frozen=True)
class Step:
    """A pass to run after the conversion. `make` gives it for the finished store at a place."""

    name: str
    make: Callable[[str], Pass]
    gpu: bool = False


@dataclass(frozen=True)
class Entry:
    """One store of the corpus."""

    name: str
    conversion: Conversion
    manifest: Path
    steps: tuple[Step, ...]

    def own(self, terms: Terms) -> Terms:
        """The terms of the whole build, with this store's manifest and name."""
        return replace(terms, manifest=self.manifest, progress=replace(terms.progress, store=self.name))


@dataclass(frozen=True)
class Corpus:
    entries: dict[str, Entry]
    cluster: ClusterKeys


@contextmanager
def _at(where: str) -> Iterator[None]:
    """Say where in the file a mistake is, and spell options as its keys."""
    try:
        yield
    except PrepError as error:
        told = re.sub(r"(?<![\w/.-])--([a-z][a-z-]*)", lambda flag: f"`{flag[1].replace('-', '_')}`", str(error))
        raise PrepError(f"{where}: {told}") from None


def _expanded(path: str, name: str) -> str:
    """A path with its variables filled in: those of the environment, and `$name` for the store's name."""
    values = {key: value for key, value in (os.environ | {"name": name}).items() if value}
    try:
        return os.path.expanduser(Template(path).substitute(values))
    except KeyError as error:
        raise PrepError(f"{path} needs the environment variable {error.args[0]}, which is unset or empty.") from None
    except ValueError:
        raise PrepError(f"{path} has a $ that starts no variable. Write $$ for the sign itself.") from None


def _with_options(base: type[Struct], owner: type) -> Any:
    """The record for a table that also takes the options of a recipe or a pass."""
    own = options.settings(owner)
    if taken := [each.name for each in own if each.name in base.__struct_fields__]:
        raise PrepError(f"`{taken[0]}` is a key of prep's own. Rename that option in {owner.__name__}.")
    fields = [(each.name, _as_written(each.type), UNSET) for each in own]
    return defstruct(base.__name__, fields, bases=(base,))


def _as_written(kind: Any) -> Any:
    return str if kind in (Path, Path | None) else kind


def _own(record: Struct, base: type[Struct]) -> _Table:
    found = structs.asdict(record).items()
    return {key: value for key, value in found if key not in base.__struct_fields__ and value is not UNSET}


def _check_no_flag(table: Mapping[str, Any], where: str) -> None:
    if flag := next((key for key in _ONLY_FLAGS if key in table), None):
        raise PrepError(f"{where}: `{flag}` is for one run, and not for the file. Give {units.flag(flag)} instead.")


class _Reader:
    def __init__(self, file: str, defaults: _Table, gpu: bool, reconvert: bool) -> None:
        self._file, self._defaults, self._gpu, self._reconvert = file, defaults, gpu, reconvert
        self._find = cache(registry.find)
        self.keys: set[str] = set()
        """The keys that some store takes."""

    def entry(self, name: str, table: _Table) -> Entry:
        where = f"{self._file}, [store.{name}]"
        if not _NAME.fullmatch(name):
            raise PrepError(f"{where}: a store's name has only letters, digits, dots, dashes and underscores.")
        recipe = (self._defaults | table).get("recipe", name)
        config.convert({"recipe": recipe}, _StoreKeys, where)
        with _at(where):
            kind = self._find(_expanded(recipe, name))
            record = _with_options(_StoreKeys, kind)
        self.keys |= (known := {*record.__struct_fields__})
        _check_no_flag(strange := {key: table[key] for key in table.keys() - known}, where)
        if key := next((key for key in ClusterKeys.__struct_fields__ if key in strange), None):
            raise PrepError(f"{where}: one cluster serves all stores. Move `{key}` to [defaults].")
        usual = {key: value for key, value in self._defaults.items() if key in known}
        config.convert(_switched(usual), record, f"{self._file}, [defaults]")
        keys: _StoreKeys = config.convert(_switched(usual | table), record, where)

        def path(given: str | None) -> str | None:
            return given and _expanded(given, name)

        with _at(where):
            conversion = Conversion.of(
                kind,
                _own(keys, _StoreKeys),
                [_expanded(each, name) for each in ([keys.raw] if isinstance(keys.raw, str) else keys.raw or ())],
                path(keys.out) or locations.default_store(name),
                path(keys.scratch),
                splits=path(keys.splits),
                exclude=path(keys.exclude),
                reconvert=self._reconvert,
                **{key: getattr(keys, key) for key in ("max_side", "limit", "max_rejected", "check")},
            )
            manifest = path(keys.manifest) or f"manifests/{name}.json"
        # As a default, masks are for the stores whose depth needs them.
        masks = keys.masks if "masks" in table or conversion.recipe.mask_classes() else False
        steps = [] if masks is False else [self._masks({} if masks is True else masks, name, f"{where} masks")]
        derived = [keys.derive] if isinstance(keys.derive, str) else keys.derive or []
        steps += (self._pass(each, name, f"{where} derive") for each in derived)
        steps += [Step("overlaps", overlaps_pass)] * keys.overlaps
        return Entry(name, conversion, Path(manifest), tuple(steps))

    def _masks(self, table: _Table, name: str, where: str) -> Step:
        keys = config.convert(table, _MaskKeys, where)
        given = {key: value for key, value in structs.asdict(keys).items() if value is not None}
        with _at(where):
            given |= {"weights": _expanded(keys.weights, name)} if keys.weights else {}
        gpu = given.pop("gpu", self._gpu)
        return Step("masks", partial(masks_pass, **given), gpu)

    def _pass(self, given: str | _Table, name: str, where: str) -> Step:
        table = {"file": given} if isinstance(given, str) else given
        file = config.convert({key: table[key] for key in table.keys() & {"file"}}, _PassKeys, where).file
        with _at(where):
            kind = registry.in_file(Pass, _expanded(file, name))  # type: ignore[type-abstract]
            record = _with_options(_PassKeys, kind)
        keys = config.convert(table, record, where)
        with _at(where):
            instance = options.configured(kind, _own(keys, _PassKeys))
        return Step(Path(file).stem, lambda place: instance, self._gpu if keys.gpu is None else keys.gpu)


def _switched(table: _Table) -> _Table:
    """TOML has no null, so `false` takes a default back."""
    return {key: value for key, value in table.items() if not (key in _CAN_BE_OFF and value is False)}


def _check_distinct(entries: Mapping[str, Entry], file: str) -> None:
    owners: dict[str, str] = {}
    for name, entry in entries.items():
        for key, place in (("out", entry.conversion.place), ("manifest", os.path.realpath(entry.manifest))):
            if (other := owners.setdefault(place, name)) != name:
                raise PrepError(f"{file}: {other} and {name} have the same `{key}`, {place}. Give each its own.")
    for place, name in owners.items():
        if outer := next((owners[str(each)] for each in Path(place).parents if str(each) in owners), None):
            raise PrepError(f"{file}: {place} of {name} lies inside the store {outer}. Give it a place of its own.")


def read(file: Location, gpu: bool = False, reconvert: bool = False) -> Corpus:
    """Read and check the whole file. Its paths start at the working folder, which should be its own."""
    document, shown = config.read(file, _Document, "the corpus file"), os.fspath(file)
    shared = {key: document.defaults[key] for key in document.defaults.keys() & {*ClusterKeys.__struct_fields__}}
    reader = _Reader(shown, document.defaults, gpu, reconvert)
    entries = {name: reader.entry(name, table) for name, table in document.store.items()}
    where, known = f"{shown}, [defaults]", sorted({*reader.keys, *ClusterKeys.__struct_fields__})
    _check_no_flag(strange := {key: None for key in document.defaults if key not in known}, where)
    config.check_keys(strange, known, where)
    _check_distinct(entries, shown)
    cluster = config.convert(shared, ClusterKeys, where)
    with _at(where):
        cluster.scheduler, cluster.slurm = (each and _expanded(each, "") for each in (cluster.scheduler, cluster.slurm))
    return Corpus(entries, cluster)
