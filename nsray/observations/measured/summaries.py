"""Inputs of the neural posterior: Gaussian summaries, and gridded densities to be reduced."""

import math
from typing import Any, NamedTuple

import numpy as np

from nsray.observations.measured import universal_relations
from nsray.observations.measured.stars import Stars

RADIUS, PULSAR, MERGER = range(3)
UNMEASURED_RATIO_MOMENTS = 0.85, 0.087  # Mean and standard deviation of a uniform on 0.7 to 1

# The stars-file column of each numeric field of a `GaussianSummary`
_STAR_FILE_COLUMNS = {
    RADIUS: ("mass", "mass_error", "radius", "radius_error", "correlation"),
    MERGER: (
        *("chirp_mass", "chirp_mass_error", "lambda_tilde", "lambda_tilde_error"),
        *("", "mass_ratio", "mass_ratio_error"),
    ),
}

ErrorSides = tuple[float, float]


class GaussianSummary(NamedTuple):
    """A Gaussian measurement. Errors are standard deviations.

    Attributes
    ----------
    kind : int
        `RADIUS`, `PULSAR` or `MERGER`.
    mass, mass_error : float
        The mass, or a merger's source-frame chirp mass, in M☉.
    value, value_error : float
        The radius in km, or a merger's Λ̃.
    correlation : float
        The correlation of mass and radius.
    ratio, ratio_error : float
        A merger's mass ratio.
    """

    kind: int
    mass: float
    mass_error: float
    value: float = 0.0
    value_error: float = 0.0
    correlation: float = 0.0
    ratio: float = 0.0
    ratio_error: float = 0.0


class GriddedDensity(NamedTuple):
    """A likelihood on a grid of mass and radius, or of a merger's mass ratio and Λ̃.

    Attributes
    ----------
    summary : GaussianSummary
        The kind of observation and, for a merger, its chirp mass.
    coordinates : ndarray, shape (n,)
        Masses in M☉, or mass ratios.
    values : ndarray, shape (m,)
        Radii in km, or Λ̃.
    density : ndarray, shape (n, m)
        The unnormalized likelihood.
    """

    summary: GaussianSummary
    coordinates: np.ndarray
    values: np.ndarray
    density: np.ndarray


def apply_asymmetric_errors(
    row: GaussianSummary, mass_sides: ErrorSides, value_sides: ErrorSides
) -> GaussianSummary | GriddedDensity:
    """Represent asymmetric errors as two-piece normal densities.

    Parameters
    ----------
    row : GaussianSummary
        The measurement.
    mass_sides, value_sides : ErrorSides
        The lower and upper errors of `row.mass` and of `row.value`.

    Returns
    -------
    GaussianSummary or GriddedDensity
        A grid of 60 × 60 nodes within ±5σ, or a Gaussian if the errors are symmetric. The
        asymmetric mass of a pulsar or a merger is replaced by its mean and standard deviation.
    """
    if row.kind != RADIUS:  # For these the mass matters only as a bound.
        (low, high), mass_sides = mass_sides, (0, 0)
        if low != high:
            error = ((1 - 2 / math.pi) * (high - low) ** 2 + low * high) ** 0.5
            row = row._replace(
                mass=row.mass + (2 / math.pi) ** 0.5 * (high - low), mass_error=error
            )
    if mass_sides[0] == mass_sides[1] and value_sides[0] == value_sides[1]:
        return row
    center, sides = (
        (row.mass, mass_sides) if row.kind == RADIUS else (row.ratio, (row.ratio_error,) * 2)
    )
    z = np.linspace(-5, 5, 60)
    scales = [np.where(z < 0, *np.maximum(pair, 1e-4)) for pair in (sides, value_sides)]
    chi2 = z[:, None] ** 2 + (z - row.correlation * z[:, None]) ** 2 / (1 - row.correlation**2)
    return GriddedDensity(row, center + z * scales[0], row.value + z * scales[1], np.exp(-chi2 / 2))


