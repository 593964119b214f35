"""Relativistic mean-field (RMF) models: couplings, named sets and saturation properties."""

import math
from dataclasses import dataclass

import numpy as np

from nsray.compilation.decorators import FloatArray, compiled
from nsray.eos.equation_of_state import EquationOfState
from nsray.eos.matter.segments import ENERGY
from nsray.eos.nuclear.field_equations import (
    NUCLEON_MASS,
    PER_FM3,
    build_initial_fields,
    build_mean_field_knots,
    compute_fermi_gas,
    solve_uniform_matter,
)
from nsray.errors import InputError

SIGMA_MASS, OMEGA_MASS, RHO_MASS = 500.0, 782.5, 763.0
CORE_DENSITIES = np.geomspace(0.08, 1.8, 150)  # fm⁻³


@dataclass(frozen=True)
class Couplings:
    """Coupling constants of the RMF field equations.

    Parameters
    ----------
    g_sigma, g_omega, g_rho : float
        Dimensionless couplings of the nucleon to the σ, ω and ρ mesons.
    b, c : float
        Cubic and quartic σ self-couplings: the potential is b m S³/3 + c S⁴/4, with S = g_σ σ.
    xi : float, default 0
        Quartic ω self-coupling ξ.
    mixing : float, default 0
        ω-ρ coupling Λ.
    sigma_mass : float, default 500
        Mass of the σ meson in MeV.
    """

    g_sigma: float
    g_omega: float
    g_rho: float
    b: float
    c: float
    xi: float = 0.0
    mixing: float = 0.0
    sigma_mass: float = SIGMA_MASS

    @property
    def model(self) -> FloatArray:
        """The array (c_σ, c_ω, c_ρ, b, c, ξ, Λ), with c_i = (m_i/g_i)² in MeV²."""
        masses = np.array([self.sigma_mass, OMEGA_MASS, RHO_MASS])
        squares = (masses / [self.g_sigma, self.g_omega, self.g_rho]) ** 2
        return np.append(squares, [self.b, self.c, self.xi, self.mixing])


def _convert_published_set(
    mass: float,
    squares: tuple[float, float, float],
    kappa: float,
    quartic: float,
    xi: float,
    mixing: float,
) -> Couplings:
    g_sigma, g_omega, g_rho = map(math.sqrt, squares)
    b = kappa / (2 * NUCLEON_MASS)
    return Couplings(g_sigma, g_omega, g_rho, b, quartic / 6, xi, mixing, mass)


# m_σ, the three g², κ, λ, ξ and Λ. From Lalazissis, König and Ring (1997); Fattoyev et al. (2010);
# Tolos, Centelles and Ramos (2017), both FSU2; and Fattoyev et al. (2020).
NAMED_SETS = {
    "NL3": _convert_published_set(508.194, (104.387, 165.585, 80.067), 3.8599, -0.015905, 0, 0),
    "IUFSU": _convert_published_set(
        491.5, (99.4266, 169.8349, 184.6877), 3.3808, 0.000296, 0.03, 0.046
    ),
    "FSU2R": _convert_published_set(
        497.479, (107.5751, 182.3949, 206.426), 3.0911, -0.00168, 0.024, 0.045
    ),
    "FSU2H": _convert_published_set(
        497.479, (102.72, 169.5315, 197.2692), 4.0014, -0.013298, 0.008, 0.045
    ),
    "BigApple": _convert_published_set(
        492.73, (93.5074, 151.6839, 200.5562), 5.20326, -0.021739, 7e-4, 0.047471
    ),
}


def _resolve_couplings(source: str | Couplings) -> tuple[str, Couplings]:
    if isinstance(source, Couplings):
        return "mean-field model", source
    for name, couplings in NAMED_SETS.items():
        if name.lower() == str(source).lower():
            return name, couplings
    raise InputError(f"No mean-field set is named {source!r}. Choose from {', '.join(NAMED_SETS)}.")


def mean_field_eos(source: str | Couplings) -> EquationOfState:
    """Build the RMF equation of state of nucleons, electrons and muons in β equilibrium.

    Parameters
    ----------
    source : str or Couplings
        A case-insensitive key of `NAMED_SETS`, or the couplings.

    Returns
    -------
    EquationOfState
        The core, up to at most 1.8 fm⁻³, joined to a BPS crust.

    Raises
    ------
    InputError
        If the name is unknown, or the model has no stable matter above saturation density.
    """
    name, couplings = _resolve_couplings(source)
    (knots,), (ratio,) = build_mean_field_knots(couplings.model[None], CORE_DENSITIES)
    knots = knots[~np.isnan(knots[:, ENERGY])]
    if knots[-1, ENERGY] < 200:
        raise InputError(f"{couplings} gives no stable matter above saturation density.")
    note = "The model describes the core, so a BPS crust was joined below it."
    return EquationOfState(knots, name, (note,), float(ratio))


@dataclass(frozen=True)
class Saturation:
    """Properties of symmetric nuclear matter at zero pressure.

    Attributes
    ----------
    density : float
        Saturation density in fm⁻³.
    binding_energy, incompressibility : float
        E/A − m and K, in MeV.
    effective_mass : float
        Dirac mass ratio m*/m.
    symmetry_energy, symmetry_slope : float
        J and L, in MeV.
    """

    density: float
    binding_energy: float
    incompressibility: float
    effective_mass: float
    symmetry_energy: float
    symmetry_slope: float


