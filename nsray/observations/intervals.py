"""Credible intervals and bands, shared by the sampler and the neural posterior."""

import math
from typing import Any, NamedTuple

import numpy as np

from nsray.errors import InputError

DEFAULT_CREDIBLE_LEVEL = 0.9  # The posterior probability inside an interval
MIN_BAND_FRACTION = (
    0.05  # A band ends where a smaller fraction of the equations of state is defined.
)


class Interval(NamedTuple):
    """A median with an equal-tailed credible interval, by default of 90%.

    Attributes
    ----------
    median, low, high : float
        The median and the bounds, in the unit of the quantity.
    """

    median: float
    low: float
    high: float


class Band(NamedTuple):
    """Pointwise credible intervals of a quantity as a function of `x`.

    Attributes
    ----------
    x : ndarray, shape (point_count,)
        The independent variable.
    median, low, high : ndarray, shape (point_count,)
        The interval over the equations of state for which the quantity is defined at `x`.
    share : ndarray, shape (point_count,)
        The fraction of the equations of state for which it is defined.
    """

    x: np.ndarray
    median: np.ndarray
    low: np.ndarray
    high: np.ndarray
    share: np.ndarray


def format_interval(interval: Interval, format_spec: str) -> str:
    """Format an interval as "median −lower +upper".

    Parameters
    ----------
    interval : Interval
        The interval.
    format_spec : str
        The format of each number, such as ".2f".

    Returns
    -------
    str
        The text, or "" if the median is NaN.
    """
    median, low, high = interval
    if math.isnan(median):
        return ""
    return f"{median:{format_spec}} −{median - low:{format_spec}} +{high - median:{format_spec}}"


def check_level(level: float) -> None:
    """Validate a credible level.

    Parameters
    ----------
    level : float
        The probability inside an interval.

    Raises
    ------
    InputError
        Unless `level` is a float strictly between 0 and 1.
    """
    if not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise InputError(f"A credible level is a share between 0 and 1, such as 0.68, not {level}.")


def compute_quantile_levels(level: float) -> tuple[float, float, float]:
    """Compute the quantile levels of an `Interval`.

    Parameters
    ----------
    level : float
        The credible level.

    Returns
    -------
    tuple[float, float, float]
        The levels of the median, the lower bound and the upper bound.

    Raises
    ------
    InputError
        Unless `level` is a float strictly between 0 and 1.
    """
    check_level(level)
    return 0.5, round((1 - level) / 2, 12), round((1 + level) / 2, 12)


def to_json_value(value: Interval | float) -> Any:
    """Convert an interval or a number for JSON, which has no NaN or infinity.

    Parameters
    ----------
    value : Interval or float
        The value.

    Returns
    -------
    dict, float or None
        None if the number, or the interval's median, is not finite.
    """
    if isinstance(value, Interval):
        return value._asdict() if math.isfinite(value.median) else None
    return float(value) if math.isfinite(value) else None
