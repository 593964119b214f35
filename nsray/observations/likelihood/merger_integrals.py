"""Integrals of a merger's density over pairs of masses and over the branches that contain them.

The results have the two rows of the single-star integrals. A row of `nodes` is (M₁, M₂, weight, A₁,
A₂, layer), where A₁Λ₁ + A₂Λ₂ is proportional to Λ̃. M₁ = 0 marks a black hole.
"""

import math

import numpy as np

from nsray.compilation.decorators import FloatArray, IntArray, compiled, inlined
from nsray.observations.likelihood.curve_segments import DENSITY, MASS, MASS_RISE, TIDAL, TIDAL_RISE
from nsray.observations.likelihood.star_integrals import interpolate_bilinear

_MAX_BRANCHES = 8
Workspace = tuple[FloatArray, IntArray, FloatArray, IntArray]


def allocate_workspace(nodes: FloatArray) -> Workspace:
    """Allocate the workspace of the merger integrals.

    The heavier body of node i has the index 2i, and the lighter body 2i + 1.

    Parameters
    ----------
    nodes : ndarray, shape (node_count, 6)
        Quadrature nodes.

    Returns
    -------
    masses, body_indices : ndarray
        Masses of the neutron stars in ascending order, and their indices.
    stars : ndarray, shape (2 * node_count, 8, 2)
        Buffer for Λ and the mass density of each body on each branch; (0, 1) for a black hole.
    counts : ndarray, shape (2 * node_count,)
        Buffer for the number of branches of each body; 1 for a black hole.
    """
    masses = nodes[:, :2].flatten()
    is_black_hole, stars = masses == 0, np.empty((len(masses), _MAX_BRANCHES, 2))
    stars[:, 0] = 0.0, 1.0
    body_indices = np.argsort(masses)[is_black_hole.sum() :]
    return masses[body_indices], body_indices, stars, is_black_hole.astype(np.int64)


@inlined
def _find_stars(
    pieces: FloatArray,
    first: int,
    stop: int,
    masses: FloatArray,
    body_indices: IntArray,
    stars: FloatArray,
    counts: IntArray,
) -> None:
    """Fill `stars` with Λ and the mass density at each mass, in one pass over a curve."""
    for body in body_indices:
        counts[body] = 0
    cursor = 0
    for piece in range(first, stop):
        low, rise = pieces[MASS, piece], pieces[MASS_RISE, piece]
        while cursor and masses[cursor - 1] >= low:  # Another branch starts.
            cursor -= 1
        while cursor < len(masses) and masses[cursor] - low < rise:
            mass, body = masses[cursor], body_indices[cursor]
            count, cursor = counts[body], cursor + 1
            if mass >= low and count < _MAX_BRANCHES:
                tidal = pieces[TIDAL, piece] * rise + pieces[TIDAL_RISE, piece] * (mass - low)
                stars[body, count, 0] = tidal / (rise * mass**6)
                stars[body, count, 1], counts[body] = pieces[DENSITY, piece], count + 1


@compiled
def integrate_merger_grid(
    pieces: FloatArray, edges: IntArray, nodes: FloatArray, values: FloatArray, workspace: Workspace
) -> FloatArray:
    """Integrate a tabulated density over the pairs of stars on each curve.

    Parameters
    ----------
    pieces, edges : ndarray
        The arrays of a `CurveSegments`.
    nodes : ndarray, shape (node_count, 6)
        Quadrature nodes.
    values : ndarray, shape (layer_count, x_count, split_count)
        Density of peak 1. A layer is indexed by x = √(A₁Λ₁ + A₂Λ₂) and by A₁Λ₁ / x².
    workspace : tuple
        The result of `allocate_workspace` for `nodes`.

    Returns
    -------
    ndarray, shape (2, curve_count)
        Log of the integral, and misfit.
    """
    result = np.empty((2, len(edges) - 1))
    masses, body_indices, stars, counts = workspace
    last_x, last_y = values.shape[1] - 1, values.shape[2] - 1
    for curve in range(len(edges) - 1):
        _find_stars(pieces, edges[curve], edges[curve + 1], masses, body_indices, stars, counts)
        total = max_density = 0.0
        for node in range(len(nodes)):
            heavy, light = 2 * node, 2 * node + 1
            weight, a1, a2, layer = nodes[node, 2], nodes[node, 3], nodes[node, 4], nodes[node, 5]
            for i in range(counts[heavy]):
                for j in range(counts[light]):
                    x_squared = a1 * stars[heavy, i, 0] + a2 * stars[light, j, 0]
                    x, y = math.sqrt(x_squared), last_y * a1 * stars[heavy, i, 0] / x_squared
                    value = interpolate_bilinear(values[int(layer)], min(x, last_x), y)
                    value *= min(last_x / x, 1.0) ** 8  # Power-law tail beyond the grid
                    total += value * weight * stars[heavy, i, 1] * stars[light, j, 1]
                    max_density = max(max_density, value)
        result[0, curve], result[1, curve] = np.log(total), -2 * np.log(max_density)
    return result


@compiled
def integrate_lambda_tilde(
    pieces: FloatArray,
    edges: IntArray,
    nodes: FloatArray,
    measured: FloatArray,
    workspace: Workspace,
) -> FloatArray:
    """Integrate a two-piece normal density of Λ̃, of peak 1, over the pairs of stars on each curve.

    Parameters
    ----------
    pieces, edges : ndarray
        The arrays of a `CurveSegments`.
    nodes : ndarray, shape (node_count, 6)
        Quadrature nodes.
    measured : ndarray, shape (3,)
        Λ̃, its lower error and its upper error.
    workspace : tuple
        The result of `allocate_workspace` for `nodes`.

    Returns
    -------
    ndarray, shape (2, curve_count)
        Log of the integral, and misfit.
    """
    result = np.empty((2, len(edges) - 1))
    masses, body_indices, stars, counts = workspace
    chi2, weights = np.empty((2, len(nodes) * _MAX_BRANCHES**2))
    value, lower_scale, upper_scale = measured[0], 1 / measured[1], 1 / measured[2]
    for curve in range(len(edges) - 1):
        _find_stars(pieces, edges[curve], edges[curve + 1], masses, body_indices, stars, counts)
        min_chi2, total, pair_count = math.inf, 0.0, 0
        for node in range(len(nodes)):
            heavy, light = 2 * node, 2 * node + 1
            weight, a1, a2 = nodes[node, 2], nodes[node, 3], nodes[node, 4]
            for i in range(counts[heavy]):
                for j in range(counts[light]):
                    residual = a1 * stars[heavy, i, 0] + a2 * stars[light, j, 0] - value
                    chi2[pair_count] = (
                        residual * (lower_scale if residual < 0 else upper_scale)
                    ) ** 2
                    weights[pair_count] = weight * stars[heavy, i, 1] * stars[light, j, 1]
                    min_chi2, pair_count = min(min_chi2, chi2[pair_count]), pair_count + 1
        for pair in range(pair_count):
            total += weights[pair] * math.exp(0.5 * (min_chi2 - chi2[pair]))
        result[0, curve], result[1, curve] = np.log(total) - 0.5 * min_chi2, min_chi2
    return result
