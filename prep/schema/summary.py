"""A manifest's summary as lines of text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from prep import units
from prep.places import SPLITS

_EXAMPLES, _MOST_UNREAD = 3, 20


def splits(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[split]:,} {split}" for split in SPLITS if split in counts)


def fields(summary: Mapping[str, Any]) -> Iterator[str]:
    """What the samples hold, and what the recipe can store but found nowhere."""
    held: dict[str, int] = {}
    for name, count in summary["fields"].items():
        held[name.removesuffix("_file")] = held.get(name.removesuffix("_file"), 0) + count
    listed = (name if count == summary["samples"] else f"{name} ({count:,})" for name, count in held.items())
    yield f"Fields: {', '.join(listed)}"
    if absent := [name for name in summary["declared"] if name not in held]:
        yield f"In no sample: {', '.join(absent)}"


def not_written(summary: Mapping[str, Any]) -> Iterator[str]:
    for status in ("skipped", "rejected"):
        for reason, entry in summary.get(status, {}).items():
            yield f"{status.capitalize()} {entry['count']:,}: {reason}"
            shown = entry["first"][: _EXAMPLES if status == "skipped" else None]
            for example in shown:
                detail = f" ({example['detail']})" if "detail" in example else ""
                yield f"  {example.get('file', example['id'])}{detail}"
            if entry["count"] > len(shown):
                yield f"  and {entry['count'] - len(shown):,} more"


def unread(found: Sequence[tuple[str, str]]) -> Iterator[str]:
    """The archives and links in `--raw` that gave nothing, from their paths and reasons."""
    for reason in sorted({reason for _, reason in found}):
        paths = [path for path, its in found if its == reason]
        yield f"Not read, {len(paths):,}: {reason}"
        yield from (f"  {units.path(path)}" for path in paths[:_MOST_UNREAD])
        if len(paths) > _MOST_UNREAD:
            yield f"  and {len(paths) - _MOST_UNREAD:,} more"


def remarks(summary: Mapping[str, Any]) -> Iterator[str]:
    for what, count in summary["counts"].items():
        yield f"{what[:1].upper()}{what[1:]}: {count:,}"
    if empty := (summary["depth_statistics"] or {}).get("samples_without_a_valid_pixel"):
        yield f"Samples without one valid depth pixel: {empty:,}"
    yield from (f"Note: {note}" for note in summary["notes"])


def masks(summary: Mapping[str, Any]) -> Iterator[str]:
    if found := summary["mask_statistics"]:
        yield f"Terrain masks keep {found['kept_share']:.1%} of the pixels with depth ({summary['masks']['weights']})"
        if wrong := found["pose_wrong"]:
            more = f", and {len(wrong) - 10:,} more in the manifest" if len(wrong) > 10 else ""
            yield f"Empty masks, as the photo's skyline is not the depth's: {', '.join(wrong[:10])}{more}"


def unmasked(summary: Mapping[str, Any]) -> int:
    """How many samples still need `prep masks`."""
    return int(summary["samples"] - summary["fields"].get("terrain", 0)) if summary["terrain_classes"] else 0
