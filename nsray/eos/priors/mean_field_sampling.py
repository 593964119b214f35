"""Draws from the mean-field posterior of Malik, Ferreira, Albino and Providência (2023).

Its prior is uniform in the couplings, and its likelihood is Gaussian in four saturation properties
and three pressures of neutron matter. No Markov chain is needed: draw the properties from their
Gaussians, invert for the couplings, and accept by the Jacobian times the remaining likelihood.
"""

import numpy as np

from nsray.compilation.decorators import FloatArray
from nsray.eos.mean_field import OMEGA_MASS, RHO_MASS, SIGMA_MASS, invert_saturation
from nsray.eos.nuclear.field_equations import compute_neutron_pressures

COUPLING_LIMITS = {
    "g_sigma": (6.5, 15.5),
    "g_omega": (6.5, 15.5),
    "g_rho": (6.5, 16.5),
    "b": (0.5e-3, 9e-3),
    "c": (-5e-3, 5e-3),
    "xi": (0.0, 0.04),
    "mixing": (0.0, 0.12),
}
COUPLING_BOUNDS = np.array(list(COUPLING_LIMITS.values())).T
_MESON_MASSES = np.array([SIGMA_MASS, OMEGA_MASS, RHO_MASS])
# Means and widths of n (fm⁻³), E/A − m, K and J (MeV).
SATURATION_MOMENTS = np.array([(0.153, -16.1, 230.0, 32.5), (0.005, 0.2, 40.0, 1.8)])
# n, then the pressure of chiral EFT (Hebeler et al. 2013) and twice its width.
_NEUTRON_MATTER = np.array([(0.08, 0.12, 0.16), (0.506, 1.241, 2.486), (0.194, 0.608, 1.382)])
_EFFECTIVE_MASS_RANGE = (0.36, 0.83)  # Wider than the coupling limits allow
# Bounds the Jacobian times the likelihood; the largest of 2e6 candidates is 3.9e6.
_MAX_WEIGHT = 5e6
_BATCH_SIZE = 50_000


def as_models(couplings: FloatArray) -> FloatArray:
    """Convert couplings to the arrays that the field equations take.

    Parameters
    ----------
    couplings : ndarray, shape (draw_count, 7)
        Columns as in `COUPLING_LIMITS`.

    Returns
    -------
    ndarray, shape (draw_count, 7)
        Rows (c_σ, c_ω, c_ρ, b, c, ξ, Λ).
    """
    return np.column_stack([(_MESON_MASSES / couplings[:, :3]) ** 2, couplings[:, 3:]])


def compute_couplings_and_weights(properties: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Invert saturation properties for couplings and their prior weights.

    Parameters
    ----------
    properties : ndarray, shape (draw_count, 7)
        Rows (n, E/A − m, K, m*/m, J, ξ, Λ), in fm⁻³ and MeV.

    Returns
    -------
    couplings : ndarray, shape (draw_count, 7)
        Columns as in `COUPLING_LIMITS`.
    weights : ndarray, shape (draw_count,)
        The scaled Jacobian, or 0 outside the limits.
    """
    couplings, jacobians = invert_saturation(properties)
    couplings[:, :3] = _MESON_MASSES / np.sqrt(np.maximum(couplings[:, :3], 1e-9))
    inside = ((COUPLING_BOUNDS[0] <= couplings) & (couplings <= COUPLING_BOUNDS[1])).all(axis=1) & (
        jacobians > 0
    )
    # |dg/dc| is proportional to g³.
    weights = jacobians * couplings[:, :3].prod(axis=1) ** 3 / _MAX_WEIGHT
    return couplings, np.where(inside, weights, 0.0)


def propose_couplings(count: int, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
    """Draw candidates, and return those within the coupling limits.

    Parameters
    ----------
    count : int
        Number of candidates.
    rng : numpy.random.Generator
        Random stream.

    Returns
    -------
    couplings, weights : ndarray
        At most `count` rows, and their weights without the neutron-matter likelihood.
    """
    properties = np.empty((count, 7))
    means, widths = SATURATION_MOMENTS
    properties[:, [0, 1, 2, 4]] = means + widths * rng.standard_normal((count, 4))
    for column, limits in (
        (3, _EFFECTIVE_MASS_RANGE),
        (5, COUPLING_LIMITS["xi"]),
        (6, COUPLING_LIMITS["mixing"]),
    ):
        properties[:, column] = rng.uniform(*limits, count)
    couplings, weights = compute_couplings_and_weights(properties)
    return couplings[weights > 0], weights[weights > 0]


def compute_neutron_likelihood(couplings: FloatArray) -> FloatArray:
    """Compute the Gaussian likelihood of the chiral EFT neutron-matter pressures.

    Parameters
    ----------
    couplings : ndarray, shape (draw_count, 7)
        Columns as in `COUPLING_LIMITS`.

    Returns
    -------
    ndarray, shape (draw_count,)
        Likelihood with a maximum of 1; 0 if the pressure does not increase with density.
    """
    densities, means, widths = _NEUTRON_MATTER
    pressures = compute_neutron_pressures(as_models(couplings), densities)
    rising = (np.diff(pressures, axis=1, prepend=0.0) > 0).all(axis=1)
    return np.where(rising, np.exp(-0.5 * (((pressures - means) / widths) ** 2).sum(axis=1)), 0.0)


def draw_couplings(count: int, rng: np.random.Generator) -> FloatArray:
    """Draw independent couplings by rejection sampling.

    Parameters
    ----------
    count : int
        Number of draws.
    rng : numpy.random.Generator
        Random stream.

    Returns
    -------
    ndarray, shape (count, 7)
        Columns as in `COUPLING_LIMITS`.
    """
    batches = [np.empty((0, len(COUPLING_LIMITS)))]
    while sum(map(len, batches)) < count:
        couplings, weights = propose_couplings(_BATCH_SIZE, rng)
        threshold = rng.random(len(weights)) / weights
        feasible = threshold < 1  # The likelihood is at most 1.
        couplings, threshold = couplings[feasible], threshold[feasible]
        batches.append(couplings[threshold < compute_neutron_likelihood(couplings)])
    return np.concatenate(batches)[:count]
