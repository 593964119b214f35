"""Likelihoods of gravitational-wave events.

The chirp mass is measured so precisely that the integral over both masses is in effect one over
their ratio q. The signal constrains mainly Λ̃ = a₁Λ₁ + a₂Λ₂, so the density of samples is estimated
in (q, √Λ̃, a₁Λ₁/Λ̃): there its ridge is parallel to an axis, and its support is a box.
"""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nsray.compilation.decorators import FloatArray
from nsray.errors import InputError
from nsray.observations.base import (
    MAX_RECORD_CELLS,
    MAX_RECORD_TERMS,
    ErrorBar,
    Measurement,
    Observation,
    to_finite_array,
    validate_range,
)
from nsray.observations.likelihood.curve_segments import CurveSegments
from nsray.observations.likelihood.merger_integrals import (
    allocate_workspace,
    integrate_lambda_tilde,
    integrate_merger_grid,
)
from nsray.observations.measured import summaries
from nsray.observations.measured.binaries import (
    UNMEASURED_RATIO_RANGE,
    compute_chirp_mass,
    compute_component_masses,
    compute_tidal_weights,
)
from nsray.observations.mergers.base import MergerObservation
from nsray.observations.mergers.density import MergerDensity, estimate_density
from nsray.observations.weighted_samples import prepare_samples

_ROUND_OFF = 1e-6  # A Λ of smaller magnitude is treated as zero.
_MAX_NEUTRON_STAR_MASS = 3.2  # M☉ (Rhoades and Ruffini 1974)
_MAX_RELATIVE_CHIRP_ERROR = (
    0.005  # Above this relative error, the chirp mass is also integrated over.
)
_RATIO_NODE_COUNT = 12


