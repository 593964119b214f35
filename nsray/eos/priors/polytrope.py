"""Three polytropes above the chiral EFT band.

Along each, p ∝ n^Γ, and by the first law ε/n gains Δ(p/n) / (Γ − 1).
"""

import math
from typing import Annotated, Literal

import numpy as np

from nsray.compilation.decorators import FloatArray, compiled
from nsray.eos.equation_of_state import Ensemble
from nsray.eos.matter.crust import CHIRAL_KNOTS, CRUST, compute_chiral_band
from nsray.eos.matter.segments import CAUSAL_LIMIT, POWER_LAW, SLOPE
from nsray.eos.nuclear.core_knots import write_knot
from nsray.eos.priors.base import (
    Limits,
    Parameters,
    Prior,
    build_range_validator,
    compute_order_statistics,
    scale_to_range,
)
from nsray.references import HEBELER_2013, Reference
from nsray.units import SATURATION_DENSITY

_START, _END = 1.1 * SATURATION_DENSITY, 8.0  # fm⁻³
_MAX_INTERPOLATION_ERROR = 3e-4  # Relative, in ε, of the power laws between knots
_MAX_CORE_KNOTS = 100

IndexRange = Annotated[tuple[float, float], build_range_validator(0, 10)]

# fmt: off
_READ_2009 = Reference(
    "Read2009", "Read, J. S. and Lackey, B. D. and Owen, B. J. and Friedman, J. L.", 2009,
    "Constraints on a phenomenologically parametrized neutron-star equation of state",
    "Phys. Rev. D", "79", "124032", "0812.2163", "10.1103/PhysRevD.79.124032",
)
# fmt: on


class PolytropePrior(Prior):
    """Three polytropes with uniform indices and break densities, with the ranges of NEoST.

    As in NEoST, the equation of state and its curve end where c_s reaches the speed of light.

    Parameters
    ----------
    gamma_1, gamma_2, gamma_3 : tuple of float
        Ranges of the adiabatic indices; by default (1, 4.5), (0, 8) and (0.5, 8).
    breaks : tuple of float, default (0.24, 1.328)
        Range of both break densities in fm⁻³; by default 1.5 n₀ to 8.3 n₀.
    """

    references = (HEBELER_2013, _READ_2009)

    kind: Literal["polytrope"] = "polytrope"
    gamma_1: IndexRange = (1.0, 4.5)
    gamma_2: IndexRange = (0.0, 8.0)
    gamma_3: IndexRange = (0.5, 8.0)
    breaks: Annotated[tuple[float, float], build_range_validator(0.18, 2)] = (0.24, 1.328)

    @property
    def limits(self) -> Limits:
        """The ranges of the chiral stiffness, the three indices and the two breaks."""
        indices = {"gamma_1": self.gamma_1, "gamma_2": self.gamma_2, "gamma_3": self.gamma_3}
        return {"stiffness": (0, 1), **indices, "break_1": self.breaks, "break_2": self.breaks}

    def from_unit_cube(self, cube: FloatArray) -> Parameters:
        """Map to uniform parameters with ordered breaks; see `Prior.from_unit_cube`."""
        first, second = scale_to_range(self.breaks, compute_order_statistics(cube[:, -2:].T))
        return super().from_unit_cube(cube) | {"break_1": first, "break_2": second}

    def matter(self, parameters: Parameters) -> Ensemble:
        """Build the crust, the chiral band and the polytropes; see `Prior.matter`."""
        stiffness, *others = (parameters[name] for name in self.limits)
        breaks = np.sort(np.column_stack([*others[3:], np.full_like(stiffness, _END)]))
        return Ensemble(
            _build_knots(*compute_chiral_band(stiffness)[:2], np.column_stack(others[:3]), breaks)
        )

    def describe(self) -> str:
        """Return one sentence that states the prior and its settings."""
        low, high = (density / SATURATION_DENSITY for density in self.breaks)
        return (
            f"The chiral EFT band of Hebeler et al. (2013) to 1.1 n₀, then three polytropes with "
            f"uniform indices and breaks from {low:g} to {high:g} n₀, causal in all stars."
        )


@compiled
def _build_knots(
    band_e: FloatArray, band_p: FloatArray, gammas: FloatArray, ends: FloatArray
) -> FloatArray:
    ensemble = np.full((len(gammas), len(CRUST) + CHIRAL_KNOTS + _MAX_CORE_KNOTS, 3), np.nan)
    for member, knots in enumerate(ensemble):
        for k in range(len(CRUST)):
            count = write_knot(knots, k, CRUST[k, 0], CRUST[k, 1])
        for k in range(CHIRAL_KNOTS):
            count = write_knot(knots, count, band_e[member, k], band_p[member, k])
        n, e, p = _START, band_e[member, -1], band_p[member, -1]
        for gamma, end in zip(gammas[member], ends[member]):  # noqa: B905
            excess = gamma - 1 if abs(gamma - 1) > 1e-9 else 1e-9
            log_width = math.log(end / n)
            if gamma > 2:  # c_s² = Γ p / (ε + p) reaches 1 where p/n has grown by this factor.
                factor = (excess * e / p - 1) / (gamma * (gamma - 2))
                log_width = min(log_width, math.log(max(factor, 1e-300)) / excess)
            while log_width > 1e-7 and count < len(knots):
                curvature = p / e * abs(excess - p / e)  # d² ln ε / d(ln n)²
                max_step = min(
                    0.3, 0.5 / gamma, math.sqrt(8 * _MAX_INTERPOLATION_ERROR / curvature)
                )
                step = log_width / math.ceil(log_width / max_step)
                growth, change = math.exp(step), math.expm1(excess * step)
                n, e, log_width = n * growth, (e + p * change / excess) * growth, log_width - step
                p *= math.exp(gamma * step)
                knots[count - 1, SLOPE] = POWER_LAW if gamma > 1e-6 else 0.0
                count = write_knot(knots, count, e, p)
            if n < end * (1 - 1e-6):
                knots[count - 1, SLOPE] = CAUSAL_LIMIT
                break
    return ensemble
