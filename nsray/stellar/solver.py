"""The Tolman-Oppenheimer-Volkoff (TOV) solver: from equations of state to sequences of stars.

All stars of one equation of state share one descending grid in log-enthalpy, and one star starts at
each node. All started stars cross the same layer in the same step, so the inner loop has no table
look-up and compiles to vector instructions.
"""

import math
from typing import overload

import numpy as np

from nsray.compilation.decorators import FloatArray, IntArray, compiled
from nsray.eos.equation_of_state import Ensemble, EquationOfState
from nsray.eos.matter.segments import CAUSAL_LIMIT, SLOPE, count_knots
from nsray.errors import InputError
from nsray.stellar.curves import Curve, Curves
from nsray.stellar.kernels.grid import (
    MAX_CENTRAL_ENTHALPY,
    MAX_NODES,
    MIN_CENTRAL_ENTHALPY,
    NODE_BREAK,
    NODE_H,
    build_grid,
)
from nsray.stellar.kernels.sequence import (
    BREAK,
    CURVE,
    FIRST,
    GRID_OVERFLOW,
    HIGH_H,
    INERTIA,
    LOVE,
    MASS,
    MIN_COMPACTNESS,
    NO_STABLE_STARS,
    RADIUS,
    STAR_COLUMNS,
    STOP,
    TABLE_TRUNCATED,
    H,
    compute_sensitivity,
    find_interval,
    find_spans,
    is_compact,
)
from nsray.stellar.kernels.structure import (
    U,
    V,
    W,
    Z,
    allocate_workspace,
    compute_inertia_factor,
    compute_layer,
    compute_love_number,
    initialize_star,
    step_rk4,
)
from nsray.units import SOLAR_MASS_KM

DEFAULT_TOLERANCE = 1e-4
_MAX_SPANS = 64
_ENVELOPE_ENTHALPY = 0.02  # The layers below this log-enthalpy are the envelope.
_MAX_SENSITIVITY = 5.0  # The grid is refined above this value of |d ln R / d ln M|.


@compiled
def _integrate_stars(nodes: FloatArray, workspace: FloatArray, stars: FloatArray) -> int:
    """Fill `stars` with one star for each node above the crust, and return their number."""
    top = len(nodes) - 1
    count, weak_layer_count = 0, np.empty(len(nodes))
    for i in range(top, 0, -1):
        layer = compute_layer(nodes, i)
        step_rk4(workspace, count, layer)
        if nodes[i, NODE_H] > MIN_CENTRAL_ENTHALPY:
            initialize_star(workspace, count, layer)
            weak_layer_count[count] = 0
            count += 1
        elif nodes[i - 1, NODE_H] < _ENVELOPE_ENTHALPY:
            # Such weak gravity implies an extended envelope, which this grid cannot resolve.
            for star in range(count):
                weak_layer_count[star] += (
                    not workspace[U + star] * workspace[W + star] > MIN_COMPACTNESS
                )
    row = 0
    for star in range(count - 1, -1, -1):
        radius = math.sqrt(workspace[U + star])
        compactness = workspace[U + star] * workspace[W + star]
        failed = not math.isfinite(radius + workspace[Z + star])
        if failed and row and stars[row - 1, MASS] > 0.03 * stars[row - 1, RADIUS]:
            continue  # Its neighbour is compact, so the central series failed where c_s² ≈ 0.
        # No star is more compact than one of uniform density, for which M/R is at most 2h.
        failed |= weak_layer_count[star] > 0 or compactness > 2.1 * nodes[top - star, NODE_H]
        if failed or not is_compact(compactness * radius / SOLAR_MASS_KM, radius):
            radius = math.nan
        stars[row, H], stars[row, BREAK] = nodes[top - star, NODE_H], nodes[top - star, NODE_BREAK]
        stars[row, MASS], stars[row, RADIUS] = compactness * radius / SOLAR_MASS_KM, radius
        stars[row, LOVE] = compute_love_number(compactness, workspace[Z + star])
        stars[row, INERTIA] = compute_inertia_factor(compactness, workspace[V + star])
        row += 1
    count = row
    for row in range(count - 1):  # No interpolation stencil may include a rejected star.
        if math.isnan(stars[row, MASS]) != math.isnan(stars[row + 1, MASS]):
            stars[row, BREAK] = stars[row + 1, BREAK] = 1.0
    return count


