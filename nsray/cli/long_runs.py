"""Shared by the commands that start Ray: dependency checks, the log file and progress bars."""

import errno
import logging
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from nsray.cli.diagnostics import logger, redirect_diagnostics
from nsray.errors import InputError, StorageError
from nsray.io.stored import storage
from nsray.io.stored.legacy_output import refuse_legacy_output

ConfigArgument = Annotated[
    str, typer.Argument(help="A YAML file, or the name of a shipped config.")
]
OutputOption = Annotated[
    str, typer.Option(help="The output folder, or a URI such as s3://bucket/study.")
]
UP_TO_DATE_MESSAGE = "Nothing has changed since the last run, whose results follow."


def require_cluster_extra() -> None:
    """Raise `InputError` unless the `cluster` extra is installed."""
    _require_extra("cluster", "Ray, MLflow and the trainers", "ray mlflow torch tensorflow")


def require_serve_extra() -> None:
    """Raise `InputError` unless the `serve` extra is installed."""
    _require_extra("serve", "Ray Serve", "ray fastapi_offline plotly python_multipart")


def _require_extra(extra: str, description: str, module_names: str) -> None:
    if not all(map(find_spec, module_names.split())):
        raise InputError(
            f'This needs {description}. In a clone of nsray, run: pip install ".[{extra}]"'
        )


@contextmanager
def redirect_output(log_path: Path) -> Iterator[IO[str]]:
    """Redirect stdout and stderr of this process and its children to a log file.

    Diagnostics still reach the terminal. From now on, SIGINT and SIGTERM raise `KeyboardInterrupt`.

    Parameters
    ----------
    log_path : Path
        Opened for appending. Its directory is created.

    Yields
    ------
    IO[str]
        The original stderr.

    Raises
    ------
    InputError
        If the path is not writable.
    StorageError
        If the disk is full or fails.
    """
    try:
        log_path.parent.mkdir(parents=True, exist_ok=True)
        file = log_path.open("a", encoding="utf-8")
    except OSError as error:
        message = f"Cannot write {log_path}: {error.strerror}."
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
            raise StorageError(message) from error
        raise InputError(message, path=log_path) from error
    stdout, stderr = os.dup(1), os.dup(2)
    for signal_number in (
        signal.SIGINT,
        signal.SIGTERM,
    ):  # A shell's background job ignores SIGINT.
        signal.signal(signal_number, signal.default_int_handler)
    encoding, errors = sys.stderr.encoding, sys.stderr.errors
    with file, os.fdopen(stderr, "w", 1, encoding=encoding, errors=errors) as terminal:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
        try:
            with redirect_diagnostics(partial(print, file=terminal)):
                yield terminal
        finally:
            for stream in (sys.stdout, sys.stderr):
                with suppress(OSError):  # a full disk
                    stream.flush()
            os.dup2(stdout, 1)
            os.dup2(stderr, 2)
            os.close(stdout)


@contextmanager
def show_progress(out: str) -> Iterator[Callable[[str, int, int], None]]:
    """Show progress bars on a terminal; otherwise log one line for each 10% of a stage.

    All other output goes to nsray.log.

    Parameters
    ----------
    out : str
        The output directory, which holds the log file. For a URI a temporary directory does.

    Yields
    ------
    Callable[[str, int, int], None]
        Takes a stage's label, its completed count and its total count.

    Raises
    ------
    InputError
        If `out` is not writable, or was written by nsray 0.1.0.
    """
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    refuse_legacy_output(out)  # Before the log file is created in it
    is_remote = storage.is_remote(out)
    log_path = Path(
        tempfile.mkdtemp(prefix="nsray-") if is_remote else storage.normalize_location(out),
        "nsray.log",
    )
    with redirect_output(log_path) as terminal:
        logger.info("Log: %s", log_path)
        columns = (*Progress.get_default_columns()[:-1], TimeElapsedColumn())
        options: dict[str, Any] = {"redirect_stdout": False, "redirect_stderr": False}
        show_bars = terminal.isatty() and logger.isEnabledFor(logging.INFO)
        bars = Progress(*columns, console=Console(file=terminal), disable=not show_bars, **options)
        tasks: dict[str, Any] = {}
        deciles: dict[str, int] = {}

        def update_progress(label: str, completed: int, total: int) -> None:
            if label not in tasks:
                tasks[label] = bars.add_task(label)
            bars.update(tasks[label], completed=completed, total=total)
            decile = 10 * completed // max(total, 1)
            if bars.disable and deciles.get(label) != decile:
                deciles[label] = decile
                logger.info("%s: %d%%", label, 100 * completed // max(total, 1))

        # Rich's console prints diagnostics above the bars, without corrupting them.
        with redirect_diagnostics(partial(bars.console.out, highlight=False)), bars:
            yield update_progress
