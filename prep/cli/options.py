"""Options and habits that several commands share."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from prep.errors import Stopped

Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Worker processes. By default, as many as cores and memory allow.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Use a running Dask cluster: its address or its scheduler file.")
]
Slurm = Annotated[str | None, typer.Option(metavar="FILE", help="Start --workers as SLURM jobs, by this TOML file.")]
Dashboard = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Where the Dask dashboard listens.  [default: 127.0.0.1:8787]")
]
Manifest = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="The manifest.  [default: the store's last, or manifests/<its stem>.json]"),
]
Json = Annotated[bool, typer.Option("--json", help="Print everything, as JSON.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress.")]


def examples(*commands: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  {command}" for command in commands)


@contextmanager
def resumable(local: bool) -> Iterator[None]:
    """Around a command that works on a cluster, which may be a `local` one."""
    from prep.cluster.clients import warming_up

    try:
        with warming_up(local):
            yield
    except KeyboardInterrupt as stop:
        print("\nStopped. Finished work is kept: run the same command again to resume.", file=sys.stderr)
        raise typer.Exit(128 + (signal.SIGTERM if isinstance(stop, Stopped) else signal.SIGINT)) from None
