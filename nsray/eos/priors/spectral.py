"""The spectral representation of the adiabatic index (Lindblom 2010).

With x = ln(p/p₀),

    ln Γ = γ₀ + γ₁ x + γ₂ x² + γ₃ x³,    dε/dx = (ε + p) / Γ.
"""

import math
from typing import Annotated, Literal

import numpy as np
from numpy.polynomial.polynomial import polyvander
from pydantic import Field, field_validator

from nsray.compilation.decorators import FloatArray, compiled, inlined
from nsray.eos.equation_of_state import Ensemble
from nsray.eos.matter.crust import IRON_MASS, write_crust
from nsray.eos.nuclear.core_knots import MAX_CRUST_KNOTS, write_knot
from nsray.eos.priors.base import Limits, Parameters, Prior, build_range_validator, scale_to_range
from nsray.references import Reference

# ε, p and log-enthalpy at which LALSuite's expansion joins the SLy crust, and its final x.
_ENERGY, _PRESSURE, _ENTHALPY, _SPAN = 72.111, 0.335227, 0.02421, 12.3081
_GAMMA_LIMITS = np.array([(0.2, 2.0), (-1.6, 1.7), (-0.6, 0.6), (-0.02, 0.02)])
_STEP_COUNT = 80
_MIN_ADIABATIC_INDEX = 0.05  # ε diverges below this Γ.
# Almost all of `_GAMMA_LIMITS` is excluded, so ln Γ is drawn at Chebyshev nodes. γ is linear in
# those values.
_FROM_NODES = np.linalg.inv(polyvander(_SPAN * np.array([0, 0.25, 0.75, 1]), 3))
_VALIDATION_BASIS = polyvander(np.linspace(0, _SPAN, 50), 3)

# fmt: off
_LINDBLOM_2010 = Reference(
    "Lindblom2010", "Lindblom, L.", 2010,
    "Spectral representations of neutron-star equations of state",
    "Phys. Rev. D", "82", "103011", "1009.0738", "10.1103/PhysRevD.82.103011",
)
_ABBOTT_2018 = Reference(
    "Abbott2018radii", "Abbott, B. P. and others", 2018,
    "GW170817: Measurements of neutron star radii and equation of state",
    "Phys. Rev. Lett.", "121", "161101", "1805.11581", "10.1103/PhysRevLett.121.161101",
)
# fmt: on


