"""Which samples and fields of a store an export takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from prep import kinds
from prep.errors import PrepError
from prep.fields import Field, Sample, decoded_name
from prep.geometry import resample
from prep.options import check_count
from prep.passes.convert.sample import shrunk
from prep.passes.overlaps import OVERLAPS
from prep.places import SPLITS
from prep.store.reader import Store


@dataclass(frozen=True)
class Extract:
    """The `fields` of the samples in `split` of a `store`, shrunk to `max_side`. Fields have their decoded names."""

    store: Store
    split: str | None
    fields: tuple[str, ...]
    max_side: int | None

    @classmethod
    def of(
        cls, store: Store, split: str | None, fields: str | Sequence[str] | None, max_side: int | None, masks: bool
    ) -> "Extract":
        """Check the options. Without `masks`, the mask that depth needs is left out, and need not be there."""
        if split not in (None, *SPLITS):
            raise PrepError(f"--split is train, val or test, not {split!r}.")
        check_count("max_side", max_side)
        # Overlaps hold only for the store that they were found in.
        held = [name for name in store.fields if name != OVERLAPS.name or name not in store.attributes.derived]
        held = [name for name in held if masks or name != store.attributes.depth_mask]
        asked = [name.strip() for name in fields.split(",")] if isinstance(fields, str) else fields
        if asked is not None and (unknown := [name for name in asked or [""] if name not in held]):
            raise PrepError(f"{store.location} has no field {unknown[0]!r} to export. It has {', '.join(held)}.")
        wanted = {*(held if asked is None else asked)}
        wanted |= _companions(store, wanted)
        made = cls(store, split, tuple(name for name in held if name in wanted), max_side)
        if not made.positions():
            raise PrepError(f"{store.location} has no sample{f' in {split}' * bool(split)} with these fields.")
        return made

    def positions(self) -> list[int]:
        """The samples that hold any of the fields."""
        return sorted({at for name in self.fields for at in self.store.positions(self.split, [name]).tolist()})

    def read(self, key: str | int) -> Sample:
        """A sample's arrays. A kept image file stays one, unless it shrinks."""
        sample = self.store.arrays(key, [field.name for field in self.stored])
        if self.max_side and (smaller := resample.fitted(size := self.store.size(key), self.max_side)) != size:
            return shrunk(sample, self.store.types, size, smaller)
        return sample

    @cached_property
    def stored(self) -> list[Field]:
        """The fields as the store has them, so with a kept image file's own name."""
        attributes = self.store.attributes
        return [
            f for f in attributes.layout.fields if f.name in attributes.fields and decoded_name(f.name) in self.fields
        ]


def _companions(store: Store, wanted: set[str]) -> set[str]:
    """The fields without which these would be misread: where depth is no surface, and where pixels look."""
    by_kind = {kinds.of(store.types[name]).field.kind: name for name in reversed(store.fields)}
    found = {store.attributes.depth_mask, by_kind.get("sky")} if "depth" in wanted else set()
    found |= {by_kind.get("intrinsics")} if "depth" in wanted and store.depth and store.depth.kind == "ray" else set()
    found |= {by_kind.get("distortion")} if by_kind.get("intrinsics") in {*wanted, *found} - {None} else set()
    found |= {by_kind.get(kinds.of(store.types[name]).moves_with or "-") for name in wanted}
    return set(filter(None, found))
