"""Convert Λ to an equivalent radius, so that a model can take both mergers and radii.

The compactness is nearly a function of Λ alone (Yagi and Yunes 2017, arXiv:1608.02582):

    C = GM / Rc² = 0.360 − 0.0355 ln Λ + 0.000705 (ln Λ)².

The relation only defines coordinates. A model is trained on each curve's exact Λ, and a flag marks
the converted rows.
"""

import numpy as np

from nsray.observations.measured.binaries import UNMEASURED_RATIO_RANGE
from nsray.units import SOLAR_MASS_KM

# The columns of a table with tidal rows. The last three are 0 for a radius. `spread` is half the
# difference of a merger's masses.
EQUIVALENT_RADIUS_COLUMNS = (
    *("mass", "radius", "mass_error", "radius_error", "correlation"),
    *("tidal", "spread", "spread_error"),
)
EQUAL_MASS_FACTOR = 2**0.2  # Component mass over chirp mass, for equal masses
TYPICAL_RADIUS = 12.0  # km
MAX_RADIUS_ERROR = 3.5  # km; a less precise Λ is uninformative, and is scaled to this error.
A0, A1, A2 = 0.360, -0.0355, 0.000705  # Coefficients of the C-Λ relation
_MIN_TIDAL, _MAX_TIDAL = 0.05, 2e5  # The range of Λ in which the relation is used


def estimate_radius(mass: np.ndarray, tidal: np.ndarray) -> np.ndarray:
    """Estimate R = GM / (c² C(Λ)) from the C-Λ relation.

    Parameters
    ----------
    mass : ndarray
        In M☉.
    tidal : ndarray
        Λ, which is clipped to 0.05 to 2e5.

    Returns
    -------
    ndarray
        The radius in km.
    """
    log_tidal = np.log(tidal.clip(_MIN_TIDAL, _MAX_TIDAL))
    return SOLAR_MASS_KM * mass / (A0 + A1 * log_tidal + A2 * log_tidal**2)


def estimate_tidal_deformability(mass: np.ndarray, radius: np.ndarray | float) -> np.ndarray:
    """Estimate Λ by inverting the C-Λ relation.

    Parameters
    ----------
    mass : ndarray
        In M☉.
    radius : ndarray or float
        In km.

    Returns
    -------
    ndarray
        Λ.
    """
    root = np.sqrt(A1**2 - 4 * A2 * (A0 - SOLAR_MASS_KM * mass / radius))
    return np.exp((-A1 - root) / (2 * A2))


def compute_radius_derivative(mass: np.ndarray, tidal: np.ndarray) -> np.ndarray:
    """Compute dR/dΛ of the C-Λ relation at fixed mass.

    Parameters
    ----------
    mass : ndarray
        In M☉.
    tidal : ndarray
        Λ.

    Returns
    -------
    ndarray
        The derivative in km.
    """
    radius = estimate_radius(mass, tidal)
    return -(A1 + 2 * A2 * np.log(tidal)) * radius**2 / (SOLAR_MASS_KM * mass * tidal)


def convert_tidal_rows(
    mass: np.ndarray, tidal: np.ndarray, mass_error: np.ndarray, tidal_error: np.ndarray
) -> np.ndarray:
    """Convert measurements of Λ at a mass to equivalent radii.

    R(Λ) is linearized about an estimate between the measured Λ and that of a typical star, so the
    noise stays Gaussian even where it makes Λ negative.

    Parameters
    ----------
    mass, tidal : ndarray
        The mass in M☉ and Λ, of equal shape.
    mass_error, tidal_error : ndarray
        Their standard deviations.

    Returns
    -------
    ndarray, shape (..., 8)
        The `EQUIVALENT_RADIUS_COLUMNS`.
    """
    clipped_mass = mass.clip(0.5, 3.5)
    typical = estimate_tidal_deformability(clipped_mass, TYPICAL_RADIUS)
    shrinkage = typical**2 / (typical**2 + tidal_error**2)
    estimate = np.maximum(typical + shrinkage * (tidal - typical), tidal_error * np.sqrt(shrinkage))
    # A massive star's Λ can be many times the typical value.
    estimate = np.maximum(estimate, tidal - 3 * tidal_error).clip(_MIN_TIDAL, _MAX_TIDAL)
    slope, center = (
        compute_radius_derivative(clipped_mass, estimate),
        estimate_radius(clipped_mass, estimate),
    )
    slope = np.minimum(slope, MAX_RADIUS_ERROR / (tidal_error + 1e-12))
    radius = center * mass / clipped_mass + slope * (tidal - estimate)
    error_from_mass = center / clipped_mass * mass_error
    error = np.hypot(slope * tidal_error, error_from_mass)
    correlation = 0.99 * error_from_mass / (error + 1e-12)
    zero = np.zeros_like(radius)
    return np.stack([mass, radius, mass_error, error, correlation, zero + 1, zero, zero], axis=-1)


def convert_merger_rows(
    chirp: np.ndarray,
    tidal: np.ndarray,
    ratio: np.ndarray,
    chirp_error: np.ndarray,
    tidal_error: np.ndarray,
    ratio_error: np.ndarray,
) -> np.ndarray:
    """Convert mergers to equivalent radii, taking Λ̃ as the Λ of an equal-mass binary.

    Parameters
    ----------
    chirp, tidal, ratio : ndarray
        The source-frame chirp mass in M☉, Λ̃ and the mass ratio (NaN if unmeasured).
    chirp_error, tidal_error, ratio_error : ndarray
        Their standard deviations.

    Returns
    -------
    ndarray, shape (..., 8)
        The `EQUIVALENT_RADIUS_COLUMNS`.
    """
    low, high = UNMEASURED_RATIO_RANGE
    ratio_error = np.where(np.isnan(ratio), (high - low) / 12**0.5, ratio_error)
    ratio = np.where(np.isnan(ratio), (low + high) / 2, ratio).clip(0.2, 1)
    rows = convert_tidal_rows(
        EQUAL_MASS_FACTOR * chirp, tidal, EQUAL_MASS_FACTOR * chirp_error, tidal_error
    )
    rows[..., 6] = rows[..., 0] * (1 - ratio) / (1 + ratio)
    rows[..., 7] = rows[..., 0] * 2 * ratio_error / (1 + ratio) ** 2
    return rows


def pad_tidal_columns(table: np.ndarray) -> np.ndarray:
    """Pad a table of radii with zeros to all `EQUIVALENT_RADIUS_COLUMNS`.

    Parameters
    ----------
    table : ndarray, shape (..., 5 or 8)
        The table.

    Returns
    -------
    ndarray, shape (..., 8)
        `table` itself if it already has all columns.
    """
    if table.shape[-1] == len(EQUIVALENT_RADIUS_COLUMNS):
        return table
    padded = np.zeros((*table.shape[:-1], len(EQUIVALENT_RADIUS_COLUMNS)), table.dtype)
    padded[..., : table.shape[-1]] = table
    return padded
