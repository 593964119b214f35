"""The equations of stellar structure, and one step of their integration.

With G = c = 1, ε and p times 4π, and a = 1 − 2m/r, they are

    dm/dr   = ε r²                  dh/dr = −(m + p r³) / (a r²)
    r dy/dr = −y² − y [1 + (p − ε) r²] / a + (2 r dh/dr)² + [6 − r² (5ε + 9p + (ε + p)/c_s²)] / a
    r dv/dr = (ε + p) r² (4 + v) / a − v (3 + v)

where y = r H′/H belongs to the static quadrupole perturbation (Hinderer 2008), and
v = d ln ω̄ / d ln r to the dragging of frames by slow rotation (Hartle 1967).

The independent variable is the depth τ = h_c − h in log-enthalpy (Lindblom 1992), so the surface
is a known point. With lengths in km, the unknowns are v and

    u = r²,    w = m / r³,    z = y − ε / (w + p).

All four are regular at the centre. Unlike y, z is continuous across a jump in ε, and its equation
holds no sound speed: phase transitions and self-bound surfaces need no special step.
"""

import math

import numpy as np

from nsray.compilation.decorators import FloatArray, inlined
from nsray.stellar.kernels.grid import MAX_NODES, NODE_E_ABOVE, NODE_E_BELOW, NODE_H, NODE_P
from nsray.units import GRAVITY

# Fixed offsets in one array let the compiler prove that its rows do not overlap.
_STRIDE = MAX_NODES + 72
U, W, Z, V = 0, _STRIDE, 2 * _STRIDE, 3 * _STRIDE
_TRIAL, _TOTAL = 4 * _STRIDE, 8 * _STRIDE

State = tuple[float, float, float, float]  # u, w, z, v
Layer = tuple[float, float, float, float, float, float, float]


@inlined
def compute_layer(nodes: FloatArray, i: int) -> Layer:
    """Compute the thickness and the matter of the layer between nodes i and i − 1.

    The midpoint comes from the cubic p(h) with dp/dh = ε + p at both ends. Simpson's rule then
    gives the exact pressure difference, regardless of the table rows inside the layer.

    Parameters
    ----------
    nodes : ndarray, shape (node_count, 5)
        The grid from `build_grid`.
    i : int
        Index of the inner node.

    Returns
    -------
    Layer
        The thickness in h, then 4πε and 4πp in km⁻² at the inner edge, midpoint and outer edge.
    """
    depth = nodes[i, NODE_H] - nodes[i - 1, NODE_H]
    e0, p0 = GRAVITY * nodes[i, NODE_E_BELOW], GRAVITY * nodes[i, NODE_P]
    e2, p2 = GRAVITY * nodes[i - 1, NODE_E_ABOVE], GRAVITY * nodes[i - 1, NODE_P]
    p1 = 0.5 * (p0 + p2) - 0.125 * depth * (e0 + p0 - e2 - p2)
    e1 = 1.5 * (p0 - p2) / depth - 0.25 * (e0 + p0 + e2 + p2) - p1
    return depth, e0, p0, e1, p1, e2, p2


@inlined
def _compute_derivatives(u: float, w: float, z: float, v: float, e: float, p: float) -> State:
    """d(u, w, z, v)/dτ, with a single division."""
    d = w + p
    ud = u * d
    a = 1 - 2 * u * w
    reciprocal = 1 / (ud * a)
    over_ud = reciprocal * a
    over_d = over_ud * u
    log_radius_rate = over_ud * a
    q = e * over_d
    flat = z * (z + 2 * q) + 3 * q * w * over_d
    curved = z + q - 6 + u * (z * (p - e) + p * (2 * q + 9) + 5 * e)
    z_rate = 4 * ud * ud * reciprocal - log_radius_rate * flat - over_ud * curved
    v_rate = (e + p) * (4 + v) * over_d - v * (3 + v) * log_radius_rate
    return 2 * a * over_d, (e - 3 * w) * log_radius_rate, z_rate, v_rate


def allocate_workspace() -> FloatArray:
    """Allocate the integrator's array: u, w, z and v of all stars, then Runge-Kutta scratch."""
    return np.zeros(12 * _STRIDE)


@inlined
def _accumulate_stage(
    workspace: FloatArray, index: int, rate: float, weight: float, trial_step: float, stage: int
) -> None:
    total = workspace[index if stage == 0 else _TOTAL + index] + weight * rate
    if stage == 3:
        workspace[index] = total
    else:
        workspace[_TRIAL + index] = workspace[index] + trial_step * rate
        workspace[_TOTAL + index] = total


