"""The metamodel of nucleonic matter (Margueron, Hoffmann Casali and Gulminelli 2018).

With r = n/n₀, x = (r − 1)/3, δ = 1 − 2 y_p and the Fermi gas's T, the energy of a nucleon is

    (T/2) r^⅔ [(1 + δ)^(5/3) + (1 − δ)^(5/3)] + Σ_a (s_a + w_a δ²) u_a x^a / a!,    a = 0 … 4,

where u_a = 1 − (−3x)^(5−a) exp(−(17 + 25 δ²) r) makes it vanish with the density, and

    s = (E_sat, 0, K_sat, Q_sat, Z_sat) − T D,    w = (J, L, K_sym, Q_sym, Z_sym) − (2^⅔ − 1) T D

with D = (1, 2, −2, 8, −56).
"""

import math

import numpy as np

from nsray.compilation.decorators import FloatArray, compiled, inlined
from nsray.eos.nuclear.core_knots import (
    MAX_CRUST_KNOTS,
    MIN_CORE_PRESSURE,
    append_sound_speed_extension,
    write_crust_and_core,
)
from nsray.eos.nuclear.field_equations import ELECTRON_MASS, MUON_MASS, PER_FM3, compute_fermi_gas
from nsray.units import NEUTRON_MASS, PROTON_MASS, SATURATION_DENSITY

BINDING_ENERGY = -16.0  # E_sat, MeV
_KINETIC = 22.10753  # T, MeV
_D = np.array([1, 2, -2, 8, -56])
_FACTORIALS = np.array([1, 1, 2, 6, 24])
# fm⁻³. The core starts at the first stable density in this range.
_MIN_CORE_DENSITY, _MAX_CORE_ONSET = 0.08, 0.12
_ROW_COUNT = 17
_EXTRA_KNOTS = 24  # Capacity for the extension, in addition to its nodes


def compute_coefficients(symmetric: FloatArray, symmetry: FloatArray) -> FloatArray:
    """Compute the Taylor coefficients of the potential energy.

    Parameters
    ----------
    symmetric : ndarray, shape (member_count, 3)
        K_sat, Q_sat and Z_sat in MeV.
    symmetry : ndarray, shape (member_count, 5)
        J, L, K_sym, Q_sym and Z_sym in MeV.

    Returns
    -------
    ndarray, shape (member_count, 2, 5)
        s_a / a! and w_a / a! in MeV.
    """
    start = np.broadcast_to([BINDING_ENERGY, 0.0], (len(symmetric), 2))
    s = np.hstack([start, symmetric]) - _KINETIC * _D
    w = symmetry - (2 ** (2 / 3) - 1) * _KINETIC * _D
    return np.stack([s, w], axis=1) / _FACTORIALS


@inlined
def _evaluate_series(terms: FloatArray, x: float) -> tuple[float, float, float]:
    """Σ c_a x^a, its slope, and Σ c_a (−3)^(5−a), which u_a multiplies by x⁵ exp(…)."""
    value = slope = correction = 0.0
    for a in range(5):
        value, slope = value * x + terms[4 - a], slope * x + value
        correction = -3 * (correction + terms[a])
    return value, slope, correction


