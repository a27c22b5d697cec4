"""`prep masks` and `prep fit-masks`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import prep
from prep.cli import options
from prep.masks.settings import Settings


def _names(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",")]


@partial(options.on_cluster, head_start=True)
def masks(
    store: options.StoreName,
    gpu: options.Gpu = False,
    weights: Annotated[
        str | None,
        typer.Option(metavar="NAME|FILE", help="A head from fit-masks, voc, or a torchvision DeepLabv3 checkpoint."),
    ] = None,
    class_names: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="The names of a checkpoint's outputs, in order.")
    ] = None,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="The classes that are terrain.  [default: the recipe's]")
    ] = None,
    threshold: Annotated[
        float, typer.Option(help="Their least share, with other classes weighted by harm.")
    ] = Settings.threshold,
    margin: Annotated[
        int, typer.Option(help="Pixels left out beside objects, sky and jumps in depth, at a long side of 512.")
    ] = Settings.margin,
    manifest: options.Manifest = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Allow dropping unfinished masks, or replacing another's manifest.")
    ] = False,
    **cluster: Any,
) -> None:
    """Mark where rendered depth can be trusted.

    Writes the `terrain` array of a GeoPose3K or LandscapeAR store: true where the photo shows bare terrain.
    """
    model: dict[str, Any] = {"weights": weights, "class_names": _names(class_names), "classes": _names(classes)}
    store_options: dict[str, Any] = {"gpu": gpu, "manifest": manifest, "overwrite": overwrite, **cluster}
    print(prep.add_masks(store, threshold=threshold, margin=margin, **model, **store_options))


def fit_masks(
    folder: Annotated[Path, typer.Argument(help="Holds classes.txt, train/ and, if you like, extra/ and val/.")],
    out: Annotated[Path, typer.Option(help="Where the head goes.")] = Path("terrain-head.safetensors"),
    steps: Annotated[int | None, typer.Option(help="Training steps.  [default: as for the shipped head]")] = None,
    seed: int = 0,
    gpu: Annotated[bool, typer.Option("--gpu", help="Use the GPU, and fail if there is none.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace --out if it exists.")] = False,
) -> None:
    """Train a terrain head on labelled photos."""
    if out.exists() and not overwrite:
        raise prep.PrepError(f"{out} exists. Give --out another name, or --overwrite.")
    from prep import units
    from prep.cluster import progress
    from prep.masks.run import missing_libraries

    if missing := missing_libraries("prep fit-masks", with_torch=True):
        raise prep.PrepError(missing)
    from prep.masks import fit

    device, say = "cuda" if gpu else "cpu", progress.Progress.new().say
    figures = fit.fit(folder, out, steps=fit.STEPS if steps is None else steps, seed=seed, device=device, say=say)
    for name, share in figures.items():
        print(f"{name}: {share:.1%}")
    print(f"Next: prep masks STORE --weights {units.path(out)}")