def build_summary_array(stars: Stars) -> np.ndarray:
    """Convert stars and mergers to Gaussian summaries.

    Parameters
    ----------
    stars : Stars
        One or many sets.

    Returns
    -------
    ndarray, shape (set_count, star_count, 8)
        The fields of `GaussianSummary`, as float32. Chirp masses are in the source frame.
    """
    redshift_factor, has_ratio = 1 + np.nan_to_num(stars.redshift), np.isfinite(stars.mass_ratio)
    chirp = (
        stars.chirp_mass / redshift_factor,
        np.nan_to_num(stars.chirp_mass_error) / redshift_factor,
    )
    ratio = [
        np.where(has_ratio, values, default)
        for values, default in zip(
            (stars.mass_ratio, stars.mass_ratio_error), UNMEASURED_RATIO_MOMENTS, strict=True
        )
    ]
    star: Any = (
        RADIUS,
        stars.mass,
        stars.mass_error,
        stars.radius,
        stars.radius_error,
        stars.correlation,
    )
    merger: Any = MERGER, *chirp, stars.lambda_tilde, stars.lambda_tilde_error, 0.0, *ratio
    fields = [np.where(stars.tidal, *pair) for pair in zip(merger, (*star, 0, 0), strict=True)]
    return np.stack(fields, axis=-1, dtype=np.float32).reshape(-1, stars.count, len(fields))


def build_summaries(stars: Stars, rows: np.ndarray) -> list[GaussianSummary | GriddedDensity]:
    """Build the summaries of one set, keeping asymmetric errors.

    Parameters
    ----------
    stars : Stars
        One set.
    rows : ndarray, shape (star_count, 8)
        That set's part of `build_summary_array`.

    Returns
    -------
    list[GaussianSummary or GriddedDensity]
        One summary for each row.
    """

    def get_error_sides(star_field: str, merger_field: str) -> list[ErrorSides]:
        low, high = (
            np.where(
                stars.tidal,
                *(getattr(stars, f"{field}_error_{side}") for field in (merger_field, star_field)),
            )
            for side in ("low", "high")
        )
        return np.nan_to_num(np.column_stack([low, high])).tolist()

    measurements = zip(
        rows.tolist(),
        get_error_sides("mass", "chirp_mass"),
        get_error_sides("radius", "lambda_tilde"),
        strict=True,
    )
    return [apply_asymmetric_errors(GaussianSummary(*row), *sides) for row, *sides in measurements]


def convert_to_equivalent_radii(rows: np.ndarray) -> np.ndarray:
    """Convert Gaussian summaries to the columns of `Stars.equivalent_radii`.

    Parameters
    ----------
    rows : ndarray, shape (..., 8)
        The fields of `GaussianSummary`, for radii and mergers.

    Returns
    -------
    ndarray, shape (..., 8)
        The `EQUIVALENT_RADIUS_COLUMNS`.
    """
    row, is_merger = GaussianSummary(*np.moveaxis(rows, -1, 0)), rows[..., 0] == MERGER
    table = universal_relations.pad_tidal_columns(
        np.stack([row.mass, row.value, row.mass_error, row.value_error, row.correlation], -1)
    )
    merger_fields = row.mass, row.value, row.ratio, row.mass_error, row.value_error, row.ratio_error
    table[is_merger] = universal_relations.convert_merger_rows(
        *np.array(merger_fields)[:, is_merger]
    )
    return table


def compute_moments(summary: GaussianSummary | GriddedDensity | None) -> dict[str, float] | None:
    """Compute the moment-matched Gaussian of a radius or a merger.

    Parameters
    ----------
    summary : GaussianSummary or GriddedDensity or None
        The measurement.

    Returns
    -------
    dict[str, float] or None
        A row of a stars file, rounded to 4 decimals if it comes from a grid. None for a pulsar
        mass, or if `summary` is None.
    """
    if isinstance(summary, GriddedDensity):
        base, coordinates, values, density = summary
        points = np.reshape(np.meshgrid(coordinates, values, indexing="ij"), (2, -1))
        weights = (density * np.outer(np.gradient(coordinates), np.gradient(values))).ravel()
        center, value = np.average(points, axis=1, weights=weights)
        covariance = np.cov(points, aweights=weights, ddof=0)
        center_error, value_error = np.sqrt(covariance.diagonal())
        summary = base._replace(
            value=value, value_error=value_error, ratio=center, ratio_error=center_error
        )
        if base.kind == RADIUS:
            summary = GaussianSummary(
                RADIUS,
                center,
                center_error,
                value,
                value_error,
                covariance[0, 1] / center_error / value_error,
            )
        summary = GaussianSummary(base.kind, *np.round(summary[1:], 4))
    if summary is None or summary.kind == PULSAR:
        return None
    fields = zip(_STAR_FILE_COLUMNS[summary.kind], summary[1:], strict=False)
    return {key: float(value) for key, value in fields if key}
