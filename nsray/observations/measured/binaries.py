"""Mass and tidal parameters of a binary with the mass ratio q = M₂/M₁."""

import numpy as np

UNMEASURED_RATIO_RANGE = (0.7, 1.0)  # An unmeasured q is uniform here, nearly as GW170817's.


def compute_chirp_mass(mass_1: np.ndarray, mass_2: np.ndarray) -> np.ndarray:
    """Compute the chirp mass, (M₁M₂)^(3/5) / (M₁ + M₂)^(1/5).

    Parameters
    ----------
    mass_1, mass_2 : ndarray
        The component masses in M☉.

    Returns
    -------
    ndarray
        The chirp mass in M☉.
    """
    return (mass_1 * mass_2) ** 0.6 / (mass_1 + mass_2) ** 0.2


def compute_component_masses(chirp: np.ndarray, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute M₁ = M_c (1 + q)^(1/5) / q^(3/5) and M₂ = q M₁.

    Parameters
    ----------
    chirp : ndarray
        The chirp mass M_c in M☉.
    q : ndarray
        The mass ratio.

    Returns
    -------
    tuple[ndarray, ndarray]
        M₁ and M₂ in M☉.
    """
    mass_1 = chirp * (1 + q) ** 0.2 / q**0.6
    return mass_1, q * mass_1


def compute_tidal_weights(q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the coefficients of Λ̃ = a₁Λ₁ + a₂Λ₂ (Favata 2014).

    Parameters
    ----------
    q : ndarray
        The mass ratio.

    Returns
    -------
    tuple[ndarray, ndarray]
        a₁ = (16/13) (1 + 12q) / (1 + q)⁵ and a₂ = (16/13) q⁴ (q + 12) / (1 + q)⁵.
    """
    return 16 / 13 * (1 + 12 * q) / (1 + q) ** 5, 16 / 13 * q**4 * (q + 12) / (1 + q) ** 5
