"""Gaussian mixture densities in mass and radius, which integrate in closed form.

A star's likelihood is its measured density, integrated along every stable branch over the prior on
its mass. Published samples are assumed to have had a flat prior in mass and radius.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nsray.compilation.decorators import FloatArray
from nsray.errors import InputError
from nsray.observations.base import (
    ERROR_FLOORS,
    MAX_RECORD_TERMS,
    SPAN_SIGMAS,
    DensityGrid,
    ErrorBar,
    Measurement,
    Observation,
    to_finite_array,
    validate_range,
)
from nsray.observations.likelihood.curve_segments import CurveSegments
from nsray.observations.likelihood.gaussian_mixtures import (
    GaussianMixture,
    compute_effective_sample_size,
    fit_mixture,
)
from nsray.observations.likelihood.star_integrals import integrate_gaussians
from nsray.observations.measured.sample_geometry import is_lattice, is_line
from nsray.observations.measured.stars import MASS_RADIUS_FIELDS, VALID_RANGES
from nsray.observations.measured.summaries import RADIUS, GaussianSummary, GriddedDensity
from nsray.observations.weighted_samples import prepare_samples

_ERROR_FLOORS = np.array([ERROR_FLOORS["mass"], ERROR_FLOORS["radius"]])
_MIXTURE_FIELDS = ("weights", "means", "covariances")
_MAX_COMPONENTS = 6
# With this many samples, an additional component removes bias and adds little noise.
_SAMPLES_PER_COMPONENT = 300


class GaussianSum(Observation):
    """A measurement of one star whose density in mass and radius is a Gaussian mixture.

    Parameters
    ----------
    name : str
        Label in results and error messages.
    mixture : GaussianMixture
        Two-dimensional, in mass (M☉) and radius (km).
    """

    record_type, population, contour_style = "gaussians", "radius", "solid"

    def __init__(self, name: str, mixture: GaussianMixture) -> None:
        self.name, self.mixture = name, mixture
        whitening = np.linalg.inv(
            np.linalg.cholesky(mixture.covariances + np.diag(_ERROR_FLOORS**2))
        )
        xm, ym, yr = whitening[:, 0, 0], whitening[:, 1, 0], whitening[:, 1, 1]
        log_heights = np.log(mixture.weights * xm * yr / (2 * math.pi))
        penalties = 2 * np.log(mixture.weights.max() / mixture.weights)
        self._components = np.column_stack([mixture.means, xm, ym, yr, log_heights, penalties])
        mass, half_width = (
            mixture.means[:, 0],
            np.sqrt(np.maximum(SPAN_SIGMAS**2 - penalties, 0)) / xm,
        )
        self.mass_range = (
            max(float((mass - half_width).min()), 0.0),
            float((mass + half_width).max()),
        )
        mean = float(mixture.weights @ mass)
        error = math.sqrt(mixture.weights @ (xm**-2 + (mass - mean) ** 2))
        self.measured_masses = [(self.population, mean, error)]

    def compare(self, segments: CurveSegments) -> FloatArray:
        """Integrate the density along each curve.

        Parameters
        ----------
        segments : CurveSegments
            The curves to evaluate.

        Returns
        -------
        ndarray, shape (2, curve_count)
            Log-likelihood and misfit, as in `Observation.compare`.
        """
        return integrate_gaussians(segments.pieces, segments.edges, self._components)

    def to_values(self) -> dict[str, Any]:
        """Return the weights, means and covariances of the mixture."""
        return {key: getattr(self.mixture, key) for key in _MIXTURE_FIELDS}

    @classmethod
    def from_values(cls, values: dict[str, Any]) -> GaussianSum:
        """Restore the mixture; see `Observation.from_values`."""
        weights, means, covariances = (to_finite_array(values[key]) for key in _MIXTURE_FIELDS)
        is_consistent = len(weights) == len(means) == len(covariances) <= MAX_RECORD_TERMS
        if not is_consistent or weights.min() <= 0:
            raise ValueError(
                f"expected up to {MAX_RECORD_TERMS} positive weights, each with one Gaussian"
            )
        mixture = GaussianMixture(weights, means.reshape(-1, 2), covariances.reshape(-1, 2, 2))
        return GaussianSum("", mixture)

    def compute_log_density(self, mass: FloatArray, radius: FloatArray) -> FloatArray:
        """Evaluate the logarithm of the density, including the error floors.

        Parameters
        ----------
        mass, radius : ndarray
            In M☉ and km; broadcast against each other.

        Returns
        -------
        ndarray
            Log-density per M☉ and km, in the broadcast shape.
        """
        m, r, xm, ym, yr, log_height, _ = self._components.T
        dm, dr = mass[..., None] - m, radius[..., None] - r
        return np.logaddexp.reduce(
            log_height - 0.5 * ((xm * dm) ** 2 + (ym * dm + yr * dr) ** 2), -1
        )

    def to_network_input(self) -> GaussianSummary | GriddedDensity:
        """Return the moments of a single Gaussian, or else the tabulated density."""
        if len(self.mixture.weights) > 1:
            return GriddedDensity(
                GaussianSummary(RADIUS, *self.measured_masses[0][1:]), *self.tabulate_density(60)
            )
        (mass, radius), covariance = self.mixture.means[0], self.mixture.covariances[0]
        mass_error, radius_error = np.sqrt(covariance.diagonal())
        return GaussianSummary(
            RADIUS,
            mass,
            mass_error,
            radius,
            radius_error,
            covariance[0, 1] / (mass_error * radius_error or 1),
        )

    def tabulate_density(self, size: int = 150) -> DensityGrid:
        """Tabulate the density at `size` nodes per axis; see `Observation.tabulate_density`."""
        means = self.mixture.means
        half_width = SPAN_SIGMAS * np.sqrt(
            self.mixture.covariances.diagonal(axis1=1, axis2=2) + _ERROR_FLOORS**2
        )
        masses, radii = np.linspace(
            (means - half_width).min(axis=0), (means + half_width).max(axis=0), size
        ).T
        return masses, radii, np.exp(self.compute_log_density(masses[:, None], radii))


class MassRadius(GaussianSum):
    """A Gaussian measurement of mass and radius.

    Parameters
    ----------
    mass, radius : float
        In M☉ and km.
    mass_error, radius_error : float
        One standard deviation, in M☉ and km. Only `mass_error` may be zero.
    correlation : float, default 0
        Correlation coefficient of mass and radius.
    name : str, default "star"
        Label in results and error messages.

    Raises
    ------
    InputError
        If a value is out of range, or an error is asymmetric, which requires `MeasuredStar`.
    """

    kind = "Gaussian mass and radius"
    stars_file_columns = ("mass", "radius", "correlation")

    def __init__(
        self,
        mass: float,
        radius: float,
        mass_error: float,
        radius_error: float,
        correlation: float = 0.0,
        name: str = "star",
    ) -> None:
        if np.ndim(mass_error) or np.ndim(radius_error):
            raise InputError(f"{name}: an error with two sides needs nsray.MeasuredStar.")
        m, dm, _ = Measurement.from_field(name, "mass", mass, mass_error, allow_zero_error=True)
        r, dr, _ = Measurement.from_field(name, "radius", radius, radius_error)
        rho = validate_range(name, "correlation", correlation, VALID_RANGES["correlation"]).item()
        covariance = np.array([[[dm * dm, rho * dm * dr], [rho * dm * dr, dr * dr]]])
        super().__init__(name, GaussianMixture(np.ones(1), np.array([[m, r]]), covariance))

    @classmethod
    def accepts_row(cls, values: Mapping[str, ErrorBar]) -> bool:
        """Accept only a mass and a radius with symmetric errors; see `Observation.accepts_row`."""
        is_complete = values.keys() - {"correlation"} == set(MASS_RADIUS_FIELDS[:4])
        return is_complete and not any(map(np.ndim, values.values()))


class MassRadiusSamples(GaussianSum):
    """Posterior samples of one star, as NICER teams publish them, fitted by a Gaussian mixture.

    Parameters
    ----------
    mass, radius : array_like, shape (sample_count,)
        In M☉ and km.
    weight : array_like, shape (sample_count,), optional
        Non-negative weights; equal by default.
    name : str, default "star"
        Label in results and error messages.

    Raises
    ------
    InputError
        If a value is out of range, the lengths differ, the effective sample size is below 100, or
        the rows form a grid or a contour.
    """

    kind = "posterior samples"

    def __init__(
        self,
        mass: ArrayLike,
        radius: ArrayLike,
        weight: ArrayLike | None = None,
        name: str = "star",
    ) -> None:
        fields = {"mass": mass, "radius": radius}
        columns = [
            validate_range(name, field, fields[field], VALID_RANGES[field]) for field in fields
        ]
        if len(columns[0]) == len(columns[1]):
            weighted = weight is not None and bool(np.ptp(np.asarray(weight)) > 0)
            _validate_scatter(name, *columns, weighted=weighted)
        points, weights, self.effective_count = prepare_samples(name, columns, weight)
        super().__init__(name, _select_mixture(points, weights))


def _validate_scatter(name: str, mass: FloatArray, radius: FloatArray, *, weighted: bool) -> None:
    """Reject rows that form a grid or a contour."""
    if not weighted and is_lattice(mass, radius):
        raise InputError(
            f"{name}: the rows are the nodes of a grid, not samples; each needs its likelihood."
        )
    if is_line(mass, radius):
        raise InputError(
            f"{name}: the rows trace a contour or a curve, and are not samples. Give the posterior "
            "samples, or a mass and a radius with their errors."
        )


def _select_mixture(points: FloatArray, weights: FloatArray) -> GaussianMixture:
    """Fit the mixture of lowest BIC, with at least the components that the sample size supports."""
    count = compute_effective_sample_size(weights)
    min_components = int(np.clip(count / _SAMPLES_PER_COMPONENT, 1, _MAX_COMPONENTS))
    sizes = range(min_components, _MAX_COMPONENTS + 1)

    def compute_bic(mixture: GaussianMixture) -> float:
        """Compute the Bayesian information criterion; each component has six parameters."""
        mean_log_density = float(weights @ GaussianSum("", mixture).compute_log_density(*points.T))
        return 6 * len(mixture.weights) * math.log(count) - 2 * count * mean_log_density

    return min(
        (fit_mixture(points, weights, size, iteration_count=80) for size in sizes), key=compute_bic
    )
