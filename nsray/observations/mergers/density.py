"""Kernel density estimate of a merger's samples, on a grid in layer, x = √Λ̃ and split of Λ̃."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nsray.compilation.decorators import FloatArray
from nsray.observations.likelihood.gaussian_mixtures import compute_effective_sample_size

_GRID_SHAPE = (20, 96, 16)
_DENSITY_FLOOR = 1e-7  # Relative to the peak: no finite sample shows that the density is zero.


class MergerDensity(NamedTuple):
    """A merger's tabulated density. The field names are keys of stored records.

    Attributes
    ----------
    values : ndarray, shape (layer_count, x_count, split_count)
        Density relative to the peak, at the layer centres and the cell corners of the other axes.
    layers : ndarray, shape (layer_count,)
        Mass ratio of each layer, or the mass in M☉ if only one body is a neutron star.
    layer_weight : float
        Peak density times the thickness of a layer.
    root_step : float
        Grid spacing in x = √Λ̃.
    """

    values: FloatArray
    layers: FloatArray
    layer_weight: float
    root_step: float


def estimate_density(
    layer: FloatArray,
    limits: tuple[float, float],
    tidal: FloatArray,
    split: FloatArray | None,
    weights: FloatArray,
    prior_density: Callable[[FloatArray, FloatArray], FloatArray],
) -> MergerDensity:
    """Estimate the likelihood from weighted posterior samples.

    Smoothed counts are divided by the equally smoothed prior volumes of their cells, which corrects
    the boundary bias.

    Parameters
    ----------
    layer : ndarray, shape (sample_count,)
        Mass ratio, or the mass in M☉ of a single star.
    limits : tuple of float
        Range of the layer axis.
    tidal : ndarray, shape (sample_count,)
        Λ̃, or the Λ of a single star.
    split : ndarray, shape (sample_count,), or None
        Fraction of Λ̃ due to the heavier star. If None, the density is constant along this axis.
    weights : ndarray, shape (sample_count,)
        Normalised weights.
    prior_density : callable
        ``prior_density(layer, x)`` is the density of the samples' prior, with x = √Λ̃.

    Returns
    -------
    MergerDensity
        The estimate.
    """
    root = np.sqrt(tidal)
    coordinates = layer, root, np.zeros_like(root) if split is None else split
    shape = (*_GRID_SHAPE[:2], 1) if split is None else _GRID_SHAPE
    bounds = limits, (0.0, 1.3 * root.max()), (0.0, 1.0)
    counts, edges = np.histogramdd(coordinates, shape, bounds, weights=weights)
    axes, steps = [(e[1:] + e[:-1]) / 2 for e in edges], [e[1] - e[0] for e in edges]
    volumes = prior_density(axes[0][:, None, None], axes[1][:, None]) * np.full(
        shape, np.prod(steps)
    )

    histograms = np.array([counts, volumes])
    for dimension, (axis, step, values) in enumerate(zip(axes, steps, coordinates, strict=True), 1):
        smoothed = np.tensordot(
            _build_kernels(axis, step, values, weights), histograms, (1, dimension)
        )
        histograms = np.moveaxis(smoothed, 0, dimension)
    density = _average_to_corners(histograms[0] / histograms[1])
    peak = np.quantile(density[:, :-1, :-1][counts > 0], 0.95)  # The maximum is noisy.
    return MergerDensity(density / peak + _DENSITY_FLOOR, axes[0], peak * steps[0], steps[1])


def _build_kernels(
    axis: FloatArray, step: float, values: FloatArray, weights: FloatArray
) -> FloatArray:
    """Build the Gaussian kernel matrix between the nodes of `axis`, at Scott's bandwidth."""
    bandwidth = np.sqrt(np.cov(values, aweights=weights)) * compute_effective_sample_size(
        weights
    ) ** (-1 / 7)
    return np.exp(-0.5 * ((axis[:, None] - axis) / max(0.8 * bandwidth, 0.5 * step)) ** 2)


def _average_to_corners(density: FloatArray) -> FloatArray:
    density = np.pad(density, ((0, 0), (1, 1), (1, 1)), mode="edge")
    density = (density[:, 1:] + density[:, :-1]) / 2
    return (density[:, :, 1:] + density[:, :, :-1]) / 2