class Merger(MergerObservation):
    """Posterior samples of a gravitational-wave event.

    The priors are assumed to have been flat in the masses and in both Λ. A body whose Λ is zero in
    all samples, or whose mass exceeds 3.2 M☉ with probability above 0.99, is a black hole and need
    not lie on the curve.

    Parameters
    ----------
    mass_1, mass_2 : array_like, shape (sample_count,)
        Source-frame masses in M☉, in either order.
    lambda_1, lambda_2 : array_like, shape (sample_count,), optional
        Dimensionless tidal deformabilities of the two bodies.
    weight : array_like, shape (sample_count,), optional
        Non-negative weights; equal by default.
    name : str, default "merger"
        Label in results and error messages.
    lambda_tilde : array_like, shape (sample_count,), optional
        Binary tidal deformability Λ̃, instead of `lambda_1` and `lambda_2`.

    Raises
    ------
    InputError
        If the deformabilities are missing or given in both forms, a value is out of range, the
        lengths differ, the effective sample size is below 100, or both bodies are black holes.
    """

    kind = record_type = "merger"
    degrees_of_freedom = 2

    def __init__(
        self,
        mass_1: ArrayLike,
        mass_2: ArrayLike,
        lambda_1: ArrayLike | None = None,
        lambda_2: ArrayLike | None = None,
        weight: ArrayLike | None = None,
        name: str = "merger",
        *,
        lambda_tilde: ArrayLike | None = None,
    ) -> None:
        self.name = name
        deformabilities = [x for x in (lambda_1, lambda_2, lambda_tilde) if x is not None]
        if len(deformabilities) != (2 if lambda_tilde is None else 1):
            raise InputError(f"{name}: give lambda_1 and lambda_2, or else lambda_tilde.")
        columns = [validate_range(name, "mass", mass, (0.1, 200)) for mass in (mass_1, mass_2)]
        columns += [
            validate_range(name, "deformability", x, (-_ROUND_OFF, 1e6)) for x in deformabilities
        ]
        points, weights, self.effective_count = prepare_samples(name, columns, weight)
        masses, tidal = points.T[:2], np.where(points.T[2:] < _ROUND_OFF, 0.0, points.T[2:])

        is_black_hole = ((masses > _MAX_NEUTRON_STAR_MASS) @ weights > 0.99) | ~tidal.any(axis=1)
        if is_black_hole.all():
            raise InputError(f"{name}: no body is a neutron star with a measured Λ.")
        if is_black_hole.any():
            self.kind, star_index = "merger with a black hole", int(is_black_hole.argmin())
            tidal_weight = compute_tidal_weights(masses[1] / masses[0])[star_index]
            star_tidal = tidal[star_index] if lambda_tilde is None else tidal[0] / tidal_weight
            self._nodes, self._density = _fit_single_star(masses[star_index], star_tidal, weights)
            lighter_mass = masses[star_index]
        else:
            self._nodes, self._density = _fit_binary(masses, tidal, weights)
            lighter_mass = masses.min(axis=0)
        self.mass_range = (float(self._nodes[:, 1].min()), float(lighter_mass.max()))

    def compare(self, segments: CurveSegments) -> FloatArray:
        """Integrate the estimated density over the pairs of stars on each curve.

        Parameters
        ----------
        segments : CurveSegments
            The curves to evaluate.

        Returns
        -------
        ndarray, shape (2, curve_count)
            Log-likelihood and misfit, as in `Observation.compare`.
        """
        segments.require_column("tidal_deformability", self.name)
        workspace = allocate_workspace(self._nodes)
        result = integrate_merger_grid(
            segments.pieces, segments.edges, self._nodes, self._density.values, workspace
        )
        result[1] = np.maximum(result[1], 0.0)
        return result

    def to_values(self) -> dict[str, Any]:
        """Return the mass nodes and the estimated density, but not the samples."""
        density = self._density._asdict()
        grid = density.pop("values")
        return {"nodes": self._nodes, "mass_range": self.mass_range, **density, "grid": grid}

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> Self:
        """Restore the nodes and the density; see `Observation.from_values`."""
        grid, nodes, layers = (to_finite_array(values[key]) for key in ("grid", "nodes", "layers"))
        # The compiled integral does no bounds checking.
        has_valid_shapes = grid.ndim == 3 and min(grid.shape) > 1 and nodes.shape[1:] == (6,)
        if not has_valid_shapes or len(nodes) > MAX_RECORD_TERMS:
            raise ValueError("grid or nodes has an invalid shape")
        if not np.isin(nodes[:, 5], np.arange(len(grid))).all():
            raise ValueError("nodes has a layer index outside grid")
        merger = cls.__new__(cls)
        merger._nodes = nodes
        merger._density = MergerDensity(grid, layers, values["layer_weight"], values["root_step"])
        merger.mass_range = (float(values["mass_range"][0]), float(values["mass_range"][1]))
        return merger

    def to_network_input(self) -> summaries.GriddedDensity | None:
        """Return the likelihood in q and Λ̃, assuming Λ ∝ M⁻⁶; None if a body is a black hole."""
        if not self._nodes[0, 0]:  # A black hole
            return None
        values, ratios, _, root_step = self._density
        heavy, light = compute_tidal_weights(ratios)
        splits = (values.shape[2] - 1) / (1 + light / (heavy * ratios**6))
        split_weights = (1 - abs(np.arange(values.shape[2]) - splits[:, None])).clip(0)
        chirps, weights = compute_chirp_mass(*self._nodes.T[:2]), self._nodes[:, 2]
        chirp = np.average(chirps, weights=weights)
        error = np.average((chirps - chirp) ** 2, weights=weights) ** 0.5
        tidal = (root_step * np.arange(1, values.shape[1])) ** 2
        density = np.einsum("qxs,qs->qx", values[:, 1:], split_weights)
        return summaries.GriddedDensity(
            summaries.GaussianSummary(summaries.MERGER, chirp, error), ratios, tidal, density
        )


class FittedMerger(Merger):
    """A stored merger whose density grid is a low-rank factorization.

    Instead of a `grid`, its record has `factors`, three arrays of shape (term_count, axis_length),
    and a constant `floor`. The grid is the sum of their outer products, plus `floor`.
    """

    record_type = "fitted merger"
    _values: dict[str, Any]

    def to_values(self) -> dict[str, Any]:
        """Return the values that the merger was restored from."""
        return self._values

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> Self:
        """Expand the factors; see `Observation.from_values`."""
        factors = [to_finite_array(factor) for factor in values["factors"]]
        cell_count = math.prod(factor.shape[1] for factor in factors)
        if len(factors[0]) > MAX_RECORD_TERMS or cell_count > MAX_RECORD_CELLS:
            raise ValueError(
                f"factors exceeds {MAX_RECORD_TERMS} terms or {MAX_RECORD_CELLS:,} grid cells"
            )
        grid = np.einsum("ki,kj,kl->ijl", *factors, order="C") + values["floor"]
        merger = super().from_values(values | {"grid": grid})
        merger._values = {"factors": values["factors"], "floor": values["floor"]} | values
        return merger


