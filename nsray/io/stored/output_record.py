"""The record of what nsray wrote in an output directory, and the lock that protects it.

`files` maps each result file to the digests of the contents that nsray gave it. `work` maps a path
to the `jobs` that use it and to `files`, the patterns of nsray's files in it: empty if the path is
a file, and null if it is a directory of result files. A path that no job uses is superseded.
"""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import filelock

from nsray.errors import FileFormatError, OutputConflictError
from nsray.io.stored import storage

FORMAT_VERSION = 2
RECORD_FILE = "nsray-record.json"

type Record = dict[str, Any]


@contextmanager
def lock_directory(location: str) -> Iterator[None]:
    """Create a local output directory and hold its lock. An object store has no lock.

    Parameters
    ----------
    location : str
        An absolute path or a URI.

    Raises
    ------
    OutputConflictError
        If another process holds the lock.
    InputError, StorageError
        If the directory cannot be written; see `storage.convert_os_error`.
    """
    with ExitStack() as stack:
        if not storage.is_remote(location):
            try:
                Path(location).mkdir(parents=True, exist_ok=True)
                stack.enter_context(filelock.FileLock(f"{location}/.nsray.lock", timeout=0))
            except filelock.Timeout as error:
                raise OutputConflictError(
                    f"Another run is using {location}.", path=location
                ) from error
            except OSError as error:
                raise storage.convert_os_error(error, "write", location) from error
        yield


def read_record(location: str) -> Record:
    """Read an output directory's record, migrated to `FORMAT_VERSION`.

    Parameters
    ----------
    location : str
        The output directory.

    Returns
    -------
    dict
        An empty record if the directory has none.
    """
    path = f"{location}/{RECORD_FILE}"
    if not storage.get_file_type(path):
        return {"format_version": FORMAT_VERSION, "study": None, "files": {}, "work": {}}
    record = storage.read_versioned(path, FORMAT_VERSION)
    if not _is_valid(record):
        raise FileFormatError(f"{path} is damaged.", path=path)
    if record["format_version"] == 1:  # It did not list the model directories under `work`.
        for file in map(PurePosixPath, record["files"]):
            if file.full_match("models/*/card.json"):
                record["work"][str(file.parent)] = {"jobs": ["run"], "files": None}
    return record | {"format_version": FORMAT_VERSION}


def list_superseded(record: Record) -> list[str]:
    """List the paths that no job uses.

    Parameters
    ----------
    record : dict

    Returns
    -------
    list of str
        Sorted paths, relative to the output directory.
    """
    return sorted(path for path, entry in record["work"].items() if not entry["jobs"])


def hash_content(content: bytes) -> str:
    """Compute the digest by which a record identifies the content of a result file.

    Parameters
    ----------
    content : bytes

    Returns
    -------
    str
    """
    return hashlib.sha256(content).hexdigest()[:16]


def _is_valid(record: Record) -> bool:
    try:
        paths = [PurePosixPath(path) for path in record["files"] | record["work"]]
        return (
            "study" in record
            and all(path.parts and ".." not in path.parts for path in paths)
            and all(entry.keys() >= {"jobs", "files"} for entry in record["work"].values())
        )
    except AttributeError, KeyError, TypeError:
        return False
