"""Integrals of a single star's measured density along curve segments.

Each integral returns two rows with one value per curve: the log of the integral, and the misfit,
which is −2 ln of the highest density on the curve relative to the density's peak. A curve without
stars gives −∞ and ∞.
"""

import math

import numpy as np

from nsray.compilation.decorators import FloatArray, IntArray, compiled, inlined
from nsray.observations.likelihood.curve_segments import (
    DENSITY,
    MASS,
    MASS_RISE,
    RADIUS,
    RADIUS_RISE,
    TIDAL,
)

_CHI2_CUTOFF = 18.0  # Segments whose χ² exceeds the minimum by more are skipped.


@inlined
def _integrate_segment(a: float, b: float, c: float, floor: float) -> float:
    """Compute ∫₀¹ exp(−(a t² + 2 b t + c − floor) / 2) dt, for `floor` near the minimum χ²."""
    slope = b + 0.5 * a
    square = slope * slope
    if a < 0.6 and square < 1.5:  # Expand about the midpoint.
        series = 1 + (square - a) / 24 + (square * (square - 6 * a) + 3 * a * a) / 1920
        return math.exp(0.5 * (floor - c - b - 0.25 * a)) * series
    if slope < 0:  # Start from the end of lower χ².
        b, c = -a - b, a + 2 * b + c
    width = math.sqrt(0.5 * a)
    start = b / (2 * width)
    if start > 20:  # erfc would underflow, and its first asymptotic term is good to 0.1%.
        return -math.exp(0.5 * (floor - c)) * math.expm1(-abs(slope)) / b
    area = math.sqrt(math.pi) / (2 * width) * (math.erfc(start) - math.erfc(start + width))
    return math.exp(0.5 * (floor - c) + start * start) * area


@inlined
def _minimize_quadratic(a: float, b: float, c: float) -> float:
    """Return the minimum of a t² + 2 b t + c for t in [0, 1]."""
    t = min(max(-b / a, 0.0), 1.0)
    return c + t * (2 * b + t * a)


@compiled
def integrate_gaussians(pieces: FloatArray, edges: IntArray, components: FloatArray) -> FloatArray:
    """Integrate a Gaussian mixture along each curve, in closed form.

    Parameters
    ----------
    pieces, edges : ndarray
        The arrays of a `CurveSegments`.
    components : ndarray, shape (component_count, 7)
        Rows (M, R, A, B, C, ln height, penalty). A component's χ² is x² + y², with x = A ΔM and y =
        B ΔM + C ΔR. The penalty is added to the misfit of a low-weight component.

    Returns
    -------
    ndarray, shape (2, curve_count)
        Log of the integral, and misfit.
    """
    result = np.empty((2, len(edges) - 1))
    max_piece_count = 0
    for curve in range(len(edges) - 1):
        max_piece_count = max(max_piece_count, edges[curve + 1] - edges[curve])
    terms = np.empty((len(components), 4, max_piece_count))
    for curve in range(len(edges) - 1):
        piece_range = slice(edges[curve], edges[curve + 1])
        mass, mass_rise = pieces[MASS][piece_range], pieces[MASS_RISE][piece_range]
        radius, radius_rise = pieces[RADIUS][piece_range], pieces[RADIUS_RISE][piece_range]
        density = pieces[DENSITY][piece_range]
        min_chi2 = misfit = math.inf
        for k in range(len(components)):
            m, r, xm, ym, yr, log_height, penalty = components[k]
            a, b, c, piece_chi2 = terms[k, 0], terms[k, 1], terms[k, 2], terms[k, 3]
            for i in range(len(mass)):
                x, dx = xm * (mass[i] - m), xm * mass_rise[i]
                y = ym * (mass[i] - m) + yr * (radius[i] - r)
                dy = ym * mass_rise[i] + yr * radius_rise[i]
                curvature, slope = dx * dx + dy * dy + 1e-30, x * dx + y * dy
                start = x * x + y * y - 2 * log_height
                a[i], b[i], c[i] = curvature, slope, start
                piece_chi2[i] = _minimize_quadratic(curvature, slope, start)
            component_chi2 = math.inf
            for i in range(len(mass)):
                component_chi2 = min(component_chi2, piece_chi2[i])
            min_chi2, misfit = (
                min(min_chi2, component_chi2),
                min(misfit, component_chi2 + 2 * log_height + penalty),
            )
        total = 0.0
        for k in range(len(components)):
            for i in range(len(mass)):
                if terms[k, 3, i] < min_chi2 + _CHI2_CUTOFF:
                    line = _integrate_segment(
                        terms[k, 0, i], terms[k, 1, i], terms[k, 2, i], min_chi2
                    )
                    total += line * mass_rise[i] * density[i]
        result[0, curve], result[1, curve] = math.log(total) - 0.5 * min_chi2, misfit
    return result


