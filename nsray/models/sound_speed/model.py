"""Estimation of c_s² in six density segments, with calibrated intervals."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from nsray.errors import InputError
from nsray.models.base import Model, ModelResult, ResultTable
from nsray.models.calibration import QuantileRegressor, compute_set_features
from nsray.models.serialization import ModelCard, OnnxGraph
from nsray.observations.measured.stars import Stars

LEVELS = np.array([0.05, 0.5, 0.95])
CHIRAL_MAX_ENERGY_DENSITY = 168  # MeV/fm³, to within the width of the chiral EFT band
KERNEL_MASSES = np.array([1.2, 1.6, 2.0])[:, None, None]
MIN_SUBSET_COUNT = 64  # Used when there are more stars than network inputs
# A segment is constrained if its interval is below this fraction of the prior's width.
MAX_CONSTRAINED_WIDTH_RATIO = 0.75


@dataclass(frozen=True)
class SoundSpeedEstimate(ModelResult):
    """The squared speed of sound, in units of c², with segments along the last axis.

    Attributes
    ----------
    cs2 : ndarray
        Point estimate.
    cs2_low, cs2_high : ndarray
        Bounds of the 90% interval.
    prior_low, prior_high : ndarray
        Bounds of the prior's 90% interval.
    constrained : ndarray of bool
        Whether the interval is narrower than 75% of the prior's.
    segment_labels : list[str]
        Energy densities of each segment, in MeV/fm³.
    """

    maskable_fields = "cs2", "cs2_low", "cs2_high", "constrained"

    cs2: Any
    cs2_low: Any
    cs2_high: Any
    prior_low: Any
    prior_high: Any
    constrained: Any
    segment_labels: list[str] = field(kw_only=True)

    def format_table(self) -> ResultTable:
        """Format the estimate of a single set as a table with one row per segment."""
        rows = [
            (
                label,
                f"{self.cs2[k]:.2f}",
                f"{self.cs2_low[k]:.2f} to {self.cs2_high[k]:.2f}",
                f"{self.prior_low[k]:.2f} to {self.prior_high[k]:.2f}",
                "yes" if self.constrained[k] else "no",
            )
            for k, label in enumerate(self.segment_labels)
        ]
        header = ("ε [MeV/fm³]", "c_s²", "90% interval", "Prior's", "Constrained")
        note = "Where a segment is not constrained, its value is mostly the prior's."
        return ResultTable(header, rows, "" if self.constrained.all() else note)


class SoundSpeedEstimator(Model[SoundSpeedEstimate]):
    """A regression network from masses and radii to the speed of sound.

    Parameters
    ----------
    card : ModelCard
        Model metadata.
    graph : OnnxGraph
        The exported network.
    calibration : dict[str, ndarray]
        The prior's 90% interval ("prior") and a serialized quantile regressor for each segment.
    """

    def __init__(
        self, card: ModelCard, graph: OnnxGraph, calibration: dict[str, np.ndarray]
    ) -> None:
        super().__init__(card, graph)
        self._prior = calibration["prior"]
        self._segments = [
            QuantileRegressor.from_arrays(f"segment{k}", calibration)
            for k in range(self._prior.shape[1])
        ]

    @property
    def prior(self) -> dict[str, Any]:
        """The settings of the training prior."""
        (ensemble,) = self.card.config["ensembles"].values()
        return ensemble["prior"]

    @property
    def segment_labels(self) -> list[str]:
        """The energy densities of each segment, in MeV/fm³, as text."""
        ends = [f"{density:g}" for density in self.prior["densities"]]
        if self.prior["reading"] == "nodes":
            return [f"at {end}" for end in ends]
        return [f"{start} to {end}" for start, end in pairwise([CHIRAL_MAX_ENERGY_DENSITY, *ends])]

    def validate_stars(self, stars: Stars) -> None:
        """Validate stars against the training domain.

        Parameters
        ----------
        stars : Stars
            One set or many.

        Raises
        ------
        InputError
            If they are outside it. The message recommends `nsray infer`.
        """
        try:
            super().validate_stars(stars)
        except InputError as error:
            raise InputError(
                f"{error} `nsray infer` takes any stars.",
                path=error.path,
                line=error.line,
                column=error.column,
            ) from error

    def evaluate(self, table: np.ndarray) -> SoundSpeedEstimate:
        """Estimate c_s² without validating the input.

        Sets with more stars than network inputs are averaged over fixed subsets.

        Parameters
        ----------
        table : ndarray, shape (set_count, star_count, 5)
            Sets in the format of `Stars.table`.

        Returns
        -------
        SoundSpeedEstimate
            Arrays of shape (set_count, segment_count).
        """
        subsets = _build_subset_indices(table.shape[1], self.card.valid_for.stars[0])
        chunks = np.array_split(table, math.ceil(len(table) * len(subsets) / 4096))
        cs2, low, high = np.hstack([self._average_subsets(chunk[:, subsets]) for chunk in chunks])
        low, high = np.minimum(low.clip(0), cs2), np.maximum(high.clip(max=1), cs2)
        prior_low, prior_high = (np.broadcast_to(edge, cs2.shape) for edge in self._prior)
        constrained = high - low < MAX_CONSTRAINED_WIDTH_RATIO * (prior_high - prior_low)
        return SoundSpeedEstimate(
            cs2, low, high, prior_low, prior_high, constrained, segment_labels=self.segment_labels
        )

    def _average_subsets(self, subsets: np.ndarray) -> np.ndarray:
        """Return the estimate and both interval bounds, each averaged over a set's subsets."""
        features = compute_interval_features(self.graph, subsets.reshape(-1, *subsets.shape[2:]))
        low, _, high = np.stack([segment(features).T for segment in self._segments], axis=-1)
        values = np.array([features[:, : len(self._segments)], low, high])
        return values.reshape(3, *subsets.shape[:2], -1).mean(axis=2)


def compute_interval_features(graph: OnnxGraph, table: np.ndarray) -> np.ndarray:
    """Compute the features from which the intervals are regressed.

    The network receives no errors, so the features include precision-weighted radii.

    Parameters
    ----------
    graph : OnnxGraph
        The exported network.
    table : ndarray, shape (set_count, star_count, 5)
        Sets in the format of `Stars.table`.

    Returns
    -------
    ndarray, shape (set_count, feature_count)
        The network's outputs, the set features, and the kernel-weighted mean radius (km) and log
        total weight at each of `KERNEL_MASSES`.
    """
    mass, radius, _, radius_error, _ = np.moveaxis(table, -1, 0)
    weights = np.exp(-(((mass - KERNEL_MASSES) / 0.4) ** 2)) / (radius_error**2 + 0.01) + 1e-9
    totals = weights.sum(axis=-1)
    local_radii = (weights * radius).sum(axis=-1) / totals
    return np.column_stack(
        [graph(table), compute_set_features(table), *local_radii, *np.log(totals)]
    )


def _build_subset_indices(star_count: int, subset_size: int) -> np.ndarray:
    """Return deterministic subsets in which every star occurs equally often."""
    if star_count == subset_size:
        return np.arange(subset_size)[None]
    # The legacy generator, because NumPy guarantees that its stream never changes.
    shuffle = np.random.RandomState(0).permutation
    permutations = np.array(
        [shuffle(star_count) for _ in range(math.ceil(MIN_SUBSET_COUNT / star_count))]
    )
    windows = (np.arange(star_count)[:, None] + np.arange(subset_size)) % star_count
    return np.sort(permutations[:, windows].reshape(-1, subset_size), axis=1)


MODEL_CLASS = SoundSpeedEstimator
