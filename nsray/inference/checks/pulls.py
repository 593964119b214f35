"""Leave-one-out shifts (pulls) of a posterior, and the tension of each observation.

An observation is removed by dividing by its likelihood where the draws cover the wider posterior.
The remaining observations share up to three runs on a mixture of their leave-one-out posteriors.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from nsray.compilation.decorators import FloatArray
from nsray.errors import InputError
from nsray.inference.checks.leave_one_out import (
    can_truncate_prior,
    compare_draws,
    compute_correction_change,
    compute_retained_fraction,
    is_reweighting_reliable,
    rerun_inference,
    reweight_posterior,
    without,
)
from nsray.inference.checks.leave_one_out_mixture import build_mixtures, sum_except_row
from nsray.inference.checks.tension import (
    FALSE_POSITIVE_RATE,
    SignedResidual,
    compute_predictive_p_value,
)
from nsray.inference.draws import HypothesisDraws
from nsray.inference.hypotheses import InferenceModel
from nsray.inference.results import Posterior
from nsray.inference.sampling.bayes_factors import MIN_EFFECTIVE_SAMPLES
from nsray.observations.base import Observation
from nsray.observations.intervals import to_json_value
from nsray.observations.likelihood.population_correction import PopulationCorrection

_MAX_RUNS = 3
_MAX_OBSERVATIONS_PER_RUN = 24
_BASE_OBSERVATIONS_PER_RUN = 8  # With more, a run's sample size grows in proportion.
_MIN_LOG_CORRECTION = 0.02  # In ln L, averaged over the posterior


class Pull(NamedTuple):
    """The leave-one-out shift of one observation: each value with it, minus that without it.

    Attributes
    ----------
    name : str
        The observation's name.
    radius_1_4, max_mass : float
        Shifts of the medians, in km and M☉.
    log_bayes_factor_twins, log_bayes_factor_transition : float
        Shifts of ln B; NaN if either term is only a bound.
    p_value : float
        The predictive p-value of the observation, given the others.
    tension : bool
        Whether `p_value` is below 0.01 divided by the number of observations.
    method : {"reweighted", "sampled", ""}
        Empty, with every value NaN, if the shift could not be estimated.
    """

    name: str
    radius_1_4: float = math.nan
    max_mass: float = math.nan
    log_bayes_factor_twins: float = math.nan
    log_bayes_factor_transition: float = math.nan
    p_value: float = math.nan
    tension: bool = False
    method: str = ""

    def summary(self) -> dict[str, object]:
        """Return the fields as JSON-serializable values, with None for NaN."""
        return {
            key: to_json_value(value) if isinstance(value, float) else value
            for key, value in self._asdict().items()
        }


def pulls(posterior: Posterior, threads: int | None = None) -> list[Pull]:
    """Compute the leave-one-out shift of every observation, with at most three more runs.

    Parameters
    ----------
    posterior : Posterior
        The result of `infer`.
    threads : int, optional
        See `infer`.

    Returns
    -------
    list of Pull
        In the order of `posterior.observations`.
    """
    return _compute_leave_one_out(posterior, threads)[0]


def compute_pulls_and_baseline(
    posterior: Posterior, last_input: Sequence[Observation]
) -> tuple[list[Pull], Posterior | None]:
    """Compute the pulls and the posterior without the last input, sharing a run if possible.

    Parameters
    ----------
    posterior : Posterior
        The result of `infer`.
    last_input : sequence of Observation
        The members of `posterior.observations` that the baseline omits.

    Returns
    -------
    pulls : list of Pull
        As from `pulls`.
    baseline : Posterior or None
        None if it could not be computed.
    """
    results, reduced_posteriors = _compute_leave_one_out(posterior, None)
    reduced = reduced_posteriors.get(last_input[0]) if len(last_input) == 1 else None
    if reduced is None or reduced.effective_samples < posterior.settings.effective_samples / 4:
        try:
            return results, without(posterior, last_input)
        except InputError:  # A failure of this run is rare, and must not discard the pulls.
            return results, None
    remaining = [item for item in posterior.observations if item not in last_input]
    return results, replace(reduced, observations=remaining)


def _compute_leave_one_out(
    posterior: Posterior, threads: int | None
) -> tuple[list[Pull], dict[Observation, Posterior]]:
    """Return the pulls, and the leave-one-out posteriors that came from new runs."""
    all_observations = posterior.observations
    results, reduced_posteriors = dict[Observation, Pull](), dict[Observation, Posterior]()
    log_predictives, retained = {}, {}  # ln p(observation | others); retained sample fraction
    run = _LeaveOneOutRun(posterior, all_observations, all_observations)
    for observation in all_observations:
        reduced = run.exclude_observation(observation)
        is_reliable = is_reweighting_reliable(posterior, reduced)
        if is_reliable and not can_truncate_prior(observation, all_observations):
            results[observation] = run.compute_pull(observation, reduced, "reweighted")
        else:
            log_predictives[observation] = posterior.log_evidence - reduced.log_evidence
            retained[observation] = compute_retained_fraction(posterior, reduced)

    min_samples = max(MIN_EFFECTIVE_SAMPLES, posterior.settings.effective_samples / 10)
    is_estimated = np.isfinite(_compute_statistics(posterior))
    for _ in range(_MAX_RUNS):
        pending = sorted(
            log_predictives, key=lambda observation: (observation in results, retained[observation])
        )[:_MAX_OBSERVATIONS_PER_RUN]
        if not pending:
            break
        mixtures = build_mixtures(
            {observation: log_predictives[observation] for observation in pending},
            posterior.settings.masses,
        )
        mixed = [
            *(observation for observation in all_observations if observation not in pending),
            *mixtures,
        ]
        try:
            mixture_posterior = rerun_inference(
                posterior, mixed, threads, max(len(pending) / _BASE_OBSERVATIONS_PER_RUN, 1)
            )
        except InputError:  # The run did not converge, so these pulls stay NaN.
            break
        run = _LeaveOneOutRun(mixture_posterior, all_observations, pending, mixtures, posterior)
        for observation in pending:
            reduced = run.exclude_observation(observation)
            # The refined estimate balances the next mixture.
            log_predictives[observation] = posterior.log_evidence - reduced.log_evidence
            if reduced.effective_samples >= min_samples:
                results[observation], reduced_posteriors[observation] = (
                    run.compute_pull(observation, reduced, "sampled"),
                    reduced,
                )
                # Retry if the other components left one of its hypotheses undersampled.
                if (
                    len(pending) == 1
                    or not (np.isnan(results[observation][1:5]) & is_estimated).any()
                ):
                    del log_predictives[observation]
    return [
        results.get(observation, Pull(observation.name)) for observation in all_observations
    ], reduced_posteriors


class _LeaveOneOutRun:
    """Draws and their likelihoods under `selected`, which `mixtures` replaced in sampling."""

    def __init__(
        self,
        sampled: Posterior,
        all_observations: Sequence[Observation],
        selected: Sequence[Observation],
        mixtures: Sequence[Observation] = (),
        original: Posterior | None = None,
    ) -> None:
        self._sampled, self._observations = sampled, all_observations
        self._correction = InferenceModel(
            sampled.settings, False, all_observations
        ).population_correction
        self._rows = {observation: row for row, observation in enumerate(selected)}
        self._log_likelihoods, self._cdf_values, self._mixture_log_likelihoods = {}, {}, {}
        for name, outcome in sampled.outcomes.items():
            for part in outcome.draws.parts if outcome.draws else ():
                self._log_likelihoods[name], self._cdf_values[name] = compare_draws(
                    part, all_observations, SignedResidual.from_observations(selected)
                )
                if mixtures:
                    self._mixture_log_likelihoods[name] = compare_draws(
                        part, all_observations, mixtures
                    )[0].sum(axis=0)
        # Both terms of a difference use the same draws, so most of their noise cancels.
        self._full_statistics = _compute_statistics(
            self.exclude_observation(None) if mixtures else sampled
        )
        if original:
            self._full_statistics = np.where(
                np.isnan(self._full_statistics),
                _compute_statistics(original),
                self._full_statistics,
            )

    def exclude_observation(self, observation: Observation | None) -> Posterior:
        """Reweight to the posterior without `observation`, or with all data if it is None."""
        row = self._rows[observation] if observation else len(self._rows)
        correction = observation and self._compute_correction(observation)

        def log_factor(part: HypothesisDraws) -> FloatArray:
            log_likelihoods, mixed = (
                self._log_likelihoods[part.hypothesis],
                self._mixture_log_likelihoods.get(part.hypothesis),
            )
            factor = (
                -log_likelihoods[row]
                if mixed is None
                else sum_except_row(log_likelihoods, row) - mixed
            )
            return factor + correction.interpolate(part.curves.max_mass) if correction else factor

        return reweight_posterior(self._sampled, log_factor)

    def compute_pull(self, observation: Observation, reduced: Posterior, method: str) -> Pull:
        """Compute the pull of `observation` from its leave-one-out posterior `reduced`."""
        row = self._rows[observation]
        cdf_values = np.concatenate(
            [self._cdf_values[part.hypothesis][row] for part in reduced.draws.parts]
        )
        p_value = compute_predictive_p_value(cdf_values, reduced.draws.weights)
        shifts = (self._full_statistics - _compute_statistics(reduced)).tolist()
        tension = p_value < FALSE_POSITIVE_RATE / len(self._observations)
        return Pull._make([observation.name, *shifts, p_value, tension, method])

    def _compute_correction(self, observation: Observation) -> PopulationCorrection | None:
        """Compute the change in the population correction, which relaxes a heavy star's bound."""
        settings, draws = self._sampled.settings, self._sampled.draws
        max_mass = draws.evaluate(lambda curves: curves.max_mass)
        bound = sum(
            -log_ndtr((max_mass - mass) / error) for _, mass, error in observation.measured_masses
        )
        if (
            np.sum(draws.weights * np.minimum(bound, self._correction.interpolate(max_mass)))
            < _MIN_LOG_CORRECTION
        ):
            return None
        remaining = [other for other in self._observations if other is not observation]
        return compute_correction_change(settings, self._observations, remaining)


def _compute_statistics(posterior: Posterior) -> FloatArray:
    estimates = posterior.odds_of_twins, posterior.odds_of_transition
    log_bayes_factors = [
        estimate.value if estimate and not estimate.bound else math.nan for estimate in estimates
    ]
    return np.array([posterior.radius_1_4.median, posterior.max_mass.median, *log_bayes_factors])
