"""Extend a table to zero pressure: by a self-bound surface, a crust or its first power law."""

import math

import numpy as np

from nsray.compilation.decorators import FloatArray
from nsray.eos.matter.crust import CRUST, IRON_MASS, compute_crust_pressure, write_crust
from nsray.eos.matter.segments import POWER_LAW
from nsray.eos.matter.table_cleaning import MIN_SURFACE_DENSITY
from nsray.errors import InputError

INNER_CRUST_DENSITY, _MAX_JOIN_DENSITY = 20.0, 300.0  # MeV/fm³
# Below this p/ε, the outer layers add less than 20 m to the radius.
_NEGLIGIBLE_PRESSURE_RATIO = 1e-4


def extend_to_surface(
    name: str, knots: FloatArray, chemical_potential: float, crust: bool | None
) -> tuple[FloatArray, list[str]]:
    """Extend the knots of a table down to zero pressure.

    Parameters
    ----------
    name : str
        Label for messages.
    knots : ndarray, shape (knot_count, 3)
        Rows (ε, p, c_s²), with ε and p in MeV/fm³.
    chemical_potential : float
        μ of the first knot in MeV, or NaN if unknown.
    crust : bool or None
        Whether to join a crust; None decides from the table.

    Returns
    -------
    knots : ndarray
        The extended knots. The input array may be modified.
    notes : list of str
        The changes made.

    Raises
    ------
    InputError
        If `crust` is true for a table that reaches p = 0, or matter that is not self-bound starts
        above 300 MeV/fm³.
    """
    (e, p, _), (next_e, next_p, _) = knots[:2]
    gamma = math.log(next_p / p) / math.log(next_e / e) if p else math.inf
    surface = e - p * (next_e - e) / (next_p - p) if next_p > p else 0.0
    # Nuclear matter has Γ of 2 to 4. A pressure that vanishes at a finite density has far more.
    if p == 0 or (surface > MIN_SURFACE_DENSITY and gamma > 8 and not crust):
        if crust:
            raise InputError(f"{name}: a crust cannot be joined to a table that reaches p = 0.")
        if surface < e * (1 - 1e-9):
            knots = np.vstack([(surface, 0.0, 0.0), knots])
        knots[0, 1] = 0.0
        knots[:-1, 2] = np.diff(knots[:, 1]) / np.diff(knots[:, 0])  # No power law reaches p = 0.
        return knots, [f"The matter is self-bound, with its surface at {surface:.4g} MeV/fm³."]

    if e > _MAX_JOIN_DENSITY:
        raise InputError(
            f"{name}: the table starts at ε = {e:.4g}, p = {p:.4g} MeV/fm³, too deep in the core "
            "to join a crust. Add rows down to 300 MeV/fm³, or to p = 0 if it is self-bound."
        )
    if crust is None:
        crust = _lacks_crust(knots)
    if crust and e > 4 * CRUST[0, 0] and p > 4 * CRUST[0, 1]:
        below, accuracy_note = _build_crust(e, p, chemical_potential)
        note = (
            f"A BPS crust was joined below {e:.3g} MeV/fm³, where the table starts.{accuracy_note}"
        )
        return np.vstack([below, knots]), [note]

    if gamma < 1.2:  # Too soft to reach a surface, so end as a free Fermi gas.
        knots = np.vstack([(e / 8, p / 32, POWER_LAW), knots])
    if p > _NEGLIGIBLE_PRESSURE_RATIO * e:
        return knots, [f"Below its first row, {e:.3g} MeV/fm³, the table continues as a power law."]
    return knots, []


def _lacks_crust(knots: FloatArray) -> bool:
    """Whether a table starts inside the star, and is not a polytrope, which needs no crust."""
    e, p, _ = knots[0]
    if p <= _NEGLIGIBLE_PRESSURE_RATIO * e:
        return False
    pressure_ratio = p / compute_crust_pressure(e)
    if e > INNER_CRUST_DENSITY:
        return bool(pressure_ratio > 0.1)
    probes = np.linspace(math.log(min(4 * e, max(e, 3.0))), math.log(min(200, knots[-1, 0])), 8)
    log_p = np.interp(probes, *np.log(knots[:, :2]).T)
    slopes = np.diff(log_p) / np.diff(probes)
    # Accept both conventions, p = K ε^Γ and p = K ρ^Γ.
    forms = slopes, slopes * (1 + np.exp(log_p[1:] - probes[1:]))
    is_polytrope = any(gamma.min() > 1.5 and gamma.max() < 1.08 * gamma.min() for gamma in forms)
    return bool(0.1 < pressure_ratio < 10 and not is_polytrope)


def _build_crust(e: float, p: float, chemical_potential: float) -> tuple[FloatArray, str]:
    """Return the crust knots below the first row (`e`, `p`), and a note on their accuracy."""
    if e <= INNER_CRUST_DENSITY:
        return CRUST[(CRUST[:, :2] < np.array([e, p]) / 1.05).all(axis=1)], ""
    # The crust's thickness follows the log-enthalpy at its base. This fit to LALSuite's tables
    # replaces baryon densities that are missing, or that assume another baryon mass.
    enthalpy, accuracy_note = 0.0132 + 4.7e-5 * e + 1.3 * p / e, ""
    if not abs(np.log(chemical_potential / IRON_MASS) - enthalpy) < 0.005 + 4e-5 * e:
        chemical_potential = IRON_MASS * math.exp(enthalpy)
        accuracy_note = (
            " Without baryon densities that fit the join, radii are good to about 0.2 km."
        )
    knots = np.empty((len(CRUST) + 1, 3))
    return knots[: write_crust(e, p, chemical_potential, knots)], accuracy_note
