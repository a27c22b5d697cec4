"""`prep show` and `prep view`."""

import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

import prep
from prep.cli import options

Stores = Annotated[list[str], typer.Argument(metavar="STORE...", help="Stores, or recipes for their default stores.")]


def show(
    stores: Stores,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a page of pictures.")] = None,
    ids: Annotated[
        list[str] | None,
        typer.Option("--id", metavar="ID", help="Picture this sample, not the suspects. Repeat it for more."),
    ] = None,
) -> None:
    """Summarise a store, and draw its samples.

    The page is one self-contained file. It leads with the samples that are most likely to be wrong.
    """
    from prep import registry, units

    if ids and (not html or len(stores) > 1):
        raise prep.PrepError("--id picks the samples of one store's page. Give one store, and --html FILE.")
    opened = list(map(prep.open, dict.fromkeys(map(registry.store_of, stores))))
    if not html:
        summaries = [store.describe() for store in opened]
    else:
        from prep.report import markup, pages

        markup.check_destination(html)
        pages.check_ids(opened[0], ids or [])
        options.keep_pandas_out()
        summaries = [*pages.show(html, opened, ids or []), f"Page: {units.path(html)}"]
    print("\n\n".join(summaries))


def view(
    stores: Stores,
    port: Annotated[
        int | None, typer.Option(metavar="N", help="Listen here, or with 0 anywhere.  [default: 8790, or a free one]")
    ] = None,
    marks: Annotated[Path, typer.Option(metavar="DIR", help="Where the lists of marked samples go.")] = Path(),
) -> None:
    """Browse stores in a web browser.

    Search and sort all samples, zoom to single pixels, turn point clouds, compare two stores, and mark samples for
    `prep exclude`. It listens on 127.0.0.1 only, and runs until Ctrl-C.
    """
    options.keep_pandas_out()
    with prep.view(*stores, port=port, marks=marks) as viewer:
        print(viewer.url, flush=True)
        tunnel = f"ssh -L {viewer.port}:127.0.0.1:{viewer.port} {socket.gethostname()}"
        print(f"Open this link. From another machine, first run: {tunnel}\nCtrl-C stops the viewer.", file=sys.stderr)
        viewer.wait()