@compiled
def _ensure_capacity(table: FloatArray, rows: int) -> FloatArray:
    if rows <= len(table):
        return table
    larger = np.empty((2 * rows, table.shape[1]))
    for row in range(len(table)):
        for column in range(table.shape[1]):
            larger[row, column] = table[row, column]
    return larger


@compiled
def _solve_ensemble(
    ensemble: FloatArray, resolution: float, workspace: FloatArray, failures: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the star table and the span table, and write each member's code to `failures`."""
    size = len(ensemble)
    nodes = np.empty((MAX_NODES, 5))
    stars, spans = np.empty((100 * size, STAR_COLUMNS)), np.empty((2 * size + _MAX_SPANS, 8))
    star_count = span_count = 0
    for member in range(size):
        spans = _ensure_capacity(spans, span_count + _MAX_SPANS)
        # Refine where the mass is nearly constant, because R(M) amplifies its error there.
        for refinement in (1.0, 2.5):
            node_count = build_grid(
                ensemble[member], refinement * resolution, MAX_CENTRAL_ENTHALPY, nodes
            )
            stars = _ensure_capacity(stars, star_count + node_count)
            member_stars = stars[star_count:]
            row_count = _integrate_stars(nodes[:node_count], workspace, member_stars)
            member_stars = member_stars[:row_count]
            member_spans = spans[span_count : span_count + _MAX_SPANS]
            member_span_count = find_spans(member_stars, member_spans)
            sensitivity = compute_sensitivity(member_stars, member_spans[:member_span_count])
            if not sensitivity > _MAX_SENSITIVITY or 3 * node_count > MAX_NODES:
                break
        if not member_span_count:
            failures[member] = NO_STABLE_STARS if node_count else GRID_OVERFLOW
            continue
        end = spans[span_count + member_span_count - 1, HIGH_H]
        knots = ensemble[member]
        if end == member_stars[-1, H] and knots[count_knots(knots) - 1, SLOPE] != CAUSAL_LIMIT:
            failures[member] = TABLE_TRUNCATED
        retained_count = min(
            len(member_stars), find_interval(member_stars, end, len(member_stars) - 2) + 5
        )
        for row in range(span_count, span_count + member_span_count):
            spans[row, CURVE] = member
            spans[row, FIRST], spans[row, STOP] = star_count, star_count + retained_count
        star_count += retained_count
        span_count += member_span_count
    return stars[:star_count], spans[:span_count]


@overload
def solve(eos: EquationOfState, tolerance: float = ...) -> Curve: ...
@overload
def solve(eos: Ensemble, tolerance: float = ...) -> Curves: ...
def solve(eos: EquationOfState | Ensemble, tolerance: float = DEFAULT_TOLERANCE) -> Curve | Curves:
    """Solve the TOV, tidal and slow-rotation equations for all stable stars.

    Parameters
    ----------
    eos : EquationOfState or Ensemble
        One equation of state, or many.
    tolerance : float, default 1e-4
        Bound on the relative error in the mass and radius of stars above 1 M☉, from 1e-7 to 1e-3.
        The error in their tidal deformability is within ten times this value.

    Returns
    -------
    Curve or Curves
        A `Curve` for one equation of state, and `Curves` for an ensemble. A curve without a maximum
        mass reports the cause in its `failure`.

    Raises
    ------
    InputError
        If `tolerance` is out of range, or `eos` has another type.
    """
    if not 1e-7 <= tolerance <= 1e-3:
        raise InputError(f"The tolerance must lie between 1e-7 and 1e-3, not {tolerance}.")
    if isinstance(eos, EquationOfState):
        return solve(Ensemble.of([eos]), tolerance)[0]
    if not isinstance(eos, Ensemble):
        raise InputError(
            f"solve takes an equation of state or an ensemble, not a {type(eos).__name__}. "
            "Build one with read_eos, tabulated_eos or Prior.sample."
        )
    resolution = (DEFAULT_TOLERANCE / tolerance) ** (1 / 3)  # The error is of third order.
    failures = np.zeros(len(eos), np.int64)
    return Curves(
        eos, *_solve_ensemble(eos.knots, resolution, allocate_workspace(), failures), failures
    )
