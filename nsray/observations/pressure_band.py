"""The likelihood of a band of pressures."""

import numpy as np

from nsray.compilation.decorators import FloatArray
from nsray.observations.base import Observation
from nsray.observations.custom_likelihoods import Quantities
from nsray.observations.likelihood.curve_segments import CurveSegments

_STEEPNESS = 6.0


class PressureBand(Observation):
    """A band that the pressure p(n) should lie in.

    The log-likelihood is −6 ⟨d⟩, where d is the distance of p(n) outside the band in band widths,
    and the mean is over the band's densities (Koehn et al. 2025). If a prior's nuclear model ends
    at a `break_density`, the band ends there too.

    Parameters
    ----------
    name : str
        Label in results and error messages.
    densities : ndarray, shape (bin_count,)
        Centres of uniform bins of baryon density, in fm⁻³.
    step : float
        Bin width in fm⁻³.
    edges : ndarray, shape (2, bin_count)
        Lower and upper pressure in MeV/fm³.
    """

    def __init__(self, name: str, densities: FloatArray, step: float, edges: FloatArray) -> None:
        self.name, self.densities, self.step, self.edges = name, densities, step, edges

    def compare(self, segments: CurveSegments) -> FloatArray:
        """Evaluate the band on each equation of state.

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
        pressure, (low, high) = quantities.pressure(self.densities), self.edges
        distance = np.maximum(low - pressure, pressure - high).clip(0) / (high - low)
        end = quantities.ensemble.parameters.get("break_density", np.full(len(quantities), np.inf))
        weights = ((end[:, None] - self.densities) / self.step + 0.5).clip(0, 1)
        mean = (weights * distance).sum(axis=1) / np.maximum(weights.sum(axis=1), 1e-300)
        log_likelihood = np.fmax(-_STEEPNESS * mean, -np.inf)
        return np.array([log_likelihood, -2 * log_likelihood])
