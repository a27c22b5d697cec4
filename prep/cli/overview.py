"""`prep list` and `prep demo`."""

from pathlib import Path
from typing import Annotated

import typer

from prep.cli import options


def list_all() -> None:
    """List the recipes, what each needs, and the stores that exist."""
    from prep.report import catalogue

    print("\n".join(catalogue.lines()))


def demo(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Where everything goes.  [default: data/demo]")
    ] = None,
    workers: options.Workers = None,
    dashboard: options.Dashboard = None,
) -> None:
    """Run the whole pipeline on small generated datasets."""
    from prep.demo.pipeline import tour

    with options.resumable(local=True):
        for line in tour(folder, workers, dashboard):
            print(line, flush=True)
