"""The outcome of a check, as JSON and as text."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from prep import units
from prep.checking.judgement import Judgement, finding_lines, findings
from prep.checking.suspects import Suspect

_MOST_LISTED = 20


@dataclass(frozen=True)
class StoreAudit:
    """One store's outcome. `checked` has a judgement of each kind. Of its `samples`, so many were `scored`."""

    store: str
    checked: dict[str, Judgement]
    suspects: list[Suspect]
    samples: int
    scored: int
    listed: str = ""

    @property
    def findings(self) -> list[Judgement]:
        return findings(self.checked.values())

    def to_json(self) -> dict[str, Any]:
        return {
            "findings": [{"kind": each.kind, "evidence": each.evidence, "fix": each.fix} for each in self.findings],
            "suspects": [each._asdict() for each in self.suspects],
            "checked": {kind: {"status": each.status, "reason": each.evidence} for kind, each in self.checked.items()},
            "samples": self.samples,
            "scored": self.scored,
        }

    def lines(self) -> Iterator[str]:
        yield f"{units.path(self.store)}: {len(self.findings) or 'no'} finding{'s' * (len(self.findings) > 1)}"
        yield from finding_lines(self.checked)
        for kind, each in self.checked.items():
            reason = "" if each.status == "failed" else each.evidence
            lead = f"  {kind:<19} {each.status:<11} "
            yield textwrap.fill(reason, 120, initial_indent=lead, subsequent_indent=" " * len(lead)) or lead.rstrip()
        some = f"{self.scored:,} of {self.samples:,} samples were scored: give --all for the rest, and to find leaks"
        yield f"Suspects: {len({each.id for each in self.suspects}):,}. " + (
            "Every sample was scored." if self.scored == self.samples else f"{some}."
        )
        yield from (
            f"  {each.score:.2f} {each.kind:<10} {each.id}: {each.evidence}" for each in self.suspects[:_MOST_LISTED]
        )
        if len(self.suspects) > _MOST_LISTED:
            yield f"  and {len(self.suspects) - _MOST_LISTED:,} more: see --json"
        yield from filter(None, [self.listed])


@dataclass(frozen=True)
class Audit:
    """The outcome of `prep.check`, with an entry in `stores` for each store. Printed, it is the command's report."""

    stores: list[StoreAudit]

    @property
    def findings(self) -> list[Judgement]:
        """The mistakes found in all stores. Each has a `kind`, its `evidence` and a `fix`."""
        return [finding for store in self.stores for finding in store.findings]

    @property
    def suspects(self) -> list[Suspect]:
        """The samples of all stores that may be wrong. Each has an `id`, a `kind`, a `score` and its `evidence`."""
        return [suspect for store in self.stores for suspect in store.suspects]

    @property
    def checked(self) -> dict[str, Judgement]:
        """The first store's judgement of each kind of mistake, whose `status` is "passed", "failed" or "not judged"."""
        return self.stores[0].checked

    @property
    def ok(self) -> bool:
        """Whether there is no finding. Suspects do not count."""
        return not self.findings

    def to_json(self) -> dict[str, Any]:
        """The outcome as plain dicts and lists, as `prep check --json` prints it."""
        if len(self.stores) == 1:
            return self.stores[0].to_json()
        return {"stores": {each.store: each.to_json() for each in self.stores}}

    def __str__(self) -> str:
        return units.printable("\n\n".join("\n".join(each.lines()) for each in self.stores))
