"""A likelihood whose posterior is a mixture of the leave-one-out posteriors.

Reweighting it to any component needs only bounded weights (Silva and Zanella 2024).
"""

import math
from collections.abc import Mapping

import numpy as np
from scipy.special import logsumexp

from nsray.compilation.decorators import FloatArray
from nsray.observations.base import Observation
from nsray.observations.likelihood.curve_segments import CurveSegments
from nsray.observations.likelihood.mass_populations import MassPopulations


class _LeaveOneOutMixture(Observation):
    """Π L (1 + Σ ε/L). With ε = p(observation | others), all terms have equal evidence."""

    kind = "a mixture"

    def __init__(self, log_predictives: Mapping[Observation, float], population: str) -> None:
        self.log_predictives, self.population = log_predictives, population
        self.name = f"all but one {population}"
        self.measured_masses = [
            star for observation in log_predictives for star in observation.measured_masses
        ]
        ranges = [
            observation.mass_range
            for observation in log_predictives
            if observation.mass_range[1] < math.inf
        ]
        if ranges:
            self.mass_range = (min(low for low, _ in ranges), max(high for _, high in ranges))

    def compare(self, segments: CurveSegments) -> FloatArray:
        """Return the mixture's log-likelihood, and a misfit of 0 wherever that is finite."""
        log_likelihoods = np.fmax(
            [observation.compare(segments)[0] for observation in self.log_predictives], -np.inf
        )
        terms = [
            sum_except_row(log_likelihoods, row) + log_predictive
            for row, log_predictive in enumerate(self.log_predictives.values())
        ]
        mixed = logsumexp([log_likelihoods.sum(axis=0), *terms], axis=0)
        return np.array([mixed, np.where(mixed > -np.inf, 0, np.inf)])


def build_mixtures(
    log_predictives: Mapping[Observation, float], masses: MassPopulations
) -> list[Observation]:
    """Build one mixture likelihood per mass prior, since an observation has only one mass prior.

    Parameters
    ----------
    log_predictives : mapping of Observation to float
        ln p(observation | others) for each observation to leave out.
    masses : Populations
        The mass prior of each source class.

    Returns
    -------
    list of Observation
        They replace the keys of `log_predictives` in a run.
    """
    groups: dict[str, dict[Observation, float]] = {}
    for observation, log_predictive in log_predictives.items():
        is_flat = getattr(masses, observation.population, "flat") == "flat"
        groups.setdefault("" if is_flat else observation.population, {})[observation] = (
            log_predictive
        )
    return [_LeaveOneOutMixture(group, population) for population, group in groups.items()]


def sum_except_row(log_likelihoods: FloatArray, row: int) -> FloatArray:
    """Sum all rows but one, without a subtraction that would turn −∞ into NaN.

    Parameters
    ----------
    log_likelihoods : ndarray, shape (observation_count, draw_count)
        The terms.
    row : int
        The row to omit. If it equals `draw_observation_count`, none is omitted.

    Returns
    -------
    ndarray, shape (draw_count,)
        The sums.
    """
    return log_likelihoods[:row].sum(axis=0) + log_likelihoods[row + 1 :].sum(axis=0)
