"""Convert a table's columns to ε, p and n, including logarithms and specific energies."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from nsray.errors import InputError
from nsray.io.eos.column_detection import detect_eos_columns
from nsray.io.eos.formats import EOS_COLUMNS, EOS_KEYS, SPECIFIC_ENERGY_UNITS
from nsray.io.text.parsed_table import Table
from nsray.units import ATOMIC_MASS_UNIT

_FIRST_LAW_TOLERANCE = 0.05  # As a fraction of the range of the specific energy


def convert_eos_columns(table: Table, units: str | None) -> tuple[np.ndarray, str]:
    """Extract ε, p and, if available, n in nsray's units.

    A rest-mass density ρ and a specific internal energy u give ε = ρ (1 + u). They are recognized
    by the first law, du = (p/ρ) d ln ρ.

    Parameters
    ----------
    table : Table
        A table parsed with `EOS_COLUMNS`.
    units : str or None
        A key of `UNIT_SYSTEMS`, or None to detect the units.

    Returns
    -------
    values : ndarray, shape (2 or 3, row_count)
        ε and p in MeV/fm³, and n in fm⁻³.
    note : str
        How the columns were interpreted.

    Raises
    ------
    InputError
        If the columns or the units are ambiguous or physically implausible.
    """
    table, log_headings = _exponentiate_log_columns(table)
    try:
        values, note = _convert_columns(table, units)
    except InputError:
        # Merger codes write rho, press and eps, where eps is the specific energy.
        if "energy_density" in table.columns and table.columns.keys() & {"rho", "number_density"}:
            with suppress(InputError):
                return _convert_columns(
                    _rename_column(table, "energy_density", "specific_energy"), units
                )
        raise
    return values, note + (
        f" Logarithms were undone in {' and '.join(log_headings)}." if log_headings else ""
    )


def _rename_column(table: Table, old: str, new: str) -> Table:
    return replace(
        table, columns={new if key == old else key: column for key, column in table.columns.items()}
    )


def _exponentiate_log_columns(table: Table) -> tuple[Table, list[str]]:
    values, columns, log_headings = table.values.copy(), dict(table.columns), []
    for key in (*EOS_KEYS, "rho"):
        if (column := columns.pop(f"log10_{key}", None)) and key not in columns:
            with np.errstate(over="ignore"):
                values[:, column.index] = 10 ** table.get_finite_column(column.index)
            columns[key] = column
            log_headings.append(column.heading)
    return replace(table, values=values, columns=columns), log_headings


def _convert_columns(table: Table, units: str | None) -> tuple[np.ndarray, str]:
    specific_energy = table.columns.get("specific_energy")
    columns = {
        key: column for key, column in table.columns.items() if column is not specific_energy
    }
    table = replace(table, columns=columns)
    baryon_column = columns.get("number_density")
    is_rest_mass = baryon_column and (
        baryon_column.unit == "g/cm^3" or "mass" in baryon_column.heading.lower()
    )
    if specific_energy and is_rest_mass and not {"rho", "energy_density"} & columns.keys():
        table = _rename_column(table, "number_density", "rho")
    has_energy_density = "energy_density" in table.columns
    assignment = detect_eos_columns(table, units)
    table = replace(table, columns=assignment.columns)
    values = np.array(
        [table.convert_column(key, EOS_COLUMNS) for key in EOS_KEYS if key in assignment.columns]
    )
    note = f"Read {assignment}; {assignment.basis}."
    if has_energy_density or len(values) == 3:
        return values, note

    density, pressure = values
    for index in [specific_energy.index] if specific_energy else table.find_unused_columns():
        if (u := _match_specific_energy(density, pressure, table.values[:, index])) is not None:
            values = np.array([density * (1 + u), pressure, density / ATOMIC_MASS_UNIT])
            return values, (
                f"{note} By the first law that density is of rest mass alone, and column "
                f"{index + 1} is the specific internal energy u, so ε = ρ (1 + u)."
            )
    if specific_energy and not _is_energy_density(
        density, pressure, table.get_finite_column(specific_energy.index)
    ):
        raise InputError(
            f"the column {specific_energy.heading!r} does not obey the first law, "
            "du = (p/ρ) d ln ρ; correct it, or skip it with --columns",
            column="specific_energy",
        )
    return values, note


def _match_specific_energy(
    density: np.ndarray, pressure: np.ndarray, column: np.ndarray
) -> np.ndarray | None:
    """Return `column` in c² if it is the specific energy of the rest-mass density `density`."""
    for u in _list_specific_energy_candidates(column):
        residual = _compute_first_law_residual(density, pressure, u)
        if residual < _FIRST_LAW_TOLERANCE and residual < _compute_first_law_residual(
            density / (1 + u), pressure, u
        ):
            return u
    return None


def _is_energy_density(density: np.ndarray, pressure: np.ndarray, column: np.ndarray) -> bool:
    return any(
        _compute_first_law_residual(density / (1 + u), pressure, u) < _FIRST_LAW_TOLERANCE
        for u in _list_specific_energy_candidates(column)
    )


def _list_specific_energy_candidates(column: np.ndarray) -> list[np.ndarray]:
    scaled = [column * factor for factor in SPECIFIC_ENERGY_UNITS]
    return [u - (u.min() > 0.9) for u in scaled if u.min() > -0.5]  # Some include the rest mass.


@np.errstate(all="ignore")
def _compute_first_law_residual(
    rest_mass: np.ndarray, pressure: np.ndarray, u: np.ndarray
) -> float:
    """Return the range of u − ∫ (p/ρ) d ln ρ over that of u, at stellar densities."""
    in_range = (rest_mass > 1) & (rest_mass < 3000)
    if in_range.sum() < 3:
        return np.inf
    ratio, steps = (pressure / rest_mass)[in_range], np.diff(np.log(rest_mass[in_range]))
    work = np.append(0, np.cumsum((ratio[1:] + ratio[:-1]) / 2 * steps))
    return float(np.ptp(u[in_range] - work) / np.ptp(u[in_range]))
