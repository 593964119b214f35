"""A model-independent test of whether a curve of one or two branches can fit a set of stars.

The radius may decrease arbitrarily fast with mass, but increases only slowly. Each star is
therefore compared with the weighted means of its lighter and of its heavier neighbors. It is an
outlier if it deviates from both in the same direction, and also from the stars too distant in mass
to be its twins; or if those heavier stars are so large that they would be less dense than it is.
"""

import math
from typing import NamedTuple

import numpy as np

from nsray.errors import InputError

_OUTLIER_SIGMA, _CONFIRMATION_SIGMA = 4.0, 2.0  # Standard deviations
# Two branches overlap by up to this many M☉ per km between them, and rarely beyond the maximum.
_OVERLAP_PER_KM, _MAX_OVERLAP = 0.15, 0.35
_MASS_MARGIN_SIGMA = 1.5  # By which two masses may be closer than measured
_TYPICAL_LOG_SLOPE = 0.22  # d ln R / d ln M with a crust
_MAX_LOG_SLOPE = 1 / 3  # d ln R / d ln M at constant density
_RADIUS_SLOPE = 1.0  # km/M☉; converts a mass error to a radius error
_RADIUS_DRIFT = 0.3  # km/M☉; reduces the weight of a neighbor with its distance in mass
_MIN_RADIUS_ERROR = 0.03  # km; keeps the variance of an exact measurement positive
_TIDAL_SCATTER = 0.25  # km, between a radius and that which Λ implies
_SPREAD_FRACTION = 0.4  # Of a merger's mass spread, added to its mass error
_MERGER_OUTLIER_SIGMA = 6.0
_MIN_ROWS_PER_SIDE = 4  # Informative rows on each side of an outlying merger
_MAX_RELATIVE_ERROR = 0.3  # The error of an informative row, relative to the largest residual
# Larger sets have larger random deviations, so the margins above grow with the log of the size.
_REFERENCE_STAR_COUNT = 15
_PAIRS_PER_BATCH = 100_000  # Fits in the CPU cache.


class NoFit(InputError):
    """No curve, or no curve of the prior, fits the observations."""


class _NeighborOffsets(NamedTuple):
    """The weighted mean of the neighbors minus each star's values; zero without neighbors."""

    radius: np.ndarray
    mass: np.ndarray
    error: np.ndarray  # Of `radius`


def format_contradiction(name: str) -> str:
    """Format the message of a `NoFit` for mutually inconsistent stars.

    Parameters
    ----------
    name : str
        The label of the outlier.

    Returns
    -------
    str
        The message.
    """
    return (
        "No fit: these stars contradict each other. No curve fits them all, with one branch or "
        f"two; {name} is the furthest from the rest. Check the values and their errors."
    )


