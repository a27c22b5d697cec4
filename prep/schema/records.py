"""The records that say how a store was made. Its attributes and its manifest both hold them."""

import json
import os
from graphlib import TopologicalSorter
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from prep.fields import DEPTH_MASK, Field

METRES = "metres"
"""The name under which a pass reads `depth` with its curve undone."""
type ScoreType = Literal["bool", "int", "float"]


def to_builtin(value: Any) -> Any:
    """A path, or a NumPy number or array, as Python's own text, number or list."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not hasattr(value, "tolist"):
        raise TypeError(f"{type(value).__name__} is not JSON-like. Use numbers, text, lists and dicts")
    return value.tolist()


def to_json(value: Any) -> Any:
    """A value as JSON would give it back, with NumPy's numbers and arrays as Python's own."""
    return json.loads(json.dumps(msgspec.to_builtins(value, enc_hook=to_builtin)))


class Record(msgspec.Struct, frozen=True, kw_only=True):
    def but(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)

    @classmethod
    def taking(cls, other: "Record", **more: Any) -> Self:
        """A record with those of `other`'s values that it has a place for, and `more`."""
        shared = {name: getattr(other, name) for name in cls.__struct_fields__ if name in other.__struct_fields__}
        return cls(**shared | more)


class RecipeVersion(Record, frozen=True):
    name: str
    version: str


class DepthMeaning(Record, frozen=True):
    """What the array `depth` means. A far of null is no bound."""

    curve: Literal["none", "linear", "log", "zbuffer"]
    near: float
    far: float | None
    unit: Literal["metres", "relative"]
    kind: Literal["z", "ray"]


class Derivation(Record, frozen=True, kw_only=True):
    """How derived fields were made: by which pass, with which options, and from which fields."""

    name: str
    version: str
    options: dict[str, Any]
    reads: tuple[str, ...]
    optional: tuple[str, ...]
    writes: tuple[Field, ...]
    scores: Annotated[dict[str, ScoreType], Meta(description="The columns that it adds to the manifest's table.")]

    @property
    def key(self) -> str:
        return self.writes[0].name

    @property
    def inputs(self) -> set[str]:
        """The fields that it reads."""
        return {"depth" if name == METRES else name for name in self.reads + self.optional}

    @property
    def needs(self) -> set[str]:
        """The fields without which it leaves a sample out."""
        return {"depth" if name == METRES else name for name in self.reads}


class Origin(Record, frozen=True, kw_only=True):
    """How a store's arrays are made."""

    recipe: RecipeVersion
    options: Annotated[dict[str, Any], Meta(description="The recipe's options, and max_side.")]
    depth: DepthMeaning | None = None
    info: Annotated[dict[str, Any], Meta(description="The recipe's facts about the data, such as class names.")] = {}
    mask_classes: Annotated[
        tuple[str, ...], Meta(description="The classes that prep masks keeps. Not empty where depth needs that mask.")
    ] = msgspec.field(default=(), name=f"{DEPTH_MASK.name}_classes")
    derived: Annotated[dict[str, Derivation], Meta(description="By the first field that each pass writes.")] = {}
    masks: Annotated[dict[str, Any] | None, Meta(description="The model and the settings of prep masks.")] = None

    @property
    def depth_mask(self) -> str | None:
        """The field outside which `depth` is wrong, if the recipe asks for one."""
        return DEPTH_MASK.name if self.mask_classes else None

    @property
    def derived_fields(self) -> dict[str, str]:
        """The key of each derived field's derivation."""
        return {field.name: key for key, each in self.derived.items() for field in each.writes}

    def derivations(self) -> list[Derivation]:
        """Each derivation, after those whose fields it reads. Raises `graphlib.CycleError` if none can be first."""
        makers = self.derived_fields
        graph = {key: [makers[name] for name in sorted(d.inputs) if name in makers] for key, d in self.derived.items()}
        return [self.derived[key] for key in TopologicalSorter(graph).static_order()]

    def with_derived(self, derived: dict[str, Derivation]) -> Self:
        masks = derived.get(DEPTH_MASK.name)
        return self.but(derived=derived, masks=masks.options if masks else None)
