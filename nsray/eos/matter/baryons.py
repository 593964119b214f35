"""Baryon density and chemical potential, which the first law gives for any p(ε).

    μ = μ₀ exp(h),    n = (ε + p) / μ,

where h is the log-enthalpy and μ₀ the chemical potential at zero pressure.
"""

import math

import numpy as np

from nsray.compilation.decorators import FloatArray, compiled, inlined
from nsray.eos.matter.segments import (
    ENERGY,
    POWER_LAW,
    PRESSURE,
    SLOPE,
    compute_first_enthalpy,
    compute_segment_shape,
    compute_states_at_enthalpy,
    count_knots,
    evaluate_segment,
    integrate_enthalpy,
)

# The rows of a state. The first three are `ENERGY`, `PRESSURE` and `SLOPE`, as in a knot.
DENSITY, POTENTIAL = 3, 4
Point = tuple[float, float, float, float]  # ε, p, c_s² and μ


@inlined
def _move_to_energy_density(
    knots: FloatArray, k: int, shape: float, start: Point, e: float
) -> Point:
    p, slope = evaluate_segment(knots, k, shape, e)
    gain = integrate_enthalpy(knots, k, shape, start[0], start[1], e, p)
    return e, p, slope, start[3] * math.exp(gain)


@inlined
def _move_to_density(
    knots: FloatArray, k: int, shape: float, point: Point, n: float, min_e: float
) -> Point:
    """Iterate to density `n` on segment `k`, with dε/dn = μ and d ln μ / d ln n = c_s²."""
    for _ in range(100):
        e, p, slope, mu = point
        residual = n * mu / (e + p) - 1
        step = (e + p) * residual * min(max(1 + 0.5 * slope * residual, 0.5), 2.0)
        if abs(residual) * (1 + slope) < 1e-5:
            return e + step, p + slope * step, slope, mu * (1 + slope * residual)
        point = _move_to_energy_density(
            knots, k, shape, point, min(max(e + step, min_e), knots[k + 1, ENERGY])
        )
    return point


@compiled
def compute_states(
    ensemble: FloatArray, surface_potentials: FloatArray, targets: FloatArray, input_row: int
) -> FloatArray:
    """Compute the thermodynamic state of each member at energy or baryon densities.

    Parameters
    ----------
    ensemble : ndarray, shape (member_count, knot_count, 3)
        The knots of each member.
    surface_potentials : ndarray, shape (member_count,)
        μ₀ in MeV.
    targets : ndarray, shape (target_count,)
        Increasing values of ε in MeV/fm³, or of n in fm⁻³.
    input_row : int
        `ENERGY` or `DENSITY`: the quantity in `targets`.

    Returns
    -------
    ndarray, shape (5, member_count, target_count)
        ε, p, c_s², n and μ; NaN for a target that is negative or beyond the last knot.
    """
    result = np.full((5, len(ensemble), len(targets)), np.nan)
    for member, mu_0 in enumerate(surface_potentials):
        knots = ensemble[member]
        last, k, shape = count_knots(knots) - 1, -1, compute_segment_shape(knots, 0)
        e, p = knots[0, ENERGY], knots[0, PRESSURE]
        mu = mu_0 * math.exp(compute_first_enthalpy(knots, shape))  # At knot k + 1, as are e and p
        point = e, p, evaluate_segment(knots, 0, shape, e)[1], mu
        for i, target in enumerate(targets):
            while k < last - 1 and target >= (e if input_row == ENERGY else (e + p) / mu):
                k += 1
                shape = compute_segment_shape(knots, k)
                slope = shape * p / e if knots[k, SLOPE] == POWER_LAW else knots[k, SLOPE]
                point = e, p, slope, mu
                e, p = knots[k + 1, ENERGY], knots[k + 1, PRESSURE]
                mu *= math.exp(integrate_enthalpy(knots, k, shape, point[0], point[1], e, p))
            if not 0 <= target <= (e if input_row == ENERGY else (e + p) / mu) * (1 + 1e-12):
                continue
            if target == 0 or (k < 0 and p == 0):  # Droplets of self-bound matter in a vacuum
                state = (target if input_row == ENERGY else target * mu_0), 0.0, 0.0, mu_0
            elif input_row == ENERGY:
                state = point = _move_to_energy_density(knots, max(k, 0), shape, point, target)
            else:
                min_e = max(target * mu_0, knots[k, ENERGY] if k >= 0 else 0.0)
                state = point = _move_to_density(knots, max(k, 0), shape, point, target, min_e)
            result[0, member, i], result[1, member, i], result[2, member, i] = state[:3]
            result[DENSITY, member, i] = (state[0] + state[1]) / state[3]
            result[POTENTIAL, member, i] = state[3]
    return result


@compiled
def compute_central_states(ensemble: FloatArray, enthalpies: FloatArray) -> FloatArray:
    """Compute ε and p of each member at one log-enthalpy per member.

    Parameters
    ----------
    ensemble : ndarray, shape (member_count, knot_count, 3)
        The knots of each member.
    enthalpies : ndarray, shape (member_count,)
        Central log-enthalpies.

    Returns
    -------
    ndarray, shape (2, member_count)
        ε and p in MeV/fm³; NaN where the log-enthalpy is NaN or not positive.
    """
    result = np.full((2, len(ensemble)), np.nan)
    for member, h in enumerate(enthalpies):
        if h > 0:
            state = compute_states_at_enthalpy(ensemble[member], enthalpies[member : member + 1])
            result[0, member], result[1, member] = state[0, 0], state[1, 0]
    return result
