"""`prep list` and `prep demo`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from prep.cli import options


def list_all() -> None:
    """List the recipes, what each needs, and the stores that exist."""
    from prep.report import catalogue

    print("\n".join(catalogue.lines()))


@options.on_cluster
def demo(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Where everything goes.  [default: data/demo]")
    ] = None,
    **cluster: Any,
) -> None:
    """Run the whole pipeline on small generated datasets."""
    from prep.corpus.demo import run_demo

    for line in run_demo(folder, **cluster):
        print(line, flush=True)
