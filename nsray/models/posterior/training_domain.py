"""The training domain of the neural posterior, and rejection of input outside it."""

from collections.abc import Callable, Sequence

import numpy as np

from nsray.errors import InputError
from nsray.observations.measured.summaries import MERGER, PULSAR, RADIUS, GaussianSummary
from nsray.simulation import random_campaigns

INFER_HINT = "`nsray infer` takes any observations."
MIN_RADIUS_ERROR = 0.03  # km. Training excludes sets in which most radius errors are smaller.
OOD_TAIL_PROBABILITY = 2e-4  # Fraction of training sets beyond the limit of each OOD statistic
# For each observation kind: field, column name, unit, minimum and maximum
_RANGES = {
    RADIUS: (
        ("mass", "mass", " M☉", 0.6, 2.8),
        ("mass_error", "mass_error", " M☉", 0.0, random_campaigns.MAX_MASS_ERROR),
        ("value", "radius", " km", 4.2, 17.2),  # Spans 20,000 curves of the default prior
        ("value_error", "radius_error", " km", 0.0, random_campaigns.MAX_RADIUS_ERROR),
        ("correlation", "correlation", "", -0.99, 0.99),
    ),
    PULSAR: (("mass", "mass", " M☉", 0.9, 2.8), ("mass_error", "mass_error", " M☉", 0.0, 0.3)),
    MERGER: (
        ("mass", "chirp_mass", " M☉", 0.75, 1.8),
        ("mass_error", "chirp_mass_error", " M☉", 0.0, random_campaigns.MAX_CHIRP_MASS_ERROR),
        ("value_error", "lambda_tilde_error", "", *random_campaigns.LAMBDA_ERROR_RANGE),
        ("ratio", "mass_ratio", "", 0.5, 1.0),
        ("ratio_error", "mass_ratio_error", "", 0.0, 0.2),
    ),
}
_OOD_PHRASES = {
    "smallest radius": "are smaller than",
    "largest radius": "are larger than",
    "compactness": "are more compact than",
    "rise": "grow faster with their mass than",
    "scatter": "scatter more, for their error bars, than",
}

LabelFunction = Callable[[Sequence[int]], str]  # Names the observation at (set index, row index)


def has_overly_precise_radii(rows: np.ndarray) -> np.ndarray:
    """Test whether most of a set's radius errors are below `MIN_RADIUS_ERROR`.

    Parameters
    ----------
    rows : ndarray, shape (set_count, observation_count, 8)
        Observations, with the fields of `GaussianSummary`.

    Returns
    -------
    ndarray of bool, shape (set_count,)
        Always False for a set with a single radius.
    """
    row = GaussianSummary(*np.moveaxis(rows, -1, 0))
    is_radius = np.equal(row.kind, RADIUS)
    is_precise = is_radius & np.less(row.value_error, MIN_RADIUS_ERROR)
    return 2 * is_precise.sum(axis=1) > is_radius.sum(axis=1) + 1


def _find_range_violations(rows: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, str]]:
    """Return the violation mask, the values and a message template for each range."""
    row, violations = GaussianSummary(*np.moveaxis(rows, -1, 0)), []
    # Noise can move a measured value outside the range of true values.
    noise_margins = {
        "mass": np.multiply(row.mass_error, 2),
        "value": np.multiply(row.value_error, 4),
    }
    for kind, ranges in _RANGES.items():
        for field, name, unit, low, high in ranges:
            values = getattr(row, field)
            tolerance = 1e-6 * high + noise_margins.get(field, 0.0)
            is_invalid = np.equal(row.kind, kind) & (
                (values < low - tolerance) | (values > high + tolerance)
            )
            template = (
                f"has a {name} of {{:g}}{unit}, but {{}} was trained on {low:g} to {high:g}{unit}"
            )
            violations.append((is_invalid, values, template))
    negative = np.equal(row.kind, MERGER) & np.less(row.value, np.multiply(row.value_error, -5))
    template = "has a lambda_tilde of {:g}, which is further below zero than {} was trained on"
    return [*violations, (negative, np.asarray(row.value), template)]


def is_in_domain(rows: np.ndarray) -> np.ndarray:
    """Test which sets `validate_rows` accepts.

    Parameters
    ----------
    rows : ndarray, shape (set_count, observation_count, 8)
        Observations, with the fields of `GaussianSummary`.

    Returns
    -------
    ndarray of bool, shape (set_count,)
        True for accepted sets.
    """
    return ~(
        np.any([is_invalid for is_invalid, *_ in _find_range_violations(rows)], axis=(0, 2))
        | has_overly_precise_radii(rows)
    )


def validate_count(count: int, model_name: str) -> None:
    """Validate the number of observations in a set.

    Parameters
    ----------
    count : int
        Number of observations.
    model_name : str
        Name for the error message.

    Raises
    ------
    InputError
        If `count` is outside the training range.
    """
    if not 1 <= count <= random_campaigns.MAX_NETWORK_OBSERVATIONS:
        raise InputError(
            f"{model_name} takes 1 to {random_campaigns.MAX_NETWORK_OBSERVATIONS} observations, "
            f"but there are {count}. {INFER_HINT}"
        )


def validate_rows(rows: np.ndarray, get_label: LabelFunction, model_name: str) -> None:
    """Validate observations against the training ranges.

    Parameters
    ----------
    rows : ndarray, shape (set_count, observation_count, 8)
        Observations, with the fields of `GaussianSummary`.
    get_label : callable
        Returns the name of the observation at (set index, row index).
    model_name : str
        Name for the error message.

    Raises
    ------
    InputError
        If a value or error is out of range, or most radii of a set are too precise.
    """
    for is_invalid, values, template in _find_range_violations(rows):
        if is_invalid.any():
            index = tuple(np.argwhere(is_invalid)[0])
            raise InputError(
                f"{get_label(index)} {template.format(values[index], model_name)}. {INFER_HINT}"
            )
    if has_overly_precise_radii(rows).any():
        raise InputError(
            f"Most of these radii have errors under {MIN_RADIUS_ERROR:g} km, "
            f"which {model_name} was not trained on. {INFER_HINT}"
        )


def format_ood_message(statistic: str, model_name: str) -> str:
    """Format the reason for rejecting an out-of-distribution set.

    Parameters
    ----------
    statistic : str
        The entry of `layout.OOD_STATISTICS` that exceeds its limit.
    model_name : str
        Name of the model.

    Returns
    -------
    str
        The message.
    """
    return (
        f"These stars {_OOD_PHRASES[statistic]} those of almost every set that "
        f"{model_name} was trained on. Check their values and errors. {INFER_HINT}"
    )
