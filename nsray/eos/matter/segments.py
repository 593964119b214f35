"""The common representation of all equations of state: knots joined by segments.

A knot is a row (ε, p, c_s²) in MeV/fm³. The segment that starts at it is

- a power law p ∝ ε^Γ, if its c_s² is `POWER_LAW`: the rows of a table;
- otherwise the parabola that leaves the knot with that slope, so c_s² is linear in ε.
  A constant sound speed and a first-order transition (c_s² = 0) are special cases.

Below the first knot the first power law continues to zero, unless that knot has p = 0: the
surface of a self-bound star. Rows of NaN pad the end. The log-enthalpy is h = ∫ dp / (ε + p).
"""

import math

import numpy as np

from nsray.compilation.decorators import FloatArray, compiled, inlined

ENERGY, PRESSURE, SLOPE = 0, 1, 2
POWER_LAW = -1.0
# Marker in the c_s² of the last knot: a curve that reaches it ends there without a failure.
CAUSAL_LIMIT = -2.0


@inlined
def count_knots(knots: FloatArray) -> int:
    """Count the knots that precede the NaN padding.

    Parameters
    ----------
    knots : ndarray, shape (knot_count, 3)
        Rows (ε, p, c_s²), with ε and p in MeV/fm³.

    Returns
    -------
    int
        The number of knots.
    """
    count = len(knots)
    while count and math.isnan(knots[count - 1, ENERGY]):
        count -= 1
    return count


@inlined
def compute_segment_shape(knots: FloatArray, k: int) -> float:
    """Compute the shape parameter of a segment.

    Parameters
    ----------
    knots : ndarray, shape (knot_count, 3)
        Rows (ε, p, c_s²), with ε and p in MeV/fm³.
    k : int
        Segment index.

    Returns
    -------
    float
        Γ of a power law, or dc_s²/dε of a parabola in fm³/MeV.
    """
    e, p, slope = knots[k, ENERGY], knots[k, PRESSURE], knots[k, SLOPE]
    next_e, next_p = knots[k + 1, ENERGY], knots[k + 1, PRESSURE]
    if slope == POWER_LAW:
        gamma = math.log(next_p / p) / math.log(next_e / e)
        return gamma if abs(gamma - 1) > 1e-9 else 1 + 1e-9  # The formulas for h divide by Γ − 1.
    return 2 * ((next_p - p) / (next_e - e) - slope) / (next_e - e)


@inlined
def _evaluate_parabola(knots: FloatArray, k: int, shape: float, e: float) -> tuple[float, float]:
    offset = e - knots[k, ENERGY]
    slope = knots[k, SLOPE]
    return knots[k, PRESSURE] + offset * (slope + 0.5 * shape * offset), slope + shape * offset


@inlined
def evaluate_segment(knots: FloatArray, k: int, shape: float, e: float) -> tuple[float, float]:
    """Evaluate one segment at an energy density.

    Parameters
    ----------
    knots : ndarray, shape (knot_count, 3)
        Rows (ε, p, c_s²), with ε and p in MeV/fm³.
    k : int
        Segment index.
    shape : float
        Result of `compute_segment_shape` for that segment.
    e : float
        ε in MeV/fm³.

    Returns
    -------
    p, cs2 : float
        Pressure in MeV/fm³, and c_s².
    """
    if knots[k, SLOPE] == POWER_LAW:
        p = knots[k, PRESSURE] * (e / knots[k, ENERGY]) ** shape
        return p, shape * p / e
    return _evaluate_parabola(knots, k, shape, e)


@inlined
def _integrate_parabola(knots: FloatArray, k: int, shape: float, low: float, high: float) -> float:
    """Integrate c_s² dε / (ε + p) by three-point Gauss rules on intervals of at most 15% in ε."""
    total = 0.0
    while True:
        end = min(high, 1.15 * low)
        middle, half = 0.5 * (low + end), 0.5 * (end - low)
        for offset, weight in ((-(0.6**0.5), 5 / 9), (0.0, 8 / 9), (0.6**0.5, 5 / 9)):
            e = middle + offset * half
            p, slope = _evaluate_parabola(knots, k, shape, e)
            total += weight * half * slope / (e + p)
        if not end < high:
            return total
        low = end


@inlined
def integrate_enthalpy(
    knots: FloatArray, k: int, shape: float, e: float, p: float, next_e: float, next_p: float
) -> float:
    """Integrate dh = dp / (ε + p) between two points of a segment.

    Parameters
    ----------
    knots : ndarray, shape (knot_count, 3)
        Rows (ε, p, c_s²), with ε and p in MeV/fm³.
    k : int
        Segment index.
    shape : float
        Result of `compute_segment_shape` for that segment.
    e, p, next_e, next_p : float
        ε and p of the initial and final points, in MeV/fm³.

    Returns
    -------
    float
        The signed log-enthalpy increment.
    """
    if knots[k, SLOPE] != POWER_LAW:
        gain = _integrate_parabola(knots, k, shape, min(e, next_e), max(e, next_e))
        return gain if next_e >= e else -gain
    ratio = p / e
    if abs(shape - 1) < 1e-6:
        return ratio / (1 + ratio) * math.log(next_e / e)
    return shape / (shape - 1) * math.log1p((next_p / next_e - ratio) / (1 + ratio))


@inlined
def compute_first_enthalpy(knots: FloatArray, shape: float) -> float:
    """Compute the log-enthalpy at the first knot.

    Parameters
    ----------
    knots : ndarray, shape (knot_count, 3)
        Rows (ε, p, c_s²), with ε and p in MeV/fm³.
    shape : float
        Shape parameter of the first segment.

    Returns
    -------
    float
        h, which is 0 for self-bound matter.
    """
    ratio = knots[0, PRESSURE] / knots[0, ENERGY]
    return shape / (shape - 1) * math.log1p(ratio) if ratio > 0 else 0.0


