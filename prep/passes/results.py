"""What a run returns. Printed, each is its command's closing summary."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from prep import units
from prep.checking.judgement import Judgement, brief_lines
from prep.manifest import changes
from prep.manifest.diff import Difference
from prep.manifest.record import Manifest
from prep.manifest.verify import Problem
from prep.schema import summary
from prep.schema.manifest import Reason, Summary, total

_MOST_LISTED, _MOST_UNREAD = 50, 20


def unread_lines(found: Sequence[tuple[str, str]]) -> Iterator[str]:
    """The archives and links in `--raw` that gave nothing, from their paths and reasons."""
    for reason in sorted({reason for _, reason in found}):
        paths = [path for path, its in found if its == reason]
        yield f"Not read, {len(paths):,}: {reason}"
        yield from (f"  {units.path(path)}" for path in paths[:_MOST_UNREAD])
        if len(paths) > _MOST_UNREAD:
            yield f"  and {len(paths) - _MOST_UNREAD:,} more"


@dataclass(frozen=True)
class Result:
    """The outcome of a run that makes or changes a store. Printed, it is the command's summary.

    `worked` counts the samples that this run converted or derived, while `bytes` and `files` are of the whole store.
    `difference` is what has changed since the last run, and None for a new store. `unread` has the path of each archive
    or link in the raw data that gave nothing, with the reason. `checked` has the run's own judgement of each kind of
    mistake, if it made a check. `replaced` is false if the store was left as it was.
    """

    store: str
    manifest_path: Path
    manifest: Manifest = field(repr=False)
    difference: Difference | None = field(repr=False)
    worked: int
    bytes: int
    files: int
    seconds: float
    unread: Sequence[tuple[str, str]] = ()
    checked: dict[str, Judgement] = field(default_factory=dict, repr=False)
    replaced: bool = False

    def __str__(self) -> str:
        found, store = self.manifest.summary, units.path(self.store)
        lines = [
            f"{store}: {units.samples(found.samples)} ({summary.splits(found.splits)}), "
            f"{total(found.skipped):,} skipped, {total(found.rejected):,} rejected",
            f"{units.size(self.bytes)} in {self.files:,} files. {units.samples(self.worked)} done in this run, "
            f"which took {units.duration(self.seconds)}.",
            *summary.fields(found),
            f"Splits: {found.splits_from}",
            *summary.not_written(found),
            *unread_lines(self.unread),
            *summary.remarks(found),
            *summary.derived(found),
            *brief_lines(self.checked, store),
        ]
        if self.difference:
            lines += ["Since the last run:", *(f"  {line}" for line in changes.lines(self.difference))]
        elif self.difference is not None:
            lines.append("Nothing has changed since the last run.")
        lines.append(f"Manifest: {units.path(self.manifest_path)}, digest {found.digest[:12]}")
        if waiting := summary.unmasked(found):
            why = f"no {found.depth_mask} mask on {units.samples(waiting)}; add --gpu if you have one"
            lines.append(f"Next: prep masks {store}   ({why})")
        else:
            lines.append(f"Next: prep view {store}")
        return units.printable("\n".join(lines))


@dataclass(frozen=True)
class Estimate:
    """The outcome of `prep.run(..., dry_run=True)`: what a real run would write, and how long it would take.

    `splits` counts the samples of each split, and `lacking` those that will be written without each optional file.
    `bytes` and `seconds` are extrapolated from `trials` conversions, and the time is for so many `workers`.
    """

    recipe: str
    splits: dict[str, int]
    skipped: dict[str, Reason]
    lacking: dict[str, int]
    notes: list[str]
    trials: int
    failed_trials: list[str]
    bytes: int
    files: int
    seconds: float
    workers: int
    unread: Sequence[tuple[str, str]]

    def __str__(self) -> str:
        lines = [
            f"{self.recipe}: {units.samples(sum(self.splits.values()))} ({summary.splits(self.splits)})",
            *summary.reasons("Skipped", self.skipped),
            *unread_lines(self.unread),
            *(f"No {role} file: {units.samples(count)}" for role, count in self.lacking.items()),
            *(f"Note: {note}" for note in self.notes),
            *(f"Trial of {failure}" for failure in self.failed_trials),
            f"Estimate from {self.trials} trial conversions: {units.size(self.bytes)} in {self.files:,} files, "
            f"{units.duration(self.seconds)} on {self.workers} worker(s)",
            "No store was written.",
        ]
        return units.printable("\n".join(lines))


@dataclass(frozen=True)
class Outlook:
    """What a rerun would do to a store of so many `samples`, which has the summary `before` if it exists.

    `cost` is that of the samples that it would convert, if any.
    """

    samples: int
    before: Summary | None
    is_current: bool
    cost: Estimate | None


@dataclass(frozen=True)
class Verdict:
    """The outcome of `prep.verify`: `damage` and the `bytes` checked, by store, and the `leaks` between splits.

    Each problem has `what`, which describes it, and the `ids` of its samples.
    """

    damage: dict[str, list[Problem]]
    leaks: list[Problem]
    bytes: dict[str, int]

    @property
    def ok(self) -> bool:
        """Whether there is neither damage nor a leak."""
        return not self.leaks and not any(self.damage.values())

    def to_json(self) -> dict[str, Any]:
        """The outcome as plain dicts and lists, as `prep verify --json` prints it."""
        damage = {store: [problem._asdict() for problem in problems] for store, problems in self.damage.items()}
        return {"ok": self.ok, "damage": damage, "leaks": [leak._asdict() for leak in self.leaks]}

    def __str__(self) -> str:
        lines = []
        for store, problems in self.damage.items():
            state = f"{len(problems):,} problem(s)" if problems else "every byte is as written"
            lines += [f"{units.path(store)}: {state} ({units.size(self.bytes[store])})", *_problems(problems)]
        if any(self.damage.values()):
            lines.append(
                "To repair a store, repeat its `prep run` with --overwrite, which redoes only what is damaged."
            )
        return units.printable("\n".join(lines + leak_lines(self.leaks)))


def leak_lines(leaks: list[Problem], most: int = _MOST_LISTED) -> list[str]:
    return [f"Splits: {len(leaks):,} leak(s)" if leaks else "Splits: no leak", *_problems(leaks, most)]


def _problems(problems: list[Problem], most: int = _MOST_LISTED) -> list[str]:
    lines = []
    for problem in problems[:most]:
        lines += [f"  {problem.what}", *(f"    {id}" for id in problem.ids[:most])]
        if len(problem.ids) > most:
            lines.append(f"    and {len(problem.ids) - most:,} more samples: see --json")
    return lines + [f"  and {len(problems) - most:,} more: see --json"] * (len(problems) > most)
