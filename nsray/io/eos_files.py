"""Read an equation of state (EOS) from a table, from CompOSE files, or by its built-in name."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from nsray.eos.equation_of_state import EquationOfState
from nsray.errors import InputError
from nsray.io.containers.container_tables import is_container, read_tables, split_table_label
from nsray.io.curve_files import CURVE_COLUMNS, detect_curve_columns, extract_branches
from nsray.io.eos.column_conversion import convert_eos_columns
from nsray.io.eos.compose import is_compose, read_compose
from nsray.io.eos.formats import EOS_COLUMNS, MAX_BYTES
from nsray.io.text.headers import ColumnSchema, parse_heading
from nsray.io.text.parsed_table import Table
from nsray.io.text.table_reader import parse_table, prefix_errors, read_text
from nsray.stellar.branches import Branches
from nsray.stellar.tabulated_eos import MAX_ROWS, tabulated_eos

_ROW_NUMBERS = re.compile(r"\brow (\d+(?:, \d+)*)")


def read_eos(
    source: str | os.PathLike[str],
    columns: str | None = None,
    units: str | None = None,
    crust: bool | None = None,
) -> EquationOfState:
    """Read an equation of state.

    `columns` and `units` are needed only if neither the header nor the values determine them.

    Parameters
    ----------
    source : str or path-like
        A text table, a container, a CompOSE directory or zip archive, or a built-in name such as
        "FSU2R".
    columns : str, optional
        The table's columns, such as "n e p" or "- p[Pa] e[kg/m^3]". A dash skips a column.
    units : str, optional
        The units of ε and p, such as "cgs".
    crust : bool, optional
        Whether to attach a crust. By default this is decided from the table.

    Returns
    -------
    EquationOfState
        The EOS. Its `notes` state how the table was read.

    Raises
    ------
    InputError
        If the source is unreadable, ambiguous or unphysical, or is a mass-radius curve.
    """
    result = read_eos_or_curves(source, columns, units, crust)
    if isinstance(result, Branches):
        raise InputError(
            f"{source}: this is a curve of stars' masses and radii, not a table of ε and p. "
            "nsray compare takes it, and so does a directory given to --prior",
            path=source,
        )
    return result


def read_eos_or_curves(
    source: str | os.PathLike[str],
    columns: str | None = None,
    units: str | None = None,
    crust: bool | None = None,
) -> EquationOfState | Branches:
    """Read an equation of state, or a file of mass-radius curves.

    Parameters
    ----------
    source : str or path-like
        As for `read_eos`, or a table of M, R and optionally Λ.
    columns : str, optional
        As for `read_eos`. A description that names a mass selects a curve.
    units : str, optional
        The units of ε and p, such as "cgs".
    crust : bool, optional
        Whether to attach a crust. By default this is decided from the table.

    Returns
    -------
    EquationOfState or Branches
        The EOS, or the stable branches of the curves.

    Raises
    ------
    InputError
        If the source is unreadable, ambiguous or unphysical.
    """
    path = Path(source)
    with prefix_errors(source, path=split_table_label(path)[0]):
        if is_container(path) and not os.path.isdir(path):
            return _load_eos_or_curves(
                partial(_read_single_block, path), path.name, columns, units, crust
            )
        if os.path.exists(path) and not is_compose(path):
            load = partial(parse_table, read_text(path, MAX_BYTES))
            return _load_eos_or_curves(load, path.name, columns, units, crust)
        if is_compose(path):
            name = (path if os.path.isdir(path) or path.suffix == ".zip" else path.parent).resolve()
            eos = _build_tabulated_eos(*read_compose(path), name.name, crust)
        else:
            eos = _build_named_eos(str(source), crust)
        if columns or units:
            raise InputError("its units are fixed; --columns and --units are for plain tables")
        return eos


def _read_single_block(path: Path, schema: ColumnSchema, columns: str | None) -> Table:
    table = next(read_tables(path, schema, columns))
    if len(table) > MAX_ROWS:
        raise InputError(f"has more than the limit of {MAX_ROWS:,} rows")
    return table


def _load_eos_or_curves(
    load: Callable[[ColumnSchema, str | None], Table],
    name: str,
    columns: str | None,
    units: str | None,
    crust: bool | None,
) -> EquationOfState | Branches:
    """Load a table as an EOS if it names a pressure; otherwise try it as a curve first."""
    headings = (columns or "").replace(",", " ").split()
    if any(parse_heading(heading, {"mass": CURVE_COLUMNS["mass"]}) for heading in headings):
        return extract_branches(load(CURVE_COLUMNS, columns))
    table = load(EOS_COLUMNS, columns)
    pressure_keys = {"pressure", "log10_pressure"} & table.columns.keys()
    if not (columns or (pressure_keys and len(table.columns) > 1)):
        is_headerless = table.rows and table.line_numbers[0] == 1
        curve_table = detect_curve_columns(table if is_headerless else load(CURVE_COLUMNS, None))
        if {"mass", "radius"} <= curve_table.columns.keys():
            return extract_branches(curve_table)
    return _build_tabulated_eos(table, *convert_eos_columns(table, units), name, crust)


def _build_named_eos(name: str, crust: bool | None) -> EquationOfState:
    from nsray.eos.mean_field import NAMED_SETS, mean_field_eos

    for model_name in NAMED_SETS:
        if model_name.casefold() == name.casefold():
            if crust is False:
                raise InputError("a built-in model always has its crust")
            return mean_field_eos(model_name)
    raise InputError(f"no such file or directory, nor a built-in name ({', '.join(NAMED_SETS)})")


def _build_tabulated_eos(
    table: Table, values: np.ndarray, note: str, name: str, crust: bool | None
) -> EquationOfState:
    """Build the EOS, translating the row numbers in its notes and errors to file lines."""

    def format_lines(match: re.Match[str]) -> str:
        numbers = (table.line_numbers[int(i) - 1] for i in match[1].split(","))
        return f"{table.row_term} {', '.join(map(str, numbers))}"

    def translate_rows(message: str) -> str:
        return _ROW_NUMBERS.sub(format_lines, message.removeprefix(f"{name}: "))

    try:
        number_density = values[2] if len(values) > 2 else None
        eos = tabulated_eos(values[0], values[1], number_density, name, crust)
    except InputError as error:
        if rows := _ROW_NUMBERS.findall(str(error).removeprefix(f"{name}: ")):
            # An error in the order of two rows names the offending one last.
            error.line = table.get_line(int(rows[-1].split(",")[-1]) - 1)
        error.args = (translate_rows(str(error)),)
        raise
    return replace(eos, notes=(note, *map(translate_rows, eos.notes)))
