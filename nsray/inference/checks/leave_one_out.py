"""The posterior without some of its observations, by reweighting or by a new run."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from nsray.compilation.decorators import FloatArray
from nsray.errors import InputError
from nsray.inference.draws import Draws, HypothesisDraws
from nsray.inference.evidence import Evidence
from nsray.inference.hypotheses import Inference, InferenceModel
from nsray.inference.posterior_sampling import infer
from nsray.inference.results import Posterior
from nsray.inference.sampling.bayes_factors import MIN_EFFECTIVE_SAMPLES, LogEstimate
from nsray.io.observation_reader import find_observation
from nsray.observations.base import Observation
from nsray.observations.likelihood.population_correction import PopulationCorrection

# Of the effective sample size. Below it, the weights have a tail that the draws may miss.
_MIN_RETAINED_FRACTION = 0.5


def without(
    posterior: Posterior,
    names: str | Observation | Iterable[str | Observation],
    threads: int | None = None,
) -> Posterior:
    """Compute the posterior without some of its observations.

    The draws are reweighted where that is reliable; otherwise the sampler runs again.

    Parameters
    ----------
    posterior : Posterior
        The result of `infer`.
    names : str, Observation or an iterable of them
        Source names, or members of `posterior.observations`, to exclude.
    threads : int, optional
        See `infer`.

    Returns
    -------
    Posterior
        Given the remaining observations.

    Raises
    ------
    InputError
        If a name is unknown or ambiguous, no observation remains, or the new run fails.
    """
    all_observations = posterior.observations
    requested = [names] if isinstance(names, str | Observation) else list(names)
    selected = [
        find_observation(item, all_observations) if isinstance(item, str) else item
        for item in requested
    ]
    if unknown := [item for item in selected if item not in all_observations]:
        raise InputError(f"{unknown[0]!r} is not in posterior.observations; give its name.")
    excluded = [item for item in all_observations if item in selected]
    remaining = [item for item in all_observations if item not in selected]
    if not remaining:
        raise InputError(
            "Excluding these names leaves no observation. Use posterior.prior instead."
        )
    has_bound = any(outcome.evidence.bound for outcome in posterior.outcomes.values())
    if has_bound or any(can_truncate_prior(item, all_observations, excluded) for item in excluded):
        return rerun_inference(posterior, remaining, threads)
    correction = compute_correction_change(posterior.settings, all_observations, remaining)

    def compute_log_factor(part: HypothesisDraws) -> FloatArray:
        log_likelihoods = compare_draws(part, all_observations, excluded)[0]
        return correction.interpolate(part.curves.max_mass) - log_likelihoods.sum(axis=0)

    result = reweight_posterior(posterior, compute_log_factor)
    if not is_reweighting_reliable(posterior, result):
        return rerun_inference(posterior, remaining, threads)
    return replace(result, observations=remaining, settings=strip_evidence(posterior.settings))


def compute_correction_change(
    settings: Inference, all_observations: Sequence[Observation], remaining: Sequence[Observation]
) -> PopulationCorrection:
    """Compute the change in the population correction when observations are removed.

    Parameters
    ----------
    settings : Inference
        The mass priors.
    all_observations, remaining : sequence of Observation
        The observations before and after the removal.

    Returns
    -------
    population correction
        The correction for `remaining` divided by that for `all_observations`.
    """
    before = InferenceModel(settings, False, all_observations).population_correction
    after = InferenceModel(settings, False, remaining).population_correction
    return PopulationCorrection(after.log_factors - before.log_factors)


def rerun_inference(
    posterior: Posterior,
    observations: list[Observation],
    threads: int | None,
    sample_factor: float = 1,
) -> Posterior:
    """Run `infer` on other observations, with the seed and settings of a posterior.

    Parameters
    ----------
    posterior : Posterior
        The earlier result.
    observations : list of Observation
        The complete list; the settings add none to it.
    threads : int or None
        See `infer`.
    sample_factor : float, default 1
        Multiplies the target effective sample size.

    Returns
    -------
    Posterior
        The new result.
    """
    settings = strip_evidence(posterior.settings)
    update = {"effective_samples": round(sample_factor * settings.effective_samples)}
    return infer(observations, posterior.seed, settings.model_copy(update=update), threads)


def strip_evidence(settings: Inference) -> Inference:
    """Remove the settings that add observations, for a list that already includes them.

    Parameters
    ----------
    settings : Inference
        The original settings.

    Returns
    -------
    Inference
        A copy with the default `evidence` and `pqcd`.
    """
    return settings.model_copy(update={"evidence": Evidence(), "pqcd": False})


def compare_draws(
    part: HypothesisDraws, all_observations: Sequence[Observation], selected: Sequence[Observation]
) -> FloatArray:
    """Compare the draws of one hypothesis with selected observations.

    Parameters
    ----------
    part : HypothesisDraws
        The draws.
    all_observations : sequence of Observation
        They determine the lower limit of the mass prior.
    selected : sequence of Observation
        The observations to evaluate.

    Returns
    -------
    ndarray, shape (2, len(selected), draw_count)
        The log-likelihoods and the misfits.
    """
    min_mass = replace(part.model, observations=all_observations).min_mass
    settings = part.model.settings.model_copy(update={"min_mass": min_mass})
    model = replace(part.model, settings=settings, observations=selected)
    return model.compare(part.curves, part.points)


def reweight_posterior(
    posterior: Posterior, log_factor: Callable[[HypothesisDraws], FloatArray]
) -> Posterior:
    """Multiply the likelihood of a posterior by a factor per draw.

    Parameters
    ----------
    posterior : Posterior
        The result to reweight.
    log_factor : callable
        Maps `HypothesisDraws` to the logarithm of the factor, shape (draw_count,).

    Returns
    -------
    Posterior
        With updated weights, evidences and errors.
    """
    outcomes, log_evidences = dict(posterior.outcomes), {}
    for name, outcome in posterior.outcomes.items():
        if outcome.draws:
            (part,) = outcome.draws.parts
            with np.errstate(divide="ignore", invalid="ignore"):
                log_weights = np.fmax(np.log(part.weights) + log_factor(part), -np.inf)
                total = float(logsumexp(log_weights))
                weighted = part._replace(weights=np.exp(log_weights - total))
            draws = Draws((weighted,)) if math.isfinite(total) else None
            outcomes[name] = replace(outcome, draws=draws)
            log_evidences[name] = outcome.log_evidence + total
    for name, log_evidence in log_evidences.items():
        original, count = posterior.outcomes[name], outcomes[name].effective_samples
        added_variance = max(1 / max(count, 1) - 1 / original.effective_samples, 0)
        error = math.sqrt(original.evidence.error**2 + added_variance)
        evidence = LogEstimate.from_log_evidence(
            log_evidence,
            error,
            0 if original.evidence.bound else count,
            max(log_evidences.values()),
        )
        outcomes[name] = replace(outcomes[name], evidence=evidence)
    return replace(posterior, outcomes=outcomes)


def compute_retained_fraction(posterior: Posterior, result: Posterior) -> float:
    """Compute the fraction of the effective sample size that reweighting retains.

    Parameters
    ----------
    posterior, result : Posterior
        Before and after reweighting.

    Returns
    -------
    float
        The minimum over the well-sampled hypotheses and the whole posterior; at most 1.
    """
    fractions = [
        result.outcomes[name].effective_samples / outcome.effective_samples
        for name, outcome in posterior.outcomes.items()
        if not outcome.evidence.bound
    ]
    return min(*fractions, result.effective_samples / posterior.effective_samples, 1)


def is_reweighting_reliable(posterior: Posterior, result: Posterior) -> bool:
    """Test whether reweighting retains enough effective samples.

    Parameters
    ----------
    posterior, result : Posterior
        Before and after reweighting.

    Returns
    -------
    bool
        True if at least half, and at least `MIN_EFFECTIVE_SAMPLES`, remain.
    """
    return (
        compute_retained_fraction(posterior, result) >= _MIN_RETAINED_FRACTION
        and result.effective_samples >= MIN_EFFECTIVE_SAMPLES
    )


def can_truncate_prior(
    observation: Observation,
    all_observations: Sequence[Observation],
    excluded: Sequence[Observation] = (),
) -> bool:
    """Test whether an observation may truncate the prior, which reweighting cannot undo.

    Parameters
    ----------
    observation : Observation
        The observation to remove.
    all_observations : sequence of Observation
        Those of the posterior.
    excluded : sequence of Observation, optional
        Others that are removed with it.

    Returns
    -------
    bool
        True for a constraint that is not a star, and for a star unless a heavier one remains.
    """
    if not observation.population:
        return True
    low, high = observation.mass_range
    others = [
        other.mass_range
        for other in all_observations
        if other.population and other not in (observation, *excluded)
    ]
    if observation.population == "pulsar":
        return not any(other_low > high for other_low, _ in others)
    return not any(other[0] > low and sum(other) > low + high for other in others)
