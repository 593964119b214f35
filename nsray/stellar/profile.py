"""Radial profiles of single stars."""

from dataclasses import dataclass

import numpy as np

from nsray.compilation.decorators import FloatArray
from nsray.eos.equation_of_state import EquationOfState
from nsray.errors import InputError
from nsray.stellar.curves import Curve
from nsray.stellar.kernels.interior import integrate_profile
from nsray.stellar.solver import solve


@dataclass(frozen=True, eq=False)
class Profile:
    """A star from its centre to its surface. A density discontinuity has two points at one radius.

    Attributes
    ----------
    radius, mass : ndarray
        Radial coordinate in km, and enclosed mass in M☉.
    pressure, energy_density : ndarray
        In MeV/fm³.
    sound_speed_squared, trace_anomaly : ndarray
        c_s² in units of c², and 1/3 − p/ε.
    density, chemical_potential : ndarray
        Baryon density in fm⁻³, and baryon chemical potential in MeV.
    """

    radius: FloatArray
    mass: FloatArray
    pressure: FloatArray
    energy_density: FloatArray
    sound_speed_squared: FloatArray
    trace_anomaly: FloatArray
    density: FloatArray
    chemical_potential: FloatArray


def radial_profile(eos: EquationOfState | Curve, mass: float, twin: int = 0) -> Profile:
    """Compute the radial profile of a stable star.

    Parameters
    ----------
    eos : EquationOfState or Curve
        The equation of state, or its curve to avoid solving it again.
    mass : float
        Gravitational mass in M☉.
    twin : int, default 0
        Index among the stars of that mass, by increasing central density.

    Returns
    -------
    Profile
        The quantities from the centre to the surface.

    Raises
    ------
    InputError
        If there is no such star.
    """
    curve = eos if isinstance(eos, Curve) else solve(eos)
    stars = curve.stars_at(mass)
    if not 0 <= twin < len(stars):
        spans = ", ".join(f"{b.min_mass:.3f} to {b.max_mass:.3f}" for b in curve.branches)
        raise InputError(
            f"{curve.eos.name} has {len(stars) or 'no'} stable star(s) of {mass} M☉"
            + (
                f", so twin={twin} is out of range."
                if stars
                else f"; its branches span {spans} M☉."
            )
        )
    r, m, p, e, h = integrate_profile(curve.eos.knots, stars[twin].central_enthalpy).T
    # On the low-density side of a discontinuity, evaluate the sound speed just below it.
    is_low_density_side = np.diff(r, prepend=-1.0) == 0
    cs2 = curve.eos.sound_speed_squared_at(np.where(is_low_density_side, e * (1 - 1e-12), e))
    mu = curve.eos.surface_potential * np.exp(h)
    return Profile(r, m, p, e, cs2, 1 / 3 - p / np.maximum(e, 1e-300), (e + p) / mu, mu)
