"""The posterior of a fixed prior: each member is weighted by its likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from nsray.compilation.decorators import FloatArray, IntArray
from nsray.errors import InputError
from nsray.inference.draws import Draws
from nsray.inference.goodness_of_fit import MIN_FIT_P_VALUE, build_no_fit_error, find_best_fit
from nsray.inference.hypotheses import HYPOTHESES, Inference, InferenceModel
from nsray.inference.hypothesis_result import HypothesisResult
from nsray.inference.sampling.bayes_factors import MIN_EFFECTIVE_SAMPLES, LogEstimate
from nsray.inference.sampling.sampler import WeightedSamples
from nsray.observations.base import Observation
from nsray.stellar.branches import CurveSet


@dataclass(frozen=True, eq=False)
class FixedPriorModel(InferenceModel):
    """The model of a fixed prior. No transition is added: each member is classified as it is."""

    def solve_curves(self, points: FloatArray) -> CurveSet:
        """Look up the precomputed curves of the members that `points` select."""
        members = self.compute_parameters(points)["member"].astype(int)
        return self.prior.members.curves[members]

    def assign_regions(self, curves: CurveSet) -> IntArray:
        """Return the index in `HYPOTHESES` of each curve's hypothesis, or −1 for a failed curve."""
        kinked = np.isfinite(curves.transitions.jump)
        labels = np.where(curves.has_twins(self.settings.min_transition_mass), 2, kinked)
        return np.where(np.isfinite(curves.max_mass), labels, -1)


def reweight(
    settings: Inference, observations: Sequence[Observation]
) -> dict[str, HypothesisResult]:
    """Weight every member of a fixed prior by its likelihood.

    Parameters
    ----------
    settings : Inference
        Settings whose `prior` is a finite set.
    observations : sequence of Observation
        The data.

    Returns
    -------
    dict of str to HypothesisResult
        The selected hypotheses that have members. Prior probabilities are proportional to the
        member counts.

    Raises
    ------
    NoFit
        If no member fits the observations.
    InputError
        If no member satisfies the hypotheses, or there are too few effective samples.
    """
    model = FixedPriorModel(settings, False, observations)
    member_count = len(model.prior.members.names)
    points = ndtri((np.arange(member_count)[:, None] + 0.5) / member_count)
    evaluation = model.evaluate(points)
    masks = {name: evaluation.region == index for index, name in enumerate(HYPOTHESES)}
    masks = {name: masks[name] for name in settings.hypotheses if masks[name].any()}
    if not masks:
        raise InputError(
            f"No member of {model.prior.family} is {' or '.join(settings.hypotheses)}."
        )
    posteriors = {}
    for name, rows in masks.items():
        significant = rows & (
            evaluation.log_likelihood > evaluation.log_likelihood[rows].max() - 30
        )
        posteriors[name] = WeightedSamples(
            points[significant], evaluation.log_likelihood[significant] - np.log(rows.sum())
        )
    max_log_evidence = max(samples.log_evidence for samples in posteriors.values())
    outcomes, fits = {}, []
    for name, rows in masks.items():
        samples, member_points = posteriors[name], points[rows]
        effective_count = samples.effective_count
        error = np.sqrt(max(1 / max(effective_count, 1) - 1 / len(member_points), 0))
        fits.append(find_best_fit(model, member_points[evaluation.misfit[rows].argsort()[:500]]))
        prior_points = member_points[:: 1 + len(member_points) // 5000]
        outcomes[name] = HypothesisResult(
            Draws.from_points(
                name, model, prior_points, np.full(len(prior_points), 1 / len(prior_points))
            ),
            Draws.from_points(name, model, samples.points, samples.weights)
            if effective_count
            else None,
            LogEstimate.from_log_evidence(
                samples.log_evidence, error, effective_count, max_log_evidence
            ),
            fits[-1].p_value,
            len(member_points),
            prior_probability=len(member_points) / member_count,
        )
    combined = HypothesisResult.combine(outcomes)
    if combined.fit_p_value < MIN_FIT_P_VALUE:
        raise build_no_fit_error(fits, observations)
    if combined.effective_samples < MIN_EFFECTIVE_SAMPLES:
        raise InputError(
            f"Too few members count: the {member_count:,} of {model.prior.family} give "
            f"{combined.effective_samples:.0f} effective samples for these observations, and an "
            f"interval needs {MIN_EFFECTIVE_SAMPLES}. Use a larger set, or nsray compare for "
            "each member."
        )
    return outcomes
