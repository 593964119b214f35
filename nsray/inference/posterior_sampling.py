"""Sampling of the posterior over equations of state, with the evidence of each hypothesis."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import chdtri
from threadpoolctl import threadpool_limits

from nsray.eos.priors import Prior
from nsray.eos.priors.registry import NAMED_PRIORS, get_prior_name
from nsray.errors import InputError
from nsray.inference.draws import Draws
from nsray.inference.goodness_of_fit import (
    MIN_FIT_P_VALUE,
    BestFit,
    build_no_fit_error,
    find_best_fit,
)
from nsray.inference.hypotheses import Inference, InferenceModel, get_hypothesis_names
from nsray.inference.hypothesis_result import HypothesisResult
from nsray.inference.results import Posterior
from nsray.inference.reweighting import reweight
from nsray.inference.sampling.bayes_factors import (
    MAX_LOG_EVIDENCE_GAP,
    MIN_EFFECTIVE_SAMPLES,
    LogEstimate,
)
from nsray.inference.sampling.sampler import (
    Batch,
    Evaluation,
    RegionSampler,
    WeightedSamples,
    sample,
    thin_samples,
)
from nsray.io.observation_builder import as_observations
from nsray.observations.base import Observation
from nsray.observations.intervals import DEFAULT_CREDIBLE_LEVEL
from nsray.observations.measured.stars import Stars

_PRIOR_SAMPLE_COUNT = 1000  # Effective prior draws per hypothesis: its prior fraction to 3%
_PRIOR_BATCH_SIZE, _MAX_PRIOR_DRAWS = 1000, 100_000
# A hypothesis within this log-evidence of the best is sampled enough for a precise evidence.
_COMPETITIVE_GAP = 6.0


class NotConverged(InputError):
    """The sampler reached `max_evaluations` with too few effective samples."""


@dataclass
class _ProgressTracker:
    """Forwards the completed fraction to a callback, and keeps it non-decreasing."""

    callback: Callable[[float], None]
    fraction: float = 0.0

    def __call__(self, fraction: float = 0.0) -> None:
        self.fraction = max(self.fraction, float(fraction))
        self.callback(self.fraction)


class _InitialState(NamedTuple):
    """The state of one hypothesis after sampling its prior."""

    model: InferenceModel
    prior: WeightedSamples  # Their evidence is the hypothesis's prior fraction.
    regions: list[RegionSampler]


def infer(
    observations: Stars | Observation | Iterable[Stars | Observation],
    seed: int = 0,
    settings: Inference | None = None,
    threads: int | None = None,
    progress: Callable[[str], None] = lambda _: None,
    watch: Callable[[float], None] = lambda _: None,
) -> Posterior:
    """Sample the posterior over equations of state, averaged over the hypotheses.

    Parameters
    ----------
    observations : Stars, Observation or an iterable of them
        The data.
    seed : int, default 0
        The random seed. The result does not depend on `threads`.
    settings : Inference, optional
        The model and the sampling effort.
    threads : int, optional
        The number of worker threads; by default, one per core.
    progress : callable, optional
        Receives status messages.
    watch : callable, optional
        Called frequently from every thread with the completed fraction, 0 to 1. An exception that
        it raises cancels the run.

    Returns
    -------
    Posterior
        The weighted draws and the evidence of each hypothesis.

    Raises
    ------
    NoFit
        If no equation of state in the prior fits the observations.
    NotConverged
        If `settings.max_evaluations` is reached with too few effective samples.
    InputError
        If an argument is invalid, or the prior has too few draws of a hypothesis.
    """
    settings = Inference() if settings is None else settings
    if not isinstance(settings, Inference):
        raise InputError(f"settings must be an nsray.Inference, not a {type(settings).__name__}.")
    all_observations = _collect_observations(observations, settings)
    validate_seed(seed)
    if settings.prior.is_finite_set:
        progress(f"Reweighting {settings.prior.family}")
        return Posterior(
            reweight(settings, all_observations), all_observations, settings, int(seed)
        )
    core_count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    )
    rng, tracker = np.random.default_rng(seed), _ProgressTracker(watch)
    # The sampler's threads use every core, so BLAS threads would only busy-wait.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads or core_count) as pool:
        progress(f"Sampling the {get_prior_name(settings.prior)} prior")
        states: dict[str, _InitialState] = {}
        for hybrid in (False, True):
            names = [name for name in settings.hypotheses if (name != "smooth") == hybrid]
            states |= _initialize_hypotheses(
                InferenceModel(settings, hybrid, all_observations), names, rng, pool, tracker
            )
        regions = [region for state in states.values() for region in state.regions]
        misfit_limit = chdtri(
            sum(observation.degrees_of_freedom for observation in all_observations), MIN_FIT_P_VALUE
        )
        targets = partial(_compute_targets, settings)
        samples = sample(
            regions, targets, settings.max_evaluations, misfit_limit, pool.map, tracker
        )
    return Posterior(_build_results(states, samples, rng), all_observations, settings, int(seed))


def infer_each(
    observations: Stars | Observation | Iterable[Stars | Observation],
    priors: Iterable[Prior | str] = ("all",),
    seed: int = 0,
    settings: Inference | None = None,
    progress: Callable[[str], None] = lambda _: None,
    watch: Callable[[float], None] = lambda _: None,
) -> dict[str, Posterior | InputError]:
    """Run `infer` under each of several priors.

    Parameters
    ----------
    observations : Stars, Observation or an iterable of them
        The data.
    priors : iterable of Prior or str, default ("all",)
        Values for `Inference.prior`; "all" expands to the shipped priors. Duplicates run once.
    seed, settings, progress, watch
        See `infer`.

    Returns
    -------
    dict of str to Posterior or InputError
        By prior name. A prior for which `infer` fails maps to its error.

    Raises
    ------
    InputError
        If `priors` is empty or invalid, or `infer` fails for every prior.
    """
    settings_by_name = dict[str, Inference]()
    for prior in (
        entry for item in priors for entry in (NAMED_PRIORS if item == "all" else [item])
    ):
        prior_settings = Inference(**dict(settings or Inference()) | {"prior": prior})
        if prior_settings in settings_by_name.values():
            continue
        is_yaml = str(prior).endswith((".yaml", ".yml"))
        name = Path(str(prior)).stem if is_yaml else get_prior_name(prior_settings.prior)
        if name in settings_by_name:
            name = f"{name} ({len(settings_by_name) + 1})"
        settings_by_name[name] = prior_settings
    all_observations, results = as_observations(observations), dict[str, Posterior | InputError]()
    for name, prior_settings in settings_by_name.items():
        try:
            results[name] = infer(
                all_observations, seed, prior_settings, progress=progress, watch=watch
            )
        except InputError as error:
            results[name] = error
    errors = [result for result in results.values() if isinstance(result, InputError)]
    if len(errors) == len(results):
        raise errors[0] if errors else InputError("priors is empty; give at least one prior.")
    return results


def summarize_priors(
    results: Mapping[str, Posterior | InputError], level: float = DEFAULT_CREDIBLE_LEVEL
) -> dict[str, Any]:
    """Summarize the results of several priors.

    Parameters
    ----------
    results : mapping of str to Posterior or InputError
        As `infer_each` returns them, with at least one posterior.
    level : float, default 0.9
        The credible level.

    Returns
    -------
    dict
        The summary of the first posterior, with every prior's summary or error under "priors".
    """
    priors = {
        name: result.summary(level) if isinstance(result, Posterior) else {"refusal": str(result)}
        for name, result in results.items()
    }
    first = next(summary for summary in priors.values() if "refusal" not in summary)
    return first | {"priors": priors}


def validate_seed(seed: int) -> None:
    """Validate a random seed.

    Parameters
    ----------
    seed : int
        The value to check.

    Raises
    ------
    InputError
        If it is not a non-negative integer.
    """
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"The seed must be a non-negative integer, not {seed!r}.")


def _collect_observations(observations: object, settings: Inference) -> list[Observation]:
    all_observations = as_observations([observations, settings.build_observations()])
    for observation in all_observations:
        if settings.min_mass and observation.mass_range[1] < settings.min_mass:
            raise InputError(
                f"{observation.name} is lighter than the {settings.min_mass:g} M☉ at which the "
                "mass prior starts. Lower the setting min_mass, or exclude the star."
            )
    return all_observations


def _initialize_hypotheses(
    model: InferenceModel,
    hypotheses: list[str],
    rng: Generator,
    pool: Executor,
    watch: _ProgressTracker,
) -> dict[str, _InitialState]:
    """Draw from the model's prior until the prior fraction of each named hypothesis is precise."""
    points, parts, priors = np.empty((0, len(model.parameter_names))), list[Evaluation](), {}
    evaluate = partial(model.evaluate, on_chunk=watch)
    while hypotheses and len(points) < _MAX_PRIOR_DRAWS:
        batches = rng.standard_normal((2 + len(parts) // 2, _PRIOR_BATCH_SIZE, points.shape[1]))
        points, parts = np.vstack([points, *batches]), [*parts, *pool.map(evaluate, batches)]
        evaluation = Evaluation.concatenate(parts)
        log_weights = evaluation.log_weight - math.log(len(points))
        masks = {name: get_hypothesis_names(evaluation.region) == name for name in hypotheses}
        priors = {
            name: WeightedSamples(points[mask], log_weights[mask]) for name, mask in masks.items()
        }
        if min(prior.effective_count for prior in priors.values()) >= _PRIOR_SAMPLE_COUNT:
            break
    states = {}
    for name, prior in priors.items():
        if prior.effective_count < MIN_EFFECTIVE_SAMPLES:
            raise InputError(
                f"Only {prior.effective_count:.0f} of {len(points):,} draws from the prior are "
                f"{name}. Widen the prior or its transition, or set another hypothesis."
            )
        states[name] = _InitialState(model, prior, [])
        for label in np.unique(evaluation.region[masks[name]]).tolist():
            batch = Batch.from_evaluation(points, evaluation, label, np.zeros(len(points)))
            if len(batch.points):
                region_rng = rng.spawn(1)[0]
                region = RegionSampler(
                    evaluate, label, name, prior.log_evidence, region_rng, [batch]
                )
                states[name].regions.append(region)
    return states


def _compute_targets(settings: Inference, log_evidences: Mapping[str, float]) -> dict[str, float]:
    """Compute the target effective sample size of each hypothesis from its posterior weight."""
    log_weights = {
        name: log_evidence + math.log(settings.hypotheses[name])
        for name, log_evidence in log_evidences.items()
    }
    total, targets = max(np.logaddexp.reduce(list(log_weights.values())), -1e300), {}
    for name, log_weight in log_weights.items():
        gap = total - log_weight
        minimum = 1.6 * MIN_EFFECTIVE_SAMPLES
        if gap < _COMPETITIVE_GAP:
            minimum = max(minimum, settings.effective_samples / 4)
        proportional = 1.12 * settings.effective_samples * math.exp(-gap)  # Thinning loses 10%.
        targets[name] = max(proportional, minimum) if gap < MAX_LOG_EVIDENCE_GAP + 2 else 0.0
    return targets


def _build_results(
    states: Mapping[str, _InitialState],
    posterior_samples: Mapping[str, WeightedSamples],
    rng: Generator,
) -> dict[str, HypothesisResult]:
    max_log_evidence = max(
        (samples.log_evidence for samples in posterior_samples.values()), default=-math.inf
    )
    outcomes, fits = {}, dict[str, BestFit]()
    for name, (model, prior, regions) in states.items():
        draws, evidence = None, LogEstimate.from_log_evidence(-math.inf, 0.0, 0.0, max_log_evidence)
        if name in posterior_samples and len((samples := posterior_samples[name]).points):
            error = math.sqrt(1 / samples.effective_count + 1 / prior.effective_count)
            evidence = LogEstimate.from_log_evidence(
                samples.log_evidence, error, samples.effective_count, max_log_evidence
            )
            samples = thin_samples(samples, rng)
            draws = Draws.from_points(name, model, samples.points, samples.weights)
        if regions:
            fits[name] = find_best_fit(
                model, np.vstack([region.select_best_points(100) for region in regions])
            )
        thinned_prior = thin_samples(prior, rng)
        thinned_prior = WeightedSamples(
            thinned_prior.points[: 2 * _PRIOR_SAMPLE_COUNT],
            thinned_prior.log_weights[: 2 * _PRIOR_SAMPLE_COUNT],
        )
        outcomes[name] = HypothesisResult(
            Draws.from_points(name, model, thinned_prior.points, thinned_prior.weights),
            draws,
            evidence,
            fits[name].p_value if regions else 0.0,
            sum(region.evaluation_count for region in regions),
            prior_probability=model.settings.hypotheses[name],
            prior_fraction=math.exp(prior.log_evidence),
        )
    _validate_results(outcomes, list(fits.values()), model)
    return outcomes


def _validate_results(
    outcomes: Mapping[str, HypothesisResult], fits: list[BestFit], model: InferenceModel
) -> None:
    budget_exhausted = any(
        outcome.evaluation_count >= model.settings.max_evaluations for outcome in outcomes.values()
    )
    if not (budget_exhausted or any(fit.p_value >= MIN_FIT_P_VALUE for fit in fits)):
        raise build_no_fit_error(fits, model.observations)
    combined = HypothesisResult.combine(outcomes)
    if combined.effective_samples < MIN_EFFECTIVE_SAMPLES:
        raise NotConverged(
            f"The sampler did not converge: it has {combined.effective_samples:.0f} effective "
            f"samples and needs {MIN_EFFECTIVE_SAMPLES}. Raise the setting max_evaluations."
        )
    if combined.fit_p_value < MIN_FIT_P_VALUE:
        raise build_no_fit_error(fits, model.observations)
