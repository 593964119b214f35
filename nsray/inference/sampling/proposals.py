"""Importance-sampling proposals: a Student-t mixture under a quadratic shear.

Precise data confine a few parameter combinations to a thin, curved manifold. Points are therefore
transformed to principal axes z, widest first, and each narrow coordinate is replaced by its
residual from a quadratic in the preceding ones: r_j = z_j − g_j(z_1, …, z_{j−1}). This shear has
unit Jacobian and flattens the manifold, so a small mixture describes r.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from nsray.compilation.decorators import FloatArray, IntArray
from nsray.observations.likelihood.gaussian_mixtures import (
    GaussianMixture,
    compute_effective_sample_size,
    fit_mixture,
)

_MAX_SHEARED_VARIANCE = 0.6  # An axis with a smaller variance, relative to the prior, is sheared.
_MAX_ACTIVE_AXES = 18  # Axes that enter the quadratics
_CLIP_LIMIT = 4.0  # Inputs of the quadratics are clipped at this many standard deviations.
_SAMPLES_PER_COMPONENT = 15  # Effective samples per dimension
_MAX_COMPONENTS = 8
_VARIANCE_INFLATION = 1.6  # Along the directions that the data constrain


@dataclass(frozen=True, eq=False)
class Proposal:
    """A proposal distribution for importance sampling.

    Attributes
    ----------
    center : ndarray, shape (dimension_count,)
        The origin of the principal axes.
    axes : ndarray, shape (dimension_count, dimension_count)
        The whitening transform: ``x = center + axes @ z``.
    shears : dict of int to ndarray
        For each sheared axis j, the matrix of g_j as a quadratic form in (1, z_1, …, z_{j−1}).
    mixture : Mixture
        The distribution of the residuals r.
    """

    center: FloatArray
    axes: FloatArray
    shears: dict[int, FloatArray]
    mixture: GaussianMixture

    def propose(self, count: int, rng: Generator) -> tuple[FloatArray, FloatArray]:
        """Draw points from the proposal.

        Parameters
        ----------
        count : int
            The number of points.
        rng : Generator
            The source of randomness.

        Returns
        -------
        points : ndarray, shape (count, dimension_count)
            The draws.
        log_density : ndarray, shape (count,)
            The log proposal density at each.
        """
        z = self.mixture.propose(count, rng)
        log_density = self.mixture.compute_log_proposal_density(z) - np.linalg.slogdet(self.axes)[1]
        for j, form in self.shears.items():
            z[:, j] += _evaluate_quadratic(_build_terms(z[:, :j], len(form)), form)
        return self.center + z @ self.axes.T, log_density


def fit_proposal(points: FloatArray, weights: FloatArray) -> Proposal:
    """Fit a proposal to weighted samples of a posterior whose prior is standard normal.

    Parameters
    ----------
    points : ndarray, shape (sample_count, dimension_count)
        The samples.
    weights : ndarray, shape (sample_count,)
        Their weights, which need not be normalized.

    Returns
    -------
    Proposal
        Slightly wider than the samples.
    """
    dimension_count, count = points.shape[1], compute_effective_sample_size(weights)
    weights = weights / weights.sum()
    center = weights @ points
    if count < 3 * dimension_count:
        # Too few for a covariance: use variances, with one pseudo-draw.
        variances = (count * weights @ (points - center) ** 2 + 1) / (count + 1)
        standard = GaussianMixture(
            np.ones(1), np.zeros((1, dimension_count)), np.eye(dimension_count)[None]
        )
        return Proposal(center, np.diag(np.sqrt(variances)), {}, standard)
    axes = _compute_principal_axes(points - center, weights)
    z, prior_precision = (points - center) @ np.linalg.inv(axes).T, axes.T @ axes
    shears, residuals = _fit_shears(
        z, weights, np.flatnonzero(np.diag(prior_precision) < _MAX_SHEARED_VARIANCE)
    )
    component_count = int(
        np.clip(count / dimension_count / _SAMPLES_PER_COMPONENT, 1, _MAX_COMPONENTS)
    )
    fitted = fit_mixture(
        residuals, weights, component_count, iteration_count=8 * (component_count > 1)
    )
    # As under a tempered likelihood, the precision moves towards the prior's.
    precisions = np.linalg.inv(fitted.covariances) / _VARIANCE_INFLATION
    precisions += (1 - 1 / _VARIANCE_INFLATION) * prior_precision
    mixture = GaussianMixture(fitted.weights, fitted.means, np.linalg.inv(precisions))
    return Proposal(center, axes, shears, mixture)


def _compute_principal_axes(offsets: FloatArray, weights: FloatArray) -> FloatArray:
    """Compute whitening axes: inactive parameters unrotated, then principal axes, widest first."""
    weighted = offsets.T * weights
    covariance = weighted @ offsets + 1e-12 * np.eye(len(weighted))
    # A parameter is inactive if neither it nor its square correlates with any other.
    deviations = np.sqrt(np.diag(covariance))
    dependence = (covariance / np.outer(deviations, deviations)) ** 2
    dependence += (weighted * offsets.T @ offsets / np.outer(deviations**2, deviations)) ** 2 / 2
    order = np.argsort((dependence + dependence.T).sum(axis=1) - np.log(deviations))
    root = np.linalg.cholesky(covariance[np.ix_(order, order)]).astype(float)
    active = root[-_MAX_ACTIVE_AXES:, -_MAX_ACTIVE_AXES:]
    directions, scales, _ = np.linalg.svd(active)
    active[:] = directions * scales
    return root[np.argsort(order)]


def _build_terms(z: FloatArray, count: int) -> FloatArray:
    """Return a column of ones and the last `count` − 1 columns of `z`, clipped."""
    last = z[:, z.shape[1] - count + 1 :]
    return np.column_stack([np.ones(len(z)), last.clip(-_CLIP_LIMIT, _CLIP_LIMIT)])


def _evaluate_quadratic(terms: FloatArray, form: FloatArray) -> FloatArray:
    return np.einsum("ni,ni->n", terms @ form, terms)


def _fit_shears(
    z: FloatArray, weights: FloatArray, narrow: IntArray
) -> tuple[dict[int, FloatArray], FloatArray]:
    """Fit ridge regressions of the `narrow` columns; return the predictive ones and residuals."""
    count, first = compute_effective_sample_size(weights), max(z.shape[1] - _MAX_ACTIVE_AXES, 0)
    terms = _build_terms(z[:, :-1], z.shape[1] - first)
    rows, columns = np.tril_indices(terms.shape[1])  # In this order each g_j uses a prefix.
    products = terms.T[rows] * terms.T[columns]
    weighted = products * np.sqrt(weights)
    gram, moments = weighted @ weighted.T, products @ (z * weights[:, None])
    shears, residuals = {}, z.copy()
    for j in narrow[narrow > first]:
        width = j - first + 1
        size = width * (width + 1) // 2
        residual_variance = 0.1  # Out-of-sample fraction of the variance of z_j
        for _ in range(2):
            ridge = size / count * residual_variance / (1 - residual_variance)
            penalised = gram[:size, :size] + np.diag([0.0] + [ridge] * (size - 1))
            coefficients = np.linalg.solve(penalised, moments[:size, j])
            prediction_errors = z[:, j] - coefficients @ products[:size]
            # Generalized cross-validation
            gcv_factor = max(1 - size / (1 + 2 * ridge) / count, 0.3)
            residual_variance = min(float(weights @ prediction_errors**2) / gcv_factor**2, 0.99)
        if residual_variance < 0.9:
            shears[int(j)] = form = np.zeros((width, width))
            form[rows[:size], columns[:size]] = coefficients
            residuals[:, j] = prediction_errors / gcv_factor
    return shears, residuals