def saturation(source: str | Couplings) -> Saturation:
    """Compute the saturation properties of an RMF model.

    Parameters
    ----------
    source : str or Couplings
        A case-insensitive key of `NAMED_SETS`, or the couplings.

    Returns
    -------
    Saturation
        The properties of symmetric matter at zero pressure.

    Raises
    ------
    InputError
        If the name is unknown, or symmetric matter does not saturate.
    """
    name, couplings = _resolve_couplings(source)
    properties = compute_saturation_properties(couplings.model[None])[0]
    if np.isnan(properties).any():
        raise InputError(f"Symmetric matter does not saturate in this {name}.")
    return Saturation(*map(float, properties))


@compiled
def compute_saturation_properties(models: FloatArray) -> FloatArray:
    """Compute the saturation properties of many RMF models.

    Parameters
    ----------
    models : ndarray, shape (model_count, 7)
        Rows (c_σ, c_ω, c_ρ, b, c, ξ, Λ), with c_i in MeV².

    Returns
    -------
    ndarray, shape (model_count, 6)
        The fields of `Saturation`, in order; NaN for a model that does not saturate.
    """
    properties = np.full((len(models), 6), np.nan)
    for row, model in enumerate(models):
        c_sigma, c_omega, c_rho, b, c, xi, mixing = model
        density, fields = 0.2, build_initial_fields(0.16)
        for _ in range(30):  # Newton's method on p = 0, with dp/dn = K/9
            e, p = solve_uniform_matter(model, density, 0.5, fields)
            n, s, w = density * PER_FM3, fields[0], fields[1]
            k, mass = np.cbrt(1.5 * math.pi**2 * n), NUCLEON_MASS - s
            fermi, _, _, scalar_slope = compute_fermi_gas(k, mass)
            # The second derivative of ε in each field
            ss = c_sigma + s * (2 * b * NUCLEON_MASS + 3 * c * s) + 2 * scalar_slope
            ww, rr = c_omega + xi * w * w / 2, c_rho + 2 * mixing * w * w
            softening = (mass / fermi) ** 2 / ss
            incompressibility = 9 * n * (math.pi**2 / (2 * k * fermi) + 1 / ww - softening)
            if abs(p) < 1e-7 and incompressibility > 0 and density > 0.05:
                kinetic, potential = k * k / (6 * fermi), n / (8 * rr)
                slope = kinetic * (2 - (k / fermi) ** 2 + 3 * n * softening / fermi)
                slope += 3 * potential * (1 - 4 * mixing * w * n / (ww * rr))
                properties[row, 0], properties[row, 1] = density, e / density - NUCLEON_MASS
                properties[row, 2], properties[row, 3] = incompressibility, mass / NUCLEON_MASS
                properties[row, 4], properties[row, 5] = kinetic + potential, slope
                break
            density -= 9 * p / incompressibility
            if not density > 0:
                break
    return properties


@compiled
def invert_saturation(properties: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Compute the RMF models that have given saturation properties.

    Parameters
    ----------
    properties : ndarray, shape (model_count, 7)
        Rows (n, E/A − m, K, m*/m, J, ξ, Λ), in fm⁻³ and MeV.

    Returns
    -------
    models : ndarray, shape (model_count, 7)
        Rows (c_σ, c_ω, c_ρ, b, c, ξ, Λ).
    jacobians : ndarray, shape (model_count,)
        |∂(c_σ, c_ω, c_ρ, b, c) / ∂(n, E/A, K, m*, J)|, up to a constant factor.
    """
    models, jacobians = np.empty((len(properties), 7)), np.empty(len(properties))
    for row in range(len(properties)):
        n, binding, incompressibility, mass, symmetry, xi, mixing = properties[row]
        n, mass = n * PER_FM3, mass * NUCLEON_MASS
        s, k = NUCLEON_MASS - mass, np.cbrt(1.5 * math.pi**2 * n)
        fermi, kinetic, scalar, scalar_slope = compute_fermi_gas(k, mass)
        w = NUCLEON_MASS + binding - fermi  # At zero pressure, μ = E/A.
        c_omega = n / w - xi * w * w / 6
        # The second derivative of ε in each field follows from K and J.
        ww = c_omega + xi * w * w / 2
        rr = n / (8 * (symmetry - k * k / (6 * fermi)))
        softening = math.pi**2 / (2 * k * fermi) + 1 / ww - incompressibility / (9 * n)
        ss = (mass / fermi) ** 2 / softening
        # The scalar potential U over S², U′/S and U″ are linear in (c_σ, b m S, c S²).
        u = n * (NUCLEON_MASS + binding) - 2 * kinetic - w * w * (c_omega / 2 + xi * w * w / 8)
        u0, u1, u2 = u / s**2, 2 * scalar / s, ss - 2 * scalar_slope
        model = models[row]
        model[0], model[1], model[2] = 12 * u0 - 6 * u1 + u2, c_omega, rr - 2 * mixing * w * w
        model[3] = (15 * u1 - 24 * u0 - 3 * u2) / (NUCLEON_MASS * s)
        model[4], model[5], model[6] = (12 * u0 - 8 * u1 + 2 * u2) / s**2, xi, mixing
        jacobians[row] = (
            ww * ss**3 * rr**2 * incompressibility / (w * s**6 * (n * mass / fermi) ** 2)
        )
    return models, jacobians
