"""What a test says about one kind of mistake."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from prep.fields import Field

KINDS = (
    *("depth-orientation", "depth-registration", "depth-inverse", "depth-kind", "depth-scale", "depth-clipped"),
    *("pose-convention", "intrinsics", "flow", "normals", "stereo"),
)


@dataclass(frozen=True)
class Judgement:
    """One kind of mistake in one store. A failed one is a finding, and has a `fix`.

    `evidence` gives the measurements, or why there are none. A finding is `clear` if it is strong enough to stop a run.
    """

    kind: str
    status: Literal["passed", "failed", "not judged"]
    evidence: str
    fix: str = ""
    clear: bool = False
    names_cause: bool = True
    in_doubt: bool = False


def has_geometry(held: Iterable[Field]) -> bool:
    """Whether there is anything to judge in samples with these fields."""
    return any(field.kind in ("depth", "sparse_depth", "flow", "right_image", "intrinsics") for field in held)


def passed(kind: str, evidence: str) -> Judgement:
    return Judgement(kind, "passed", evidence)


def failed(kind: str, evidence: str, fix: str, clear: bool) -> Judgement:
    return Judgement(kind, "failed", evidence, fix, bool(clear))


def unexplained(kind: str, evidence: str, fix: str) -> Judgement:
    """A contradiction that no other reading mends."""
    return Judgement(kind, "failed", evidence, fix, names_cause=False)


def not_judged(why: str, *kinds: str) -> list[Judgement]:
    return [Judgement(kind, "not judged", why) for kind in kinds]


def doubted(kind: str, looks: str) -> Judgement:
    """Another reading fits better, but not by enough for a finding."""
    return Judgement(kind, "not judged", f"{looks}, but by too small a margin to go by", in_doubt=True)


def findings(judgements: Iterable[Judgement]) -> list[Judgement]:
    return [each for each in judgements if each.status == "failed"]


def merged(judgements: Iterable[Judgement]) -> dict[str, Judgement]:
    """One judgement for each kind, from those of all tests. Where none could judge, it gives each test's reason."""
    listed, found = list(judgements), {}
    for kind in KINDS:
        own = [each for each in listed if each.kind == kind]
        decided = findings(own) + [each for each in own if each.status == "passed"]
        [found[kind], *_] = decided or not_judged("; ".join(dict.fromkeys(each.evidence for each in own)), kind)
    return found


def finding_lines(checked: Mapping[str, Judgement]) -> Iterator[str]:
    for each in findings(checked.values()):
        yield from (f"{each.kind}: {each.evidence}.", f"  Fix: {each.fix}")


def brief_lines(checked: Mapping[str, Judgement], store: str) -> Iterator[str]:
    """What the summary of a run says of its check."""
    if confirmed := [kind for kind, each in checked.items() if each.status == "passed"]:
        yield f"Check passed on a few samples: {', '.join(confirmed)}. The rest is not judged."
    elif checked:
        yield f"The check could confirm nothing: {checked[KINDS[0]].evidence}. See `prep check {store}`."
    if doubts := list(finding_lines(checked)):
        yield from (f"Possibly wrong, on weak evidence. See `prep check {store}`:", *(f"  {line}" for line in doubts))
