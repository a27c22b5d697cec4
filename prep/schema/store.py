"""The records in a store: its attribute `prep`, and the notes of a receipt."""

from typing import Any

from prep.schema.layout import Layout
from prep.schema.records import Derivation, Origin, RecipeVersion, Record

FORMAT = 2


class BuildKey(Record, frozen=True):
    """What a rerun compares itself with. Shards made under equal `settings` from equal files are equal."""

    settings: str = ""
    reconvert: bool = False


class Unfinished(Record, frozen=True):
    """The attributes of a folder in which a pass is at work."""

    build: BuildKey = BuildKey()
    layout: Layout | None = None
    recipe: RecipeVersion | None = None
    options: dict[str, Any] | None = None


class Attributes(Origin, frozen=True, kw_only=True):
    """The attributes of a finished store. `labels` names its arrays of scenes and times."""

    build: BuildKey
    layout: Layout
    fields: list[str]
    labels: list[str] = []
    excluded_samples: int = 0
    digest: str
    other_digests: dict[str, str]
    format: int = FORMAT
    checksum: str = ""

    @property
    def converted_layout(self) -> Layout:
        """The layout without the derived fields."""
        return self.layout.with_fields(each for each in self.layout.fields if each.name not in self.derived_fields)


class ReceiptNotes(Record, frozen=True, omit_defaults=True):
    """A shard's files with their sizes and digests, and its totals or the pass that derived it."""

    files: dict[str, tuple[int, str]]
    histogram: list[int] = []
    counts: dict[str, int] = {}
    derivation: Derivation | None = None
    masks: dict[str, Any] | None = None
    """Set only in format 1, which kept masks in the receipt of the conversion."""
