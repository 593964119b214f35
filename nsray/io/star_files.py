"""The reader of stars files, behind both `read_stars` and `read_observations`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nsray.errors import FileFormatError, InputError
from nsray.io.containers.container_tables import is_container
from nsray.io.observation_files import (
    OBSERVATIONS_FILE_NAME,
    Record,
    convert_records_to_stars,
    is_observations_file,
    read_records,
)
from nsray.io.star_columns import MEASURED_COLUMNS, STAR_COLUMNS, can_affect_result
from nsray.io.text.cells import count_numbers, parse_measurement
from nsray.io.text.headers import normalize_name
from nsray.io.text.parsed_table import Table
from nsray.io.text.table_reader import parse_table, prefix_errors, read_text
from nsray.observations.measured.measured_fields import UNITS, VALID_RANGES
from nsray.observations.measured.row_errors import MissingValueError, RowError
from nsray.observations.measured.source_names import format_names, require_distinct
from nsray.observations.measured.stars import (
    STAR_FIELDS,
    Stars,
    require_complete_rows,
    split_unsupported,
)
from nsray.observations.measured.table import ObservationTable

MAX_BYTES = 20_000_000
EXAMPLES_DIRECTORY = Path(__file__).with_name("examples")
HEADER_HINT = (
    "A stars file starts with a header such as: name, mass, mass_error, radius, radius_error"
)
_SUMMARY_ROW_NAMES = ("total", "totals", "grandtotal", "sum", "mean", "average", "median")


@dataclass(frozen=True)
class StarRows:
    """The content of a stars file in nsray's units, with NaN or "" for empty cells.

    Attributes
    ----------
    table : Table
        The parsed table.
    text : dict[str, list[str]]
        The columns name, samples and columns, in that order.
    values : ObservationTable
        The numbers. Each error is in the columns ``_error_low`` and ``_error_high``.
    ignored_headings : list[str]
        The headings of the other non-empty columns.
    """

    table: Table
    text: dict[str, list[str]]
    values: ObservationTable
    ignored_headings: list[str]

    @classmethod
    def parse(cls, text: str) -> StarRows:
        """Parse and validate the text of a stars file.

        Parameters
        ----------
        text : str
            The table, of at most `MAX_BYTES` characters.

        Returns
        -------
        StarRows
            The rows.

        Raises
        ------
        InputError
            If a cell is invalid, a source is repeated, or an unknown column could affect the
            result.
        """
        table = parse_table(text, STAR_COLUMNS, max_bytes=MAX_BYTES)
        text_columns = {
            key: table.get_text_column(table.columns[key].index)
            if key in table.columns
            else [""] * len(table)
            for key in ("name", "samples", "columns")
        }
        for row, name in enumerate(text_columns["name"]):
            if name and normalize_name(name) in _SUMMARY_ROW_NAMES:
                raise table.build_row_error(
                    row, f"{name!r} is a summary row, not a star; remove it", "name"
                )
        with _locate_row_errors(table, range(len(table))):
            require_distinct(text_columns["name"])
        present = {key.partition("_error")[0] for key in table.columns}
        columns: dict[str, np.ndarray] = {}
        for field in MEASURED_COLUMNS:
            if field in present:
                columns |= _parse_measurements(table, field)
        for field in sorted(present & {"correlation", "redshift"}):
            columns[field] = _validate_range(
                table, field, _parse_column(table, field, numbers_only=True)[:, 0]
            )
        names = text_columns["name"] if "name" in table.columns else None
        values = ObservationTable(columns, (len(table),), names)
        return cls(table, text_columns, values, _list_ignored_headings(table, values))


@contextmanager
def open_stars(path: str | os.PathLike[str]) -> Iterator[StarRows | list[Record]]:
    """Read a file of either format, and attribute any `InputError` in the block to it.

    Parameters
    ----------
    path : str or path-like
        As for `read_stars`.

    Yields
    ------
    StarRows or list[Record]
        The rows of a stars file, or the records of an observations file.

    Raises
    ------
    InputError
        If the file is unreadable or invalid.
    """
    location = locate_stars(path)
    with prefix_errors(path, path=location):
        if is_observations_file(location):
            yield read_records(location)
        else:
            yield StarRows.parse(read_text(location, MAX_BYTES))


def read_stars(path: str | os.PathLike[str], *, partial: bool = False) -> Stars:
    """Read one set of stars and mergers.

    Parameters
    ----------
    path : str or path-like
        A stars file, an observations file, a result directory, or the name of shipped data such as
        "table1".
    partial : bool, default False
        Whether to omit measurements other than radii, Λ and mergers instead of raising an error.

    Returns
    -------
    Stars
        The set. Its `reading` names the columns used and anything omitted.

    Raises
    ------
    InputError
        If the file is unreadable or invalid. It has the `path`, `line` and `column` where known.
    """
    with open_stars(path) as content:
        if isinstance(content, StarRows):
            return _convert_rows_to_stars(content, partial=partial)
        return convert_records_to_stars(content, partial=partial)


def locate_stars(path: str | os.PathLike[str]) -> Path:
    """Resolve the name of a stars file.

    Parameters
    ----------
    path : str or path-like
        A file, the name of shipped data, or a result directory, tried in that order.

    Returns
    -------
    Path
        The file, or `path` itself if none matches.
    """
    if os.path.isfile(path):
        return Path(path)
    shipped = {example.stem: example for example in EXAMPLES_DIRECTORY.iterdir()}
    stored = Path(path, OBSERVATIONS_FILE_NAME)
    return shipped.get(str(path), stored if os.path.isfile(stored) else Path(path))


def has_samples(path: str | os.PathLike[str]) -> bool:
    """Test whether a file is a container of samples, or a stars file that refers to samples.

    Parameters
    ----------
    path : str or path-like
        As for `read_stars`.

    Returns
    -------
    bool
        False for an observations file.

    Raises
    ------
    InputError
        If a stars file is unreadable or invalid.
    """
    if is_observations_file(locate_stars(path)):
        return False
    if is_container(path):
        return True
    with open_stars(path) as content:
        return isinstance(content, StarRows) and any(content.text["samples"])


def parse_stars(text: str, *, partial: bool = False) -> Stars:
    """Parse the text of a stars file. No file is opened.

    Parameters
    ----------
    text : str
        The table.
    partial : bool, default False
        Whether to omit measurements other than radii, Λ and mergers instead of raising an error.

    Returns
    -------
    Stars
        The set. Its `reading` names the columns used and anything omitted.

    Raises
    ------
    InputError
        If the table is invalid. It has the `line` and `column` where known.
    """
    return _convert_rows_to_stars(StarRows.parse(text), partial=partial)


def _convert_rows_to_stars(star_rows: StarRows, *, partial: bool) -> Stars:
    table, names = star_rows.table, star_rows.text["name"]
    values, unsupported = split_unsupported(star_rows.values)
    is_tidal = np.any(
        [values.has_quantity(key) for key in ("tidal_deformability", "chirp_mass", "lambda_tilde")],
        axis=0,
    )
    missing = [field for field in ("mass", "radius") if field not in table.columns]
    if missing and not is_tidal.any():
        raise FileFormatError(
            f"no column is headed {' or '.join(missing)}. {HEADER_HINT}",
            line=table.layout.header_line,
            column=missing[0],
        )
    if any(star_rows.text["samples"]):
        unsupported["samples"] = np.array(star_rows.text["samples"], dtype=bool)
    omitted = [
        f"{field} beside a radius" if field in STAR_FIELDS else field for field in unsupported
    ]
    if unsupported and not partial:
        field, rows = next(iter(unsupported.items()))
        raise table.build_row_error(
            rows.argmax(),
            f"only a radius, a Λ or a merger can be used here, and this row has {omitted[0]}. "
            "Remove it, or use infer with nsray.read_observations",
            field,
        )
    is_pulsar = partial & values.has_cell("mass") & values.has_cell("mass_error_low")
    is_other = np.any([is_pulsar, *unsupported.values()], axis=0)
    selected = values.has_quantity("radius") | is_tidal | ~is_other
    if not selected.any():
        raise InputError("no row has a radius, a Λ or a merger")
    with _locate_row_errors(table, np.flatnonzero(selected).tolist()):
        require_complete_rows(values := values if selected.all() else values[selected])
        stars = Stars.from_table(values)

    used_headings = [column.heading for key, column in table.columns.items() if key in STAR_FIELDS]
    omitted += star_rows.ignored_headings
    omitted_rows = [
        names[row] or f"line {table.line_numbers[row]}" for row in np.flatnonzero(~selected)
    ]
    if omitted_rows:
        omitted.append(format_names(omitted_rows))
    stars.reading = (
        f"{stars.count_description} of equal weight, from the columns {', '.join(used_headings)}"
    )
    stars.reading += f"; left out: {', '.join(omitted)}" if omitted else ""
    return stars


@contextmanager
def _locate_row_errors(table: Table, row_indices: Sequence[int]) -> Iterator[None]:
    """Set the `line` of a `RowError` whose index refers to the rows `row_indices` of `table`."""
    try:
        yield
    except MissingValueError as error:
        row, key = row_indices[error.row_index], error.column
        if key in table.columns:
            raise table.build_cell_error(row, table.columns[key].index) from error
        raise table.build_row_error(
            row, f"no column is headed {key}. {HEADER_HINT}", key
        ) from error
    except RowError as error:
        error.line = table.get_line(row_indices[error.row_index])
        raise


def _parse_column(table: Table, key: str, *, numbers_only: bool = False) -> np.ndarray:
    """Return each cell's number and inline lower and upper errors, shape (row_count, 3)."""
    cells = np.full((len(table), 3), np.nan)
    if key not in table.columns:
        return cells
    column = table.columns[key]
    cells[:, 0] = table.values[:, column.index]
    for row in np.flatnonzero(~np.isfinite(cells[:, 0])):
        if cell := table.get_cell(row, column.index):
            parts = None if numbers_only else parse_measurement(cell)
            if parts is None or np.isnan(parts[0]) != key.endswith("_error"):
                raise table.build_cell_error(row, column.index)
            cells[row] = parts
    # An error that states no unit has that of its measurement.
    unit = column.unit or table.columns.get(key.partition("_error")[0], column).unit
    return cells * STAR_COLUMNS[key].units.get(unit or "", 1.0)