def _fit_binary(
    masses: FloatArray, tidal: FloatArray, weights: FloatArray
) -> tuple[FloatArray, MergerDensity]:
    q, chirp = masses.min(axis=0) / masses.max(axis=0), compute_chirp_mass(*masses)
    lambda_tilde, split = tidal[0], None
    if len(tidal) == 2:
        heavy, light = compute_tidal_weights(q) * np.where(
            masses[0] < masses[1], tidal[::-1], tidal
        )
        lambda_tilde = heavy + light + 1e-12
        split = heavy / lambda_tilde

    def compute_prior_density(ratio: FloatArray, root: FloatArray) -> FloatArray:
        """dΛ₁ dΛ₂ = 2 x³ / (a₁ a₂) dx d(split), with x = √Λ̃."""
        return 2 * root**3 / np.prod(compute_tidal_weights(ratio), axis=0)

    density = estimate_density(
        q, (min(q.min(), 0.99), 1.0), lambda_tilde, split, weights, compute_prior_density
    )
    error = float(np.sqrt(np.cov(chirp, aweights=weights)))
    layer_weights = np.full(len(density.layers), density.layer_weight)
    nodes = _build_mass_nodes(
        Measurement(float(weights @ chirp), error, error), density.layers, layer_weights
    )
    nodes[:, 3:5] /= density.root_step**2
    return nodes, density


def _fit_single_star(
    mass: FloatArray, tidal: FloatArray, weights: FloatArray
) -> tuple[FloatArray, MergerDensity]:
    limits = mass.min() - 1e-4, mass.max() + 1e-4
    density = estimate_density(mass, limits, tidal, None, weights, lambda _, root: 2 * root)
    layers = np.arange(len(density.layers))
    columns = 0.0, density.layers, density.layer_weight, 0.0, density.root_step**-2, layers
    return np.column_stack(np.broadcast_arrays(*columns)), density


def _build_mass_nodes(
    chirp: Measurement, ratios: FloatArray, layer_weights: FloatArray
) -> FloatArray:
    """Build the nodes of the mass integral, with Gauss-Hermite quadrature in the chirp mass."""
    is_broad = max(chirp.low, chirp.high) > _MAX_RELATIVE_CHIRP_ERROR * chirp.value
    offsets, quadrature_weights = np.polynomial.hermite_e.hermegauss(5 if is_broad else 1)
    widths = np.interp(offsets, [-1e-9, 1e-9], [chirp.low, chirp.high]) + 1e-12
    masses = np.maximum(chirp.value + widths * offsets, 0.1)[:, None]
    # The factor 2 counts both orderings of the masses.
    weights = 2 * np.outer(
        quadrature_weights * widths / (quadrature_weights @ widths), layer_weights
    )
    layers = np.arange(len(ratios))
    columns = (
        *compute_component_masses(masses, ratios),
        weights,
        *compute_tidal_weights(ratios),
        layers,
    )
    return np.column_stack([column.ravel() for column in np.broadcast_arrays(*columns)])


