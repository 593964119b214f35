"""Correction of the maximum-mass likelihood for many stars near the maximum mass.

With a flat prior on each mass, M_max has the likelihood factor Π Φ_i, where Φ_i is the probability
that star i is lighter than M_max. That is accurate for a few stars. With many, noise scatters some
measurements far above the largest true mass, and the product biases M_max upwards.

The factor is therefore replaced by P(all stars are lighter than M_max) for a population of unknown
shape that is independent of the curve: a Dirichlet process centred on the flat prior, estimated by
Newton's predictive recursion. This probability is at most 1, so a curve still gains no likelihood
from the absence of heavier stars.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_ndtr, ndtr

from nsray.compilation.decorators import FloatArray

_BIN_EDGES = np.linspace(0.0, 3.6, 181)  # M☉; bin edges of the population
_MASS_GRID = np.linspace(0.0, 3.6, 1801)  # M☉; where the correction is tabulated
_NEAR_DISTANCE = 0.25  # M☉; stars within this distance of the heaviest count as near it
# The recursion depends weakly on the order of the stars, so it is averaged over permutations.
_MAX_RECURSION_STEPS, _MAX_PERMUTATIONS = 2000, 16


class PopulationCorrection(NamedTuple):
    """The population factor relative to the flat-prior factor, as a function of M_max.

    Attributes
    ----------
    log_factors : ndarray, shape (1801,)
        Logarithm of the ratio, at uniform steps from 0 to 3.6 M☉.
    """

    log_factors: FloatArray

    @classmethod
    def from_measured_masses(cls, source_classes: Iterable[Sequence[tuple[float, float]]]) -> Self:
        """Compute the correction, with an independent population for each source class.

        Parameters
        ----------
        source_classes : iterable of sequence of (float, float)
            For each class, the measured masses and their errors in M☉.

        Returns
        -------
        PopulationCorrection
            The sum over the classes that have at least two stars.
        """
        parts = [
            _compute_log_ratio(tuple(sorted(stars))) for stars in source_classes if len(stars) > 1
        ]
        return cls(sum(parts, np.zeros(len(_MASS_GRID))))

    def interpolate(self, max_mass: FloatArray) -> FloatArray:
        """Interpolate the correction.

        Parameters
        ----------
        max_mass : ndarray
            Maximum masses in M☉. NaN is treated as 0.

        Returns
        -------
        ndarray
            The term to add to each log-likelihood.
        """
        return np.interp(np.nan_to_num(max_mass), _MASS_GRID, self.log_factors)


@lru_cache(maxsize=8)  # Every hypothesis, prior and rerun uses the same stars.
def _compute_log_ratio(stars: tuple[tuple[float, float], ...]) -> FloatArray:
    mass, error = np.transpose(stars)
    is_near = mass + 3 * error > (mass - 2 * error).max() - _NEAR_DISTANCE
    # The flat prior's weight in stars. It dominates for a few stars, as in every published fit.
    concentration = 2 + 20_000 / is_near.sum() ** 3
    probabilities = np.diff(ndtr((_BIN_EDGES - mass[:, None]) / error[:, None]), axis=1) + 1e-200
    log_flat_factor = np.log(
        probabilities.cumsum(axis=1) / probabilities.sum(axis=1, keepdims=True)
    ).sum(axis=0)
    # Only limits that the flat prior penalises, and that the heaviest star allows, matter.
    bins = np.flatnonzero(
        (log_flat_factor < -1e-4) & (_BIN_EDGES[1:] > (mass - 6 * error).max() - 0.05)
    )
    if not len(bins):
        return np.zeros(len(_MASS_GRID))
    gains = (
        _compute_log_probability_below(probabilities, bins, concentration) - log_flat_factor[bins]
    ).clip(0)
    log_ratio = np.interp(_MASS_GRID, _BIN_EDGES[1:][bins], gains)
    max_log_ratio = -sum(
        log_ndtr((_MASS_GRID - m) / e) for m, e in zip(mass[is_near], error[is_near], strict=True)
    )
    return np.minimum(log_ratio, max_log_ratio)


def _compute_log_probability_below(
    probabilities: FloatArray, bins: np.ndarray, concentration: float
) -> FloatArray:
    """Compute ln P(no star above each of `bins`); `probabilities` is (star_count, bin_count)."""
    star_count, bin_count = probabilities.shape
    rng, permutation_count = (
        np.random.default_rng(0),
        np.clip(_MAX_RECURSION_STEPS // star_count, 1, _MAX_PERMUTATIONS),
    )
    allowed = (
        np.arange(bin_count) <= np.append(bins, bin_count)[:, None]
    )  # The last row has no limit.
    population = np.full((permutation_count, *allowed.shape), 1 / bin_count) * allowed
    log_evidence = np.zeros(population.shape[:2])
    for step, star_indices in enumerate(
        np.transpose([rng.permutation(star_count) for _ in range(permutation_count)])
    ):
        posterior = population * probabilities[star_indices, None]
        predicted = posterior.sum(axis=2)
        log_evidence += np.log(predicted)
        weight = 1 / (concentration + step + 1)
        population = (1 - weight) * population + weight * posterior / predicted[:, :, None]
    # A probability is at most 1, and is non-decreasing in the limit.
    return np.maximum.accumulate((log_evidence[:, :-1] - log_evidence[:, -1:]).mean(axis=0)).clip(
        max=0
    )
