"""The record in a manifest's JSON file."""

import json
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from prep.errors import PrepError
from prep.schema import migration
from prep.schema.records import Origin, Record

FORMAT = 2
# The lower edges of the histogram's bins, in metres. The first bin and the last are open.
EDGES = [0.0] + [float(f"{step}e{power}") for power in range(-1, 6) for step in (1, 1.5, 2, 3, 5, 7)]
type Digest = Annotated[str, Meta(pattern="^([0-9a-f]{64})?$")]
type Counts = dict[str, Annotated[int, Meta(ge=0)]]


class Example(Record, frozen=True, omit_defaults=True):
    id: str
    file: str = ""
    detail: str = ""


class Reason(Record, frozen=True):
    """The samples that one reason kept out: how many, and the first twenty. The manifest's table has them all."""

    count: int
    first: list[Example]


class DepthStatistics(Record, frozen=True, omit_defaults=True):
    """Shares are of all depth pixels. Distances are in the depth's unit, and leave out sky."""

    valid_share: float
    sky_share: float
    clipped_share: float
    samples_without_a_valid_pixel: int
    histogram: Annotated[Counts, Meta(description="By each bin's lower edge, over every eighth row and column.")]
    nearest: float | None = None
    median: Annotated[float | None, Meta(description="The median of the samples' medians.")] = None
    farthest: float | None = None


class MaskStatistics(Record, frozen=True):
    kept_share: float
    pose_wrong: list[str]


class Header(Origin, frozen=True, kw_only=True):
    """What is known of a store before its samples are."""

    limit: int | None
    splits_from: Annotated[str, Meta(description="Where the splits came from.")]
    declared: Annotated[tuple[str, ...], Meta(description="The fields that the recipe can store.")] = ()
    notes: tuple[str, ...] = ()
    excluded: Annotated[tuple[str, ...], Meta(description="The ids and scenes given to prep exclude.")] = ()


class Summary(Header, frozen=True, kw_only=True):
    """A manifest of prep's, in format 2."""

    format: Annotated[int, Meta(ge=FORMAT, le=FORMAT)]
    samples: int
    splits: Counts
    fields: Annotated[Counts, Meta(description="How many samples hold each field.")]
    counts: Annotated[Counts, Meta(description="What the recipe counted while converting.")]
    skipped: dict[str, Reason]
    rejected: dict[str, Reason]
    excluded_samples: int = 0
    underived: Annotated[Counts, Meta(description="How many samples each pass has yet to see.")] = {}
    depth_statistics: DepthStatistics | None
    mask_statistics: MaskStatistics | None
    digest: Annotated[Digest, Meta(description="Covers ids, splits and outputs, but for those in other_digests.")]
    source_digest: Annotated[Digest, Meta(description="Covers the source bytes of the written samples.")]
    other_digests: Annotated[
        dict[str, Digest], Meta(description="Of the derived fields, and of others that depend on the processor.")
    ]


def total(by_reason: dict[str, Reason]) -> int:
    return sum(reason.count for reason in by_reason.values())


def parse(data: bytes, name: str) -> Summary:
    """The summary in the bytes of a manifest of any released format."""
    try:
        record = json.loads(data)
        if (number := int(record["format"])) > FORMAT:
            raise PrepError(f"{name} has manifest format {number}, and this prep reads up to {FORMAT}. Upgrade prep.")
        return msgspec.convert(migration.summary(record) if number == 1 else record, Summary)
    except msgspec.ValidationError as error:
        raise PrepError(f"{name} is not a whole manifest: {error}.") from None
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise PrepError(f"{name} is not a manifest of prep's.") from None


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | msgspec.json.schema(Summary)
