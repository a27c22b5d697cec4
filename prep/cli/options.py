"""Options and habits that several commands share."""

import atexit
import gc
import inspect
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from inspect import Parameter
from typing import Annotated, Any

import typer

from prep.errors import PrepError, Stopped

Manifest = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="The manifest.  [default: the store's last, or manifests/<its stem>.json]"),
]
MaxSide = Annotated[
    int | None, typer.Option(metavar="N", help="Shrink samples to this longer side, keeping the geometry true.")
]
Json = Annotated[bool, typer.Option("--json", help="Print everything, as JSON.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress.")]
Gpu = Annotated[bool, typer.Option("--gpu", help="Use one worker for each GPU, and fail if there is none.")]
StoreName = Annotated[str, typer.Argument(metavar="RECIPE|STORE", help="A store, or a recipe for its default store.")]


def examples(*commands: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  {command}" for command in commands)


def collect_less() -> None:
    """Spare a short run most garbage collection. Cycles that are left at its end are then not finalized."""
    gc.set_threshold(200_000)
    atexit.register(lambda: None if "torch" in sys.modules else gc.freeze())  # torch would report them as leaks


def keep_pandas_out() -> None:
    """Have Arrow look for pandas now, and in vain. Where pandas is installed, importing it is a fifth of a short run.

    Arrow then takes a pandas series for a plain list.
    """
    import pyarrow as pa

    places, sys.path[:] = sys.path[:], []
    try:
        pa.array([0])
    finally:
        sys.path[:] = places


def _cluster(
    workers: Annotated[
        int | None,
        typer.Option(metavar="N", help="Worker processes, or 0 for this one. By default, as cores and memory allow."),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Use a running Dask cluster: its address or its scheduler file."),
    ] = None,
    slurm: Annotated[
        str | None, typer.Option(metavar="FILE", help="Start --workers as SLURM jobs, by this TOML file.")
    ] = None,
    dashboard: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Where the Dask dashboard listens.  [default: 127.0.0.1:8787]")
    ] = None,
    quiet: Quiet = False,
) -> None:
    """The options of every command that runs tasks, as a signature for Typer."""


def _signed(function: Callable[..., None], parameters: Iterable[Parameter]) -> Callable[..., None]:
    named = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in parameters if each.kind != Parameter.VAR_KEYWORD]
    function.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
    function.__annotations__ = {parameter.name: parameter.annotation for parameter in named}
    return function


def on_cluster(command: Callable[..., None], head_start: bool = False) -> Callable[..., None]:
    """Give a command the cluster options, as its `**keywords`, and have it say how to resume when it is stopped.

    One that has a `head_start` may need no cluster, so nothing is started for it in advance.
    """

    def run(**values: Any) -> None:
        from prep.cluster.local import with_fork_server

        local = not any(map(values.get, ("scheduler", "slurm", "dry_run", "remove"))) and values["workers"] != 0
        try:
            with with_fork_server(at_once=not head_start) if local else nullcontext():
                command(**values)
        except KeyboardInterrupt as stop:
            print("\nStopped. Finished work is kept: run the same command again to resume.", file=sys.stderr)
            raise typer.Exit(128 + (signal.SIGTERM if isinstance(stop, Stopped) else signal.SIGINT)) from None

    run.__name__, run.__doc__ = command.__name__, command.__doc__
    return _signed(run, [p for f in (command, _cluster) for p in inspect.signature(f).parameters.values()])


def with_options_of(owner: type, name: str, function: Callable[..., Any], fixed: Any = (), **settings: Any) -> Any:
    """A command that calls `function` with its own options, and with those of a recipe or a pass.

    The `fixed` values replace those that were given.
    """
    from prep import options, units

    common, own = inspect.signature(function).parameters, []
    for setting in options.settings(owner):
        if setting.name in common:
            raise PrepError(f"The option {units.flag(setting.name)} is prep's own. Rename that field in {name}.")
        annotation = Annotated[setting.type, typer.Option(help=setting.help)]  # type: ignore[name-defined]
        own.append(Parameter(setting.name, Parameter.KEYWORD_ONLY, default=setting.default, annotation=annotation))
    single = typer.Typer(add_completion=False, rich_markup_mode=None)
    single.command(name, **settings)(
        _signed(lambda **values: function(**values | dict(fixed)), [*own, *common.values()])
    )
    return typer.main.get_command(single)
