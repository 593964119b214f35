"""The error for an invalid row of measurements, which a reader maps to a line of its file."""

from nsray.errors import InputError


class RowError(InputError):
    """An invalid row in a set of measurements.

    Parameters
    ----------
    message : str
        The complete message.
    row_index : int, default 0
        The index of the row in its set. Unpickling requires the default.
    column : str, optional
        The canonical name of the invalid field.
    """

    def __init__(self, message: str, *, row_index: int = 0, column: str | None = None) -> None:
        super().__init__(message, column=column)
        self.row_index = row_index


class MissingValueError(RowError):
    """A row that lacks a required cell."""
