"""A sequence of stars by rising central enthalpy: its interpolation and its stable intervals.

A *span* is an interval of stable stars along which the mass rises. A branch is one span, or several
where the mass dips between them by less than `SEPARATING_DIP`.
"""

import math
from typing import Any

from nsray.compilation.decorators import FloatArray, compiled, inlined
from nsray.units import SOLAR_MASS_KM

# The columns of a star, and of a span. Its curve is rows FIRST to STOP of a table of stars.
# LOVE is k₂ and INERTIA is I / (M R²), both of which vary slowly.
STAR_COLUMNS = 6
H, MASS, RADIUS, LOVE, INERTIA, BREAK = range(STAR_COLUMNS)
CURVE, BRANCH, FIRST, STOP, LOW_H, HIGH_H, LOW_MASS, HIGH_MASS = range(8)

SEPARATING_DIP = 1e-3  # M☉
MIN_BRANCH_WIDTH = 5e-5  # M☉; a smaller rise is within the solver's error.
MIN_COMPACTNESS = 0.012

TABLE_TRUNCATED, NO_STABLE_STARS, GRID_OVERFLOW = 1, 2, 3  # Failure codes: no maximum mass


@inlined
def is_compact[Value: (float, FloatArray)](mass: Value, radius: Value) -> Any:
    """Test whether a star is in the compactness range of neutron stars.

    Parameters
    ----------
    mass, radius : float or ndarray
        In M☉ and km.

    Returns
    -------
    bool or ndarray of bool
        False for a crust-dominated star on the way to the white dwarfs, or one inside its horizon.
    """
    compactness = mass * SOLAR_MASS_KM / radius
    return (compactness > MIN_COMPACTNESS) & (compactness < 0.5) & (radius < 100)


@inlined
def _select_stencil(stars: FloatArray, i: int) -> tuple[int, int]:
    """Up to five stars around the interval from i to i + 1, with no break among them."""
    low, high = i, i + 1
    for _ in range(3):
        can_lower = low > 0 and not stars[low, BREAK]
        can_raise = high < len(stars) - 1 and not stars[high, BREAK]
        if can_lower and (i - low <= high - i - 1 or not can_raise):
            low -= 1
        elif can_raise:
            high += 1
    return low, high


@inlined
def interpolate_star(stars: FloatArray, i: int, h: float) -> tuple[float, float, float, float]:
    """Interpolate a star with a Lagrange polynomial that crosses no break.

    Parameters
    ----------
    stars : ndarray, shape (star_count, 6)
        Star table of one curve, by increasing central log-enthalpy.
    i : int
        Index of the interval, from star i to star i + 1.
    h : float
        Central log-enthalpy.

    Returns
    -------
    tuple of float
        Mass (M☉), radius (km), k₂ and I / (M R²).
    """
    low, high = _select_stencil(stars, i)
    mass = radius = love = inertia = 0.0
    for j in range(low, high + 1):
        numerator = denominator = 1.0
        for k in range(low, high + 1):
            if k != j:
                numerator *= h - stars[k, H]
                denominator *= stars[j, H] - stars[k, H]
        weight = numerator / denominator
        mass += weight * stars[j, MASS]
        radius += weight * stars[j, RADIUS]
        love += weight * stars[j, LOVE]
        inertia += weight * stars[j, INERTIA]
    return mass, radius, love, inertia


@inlined
def find_interval(stars: FloatArray, h: float, guess: int) -> int:
    """Find the interval between two stars that contains a central log-enthalpy.

    Parameters
    ----------
    stars : ndarray, shape (star_count, 6)
        Star table of one curve, by increasing central log-enthalpy.
    h : float
        Central log-enthalpy.
    guess : int
        Start index of the linear search.

    Returns
    -------
    int
        Index of the interval, or of the previous one if it ends at a rejected star.
    """
    while guess < len(stars) - 2 and stars[guess + 1, H] <= h:
        guess += 1
    while guess > 0 and stars[guess, H] > h:
        guess -= 1
    return guess - 1 if guess and math.isnan(stars[guess + 1, MASS]) else guess


@compiled
def find_central_enthalpy(stars: FloatArray, low_h: float, high_h: float, mass: float) -> float:
    """Find the central log-enthalpy of a mass, by the Illinois method.

    Parameters
    ----------
    stars : ndarray, shape (star_count, 6)
        Star table of one curve, by increasing central log-enthalpy.
    low_h, high_h : float
        A bracket within which the mass increases.
    mass : float
        Mass in M☉.

    Returns
    -------
    float
        The root, or the nearer end of the bracket if the mass is outside it.
    """
    i = find_interval(stars, low_h, 0)
    while stars[i + 1, H] < high_h and stars[i + 1, MASS] < mass:
        i += 1
    a, b = max(low_h, stars[i, H]), min(high_h, stars[i + 1, H])
    residual_a = interpolate_star(stars, i, a)[0] - mass
    residual_b = interpolate_star(stars, i, b)[0] - mass
    if residual_a >= 0 or residual_b <= 0:
        return a if residual_a >= 0 else b
    for _ in range(60):
        h = b - residual_b * (b - a) / (residual_b - residual_a)
        residual = interpolate_star(stars, i, h)[0] - mass
        if residual * residual_b < 0:
            a, residual_a = b, residual_b
        else:
            residual_a *= 0.5
        b, residual_b = h, residual
        if abs(residual) < 1e-11:
            break
    return b