@compiled
def compute_enthalpies(knots: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Compute the log-enthalpy of each knot and the shape parameter of each segment.

    Parameters
    ----------
    knots : ndarray, shape (knot_count, 3)
        Rows (ε, p, c_s²), with ε and p in MeV/fm³.

    Returns
    -------
    h, shapes : ndarray
        One value for each knot, and for each segment, without padding.
    """
    count = count_knots(knots)
    h, shapes = np.empty(count), np.empty(count - 1)
    for k in range(count - 1):
        shape = shapes[k] = compute_segment_shape(knots, k)
        if k == 0:
            h[0] = compute_first_enthalpy(knots, shape)
        e, p = knots[k, ENERGY], knots[k, PRESSURE]
        next_e, next_p = knots[k + 1, ENERGY], knots[k + 1, PRESSURE]
        h[k + 1] = h[k] + integrate_enthalpy(knots, k, shape, e, p, next_e, next_p)
    return h, shapes


@inlined
def advance_to_enthalpy(
    knots: FloatArray, k: int, shape: float, h: float, e: float, p: float, target: float
) -> tuple[float, float, float]:
    """Move along a segment towards a target log-enthalpy.

    The result lies exactly on the segment. It meets the target exactly on a power law, and to third
    order in the distance on a parabola, where repeated calls converge.

    Parameters
    ----------
    knots : ndarray, shape (knot_count, 3)
        Rows (ε, p, c_s²), with ε and p in MeV/fm³.
    k : int
        Segment index.
    shape : float
        Result of `compute_segment_shape` for that segment.
    h, e, p : float
        The initial log-enthalpy, and ε and p in MeV/fm³.
    target : float
        The target log-enthalpy.

    Returns
    -------
    h, e, p : float
        The point reached.
    """
    if knots[k, SLOPE] == POWER_LAW:
        ratio = p / e
        change = (1 + ratio) * math.expm1((target - h) * (shape - 1) / shape)
        e *= math.exp(math.log1p(max(change / ratio, -1.0)) / (shape - 1))
        return target, e, e * (ratio + change)
    slope = _evaluate_parabola(knots, k, shape, e)[1]
    new_e, new_p = e, p
    for _ in range(2):  # The trapezoid rule for dp = (ε + p) dh, iterated.
        rise = 0.5 * (target - h) * (e + p + new_e + new_p)
        new_p = p + rise
        new_e = e + 2 * rise / (slope + math.sqrt(max(slope**2 + 2 * shape * rise, 0.0)) + 1e-300)
    new_e = min(new_e, knots[k + 1, ENERGY])
    new_p = _evaluate_parabola(knots, k, shape, new_e)[0]
    return h + _integrate_parabola(knots, k, shape, e, new_e), new_e, new_p


@compiled
def compute_states_at_enthalpy(knots: FloatArray, targets: FloatArray) -> FloatArray:
    """Compute ε and p at given log-enthalpies.

    Parameters
    ----------
    knots : ndarray, shape (knot_count, 3)
        Rows (ε, p, c_s²), with ε and p in MeV/fm³.
    targets : ndarray, shape (target_count,)
        Log-enthalpies. At a density discontinuity, the low-density side is returned.

    Returns
    -------
    ndarray, shape (2, target_count)
        ε and p in MeV/fm³.
    """
    knot_h, shapes = compute_enthalpies(knots)
    states = np.empty((2, len(targets)))
    for i, target in enumerate(targets):
        k = 0
        while k < len(shapes) - 1 and knot_h[k + 1] < target:
            k += 1
        h, e, p = knot_h[k], knots[k, ENERGY], knots[k, PRESSURE]
        for _ in range(50):
            if abs(h - target) <= 1e-13 * target:
                break
            h, e, p = advance_to_enthalpy(knots, k, shapes[k], h, e, p, min(target, h + 0.1))
        states[0, i], states[1, i] = e, p
    return states


@compiled
def evaluate_ensemble(ensemble: FloatArray, energy_density: FloatArray, column: int) -> FloatArray:
    """Evaluate the pressure or the squared sound speed of each member.

    Parameters
    ----------
    ensemble : ndarray, shape (member_count, knot_count, 3)
        The knots of each member.
    energy_density : ndarray, shape (1 or member_count, point_count)
        ε in MeV/fm³, shared or for each member.
    column : int
        `PRESSURE` or `SLOPE`.

    Returns
    -------
    ndarray, shape (member_count, point_count)
        p in MeV/fm³, or c_s²; NaN where ε is negative or beyond the last knot.
    """
    values = np.full((len(ensemble), energy_density.shape[1]), np.nan)
    for member in range(len(ensemble)):
        knots = ensemble[member]
        last = count_knots(knots) - 1
        k, shape = 0, compute_segment_shape(knots, 0)
        for i, e in enumerate(energy_density[min(member, len(energy_density) - 1)]):
            if not 0 <= e <= knots[last, ENERGY] * (1 + 1e-12):
                continue
            if e == 0 or (e < knots[0, ENERGY] and knots[0, PRESSURE] == 0):
                values[member, i] = 0.0
                continue
            previous_k = k
            while k > 0 and e < knots[k, ENERGY]:
                k -= 1
            while k < last - 1 and e >= knots[k + 1, ENERGY]:
                k += 1
            if k != previous_k:
                shape = compute_segment_shape(knots, k)
            p, slope = evaluate_segment(knots, k, shape, e)
            values[member, i] = p if column == PRESSURE else slope
    return values
