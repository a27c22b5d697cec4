"""`prep show`."""

from pathlib import Path
from typing import Annotated

import typer

import prep


def show(
    stores: Annotated[
        list[str], typer.Argument(metavar="STORE...", help="Stores, or recipes for their default stores.")
    ],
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
    from prep.store import overview
    from prep.store.reader import finished

    if ids and (not html or len(stores) > 1):
        raise prep.PrepError("--id picks the samples of one store's page. Give one store, and --html FILE.")
    places = list(dict.fromkeys(map(registry.store_of, stores)))
    summaries = [overview.text(place, finished(place)[0]) for place in places]
    if html:
        from prep.report import markup, pages

        markup.check_destination(html)
        opened = list(map(prep.open, places))
        pages.check_ids(opened[0], ids or [])
        pages.show(html, opened, ids or [])
        summaries.append(f"Page: {units.path(html)}")
    print("\n\n".join(summaries))
