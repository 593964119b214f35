"""Verbosity options, error messages and exit statuses."""

import subprocess
import sys

import pytest

SCORE = ("score", "third-family", "nicer", "--json")
FAILING_COMMAND = """
import logging
from nsray import errors
from nsray.cli.app import app, main
from nsray.cli.diagnostics import VerbosityCommand
from nsray.cli.long_runs import show_progress

@app.command(cls=VerbosityCommand)
def fail(error_name: str, out: str):
    logger = logging.getLogger("nsray.example")
    with show_progress(out) as update:
        print("library output")
        logger.debug("debug message")
        logger.warning("warning message")
        update("stage", 1, 2)
    raise getattr(errors, error_name)("first\\nsecond") from OSError("the cause")

main()
"""


def run_failing_command(*arguments):
    command = [sys.executable, "-c", FAILING_COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)


@pytest.mark.parametrize(
    ("error_name", "status"), [("FileFormatError", 2), ("StorageError", 1), ("NsrayError", 1)]
)
def test_error_gives_one_line_and_its_exit_status(tmp_path, error_name, status):
    run = run_failing_command("fail", error_name, tmp_path)
    assert (run.returncode, run.stdout) == (status, "")
    assert run.stderr.splitlines() == [
        f"Log: {tmp_path / 'nsray.log'}",
        "warning message",
        "stage: 50%",
        "Error: first second",
    ]
    assert (tmp_path / "nsray.log").read_text(encoding="utf-8") == "library output\n"


@pytest.mark.parametrize("arguments", ["--verbose fail", "fail --verbose"])
def test_verbose_adds_debug_messages_and_traceback(tmp_path, arguments):
    run = run_failing_command(*arguments.split(), "InputError", tmp_path)
    assert (run.returncode, run.stdout) == (2, "")
    assert all(text in run.stderr for text in ("debug message", "Traceback", "OSError: the cause"))
    assert run.stderr.endswith("\nError: first second\n")


@pytest.mark.parametrize("arguments", ["--quiet fail", "fail --quiet"])
def test_quiet_prints_only_the_error(tmp_path, arguments):
    run = run_failing_command(*arguments.split(), "InputError", tmp_path)
    assert (run.returncode, run.stdout, run.stderr) == (2, "", "Error: first second\n")


def test_verbosity_does_not_change_stdout(command):
    default, quiet, verbose = (command(*SCORE, *flag) for flag in ([], ["--quiet"], ["--verbose"]))
    assert default.stderr.startswith("Read ") and quiet.stderr == ""
    assert default.returncode == 0 and default.stdout == quiet.stdout == verbose.stdout
