"""A parsed table: its numeric values, its text, and the columns that its header names."""

import re
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from nsray.errors import FileFormatError, InputError
from nsray.io.text.cells import is_number, parse_number, split_cells
from nsray.io.text.headers import Column, ColumnSchema, match_columns, parse_heading, split_headings
from nsray.io.text.layout import Layout

_BLOCK_ROWS = 20_000  # An irregular cell slows down only its own block.
_WHITESPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")


@dataclass(frozen=True)
class Table:
    """A table parsed from text or loaded from arrays.

    Attributes
    ----------
    layout : Layout
        The delimiter, width and headings.
    columns : dict[str, Column]
        The recognized columns by canonical name.
    values : ndarray, shape (row_count, width)
        The cells in the file's units; NaN where a cell is not a number.
    line_numbers : ndarray, shape (row_count,)
        The line of each row, or its row number in arrays, counted from 1.
    rows : list[str] or None
        The text of each row; None for arrays.
    unloaded_headings : tuple[str, ...]
        The names of a container's arrays that were not loaded.
    label : str
        The path of the table inside its container.
    """

    layout: Layout
    columns: dict[str, Column]
    values: NDArray[np.float64]
    line_numbers: NDArray[np.intp]
    rows: list[str] | None = None
    unloaded_headings: tuple[str, ...] = ()
    label: str = ""

    @classmethod
    def from_layout(cls, layout: Layout, columns: dict[str, Column]) -> Table:
        """Create a table without rows.

        Parameters
        ----------
        layout : Layout
            The layout.
        columns : dict[str, Column]
            The recognized columns by canonical name.

        Returns
        -------
        Table
            The empty table.
        """
        return cls(layout, columns, np.empty((0, layout.width)), np.empty(0, np.intp))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.layout.width

    @property
    def row_term(self) -> str:
        """The term for an entry of `line_numbers` in messages: "line", or "row" for arrays."""
        return "row" if self.rows is None else "line"

    def select_rows(self, mask: NDArray[np.bool_]) -> Table:
        """Select rows by a mask.

        Parameters
        ----------
        mask : ndarray, shape (row_count,)
            True for the rows to keep.

        Returns
        -------
        Table
            A table of those rows.

        Raises
        ------
        FileFormatError
            If no row is selected.
        """
        if not mask.any():
            raise FileFormatError("there are no rows of numbers")
        rows = self.rows and list(compress(self.rows, mask))
        return replace(
            self, values=self.values[mask], line_numbers=self.line_numbers[mask], rows=rows
        )

    def get_heading(self, index: int) -> str:
        """Get a column's heading for display.

        Parameters
        ----------
        index : int
            The column index.

        Returns
        -------
        str
            The heading, truncated to 80 characters, or "column N" if there is none.
        """
        heading = "".join(self.layout.headings[index : index + 1])
        return _WHITESPACE_OR_CONTROL.sub(" ", heading)[:80] or f"column {index + 1}"

    def find_unused_columns(self, keys: Container[str] | None = None) -> list[int]:
        """Find the non-empty columns that are not in use.

        Parameters
        ----------
        keys : Container[str], optional
            The canonical names in use; by default all of `columns`.

        Returns
        -------
        list[int]
            The column indices.
        """
        used = {column.index for key, column in self.columns.items() if keys is None or key in keys}
        unused = (index for index in range(self.width) if index not in used)
        return [
            i
            for i in unused
            if np.isfinite(self.values[:, i]).any() or any(self.get_text_column(i))
        ]

    def get_text_column(self, index: int) -> list[str]:
        """Get a column as text.

        Parameters
        ----------
        index : int
            The column index.

        Returns
        -------
        list[str]
            The cells, with each run of whitespace or control characters replaced by one space.
        """
        return [
            _WHITESPACE_OR_CONTROL.sub(" ", self.get_cell(row, index)) for row in range(len(self))
        ]

    def get_cell(self, row: int | np.integer, index: int) -> str:
        """Get the text of one cell.

        Parameters
        ----------
        row, index : int
            The row index and the column index.

        Returns
        -------
        str
            The text; "" for a cell that a ragged row omits.
        """
        if self.rows is None:
            return str(self.values[row, index])
        return "".join(split_cells(self.rows[row], self.layout.delimiter)[index : index + 1])

    def get_finite_column(self, index: int) -> NDArray[np.float64]:
        """Get a copy of a numeric column, in the file's units.

        Parameters
        ----------
        index : int
            The column index.

        Returns
        -------
        ndarray, shape (row_count,)
            The values.

        Raises
        ------
        FileFormatError
            If a cell is not a finite number.
        """
        values = self.values[:, index].copy()
        if (invalid := ~np.isfinite(values)).any():
            raise self.build_cell_error(invalid.argmax(), index)
        return values

    def convert_column(self, key: str, schema: ColumnSchema) -> NDArray[np.float64]:
        """Convert a column from the unit in its heading, if any, to nsray's unit.

        Parameters
        ----------
        key : str
            The canonical name of the column.
        schema : ColumnSchema
            The accepted columns by canonical name.

        Returns
        -------
        ndarray, shape (row_count,)
            The values.

        Raises
        ------
        FileFormatError
            If a cell is not a finite number.
        """
        column = self.columns[key]
        return self.get_finite_column(column.index) * schema[key].units.get(column.unit or "", 1.0)

    def assign_columns(self, columns: str, schema: ColumnSchema, *, partial: bool = False) -> Table:
        """Replace `columns` according to a description given by the user.

        Parameters
        ----------
        columns : str
            Headings such as "radius[km] mass - weight". A dash skips a column.
        schema : ColumnSchema
            The accepted columns by canonical name.
        partial : bool, default False
            Whether to accept fewer names than columns. They then select from the file's header if
            it has all of them, and otherwise name the first columns.

        Returns
        -------
        Table
            The table with the new `columns`.

        Raises
        ------
        InputError
            If a name is unknown, or the number of names does not fit `width`.
        """
        *_, headings = split_headings(columns.replace(",", " "), None)
        if invalid := [
            name for name in headings if name != "-" and not parse_heading(name, schema)
        ]:
            raise InputError(
                f"{invalid[0]!r} is not a column name; use {', '.join(schema)}, or - to skip one"
            )
        if len(headings) > self.width or (len(headings) < self.width and not partial):
            raise InputError(
                f"{columns!r} names {len(headings)} columns but the rows have {self.width}; "
                "name them all, with - for each one to skip"
            )
        assigned = match_columns(headings, schema)
        if len(assigned) == len(headings) < self.width:
            from_header = match_columns(
                self.layout.headings, {key: schema[key] for key in assigned}
            )
            assigned = from_header if from_header.keys() == assigned.keys() else assigned
        return replace(self, columns=assigned)

    def get_line(self, row: int | np.integer) -> int | None:
        """Get the line number of a row.

        Parameters
        ----------
        row : int
            The row index.

        Returns
        -------
        int or None
            The line, counted from 1; None for a table of arrays.
        """
        return None if self.rows is None else int(self.line_numbers[row])

    def build_row_error(
        self, row: int | np.integer, reason: str, column: str | None = None
    ) -> FileFormatError:
        """Build the error for an invalid row.

        Parameters
        ----------
        row : int
            The row index.
        reason : str
            The message, to which the line or row number is prefixed.
        column : str, optional
            The canonical name of the invalid column.

        Returns
        -------
        FileFormatError
            The error, with its `line` and `column`.
        """
        message = f"{self.row_term} {self.line_numbers[row]}: {reason}"
        return FileFormatError(message, line=self.get_line(row), column=column)

    def reject_rows(
        self, invalid: NDArray[np.bool_], reason: str, column: str | None = None
    ) -> None:
        """Raise an error for the first invalid row, if there is one.

        Parameters
        ----------
        invalid : ndarray, shape (row_count,)
            True for each invalid row.
        reason : str
            The message, to which the line or row number is prefixed.
        column : str, optional
            The canonical name of the invalid column.

        Raises
        ------
        FileFormatError
            If any row is invalid.
        """
        if invalid.any():
            raise self.build_row_error(invalid.argmax(), reason, column)

    def find_column_name(self, index: int) -> str | None:
        """Find the canonical name of a column.

        Parameters
        ----------
        index : int
            The column index.

        Returns
        -------
        str or None
            The key of `columns`, or None if the column is not recognized.
        """
        return next((key for key, column in self.columns.items() if column.index == index), None)

    def build_cell_error(self, row: int | np.integer, index: int) -> FileFormatError:
        """Build the error for a cell that is empty or not a finite number.

        Parameters
        ----------
        row, index : int
            The row index and the column index.

        Returns
        -------
        FileFormatError
            The error, with its `line` and `column`.
        """
        key, cell = self.find_column_name(index), self.get_cell(row, index)
        label = repr(self.columns[key].heading) if key else index + 1
        reason = f"holds {cell[:40]!r}, not a finite number" if cell else "is empty"
        return self.build_row_error(row, f"column {label} {reason}", key)