@compiled
def integrate_error_bars(
    pieces: FloatArray, edges: IntArray, terms: FloatArray, correlation: float
) -> FloatArray:
    """Integrate a product of two-piece normal densities of peak 1 along each curve.

    The integral is in closed form. A segment is split where a term crosses its mode.

    Parameters
    ----------
    pieces, edges : ndarray
        The arrays of a `CurveSegments`.
    terms : ndarray, shape (term_count, 4)
        Rows (row of `pieces`, value, 1/lower error, 1/upper error). The first is the mass.
    correlation : float
        Correlation coefficient of the first two terms.

    Returns
    -------
    ndarray, shape (2, curve_count)
        Log of the integral, and misfit.
    """
    result, count = np.empty((2, len(edges) - 1)), len(terms)
    starts, rises, rows = np.empty(count), np.empty(count), terms[:, 0].astype(np.int64)
    part_count = 4 if (rows == TIDAL).any() else 1  # Λ is not linear along a segment.
    decorrelation = 1 / math.sqrt(1 - correlation**2)
    _, mass, lower_scale, upper_scale = terms[0]
    for curve in range(len(edges) - 1):
        first, stop = edges[curve], edges[curve + 1]
        min_chi2, total, nearest = math.inf, 0.0, first
        while nearest < stop - 1 and pieces[MASS, nearest] + pieces[MASS_RISE, nearest] < mass:
            nearest += 1
        # Starting at the measured mass lowers `min_chi2` early, so most segments are skipped.
        for step in range(nearest, nearest + stop - first):
            piece = step if step < stop else step - stop + first
            start_mass, span = pieces[MASS, piece], pieces[MASS_RISE, piece]
            mass_deviation = max(
                (start_mass - mass) * upper_scale, (mass - start_mass - span) * lower_scale, 0.0
            )
            if mass_deviation * mass_deviation > min_chi2 + _CHI2_CUTOFF:
                continue
            for part in range(part_count):
                begin, end = part / part_count, (part + 1) / part_count
                for k in range(count):
                    value, rise = pieces[rows[k], piece], pieces[rows[k] + 1, piece]
                    left, right = value + begin * rise, value + end * rise
                    if rows[k] == TIDAL:
                        left /= (start_mass + begin * span) ** 6
                        right /= (start_mass + end * span) ** 6
                    starts[k], rises[k] = left - terms[k, 1], right - left
                low = 0.0
                while low < 1:
                    high = 1.0
                    for k in range(count):
                        if (
                            terms[k, 2] != terms[k, 3]
                            and low + 1e-12 < -starts[k] / rises[k] < high
                        ):
                            high = -starts[k] / rises[k]
                    a, b, c, correlated, correlated_rise = 1e-30, 0.0, 0.0, 0.0, 0.0
                    for k in range(count):
                        scale = terms[k, 2 if starts[k] + (low + high) / 2 * rises[k] < 0 else 3]
                        x, dx = (
                            (starts[k] + low * rises[k]) * scale,
                            (high - low) * rises[k] * scale,
                        )
                        if k == 0:
                            correlated, correlated_rise = correlation * x, correlation * dx
                        elif k == 1:
                            x, dx = (
                                (x - correlated) * decorrelation,
                                (dx - correlated_rise) * decorrelation,
                            )
                        a, b, c = a + dx * dx, b + x * dx, c + x * x
                    piece_chi2 = _minimize_quadratic(a, b, c)
                    if piece_chi2 < min_chi2:
                        total, min_chi2 = (
                            total * math.exp(0.5 * (piece_chi2 - min_chi2)),
                            piece_chi2,
                        )
                    if piece_chi2 < min_chi2 + _CHI2_CUTOFF:
                        weight = (high - low) / part_count * span * pieces[DENSITY, piece]
                        total += _integrate_segment(a, b, c, min_chi2) * weight
                    low = high
        result[0, curve], result[1, curve] = np.log(total) - 0.5 * min_chi2, min_chi2
    return result


@inlined
def interpolate_bilinear(values: FloatArray, x: float, y: float) -> float:
    """Interpolate a table bilinearly.

    Parameters
    ----------
    values : ndarray, shape (x_count, y_count)
        The table, with at least two nodes per axis.
    x, y : float
        Fractional indices.

    Returns
    -------
    float
        The interpolated value, or 0 outside the table.
    """
    if not (0 <= x <= values.shape[0] - 1 and 0 <= y <= values.shape[1] - 1):
        return 0.0
    i, j = min(int(x), values.shape[0] - 2), min(int(y), values.shape[1] - 2)
    low = values[i, j] + (y - j) * (values[i, j + 1] - values[i, j])
    high = values[i + 1, j] + (y - j) * (values[i + 1, j + 1] - values[i + 1, j])
    return low + (x - i) * (high - low)


@compiled
def integrate_grid(
    pieces: FloatArray, edges: IntArray, values: FloatArray, axes: FloatArray
) -> FloatArray:
    """Integrate a tabulated density along each curve, by the midpoint rule.

    Parameters
    ----------
    pieces, edges : ndarray
        The arrays of a `CurveSegments`.
    values : ndarray, shape (mass_count, radius_count)
        Density of peak 1 on a uniform grid.
    axes : ndarray, shape (4,)
        First mass, first radius, mass step and radius step, in M☉ and km.

    Returns
    -------
    ndarray, shape (2, curve_count)
        Log of the integral, and misfit.
    """
    result = np.empty((2, len(edges) - 1))
    mass, radius, mass_step, radius_step = axes
    for curve in range(len(edges) - 1):
        total = max_density = 0.0
        for piece in range(edges[curve], edges[curve + 1]):
            x, dx = (pieces[MASS, piece] - mass) / mass_step, pieces[MASS_RISE, piece] / mass_step
            y = (pieces[RADIUS, piece] - radius) / radius_step
            dy = pieces[RADIUS_RISE, piece] / radius_step
            steps = 1 + int(max(dx, abs(dy)))
            for step in range(steps):
                t = (step + 0.5) / steps
                value = interpolate_bilinear(values, x + t * dx, y + t * dy)
                total += value * pieces[MASS_RISE, piece] * pieces[DENSITY, piece] / steps
                max_density = max(max_density, value)
        result[0, curve], result[1, curve] = np.log(total), -2 * np.log(max_density)
    return result
