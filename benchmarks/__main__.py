import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from benchmarks import commands, formats, tables
from benchmarks.cases import CASES
from benchmarks.inputs import Inputs

PARTS = [*CASES, *commands.PARTS]


def main(
    samples: Annotated[Path, typer.Option(envvar="PREP_SAMPLES", exists=True, help="The folder of real sample files.")],
    parts: Annotated[
        list[str] | None, typer.Argument(help=f"Any of {', '.join(PARTS)}. By default, all but gpu.")
    ] = None,
    scale: Annotated[float, typer.Option(help="Multiplies the size of the large inputs.")] = 1.0,
    rounds: Annotated[int, typer.Option(help="Conversions by each contender, of which the best counts.")] = 1,
    tune: Annotated[
        bool, typer.Option("--tune", help="Use the inputs meant for tuning, not the held-out ones.")
    ] = False,
) -> None:
    """Time prep beside its rivals on two cores, and print the tables of docs/benchmarks.md."""
    if unknown := set(parts or ()) - set(PARTS):
        raise typer.BadParameter(f"there is no part {min(unknown)}")
    inputs, cores = Inputs(samples.resolve(), held_out=not tune), sorted(os.sched_getaffinity(0))
    results = Path(f"data/bench-{'tune' if tune else 'held-out'}-{scale:g}x{rounds}.json")  # keeps other parts too
    found: dict[str, Any] = json.loads(results.read_text()) if results.exists() else {"recipes": {}, "commands": {}}
    results.parent.mkdir(parents=True, exist_ok=True)
    for part in parts or [part for part in PARTS if part != "gpu"]:
        os.sched_setaffinity(0, cores if part == "gpu" else cores[:2])  # two cores cannot feed a GPU
        print(part, file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory(dir=results.parent.resolve()) as place:
            if part in CASES:
                found["recipes"][part] = formats.run(CASES[part], inputs, Path(place), scale, rounds)
            else:
                found["commands"][part] = list(commands.PARTS[part](inputs, Path(place), scale))
        results.write_text(json.dumps(found, indent=1))
    print("\n".join(tables.lines(found)))


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command()(main)
app()
