"""Detect the columns and units of ε, p and n from the header or by physical plausibility."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from nsray.errors import FileFormatError, InputError
from nsray.io.eos.formats import (
    DEFAULT_NUMBER_UNITS,
    EOS_COLUMNS,
    EOS_KEYS,
    HEADERLESS_FORMATS,
    UNIT_SYSTEMS,
)
from nsray.io.eos.plausibility import is_dense_matter, is_thermodynamically_consistent
from nsray.io.text.headers import Column, normalize_name
from nsray.io.text.parsed_table import Table

_MAX_SEARCH_WIDTH = 6  # In a wider table, some pair of columns would match spuriously.
_MAX_SAMPLE_ROWS = 2000
_STATED_BASIS = "the header or the options say so"
_COLUMNS_HINT = 'name them with --columns, such as "n e p" (- skips a column)'
_LOGARITHM_HINT = '. Logarithms need log10 in the header or in --columns: "log10(e) log10(p)"'


@dataclass(frozen=True)
class ColumnAssignment:
    """One interpretation of an EOS table.

    Attributes
    ----------
    columns : dict[str, Column]
        The columns of ε, p and optionally n, with their units.
    basis : str
        The evidence for it, as shown in the notes of the EOS.
    """

    columns: dict[str, Column]
    basis: str

    def __str__(self) -> str:
        return ", ".join(
            f"{key.replace('_', ' ')} in {column.unit} (column {column.index + 1})"
            for key, column in sorted(self.columns.items(), key=lambda item: item[1].index)
        )


def detect_eos_columns(table: Table, units: str | None) -> ColumnAssignment:
    """Find the only assignment consistent with the header, `units` and dense matter.

    Parameters
    ----------
    table : Table
        A table parsed with `EOS_COLUMNS`.
    units : str or None
        A key of `UNIT_SYSTEMS`, or None to try all of them.

    Returns
    -------
    ColumnAssignment
        The assignment.

    Raises
    ------
    InputError
        If `units` is unknown, a cell is invalid, or not exactly one assignment is plausible.
    """
    systems = [_find_unit_system(units)] if units else list(UNIT_SYSTEMS.values())
    sample = table.values[np.unique(np.linspace(0, len(table) - 1, _MAX_SAMPLE_ROWS, dtype=int))]
    if table.columns:
        return _assign_from_header(table, sample, systems)
    for name, description in HEADERLESS_FORMATS.items():
        if len(description.split()) == table.width:
            columns = table.assign_columns(description, EOS_COLUMNS).columns
            if any(_iter_plausible_assignments([columns], sample, systems)):
                return ColumnAssignment(columns, f"the numbers fit {name} format")
    if table.width == 4 and table.layout.has_row_count:
        raise FileFormatError(
            f"a count of rows above four columns means RNS's format "
            f"({HEADERLESS_FORMATS['RNS']}), but these numbers do not fit it, so the file may be "
            f"corrupt. If they are other columns, {_COLUMNS_HINT}"
        )
    if table.width > _MAX_SEARCH_WIDTH:
        raise FileFormatError(f"no header says what the {table.width} columns are; {_COLUMNS_HINT}")
    for index in np.flatnonzero(np.isfinite(table.values).mean(axis=0) > 0.5).tolist():
        table.get_finite_column(index)  # Report an invalid cell now; it would make the search fail.
    for keys in (
        EOS_KEYS,
        EOS_KEYS[:2],
    ):  # A third column that fits as n excludes spurious matches.
        candidates = [
            {key: Column(index, "") for key, index in zip(keys, order, strict=True)}
            for order in permutations(range(table.width), len(keys))
        ]
        matches = [
            match
            for match in _iter_plausible_assignments(candidates, sample, systems)
            if is_thermodynamically_consistent(match, sample)
        ]
        if matches:
            return _require_unique_assignment(
                matches, "no other order of columns or units fits neutron-star matter"
            )
    raise FileFormatError(
        "no header names the columns, and in no order do they look like an equation of state"
        + (f" in {units}; check --units, or" if units else "; give the --units, and")
        + f" {_COLUMNS_HINT}{_LOGARITHM_HINT}"
    )


def _assign_from_header(
    table: Table, sample: np.ndarray, systems: list[tuple[str, str]]
) -> ColumnAssignment:
    columns = _resolve_rho(table.columns)
    if missing := [key for key in EOS_KEYS[:2] if key not in columns]:
        raise FileFormatError(
            f"no column is headed {' or '.join(missing)}; {_COLUMNS_HINT}{_LOGARITHM_HINT}",
            line=table.layout.header_line,
            column=missing[0],
        )
    for column in columns.values():
        table.get_finite_column(column.index)
    energy, pressure = (columns[key].unit for key in EOS_KEYS[:2])
    if energy and pressure:
        if len(systems) == 1 and not _matches_unit_system(columns, systems[0]):
            raise InputError(
                f"--units contradicts the columns' own, {energy} and {pressure}; "
                'to override a header, use --columns, such as "e[MeV/fm^3] p[MeV/fm^3]"'
            )
        systems = [(energy, pressure)]
    units_stated = len(systems) == 1
    if matches := list(_iter_plausible_assignments([columns], sample, systems, units_stated)):
        return _require_unique_assignment(
            matches, _STATED_BASIS if units_stated else "no other units fit neutron-star matter"
        )
    required_columns = {key: columns[key] for key in EOS_KEYS[:2]}
    if any(_iter_plausible_assignments([required_columns], sample, systems, units_stated)):
        raise InputError(
            f"the column {columns['number_density'].heading!r} is not the baryon density of these "
            "rows (ε/n is far from the nucleon mass); correct it, or skip it with --columns",
            column="number_density",
        )
    units_text = (
        " and ".join(dict.fromkeys(systems[0])) if units_stated else "any units that go together"
    )
    raise InputError(
        f"the columns {columns['energy_density'].heading!r} and {columns['pressure'].heading!r} "
        f"do not look like neutron-star matter in {units_text}; check their order (--columns) and "
        f"their units (--units {', '.join(UNIT_SYSTEMS)}){_LOGARITHM_HINT}"
    )


def _resolve_rho(columns: dict[str, Column]) -> dict[str, Column]:
    """Assign a column headed rho to ε/c² if no other column is ε, and otherwise to n."""
    resolved = dict(columns)
    if rho := resolved.pop("rho", None):
        for key in ("energy_density", "number_density"):
            if key not in resolved and rho.unit in (None, *EOS_COLUMNS[key].units):
                return resolved | {key: rho}
    return resolved


def _find_unit_system(name: str) -> tuple[str, str]:
    for system_name, system in UNIT_SYSTEMS.items():
        if normalize_name(system_name) == normalize_name(name):
            return system
    raise InputError(f"--units must be one of {', '.join(UNIT_SYSTEMS)}, not {name!r}")


def _matches_unit_system(columns: dict[str, Column], system: tuple[str, str]) -> bool:
    factors = EOS_COLUMNS["pressure"].units
    column_units = (columns[key].unit for key in EOS_KEYS[:2])
    return all(
        factors[stated or unit] == factors[unit]
        for stated, unit in zip(column_units, system, strict=True)
    )


def _iter_plausible_assignments(
    candidates: list[dict[str, Column]],
    sample: np.ndarray,
    systems: list[tuple[str, str]],
    units_stated: bool = False,
) -> Iterator[dict[str, Column]]:
    """Yield each choice of columns and units that is plausible for neutron-star matter."""
    for columns in candidates:
        number_column = columns.get("number_density")
        number_units = (
            [number_column.unit] if number_column and number_column.unit else DEFAULT_NUMBER_UNITS
        )
        for system in filter(lambda system: _matches_unit_system(columns, system), systems):
            for unit in number_units if number_column else [""]:
                units = dict(zip(EOS_KEYS, (*system, unit), strict=True))
                trial = {key: replace(column, unit=units[key]) for key, column in columns.items()}
                if is_dense_matter(trial, sample, units_stated):
                    yield trial


def _require_unique_assignment(matches: list[dict[str, Column]], basis: str) -> ColumnAssignment:
    assignments = [ColumnAssignment(columns, basis) for columns in matches]
    if len(assignments) == 1:
        return assignments[0]
    if len({(match["energy_density"].index, match["pressure"].index) for match in matches}) > 1:
        raise FileFormatError(
            f"the columns could be [{assignments[0]}] or [{assignments[-1]}]; {_COLUMNS_HINT}"
        )
    pairs = [(match["energy_density"].unit, match["pressure"].unit) for match in matches]
    names = [name for name, system in UNIT_SYSTEMS.items() if system in pairs]
    if len(names) == 1:
        raise FileFormatError(f"more than one column could be the baryon density; {_COLUMNS_HINT}")
    raise FileFormatError(f"the numbers fit more than one unit; give --units {' or '.join(names)}")
