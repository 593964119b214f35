"""Equations of state from users' tables.

This module depends on the TOV solver, because a defect in a table is acceptable only if no stable
star reaches it.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from nsray.compilation.decorators import FloatArray
from nsray.eos.equation_of_state import Ensemble, EquationOfState
from nsray.eos.matter.surfaces import INNER_CRUST_DENSITY
from nsray.eos.matter.table_cleaning import clean_table
from nsray.eos.table_conversion import build_eos
from nsray.errors import InputError
from nsray.stellar.solver import solve

MAX_ROWS = 1_000_000
_MIN_CENTRAL_DENSITY = 400.0  # MeV/fm³: a lower bound on the central ε at the maximum mass


def tabulated_eos(
    energy_density: ArrayLike,
    pressure: ArrayLike,
    number_density: ArrayLike | None = None,
    name: str = "table",
    crust: bool | None = None,
) -> EquationOfState:
    """Build an equation of state from a table.

    Rows are joined by power laws, and two rows of equal pressure are a first-order phase
    transition. Rows that no star depends on, such as a pressure floor or a small dip in the crust,
    are removed.

    Parameters
    ----------
    energy_density, pressure : array_like, shape (row_count,)
        ε and p in MeV/fm³, with 2 to 1,000,000 rows.
    number_density : array_like, shape (row_count,), optional
        Baryon density in fm⁻³. It refines the crust join and the baryon mass.
    name : str, default "table"
        Label for messages and reports.
    crust : bool, optional
        Whether to join a BPS crust. By default, a table that starts inside the star gets one.

    Returns
    -------
    EquationOfState
        Its `notes` list the changes made to the table.

    Raises
    ------
    InputError
        If the columns are malformed or in other units, or have a defect that would affect a stable
        star.
    """
    table = _stack_columns(name, energy_density, pressure, number_density)
    cleaned = clean_table(name, table)
    # A row at ε = 0 implies that the table reaches the surface, unless it only pads a crust.
    if crust is None and (table[0] == 0).any() and cleaned.values[0, 0] > INNER_CRUST_DENSITY:
        crust = False
    if cleaned.defect:
        density, message = cleaned.defect
        if (
            density < _MIN_CENTRAL_DENSITY
            or not _compute_max_central_density(build_eos(cleaned, crust)) < 0.8 * density
        ):
            raise InputError(message)
        cleaned.notes.append(
            f"The table was ended at {density:.4g} MeV/fm³, beyond every stable star, for "
            + message.removeprefix(f"{name}: ").partition(". ")[0].rstrip(".")
            + "."
        )
        cleaned.drop_rows(cleaned.values[0] > density)
    return build_eos(cleaned, crust)


def _compute_max_central_density(eos: EquationOfState) -> float:
    """Return the central ε of the densest stable star, or NaN if there is no maximum mass."""
    curves = solve(Ensemble.of([eos]))
    return math.nan if curves.failure[0] else float(curves.densest_centres.energy_density[0])


def _stack_columns(name: str, *columns: ArrayLike | None) -> FloatArray:
    try:
        arrays = [np.asarray(column, dtype=float) for column in columns if column is not None]
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: the columns must hold numbers ({error}).") from error
    shapes = [array.shape for array in arrays]
    if len(set(shapes)) > 1 or len(shapes[0]) != 1 or len(shapes) < 2:
        raise InputError(f"{name}: the columns must be equally long and flat, not {shapes}.")
    if not 2 <= len(arrays[0]) <= MAX_ROWS:
        raise InputError(f"{name}: a table needs 2 to {MAX_ROWS:,} rows, not {len(arrays[0]):,}.")
    return np.array(arrays)
