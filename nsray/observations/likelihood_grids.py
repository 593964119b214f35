"""The likelihood of one star, tabulated in mass and radius."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nsray.compilation.decorators import FloatArray
from nsray.errors import InputError
from nsray.observations.base import SPAN_SIGMAS, DensityGrid, Observation, validate_range
from nsray.observations.gaussians import GaussianSum
from nsray.observations.likelihood.curve_segments import CurveSegments
from nsray.observations.likelihood.gaussian_mixtures import GaussianMixture
from nsray.observations.likelihood.star_integrals import integrate_grid
from nsray.observations.measured.sample_geometry import is_lattice
from nsray.observations.measured.summaries import RADIUS, GaussianSummary, GriddedDensity

_LOG_TAIL_WEIGHT = math.log(1e-9)


class LikelihoodGrid(Observation):
    """The likelihood of one star on a rectangular grid, given as three columns in any row order.

    Parameters
    ----------
    mass, radius : array_like, shape (row_count,)
        Coordinates of the nodes in M☉ and km. The spacing may be non-uniform.
    likelihood : array_like, shape (row_count,)
        Non-negative, with any normalisation. It is zero at a node that has no row.
    name : str, default "star"
        Label in results and error messages.

    Raises
    ------
    InputError
        If a value is out of range, the rows do not form a grid, or the likelihood is zero
        everywhere.
    """

    kind, population = "likelihood grid", "radius"
    record_type, contour_style = "grid", "solid"

    def __init__(
        self, mass: ArrayLike, radius: ArrayLike, likelihood: ArrayLike, name: str = "star"
    ) -> None:
        self.name = name
        m, r = (
            validate_range(name, "mass", mass, (0, 10)),
            validate_range(name, "radius", radius, (0, 100)),
        )
        values = validate_range(name, "likelihood", likelihood, (-1e300, 1e300))
        values[abs(values) < 1e-9 * values.max(initial=0)] = 0  # Smoothing leaves tiny negatives.
        validate_range(name, "likelihood", values, (0, 1e300))
        (masses, i), (radii, j) = (np.unique(x, return_inverse=True) for x in (m, r))
        if not (len(m) == len(r) == len(values) and is_lattice(m, r)):
            raise InputError(
                f"{name}: a grid needs one row for each pair of its {len(masses)} masses and "
                f"{len(radii)} radii. If these are samples, call the column weight instead."
            )
        if not values.any():
            raise InputError(f"{name}: the likelihood is zero on the whole grid.")
        self.missing_node_count = len(masses) * len(radii) - len(values)
        grid = np.zeros((len(masses), len(radii)))
        grid[i, j] = values / values.max()
        self.masses, grid = _interpolate_to_uniform_axis(masses, grid)
        self.radii, grid = _interpolate_to_uniform_axis(radii, grid.T)
        self.values = np.ascontiguousarray(grid.T)
        steps = self.masses[1] - self.masses[0], self.radii[1] - self.radii[0]
        self._axes = np.array([masses[0], radii[0], *steps])
        self._log_volume = math.log(self.values.sum() * steps[0] * steps[1])
        # A low-weight Gaussian tail guides the sampler towards the star where the grid is zero.
        points, weights = np.column_stack([m, r]), values / values.sum()
        covariance = np.cov(points.T, aweights=weights, ddof=0) + np.diag(steps) ** 2
        self._tail = GaussianSum(
            name, GaussianMixture(np.ones(1), (weights @ points)[None], covariance[None])
        )
        support = np.flatnonzero(self.values.max(axis=1) > math.exp(-0.5 * SPAN_SIGMAS**2))
        low, high = self.masses[np.clip([support[0] - 1, support[-1] + 1], 0, len(self.masses) - 1)]
        self.mass_range = (float(low), float(high))

    def compare(self, segments: CurveSegments) -> FloatArray:
        """Integrate the interpolated likelihood along each curve.

        Parameters
        ----------
        segments : CurveSegments
            The curves to evaluate.

        Returns
        -------
        ndarray, shape (2, curve_count)
            Log-likelihood and misfit, as in `Observation.compare`.
        """
        result = integrate_grid(segments.pieces, segments.edges, self.values, self._axes)
        tail_log_likelihood, tail_misfit = self._tail.compare(segments)
        result[0] = np.logaddexp(
            result[0] - self._log_volume, tail_log_likelihood + _LOG_TAIL_WEIGHT
        )
        result[1] = np.minimum(result[1], tail_misfit - 2 * _LOG_TAIL_WEIGHT)
        return result

    def to_network_input(self) -> GriddedDensity:
        """Return the tabulated likelihood with the moments of the mass."""
        return GriddedDensity(
            GaussianSummary(RADIUS, *self._tail.measured_masses[0][1:]), *self.tabulate_density()
        )

    def to_values(self) -> dict[str, Any]:
        """Return the uniform grid and its axes."""
        return {"masses": self.masses, "radii": self.radii, "grid": self.values}

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> Self:
        """Restore the grid; see `Observation.from_values`."""
        masses, radii, grid = values["masses"], values["radii"], values["grid"]
        if np.size(grid) != np.size(masses) * np.size(radii):
            raise ValueError("the size of grid does not match masses and radii")
        mass, radius = np.meshgrid(masses, radii, indexing="ij")
        return cls(mass.ravel(), radius.ravel(), np.ravel(grid))

    def tabulate_density(self) -> DensityGrid:
        """Return the likelihood on its uniform grid; see `Observation.tabulate_density`."""
        return self.masses, self.radii, self.values


def _interpolate_to_uniform_axis(
    axis: FloatArray, values: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Interpolate axis 0 of `values` to the smallest spacing of `axis`, in at most 1000 steps."""
    step_count = min(round((axis[-1] - axis[0]) / np.diff(axis).min()), 1000)
    uniform_axis = np.linspace(axis[0], axis[-1], step_count + 1)
    return uniform_axis, np.column_stack(
        [np.interp(uniform_axis, axis, column) for column in values.T]
    )
