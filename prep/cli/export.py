"""`prep export`."""

from functools import partial
from typing import Annotated, Any, Literal

import typer

import prep
from prep.cli import options


@partial(options.on_cluster, head_start=True)
def export(
    store: options.StoreName,
    out: Annotated[str, typer.Argument(metavar="OUT", help="A new folder.")],
    form: Annotated[
        Literal["folders", "webdataset", "zarr"],
        typer.Option("--as", help="Loose files, tar shards, or a smaller store."),
    ],
    split: Annotated[str | None, typer.Option(metavar="NAME", help="Only train, val or test.")] = None,
    fields: Annotated[str | None, typer.Option(metavar="A,B,...", help="Only these fields.")] = None,
    max_side: options.MaxSide = None,
    per_metre: Annotated[
        float | None, typer.Option(metavar="N", help="Write depth as 16-bit PNG, with N counts to the metre.")
    ] = None,
    masks: Annotated[
        bool, typer.Option("--masks/--no-masks", help="Require and export the mask that rendered depth needs.")
    ] = True,
    manifest: options.Manifest = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Allow replacing another export.")] = False,
    **cluster: Any,
) -> None:
    """Write a store's samples in another format.

    It needs no raw data. Depth is float32 metres by default. Run the same command again to resume.
    """
    chosen: dict[str, Any] = {"split": split, "fields": fields, "max_side": max_side, "per_metre": per_metre}
    print(prep.export(store, out, form, masks=masks, manifest=manifest, overwrite=overwrite, **chosen, **cluster))
