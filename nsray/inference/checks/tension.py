"""The posterior predictive test of one observation against the others.

A draw θ from the posterior of the others has a signed residual of z(θ) standard deviations from the
observation. The mean of Φ(z) is the predictive CDF at the measured value, which is uniform on [0,
1] for consistent data of any precision. The two-sided p-value is twice its distance from the nearer
end.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import chdtrc

from nsray.compilation.decorators import FloatArray
from nsray.observations.base import Observation
from nsray.observations.constraints import ScalarObservation
from nsray.observations.custom_likelihoods import Quantities
from nsray.observations.likelihood.curve_segments import (
    MOMENT,
    MOMENT_RISE,
    RADIUS,
    RADIUS_RISE,
    TIDAL,
    TIDAL_RISE,
    CurveSegments,
)
from nsray.observations.measured_stars import MeasuredStar

FALSE_POSITIVE_RATE = 0.01  # Family-wise, for consistent data with any number of observations
# The moment of inertia scales as R², and Λ as R⁵.
_RADIUS_EXPONENTS = {RADIUS: 1, RADIUS_RISE: 1, MOMENT: 2, MOMENT_RISE: 2, TIDAL: 5, TIDAL_RISE: 5}
_RADIUS_SCALE = 1.0001


class SignedResidual(Observation):
    """A wrapper of an observation that returns Φ(z) in place of the misfit.

    Parameters
    ----------
    observation : Observation
        The wrapped observation.
    scaled_cache : dict
        Caches the curves with slightly larger radii, which give the sign of z.
    """

    def __init__(
        self, observation: Observation, scaled_cache: dict[int, tuple[CurveSegments, CurveSegments]]
    ) -> None:
        self.observation, self.population = observation, observation.population
        self._scaled_cache = scaled_cache  # Shared among observations; keyed by id(segments)

    @classmethod
    def from_observations(cls, observations: Sequence[Observation]) -> list[Self]:
        """Wrap several observations with one shared cache.

        Parameters
        ----------
        observations : sequence of Observation
            The observations to wrap.

        Returns
        -------
        list of SignedResidual
            In the same order.
        """
        scaled_cache: dict[int, tuple[CurveSegments, CurveSegments]] = {}
        return [cls(observation, scaled_cache) for observation in observations]

    def compare(self, segments: CurveSegments) -> FloatArray:
        """Compute the log-likelihood and Φ(z) for each curve.

        Parameters
        ----------
        segments : CurveSegments
            The curves.

        Returns
        -------
        ndarray, shape (2, curve_count)
            Φ(z) is NaN where a curve's maximum mass is too low for the star.
        """
        observation = self.observation
        log_likelihoods, misfits = observation.compare(segments)
        tail = chdtrc(observation.degrees_of_freedom, np.maximum(misfits, 0)) / 2
        if (
            isinstance(observation, ScalarObservation)
            and (value := observation.constraint.value) is not None
        ):
            above = observation.compute_values(Quantities(segments, observation.name)) > value
            return np.array([log_likelihoods, np.where(above, 1 - tail, tail)])
        low, high = observation.mass_range
        is_mass_only = isinstance(observation, MeasuredStar) and len(observation.measurements) == 1
        if is_mass_only or high == np.inf:  # These constraints are one-sided.
            return np.array([log_likelihoods, tail])
        above = observation.compare(self._scale_radii(segments))[0] <= log_likelihoods
        supported = np.isfinite(misfits) & (segments.curves.max_mass > (3 * low + high) / 4)
        return np.array(
            [log_likelihoods, np.where(supported, np.where(above, 1 - tail, tail), np.nan)]
        )

    def _scale_radii(self, segments: CurveSegments) -> CurveSegments:
        if id(segments) not in self._scaled_cache:
            pieces = segments.pieces[:, : segments.edges[-1]].copy()
            for row, power in _RADIUS_EXPONENTS.items():
                pieces[row] *= _RADIUS_SCALE**power
            self._scaled_cache[id(segments)] = segments, replace(segments, pieces=pieces)
        return self._scaled_cache[id(segments)][1]


def compute_predictive_p_value(cdf_values: FloatArray, weights: FloatArray) -> float:
    """Compute the two-sided predictive p-value of an observation.

    Parameters
    ----------
    cdf_values : ndarray, shape (draw_count,)
        Φ(z) of each draw; NaN where its maximum mass is too low for the star.
    weights : ndarray, shape (draw_count,)
        Normalized leave-one-out weights.

    Returns
    -------
    float
        At most twice the weight of the draws that support the star's mass.
    """
    supported = ~np.isnan(cdf_values)
    if not (supported_weight := weights[supported].sum()):
        return 0.0
    cdf = weights[supported] @ cdf_values[supported] / supported_weight
    return float(np.clip(2 * np.min([cdf, 1 - cdf, supported_weight]), 0, 1))
