"""The constraint of perturbative QCD (Komoltsev and Kurkela 2022)."""

import math
from typing import Any

import numpy as np

from nsray.compilation.decorators import FloatArray
from nsray.observations.base import Observation, validate_range
from nsray.observations.custom_likelihoods import Quantities
from nsray.observations.likelihood.curve_segments import CurveSegments
from nsray.units import HBAR_C

QUARK_POTENTIAL = 2600.0  # MeV: the baryon chemical potential at which pQCD is trusted
RENORMALIZATION_SCALES = 4 ** (
    (np.arange(24) + 0.5) / 24
)  # The renormalisation scale X, log-uniform on 1 to 4


def compute_quark_matter(scale: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Compute the state of three massless quark flavours at `QUARK_POTENTIAL`.

    The series in α_s is the one that Gorda, Komoltsev and Kurkela (2023) use.

    Parameters
    ----------
    scale : ndarray
        Dimensionless renormalisation scale X.

    Returns
    -------
    density : ndarray
        Baryon density in fm⁻³.
    pressure : ndarray
        In MeV/fm³.
    """

    def compute_pressure(mu: float) -> FloatArray:
        log = 2 * np.log(scale * mu / (3 * 378.0))
        alpha = 4 * math.pi / (9 * log) * (1 - 64 * np.log(log) / (81 * log))
        second_order = -0.875 - 0.304 * np.log(alpha) - 0.912 * np.log(scale)
        series = 1 - 0.637 * alpha + second_order * alpha**2 + 0.484816 * alpha**3
        return mu**4 / (108 * math.pi**2 * HBAR_C**3) * series

    density = (
        compute_pressure(QUARK_POTENTIAL + 1) - compute_pressure(QUARK_POTENTIAL - 1)
    ) / 2  # n = dp/dμ
    return density, compute_pressure(QUARK_POTENTIAL)


class PerturbativeQCD(Observation):
    """The requirement that a causal, stable equation of state can connect to perturbative QCD.

    The likelihood is the fraction of renormalisation scales for which

        n/μ ≤ 2 (p_Q − p) / (μ_Q² − μ²) ≤ n_Q/μ_Q,

    where (n, μ, p) is the matching point and Q marks the pQCD state (Komoltsev and Kurkela 2022).

    Parameters
    ----------
    matching_density : float, optional
        Baryon density, from 0.3 to 4 fm⁻³. By default, and for a table that ends below this
        density, the matching point is the centre of the densest stable star.

    Raises
    ------
    InputError
        If `matching_density` is out of range.
    """

    name, record_type = "pQCD", "pqcd"

    def __init__(self, matching_density: float | None = None) -> None:
        self.matching_density, matching_point = matching_density, "the densest star's centre"
        if matching_density is not None:
            validate_range(self.name, "matching_density in fm⁻³", matching_density, (0.3, 4))
            matching_point = f"{matching_density:g} fm⁻³"
        self.kind = f"perturbative QCD, matched at {matching_point}"
        self._quark_state = compute_quark_matter(RENORMALIZATION_SCALES)

    def compare(self, segments: CurveSegments) -> FloatArray:
        """Evaluate the constraint. The misfit is 0 if any scale satisfies it, and ∞ otherwise.

        Parameters
        ----------
        segments : CurveSegments
            The curves to evaluate.

        Returns
        -------
        ndarray, shape (2, curve_count)
            Log-likelihood and misfit, as in `Observation.compare`.
        """
        quantities = Quantities(segments, self.name)
        state = np.array(quantities.solved.densest_centres[:3])
        if density := self.matching_density:
            e, p = quantities.energy_density(density), quantities.pressure(density)
            state = np.where(np.isnan(p), state, [np.full_like(p, density), e, p])
        n, e, p = state[:, :, None]
        mu, (quark_n, quark_p) = (e + p) / n, self._quark_state
        # Δp = ∫ n dμ, and c_s² ≤ 1 means that n/μ is non-decreasing.
        mu_integral = (QUARK_POTENTIAL**2 - mu**2) / 2
        min_rise, max_rise = mu_integral * (e + p) / mu**2, mu_integral * quark_n / QUARK_POTENTIAL
        fraction = ((min_rise <= quark_p - p) & (quark_p - p <= max_rise) & (mu_integral > 0)).mean(
            axis=1
        )
        with np.errstate(divide="ignore"):
            return np.array([np.log(fraction), np.where(fraction > 0, 0, np.inf)])

    def to_values(self) -> dict[str, Any]:
        """Return the matching density."""
        return {"matching_density": self.matching_density}
