"""Interpolate solved sequences at given masses, or along whole branches."""

import math

import numpy as np

from nsray.compilation.decorators import FloatArray, IntArray, compiled, inlined
from nsray.stellar.kernels.sequence import (
    FIRST,
    HIGH_H,
    HIGH_MASS,
    LOW_H,
    LOW_MASS,
    STOP,
    find_central_enthalpy,
    find_interval,
    interpolate_star,
)
from nsray.units import INERTIA_UNIT, SOLAR_MASS_KM

# The quantities computed for each star. Add a new one here and in `_write_star`.
COLUMNS = ("central_enthalpy", "mass", "radius", "tidal_deformability", "moment_of_inertia")
_COLUMN_COUNT = len(COLUMNS)


@inlined
def _get_curve_stars(stars: FloatArray, span: FloatArray) -> FloatArray:
    return stars[int(span[FIRST]) : int(span[STOP])]


@inlined
def _write_star(
    result: FloatArray,
    index: int,
    h: float,
    mass: float,
    radius: float,
    love: float,
    inertia: float,
) -> None:
    result[0, index], result[1, index], result[2, index] = h, mass, radius
    result[3, index] = 2 / 3 * love * (radius / (mass * SOLAR_MASS_KM)) ** 5
    result[4, index] = INERTIA_UNIT * inertia * mass * radius**2


@compiled
def interpolate_stars(stars: FloatArray, spans: FloatArray, masses: FloatArray) -> FloatArray:
    """Interpolate one star on each span.

    Parameters
    ----------
    stars, spans : ndarray
        The solver's star table, and rows of its span table.
    masses : ndarray, shape (span_count,)
        Masses in M☉, each within its span.

    Returns
    -------
    ndarray, shape (len(COLUMNS), span_count)
        The quantities in `COLUMNS`.
    """
    result = np.empty((_COLUMN_COUNT, len(spans)))
    for row, mass in enumerate(masses):
        curve_stars = _get_curve_stars(stars, spans[row])
        h = find_central_enthalpy(curve_stars, spans[row, LOW_H], spans[row, HIGH_H], mass)
        _, radius, love, inertia = interpolate_star(
            curve_stars, find_interval(curve_stars, h, 0), h
        )
        _write_star(result, row, h, mass, radius, love, inertia)
    return result


@compiled
def _sample_at_distances(
    curve_stars: FloatArray,
    spans: FloatArray,
    start: float,
    distances: FloatArray,
    result: FloatArray,
) -> None:
    """Write the stars at increasing distances in h from `start`, skipping gaps between spans."""
    row = i = 0
    for point, distance in enumerate(distances):
        while row < len(spans) - 1 and start + distance > spans[row, HIGH_H]:
            start += spans[row + 1, LOW_H] - spans[row, HIGH_H]
            row += 1
        h = min(start + distance, spans[row, HIGH_H])
        i = find_interval(curve_stars, h, i)
        mass, radius, love, inertia = interpolate_star(curve_stars, i, h)
        if point:  # Keep the mass strictly increasing despite rounding.
            mass = max(mass, result[1, point - 1] * (1 + 1e-14))
        _write_star(result, point, h, mass, radius, love, inertia)


@compiled
def _equidistribute_errors(
    distances: FloatArray, trial: FloatArray, cumulative_error: FloatArray, respaced: FloatArray
) -> None:
    """Respace the points to equalize the linear interpolation error of R(M)."""
    last = len(distances) - 1
    mass, radius = trial[1], trial[2]
    cumulative_error[0] = previous_bend = 0.0
    for i in range(1, last + 1):
        j = min(i, last - 1)
        # Near a turning point, numerical noise can make the mass constant or decreasing.
        low, high = max(mass[j] - mass[j - 1], 1e-14), max(mass[j + 1] - mass[j], 1e-14)
        slope_change = (radius[j + 1] - radius[j]) / high - (radius[j] - radius[j - 1]) / low
        bend = math.sqrt(abs(slope_change) / (low + high))
        # The constant keeps some points on straight stretches, where Λ still curves.
        density = 0.5 * (bend + (previous_bend if i > 1 else bend))
        rise = max(mass[i] - mass[i - 1], 0.0)
        max_increment = 2 * math.sqrt(
            abs(radius[j + 1] - radius[j]) + abs(radius[j] - radius[j - 1])
        )
        cumulative_error[i] = (
            cumulative_error[i - 1] + min(density * rise, max_increment) + 0.3 * rise
        )
        previous_bend = bend
    i = 0
    for point in range(last + 1):
        target = cumulative_error[last] * point / last
        while i < last - 1 and cumulative_error[i + 1] < target:
            i += 1
        fraction = (target - cumulative_error[i]) / max(
            cumulative_error[i + 1] - cumulative_error[i], 1e-300
        )
        respaced[point] = distances[i] + fraction * (distances[i + 1] - distances[i])


@compiled
def resample_branches(
    stars: FloatArray, spans: FloatArray, edges: IntArray, points: int, min_mass: float
) -> FloatArray:
    """Sample each branch by increasing mass.

    Parameters
    ----------
    stars, spans : ndarray
        The solver's star table, and the spans that end above `min_mass`.
    edges : ndarray of int, shape (branch_count + 1,)
        Branch b consists of ``spans[edges[b]:edges[b + 1]]``.
    points : int
        Stars per branch, at least 3.
    min_mass : float
        Lower cut in M☉.

    Returns
    -------
    ndarray, shape (branch_count, len(COLUMNS), points)
        The quantities in `COLUMNS`.
    """
    result = np.empty((len(edges) - 1, _COLUMN_COUNT, points))
    cosine, distances = np.empty(points), np.empty(points)
    cumulative_error, respaced = np.empty(points), np.empty(points)
    for point in range(points):
        cosine[point] = 0.5 - 0.5 * math.cos(math.pi * point / (points - 1))
    for branch in range(len(result)):
        branch_spans = spans[edges[branch] : edges[branch + 1]]
        curve_stars = _get_curve_stars(stars, branch_spans[0])
        start = branch_spans[0, LOW_H]
        if branch_spans[0, LOW_MASS] < min_mass:
            start = find_central_enthalpy(curve_stars, start, branch_spans[0, HIGH_H], min_mass)
        length = branch_spans[0, HIGH_H] - start
        for row in range(1, len(branch_spans)):
            length += branch_spans[row, HIGH_H] - branch_spans[row, LOW_H]
        for point in range(points):
            distances[point] = length * cosine[point]
        _sample_at_distances(curve_stars, branch_spans, start, distances, result[branch])
        _equidistribute_errors(distances, result[branch], cumulative_error, respaced)
        _sample_at_distances(curve_stars, branch_spans, start, respaced, result[branch])
        result[branch, 1, 0] = min(
            max(min_mass, branch_spans[0, LOW_MASS]), result[branch, 1, 1] - 1e-14
        )
        result[branch, 1, -1] = max(branch_spans[-1, HIGH_MASS], result[branch, 1, -2] + 1e-14)
    return result
