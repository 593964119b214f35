"""The nodes in log-enthalpy h that all stars of one equation of state share.

A *break* is a knot where the equation of state is not smooth. It gets a node, and no interpolation
reaches across it. Steps are short where ε changes fast, and grow geometrically away from a break,
because a star whose centre lies just above one has a small core to resolve.
"""

import numpy as np

from nsray.compilation.decorators import FloatArray, compiled, inlined
from nsray.eos.matter.segments import (
    ENERGY,
    POWER_LAW,
    PRESSURE,
    SLOPE,
    advance_to_enthalpy,
    compute_enthalpies,
)

# The columns of a node. ε has two values on a jump.
NODE_H, NODE_P, NODE_E_BELOW, NODE_E_ABOVE, NODE_BREAK = range(5)

MAX_NODES = 8192
MIN_CENTRAL_ENTHALPY = 0.03  # In h: a star of about 0.1 M☉.
MAX_CENTRAL_ENTHALPY = 1.25  # Past the maximum mass of the stiffest matter, which lies below h = 1.

# Step sizes at a resolution of 1, set by measuring errors against a converged integrator.
_STEP_AT_SURFACE = 0.003
_STEP_PER_ENTHALPY = 0.05
_STEP_IN_LOG_DENSITY = 0.085
_STEP_AT_JUMP = 0.002  # As a fraction of h.
_GROWTH = 0.35
_MAX_KINK = 0.015  # A break is a change in d ln ε / dh that exceeds this in ln ε over one step.
_CRUST_DENSITY = 120.0  # MeV/fm³. Lighter matter below all centres needs no breaks.
_MIN_WIDTH = 1e-8  # A segment narrower than this in h is a jump.


@inlined
def _compute_base_step(h: float) -> float:
    return _STEP_AT_SURFACE + _STEP_PER_ENTHALPY * h


@inlined
def _compute_steepness(knots: FloatArray, k: int, shape: float, end: int) -> float:
    """d ln ε / dh of segment k at its start (end = 0) or its end (end = 1)."""
    e, p, slope = knots[k + end, ENERGY], knots[k + end, PRESSURE], knots[k, SLOPE]
    slope = shape * p / e if slope == POWER_LAW else slope + shape * (e - knots[k, ENERGY])
    return (1 + p / e) / max(slope, 1e-12)


@inlined
def _is_table_segment(knots: FloatArray, k: int, shape: float) -> bool:
    """Whether segment k is a power law or a straight line, as between the rows of a table."""
    return (
        knots[k, SLOPE] == POWER_LAW
        or abs(shape * (knots[k + 1, ENERGY] - knots[k, ENERGY])) < 1e-7
    )


