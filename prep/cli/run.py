"""`prep run RECIPE`: one subcommand for each recipe, made from the recipe's fields."""

import inspect
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import prep
from prep.cli import options
from prep.errors import PrepError


def _common(
    raw: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH", help="A folder, archive or URL. Repeat it for more.  [default: data/raw/<recipe>]"
        ),
    ] = None,
    out: Annotated[str | None, typer.Option(metavar="STORE", help="[default: data/stores/<recipe>.zarr]")] = None,
    manifest: options.Manifest = None,
    splits: Annotated[
        str | None, typer.Option(metavar="FILE", help="Lines of `name split`, which override splits by scene or id.")
    ] = None,
    max_side: options.MaxSide = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="Take only the first N samples, by id.")] = None,
    max_rejected: Annotated[
        float, typer.Option(metavar="SHARE", help="Exit 1 if a larger share of the samples is damaged.")
    ] = 0.01,
    overwrite: Annotated[
        bool,
        typer.Option("--overwrite", help="Allow other options, fewer samples or another's manifest. Repair damage."),
    ] = False,
    reconvert: Annotated[
        bool, typer.Option("--reconvert", help="Convert every sample again, after a change that prep cannot see.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check/--no-check", help="Stop with exit 1 if the first samples are clearly misread.")
    ] = True,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count and estimate, and write no store.")] = False,
    scratch: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where compressed archives are unpacked.  [default: data/cache]")
    ] = None,
) -> None:
    """The options of every recipe, as a signature for Typer."""


def _command(name: str) -> Any:
    from prep import registry

    recipe = registry.find(name)

    def run(**values: Any) -> None:
        if recipe.is_built_in():  # so that no code of the user's runs in this process
            options.collect_less()
            options.keep_pandas_out()
        print(prep.run(recipe, **values))

    run.__signature__ = inspect.signature(_common)  # type: ignore[attr-defined]
    described = inspect.cleandoc(recipe.__doc__ or "") + (f"\n\nIt reads {recipe.layout}" if recipe.layout else "")
    example = options.examples(f"prep run {name} --raw ~/downloads/{recipe.name}")
    command = options.on_cluster(run, head_start=recipe.is_built_in())
    return options.with_options_of(recipe, name, command, help=described, epilog=example)


class Recipes(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        from prep import registry

        return registry.names()

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        try:
            return None if cmd_name.startswith("-") else _command(cmd_name)
        except PrepError:
            if ctx.resilient_parsing:  # completing a half-typed name
                return None
            raise


app = typer.Typer(
    cls=Recipes,
    no_args_is_help=True,
    subcommand_metavar="RECIPE|FILE.py [OPTIONS]",
    help="Turn a dataset's download into a store.\n\nRun the same command again to resume, or to take in new files. "
    "`prep run RECIPE --help` says what to download.",
    epilog=options.examples("prep run geopose3k --far 250000", "prep run my_recipe.py --raw ~/scans"),
)