class SpectralPrior(Prior):
    """Uniform spectral coefficients γ, as in the analysis of GW170817 (arXiv:1805.11581).

    Parameters
    ----------
    adiabatic_index : tuple of float, default (0.6, 4.5)
        Allowed range of Γ at all pressures. It must end above 1.5.
    max_sound_speed : float, default 1.1
        The value of c_s/c (not its square) at which the equation of state ends, from 0.6 to 2. A
        curve that has no maximum mass below that point fails.
    """

    references = (_LINDBLOM_2010, _ABBOTT_2018)

    kind: Literal["spectral"] = "spectral"
    adiabatic_index: Annotated[tuple[float, float], build_range_validator(0.3, 8)] = (0.6, 4.5)
    max_sound_speed: Annotated[float, Field(ge=0.6, le=2)] = 1.1

    @field_validator("adiabatic_index")
    @classmethod
    def _check_adiabatic_index(cls, limits: tuple[float, float]) -> tuple[float, float]:
        if limits[1] <= 1.5:
            raise ValueError("the range must end above 1.5, or no star is stable")
        return limits

    @property
    def limits(self) -> Limits:
        """The ranges of γ₀ to γ₃ that `build` accepts, which are wider than the prior's support."""
        return {f"gamma_{k}": (-limit, limit) for k, limit in enumerate((3.0, 5.0, 1.0, 0.1))}

    def from_unit_cube(self, cube: FloatArray) -> Parameters:
        """Map to coefficients through uniform ln Γ at four nodes; see `Prior.from_unit_cube`."""
        low, high = np.log(self.adiabatic_index)
        at_nodes = scale_to_range((low, high), cube.T)
        at_nodes[0] = scale_to_range(
            (max(low, _GAMMA_LIMITS[0, 0]), high), cube[:, 0]
        )  # That is γ₀ itself.
        return dict(zip(self.limits, _FROM_NODES @ at_nodes, strict=True))

    def _stack_gammas(self, parameters: Parameters) -> FloatArray:
        return np.column_stack([parameters[name] for name in self.limits])

    def matter(self, parameters: Parameters) -> Ensemble:
        """Integrate ε(p) from the crust upwards; see `Prior.matter`."""
        return Ensemble(_build_knots(self._stack_gammas(parameters), self.max_sound_speed**2))

    def log_weight(self, ensemble: Ensemble) -> FloatArray:
        """Exclude members whose γ or Γ is out of range; see `Prior.log_weight`."""
        gammas = self._stack_gammas(ensemble.parameters)
        log_index, (low, high) = _VALIDATION_BASIS @ gammas.T, np.log(self.adiabatic_index)
        inside = ((_GAMMA_LIMITS[:, 0] <= gammas) & (gammas <= _GAMMA_LIMITS[:, 1])).all(axis=1)
        return np.where(
            inside & (log_index.min(axis=0) >= low) & (log_index.max(axis=0) <= high), 0, -np.inf
        )

    def describe(self) -> str:
        """Return one sentence that states the prior and its settings."""
        low, high = self.adiabatic_index
        return (
            f"The four-parameter spectral representation of Lindblom (2010), uniform where "
            f"{low:g} ≤ Γ ≤ {high:g}, with c_s below {self.max_sound_speed:g} c in all stars."
        )


@inlined
def _compute_inverse_index(gammas: FloatArray, x: float) -> float:
    """Return 1/Γ at x = ln(p/p₀)."""
    return math.exp(-(gammas[0] + x * (gammas[1] + x * (gammas[2] + x * gammas[3]))))


@compiled
def _build_knots(members: FloatArray, max_cs2: float) -> FloatArray:
    ensemble = np.full((len(members), MAX_CRUST_KNOTS + 1 + _STEP_COUNT, 3), np.nan)
    crust = np.empty((MAX_CRUST_KNOTS, 3))
    first = write_crust(_ENERGY, _PRESSURE, IRON_MASS * math.exp(_ENTHALPY), crust)
    step = _SPAN / _STEP_COUNT
    growth = math.exp(step / 2)
    for member, gammas in enumerate(members):
        knots = ensemble[member]
        e = _ENERGY
        p = _PRESSURE
        start = _compute_inverse_index(gammas, 0.0)
        for k in range(first):
            write_knot(knots, k, crust[k, 0], crust[k, 1])
        count = write_knot(knots, first, e, p)
        for i in range(_STEP_COUNT):  # The classical Runge-Kutta method
            middle = _compute_inverse_index(gammas, (i + 0.5) * step)
            end = _compute_inverse_index(gammas, (i + 1) * step)
            next_p = p * growth**2
            k1 = (e + p) * start
            k2 = (e + step / 2 * k1 + p * growth) * middle
            k3 = (e + step / 2 * k2 + p * growth) * middle
            next_e = e + step / 6 * (k1 + 2 * k2 + 2 * k3 + (e + step * k3 + next_p) * end)
            cs2, next_cs2 = p / k1, next_p / ((next_e + next_p) * end)
            if cs2 > max_cs2 * (1 - 1e-4) or end > 1 / _MIN_ADIABATIC_INDEX:
                break
            if next_cs2 > max_cs2:
                fraction = (max_cs2 - cs2) / (next_cs2 - cs2)
                write_knot(knots, count, e * (next_e / e) ** fraction, p * (next_p / p) ** fraction)
                break
            e, p, start = next_e, next_p, end
            count = write_knot(knots, count, e, p)
    return ensemble