@compiled
def _plan_steps(
    knots: FloatArray, h: FloatArray, shapes: FloatArray, max_enthalpy: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return, for each knot, its step, the maximum step above it, and whether it is a break."""
    count = len(h)
    steps, max_steps, breaks = np.empty(count), np.empty(count), np.empty(count)
    last_break = 0
    for k in range(count):
        step, max_steps[k], breaks[k] = _compute_base_step(h[k]), 1.0, 0.0
        if (
            (h[k] > MIN_CENTRAL_ENTHALPY or knots[k, ENERGY] > _CRUST_DENSITY)
            and h[k] <= max_enthalpy
            and k > 0
        ):
            after = min(k, count - 2)
            below = _compute_steepness(knots, k - 1, shapes[k - 1], 1)
            above = _compute_steepness(knots, after, shapes[after], k - after)
            narrow, wide = h[k] - h[k - 1], h[after + 1] - h[after]
            narrow, wide = min(narrow, wide), max(narrow, wide)
            kink = abs(above - below)
            in_table = _is_table_segment(knots, k - 1, shapes[k - 1]) and _is_table_segment(
                knots, after, shapes[after]
            )
            # The last condition ignores the rounding noise of a finely spaced table.
            if (
                not in_table
                or narrow < _MIN_WIDTH
                or (kink * step > _MAX_KINK and kink * wide > 3e-4)
            ):
                breaks[k] = 1
            if narrow >= _MIN_WIDTH:
                # Where c_s² nearly vanishes at one point, ε still changes by a finite amount.
                step = min(step, max(_STEP_IN_LOG_DENSITY / max(above, below), 0.01 * narrow))
                min_steepness = min(above, _compute_steepness(knots, after, shapes[after], 1))
                max_steps[k] = 2 * _STEP_IN_LOG_DENSITY / min_steepness
            else:
                step = _STEP_AT_JUMP * max(h[k], MIN_CENTRAL_ENTHALPY)
            if breaks[k] or k == count - 1:
                width = h[k] - h[last_break]
                if width >= _MIN_WIDTH:  # A cubic between two breaks needs three steps.
                    step = min(step, width / 3)
                    steps[last_break] = min(steps[last_break], width / 3)
                last_break = k
        steps[k] = step
    for k in range(1, count):
        steps[k] = min(steps[k], steps[k - 1] + _GROWTH * (h[k] - h[k - 1]))
    for k in range(count - 2, -1, -1):
        steps[k] = min(steps[k], steps[k + 1] + _GROWTH * (h[k + 1] - h[k]))
    return steps, max_steps, breaks


@compiled
def _fill_targets(
    h: FloatArray,
    steps: FloatArray,
    max_steps: FloatArray,
    k: int,
    end: float,
    resolution: float,
    targets: FloatArray,
) -> int:
    """Fill `targets` with steps from its first entry to `end`, and return their count."""
    count, current_h = 1, targets[0]
    approach = 1 / (1 + 0.5 * _GROWTH / resolution)  # Measure from the middle of the step.
    while count < len(targets):
        while k < len(h) - 2 and h[k + 1] <= current_h:
            k += 1
        # Halve the steps below a break: the star just above crosses it near its centre.
        next_step = steps[k + 1] * (0.5 if h[k + 1] == end else 1.0)
        from_below = steps[k] + _GROWTH * abs(current_h - h[k])
        from_above = (next_step + _GROWTH * (h[k + 1] - current_h)) * approach
        step = min(_compute_base_step(current_h), from_below, from_above, max_steps[k])
        current_h += step / resolution
        targets[count] = current_h
        count += 1
        if current_h >= end - 1e-3 * step:
            break
    # The last step overshot. Scale all steps equally, so that adjacent ones stay similar.
    shrink = (end - targets[0]) / (current_h - targets[0])
    for i in range(1, count):
        targets[i] = targets[0] + shrink * (targets[i] - targets[0])
    return count


@compiled
def build_grid(knots: FloatArray, resolution: float, max_enthalpy: float, nodes: FloatArray) -> int:
    """Build the integration grid from the surface inwards.

    Parameters
    ----------
    knots : ndarray, shape (knot_count, 3)
        Rows (ε, p, c_s²), with ε and p in MeV/fm³.
    resolution : float
        Divisor of the step sizes; 1 corresponds to the default tolerance.
    max_enthalpy : float
        Log-enthalpy at which the grid ends, unless the last knot is lower.
    nodes : ndarray, shape (MAX_NODES, 5)
        Output, with the columns `NODE_H` to `NODE_BREAK`.

    Returns
    -------
    int
        Number of nodes written, or 0 if they do not fit.
    """
    h, shapes = compute_enthalpies(knots)
    last = len(h) - 1
    max_enthalpy = min(max_enthalpy, h[last])
    steps, max_steps, breaks = _plan_steps(knots, h, shapes, max_enthalpy)
    nodes[0] = 0.0
    nodes[0, NODE_E_ABOVE] = knots[0, ENERGY] if knots[0, PRESSURE] == 0 else 0.0
    count, k = 1, 0
    for stop in range(1, last + 1):
        if not (breaks[stop] or h[stop] >= max_enthalpy):
            continue
        end = min(h[stop], max_enthalpy)
        if end - nodes[count - 1, NODE_H] < _MIN_WIDTH:
            nodes[count - 1, NODE_E_ABOVE] = knots[stop, ENERGY]
        else:
            targets = nodes[count - 1 :, NODE_H]  # Each is then replaced by the value reached.
            target_count = _fill_targets(h, steps, max_steps, k, end, resolution, targets)
            if target_count == len(targets):
                return 0
            current_h, e, p = h[k], knots[k, ENERGY], knots[k, PRESSURE]
            for i in range(1, target_count):
                while k < stop - 1 and h[k + 1] <= targets[i]:
                    k += 1
                    current_h, e, p = h[k], knots[k, ENERGY], knots[k, PRESSURE]
                if i < target_count - 1:
                    current_h, e, p = advance_to_enthalpy(
                        knots, k, shapes[k], current_h, e, p, targets[i]
                    )
                    if not nodes[count - 1, NODE_H] < current_h < end - 0.1 * (end - targets[i]):
                        continue  # It overshot, as it can where c_s² falls to zero.
                elif h[stop] <= max_enthalpy:
                    current_h, e, p = h[stop], knots[stop, ENERGY], knots[stop, PRESSURE]
                else:
                    for _ in range(4):  # This may be a star's centre, so converge to it.
                        current_h, e, p = advance_to_enthalpy(
                            knots, k, shapes[k], current_h, e, p, max_enthalpy
                        )
                nodes[count, NODE_H], nodes[count, NODE_P] = current_h, p
                nodes[count, NODE_E_BELOW] = nodes[count, NODE_E_ABOVE] = e
                nodes[count, NODE_BREAK] = i == target_count - 1
                count += 1
        if h[stop] >= max_enthalpy:
            break
        k = stop
    return count
