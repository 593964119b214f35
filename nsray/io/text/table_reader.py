"""Read a text table, whole or in blocks, and attach its file to errors."""

import errno
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from zipfile import BadZipFile
from zipfile import Path as ArchivePath

from nsray.errors import FileFormatError, InputError, NsrayError, StorageError
from nsray.io.text.headers import ColumnSchema, is_comment, match_columns
from nsray.io.text.layout import find_layout
from nsray.io.text.parsed_table import Table, parse_rows

MAX_BYTES = 1_000_000_000
MAX_LINE_LENGTH = 10_000
_LAYOUT_ROWS = 60  # rows and titles examined for the layout, and as many comments above them
_BLOCK_CHARACTERS = 2_000_000
_ENCODING_MESSAGE = "this is not UTF-8 text; save it as CSV or plain text in UTF-8"
_BLANK_CHARACTERS = ' \t\xa0\x1a,;"=-`'  # all that an empty row, a rule or a code fence holds
_SYSTEM_ERRNOS = (errno.EIO, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ESTALE)

Source = str | PathLike[str] | ArchivePath


@contextmanager
def prefix_errors(
    label: object, *, path: Source | None = None, line: int | None = None
) -> Iterator[None]:
    """Prefix the message of any `InputError` raised in the block, and complete its location.

    The exception is modified and re-raised, so it keeps its type, fields, cause and traceback. One
    that already has a `path` keeps its `path` and `line`.

    Parameters
    ----------
    label : object
        The prefix, such as a file name or "line 3".
    path : str or path-like, optional
        The file that is being read.
    line : int, optional
        The line that is being read, counted from 1.
    """
    try:
        yield
    except InputError as error:
        error.args = (f"{label}: {error}",)
        if error.path is None:  # Otherwise the location is in another file, which this one names.
            error.path = None if path is None else str(path)
            error.line = error.line or line
        raise


def attribute_errors_to(path: str | PathLike[str]) -> AbstractContextManager[None]:
    """Name a file in the message and the `path` of any `InputError`, as `prefix_errors` does.

    Parameters
    ----------
    path : str or path-like
        The file that is being read.

    Returns
    -------
    context manager
        To enclose the code that reads the file.
    """
    return prefix_errors(path, path=path)


def build_read_error(cause: Exception, path: Source) -> NsrayError:
    """Convert a failure to open, read or decode a file to an nsray error.

    Parameters
    ----------
    cause : Exception
        The original exception.
    path : str, path-like or zipfile.Path
        The file.

    Returns
    -------
    NsrayError
        A `StorageError` for a system fault such as EIO, an `InputError` for any other operating
        system error such as a missing file, and otherwise a `FileFormatError`.
    """
    message = f"cannot be read: {getattr(cause, 'strerror', None) or cause}"
    code = getattr(cause, "errno", None)
    if code in _SYSTEM_ERRNOS:
        return StorageError(f"{path}: {message}")
    line = getattr(cause, "lineno", None)  # Set by the JSON decoder
    return (InputError if code else FileFormatError)(message, path=str(path), line=line)


def read_text(path: Source, max_bytes: int = MAX_BYTES) -> str:
    """Read a UTF-8 file, decompressing it if its name ends in .gz.

    Parameters
    ----------
    path : str, path-like or zipfile.Path
        A file, or a member of a zip archive.
    max_bytes : int, default MAX_BYTES
        The limit on both the file size and the decompressed length.

    Returns
    -------
    str
        The text.

    Raises
    ------
    InputError
        If the file is unreadable, not UTF-8, or exceeds `max_bytes`.
    StorageError
        If the read fails because of a system fault.
    """
    return "".join(_read_chunks(path, max_bytes))


def read_blocks(path: Source, schema: ColumnSchema, columns: str | None) -> Iterator[Table]:
    """Read a text table in blocks of rows, without holding the whole text in memory.

    Parameters
    ----------
    path : str, path-like or zipfile.Path
        A file, or a member of a zip archive.
    schema : ColumnSchema
        The accepted columns by canonical name.
    columns : str or None
        Overrides the header, as in `Table.assign_columns` with ``partial=True``.

    Returns
    -------
    Iterator[Table]
        The blocks, which share the layout and the columns of the first.

    Raises
    ------
    InputError
        As `read_text` and `parse_table`.
    """
    chunks = _read_chunks(path, MAX_BYTES)
    text = next(chunks, "")
    table, line_offset = parse_table(text, schema, columns, partial=True), text.count("\n")
    yield table
    for text in chunks:
        lines = _split_lines(text, line_offset)
        if row_indices := _find_content_lines(lines):
            yield parse_rows(table, lines, row_indices, line_offset)
        line_offset += len(lines) - 1