@inlined
def _run_stage(
    workspace: FloatArray,
    count: int,
    e: float,
    p: float,
    weight: float,
    trial_step: float,
    stage: int,
) -> None:
    for star in range(min(count, MAX_NODES)):
        index = star if stage == 0 else _TRIAL + star
        du, dw, dz, dv = _compute_derivatives(
            workspace[U + index],
            workspace[W + index],
            workspace[Z + index],
            workspace[V + index],
            e,
            p,
        )
        _accumulate_stage(workspace, U + star, du, weight, trial_step, stage)
        _accumulate_stage(workspace, W + star, dw, weight, trial_step, stage)
        _accumulate_stage(workspace, Z + star, dz, weight, trial_step, stage)
        _accumulate_stage(workspace, V + star, dv, weight, trial_step, stage)


@inlined
def step_rk4(workspace: FloatArray, count: int, layer: Layer) -> None:
    """Advance stars outwards through a layer by one classical Runge-Kutta step.

    Each stage is a separate loop over vectors of stars, so that independent work hides the latency
    of the division.

    Parameters
    ----------
    workspace : ndarray
        The states, from `allocate_workspace`; updated in place.
    count : int
        Number of started stars.
    layer : Layer
        Result of `compute_layer`.
    """
    step, e0, p0, e1, p1, e2, p2 = layer
    count = (count + 7) // 8 * 8
    _run_stage(workspace, count, e0, p0, step / 6, step / 2, 0)
    _run_stage(workspace, count, e1, p1, step / 3, step / 2, 1)
    _run_stage(workspace, count, e1, p1, step / 3, step, 2)
    _run_stage(workspace, count, e2, p2, step / 6, 0.0, 3)


@inlined
def _expand_central_series(layer: Layer) -> State:
    """Return the state after the first layer, from series whose terms x_k include τ^k."""
    step, e0, p0, e_middle, _, e_end, p_end = layer
    e1, e2 = 4 * e_middle - 3 * e0 - e_end, 2 * (e0 + e_end) - 4 * e_middle
    p1 = -step * (e0 + p0)
    p2 = -0.5 * step * (e1 + p1)
    w0, w1 = e0 / 3, e1 / 5
    over_d = 1 / (w0 + p0)
    u1 = 2 * step * over_d
    bend = -0.5 * (4 * step * w0 + w1 + p1) * over_d
    u2 = bend * u1
    w2 = (e2 + 2 * bend * w1) / 7
    u3 = -(4 * step * (w0 * u2 + w1 * u1) + 2 * u2 * (w1 + p1) + u1 * (w2 + p2)) * over_d / 3
    u, w = u1 + u2 + u3, w0 + w1 + w2
    y = 2 - u * (w0 + 11 * p0 + (e0 - e_end) / step) / 7
    v = 0.8 * u * (e0 + p0 + 5 / 7 * (e1 + p1))
    return u, w, y - e_end / (w + p_end), v


@inlined
def initialize_star(workspace: FloatArray, star: int, layer: Layer) -> None:
    """Initialize a star by a series expansion about its centre.

    Parameters
    ----------
    workspace : ndarray
        The states, from `allocate_workspace`; updated in place.
    star : int
        Index of the star.
    layer : Layer
        Its innermost layer.
    """
    workspace[U + star], workspace[W + star], workspace[Z + star], workspace[V + star] = (
        _expand_central_series(layer)
    )


@inlined
def compute_inertia_factor(c: float, v: float) -> float:
    """Compute I / (M R²) from I = R³ v / (6 + 2v) (Hartle 1967).

    Parameters
    ----------
    c, v : float
        Compactness M/R, and d ln ω̄ / d ln r at the surface.

    Returns
    -------
    float
        The dimensionless moment of inertia.
    """
    return v / (c * (6 + 2 * v))


@inlined
def compute_love_number(c: float, y: float) -> float:
    """Compute the quadrupole tidal Love number (Hinderer 2008).

    Parameters
    ----------
    c, y : float
        Compactness M/R, and r H′/H just outside the surface.

    Returns
    -------
    float
        k₂.
    """
    a = (1 - 2 * c) ** 2
    b = 2 - y + 2 * c * (y - 1)
    if c > 0.02:
        cubic = 13 - 11 * y + c * (3 * y - 2) + 2 * c * c * (1 + y)
        polynomial = 2 * c * (6 - 3 * y + 3 * c * (5 * y - 8)) + 4 * c**3 * cubic
        return 1.6 * c**5 * a * b / (polynomial + 3 * a * b * math.log(1 - 2 * c))
    # That denominator cancels down to order c⁵, so use its series.
    series = 3 + y - c * (y + c * (2 + 6 * y + c * (4 + 6 * y + c * 10 / 3 * (1 + y))) / 7)
    return 0.5 * a * b / series
