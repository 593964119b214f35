"""Single stars, integrated with a record of every layer."""

import math

import numpy as np

from nsray.compilation.decorators import FloatArray, compiled
from nsray.stellar.kernels.grid import (
    MAX_NODES,
    NODE_E_ABOVE,
    NODE_E_BELOW,
    NODE_H,
    NODE_P,
    build_grid,
)
from nsray.stellar.kernels.structure import (
    U,
    W,
    allocate_workspace,
    compute_layer,
    initialize_star,
    step_rk4,
)
from nsray.units import GRAVITY, SOLAR_MASS_KM

_RESOLUTION = 4.0


@compiled
def _record_layers(
    knots: FloatArray,
    central_enthalpy: float,
    nodes: FloatArray,
    workspace: FloatArray,
    rows: FloatArray,
) -> int:
    """Fill `rows` with r, m, p, ε and h from the centre out; a jump gets a row for each side."""
    count = 0
    workspace[U] = workspace[W] = 0.0
    # A rough table may fit only at the lower resolution, at which its curve was solved.
    top = (
        build_grid(knots, _RESOLUTION, central_enthalpy, nodes)
        or build_grid(knots, 0.45, central_enthalpy, nodes)
    ) - 1
    for i in range(top, -1, -1):
        if i == top - 1:
            initialize_star(workspace, 0, compute_layer(nodes, top))
        elif i < top:
            step_rk4(workspace, 1, compute_layer(nodes, i + 1))
        u, w = workspace[U], workspace[W]
        above, below = nodes[i, NODE_E_ABOVE], nodes[i, NODE_E_BELOW]
        for side in range(i == top, 2 if i == top or (i > 0 and above != below) else 1):
            rows[count, 0], rows[count, 1] = math.sqrt(u), w * u * math.sqrt(u) / SOLAR_MASS_KM
            rows[count, 2], rows[count, 3] = nodes[i, NODE_P], below if side else above
            rows[count, 4] = nodes[i, NODE_H]
            count += 1
    return count


def integrate_profile(knots: FloatArray, central_enthalpy: float) -> FloatArray:
    """Integrate one star and record every layer.

    Parameters
    ----------
    knots : ndarray, shape (knot_count, 3)
        Rows (ε, p, c_s²), with ε and p in MeV/fm³.
    central_enthalpy : float
        Central log-enthalpy.

    Returns
    -------
    ndarray, shape (layer_count, 5)
        r (km), m (M☉), p and ε (MeV/fm³) and h, from the centre outwards.
    """
    nodes, rows = np.empty((MAX_NODES, 5)), np.empty((2 * MAX_NODES, 5))
    row_count = _record_layers(knots, float(central_enthalpy), nodes, allocate_workspace(), rows)
    return rows[:row_count].copy()


def compute_baryon_mass(knots: FloatArray, central_enthalpy: float) -> float:
    """Compute M_b = ∫ f (dm + p dV), where f = exp(−h) / √(1 − 2m/r).

    f varies slowly, so the trapezoid rule is accurate.

    Parameters
    ----------
    knots : ndarray, shape (knot_count, 3)
        Rows (ε, p, c_s²), with ε and p in MeV/fm³.
    central_enthalpy : float
        Central log-enthalpy.

    Returns
    -------
    float
        Baryon mass in M☉ for a `rest_mass_ratio` of 1.
    """
    r, m, p, _, h = integrate_profile(knots, central_enthalpy).T
    f = np.exp(-h) / np.sqrt(1 - 2 * SOLAR_MASS_KM * m / np.maximum(r, 1e-300))
    return float(np.trapezoid(f, m) + np.trapezoid(f * p, r**3 / 3) * GRAVITY / SOLAR_MASS_KM)
