"""Recognize an output directory of nsray 0.1.0, which has no record of the files that it wrote."""

import re

from nsray.errors import OutputConflictError
from nsray.io.stored import storage
from nsray.io.stored.output_record import RECORD_FILE

# A result file of each command, and a pattern that its content matches
_SIGNATURES = {
    "report/index.html": rb"<title>nsray (study|sweep): ",
    "ranking.csv": rb"^rank,.*validation loss",
    "calibration.json": rb'^\{\n "injections"',
    "summary.json": rb'\n "log_bayes_factor_twins": ',
}


def refuse_legacy_output(output_directory: storage.Location) -> None:
    """Refuse a directory that holds nsray's results but no record. Nothing is written.

    Parameters
    ----------
    output_directory : str or Path

    Raises
    ------
    OutputConflictError
        If version 0.1.0 wrote to it.
    """
    location = storage.normalize_location(output_directory)
    if not storage.get_file_type(f"{location}/{RECORD_FILE}") and _has_results(location):
        raise OutputConflictError(
            f"{location} holds results but no {RECORD_FILE}, as nsray 0.1.0 left its output "
            "directories. Use another output directory. The datasets and models in this one still "
            "open.",
            path=location,
        )


def _has_results(location: str) -> bool:
    for name, pattern in _SIGNATURES.items():
        is_file = storage.get_file_type(path := f"{location}/{name}") == "file"
        if is_file and re.search(pattern, storage.read_bytes(path) or b""):
            return True
    if storage.get_file_type(f"{location}/.lock") and storage.get_file_type(
        f"{location}/mlflow.db"
    ):
        return True  # A study that was interrupted before its first dataset
    return any(
        storage.get_file_type(f"{location}/datasets/{name}/manifest.json")
        for name in storage.list_directory(f"{location}/datasets")
        if re.fullmatch(r".+-[0-9a-f]{12}", name)
    )
