"""`prep eval`."""

import json
from typing import Annotated, Literal

import typer

import prep
from prep.cli import options


def evaluate(
    store: Annotated[str, typer.Argument(metavar="STORE")],
    predictions: Annotated[
        str | None, typer.Option(metavar="DIR", help="Holds <id>.npy for each sample: z-depth in metres.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="train, val, test or all.  [default: test, or those of --ids]")
    ] = None,
    ids: Annotated[
        str | None, typer.Option(metavar="FILE", help="Score these samples: an id on each line, or a KITTI list.")
    ] = None,
    protocol: Annotated[
        Literal["eigen"] | None, typer.Option(help="KITTI's published protocol: Garg crop and 80 m. Needs --ids.")
    ] = None,
    ray: Annotated[bool, typer.Option("--ray", help="Predictions are distance from the camera, not z-depth.")] = False,
    align: Annotated[
        Literal["median", "scale-shift"] | None, typer.Option(help="Fit each prediction to the truth first.")
    ] = None,
    max_depth: Annotated[
        float | None, typer.Option(metavar="METRES", help="Score only nearer pixels, and clip predictions here.")
    ] = None,
    crop: Annotated[Literal["garg", "eigen"] | None, typer.Option(help="Score only this part of each image.")] = None,
    no_masks: Annotated[bool, typer.Option("--no-masks", help="Score a mountain store without its masks.")] = False,
    as_json: options.Json = False,
) -> None:
    """Score predictions against a store.

    Prints the protocol, then RMS, REL, Log10 and the shares of pixels over and within each ratio, also by distance.
    Point pairs give WHDR. A stereo store gives the errors of fundamental matrices, and needs no --predictions.
    """
    from prep import units

    report = prep.evaluate(
        store,
        predictions,
        split=split,
        ids=ids,
        protocol=protocol,
        ray=ray,
        align=align,
        max_depth=max_depth,
        crop=crop,
        masks=not no_masks,
    )
    print(json.dumps(report.to_json()) if as_json else units.printable(str(report)))