def parse_rows(
    table: Table, lines: list[str], row_indices: list[int], line_offset: int = 0
) -> Table:
    """Parse lines as the rows of a table.

    Parameters
    ----------
    table : Table
        Supplies the layout and the columns.
    lines : list[str]
        Lines of the text.
    row_indices : list[int]
        The indices in `lines` of the data rows.
    line_offset : int, default 0
        The number of lines that precede `lines` in the file.

    Returns
    -------
    Table
        A copy of `table` with only these rows.

    Raises
    ------
    FileFormatError
        If a row has the wrong number of cells, or the decimal mark is ambiguous.
    """
    rows = [lines[i] for i in row_indices]
    table = replace(table, rows=rows, line_numbers=np.array(row_indices) + line_offset + 1)
    _check_decimal_marks(table, rows)
    starts = range(0, len(rows), _BLOCK_ROWS)
    blocks = [_parse_block(table, rows[start : start + _BLOCK_ROWS], start) for start in starts]
    return replace(table, values=np.concatenate(blocks))


def _check_decimal_marks(table: Table, rows: list[str]) -> None:
    """Reject a comma that may be a thousands separator, as in 1,234, and mixed decimal marks."""
    delimiter = table.layout.delimiter
    mark = '"' if delimiter == "," else ","
    candidate_rows = [i for i, row in enumerate(rows) if mark in row]
    first_comma_cell, decimal_comma = None, delimiter == ";"
    for row in candidate_rows[:_BLOCK_ROWS]:
        for index, cell in enumerate(split_cells(rows[row], delimiter)):
            if "," in cell and is_number(cell):
                first_comma_cell = first_comma_cell or (row, cell, table.find_column_name(index))
                decimal_comma = decimal_comma or not _THOUSANDS.fullmatch(cell)
        if first_comma_cell and decimal_comma:
            break
    if first_comma_cell is None:
        return
    row, cell, key = first_comma_cell
    dotted = (split_cells(line, delimiter) for line in rows if "." in line)
    points = (other for cells in dotted for other in cells if "." in other and is_number(other))
    if point := next(points, None):
        raise table.build_row_error(
            row, f"{cell} has a comma but {point} a point; use one decimal mark", key
        )
    if not decimal_comma:
        raise table.build_row_error(
            row, f"the comma in {cell} may mark thousands or decimals; use a point", key
        )


