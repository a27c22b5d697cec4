"""`prep check`, `prep diff` and `prep verify`."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import prep
from prep.cli import options


@partial(options.on_cluster, head_start=True)
def check(
    stores: Annotated[list[str], typer.Argument(metavar="STORE...")],
    all: Annotated[bool, typer.Option("--all", help="Score every sample, and compare all photos.")] = False,
    suspects: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the first store's suspects as a list for `prep exclude`.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Allow replacing a list of your own.")] = False,
    as_json: options.Json = False,
    **cluster: Any,
) -> None:
    """Find misread depth and cameras, and bad samples.

    Names the reading under which the data agrees with itself, and how to get it. Exits 1 if there is such a finding.
    """
    audit = prep.check(*stores, all=all, suspects=suspects, overwrite=overwrite, **cluster)
    print(json.dumps(audit.to_json()) if as_json else audit)
    raise typer.Exit(0 if audit.ok else 1)


def diff(
    a: Annotated[
        str | None,
        typer.Argument(metavar="[A]", help="A manifest, a store, or a recipe's store. Without it, every manifest."),
    ] = None,
    b: Annotated[str | None, typer.Argument(metavar="[B]", help="Without it, A is compared with git.")] = None,
    against: Annotated[str | None, typer.Option(metavar="REV", help="The revision in git.  [default: HEAD]")] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown, for a pull request.")] = False,
    as_json: options.Json = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a page, with samples before and after.")
    ] = None,
) -> None:
    """Show which samples differ, and why.

    Exits 0 if nothing differs, and 1 if something does.
    """
    from prep import registry, units
    from prep.manifest import changes

    if markdown and as_json:
        raise prep.PrepError("Give --markdown or --json, and not both.")
    if a is None:
        if html:
            raise prep.PrepError("--html shows one store. Name it, or the two to compare.")
        found = prep.diff(against=against)
        print(json.dumps(found.to_json()) if as_json else found.to_markdown() if markdown else found)
        raise typer.Exit(int(bool(found)))
    a, b = registry.store_of(a), b and registry.store_of(b)
    difference = prep.diff(a, b, against=against)
    if html:
        from prep.report import markup, pages

        markup.check_destination(html)
        both = [a, b] if b and not any(name.endswith(".json") or Path(name).is_file() for name in (a, b)) else []
        sides = [units.path(a), units.path(b)] if b else [f"its manifest in git's {against or 'HEAD'}", units.path(a)]
        pages.diff(html, difference, sides, list(map(prep.open, both)))
    text = changes.markdown(difference) if markdown else units.printable("\n".join(changes.lines(difference)))
    print(json.dumps(difference.to_json()) if as_json else text)
    raise typer.Exit(int(bool(difference)))


@options.on_cluster
def verify(
    stores: Annotated[list[str], typer.Argument(metavar="STORE...")],
    manifest: options.Manifest = None,
    as_json: options.Json = False,
    **cluster: Any,
) -> None:
    """Check every byte, and look for leaks between splits.

    Names the samples that damage has hit. Exits 1 on damage, on a leak, or if a store differs from its manifest.
    """
    verdict = prep.verify(*stores, manifest=manifest, **cluster)
    print(json.dumps(verdict.to_json()) if as_json else verdict)
    raise typer.Exit(0 if verdict.ok else 1)
