"""Uniform matter in the relativistic mean-field model, in MeV with ħ = c = 1.

With S = g_σ σ, W = g_ω ω, R = g_ρ ρ, c_i = (m_i/g_i)² and m* = m − S, the fields obey

    c_σ S + b m S² + c S³     = n_scalar
    c_ω W + ξ W³/6 + 2 Λ R² W = n
    c_ρ R + 2 Λ W² R          = (n_p − n_n)/2

A `model` is the array (c_σ, c_ω, c_ρ, b, c, ξ, Λ).
"""

import math

import numpy as np

from nsray.compilation.decorators import FloatArray, compiled, inlined
from nsray.eos.nuclear.core_knots import MAX_CRUST_KNOTS, MIN_CORE_PRESSURE, write_crust_and_core
from nsray.units import HBAR_C

NUCLEON_MASS, ELECTRON_MASS, MUON_MASS = 939.0, 0.510999, 105.658
PER_FM3 = HBAR_C**3  # One fm⁻³ in MeV³
BETA_EQUILIBRIUM = -1.0  # Sentinel value of the proton fraction
_PI2 = math.pi**2


@inlined
def compute_fermi_gas(k: float, m: float) -> tuple[float, float, float, float]:
    """Compute the properties of a relativistic Fermi gas with two spin states.

    Parameters
    ----------
    k, m : float
        Fermi momentum and particle mass, in MeV.

    Returns
    -------
    tuple of float
        Fermi energy (MeV), energy density (MeV⁴), scalar density (MeV³) and its derivative with
        respect to `m` (MeV²).
    """
    energy = math.sqrt(k * k + m * m)
    log = math.log((k + energy) / m)
    density = (k * energy * (2 * k * k + m * m) - m**4 * log) / (8 * _PI2)
    scalar = m * (k * energy - m * m * log) / (2 * _PI2)
    return (
        energy,
        density,
        scalar,
        (k * energy + 2 * m * m * k / energy - 3 * m * m * log) / (2 * _PI2),
    )


@compiled
def solve_uniform_matter(
    model: FloatArray, n: float, proton_fraction: float, fields: FloatArray
) -> tuple[float, float]:
    """Solve the field equations of uniform matter by Newton's method.

    Parameters
    ----------
    model : ndarray, shape (7,)
        (c_σ, c_ω, c_ρ, b, c, ξ, Λ).
    n : float
        Baryon density in fm⁻³.
    proton_fraction : float
        Protons per baryon, or `BETA_EQUILIBRIUM` for neutral matter with electrons and muons.
    fields : ndarray, shape (4,)
        Initial (S, W, R, μ_e) in MeV, overwritten with the solution.

    Returns
    -------
    e, p : float
        ε and p in MeV/fm³; NaN if the iteration does not converge.
    """
    c_sigma, c_omega, c_rho, b, c, xi, mixing = model
    s, w, r, mu = fields
    n *= PER_FM3
    b *= NUCLEON_MASS
    k_e = k_mu = response = 0.0
    n_p = proton_fraction * n
    for _ in range(60):
        if proton_fraction == BETA_EQUILIBRIUM:
            k_e = math.sqrt(max(mu * mu - ELECTRON_MASS**2, 0.0))
            k_mu = math.sqrt(max(mu * mu - MUON_MASS**2, 0.0))
            n_p, response = (k_e**3 + k_mu**3) / (3 * _PI2), mu * (k_e + k_mu) / _PI2
        mass = NUCLEON_MASS - s
        k_p, k_n = (3 * _PI2 * n_p) ** (1 / 3), (3 * _PI2 * (n - n_p)) ** (1 / 3)
        e_p, kinetic_p, scalar_p, slope_p = compute_fermi_gas(k_p, mass)
        e_n, kinetic_n, scalar_n, slope_n = compute_fermi_gas(k_n, mass)

        # The steps at fixed μ_e: S alone, then W and R together.
        ss = c_sigma + s * (2 * b + 3 * c * s) + slope_p + slope_n
        ds = (scalar_p + scalar_n - s * (c_sigma + s * (b + c * s))) / ss
        ww = c_omega + 0.5 * xi * w * w + 2 * mixing * r * r
        rr, wr = c_rho + 2 * mixing * w * w, 4 * mixing * w * r
        residual_w, residual_r = n - w * (ww - xi * w * w / 3), n_p - 0.5 * n - r * rr
        reduced = rr - wr * wr / ww
        dr = (residual_r - wr * residual_w / ww) / reduced
        dmu = 0.0
        if proton_fraction == BETA_EQUILIBRIUM:  # μ_n − μ_p = μ_e, with the fields following μ_e.
            scalar_asymmetry = mass / e_p - mass / e_n
            stiffness = (
                _PI2 / (k_n * e_n)
                + _PI2 / (k_p * e_p)
                + 1 / reduced
                - scalar_asymmetry * scalar_asymmetry / ss
            )
            dmu = (e_n - e_p - r - mu + scalar_asymmetry * ds - dr) / (1 + response * stiffness)
            dmu = min(max(dmu, -0.5 * mu), 0.3 * mu)
            ds += response * scalar_asymmetry / ss * dmu
            dr += response / reduced * dmu
        dw = (residual_w - wr * dr) / ww
        if abs(ds) + abs(dw) + abs(dr) + abs(dmu) < 1e-6 and ss > 0:
            break
        s, w, r, mu = s + min(ds, 0.5 * mass), w + dw, r + dr, mu + dmu
    else:
        return math.nan, math.nan
    fields[0], fields[1], fields[2], fields[3] = s + ds, w + dw, r + dr, mu + dmu

    e = kinetic_p + kinetic_n + s * s * (c_sigma / 2 + s * (b / 3 + c * s / 4))
    e += w * w * (c_omega / 2 + xi * w * w / 8) + r * r * (c_rho / 2 + 3 * mixing * w * w)
    gibbs = n_p * (e_p + w + r / 2) + (n - n_p) * (e_n + w - r / 2)
    if proton_fraction == BETA_EQUILIBRIUM:
        e += compute_fermi_gas(k_e, ELECTRON_MASS)[1] + compute_fermi_gas(k_mu, MUON_MASS)[1]
        gibbs += n_p * mu
    return e / PER_FM3, (gibbs - e) / PER_FM3


