"""The `nsray` command. Each subcommand imports what it needs when it runs."""

import gc
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from nsray.cli.commands.compare import compare
from nsray.cli.commands.export import export
from nsray.cli.commands.forecast import forecast
from nsray.cli.commands.infer import infer
from nsray.cli.commands.observations import list_observations
from nsray.cli.commands.prune import prune
from nsray.cli.commands.run import run
from nsray.cli.commands.score import score
from nsray.cli.commands.serve import serve
from nsray.cli.commands.simulate import simulate
from nsray.cli.commands.solve import solve
from nsray.cli.commands.tune import tune
from nsray.cli.diagnostics import VerbosityCommand, VerbosityGroup, configure_logging, logger
from nsray.cli.output import transliterate_output
from nsray.errors import InputError, NsrayError

app = typer.Typer(
    cls=VerbosityGroup, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"nsray {version('nsray')}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """What neutron stars are made of. Units are M☉, km and MeV/fm³; errors are 1σ."""


_COMMANDS: dict[str, Callable[..., None]] = {
    "solve": solve,
    "score": score,
    "observations": list_observations,
    "infer": infer,
    "compare": compare,
    "export": export,
    "simulate": simulate,
    "forecast": forecast,
    "run": run,
    "tune": tune,
    "prune": prune,
    "serve": serve,
}
for name, command in _COMMANDS.items():
    app.command(name, cls=VerbosityCommand)(command)


def main(arguments: list[str] | None = None, commands: typer.Typer = app) -> None:
    """Run a command and exit: with status 2 for an `InputError`, 1 for another `NsrayError`.

    Parameters
    ----------
    arguments : list[str] | None, default None
        The command line without the program name; None for ``sys.argv[1:]``.
    commands : typer.Typer, default app
        The application that parses it.
    """
    # A short command otherwise spends half its time in idle BLAS threads and in collecting
    # garbage among the objects that its imports made.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(1_000_000)
    transliterate_output()
    configure_logging()
    try:
        commands(arguments, prog_name="nsray")
    except NsrayError as error:
        logger.debug("The command failed:", exc_info=True)
        logger.error("Error: %s", " ".join(str(error).splitlines()))
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()
