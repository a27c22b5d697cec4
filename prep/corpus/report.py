"""What `prep build` returns. Printed, it is the command's closing table."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

from prep import units
from prep.manifest.verify import Problem
from prep.passes.results import leak_lines
from prep.places import SPLITS
from prep.schema.manifest import Summary, total

type State = Literal["built", "updated", "done", "differs", "failed", "missing", "stale", "no download"]


@dataclass(frozen=True)
class StoreOutcome:
    """What became of one store, or in a dry run what would.

    `worked` counts the samples that were converted, and `seconds` is the time from its start to its end. In a dry run
    both are still to come, and `bytes` are those that converting would write, or those of a store that needs none.
    `remarks` has the error, the changes, or what is left to do. `status` is the exit status that it calls for.
    """

    state: State
    store: str
    summary: Summary | None = field(default=None, repr=False)
    samples: int | None = None
    worked: int | None = None
    bytes: int | None = None
    seconds: float | None = None
    remarks: str = ""
    status: int = 0

    def to_json(self) -> dict[str, Any]:
        found = {name: getattr(self, name) for name in ("state", "store", "samples", "worked", "bytes", "seconds")}
        return found | {"digest": self.summary and self.summary.digest, "remarks": self.remarks}


def told(who: str, remarks: str) -> str:
    return f"{who}: {remarks}".replace("\n", "\n  ")


def _count(number: int | None) -> str:
    return "-" if number is None else f"{number:,}"


@dataclass(frozen=True)
class BuildReport:
    """The outcome of `prep.build`. Printed, it is the command's closing table.

    `stores` has each store's `state`, such as "built" or "failed", and its `remarks`, which hold any error. `leaks` are
    those between the splits of all the file's stores.
    """

    stores: dict[str, StoreOutcome]
    leaks: list[Problem]
    seconds: float
    dry_run: bool = False

    @property
    def status(self) -> int:
        """The command's exit status: 2 if a store could not be built, else 1 for a finding about the data, else 0."""
        return max(int(bool(self.leaks)), *(each.status for each in self.stores.values()))

    @property
    def ok(self) -> bool:
        """Whether `status` is 0."""
        return not self.status

    def to_json(self) -> dict[str, Any]:
        """The outcome as plain dicts and lists, for `json.dumps`."""
        stores = {name: each.to_json() for name, each in self.stores.items()}
        return {"ok": self.ok, "stores": stores, "leaks": [leak._asdict() for leak in self.leaks]}

    def _table(self) -> list[str]:
        details = () if self.dry_run else (*SPLITS, "skipped", "rejected", "excluded")
        rows = [["store", "state", "samples", *details, "to convert" if self.dry_run else "converted", "size", "time"]]
        for name, each in self.stores.items():
            counts: list[int | None] = [None] * len(details)
            if details and (found := each.summary):
                counts = [found.splits.get(split, 0) for split in SPLITS]
                counts += [total(found.skipped), total(found.rejected), found.excluded_samples]
            size = "-" if each.bytes is None else units.size(each.bytes)
            time = "-" if each.seconds is None else units.duration(each.seconds)
            rows.append([name, each.state, *map(_count, [each.samples, *counts, each.worked]), size, time])
        return units.table(rows, 2)

    def __str__(self) -> str:
        said = defaultdict[str, list[str]](list)
        for name, each in self.stores.items():
            said[each.remarks].append(name)
        lines = [told(", ".join(names), remarks) for remarks, names in said.items() if remarks]
        lines += [*[""] * bool(lines), *self._table(), ""]
        if self.dry_run:
            todo = [each for each in self.stores.values() if each.worked]
            size, seconds = sum(each.bytes or 0 for each in todo), sum(each.seconds or 0 for each in todo)
            cost = f"Converting would write about {units.size(size)} in {units.duration(seconds)}. "
            lines.append(f"{cost * bool(todo)}No store was written.")
        else:
            lines += [*leak_lines(self.leaks, most=4), f"The build took {units.duration(self.seconds)}."]
        return units.printable("\n".join(lines))
