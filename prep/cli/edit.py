"""`prep derive` and `prep exclude`."""

from typing import Annotated, Any

import typer

import prep
from prep.cli import options


@options.on_cluster
def derive(
    context: typer.Context,
    store: options.StoreName,
    file: Annotated[str | None, typer.Argument(metavar="[PASS.py]", help="Defines one subclass of prep.Pass.")] = None,
    remove: Annotated[
        str | None, typer.Option(metavar="FIELD", help="Remove a derived field, with all else that its pass wrote.")
    ] = None,
    gpu: options.Gpu = False,
    manifest: options.Manifest = None,
    overwrite: Annotated[
        bool,
        typer.Option("--overwrite", help="Allow dropping unfinished work, another pass's field or another's manifest."),
    ] = False,
    **cluster: Any,
) -> None:
    """Add the fields of a pass to a store.

    The pass's own options follow its file. Run the same command again to resume, or to take in changed samples.
    """
    from prep import registry

    shared = {"remove": remove, "gpu": gpu, "manifest": manifest, "overwrite": overwrite, **cluster}
    source = registry.in_file(prep.Pass, file) if file else None  # type: ignore[type-abstract]
    own: dict[str, Any] = {}
    if source:
        own = (
            options.with_options_of(source, str(file), lambda: None)
            .make_context(f"prep derive STORE {file}", context.args)
            .params
        )
    if clashes := sorted(own.keys() & {*shared, "store", "source", "function", "like", "reads"}):
        raise prep.PrepError(f"The option {clashes[0]} is prep's own. Rename that field in {file}.")
    print(prep.derive(store, source, **shared, **own))


def exclude(
    store: options.StoreName,
    file: Annotated[str, typer.Argument(metavar="FILE", help="An id or a scene on each line.")],
    undo: Annotated[bool, typer.Option("--undo", help="Take these samples back.")] = False,
    manifest: options.Manifest = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Allow replacing another store's manifest.")] = False,
    quiet: options.Quiet = False,
) -> None:
    """Leave samples out of a store.

    It converts nothing and needs no raw data. The manifest records the names, and reruns keep them out.
    """
    print(prep.exclude(store, file, undo=undo, manifest=manifest, overwrite=overwrite, quiet=quiet))
