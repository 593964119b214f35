"""Import of rows from a paper, a spreadsheet or a stars file into the page's editor cells."""

import re
from typing import Any

from nsray.errors import InputError
from nsray.io.star_columns import STAR_COLUMNS
from nsray.io.star_files import HEADER_HINT, StarRows
from nsray.io.text.cells import count_numbers, find_delimiter, is_number, split_cells
from nsray.io.text.headers import count_recognized_columns, split_headings
from nsray.io.text.table_reader import parse_table
from nsray.observations.measured.source_names import format_names
from nsray.service.batching import JobProgress
from nsray.service.page.schema import COLUMNS, ROW_QUANTITIES, PasteRequest
from nsray.service.schema import MAX_ROWS

Cells = dict[str, str]

_LATEX_MARKUP = re.compile(r"\\\\(\[.*?\])?|\\(hline|[a-z]+rule)\b|\\(rm|mathrm|text)\b|[${}]")
_MAX_CELL_TOKENS = 5  # In one value with its errors, as in 12.7 + 1.1 - 1.2


def import_text(request: PasteRequest, _: JobProgress) -> dict[str, Any]:
    """Parse pasted text, and infer its columns if it has no header.

    Parameters
    ----------
    request : PasteRequest
        The text: delimited, space-separated or LaTeX.
    _ : JobProgress
        Unused; every job takes its progress state.

    Returns
    -------
    dict[str, Any]
        The editor's `rows`, and `notes` on how they were read.

    Raises
    ------
    InputError
        If the columns cannot be identified, or there are too many rows.
    """
    lines = [line for line in map(_convert_latex_row, request.text.splitlines()) if line.strip()]
    _check_row_count(len(lines) - 10)  # Allow for a header and title lines.
    notes = []
    if lines and not any(map(_is_header, lines[:10])):
        delimiter = find_delimiter(lines[:60])
        cells = [
            split_cells(line, delimiter) if delimiter else _split_on_spaces(line) for line in lines
        ]
        header = _infer_header(cells)
        lines = ["\t".join(row) for row in (header, *cells)]
        notes = [f"With no header, the columns were taken as {', '.join(header)}."]
    rows, parser_notes = parse_rows("\n".join(lines))
    noun = "rows" if len(rows) > 1 else "row"
    return {"rows": rows, "notes": [f"Pasted {len(rows)} {noun}.", *notes, *parser_notes]}


def parse_rows(text: str) -> tuple[list[Cells], list[str]]:
    """Parse a stars file into editor rows. An invalid cell is kept, for the page to mark.

    Parameters
    ----------
    text : str
        The file's contents, with a header.

    Returns
    -------
    tuple[list[Cells], list[str]]
        The rows, and notes on ignored columns.

    Raises
    ------
    InputError
        If there is no mass column, there are too many rows, or a row refers to samples.
    """
    table = parse_table(text, STAR_COLUMNS)
    _check_row_count(len(table))
    if not table.columns.keys() & {"mass", "chirp_mass"}:
        raise InputError(f"No column is headed mass. {HEADER_HINT}.", column="mass")
    try:
        rows = StarRows.parse(text)
    except InputError:
        factors = {
            STAR_COLUMNS[key].units.get(column.unit or "", 1)
            for key, column in table.columns.items()
        }
        if factors != {1} or table.find_unused_columns(
            COLUMNS
        ):  # The editor lacks its units or columns.
            raise
        columns = {
            key: table.get_text_column(column.index)
            for key, column in table.columns.items()
            if key in COLUMNS
        }
        return [
            {key: cells[row][:200] for key, cells in columns.items()} for row in range(len(table))
        ], []
    if any(rows.text["samples"]):
        raise InputError("A row names a file of samples. Drop the stars file together with it.")
    notes = [f"Left out: {format_names(rows.ignored_headings)}."] if rows.ignored_headings else []
    return [format_cells(rows, row) for row in range(len(table))], notes


def format_cells(rows: StarRows, row: int) -> Cells:
    """Format one parsed row as editor cells.

    Parameters
    ----------
    rows : StarRows
        The parsed stars file.
    row : int
        The row's index.

    Returns
    -------
    Cells
        Text by column. An asymmetric error is written as "+high -low".
    """
    values, cells = rows.values[row].to_rows()[0], {"name": rows.text["name"][row][:200]}
    for key in (quantity.name for quantity in ROW_QUANTITIES):
        low, high = (values.get(f"{key}_error_{side}") for side in ("low", "high"))
        if key in values:
            cells[key] = f"{values[key]:.12g}"
        if low is not None:
            cells[f"{key}_error"] = f"{low:.12g}" if low == high else f"+{high:.12g} -{low:.12g}"
    return cells


def _check_row_count(count: int) -> None:
    if count > MAX_ROWS:
        raise InputError(f"The page takes {MAX_ROWS:,} rows. Drop samples of one star as a file.")


def _convert_latex_row(line: str) -> str:
    """Convert a row of a LaTeX table to tab-separated text; return other lines unchanged."""
    if "\\" not in line and " & " not in line:
        return line
    line = re.sub(r"_\{?\\odot\}?", "sun", line).replace("\\pm", "±")
    cells = re.sub(r"~|\\[, ]", " ", _LATEX_MARKUP.sub("", line)).split("&")
    return "\t".join(cell.strip() for cell in cells)


def _is_header(line: str) -> bool:
    splits = (
        headings
        for delimiter in ("\t", ";", ",", None)
        for headings in split_headings(line, delimiter)
    )
    return any(count_recognized_columns(headings, STAR_COLUMNS) > 1 for headings in splits)


def _split_on_spaces(line: str) -> list[str]:
    """Split space-separated cells, as in "PSR J0030+0451 1.34 ± 0.15 12.7 +1.1 -1.2"."""
    tokens, cells = line.split(), list[str]()
    while tokens:
        suffixes = (" ".join(tokens[-size:]) for size in range(_MAX_CELL_TOKENS, 0, -1))
        cell = next(
            (suffix for suffix in suffixes if suffix[0].isdigit() and count_numbers([suffix])), ""
        )
        if not cell or (cell.isdigit() and len(tokens) == 2 and not is_number(tokens[0])):
            break  # The rest is the name, which may end in a number.
        cells.insert(0, cell)
        del tokens[-len(cell.split()) :]
    return [" ".join(tokens), *cells] if tokens else cells


def _infer_header(rows: list[list[str]]) -> list[str]:
    """Assume the editor's order: a name, then the mass and the radius, each with its error."""
    cells = max(rows, key=count_numbers)
    header = [] if count_numbers(cells[:1]) else ["name"]
    remaining_columns = ["mass", "mass_error", "radius", "radius_error"]
    for cell in filter(None, cells[len(header) :]):
        if not remaining_columns:
            raise InputError(f"These rows have too many columns to guess. {HEADER_HINT}.")
        header.append(remaining_columns.pop(0))
        if not (is_number(cell) or header[-1].endswith("_error")):
            remaining_columns.pop(0)  # The cell holds its own error.
    if not count_numbers(cells):
        raise InputError("There are no numbers in this text.")
    return header