def find_outlier_row(table: np.ndarray) -> np.ndarray:
    """Find the worst outlier in each set of radii, tidal deformabilities and mergers.

    As `find_outlier`, with errors widened because Λ determines a radius only approximately.

    Parameters
    ----------
    table : ndarray, shape (set_count, star_count, 5 or 8)
        Rows as in `Stars.equivalent_radii`.

    Returns
    -------
    ndarray, shape (set_count,)
        The index of the outlier, or −1 if there is none.
    """
    mass, radius, mass_error, radius_error, _, *tidal_columns = np.moveaxis(table, -1, 0)
    if not tidal_columns:
        return find_outlier(mass, radius, mass_error, radius_error)
    tidal, spread, spread_error = tidal_columns
    mass_error = np.hypot(mass_error, _SPREAD_FRACTION * (spread + spread_error))
    radius_error = np.hypot(radius_error, _TIDAL_SCATTER * tidal)
    outliers = find_outlier(mass, radius, mass_error, radius_error)
    error = np.sqrt(radius_error**2 + (_RADIUS_SLOPE * mass_error) ** 2 + _MIN_RADIUS_ERROR**2)
    columns = np.reshape([mass, radius, error, spread + spread_error > 0], (4, len(outliers), -1))
    batches = np.array_split(columns, 1 + mass.size * mass.shape[-1] // _PAIRS_PER_BATCH, axis=1)
    merger_outliers = np.concatenate(
        [_find_merger_outlier(*batch) for batch in batches if batch.size]
    )
    return np.where(outliers < 0, merger_outliers, outliers)


def _find_merger_outlier(
    mass: np.ndarray, radius: np.ndarray, error: np.ndarray, is_merger: np.ndarray
) -> np.ndarray:
    """Return the index of a merger far from a line that fits all other rows, or −1.

    Mergers span a narrow mass range, so any one could be a twin of the others. Well inside that
    range, however, other rows would lie on its branch too.
    """
    count, weights = mass.shape[1], error.astype(float) ** -2
    if count <= 2 * _MIN_ROWS_PER_SIDE:
        return np.full(len(mass), -1)
    design = np.dstack([np.ones_like(mass), mass - mass.mean(axis=1, keepdims=True)])
    normal = np.einsum("sn,sni,snj->sij", weights, design, design) + np.diag([0, _RADIUS_SLOPE**-2])
    hat = design @ np.linalg.solve(normal, np.swapaxes(design * weights[..., None], 1, 2))
    residual = radius - (hat @ radius[..., None])[..., 0]
    row_chi2 = (
        weights * residual**2 / (1 - hat.diagonal(axis1=1, axis2=2))
    )  # Its contribution to χ²
    other_chi2 = (weights * residual**2).sum(axis=1, keepdims=True) - row_chi2
    informative = (error < _MAX_RELATIVE_ERROR * np.abs(residual).max(axis=1, keepdims=True))[
        :, None
    ]
    side_counts = [
        ((sign * (mass[:, None] - mass[..., None]) > 0) & informative).sum(2) for sign in (-1, 1)
    ]
    is_interior = np.minimum(*side_counts) >= max(_MIN_ROWS_PER_SIDE, count / 4)
    scores = (
        row_chi2
        * is_merger
        * is_interior
        * (row_chi2 > _MERGER_OUTLIER_SIGMA**2)
        * (other_chi2 < 2 * count)
    )
    return np.where(scores.any(axis=1), scores.argmax(axis=1), -1)


def find_outlier(
    mass: np.ndarray, radius: np.ndarray, mass_error: np.ndarray, radius_error: np.ndarray
) -> np.ndarray:
    """Find the worst outlier in each set of masses and radii.

    Parameters
    ----------
    mass, radius : ndarray, shape (set_count, star_count)
        In M☉ and km. A single set may have the shape (star_count,).
    mass_error, radius_error : ndarray
        Standard deviations, in the same units and shape.

    Returns
    -------
    ndarray, shape (set_count,)
        The index of the outlier, or −1 if there is none.
    """
    variance = radius_error**2 + (_RADIUS_SLOPE * mass_error) ** 2 + _MIN_RADIUS_ERROR**2
    stars = np.array([mass, radius, mass_error, variance], np.float32).reshape(
        4, -1, mass.shape[-1]
    )
    batch_size = 1 + _PAIRS_PER_BATCH // mass.shape[-1] ** 2
    starts = range(0, stars.shape[1], batch_size)
    scores = np.vstack(
        [_compute_outlier_scores(*stars[:, start : start + batch_size]) for start in starts]
    )
    return np.where(scores.any(axis=1), scores.argmax(axis=1), -1)


def _compute_outlier_scores(
    mass: np.ndarray, radius: np.ndarray, mass_error: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    """Return each outlier's deviation in standard deviations, and zero for other stars."""
    mass_offset = mass[:, None] - mass[..., None]  # [set, star, neighbor]
    weights = variance[:, None] / (variance[:, None] + (_RADIUS_DRIFT * mass_offset) ** 2) ** 2
    values = np.dstack([np.ones_like(mass), radius, mass])

    def average_neighbors(
        mask: np.ndarray, sets: np.ndarray | slice = slice(None)
    ) -> _NeighborOffsets:
        masked_weights = weights[sets] * mask
        total, *sums = np.moveaxis(masked_weights @ values[sets], -1, 0)
        normalization = np.divide(1, total, out=np.zeros_like(total), where=total > 0)
        mean_variance = (np.square(masked_weights) @ variance[sets, :, None])[
            ..., 0
        ] * normalization**2
        means = (np.array(sums) * normalization - [radius[sets], mass[sets]]) * (total > 0)
        return _NeighborOffsets(means[0], means[1], np.sqrt(mean_variance + variance[sets]))

    lighter, heavier = average_neighbors(mass_offset < 0), average_neighbors(mass_offset > 0)
    lighter_sigma, heavier_sigma = lighter.radius / lighter.error, heavier.radius / heavier.error
    radius_deficit, radius_excess = (
        np.minimum(lighter_sigma, heavier_sigma),
        -np.maximum(lighter_sigma, heavier_sigma),
    )
    scores, size_factor = (
        np.zeros_like(mass),
        max(math.log(mass.shape[1], _REFERENCE_STAR_COUNT), 1),
    )
    limit = math.sqrt(size_factor) * _OUTLIER_SIGMA
    if not len(
        sets := np.flatnonzero((np.maximum(heavier_sigma, radius_excess) > limit).any(axis=1))
    ):
        return scores

    gaps = np.array([lighter.radius[sets], heavier.radius[sets]])
    depths = np.array([-gaps.min(axis=0), gaps.max(axis=0)])
    overlaps = (_OVERLAP_PER_KM * depths).clip(0, size_factor * _MAX_OVERLAP)
    mass_margin = (
        size_factor
        * _MASS_MARGIN_SIGMA
        * np.hypot(mass_error[sets, None], mass_error[sets, :, None])
    )
    lighter = average_neighbors(-mass_offset[sets] > overlaps[0, ..., None] + mass_margin, sets)
    heavier = average_neighbors(mass_offset[sets] > overlaps[1, ..., None] + mass_margin, sets)
    radius_per_mass = radius[sets] / mass[sets].clip(0.1)
    small_confirmation = heavier.radius / heavier.error
    large_confirmation = (
        _TYPICAL_LOG_SLOPE * radius_per_mass * lighter.mass - lighter.radius
    ) / lighter.error
    density_excess = (
        heavier.radius - _MAX_LOG_SLOPE * radius_per_mass * heavier.mass
    ) / heavier.error
    tests = [
        radius_deficit[sets] * (small_confirmation > size_factor * _CONFIRMATION_SIGMA),
        radius_excess[sets] * (large_confirmation > size_factor * _CONFIRMATION_SIGMA),
        np.minimum(density_excess, heavier_sigma[sets]),
    ]
    scores[sets] = np.max(tests, axis=0)
    return scores * (scores > limit)
