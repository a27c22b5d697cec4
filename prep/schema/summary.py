"""A manifest's summary as lines of text."""

from collections import Counter
from collections.abc import Iterator, Mapping

from prep import units
from prep.fields import DEPTH_MASK, decoded_name
from prep.places import SPLITS
from prep.schema.manifest import Reason, Summary

_EXAMPLES = 3


def splits(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[split]:,} {split}" for split in SPLITS if split in counts)


def fields(summary: Summary) -> Iterator[str]:
    """What the samples hold, and what the recipe can store but found nowhere."""
    held = Counter[str]()
    for name, count in summary.fields.items():
        held[decoded_name(name)] += count
    listed = (name if count == summary.samples else f"{name} ({count:,})" for name, count in held.items())
    yield f"Fields: {', '.join(listed)}"
    if absent := [name for name in summary.declared if name not in held]:
        yield f"In no sample: {', '.join(absent)}"


def reasons(status: str, by_reason: Mapping[str, Reason]) -> Iterator[str]:
    for reason, entry in by_reason.items():
        yield f"{status} {entry.count:,}: {reason}"
        shown = entry.first[: _EXAMPLES if status == "Skipped" else None]
        yield from (f"  {each.file or each.id}" + f" ({each.detail})" * bool(each.detail) for each in shown)
        if entry.count > len(shown):
            yield f"  and {entry.count - len(shown):,} more"


def not_written(summary: Summary) -> Iterator[str]:
    yield from reasons("Skipped", summary.skipped)
    yield from reasons("Rejected", summary.rejected)
    if summary.excluded:
        yield f"Excluded {summary.excluded_samples:,}: {units.some(summary.excluded)}"


def remarks(summary: Summary) -> Iterator[str]:
    for what, count in summary.counts.items():
        yield f"{what[:1].upper()}{what[1:]}: {count:,}"
    if summary.depth_statistics and (empty := summary.depth_statistics.samples_without_a_valid_pixel):
        yield f"Samples without one valid depth pixel: {empty:,}"
    yield from notes(summary)


def notes(summary: Summary) -> Iterator[str]:
    return (f"Note: {note}" for note in summary.notes)


def derived(summary: Summary) -> Iterator[str]:
    """What passes have added."""
    if (found := summary.mask_statistics) and summary.masks:
        kept = f"{found.kept_share:.1%} of the pixels with depth"
        yield f"{DEPTH_MASK.name.capitalize()} masks keep {kept} ({summary.masks.get('weights')})"
        if found.pose_wrong:
            yield f"Empty masks, as the photo does not bear out the depth's pose: {units.some(found.pose_wrong, 10)}"
    for key, derivation in summary.derived.items():
        if key != DEPTH_MASK.name or not found:
            waiting = summary.underived.get(key)
            rest = f". Derive it again for {units.samples(waiting)} without it" if waiting else ""
            yield f"Derived by {derivation.name}: {', '.join(field.name for field in derivation.writes)}{rest}"


def unmasked(summary: Summary) -> int:
    """How many samples still need `prep masks`."""
    return summary.samples - summary.fields.get(summary.depth_mask, 0) if summary.depth_mask else 0
