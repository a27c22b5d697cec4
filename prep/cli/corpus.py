"""`prep init` and `prep build`."""

import json
from typing import Annotated, Any

import typer

import prep
from prep import units
from prep.cli import options

File = Annotated[str, typer.Option(metavar="FILE", help="The corpus file.")]


def init(
    preset: Annotated[
        str | None, typer.Argument(metavar="[viut]", help="The ten datasets of the default curriculum.")
    ] = None,
    file: File = "prep.toml",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a corpus file for `prep build`.

    Without a preset, it has a store for each download in data/raw.
    """
    path = units.path(prep.init(preset, file=file, overwrite=overwrite))
    print(f"Wrote {path}. Set each store's `raw` to its download.")
    print(f"Next: prep build --dry-run{f' --file {path}' * (file != 'prep.toml')}")


@options.on_cluster
def build(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME...]", help="Only these stores.")] = None,
    file: File = "prep.toml",
    locked: Annotated[
        bool, typer.Option("--locked", help="Change no manifest, and exit 1 if a store differs from its own.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what is missing, stale or done.")] = False,
    gpu: Annotated[
        bool, typer.Option("--gpu", help="Run masks and passes on GPUs, and fail if there is none.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="As for `prep run`, in each store.")] = False,
    reconvert: Annotated[bool, typer.Option("--reconvert", help="As for `prep run`, in each store.")] = False,
    as_json: options.Json = False,
    **cluster: Any,
) -> None:
    """Build all the stores of a corpus file, on one cluster.

    One store's failure does not stop the others. Run the same command again to resume, or to take in changes.
    """
    flags: dict[str, Any] = {"gpu": gpu, "overwrite": overwrite, "reconvert": reconvert}
    options.collect_less()
    report = prep.build(*names or (), file=file, locked=locked, dry_run=dry_run, **flags, **cluster)
    print(json.dumps(report.to_json()) if as_json else report)
    raise typer.Exit(report.status)
