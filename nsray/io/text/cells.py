"""Split the lines of a text table into cells, and parse cells as numbers."""

import csv
import math
import re
from collections.abc import Sequence

Delimiter = str | None  # None means any run of whitespace.

# Decimal commas and Fortran's D exponents are numbers; Python's 1_000 is not.
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*|,[0-9]+)?|\.[0-9]+)(?:[eEdD][-+]?[0-9]+)?")
_TO_FLOAT_SYNTAX = str.maketrans("dD,", "ee.")
_TOKEN = re.compile(r'"([^"]*)"(?!\S)|(\S+)')
_UNSIGNED_NUMBER = _NUMBER.pattern.removeprefix("[-+]?")
# A value, its errors or both, as papers print them: 12.7 ± 1.1, $12.71^{+1.14}_{-1.19}$, +1.1/-1.2
_VALUE_WITH_ERRORS = re.compile(
    rf"(?:(-?{_UNSIGNED_NUMBER}) *)?(?:(?:±|\+/?-|\\pm) *({_UNSIGNED_NUMBER})"
    rf"|\+ *({_UNSIGNED_NUMBER})[ /,]*- *({_UNSIGNED_NUMBER})"
    rf"|- *({_UNSIGNED_NUMBER})[ /,]*\+ *({_UNSIGNED_NUMBER}))"
)
# An error in the last digits, as pulsar timing prints it: 1.937(14)
_CONCISE_NOTATION = re.compile(r"([0-9]+[.,]([0-9]+))\(([0-9]+)\)")
_TYPESETTING = str.maketrans("\N{MINUS SIGN}\N{EN DASH}$^_{}()\xa0", "--" + 8 * " ")
_GROUPED_THOUSANDS = re.compile(r"[-+]?[0-9]{1,3}(?:,[0-9]{3})+\.[0-9]+")
_TRAILING_COMMENT = re.compile(r"\s#\s")


def split_cells(line: str, delimiter: Delimiter) -> list[str]:
    """Split one line into cells, without quotes and padding.

    Parameters
    ----------
    line : str
        The line.
    delimiter : Delimiter
        The separator. None splits at whitespace and removes a trailing comment.

    Returns
    -------
    list[str]
        The cells.
    """
    if delimiter is None:
        line = _TRAILING_COMMENT.split(line, maxsplit=1)[0]
        return [quoted or unquoted for quoted, unquoted in _TOKEN.findall(line)]
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def parse_number(cell: str) -> float:
    """Parse a cell as a number, accepting decimal commas and Fortran exponents.

    Parameters
    ----------
    cell : str
        The text of the cell.

    Returns
    -------
    float
        The value, or NaN if the cell is not a number.
    """
    cell = cell.strip().replace("\N{MINUS SIGN}", "-")
    return float(cell.translate(_TO_FLOAT_SYNTAX)) if _NUMBER.fullmatch(cell) else math.nan


def is_number(cell: str) -> bool:
    """Test whether a cell is a single number.

    Parameters
    ----------
    cell : str
        The text of the cell.

    Returns
    -------
    bool
        True if `parse_number` accepts it.
    """
    return bool(_NUMBER.fullmatch(cell.strip().replace("\N{MINUS SIGN}", "-")))


def parse_measurement(cell: str) -> tuple[float, float, float] | None:
    """Parse a cell with errors, such as "12.7 ± 1.1", "+1.1/-1.2" or "1.937(14)".

    Parameters
    ----------
    cell : str
        The text of the cell.

    Returns
    -------
    tuple[float, float, float] or None
        The value (NaN if absent), the lower error and the upper error. None if the cell has no
        errors or exceeds 80 characters.
    """
    if len(cell) > 80:
        return None
    if concise := _CONCISE_NOTATION.fullmatch(cell.strip(" $")):
        value, decimals, digits = concise.groups()
        error = int(digits) / 10 ** len(decimals)
        return parse_number(value), error, error
    if not (match := _VALUE_WITH_ERRORS.fullmatch(cell.translate(_TYPESETTING).strip())):
        return None
    value, symmetric, high, low, first_low, last_high = match.groups("")
    return (
        parse_number(value),
        parse_number(symmetric + low + first_low),
        parse_number(symmetric + high + last_high),
    )


def count_numbers(cells: Sequence[str]) -> int:
    """Count the cells that hold a number, with or without errors.

    Parameters
    ----------
    cells : Sequence[str]
        The cells of one row.

    Returns
    -------
    int
        The count.
    """
    return sum(is_number(cell) or bool(parse_measurement(cell)) for cell in cells)


def find_delimiter(lines: Sequence[str]) -> Delimiter:
    """Detect the delimiter that separates the numbers in most of the numeric lines.

    Parameters
    ----------
    lines : Sequence[str]
        Lines of the table, without comments.

    Returns
    -------
    str or None
        A tab, semicolon or comma, tried in that order, or None for whitespace.
    """
    whitespace_rows = [split_cells(line, None) for line in lines]
    for delimiter in "\t;,":
        rows = [split_cells(line, delimiter) for line in lines]
        split_rows = [row for row in rows if len(row) > 1 and count_numbers(row)]
        clean_rows = [row for row in split_rows if not any(map(_has_multiple_numbers, row))]
        if 2 * len(clean_rows) <= max(
            len(split_rows), sum(count_numbers(row) > 1 for row in whitespace_rows)
        ):
            continue
        # Alignment tabs vary in number between rows, or alternate with spaces.
        is_uneven = len({len(row) for row in clean_rows}) > 1 or any(
            _has_multiple_numbers(cell) for row in rows for cell in row
        )
        is_alignment = is_uneven and all(
            count_numbers(row) == sum(map(bool, row)) for row in clean_rows
        )
        if delimiter != "\t" or not is_alignment:
            return delimiter
    return None


def _has_multiple_numbers(cell: str) -> bool:
    """Test for a cell such as "1.4," or "4 12", which results from the wrong delimiter."""
    if count_numbers([cell]) or _GROUPED_THOUSANDS.fullmatch(
        cell
    ):  # A grouped number is rejected later, by line.
        return False
    tokens = re.findall(r"[^\s,;]+", cell)
    return bool(tokens) and all(map(is_number, tokens))