def parse_table(
    text: str,
    schema: ColumnSchema,
    columns: str | None = None,
    max_bytes: int = MAX_BYTES,
    *,
    partial: bool = False,
) -> Table:
    """Parse the text of a table.

    Parameters
    ----------
    text : str
        The table, with optional titles, comments, header and units.
    schema : ColumnSchema
        The accepted columns by canonical name.
    columns : str, optional
        Overrides the header, as in `Table.assign_columns`.
    max_bytes : int, default MAX_BYTES
        The limit on the length of `text`.
    partial : bool, default False
        Whether `columns` may name only some of the columns.

    Returns
    -------
    Table
        The table. A cell that is not a number is NaN, and raises no error here.

    Raises
    ------
    InputError
        If `text` is too long or `columns` is invalid.
    FileFormatError
        If there are no rows, or the header or a row is malformed.
    """
    _check_size(len(text), max_bytes)
    lines = _split_lines(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    if not (row_indices := _find_content_lines(lines)):
        raise FileFormatError("there are no rows of numbers")
    preamble = [i for i in range(row_indices[0]) if lines[i].strip(_BLANK_CHARACTERS).strip()][
        -_LAYOUT_ROWS:
    ]
    last = row_indices[:_LAYOUT_ROWS][-1]
    comments = [i for i in range(row_indices[0], last) if is_comment(lines[i])][:_LAYOUT_ROWS]
    examined_indices = sorted([*preamble, *comments, *row_indices[:_LAYOUT_ROWS]])
    examined = [lines[i] for i in examined_indices]
    line_numbers = [i + 1 for i in examined_indices]
    layout = find_layout(examined, line_numbers, {} if columns else schema)
    if columns:
        with suppress(InputError):  # An overridden header still names the unused columns.
            layout = replace(layout, headings=find_layout(examined, line_numbers, schema).headings)
    try:
        table = Table.from_layout(layout, {} if columns else match_columns(layout.headings, schema))
    except InputError as error:
        error.line = layout.header_line
        raise
    table = parse_rows(
        table, lines, row_indices[row_indices.index(examined_indices[layout.first_row]) :]
    )
    return table.assign_columns(columns, schema, partial=partial) if columns else table


def _check_size(size: int, max_bytes: int, path: Source | None = None) -> None:
    if size > max_bytes:
        raise InputError(
            f"is larger than the limit of {max_bytes / 1e6:,g} MB",
            path=None if path is None else str(path),
        )


def _read_chunks(path: Source, max_bytes: int) -> Iterator[str]:
    """Yield a file's text in chunks that end at line boundaries."""
    try:
        if not isinstance(path, ArchivePath):
            path = Path(path)
            _check_size(path.stat().st_size, max_bytes, path)
        is_compressed = isinstance(path, Path) and path.suffix.lower() == ".gz"
        size = 0
        with gzip.open(str(path)) if is_compressed else path.open("rb") as file:
            text = io.TextIOWrapper(file, "utf-8")
            while chunk := text.read(_BLOCK_CHARACTERS) + text.readline(MAX_LINE_LENGTH + 1):
                size += len(chunk)
                _check_size(size, max_bytes, path)  # Pipes and archives report no size.
                yield chunk
    except UnicodeDecodeError as error:
        raise FileFormatError(_ENCODING_MESSAGE, path=str(path)) from error
    except (OSError, EOFError, RuntimeError, BadZipFile, zlib.error) as error:
        raise build_read_error(error, path) from error


def _split_lines(text: str, line_offset: int = 0) -> list[str]:
    if "\0" in text:
        line_number = line_offset + text.count("\n", 0, text.index("\0")) + 1
        raise FileFormatError(_ENCODING_MESSAGE, line=line_number)
    lines = text.split("\n")
    if len(longest := max(lines, key=len)) > MAX_LINE_LENGTH:
        line_number = line_offset + lines.index(longest) + 1
        raise FileFormatError(
            f"line {line_number} is over {MAX_LINE_LENGTH:,} characters", line=line_number
        )
    return lines


def _find_content_lines(lines: list[str]) -> list[int]:
    """Return the indices of lines that are not blank or comments. The digit test is a fast path."""
    return [
        i
        for i, line in enumerate(lines)
        if "0" <= line.lstrip(" -") < ":"
        or (line.strip(_BLANK_CHARACTERS).strip() and not is_comment(line))
    ]