class MeasuredMerger(MergerObservation):
    """A binary neutron star merger, given by its chirp mass and Λ̃.

    Each error is one standard deviation, or a pair (lower, upper).

    Parameters
    ----------
    chirp_mass : float
        Source-frame chirp mass in M☉.
    lambda_tilde : float
        Binary tidal deformability Λ̃.
    lambda_tilde_error : float or tuple of float
        Must be positive.
    chirp_mass_error : float or tuple of float, default 0
        In M☉.
    mass_ratio : float, optional
        The lighter mass over the heavier. By default it is uniform on 0.7 to 1, as that of GW170817
        nearly is.
    mass_ratio_error : float or tuple of float, optional
        Required with `mass_ratio`.
    name : str, default "merger"
        Label in results and error messages.

    Raises
    ------
    InputError
        If a value is out of range, or a value or its error is missing.
    """

    kind, record_type = "merger by chirp mass and Λ̃", "measured merger"
    stars_file_columns = ("chirp_mass", "lambda_tilde", "mass_ratio", "redshift")

    def __init__(
        self,
        chirp_mass: float,
        lambda_tilde: float,
        lambda_tilde_error: ErrorBar,
        chirp_mass_error: ErrorBar = 0.0,
        mass_ratio: float | None = None,
        mass_ratio_error: ErrorBar | None = None,
        name: str = "merger",
    ) -> None:
        self.name = name
        self.chirp_mass = Measurement.from_field(
            name, "chirp_mass", chirp_mass, chirp_mass_error, allow_zero_error=True
        )
        self.lambda_tilde = Measurement.from_field(
            name, "lambda_tilde", lambda_tilde, lambda_tilde_error
        )
        quantiles = (np.arange(_RATIO_NODE_COUNT) + 0.5) / _RATIO_NODE_COUNT
        ratios, layer_weights = (
            np.interp(quantiles, [0, 1], UNMEASURED_RATIO_RANGE),
            np.ones(_RATIO_NODE_COUNT),
        )
        self.mass_ratio = None
        if mass_ratio is not None or mass_ratio_error is not None:
            ratio = Measurement.from_field(
                name, "mass_ratio", mass_ratio, mass_ratio_error, allow_zero_error=True
            )
            self.mass_ratio = ratio
            ratios = np.interp(quantiles, [0, 1], np.clip(ratio.span, 0.2, 1))
            layer_weights = np.exp(-0.5 * ratio.widen(1e-9).standardize(ratios) ** 2)
        self._nodes = _build_mass_nodes(
            self.chirp_mass, ratios, layer_weights / layer_weights.sum()
        )
        self._measured = np.array(self.lambda_tilde)
        self.mass_range = (float(self._nodes[:, 1].min()), float(self._nodes[:, 1].max()))

    @classmethod
    def from_row(cls, name: str, values: dict[str, Any]) -> Observation:
        """Build the merger of a row; a redshift converts its chirp mass to the source frame."""
        values = dict(values)
        redshift_factor = 1 + values.pop("redshift", 0.0)
        for key in values.keys() & {"chirp_mass", "chirp_mass_error"}:
            values[key] = np.divide(values[key], redshift_factor)
        return super().from_row(name, values)

    def to_values(self) -> dict[str, Any]:
        """Return the measurements, in the source frame."""
        values = self.chirp_mass.to_arguments("chirp_mass")
        values |= self.lambda_tilde.to_arguments("lambda_tilde")
        return values | (self.mass_ratio.to_arguments("mass_ratio") if self.mass_ratio else {})

    def compare(self, segments: CurveSegments) -> FloatArray:
        """Integrate the density of Λ̃ over the pairs of stars on each curve.

        Parameters
        ----------
        segments : CurveSegments
            The curves to evaluate.

        Returns
        -------
        ndarray, shape (2, curve_count)
            Log-likelihood and misfit, as in `Observation.compare`.
        """
        segments.require_column("tidal_deformability", self.name)
        workspace = allocate_workspace(self._nodes)
        result = integrate_lambda_tilde(
            segments.pieces, segments.edges, self._nodes, self._measured, workspace
        )
        result[0] += self.lambda_tilde.log_height
        return result

    def to_network_input(self) -> summaries.GaussianSummary | summaries.GriddedDensity:
        """Return the moments, or a tabulated density if the error of Λ̃ is asymmetric."""
        chirp, tidal, ratio = self.chirp_mass, self.lambda_tilde, self.mass_ratio
        ratios = (
            (ratio.value, sum(ratio.sides) / 2) if ratio else summaries.UNMEASURED_RATIO_MOMENTS
        )
        row = summaries.GaussianSummary(summaries.MERGER, *chirp[:2], *tidal[:2], 0.0, *ratios)
        return summaries.apply_asymmetric_errors(row, chirp.sides, tidal.sides)

    def compute_moments(self) -> dict[str, float]:
        """Return the measured values and both sides of their errors, by stars-file column."""
        fields = self.chirp_mass.to_columns("chirp_mass") | self.lambda_tilde.to_columns(
            "lambda_tilde"
        )
        return fields | (self.mass_ratio.to_columns("mass_ratio") if self.mass_ratio else {})
