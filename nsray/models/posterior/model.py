"""Scoring of observations with the neural posterior."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nsray.errors import InputError
from nsray.io.observation_files import is_observation
from nsray.models.base import Model, find_inconsistent_sets
from nsray.models.posterior import layout, training_domain
from nsray.models.posterior.approximation import Approximation
from nsray.models.posterior.gaussian_fit import compute_star_mass, fit_gaussian
from nsray.models.serialization import ModelCard, OnnxGraph
from nsray.observations.measured.consistency import NoFit, find_outlier_row, format_contradiction
from nsray.observations.measured.source_names import DEFAULT_NAME, require_distinct
from nsray.observations.measured.stars import Stars, iter_flattened
from nsray.observations.measured.summaries import (
    PULSAR,
    GaussianSummary,
    GriddedDensity,
    build_summaries,
    build_summary_array,
    convert_to_equivalent_radii,
)

INITIAL_RADIUS_WINDOW = 12.0, 1.5  # Center and width (km) of the window for the first Gaussian fit
MIN_WINDOW_WIDTH = 0.4  # km
MAX_MISFIT = 0.4  # RMS difference in ln L between a density and its Gaussian fit
_OUTPUT_SIZES = (
    layout.QUANTITY_COUNT * len(layout.DEVIATES),
    len(layout.JOINT_ROWS) ** 2,
    len(layout.HYPOTHESES),
)


def split_outputs(outputs: np.ndarray) -> tuple[np.ndarray, ...]:
    """Split the network's flat output into its parts.

    Parameters
    ----------
    outputs : ndarray, shape (set_count, output_count)
        Output of `PosteriorNetwork`.

    Returns
    -------
    quantiles : ndarray, shape (set_count, quantity_count, deviate_count)
        Marginal quantiles.
    correlation_cholesky : ndarray, shape (set_count, 4, 4)
        Cholesky factor of the copula.
    probabilities : ndarray, shape (set_count, 3)
        Probabilities of `layout.HYPOTHESES`.
    ood_statistics : ndarray, shape (set_count, 5)
        Values of `layout.OOD_STATISTICS`.
    """
    quantiles, correlation_cholesky, probabilities, ood_statistics = np.hsplit(
        outputs, np.cumsum(_OUTPUT_SIZES)
    )
    shape = len(outputs), len(layout.JOINT_ROWS), len(layout.JOINT_ROWS)
    return (
        quantiles.reshape(shape[0], layout.QUANTITY_COUNT, -1),
        correlation_cholesky.reshape(shape),
        probabilities,
        ood_statistics,
    )


class NeuralPosterior(Model[Approximation]):
    """An amortized posterior for radii, pulsar masses and binary neutron star mergers.

    Parameters
    ----------
    card : ModelCard
        Model metadata.
    graph : OnnxGraph
        The exported network.
    calibration : dict[str, ndarray]
        The prior's quantiles ("prior"), hypothesis probabilities ("odds") and name ("prior_name"),
        and the upper limits of the out-of-distribution statistics ("limits").
    """

    takes_observations = True

    def __init__(
        self, card: ModelCard, graph: OnnxGraph, calibration: dict[str, np.ndarray]
    ) -> None:
        super().__init__(card, graph)
        self._calibration = calibration

    @property
    def settings(self) -> dict[str, Any]:
        """The `nsray.Inference` settings used in training. All others have their defaults."""
        recipe = self.card.config["models"][self.card.name]
        return {name: recipe[name] for name in ("prior", "transition")}

    def score(self, stars: Any) -> Approximation:
        """Approximate the posterior of one set of observations or many.

        Parameters
        ----------
        stars : Stars, Observation or iterable
            Observations as for `nsray.infer`, or `Stars` with many sets.

        Returns
        -------
        Approximation
            Among many sets, inconsistent and out-of-distribution ones have a `refusal`.

        Raises
        ------
        InputError
            If an observation is unsupported or outside the training ranges, or a single set is out
            of distribution.
        NoFit
            If there is a single set and no curve fits it.
        """
        if isinstance(stars, Stars) and stars.mass.ndim > 1:
            results = self.evaluate(self._build_batch_rows(stars))
            inconsistencies = find_inconsistent_sets(stars)
            refusals = np.where(inconsistencies != "", inconsistencies, results.refusal)
            return results.mask_rejected_sets(refusals) if any(refusals) else results
        observations = list(iter_flattened(stars))
        if (result := self.evaluate(self._build_set_rows(observations))[0]).refusal:
            raise InputError(result.refusal)
        return replace(result, observations=observations)

    def _build_batch_rows(self, stars: Stars) -> np.ndarray:
        training_domain.validate_count(stars.count, self.card.name)
        if stars.has_asymmetric_errors:
            return np.vstack(
                [
                    self._fit_gaussian_rows(*self._collect_summaries([star_set]))
                    for star_set in stars
                ]
            )
        training_domain.validate_rows(
            rows := self._convert_stars(stars), stars.format_label, self.card.name
        )
        return rows

    def evaluate(self, table: np.ndarray) -> Approximation:
        """Evaluate sets without range checks.

        Parameters
        ----------
        table : ndarray, shape (set_count, observation_count, 8)
            Observations, with the fields of `GaussianSummary`.

        Returns
        -------
        Approximation
            One entry per set. Out-of-distribution sets have a `refusal`.
        """
        *parts, ood_statistics = split_outputs(self.graph(table))
        results = Approximation(
            *parts,
            prior_quantiles=self._calibration["prior"],
            prior_probabilities=self._calibration["odds"],
            prior_name=str(self._calibration["prior_name"]),
        )
        exceeds_limit = ~(ood_statistics <= self._calibration["limits"])
        messages = [
            training_domain.format_ood_message(statistic, self.card.name)
            for statistic in layout.OOD_STATISTICS
        ]
        refusals = np.select(list(exceeds_limit.T), messages, "").astype(object)
        return results.mask_rejected_sets(refusals) if exceeds_limit.any() else results

    def _convert_stars(self, stars: Stars) -> np.ndarray:
        if (tidal := np.isfinite(np.atleast_1d(stars.tidal_deformability))).any():
            raise self._create_unsupported_error(
                stars.format_label(np.argwhere(tidal)[0]), "a Λ at a mass"
            )
        return build_summary_array(stars)

    def _create_unsupported_error(self, name: str, kind: str) -> InputError:
        return InputError(
            f"{self.card.name} takes radii, radio masses and mergers of two neutron stars, but "
            f"not {name} ({kind}). {training_domain.INFER_HINT}"
        )

    def _collect_summaries(
        self, observations: Sequence[Any]
    ) -> tuple[list[str], list[GaussianSummary | GriddedDensity]]:
        names: list[str] = []
        explicit_names: list[str] = []
        summaries: list[GaussianSummary | GriddedDensity] = []
        for observation in observations:
            if isinstance(observation, Stars) and observation.mass.ndim < 2:
                summaries += build_summaries(observation, self._convert_stars(observation)[0])
                names += [observation.format_label([index]) for index in range(observation.count)]
                explicit_names += observation.name or ()
            elif not is_observation(observation):
                raise InputError(
                    f"{self.card.name} takes Stars or a list of observations, not this "
                    f"{type(observation).__name__}. Read a file with nsray.read_observations."
                )
            elif summary := observation.to_network_input():
                summaries.append(summary)
                names.append(observation.name)
                if not DEFAULT_NAME.fullmatch(observation.name):
                    explicit_names.append(observation.name)
            else:
                raise self._create_unsupported_error(observation.name, observation.kind)
        require_distinct(explicit_names)
        return names, summaries

    def _build_set_rows(self, observations: Sequence[Any]) -> np.ndarray:
        """Build the network input of one set, raising `NoFit` if no curve fits it."""
        training_domain.validate_count(
            sum(item.count if isinstance(item, Stars) else 1 for item in observations),
            self.card.name,
        )
        names, summaries = self._collect_summaries(observations)
        rows = self._fit_gaussian_rows(names, summaries)
        size_indices = np.flatnonzero(rows[0, :, 0] != PULSAR)
        if len(size_indices):
            (outlier_index,) = find_outlier_row(convert_to_equivalent_radii(rows[:, size_indices]))
            if outlier_index >= 0:
                raise NoFit(format_contradiction(names[size_indices[outlier_index]]))
        # Sorted, so that rounding is independent of input order
        return rows[:, np.lexsort(rows[0].T)]

    def _fit_gaussian_rows(
        self, names: list[str], summaries: list[GaussianSummary | GriddedDensity]
    ) -> np.ndarray:
        rows = _stack_rows(
            summary
            if isinstance(summary, GaussianSummary)
            else fit_gaussian(summary, *INITIAL_RADIUS_WINDOW)[0]
            for summary in summaries
        )
        training_domain.validate_rows(rows, lambda index: names[index[1]], self.card.name)
        if all(isinstance(summary, GaussianSummary) for summary in summaries):
            return rows
        radius = split_outputs(self.graph(rows))[0][0, layout.ROWS["radius"]]
        return _stack_rows(
            self._refit_gaussian(name, summary, radius)
            for name, summary in zip(names, summaries, strict=True)
        )

    def _refit_gaussian(
        self, name: str, summary: GaussianSummary | GriddedDensity, radius: np.ndarray
    ) -> GaussianSummary:
        """Refit a density in the radius window that the first pass predicted at its mass."""
        if isinstance(summary, GaussianSummary):
            return summary
        mass = compute_star_mass(summary.summary)
        low, middle, high = (
            np.interp(mass, layout.MASSES, radius[:, np.abs(layout.DEVIATES - z).argmin()])
            for z in (-1.645, 0, 1.645)
        )
        row, misfit = fit_gaussian(summary, middle, max((high - low) / 2.5, MIN_WINDOW_WIDTH))
        if not misfit <= MAX_MISFIT:
            raise InputError(
                f"The likelihood of {name} is too far from a Gaussian for {self.card.name}. "
                + training_domain.INFER_HINT
            )
        return row


def _stack_rows(rows: Iterable[GaussianSummary]) -> np.ndarray:
    return np.array([list(rows)], np.float32)


MODEL_CLASS = NeuralPosterior