@compiled
def _find_turning_point(stars: FloatArray, i: int, sign: float) -> tuple[float, float]:
    """h and mass of the maximum (sign 1) or minimum (sign −1) next to star i."""
    best_h, best_mass = stars[i, H], stars[i, MASS]
    for side in range(max(i - 1, 0), min(i + 1, len(stars) - 1)):
        low, high = stars[side, H], stars[side + 1, H]
        h, half_width = 0.5 * (low + high), 0.5 * (high - low)
        for _ in range(2):  # The vertex of a parabola, then of a narrower one.
            before = interpolate_star(stars, side, h - half_width)[0]
            middle = interpolate_star(stars, side, h)[0]
            after = interpolate_star(stars, side, h + half_width)[0]
            curvature = before + after - 2 * middle
            if not sign * curvature < 0:
                break
            h = min(max(h - 0.5 * half_width * (after - before) / curvature, low), high)
            half_width *= 0.05
        mass = interpolate_star(stars, side, h)[0]
        if sign * mass > sign * best_mass:
            best_h, best_mass = h, mass
    return best_h, best_mass


@inlined
def _is_stability_restored(stars: FloatArray, i: int) -> bool:
    """Whether the curve leaves a minimum of the mass, at star i, on the side of smaller radii."""
    fall, rise = stars[i - 1, MASS] - stars[i, MASS], stars[i + 1, MASS] - stars[i, MASS]
    before, after = stars[i - 1, RADIUS] - stars[i, RADIUS], stars[i + 1, RADIUS] - stars[i, RADIUS]
    return after * fall < before * rise


@compiled
def find_spans(stars: FloatArray, spans: FloatArray) -> int:
    """Find the stable intervals of a sequence by the turning-point criterion.

    Stability returns at a minimum of the mass only if the radius is falling there. Otherwise the
    curve is winding into its final spiral, and a second radial mode has become unstable
    (Bardeen, Thorne and Meltzer 1966).

    Parameters
    ----------
    stars : ndarray, shape (star_count, 6)
        Star table of one curve, by increasing central log-enthalpy.
    spans : ndarray, shape (max_span_count, 8)
        Output. The columns `BRANCH` and `LOW_H` to `HIGH_MASS` are written.

    Returns
    -------
    int
        Number of spans written.
    """
    count, last, i = 0, len(stars) - 1, 0
    while i < last and count < len(spans):
        start = i
        while i < last and stars[i + 1, MASS] > stars[i, MASS]:
            i += 1
        if i == start:
            i += 1
            continue
        low_h, low_mass = stars[start, H], stars[start, MASS]
        starts_sequence = start == 0 or math.isnan(stars[start - 1, MASS])
        if not starts_sequence:
            low_h, low_mass = _find_turning_point(stars, start, -1.0)
        high_h, high_mass = _find_turning_point(stars, i, 1.0)
        branch = spans[count - 1, BRANCH] + 1 if count else 0.0
        peak = spans[count - 1, HIGH_MASS] if count else math.inf
        if not starts_sequence and peak - low_mass <= SEPARATING_DIP:
            if high_mass <= peak:
                continue
            branch -= 1
            low_h, low_mass = find_central_enthalpy(stars, low_h, high_h, peak), peak
        elif high_mass - low_mass < MIN_BRANCH_WIDTH or not (
            starts_sequence or _is_stability_restored(stars, start)
        ):
            continue
        spans[count, BRANCH], spans[count, LOW_H], spans[count, HIGH_H] = branch, low_h, high_h
        spans[count, LOW_MASS], spans[count, HIGH_MASS] = low_mass, high_mass
        count += 1
    return count


@compiled
def compute_sensitivity(stars: FloatArray, spans: FloatArray) -> float:
    """Compute the maximum |d ln R / d ln M| above 1 M☉, away from the ends of branches.

    Parameters
    ----------
    stars : ndarray, shape (star_count, 6)
        Star table of one curve, by increasing central log-enthalpy.
    spans : ndarray, shape (span_count, 8)
        The spans of that curve.

    Returns
    -------
    float
        The maximum; infinite if two spans merge into one branch above 1 M☉.
    """
    maximum = 0.0
    for row, span in enumerate(spans):
        merged = row < len(spans) - 1 and spans[row + 1, BRANCH] == span[BRANCH]
        if merged and span[HIGH_MASS] > 1:
            return math.inf
        for i in range(len(stars) - 1):
            low, high = stars[i, MASS], stars[i + 1, MASS]
            inside = span[LOW_H] <= stars[i, H] < span[HIGH_H]
            if inside and low > max(1.0, span[LOW_MASS] + 0.008) and high < span[HIGH_MASS] - 0.008:
                change = abs(stars[i + 1, RADIUS] / stars[i, RADIUS] - 1)
                maximum = max(maximum, change * low / (high - low))
    return maximum