def _parse_block(table: Table, rows: list[str], row_offset: int) -> NDArray[np.float64]:
    """Parse a regular block with NumPy, and an irregular one cell by cell."""
    delimiter, width = table.layout.delimiter, table.width
    text_indices = [
        i for i, cell in enumerate(split_cells(rows[0], delimiter)) if not is_number(cell)
    ]
    with suppress(ValueError):
        block = np.loadtxt(
            rows if delimiter == "," else [row.replace(",", ".") for row in rows],
            delimiter=delimiter,
            comments=None,
            converters=dict.fromkeys(text_indices, parse_number),
            quotechar='"',
            ndmin=2,
        )
        if block.shape == (len(rows), width):
            return block
    parsed = []
    for i, row in enumerate(rows):
        cells = split_cells(row, delimiter)
        if delimiter == "\t" and len(cells) < width == sum(map(is_number, row.split())):
            cells = row.split()  # Some tabs have been replaced by spaces.
        if table.layout.ragged:
            cells += [""] * (width - len(cells))
        # Only empty cells may be missing or extra: any other gap could shift the columns.
        if any(cells[width:]) or len(cells) < width:
            raise table.build_row_error(
                row_offset + i,
                f"the other rows have {width} cells but this has {len(cells)} (start a comment "
                "with #, quote a cell that holds the separator, and keep each row on one line)",
            )
        parsed.append([parse_number(cell) for cell in cells[:width]])
    return np.array(parsed)
