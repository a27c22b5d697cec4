"""Reads and checks a curriculum's TOML file. It opens no store."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from prep.errors import PrepError
from prep.locations import Location, default_store
from prep.schema import config
from prep.schema.config import Count, Text
from prep.training.dataset import DepthAs
from prep.training.losses import BY_MODALITY

_TABLES = Meta(min_length=1, description="tables in [[double brackets]]")
_COVER = "[lowest, highest], above 0 and at most 1, or false"
_MODALITIES = f"a list of some of {', '.join(BY_MODALITY)}, each once"
# Whole numbers stay `int`, as the fingerprint in a saved state tells 4 from 4.0.
_Positive = Count | Annotated[float, Meta(gt=0, le=sys.float_info.max)]
_Share = Annotated[int, Meta(gt=0, le=1)] | Annotated[float, Meta(gt=0, le=1)]
# Not tuple[Count, Count]: in a union with a constrained int, that crashes msgspec.
_Sides = Annotated[tuple[Count, ...], Meta(min_length=2, max_length=2)]


class StageStore(Struct, frozen=True):
    """A `[[stage.store]]`. Without a `path`, it is the store that `prep run NAME` makes."""

    name: Text = ""
    path: Text = ""
    modalities: Annotated[tuple[str, ...], Meta(min_length=1, description=_MODALITIES)] = ("depth",)
    weight: Annotated[_Positive, Meta(description="a number above 0")] = 1.0
    share: Annotated[_Share | None, Meta(description="a number above 0, and at most 1")] = None
    split: Literal["train", "val", "test"] = "train"
    input: Literal["rgb", "render"] = "rgb"
    masks: bool = True
    having: Annotated[tuple[Text, ...], Meta(description="a list of fields")] = ()

    def __post_init__(self) -> None:
        if not self.name and not self.path:
            raise ValueError("a store needs a `name` or a `path`.")
        if len(BY_MODALITY.keys() & self.modalities) != len(self.modalities):
            raise ValueError(f"`modalities` must be {_MODALITIES}, not {list(self.modalities)}.")


class _Shared(Struct, frozen=True, kw_only=True):
    """The keys that may be set for a stage, for the whole file, or as arguments of `Curriculum`."""

    batch_size: Count = 16
    size: Annotated[Count | _Sides, Meta(description="pixels, or [height, width]")] = 384
    cover: Annotated[tuple[_Share, _Share] | bool, Meta(description=_COVER)] = (0.7, 1.0)
    flip: bool = True
    depth: DepthAs = "stored"
    max_instances: Count = 32

    def __post_init__(self) -> None:
        if self.cover is True or (self.cover and self.cover[0] > self.cover[1]):
            raise ValueError(f"`cover` must be {_COVER}, not {self.cover is True or list(self.cover)}.")


class Stage(_Shared, frozen=True):
    """A `[[stage]]`. Its length is `steps` or `epochs`."""

    name: Text
    sources: Annotated[tuple[StageStore, ...], _TABLES] = field(default=(), name="store")
    steps: Count | None = None
    epochs: Count | None = None


class _File(_Shared, frozen=True):
    seed: int = 0
    stage: Annotated[tuple[dict[str, Any], ...], _TABLES] = ()


class _Overrides(_Shared, frozen=True):
    seed: int = 0
    steps: Count | None = None
    epochs: Count | None = None


def _store(table: dict[str, Any], number: int, where: str, folder: Location | None) -> StageStore:
    store = config.convert(table, StageStore, f"{where}, store {table.get('name', number)}")
    path = store.path or (default_store(store.name) if folder is None else f"{folder}/{store.name}.zarr")
    return replace(store, name=store.name or Path(path).stem, path=path)


def read(file: Location, stores: Location | None, overrides: Mapping[str, Any]) -> tuple[int, list[Stage]]:
    """Reads the seed and the stages. `overrides` win over the file, in every stage."""
    top, given = config.read(file, _File, "the curriculum"), config.convert(overrides, _Overrides, "Curriculum")
    if not top.stage:
        raise PrepError(f"{file} has no stage. Add a [[stage]], and a [[stage.store]] under it.")
    shared = {key: getattr(top, key) for key in _Shared.__struct_fields__}
    lengths = {"steps", "epochs"} if given.steps or given.epochs else set()
    forced = {key: getattr(given, key) for key in (shared.keys() & overrides) | lengths}
    stages = []
    for number, table in enumerate(top.stage, 1):
        where = f"{file}, stage {table.get('name', number)}"
        if isinstance(tables := table.get("store"), list) and all(isinstance(entry, dict) for entry in tables):
            table["store"] = [_store(entry, n, where, stores) for n, entry in enumerate(tables, 1)]
        stages.append(stage := replace(config.convert({"name": str(number)} | shared | table, Stage, where), **forced))
        if bool(stage.steps) == bool(stage.epochs):
            raise PrepError(f"{where}: give its length as either `steps` or `epochs`.")
        if not stage.sources:
            raise PrepError(f"{where}: it has no store. Add a [[stage.store]] under it.")
    return (given if "seed" in overrides else top).seed, stages
