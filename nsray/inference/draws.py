"""Weighted draws of equations of state, and credible intervals of their properties."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from nsray.compilation.decorators import FloatArray
from nsray.errors import InputError
from nsray.inference.hypotheses import InferenceModel
from nsray.observations.intervals import (
    DEFAULT_CREDIBLE_LEVEL,
    Interval,
    compute_quantile_levels,
    to_json_value,
)
from nsray.observations.likelihood.gaussian_mixtures import compute_effective_sample_size
from nsray.quantities import SUMMARY_QUANTITIES, Quantity, get_quantity
from nsray.stellar.branches import CurveSet
from nsray.stellar.observables import (
    compute_curve_values,
    compute_star_values,
)

_MIN_QUANTILE_SAMPLES = 20  # Minimum effective sample size of a reported quantile


def compute_weighted_quantiles(
    values: FloatArray,
    weights: FloatArray,
    levels: Sequence[float] = compute_quantile_levels(DEFAULT_CREDIBLE_LEVEL),
) -> FloatArray:
    """Compute weighted quantiles of the finite values.

    Parameters
    ----------
    values, weights : ndarray, shape (sample_count,)
        The samples and their weights, which need not be normalized.
    levels : sequence of float, default (0.5, 0.05, 0.95)
        Cumulative probabilities.

    Returns
    -------
    ndarray, shape (len(levels),)
        All NaN if the effective sample size is below 20.
    """
    valid = np.isfinite(values) & (weights > 0)
    values, weights = values[valid], weights[valid]
    if (
        not valid.any()
        or compute_effective_sample_size(weights / weights.max()) < _MIN_QUANTILE_SAMPLES
    ):
        return np.full(len(levels), np.nan)
    return np.quantile(values, levels, weights=weights, method="inverted_cdf")


def _compute_interval(values: FloatArray, weights: FloatArray, level: float) -> Interval:
    return Interval(
        *compute_weighted_quantiles(values, weights, compute_quantile_levels(level)).tolist()
    )


class HypothesisDraws(NamedTuple):
    """The weighted draws of one hypothesis.

    Attributes
    ----------
    hypothesis : str
        "smooth", "kinked" or "twins".
    model : InferenceModel
        The model that maps `points` to `curves`.
    points : ndarray, shape (draw_count, parameter_count)
        Standard normal coordinates.
    curves : CurveSet
        One curve per draw. For a fixed set of imported curves, `Branches`, which has no ensemble.
    weights : ndarray, shape (draw_count,)
        Importance weights.
    """

    hypothesis: str
    model: InferenceModel
    points: FloatArray
    curves: CurveSet
    weights: FloatArray


@dataclass(frozen=True, eq=False)
class Draws:
    """Weighted draws of equations of state.

    Attributes
    ----------
    parts : tuple of HypothesisDraws
        One per hypothesis. The weights of all parts sum to 1.
    """

    parts: tuple[HypothesisDraws, ...]

    @classmethod
    def from_points(
        cls, hypothesis: str, model: InferenceModel, points: FloatArray, weights: FloatArray
    ) -> Self:
        """Solve the curves of weighted points of one hypothesis.

        Parameters
        ----------
        hypothesis, model, points, weights
            See `HypothesisDraws`. The weights must sum to 1.

        Returns
        -------
        Draws
            With a single part.
        """
        return cls(
            (HypothesisDraws(hypothesis, model, points, model.solve_curves(points), weights),)
        )

    @classmethod
    def combine(cls, components: Iterable[tuple[Draws, float]]) -> Self:
        """Form a weighted mixture of several sets of draws.

        Parameters
        ----------
        components : iterable of (Draws, float)
            Each set and its relative weight.

        Returns
        -------
        Draws
            The normalized mixture.
        """
        parts = [
            part._replace(weights=weight * part.weights)
            for draws, weight in components
            for part in draws.parts
        ]
        total = sum(part.weights.sum() for part in parts)
        return cls(tuple(part._replace(weights=part.weights / total) for part in parts))

    @property
    def weights(self) -> FloatArray:
        """Normalized weights of all parts, shape (draw_count,)."""
        return np.concatenate([part.weights for part in self.parts])

    @property
    def effective_count(self) -> float:
        """Effective sample size, (Σw)² / Σw²."""
        return compute_effective_sample_size(self.weights)

    def evaluate(self, quantity: Callable[[CurveSet], np.ndarray]) -> FloatArray:
        """Evaluate a function of the curves for every draw.

        Parameters
        ----------
        quantity : callable
            Maps `CurveSet` to an array with one row per curve.

        Returns
        -------
        ndarray, shape (draw_count, ...)
            In the order of `weights`.
        """
        return np.concatenate([quantity(part.curves) for part in self.parts])

    def compute_interval(
        self, quantity: Callable[[CurveSet], FloatArray], level: float = DEFAULT_CREDIBLE_LEVEL
    ) -> Interval:
        """Compute the credible interval of a function of the curves.

        Parameters
        ----------
        quantity : callable
            Maps `CurveSet` to one value per curve.
        level : float, default 0.9
            The credible level.

        Returns
        -------
        Interval
            NaN if there are too few effective samples.
        """
        return _compute_interval(self.evaluate(quantity), self.weights, level)

    def stars_at(self, mass: float, column: str = "radius") -> tuple[FloatArray, FloatArray]:
        """Collect a property of every star of one mass. Twins split their curve's weight.

        Parameters
        ----------
        mass : float
            Gravitational mass, in M☉.
        column : str, default "radius"
            The stellar property.

        Returns
        -------
        values, weights : ndarray, shape (star_count,)
            The values are NaN where the curves lack `column`.
        """
        rows = []
        for part in self.parts:
            stars = part.curves.stars_at(mass)
            star_weights = part.weights[stars.curve] / np.bincount(stars.curve)[stars.curve]
            try:
                rows.append([compute_star_values(column, part.curves, stars), star_weights])
            except InputError:
                rows.append([np.nan * star_weights, star_weights])
        values, weights = np.hstack(rows)
        return values, weights

    def summarize_quantities(self, quantities: Iterable[Quantity], level: float) -> dict[str, Any]:
        """Compute the credible intervals of quantities, over the draws that have each.

        Parameters
        ----------
        quantities : iterable of Quantity
            Each has one value per curve or, like "radius_1_4", per star of one mass.
        level : float
            The credible level.

        Returns
        -------
        dict
            JSON-serializable, by name. An interval with too few effective samples is None.
        """
        intervals = {}
        for quantity in quantities:
            if quantity.domain == "star" and quantity.coordinate is not None:
                values, weights = self.stars_at(quantity.coordinate, quantity.base_name)
            else:
                values, weights = (
                    self.evaluate(partial(compute_curve_values, quantity)),
                    self.weights,
                )
            intervals[quantity.name] = to_json_value(_compute_interval(values, weights, level))
        return intervals

    def radius_at(self, mass: float, level: float = DEFAULT_CREDIBLE_LEVEL) -> Interval:
        """Compute the credible interval of the radius, over the draws with a star of `mass`.

        Parameters
        ----------
        mass : float
            Gravitational mass, in M☉.
        level : float, default 0.9
            The credible level.

        Returns
        -------
        Interval
            In km.
        """
        return _compute_interval(*self.stars_at(mass), level)

    def tidal_deformability_at(
        self, mass: float, level: float = DEFAULT_CREDIBLE_LEVEL
    ) -> Interval:
        """Compute the credible interval of Λ, over the draws that have a star of `mass`.

        Parameters
        ----------
        mass : float
            Gravitational mass, in M☉.
        level : float, default 0.9
            The credible level.

        Returns
        -------
        Interval
            Dimensionless.
        """
        return _compute_interval(*self.stars_at(mass, "tidal_deformability"), level)

    def band(
        self, quantity: str, energy_density: ArrayLike, level: float = DEFAULT_CREDIBLE_LEVEL
    ) -> FloatArray:
        """Compute credible intervals of an EOS quantity at given energy densities.

        Parameters
        ----------
        quantity : {"pressure", "sound_speed_squared", "trace_anomaly"}
            Pressure is in MeV/fm³; the others are dimensionless.
        energy_density : array_like, shape (point_count,)
            In MeV/fm³.
        level : float, default 0.9
            The credible level.

        Returns
        -------
        ndarray, shape (3, point_count)
            The median, lower limit and upper limit.

        Raises
        ------
        InputError
            If `quantity` is not registered as a function of the energy density.
        """
        if not (compute := get_quantity(quantity).compute_at_energy_density):
            raise InputError(f"{quantity} is not a function of the energy density.")
        values = self.evaluate(lambda curves: compute(curves.ensemble, energy_density))
        return np.column_stack(
            [_compute_interval(column, self.weights, level) for column in values.T]
        )

    def summary(self, level: float = DEFAULT_CREDIBLE_LEVEL) -> dict[str, Any]:
        """Summarize `SUMMARY_QUANTITIES` and the probability that a 2 M☉ star exists.

        Parameters
        ----------
        level : float, default 0.9
            The credible level.

        Returns
        -------
        dict
            JSON-serializable. An interval with too few effective samples is None.
        """
        summary = self.summarize_quantities(SUMMARY_QUANTITIES, level)
        return summary | {"share_reaching_2_0": min(float(self.stars_at(2.0)[1].sum()), 1.0)}
