"""Diagnostics on stderr through the `nsray` logger, and the options that set its level."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

logger = logging.getLogger("nsray")
_compiler_logger = logger.getChild("compiler")


class _DiagnosticHandler(logging.Handler):
    """Writes each message to stderr, or to `terminal_writer` while stderr is a log file."""

    terminal_writer: Callable[[str], object] | None = None

    def emit(self, record: logging.LogRecord) -> None:
        # While progress is shown, compilation does not look like a hang, so it is only logged.
        if self.terminal_writer and record.name != _compiler_logger.name:
            self.terminal_writer(self.format(record))
        else:
            typer.echo(self.format(record), err=True)


_handler = _DiagnosticHandler()


def configure_logging() -> None:
    """Send the `nsray` logger's messages of level INFO and above to stderr."""
    logger.setLevel(logging.INFO)
    logger.addHandler(_handler)
    logger.propagate = False  # A library's root handler would print each message again.


@contextmanager
def redirect_diagnostics(writer: Callable[[str], object]) -> Iterator[None]:
    """Pass diagnostics to `writer` instead of stderr, within the context.

    Parameters
    ----------
    writer : callable
        Takes one message, without a trailing newline.
    """
    _handler.terminal_writer = writer
    try:
        yield
    finally:
        _handler.terminal_writer = None


def _create_level_option(flag: str, level: int, description: str) -> Any:
    def set_level(is_given: bool) -> None:
        if is_given:
            logger.setLevel(level)

    return typer.Option(flag, callback=set_level, expose_value=False, help=description)


_VERBOSE = _create_level_option("--verbose", logging.DEBUG, "Add debug messages and tracebacks.")
_QUIET = _create_level_option("--quiet", logging.ERROR, "Print only results and errors.")


@cache
def _build_verbosity_parameters() -> list[Any]:
    """Typer builds options only from a signature, so take them from a placeholder command."""
    placeholder = typer.Typer(add_completion=False)

    @placeholder.command()
    def declare_options(
        verbose: Annotated[bool, _VERBOSE] = False, quiet: Annotated[bool, _QUIET] = False
    ) -> None:
        pass

    return typer.main.get_command(placeholder).params


class _VerbosityOptions:
    params: list[Any]

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.params = [*self.params, *_build_verbosity_parameters()]


class VerbosityGroup(_VerbosityOptions, TyperGroup):
    """A group that accepts `--verbose` and `--quiet` before the command's name."""


class VerbosityCommand(_VerbosityOptions, TyperCommand):
    """A command that accepts `--verbose` and `--quiet` after its name."""


def register_compilation_notice() -> None:
    """Log one message when Numba starts to compile, which would otherwise look like a hang."""
    from numba.core import event

    class CompilationListener(event.Listener):
        has_logged = False

        def on_start(self, _: Any) -> None:
            if not self.has_logged:
                self.has_logged = True
                _compiler_logger.info(
                    "Compiling, for up to about 20 s. Later runs reuse the result."
                )

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", CompilationListener())
