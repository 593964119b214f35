"""Files in a local directory or at any URI that PyArrow supports. Every write is atomic.

A failed operation raises `InputError` or `StorageError`, as `convert_os_error` determines.
"""

import errno
import json
import os
import uuid
from functools import cache
from pathlib import Path
from typing import Any

from nsray.errors import FileFormatError, InputError, StorageError

Location = str | Path

_INVALID_PATH_ERRNOS = {
    errno.EACCES,
    errno.EEXIST,
    errno.EINVAL,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EPERM,
    errno.EROFS,
}
# PyArrow reports S3's error codes only in the message.
_INVALID_PATH_S3_CODES = ("ACCESS_DENIED", "NO_SUCH_BUCKET")


def convert_os_error(error: OSError, action: str, location: Location) -> InputError | StorageError:
    """Classify a failed file operation as a bad path or a storage failure.

    Parameters
    ----------
    error : OSError
    action : str
        The verb for the message, such as "write".
    location : str or Path

    Returns
    -------
    InputError or StorageError
        `InputError` if the path is missing, forbidden or of the wrong type. `StorageError`
        otherwise, as for a full disk or an unreachable object store.
    """
    message = f"Cannot {action} {location}: {error.strerror or error}."
    is_invalid_path = (
        isinstance(error, FileNotFoundError | PermissionError)
        or error.errno in _INVALID_PATH_ERRNOS
        or any(code in str(error) for code in _INVALID_PATH_S3_CODES)
    )
    return InputError(message, path=str(location)) if is_invalid_path else StorageError(message)


def is_remote(location: Location) -> bool:
    """Return whether a location is a URI.

    Parameters
    ----------
    location : str or Path

    Returns
    -------
    bool
    """
    return "://" in str(location)


def normalize_location(location: Location) -> str:
    """Normalize a location so that it is independent of the working directory.

    Parameters
    ----------
    location : str or Path

    Returns
    -------
    str
        An absolute path with forward slashes, or a URI without a trailing slash.
    """
    text = str(location).removeprefix("file://")
    if is_remote(text):
        return text.rstrip("/")
    # PyArrow lists paths with forward slashes on Windows too.
    return os.path.abspath(os.path.expanduser(text)).replace(os.sep, "/")


def write_bytes(location: Location, content: bytes) -> None:
    """Write a file atomically, and create its parent directories.

    Parameters
    ----------
    location : str or Path
    content : bytes
    """
    try:
        if is_remote(location):  # An object store shows a file only once it is complete.
            filesystem, path = resolve(location)
            with filesystem.open_output_stream(path, compression=None) as stream:
                stream.write(content)
        else:
            _write_atomically(Path(location).expanduser(), content)
    except OSError as error:
        raise convert_os_error(error, "write", location) from error


def read_bytes(location: Location) -> bytes | None:
    """Read a file.

    Parameters
    ----------
    location : str or Path

    Returns
    -------
    bytes or None
        None if the file does not exist.
    """
    try:
        if not is_remote(location):
            return Path(location).expanduser().read_bytes()
        filesystem, path = resolve(location)
        with filesystem.open_input_stream(path, compression=None) as stream:
            return stream.read()
    except FileNotFoundError, NotADirectoryError:
        return None
    except OSError as error:
        raise convert_os_error(error, "read", location) from error


def write_json(location: Location, value: Any) -> None:
    """Write a UTF-8 JSON file atomically.

    Parameters
    ----------
    location : str or Path
    value : object
    """
    write_bytes(location, json.dumps(value, indent=1, ensure_ascii=False).encode() + b"\n")


def read_json(location: Location) -> Any:
    """Read a JSON file.

    Parameters
    ----------
    location : str or Path

    Returns
    -------
    object
        None if the file is missing or is not valid JSON.
    """
    content = read_bytes(location)
    try:
        return json.loads(content or b"null")
    except ValueError:
        return None


