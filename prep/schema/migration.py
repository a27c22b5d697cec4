"""Reading the records of format 1 as those of format 2. Nothing on disk changes for it."""

from typing import Any

from prep.fields import DEPTH_MASK, STANDARD
from prep.schema.records import METRES, Derivation, to_json

_MASK = DEPTH_MASK.name


def masks_derivation(masks: dict[str, Any]) -> Derivation:
    """The pass that format 1 recorded only by its settings."""
    return Derivation(
        name="masks",
        version=str(masks.get("version")),
        options=masks,
        reads=("rgb", METRES),
        optional=("sky",),
        writes=(DEPTH_MASK,),
        scores={f"{_MASK}_pixels": "int", "sky_agreement": "float", "pose_wrong": "bool"},
    )


def _with_derived(record: dict[str, Any]) -> dict[str, Any]:
    masks = record.get("masks")
    return record | {"derived": {_MASK: to_json(masks_derivation(masks))} if isinstance(masks, dict) else {}}


def summary(record: dict[str, Any]) -> dict[str, Any]:
    record, held = _with_derived(record) | {"format": 2}, dict(record.get("fields", {}))
    if record["derived"] and (waiting := held.get("depth", 0) - held.get(_MASK, 0)):
        record["underived"] = {_MASK: waiting}
    return record


def _kind(name: str, resize: str) -> str:
    """The kind that resizes as the field did. With none, a standard field gets that of its name."""
    if resize == "sparse":
        return "sparse_ordinal" if name == "ordinal" else "sparse_depth"
    return "image" if resize == "area" and name not in STANDARD else ""


def attributes(record: dict[str, Any]) -> dict[str, Any]:
    """Fields had a method of resizing and no kind, and every store with depth had room for masks."""
    if layout := record.get("layout"):
        fields = []
        for field in layout["fields"]:
            if field["name"] != _MASK or _MASK in record.get("fields", ()):
                kind = _kind(field["name"], field["resize"])
                lengths = ("step", "most") if "n" in field["shape"] else ()
                fields.append(
                    {key: field[key] for key in ("name", "dtype", "shape", "codec", *lengths)} | {"kind": kind}
                )
        record = record | {"layout": layout | {"fields": fields}}
    return _with_derived(record)