def _parse_measurements(table: Table, field: str) -> dict[str, np.ndarray]:
    """Return a field's value and lower and upper errors, from whichever columns give them."""
    inline, error = _parse_column(table, field), _parse_column(table, f"{field}_error")
    sides = [
        _parse_column(table, f"{field}_error_{side}", numbers_only=True)[:, 0]
        for side in ("low", "high")
    ]
    candidates = np.array([inline[:, 1:], error[:, 1:], np.column_stack([abs(sides[0]), sides[1]])])
    errors = np.fmax.reduce(candidates)
    # A symmetric error may summarize the two sides, but must not contradict them.
    is_inconsistent = (error[:, :1] < 0.95 * errors).all(axis=1) | (
        error[:, :1] > 1.05 * errors
    ).all(axis=1)
    is_conflicting = (np.fmin.reduce(candidates) < errors).any(axis=1) | is_inconsistent
    table.reject_rows(
        is_conflicting, f"the error of the {field} is given twice; keep one", f"{field}_error"
    )
    errors = np.where(np.isnan(errors), error[:, :1], errors)  # It supplies a missing side.
    if (is_one_sided := np.isnan(errors).sum(axis=1) == 1).any():
        row = is_one_sided.argmax()
        side = "low" if np.isnan(errors[row, 0]) else "high"
        raise table.build_row_error(
            row,
            f"the {field} has one side of its error; add {field}_error_{side}",
            f"{field}_error_{side}",
        )
    low, high = (_validate_range(table, f"{field}_error", side) for side in errors.T)
    value = _validate_range(table, field, inline[:, 0])
    return {field: value, f"{field}_error_low": low, f"{field}_error_high": high}


