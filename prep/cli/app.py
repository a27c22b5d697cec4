"""The commands, in the order of `prep --help`."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import prep
from prep.cli import checks, corpus, edit, evaluate, export, masks, overview, run, show
from prep.cli.options import examples


class _RunFirst(TyperGroup):
    """Typer lists groups, such as `run`, after all plain commands."""

    def list_commands(self, ctx: Any) -> list[str]:
        return sorted(self.commands, key="run".__ne__)


app = typer.Typer(
    cls=_RunFirst,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    epilog=examples("prep demo", "prep run tum --raw rgbd_dataset_freiburg1_xyz.tgz"),
)


def _version(asked: bool) -> None:
    if asked:
        print(prep.__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Turn the raw downloads of depth datasets into Zarr stores for training."""


app.add_typer(run.app, name="run")
app.command(epilog=examples("prep init viut"))(corpus.init)
app.command(epilog=examples("prep build --dry-run", "prep build nyu tum", "prep build --locked"))(corpus.build)
app.command(epilog=examples("prep check tum", "prep check tum --all --suspects bad.txt"))(checks.check)
app.command(cls=edit.DeriveCommand, epilog=examples("prep derive nyu teacher.py --gpu"))(edit.derive)
app.command(epilog=examples("prep exclude tum bad.txt", "prep exclude tum bad.txt --undo"))(edit.exclude)
app.command(epilog=examples("prep overlaps tum"))(edit.overlaps)
app.command(epilog=examples("prep masks lsar --gpu"))(masks.masks)
app.command(epilog=examples("prep fit-masks my-photos --out my-head.safetensors"))(masks.fit_masks)
app.command(epilog=examples("prep diff --against main --markdown", "prep diff old.zarr new.zarr --json"))(checks.diff)
app.command(epilog=examples("prep verify data/stores/*.zarr"))(checks.verify)
_TABLE = "prep eval nyu sintel --predictions A=out/a --predictions B=out/b --protocol midas --kind B=disparity"
app.command("eval", epilog=examples("prep eval nyu --predictions out/nyu --protocol bts", _TABLE))(evaluate.evaluate)
app.command(epilog=examples("prep export nyu shards --as webdataset --fields rgb,depth"))(export.export)
app.command(epilog=examples("prep view tum", "prep view old.zarr new.zarr --port 9000"))(show.view)
app.command(epilog=examples("prep show data/stores/tum.zarr --html tum.html"))(show.show)
app.command("list", epilog=examples("PREP_DATA=/scratch/depth prep list"))(overview.list_all)
app.command(epilog=examples("prep demo /tmp/prep-demo"))(overview.demo)
