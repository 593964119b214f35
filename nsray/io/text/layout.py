"""Locate a table's first row, below its titles, comments, header and units."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

from nsray.errors import FileFormatError
from nsray.io.text.cells import Delimiter, count_numbers, find_delimiter, split_cells
from nsray.io.text.headers import (
    ColumnSchema,
    count_recognized_columns,
    is_comment,
    parse_units_row,
    split_headings,
)


@dataclass(frozen=True)
class Layout:
    """The structure of a table.

    Attributes
    ----------
    delimiter : Delimiter
        The separator of cells.
    width : int
        The number of columns.
    headings : list[str]
        One heading for each column, or empty without a header.
    first_row : int
        The index of the first data row in the examined lines.
    ragged : bool
        Whether a row may omit trailing empty cells.
    has_row_count : bool
        Whether a row count precedes the rows, as in RNS tables.
    header_line : int or None
        The line of the header, counted from 1, if there is one.
    """

    delimiter: Delimiter
    width: int
    headings: list[str]
    first_row: int
    ragged: bool = False
    has_row_count: bool = False
    header_line: int | None = None


def find_layout(lines: Sequence[str], line_numbers: Sequence[int], schema: ColumnSchema) -> Layout:
    """Detect the layout of a table.

    Parameters
    ----------
    lines : Sequence[str]
        The first non-blank lines.
    line_numbers : Sequence[int]
        The line number of each, for errors.
    schema : ColumnSchema
        The accepted columns by canonical name.

    Returns
    -------
    Layout
        The layout.

    Raises
    ------
    FileFormatError
        If there are no rows, or the header and the rows differ in width.
    """
    if layout := _find_layout_from_header(lines, line_numbers, schema):
        return layout
    delimiter = find_delimiter([line for line in lines if not is_comment(line)])
    cells = {
        i: split_cells(line, delimiter) for i, line in enumerate(lines) if not is_comment(line)
    }
    number_counts = {i: count for i, row in cells.items() if (count := count_numbers(row))}
    if not number_counts:
        raise FileFormatError("there are no rows of numbers")
    modal_count = _find_mode(number_counts.values())
    typical_rows = [i for i, count in number_counts.items() if count >= modal_count]
    width = _find_mode(len(cells[i]) for i in typical_rows)
    header_index, headings = _find_header(
        lines[: typical_rows[0]],
        line_numbers,
        [cells[i] for i in typical_rows],
        delimiter,
        width,
        schema,
    )
    header_line = line_numbers[header_index] if headings else None
    has_plain_header = bool(headings) and not is_comment(lines[header_index])
    if headings and (units := parse_units_row(lines[header_index + 1], delimiter, len(headings))):
        headings = [
            f"{heading} [{unit}]" if unit else heading
            for heading, unit in zip(headings, units, strict=True)
        ]
        header_index += 1

    def is_row(i: int) -> bool:
        """A damaged first row must be rejected with the other rows, not skipped as a title."""
        filled = [cell for cell in cells[i] if cell]
        if has_plain_header:
            return True
        if width > 1 and len(filled) == 1 and filled[0].isdigit():  # RNS's row count
            return False
        return i in number_counts and (
            len(cells[i]) == width or 2 * number_counts[i] >= len(filled)
        )

    first_row = next(
        (i for i in cells if header_index < i < typical_rows[0] and is_row(i)), typical_rows[0]
    )
    if headings:
        headings = [""] * (width - len(headings)) + headings
    has_row_count = first_row > 0 and lines[first_row - 1].strip().isdigit()
    return Layout(
        delimiter, width, headings, first_row, has_row_count=has_row_count, header_line=header_line
    )


def _find_layout_from_header(
    lines: Sequence[str], line_numbers: Sequence[int], schema: ColumnSchema
) -> Layout | None:
    """Detect a layout by its header, because rows that name a file may contain no number."""
    specs = [spec for spec in schema.values() if spec.replaces_numbers]
    content_indices = [i for i, line in enumerate(lines) if not is_comment(line)]
    for (position, i), delimiter in product(
        enumerate(content_indices if specs else ()), (*"\t;,", None)
    ):
        headings = split_cells(lines[i], delimiter)
        is_split = len(headings) > 1 or delimiter == ","
        has_text_column = is_split and any(
            spec.has_alias(heading) for spec in specs for heading in headings
        )
        if has_text_column and count_recognized_columns(headings, schema) >= min(len(headings), 2):
            if i == content_indices[-1]:
                raise FileFormatError("there are no rows below the header", line=line_numbers[i])
            return Layout(
                delimiter,
                len(headings),
                headings,
                content_indices[position + 1],
                ragged=True,
                header_line=line_numbers[i],
            )
    return None


def _find_header(
    leading_lines: Sequence[str],
    line_numbers: Sequence[int],
    rows: Sequence[list[str]],
    delimiter: Delimiter,
    width: int,
    schema: ColumnSchema,
) -> tuple[int, list[str]]:
    """Return the index and headings of the best header that fits the rows, or (-1, [])."""
    filled_width = max(i + 1 for row in rows for i, cell in enumerate(row) if cell)
    first_cells = [row[0] for row in rows[:2]]
    has_row_index = first_cells in (["0", "1"], ["1", "2"])  # headers often omit a row index
    best: tuple[int, list[str]] = (-1, [])
    best_rank, mismatch = (0, False), None
    for i in reversed(range(len(leading_lines))):
        is_plain = not is_comment(leading_lines[i])
        for headings in split_headings(leading_lines[i], delimiter):
            while len(headings) > width and not headings[-1]:
                headings.pop()
            if not is_plain and len(headings) > width == sum(
                map(bool, headings)
            ):  # a doubled comma
                headings = list(filter(None, headings))
            if delimiter and filled_width <= len(headings) < width:  # rows end in a separator
                headings += [""] * (width - len(headings))
            match_count = count_recognized_columns(headings, schema)
            if len(headings) == width or (has_row_index and len(headings) == width - 1):
                # One known word in a comment is prose.
                if (match_count > 1 or (is_plain and match_count)) and (
                    match_count,
                    is_plain,
                ) > best_rank:
                    best, best_rank = (i, headings), (match_count, is_plain)
            elif is_plain and match_count > 1:
                mismatch = mismatch or (len(headings), line_numbers[i])
    if mismatch and not best[1]:
        heading_count, line = mismatch
        raise FileFormatError(
            f"the header names {heading_count} columns but the rows have {width}; "
            "put quotes around any cell that holds a space, a comma or a decimal comma",
            line=line,
        )
    return best


def _find_mode(counts: Iterable[int]) -> int:
    """Return the most frequent value, and the largest in a tie."""
    frequencies = Counter(counts)
    return max(frequencies, key=lambda count: (frequencies[count], count))