def read_versioned(location: Location, max_version: int) -> dict[str, Any]:
    """Read a JSON object that has a `format_version`, such as a manifest or a model card.

    Parameters
    ----------
    location : str or Path
    max_version : int
        The newest supported format.

    Returns
    -------
    dict

    Raises
    ------
    FileFormatError
        If the file is missing, damaged or newer than `max_version`.
    """
    record = read_json(location)
    if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
        raise FileFormatError(f"{location} is missing or damaged.", path=location)
    if record["format_version"] > max_version:
        raise FileFormatError(
            f"{location} has format version {record['format_version']}, but this release of "
            f"nsray reads up to version {max_version}. Upgrade nsray.",
            path=location,
        )
    return record


def list_file_sizes(directory: Location) -> dict[str, int]:
    """List the files under a directory, recursively, with their sizes.

    Parameters
    ----------
    directory : str or Path

    Returns
    -------
    dict of str to int
        Bytes, by path relative to `directory`. Empty if it does not exist.
    """
    from pyarrow.fs import FileSelector

    filesystem, path = resolve(directory)
    try:
        entries = filesystem.get_file_info(FileSelector(path, allow_not_found=True, recursive=True))
    except OSError as error:
        raise convert_os_error(error, "read", directory) from error
    prefix = f"{path.rstrip('/')}/"  # The root of a drive or a bucket ends in a slash.
    return {entry.path.removeprefix(prefix): entry.size for entry in entries if entry.is_file}


def list_directory(directory: Location) -> list[str]:
    """List the files and subdirectories of a directory, without descending into them.

    Parameters
    ----------
    directory : str or Path

    Returns
    -------
    list of str
        Sorted names; empty if `directory` is missing or is a file.
    """
    from pyarrow.fs import FileSelector

    if get_file_type(directory) != "directory":
        return []
    filesystem, path = resolve(directory)
    try:
        return sorted(entry.base_name for entry in filesystem.get_file_info(FileSelector(path)))
    except OSError as error:
        raise convert_os_error(error, "read", directory) from error


def get_file_type(location: Location) -> str | None:
    """Determine what exists at a location.

    Parameters
    ----------
    location : str or Path

    Returns
    -------
    {"file", "directory", None}
    """
    filesystem, path = resolve(location)
    try:
        file_type = filesystem.get_file_info(path).type.name
    except OSError as error:
        raise convert_os_error(error, "read", location) from error
    return {"NotFound": None, "Directory": "directory"}.get(file_type, "file")


def delete(location: Location) -> None:
    """Delete a file, or a directory with its contents, if it exists.

    Parameters
    ----------
    location : str or Path
    """
    filesystem, path = resolve(location)
    if file_type := get_file_type(location):
        try:
            (filesystem.delete_dir if file_type == "directory" else filesystem.delete_file)(path)
        except OSError as error:
            raise convert_os_error(error, "delete", location) from error


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # The leading dot hides a killed writer's leftovers from Parquet readers.
    temporary_file = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        temporary_file.write_bytes(content)
        temporary_file.replace(path)
    finally:
        temporary_file.unlink(missing_ok=True)


def resolve(location: Location) -> tuple[Any, str]:
    """Split a location into its PyArrow filesystem and the path within it.

    Parameters
    ----------
    location : str or Path

    Returns
    -------
    filesystem : pyarrow.fs.FileSystem
    path : str
    """
    from pyarrow.fs import LocalFileSystem

    if not is_remote(location):
        return LocalFileSystem(), normalize_location(location)
    scheme, _, rest = str(location).partition("://")
    bucket, _, key = rest.partition("/")
    filesystem, root = _open_filesystem(f"{scheme}://{bucket}")
    return filesystem, f"{root.rstrip('/')}/{key}"


@cache
def _open_filesystem(root: str) -> tuple[Any, str]:
    from pyarrow import fs

    if root.startswith("s3://") and (endpoint := os.environ.get("AWS_ENDPOINT_URL")):
        # from_uri would query AWS for the region of a bucket at another endpoint.
        return fs.S3FileSystem(endpoint_override=endpoint), root.removeprefix("s3://")
    try:
        return fs.FileSystem.from_uri(root)
    except ValueError as error:
        raise InputError(f"Cannot use {root}: {error}", path=root) from error
    except OSError as error:
        if "not found" in str(error):  # PyArrow gives no errno for a missing bucket.
            raise InputError(f"Cannot use {root}: {error}", path=root) from error
        raise convert_os_error(error, "use", root) from error
