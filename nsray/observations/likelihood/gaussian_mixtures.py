"""Gaussian mixtures fitted to weighted points, for measured densities and for proposals."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from nsray.compilation.decorators import FloatArray, IntArray

# Of a Student-t proposal, whose tails must be heavier than those of its target
_DEGREES_OF_FREEDOM = 10.0


def compute_effective_sample_size(weights: FloatArray) -> float:
    """Compute Kish's effective sample size, (Σw)² / Σw².

    Parameters
    ----------
    weights : ndarray, shape (sample_count,)
        Non-negative, with any normalisation.

    Returns
    -------
    float
        The effective sample size.
    """
    return float(weights.sum() ** 2 / (weights @ weights))


def resample_indices(weights: FloatArray, count: int, offset: float = 0.5) -> IntArray:
    """Select indices in proportion to their weights, by systematic resampling.

    Parameters
    ----------
    weights : ndarray, shape (sample_count,)
        Non-negative, with any normalisation.
    count : int
        Number of indices.
    offset : float, default 0.5
        Position within each stratum, from 0 to 1.

    Returns
    -------
    ndarray of int, shape (count,)
        Indices in ascending order, with repetitions.
    """
    total = np.cumsum(weights)
    return np.searchsorted(total, (np.arange(count) + offset) * (total[-1] / count))


def _compute_products(points: FloatArray) -> FloatArray:
    """Compute the products x_i x_j of (1, x) for i ≤ j, in which any quadratic form is linear."""
    rows = np.vstack([np.ones(len(points)), points.T])
    return np.concatenate([rows[i] * rows[i:] for i in range(len(rows))])


@dataclass(frozen=True, eq=False)
class GaussianMixture:
    """A mixture of multivariate Gaussians.

    Parameters
    ----------
    weights : ndarray, shape (component_count,)
        Normalised weights.
    means : ndarray, shape (component_count, dimension)
        Mean of each component.
    covariances : ndarray, shape (component_count, dimension, dimension)
        Covariance matrix of each component.
    """

    weights: FloatArray
    means: FloatArray
    covariances: FloatArray

    @cached_property
    def _cholesky_factors(self) -> FloatArray:
        return np.linalg.cholesky(self.covariances).astype(float)

    @cached_property
    def _log_heights(self) -> FloatArray:
        diagonals = np.diagonal(self._cholesky_factors, axis1=1, axis2=2)
        return (np.log(self.weights) - np.log(diagonals).sum(axis=1))[:, None]

    def _compute_distances(self, products: FloatArray) -> FloatArray:
        """Compute squared Mahalanobis distances, shape (component_count, point_count)."""
        inverse = np.linalg.inv(self._cholesky_factors)
        whitening = np.concatenate([-inverse @ self.means[:, :, None], inverse], axis=2)
        form = whitening.transpose(0, 2, 1) @ whitening
        i, j = np.triu_indices(form.shape[1])
        return (form[:, i, j] * np.where(i == j, 1, 2)) @ products

    def propose(self, count: int, rng: Generator) -> FloatArray:
        """Sample the mixture with Student-t components, of 10 degrees of freedom, for Gaussians.

        Parameters
        ----------
        count : int
            Number of points.
        rng : numpy.random.Generator
            Source of randomness.

        Returns
        -------
        ndarray, shape (count, dimension)
            The points.
        """
        points = rng.standard_normal((count, self.means.shape[1]))
        points /= np.sqrt(rng.chisquare(_DEGREES_OF_FREEDOM, (count, 1)) / _DEGREES_OF_FREEDOM)
        component = rng.choice(len(self.weights), count, p=self.weights)
        for k, (mean, factor) in enumerate(zip(self.means, self._cholesky_factors, strict=True)):
            points[component == k] = mean + points[component == k] @ factor.T
        return points

    def compute_log_proposal_density(self, points: FloatArray) -> FloatArray:
        """Evaluate the density that `propose` samples.

        Parameters
        ----------
        points : ndarray, shape (point_count, dimension)
            Where to evaluate it.

        Returns
        -------
        ndarray, shape (point_count,)
            Normalised log-density.
        """
        d = points.shape[1]
        scale = math.lgamma((_DEGREES_OF_FREEDOM + d) / 2) - math.lgamma(_DEGREES_OF_FREEDOM / 2)
        scale -= d / 2 * math.log(_DEGREES_OF_FREEDOM * math.pi)
        distances = self._compute_distances(_compute_products(points))
        log_densities = self._log_heights - (_DEGREES_OF_FREEDOM + d) / 2 * np.log1p(
            distances / _DEGREES_OF_FREEDOM
        )
        log_peak = log_densities.max(axis=0)
        return scale + log_peak + np.log(np.exp(log_densities - log_peak).sum(axis=0))


def fit_mixture(
    points: FloatArray, weights: FloatArray, component_count: int, iteration_count: int
) -> GaussianMixture:
    """Fit a Gaussian mixture by expectation maximisation, from a deterministic start.

    Parameters
    ----------
    points : ndarray, shape (point_count, dimension)
        The samples.
    weights : ndarray, shape (point_count,)
        Non-negative, with any normalisation.
    component_count : int
        Initial number of components. One whose weight falls to 1e-4 is removed.
    iteration_count : int
        Number of iterations.

    Returns
    -------
    GaussianMixture
        The fit.
    """
    d, count = points.shape[1], compute_effective_sample_size(weights)
    weights = weights / weights.sum()
    products = _compute_products(points)
    i, j = np.triu_indices(d + 1)

    def estimate_mixture(responsibilities: FloatArray) -> GaussianMixture:
        sums = np.empty((len(responsibilities), d + 1, d + 1))
        sums[:, i, j] = sums[:, j, i] = responsibilities @ products.T
        sums = sums[sums[:, 0, 0] > 1e-4]
        component_weights = sums[:, 0, 0]
        means = sums[:, 0, 1:] / component_weights[:, None]
        covariances = (
            sums[:, 1:, 1:] / component_weights[:, None, None]
            - means[:, :, None] * means[:, None, :]
        )
        # Shrinkage towards the mean covariance prevents a small component from collapsing.
        data_weight = (count * component_weights / (count * component_weights + d + 2))[
            :, None, None
        ]
        average = np.tensordot(component_weights, covariances, 1)
        covariances = data_weight * covariances + (1 - data_weight) * average + 1e-10 * np.eye(d)
        return GaussianMixture(component_weights / component_weights.sum(), means, covariances)

    # Initialise by recursive bisection, each time along the direction of greatest skewness.
    groups = [np.arange(len(points))]
    while len(groups) < component_count:
        group = groups.pop(0)
        projection = _project_on_skew_direction(points[group], weights[group])
        order = group[np.argsort(projection, kind="stable")]
        middle = int(np.clip(resample_indices(weights[order], 1)[0], 1, len(order) - 1))
        groups += [order[:middle], order[middle:]]
    responsibilities = np.zeros((component_count, len(points)))
    for k, group in enumerate(groups):
        responsibilities[k, group] = weights[group]
    for _ in range(iteration_count):
        mixture = estimate_mixture(responsibilities)
        log_densities = mixture._log_heights - 0.5 * mixture._compute_distances(products)
        responsibilities = np.exp(log_densities - log_densities.max(axis=0))
        responsibilities *= weights / responsibilities.sum(axis=0)
    return estimate_mixture(responsibilities)


def _project_on_skew_direction(points: FloatArray, weights: FloatArray) -> FloatArray:
    """Project the whitened points onto their direction of greatest skewness."""
    weights = weights / weights.sum()
    centred = points - weights @ points
    covariance = (centred.T * weights) @ centred + 1e-10 * np.eye(points.shape[1])
    whitened = centred @ np.linalg.inv(np.linalg.cholesky(covariance)).T
    return whitened @ ((weights * (whitened**2).sum(axis=1)) @ whitened + 1e-9)