@inlined
def build_initial_fields(n: float) -> FloatArray:
    """Build the starting point for `solve_uniform_matter`.

    Parameters
    ----------
    n : float
        Baryon density in fm⁻³.

    Returns
    -------
    ndarray, shape (4,)
        (S, W, R, μ_e) in MeV.
    """
    fields = np.empty(4)
    fields[0], fields[1], fields[2], fields[3] = 1500 * n, 1200 * n, -300 * n, 70.0
    return fields


@compiled
def compute_neutron_pressures(models: FloatArray, densities: FloatArray) -> FloatArray:
    """Compute the pressure of pure neutron matter.

    Parameters
    ----------
    models : ndarray, shape (model_count, 7)
        Rows (c_σ, c_ω, c_ρ, b, c, ξ, Λ), with c_i in MeV².
    densities : ndarray, shape (density_count,)
        Baryon densities in fm⁻³.

    Returns
    -------
    ndarray, shape (model_count, density_count)
        p in MeV/fm³.
    """
    pressures = np.empty((len(models), len(densities)))
    for row in range(len(models)):
        fields = build_initial_fields(densities[0])
        for column, n in enumerate(densities):
            pressures[row, column] = solve_uniform_matter(models[row], n, 0.0, fields)[1]
    return pressures


@compiled
def build_mean_field_knots(
    models: FloatArray, densities: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Build the knots of neutral matter in β equilibrium, joined to a crust.

    The core starts above the last density below saturation at which it is mechanically unstable,
    and ends where the fields lose their solution or the pressure stops rising.

    Parameters
    ----------
    models : ndarray, shape (model_count, 7)
        Rows (c_σ, c_ω, c_ρ, b, c, ξ, Λ), with c_i in MeV².
    densities : ndarray, shape (density_count,)
        Increasing baryon densities in fm⁻³.

    Returns
    -------
    knots : ndarray, shape (model_count, knot_count, 3)
        Padded with NaN.
    rest_mass_ratios : ndarray, shape (model_count,)
        As in `EquationOfState`.
    """
    ensemble = np.empty((len(models), MAX_CRUST_KNOTS + len(densities), 3))
    ensemble[:] = np.nan
    e, p, ratios = np.empty(len(densities)), np.empty(len(densities)), np.empty(len(models))
    for row in range(len(models)):
        fields, previous = build_initial_fields(densities[0]), np.empty(4)
        first = stop = 0
        for i, n in enumerate(densities):
            e[i], p[i] = solve_uniform_matter(models[row], n, BETA_EQUILIBRIUM, fields)
            if not p[i] > (p[i - 1] if i > first else MIN_CORE_PRESSURE):
                if n > 0.2:
                    break
                first = i + 1
            stop = i + 1
            for j in range(4):  # Extrapolate to the next density.
                fields[j], previous[j] = 2 * fields[j] - previous[j] if i else fields[j], fields[j]
        core = slice(first, stop)
        ratios[row] = write_crust_and_core(densities[core], e[core], p[core], ensemble[row])[1]
    return ensemble, ratios
