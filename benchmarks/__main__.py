import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from benchmarks import commands, conversion, reading, tables
from benchmarks.cases import CASES, Case
from benchmarks.inputs import Inputs

PARTS = [*CASES, "workers", *commands.PARTS]
# A short run reads only these, and converts the others beside the script alone: PNG, JPEG, tiles and small frames.
_WITH_ALL_RIVALS = ("tum", "diw", "geopose3k", "arkitscenes")
_SHORT_SCALE = 0.25


def _recipe(case: Case, inputs: Inputs, folder: Path, with_all: bool, seconds: float, rounds: int) -> dict[str, Any]:
    """A recipe's figures. Unless it is to meet all rivals, they leave out the heats and the reading."""
    found: dict[str, Any] = {"small": conversion.small(case, inputs, folder)}
    if with_all:
        found["heats"] = conversion.heats(case, inputs, folder)
        found["reading"] = reading.run(case, folder, found["heats"]["count"])
    return found | {"duel": conversion.duel(case, inputs, folder, found.get("heats"), seconds, rounds)}


def main(
    samples: Annotated[Path, typer.Option(envvar="PREP_SAMPLES", exists=True, help="The folder of real sample files.")],
    parts: Annotated[
        list[str] | None, typer.Argument(help=f"Any of {', '.join(PARTS)}. By default, all but gpu.")
    ] = None,
    long: Annotated[bool, typer.Option("--long", help="Measure with the sizes and the turns of the docs.")] = False,
    scale: Annotated[float, typer.Option(help="Multiplies the size of the large inputs.")] = 1.0,
    tune: Annotated[
        bool, typer.Option("--tune", help="Use the inputs meant for tuning, not the held-out ones.")
    ] = False,
) -> None:
    """Time prep beside its rivals on two cores, and print the tables of docs/benchmarks.md."""
    if unknown := set(parts or ()) - set(PARTS):
        raise typer.BadParameter(f"there is no part {min(unknown)}")
    inputs, cores = Inputs(samples.resolve(), held_out=not tune), sorted(os.sched_getaffinity(0))
    seconds, rounds = (30 * scale, 3) if long else (5 * scale, 1)
    # It keeps the parts of earlier runs of the same kind.
    results = Path(f"data/bench-{'tune' if tune else 'held-out'}-{'long' if long else 'short'}.json")
    found: dict[str, Any] = json.loads(results.read_text()) if results.exists() else {"recipes": {}, "commands": {}}
    results.parent.mkdir(parents=True, exist_ok=True)
    start = time.monotonic()
    for part in parts or [part for part in PARTS if part != "gpu"]:
        os.sched_setaffinity(0, cores if part == "gpu" else cores[:2])  # two cores cannot feed a GPU
        print(f"{(time.monotonic() - start) / 60:5.1f} min: {part}", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory(dir=results.parent.resolve()) as place:
            folder = Path(place)
            if case := CASES.get(part):
                with_all = long or bool(parts) or part in _WITH_ALL_RIVALS
                found["recipes"][part] = _recipe(case, inputs, folder, with_all, seconds, rounds)
            elif part == "workers":
                found["commands"][part] = list(commands.workers(inputs, folder, seconds, rounds))
            else:
                size = scale if long or part == "gpu" else scale * _SHORT_SCALE
                found["commands"][part] = list(commands.PARTS[part](inputs, folder, size))
        results.write_text(json.dumps(found, indent=1))
    print("\n".join(tables.lines(found)))


app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
app.command()(main)
app()
