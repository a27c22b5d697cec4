"""Plants every mistake in every sample set that can show it, and prints the table of docs/checking.md."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import prep
from benchmarks.planted.captures import CAPTURES, Capture
from benchmarks.planted.mistakes import MISTAKES, outcome
from benchmarks.planted.stores import stored

OUTCOMES = ("named", "not judged", "misnamed", "passed")


def _audit(capture: Capture) -> prep.Audit:
    with tempfile.TemporaryDirectory() as folder:
        return prep.check(stored(capture, Path(folder)).store)


def _outcomes(samples: Path, name: str) -> dict[int, str]:
    """What becomes of each mistake in one sample set, by the mistake's number."""
    capture = CAPTURES[name](samples)
    if not (audit := _audit(capture)).ok:
        raise SystemExit(f"{name} has a finding with no mistake planted:\n{audit}")
    return {n: outcome(each, _audit(each.plant(capture))) for n, each in enumerate(MISTAKES) if each.shows_in(capture)}


def _lines(found: dict[str, dict[int, str]]) -> Iterator[str]:
    yield from ("| finding | planted | sets | named | the others |", "|---|---|---|---|---|")
    for number, mistake in enumerate(MISTAKES):
        sets = defaultdict[str, list[str]](list)
        for name in (name for name in found if number in found[name]):
            sets[found[name][number]].append(name)
        others = "; ".join(f"{what}: {', '.join(sets[what])}" for what in OUTCOMES[1:] if sets[what])
        count = sum(map(len, sets.values()))
        yield f"| `{mistake.kind}` | {mistake.name} | {count} | {len(sets['named'])} | {others} |"
    totals = Counter(what for each in found.values() for what in each.values())
    yield "\n" + ", ".join(f"{totals[what]} {what} ({totals[what] / totals.total():.1%})" for what in OUTCOMES)


def main(
    samples: Annotated[Path, typer.Option(envvar="PREP_SAMPLES", exists=True, help="The folder of real sample files.")],
) -> None:
    """Plant mistakes in real data, and count those that `prep check` names."""
    with ProcessPoolExecutor(2) as pool:
        found = dict(zip(CAPTURES, pool.map(partial(_outcomes, samples), CAPTURES), strict=True))
    print("\n".join(_lines(found)))


if __name__ == "__main__":
    typer.run(main)
