"""Delete the superseded paths of an output directory."""

from fnmatch import fnmatchcase
from typing import NamedTuple

from nsray.errors import InputError
from nsray.io.stored import storage
from nsray.io.stored.legacy_output import refuse_legacy_output
from nsray.io.stored.output_record import (
    RECORD_FILE,
    Record,
    hash_content,
    list_superseded,
    lock_directory,
    read_record,
)


class PrunedPath(NamedTuple):
    """What pruning deletes of one superseded path.

    Attributes
    ----------
    path : str
        Relative to the output directory.
    byte_count : int
        The size of nsray's files in it.
    retained_file_count : int
        The number of files that stay, because nsray did not write them or they were edited.
    """

    path: str
    byte_count: int
    retained_file_count: int


def prune_directory(output_directory: storage.Location, dry_run: bool = False) -> list[PrunedPath]:
    """Delete nsray's files in each path that no study, sweep, forecast or calibration uses.

    Parameters
    ----------
    output_directory : str or Path
        A directory or a URI.
    dry_run : bool
        Return the same list, and change nothing.

    Returns
    -------
    list of PrunedPath
        The paths that held files of nsray's.
    """
    location = storage.normalize_location(output_directory)
    refuse_legacy_output(location)
    if not storage.get_file_type(f"{location}/{RECORD_FILE}"):
        raise InputError(
            f"{location} is not an output directory of nsray: it has no {RECORD_FILE}.",
            path=location,
        )
    pruned = []
    with lock_directory(location):
        record = read_record(location)
        for path in list_superseded(record):
            sizes = _get_file_sizes(location, path)
            files = [file for file in sizes if _is_written_by_nsray(location, record, path, file)]
            retained_count = len(sizes) - len(files)
            if files:
                pruned.append(PrunedPath(path, sum(sizes[file] for file in files), retained_count))
            if not dry_run:
                _delete_files(location, record, path, files)
    return pruned


def _get_file_sizes(location: str, path: str) -> dict[str, int]:
    """Map each file at or under `path`, relative to `location`, to its size."""
    if storage.get_file_type(f"{location}/{path}") == "file":
        return {path: len(storage.read_bytes(f"{location}/{path}") or b"")}
    sizes = storage.list_file_sizes(f"{location}/{path}")
    return {f"{path}/{name}": size for name, size in sizes.items()}


def _is_written_by_nsray(location: str, record: Record, path: str, file: str) -> bool:
    patterns = record["work"][path]["files"]
    if patterns is None:
        digests = record["files"].get(file)
        return bool(digests) and (
            hash_content(storage.read_bytes(f"{location}/{file}") or b"") in digests
        )
    if not patterns:
        return file == path
    return any(fnmatchcase(file.removeprefix(f"{path}/"), pattern) for pattern in patterns)


def _delete_files(location: str, record: Record, path: str, files: list[str]) -> None:
    # A manifest or a checkpoint index goes before the files that it lists, and the record is
    # updated last, so that both a rerun and another prune can follow an interruption.
    for file in sorted(files, key=lambda file: file.count("/")):
        storage.delete(f"{location}/{file}")
    if not _get_file_sizes(location, path):
        storage.delete(f"{location}/{path}")
        del record["work"][path]
    record["files"] = {
        file: digests
        for file, digests in record["files"].items()
        if not file.startswith(f"{path}/")
    }
    storage.write_json(f"{location}/{RECORD_FILE}", record)
