"""Comparison of given equations of state with the data, and with the evidence of a prior."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nsray.compilation.decorators import FloatArray
from nsray.eos.priors.registry import get_prior_name
from nsray.errors import InputError
from nsray.inference.checks.candidate_models import ModelGroup, group_models, read_models
from nsray.inference.checks.leave_one_out import strip_evidence
from nsray.inference.goodness_of_fit import NoFit, compute_p_values
from nsray.inference.hypotheses import Inference, InferenceModel
from nsray.inference.posterior_sampling import NotConverged, infer
from nsray.io.curve_sets import CurveSetLike
from nsray.io.observation_builder import as_observations
from nsray.observations.base import Observation
from nsray.observations.intervals import to_json_value
from nsray.observations.likelihood.curve_segments import CurveSegments
from nsray.observations.measured.stars import Stars
from nsray.stellar.branches import Branches

_MAX_PRIOR_RUNS = 8  # One run of the prior per distinct set of applicable observations


class ComparisonResult(NamedTuple):
    """The comparison of one model with the data.

    Attributes
    ----------
    name : str
        The model's unique name.
    curve : Branches
        Its stable branches.
    log_likelihoods, misfits : ndarray, shape (observation_count,)
        ln L, and the χ² at the closest star. NaN where the observation does not apply.
    p_value : float
        The goodness of fit; see `compute_p_values`.
    log_bayes_factor : float
        Over the prior, on the same observations; NaN if unavailable.
    ends_early : bool
        Whether the curve ends before its maximum mass.
    notes : tuple of str
        Messages on the model.
    """

    name: str
    curve: Branches
    log_likelihoods: FloatArray
    misfits: FloatArray
    p_value: float
    log_bayes_factor: float
    ends_early: bool
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Comparison:
    """The result of `compare`.

    Attributes
    ----------
    observations : list of Observation
        The data, followed by the observations that `settings` adds.
    models : list of ComparisonResult
        In input order.
    settings : Inference
        The settings of the reference prior.
    notes : list of str
        Messages on skipped files and missing Bayes factors.
    """

    observations: list[Observation]
    models: list[ComparisonResult]
    settings: Inference
    notes: list[str]

    @property
    def curves(self) -> dict[str, Branches]:
        """Curves by name, in order of decreasing p-value, for `nsray.draw_curves`."""
        ranks = np.argsort([-model.p_value for model in self.models], kind="stable")
        return {self.models[rank].name: self.models[rank].curve for rank in ranks}

    def summary(self) -> dict[str, Any]:
        """Summarize as JSON-serializable values. None is unknown, or −∞ if "ruled_out"."""
        return {
            "models": [self._summarize_model(model) for model in self.models],
            "prior": get_prior_name(self.settings.prior),
            "notes": self.notes,
        }

    def _summarize_model(self, model: ComparisonResult) -> dict[str, Any]:
        rows = zip(self.observations, model.log_likelihoods, model.misfits, strict=True)
        return {
            "name": model.name,
            "log_bayes_factor": to_json_value(model.log_bayes_factor),
            "p_value": to_json_value(model.p_value),
            "ruled_out": bool((model.log_likelihoods == -np.inf).any()),
            "radius_1_4": to_json_value(model.curve.radius_at(1.4)[0]),
            "max_mass": to_json_value(model.curve.max_mass[0]),
            "ends_early": model.ends_early,
            "observations": [
                {
                    "name": observation.name,
                    "judged": not math.isnan(log_likelihood),
                    "log_likelihood": to_json_value(log_likelihood),
                    "misfit": to_json_value(misfit),
                }
                for observation, log_likelihood, misfit in rows
            ],
            "notes": list(model.notes),
        }


def compare(
    observations: Stars | Observation | Iterable[Stars | Observation],
    models: CurveSetLike | Iterable[CurveSetLike] | Mapping[str, CurveSetLike],
    seed: int = 0,
    settings: Inference | None = None,
    progress: Callable[[str], None] = lambda _: None,
    watch: Callable[[float], None] = lambda _: None,
    *,
    columns: str | None = None,
    units: str | None = None,
    crust: bool | None = None,
) -> Comparison:
    """Compute the likelihood, p-value and Bayes factor of given models.

    If a model ends early or lacks a measured quantity, the affected observations are omitted both
    from its likelihood and from the evidence of the prior.

    Parameters
    ----------
    observations : Stars, Observation or an iterable of them
        The data.
    models : model, iterable of models, or mapping of str to model
        Each is a file, a directory, a built-in name, an EOS, an ensemble or curves.
    seed, settings, progress, watch
        See `infer`, which computes the evidence of the prior.
    columns, units, crust
        See `read_eos`.

    Returns
    -------
    Comparison
        One result per model.

    Raises
    ------
    InputError
        If an observation or a model is invalid, or `settings.masses` has free parameters.
    """
    settings = settings or Inference()
    if settings.masses.limits:
        raise InputError(
            "compare fits no parameters; give each population in masses one mean and one width."
        )
    all_observations = as_observations([observations, settings.build_observations()])
    named_models, file_notes = read_models(models, columns=columns, units=units, crust=crust)
    # Fix the mass prior, so that it is the same for every subset of the observations.
    min_mass = InferenceModel(settings, False, all_observations).min_mass
    common_settings = strip_evidence(settings).model_copy(update={"min_mass": min_mass})

    results_by_index: dict[int, ComparisonResult] = {}
    for group in group_models(named_models):
        (log_likelihoods, misfits), missing_notes = _compute_likelihoods(
            group, all_observations, common_settings
        )
        for row, index in enumerate(group.model_indices):
            name, model = named_models[index]
            model_terms = log_likelihoods[:, row], misfits[:, row]
            p_value = _compute_p_value(misfits[:, row], all_observations)
            notes = *getattr(model, "notes", ()), *_collect_notes(group, row), *missing_notes
            ends_early = bool(group.ends_early[row])
            results_by_index[index] = ComparisonResult(
                name, group.branches[[row]], *model_terms, p_value, math.nan, ends_early, notes
            )
    results = [results_by_index[index] for index in range(len(named_models))]
    evidences, notes_on_prior = _compute_evidences(
        results, all_observations, seed, common_settings, progress, watch
    )
    needs_max_mass = "up_to_max_mass" in dict(settings.masses).values()
    corrections = {
        rows: InferenceModel(
            common_settings, False, [all_observations[i] for i in rows]
        ).population_correction
        for rows in evidences
    }
    for index, result in enumerate(results):
        rows = _find_applicable_rows(result)
        if rows in evidences and not (result.ends_early and needs_max_mass):
            log_bayes_factor = np.nansum(result.log_likelihoods) - evidences[rows]
            log_bayes_factor += corrections[rows].interpolate(result.curve.max_mass).item()
            results[index] = result._replace(log_bayes_factor=float(log_bayes_factor))
    return Comparison(all_observations, results, settings, file_notes + notes_on_prior)


def _compute_likelihoods(
    group: ModelGroup, all_observations: Sequence[Observation], settings: Inference
) -> tuple[FloatArray, list[str]]:
    """Return log-likelihoods and misfits, shape (2, observations, models), and error notes."""
    segments = CurveSegments.from_curves(
        group.curves, settings.min_mass or 0.0, settings.masses.step
    )
    weighted_segments = settings.masses.weight_segments(
        segments, np.empty((len(group.model_indices), 0))
    )
    results, missing_notes = (
        np.full((2, len(all_observations), len(group.model_indices)), np.nan),
        [],
    )
    for row, observation in enumerate(all_observations):
        try:
            log_likelihoods, misfits = observation.compare(
                weighted_segments.get(observation.population, segments)
            )
        except InputError as error:
            missing_notes.append(str(error))
        else:
            values = np.fmax(log_likelihoods, -np.inf), np.fmin(np.maximum(misfits, 0), np.inf)
            results[:, row] = np.where(group.covers(observation, log_likelihoods), values, np.nan)
    return results, missing_notes


def _collect_notes(group: ModelGroup, row: int) -> list[str]:
    notes = list(group.curves.get_notes(row))
    if group.ends_early[row]:
        notes.insert(0, f"It ends at {group.branches.max_mass[row]:.2f} M☉, still rising.")
    return notes


def _compute_p_value(misfits: FloatArray, all_observations: Sequence[Observation]) -> float:
    if not len(rows := np.flatnonzero(~np.isnan(misfits))):
        return math.nan
    return float(
        compute_p_values(misfits[rows, None], [all_observations[row] for row in rows.tolist()])[0]
    )


def _find_applicable_rows(model: ComparisonResult) -> tuple[int, ...]:
    return tuple(np.flatnonzero(~np.isnan(model.log_likelihoods)).tolist())


def _compute_evidences(
    models: Sequence[ComparisonResult],
    all_observations: Sequence[Observation],
    seed: int,
    settings: Inference,
    progress: Callable[[str], None],
    watch: Callable[[float], None],
) -> tuple[dict[tuple[int, ...], float], list[str]]:
    """Compute the prior's log-evidence per observation subset, with notes on missing ones."""
    evidences, notes = {}, []
    counts = Counter(subset for subset in map(_find_applicable_rows, models) if subset)
    subsets = sorted(
        counts, key=lambda subset: (len(subset) < len(all_observations), -counts[subset])
    )
    for subset in subsets[:_MAX_PRIOR_RUNS]:
        progress(
            f"Sampling the {get_prior_name(settings.prior)} prior, for {len(subset)} observations"
        )
        try:
            subset_observations = [all_observations[row] for row in subset]
            evidences[subset] = infer(subset_observations, seed, settings, watch=watch).log_evidence
        except (NoFit, NotConverged) as error:
            notes.append(f"The prior gives no evidence, and so no Bayes factor. {error}")
    if skipped_count := sum(counts[subset] for subset in subsets[_MAX_PRIOR_RUNS:]):
        notes.append(
            f"{skipped_count:,} models have no Bayes factor: they end in too many different "
            "places, and each place takes a run of the prior. Compare them by themselves."
        )
    return evidences, list(dict.fromkeys(notes))
