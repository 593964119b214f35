"""Conversion of a cleaned table to an equation of state."""

import math

import numpy as np

from nsray.compilation.decorators import FloatArray
from nsray.eos.equation_of_state import EquationOfState
from nsray.eos.matter.segments import POWER_LAW, compute_enthalpies
from nsray.eos.matter.surfaces import extend_to_surface
from nsray.eos.matter.table_cleaning import CleanedTable
from nsray.errors import InputError
from nsray.units import ATOMIC_MASS_UNIT


def build_eos(cleaned: CleanedTable, crust: bool | None) -> EquationOfState:
    """Convert the remaining rows of a cleaned table to an equation of state with a surface.

    Parameters
    ----------
    cleaned : CleanedTable
        The table. The caller handles its `defect`.
    crust : bool or None
        Whether to join a crust; None decides from the table.

    Returns
    -------
    EquationOfState
        The knots, with the notes of the cleaning and of the surface.

    Raises
    ------
    InputError
        If the values are implausible in MeV/fm³ and fm⁻³, or cannot be extended to p = 0.
    """
    name, rows, (e, p, *baryons) = cleaned.name, cleaned.rows, cleaned.values
    p = np.maximum.accumulate(p)
    _check_units(name, e, p)
    n = baryons[0] if baryons else np.full(len(rows), np.nan)
    n[n <= 0] = np.nan
    core = np.searchsorted(e, min(200.0, e[-1]))  # A row where rounding in n matters least.
    if e[core] / n[core] < 500 or e[core] / n[core] > 3000:
        raise InputError(
            f"{name}: the baryon density cannot be in fm⁻³: row {rows[core] + 1} has "
            f"n = {n[core]:g} at ε = {e[core]:g} MeV/fm³, where ε/n should be near 1000 MeV."
        )

    knots = np.column_stack([e, p, np.append(np.where(np.diff(p) > 0, POWER_LAW, 0.0), 0.0)])
    knots, surface_notes = extend_to_surface(name, knots, (e[0] + p[0]) / n[0], crust)
    h = compute_enthalpies(knots)[0][core - len(e)]
    ratio = n[core] * ATOMIC_MASS_UNIT * math.exp(h) / (e[core] + p[core])
    notes = (*cleaned.notes, *surface_notes)
    return EquationOfState(knots, name, notes, 1.0 if np.isnan(ratio) else ratio)


def _check_units(name: str, e: FloatArray, p: FloatArray) -> None:
    row = min(int(np.searchsorted(e, 1000.0)), len(e) - 1)
    if not (50 < e[-1] < 1e8 and e[0] < 5000):
        problem = f"ε runs from {e[0]:.3g} to {e[-1]:.3g}, and a neutron star's core has about 1000"
    elif p[0] > e[0]:
        problem = f"p = {p[0]:.3g} exceeds ε = {e[0]:.3g} in the least dense row"
    elif not (1e-3 < p[-1] / e[-1] < 1e3 and p[row] < 10 * e[row]):
        problem = f"p = {p[row]:.3g} at ε = {e[row]:.3g}, where p/ε should be about 0.01 to 1"
    else:
        return
    raise InputError(
        f"{name}: these numbers cannot be in MeV/fm³: {problem}. Check the units and the order of "
        "the columns; 1 MeV/fm³ is 1.783e12 g/cm³, 1.602e33 dyn/cm² or 1.324e-12 m⁻²."
    )
