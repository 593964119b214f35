"""The exceptions that nsray raises on purpose."""

from os import PathLike, fspath


class NsrayError(Exception):
    """Base class of the exceptions whose message is written for the user."""


class InputError(NsrayError, ValueError):
    """Input that nsray cannot use.

    Parameters
    ----------
    message : str
        The complete message, which names the cause and, where known, its location.
    path : str or path-like, optional
        The file that holds the input.
    line : int, optional
        The line of that file, or of pasted text, counted from 1.
    column : str, optional
        The column of a table by its canonical name, such as "mass_error", or a key of a config.
    """

    def __init__(
        self,
        message: str,
        *,
        path: str | PathLike[str] | None = None,
        line: int | None = None,
        column: str | None = None,
    ) -> None:
        super().__init__(message)
        self.path = None if path is None else fspath(path)
        self.line = line
        self.column = column


class FileFormatError(InputError):
    """A file that is damaged, ambiguous, or not in a format that this release reads."""


class ConfigError(InputError):
    """A setting with an unknown key or an invalid value."""


class OutputConflictError(InputError):
    """An output location that is locked, or holds files that nsray must not replace."""


class InfrastructureError(NsrayError):
    """A failure that is not caused by the input. The same call may succeed later."""


class StorageError(InfrastructureError):
    """A failed read or write, such as on a full disk or an unreachable object store."""


class ClusterError(InfrastructureError):
    """Ray did not start, or did not provide the requested workers."""


class TrackingError(InfrastructureError):
    """The MLflow store failed."""