@compiled
def solve_beta_equilibrium(model: FloatArray, n: float, mu: float) -> tuple[float, float, float]:
    """Solve for neutral matter of nucleons, electrons and muons in β equilibrium.

    Parameters
    ----------
    model : ndarray, shape (2, 5)
        One member of `compute_coefficients`.
    n : float
        Baryon density in fm⁻³.
    mu : float
        Initial electron chemical potential in MeV.

    Returns
    -------
    e, p, mu : float
        ε and p in MeV/fm³ (NaN without convergence), and the electron chemical potential.
    """
    r = n / SATURATION_DENSITY
    x, kinetic = (r - 1) / 3, 0.5 * _KINETIC * r ** (2 / 3)
    (s, s_slope, s_correction) = _evaluate_series(model[0], x)
    (w, w_slope, w_correction) = _evaluate_series(model[1], x)
    fraction_per_k3 = 1 / (3 * math.pi**2 * n * PER_FM3)
    for _ in range(60):  # Newton's method on μ_n − μ_p = μ_e
        k_e = math.sqrt(mu * mu - ELECTRON_MASS**2)
        k_mu = math.sqrt(max(mu * mu - MUON_MASS**2, 0.0))
        proton_fraction = min((k_e**3 + k_mu**3) * fraction_per_k3 + 1e-15, 0.5)
        delta = 1 - 2 * proton_fraction
        neutron_term, proton_term = (1 + delta) ** (2 / 3), (1 - delta) ** (2 / 3)
        decay, correction = 17 + 25 * delta**2, s_correction + w_correction * delta**2
        damping = x**4 * math.exp(-decay * r)
        gradient = 5 / 3 * kinetic * (neutron_term - proton_term)
        gradient += 2 * delta * (w - x * damping * (w_correction - 25 * r * correction))
        curvature = (
            10 / 9 * kinetic * (neutron_term / (1 + delta) + proton_term / (1 - delta)) + 2 * w
        )
        response = 12 * max(curvature, 0.0) * mu * (k_e + k_mu) * fraction_per_k3
        step = (2 * gradient + NEUTRON_MASS - PROTON_MASS - mu) / (1 + response)
        step = min(max(step, ELECTRON_MASS - mu), 50.0)
        if abs(step) < 1e-6:
            break
        mu += step
    else:
        return math.nan, math.nan, 100.0
    kinetic *= neutron_term * (1 + delta) + proton_term * (1 - delta)
    rest = NEUTRON_MASS + proton_fraction * (PROTON_MASS - NEUTRON_MASS)
    energy = rest + kinetic + s + w * delta**2 - x * damping * correction
    slope = s_slope + w_slope * delta**2 - damping * correction * (5 - 3 * decay * x)
    leptons = (
        compute_fermi_gas(k_e, ELECTRON_MASS)[1] + compute_fermi_gas(k_mu, MUON_MASS)[1]
    ) / PER_FM3
    return (
        n * energy + leptons,
        n * (2 * kinetic + r * slope) / 3 + n * proton_fraction * mu - leptons,
        mu,
    )


@compiled
def build_metamodel_knots(
    models: FloatArray, densities: FloatArray, cs2: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Build the knots of the crust, the metamodel and its sound-speed extension.

    Parameters
    ----------
    models : ndarray, shape (member_count, 2, 5)
        Result of `compute_coefficients`.
    densities : ndarray, shape (member_count, node_count + 1)
        The break density followed by the nodes of the extension, in fm⁻³.
    cs2 : ndarray, shape (member_count, node_count)
        c_s² at the nodes.

    Returns
    -------
    knots : ndarray, shape (member_count, knot_count, 3)
        A model that is unstable or acausal below the break has only the crust.
    rest_mass_ratios : ndarray, shape (member_count,)
        As in `EquationOfState`.
    """
    size = MAX_CRUST_KNOTS + _ROW_COUNT + densities.shape[1] + _EXTRA_KNOTS
    ensemble, ratios = np.full((len(models), size, 3), np.nan), np.empty(len(models))
    n, e, p = np.empty(_ROW_COUNT), np.empty(_ROW_COUNT), np.empty(_ROW_COUNT)
    node_cs2 = np.empty(densities.shape[1])
    for member, model in enumerate(models):
        growth = (densities[member, 0] / _MIN_CORE_DENSITY) ** (1 / (_ROW_COUNT - 1))
        first, mu, change, causal = 0, 80.0, 0.0, True
        for row in range(_ROW_COUNT):
            n[row] = n[row - 1] * growth if row else _MIN_CORE_DENSITY
            e[row], p[row], new_mu = solve_beta_equilibrium(model, n[row], max(mu + change, 1.0))
            mu, change = new_mu, new_mu - mu if row else 0.0
            if row > first and not p[row] > p[row - 1]:
                first = row
            if not p[row] > MIN_CORE_PRESSURE:
                first = row + 1
            causal &= row == 0 or p[row] - p[row - 1] < e[row] - e[row - 1]
        below_e, below_p, _ = solve_beta_equilibrium(model, n[-1] * (1 - 1e-4), mu)
        node_cs2[0] = (p[-1] - below_p) / (e[-1] - below_e)
        if not (
            causal and 0 < node_cs2[0] < 1 and first < _ROW_COUNT and n[first] <= _MAX_CORE_ONSET
        ):
            first = _ROW_COUNT
        count, ratios[member] = write_crust_and_core(
            n[first:], e[first:], p[first:], ensemble[member]
        )
        if first < _ROW_COUNT:
            for node in range(1, len(node_cs2)):
                node_cs2[node] = cs2[member, node - 1]
            append_sound_speed_extension(ensemble[member], count, densities[member], node_cs2)
    return ensemble, ratios
