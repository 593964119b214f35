"""Instrument models, which assign error bars to true stars."""

import re
from typing import Annotated, Any, Self

import numpy as np
from numpy.random import Generator
from pydantic import BeforeValidator, Field, model_validator

from nsray.config import Settings
from nsray.io.star_files import read_stars

# M☉ and km; the scale of `draw_mixed_errors` is uniform below these and log-uniform above.
ERROR_SCALES = (0.02, 0.05)


class ErrorDistribution(Settings):
    """A uniform distribution of 1σ errors.

    Parameters
    ----------
    low : float, default 0
        Lower limit.
    high : float
        Upper limit.
    relative : bool, default False
        Whether the limits are fractions of the true value, rather than in its unit.
    """

    low: float = Field(0.0, ge=0)
    high: float = Field(ge=0)
    relative: bool = False

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.high < self.low:
            raise ValueError(f"high cannot be below low, which is {self.low:g}")
        return self

    def draw(self, true_values: np.ndarray, rng: Generator) -> np.ndarray:
        """Sample one error per value.

        Parameters
        ----------
        true_values : ndarray
            The values to be measured.
        rng : numpy.random.Generator
            Source of randomness.

        Returns
        -------
        ndarray
            Errors, in the shape and unit of `true_values`.
        """
        error = self.high - (self.high - self.low) * rng.random(
            true_values.shape
        )  # Excludes `low`, often 0
        return error * true_values if self.relative else error


def _parse_error(value: Any) -> Any:
    if isinstance(value, dict | ErrorDistribution):
        return value
    if not (match := re.fullmatch(r"(\d*\.?\d+(?:e[-+]?\d+)?) *(%?)", str(value))):
        raise ValueError("an error is a number from 0 up, a percentage such as 2%, or {low, high}")
    size = float(match[1]) / (100 if match[2] else 1)
    return {"low": size, "high": size, "relative": bool(match[2])}


AnyErrorDistribution = Annotated[ErrorDistribution, BeforeValidator(_parse_error)]


def draw_mixed_errors(
    shape: tuple[int, ...], bounds: tuple[float, float], rng: Generator
) -> np.ndarray:
    """Sample errors of masses and radii that cover the patterns of users' data.

    The errors of a set are all equal, uniform below a scale, log-normal about it, or those of two
    instruments. Scales are sampled beyond `bounds` and clipped, so that the bounds themselves are
    well covered.

    Parameters
    ----------
    shape : tuple of int
        (set_count, star_count).
    bounds : tuple of float
        Maximum errors of a mass (M☉) and a radius (km).
    rng : numpy.random.Generator
        Source of randomness.

    Returns
    -------
    ndarray, shape (set_count, star_count, 3)
        Mass error, radius error and correlation.
    """
    set_count, star_count = shape
    level = rng.uniform(-0.03, 1.08, (2, set_count, 1, 2))
    is_coupled = rng.random((2, set_count, 1)) < 0.6  # Precise radii tend to have precise masses.
    level[..., 0] = np.where(is_coupled, rng.normal(level[..., 1], 0.12), level[..., 0])
    scale, second_scale = (
        np.expm1(level.clip(0) * np.log1p(np.divide(bounds, ERROR_SCALES))) * ERROR_SCALES
    )
    pattern, amount = rng.random((2, set_count, 1, 1))
    sigma = np.select(
        [pattern < 0.2, pattern < 0.65, pattern < 0.85],
        [
            scale,
            np.minimum(scale, bounds) * rng.random((set_count, star_count, 2)),
            scale * np.exp(amount * rng.standard_normal((set_count, star_count, 2))),
        ],
        np.where(rng.random((set_count, star_count, 1)) < amount, scale, second_scale),
    )
    mean_correlation, correlation_width = rng.uniform((-1.0, 0.0), (1.0, 0.6), (set_count, 2)).T[
        ..., None
    ]
    correlation = rng.normal(mean_correlation, correlation_width, shape) * (
        rng.random((set_count, 1)) < 0.3
    )
    return np.dstack([np.minimum(sigma, bounds), correlation.clip(-0.99, 0.99)])


def draw_table1_errors(mass: np.ndarray, rng: Generator) -> np.ndarray:
    """Assign to each mass the errors of a real source (Chatterjee et al., Table 1).

    The source is chosen at random among those whose 1σ interval contains the mass, or else is the
    nearest.

    Parameters
    ----------
    mass : ndarray
        True masses in M☉.
    rng : numpy.random.Generator
        Source of randomness.

    Returns
    -------
    ndarray, shape (*mass.shape, 3)
        Mass error (M☉), radius error (km) and correlation.
    """
    sources = read_stars("table1").to_sorted_array()[0]
    centre, width = sources[:, 0], sources[:, 2]
    # The candidates change only where a range ends, or midway between two ends.
    ends = np.concatenate([centre - width, centre + width])
    edges = np.unique((ends + ends[:, None]) / 2)
    probes = np.convolve(np.pad(edges, 1, "edge"), [0.5, 0.5], "valid")
    distance = (abs(probes[:, None] - centre) - width).clip(0)
    nearest = distance <= distance.min(axis=1, keepdims=True) + 1e-9
    interval = np.searchsorted(edges, mass)
    rank = (rng.random(mass.shape) * nearest.sum(axis=1)[interval]).astype(int)
    return sources[np.argsort(~nearest, axis=1, kind="stable")[interval, rank], 2:]