def _validate_range(table: Table, field: str, values: np.ndarray) -> np.ndarray:
    (low, high), unit = VALID_RANGES[field], UNITS.get(field.removesuffix("_error"), "")
    if (is_outside := (values < low) | (values > high)).any():
        row = is_outside.argmax()
        raise table.build_row_error(
            row,
            f"a {field} of {values[row]:g}{unit} cannot be right; "
            f"it must be {low:g} to {high:g}{unit}",
            field,
        )
    return values


def _list_ignored_headings(table: Table, values: ObservationTable) -> list[str]:
    """Return the headings of unknown columns, rejecting any that could affect the result."""
    is_mass_only = values.has_cell("mass") & ~values.has_cell(*MEASURED_COLUMNS.keys() - {"mass"})
    unused = table.find_unused_columns()
    for index in unused:
        numeric = np.isfinite(table.values[:, index])
        if not numeric.any():
            numeric = np.array([count_numbers([cell]) > 0 for cell in table.get_text_column(index)])
        heading = table.get_heading(index)
        if numeric.any() and can_affect_result(
            heading, has_mass_only_row=(numeric & is_mass_only).any()
        ):
            raise FileFormatError(
                f"the column {heading!r} might change the answer, but nsray does not know it. The "
                f"measured columns are {', '.join(MEASURED_COLUMNS)}, each with its _error, or "
                "_error_low "
                'and _error_high. To leave it out, start its heading with "note"',
                line=table.layout.header_line,
            )
    return [table.get_heading(index) for index in unused]
