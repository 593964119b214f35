"""Conversion of rows of values and `Stars` to observations."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from nsray.errors import InputError
from nsray.io.observation_classes import CLASSES_BY_COLUMNS
from nsray.io.star_columns import MEASURED_COLUMNS, STAR_COLUMNS
from nsray.observations.base import MAX_OBSERVATIONS, Observation, validate_range
from nsray.observations.measured.source_names import DEFAULT_NAME, require_distinct
from nsray.observations.measured.stars import VALID_RANGES, Stars, iter_flattened

_VALUE_COLUMNS = STAR_COLUMNS.keys() - {"name", "samples", "columns"}


def build_observation(name: str, row: Mapping[str, Any]) -> Observation:
    """Build the observation that one row of values describes.

    Parameters
    ----------
    name : str
        The name of the source.
    row : mapping of str to float
        Values keyed by the column names of a stars file, in its default units. With a `redshift`,
        the chirp mass is converted from the detector frame to the source frame.

    Returns
    -------
    Observation
        Of the class with the fewest `stars_file_columns` among those that accept the row.

    Raises
    ------
    InputError
        If a column is unknown, missing or out of range, or the row mixes a star and a merger.
    """
    values: dict[str, Any] = {}
    for key, value in row.items():
        if key not in _VALUE_COLUMNS:
            raise InputError(
                f"{name}: {key!r} is none of {', '.join(MEASURED_COLUMNS)}, nor an error of one",
                column=key,
            )
        values[key] = validate_range(
            name, key, [value], VALID_RANGES[re.sub("_(low|high)$", "", key)]
        ).item()
    for field in MEASURED_COLUMNS:
        error = values.pop(f"{field}_error", None)
        low, high = (values.pop(f"{field}_error_{side}", error) for side in ("low", "high"))
        if (low is None) != (high is None):
            raise InputError(
                f"{name}: the {field} has only one side of its error", column=f"{field}_error"
            )
        if low is not None:
            values[f"{field}_error"] = low if low == high else (low, high)
            if field not in values:
                raise InputError(f"{name} has no {field}", column=field)
    if not values.get("correlation"):
        values.pop("correlation", None)
    for columns in sorted(CLASSES_BY_COLUMNS, key=len):
        if CLASSES_BY_COLUMNS[columns].accepts_row(values):
            return CLASSES_BY_COLUMNS[columns].from_row(name, values)
    raise _build_mixed_row_error(name, [key for key in values if not key.endswith("_error")])


def _build_mixed_row_error(name: str, fields: list[str]) -> InputError:
    """Name two quantities of a row that belong to different classes."""
    descriptions = {}
    for columns in sorted(CLASSES_BY_COLUMNS, key=len, reverse=True):
        if field := next((field for field in fields if field in columns), None):
            descriptions[field] = f"a {CLASSES_BY_COLUMNS[columns].source_type}'s {field}"
            fields = [field for field in fields if field not in columns]
    descriptions |= {field: f"a {field}, which no observation reads" for field in fields}
    return InputError(
        f"{name} has {' and '.join(descriptions.values())}; keep one",
        column=next(iter(descriptions)),
    )


def as_observations(data: object) -> list[Observation]:
    """Flatten `Stars` and observations into one list.

    Parameters
    ----------
    data : Stars, Observation, or nested iterables of them
        The measurements.

    Returns
    -------
    list of Observation
        In input order.

    Raises
    ------
    InputError
        If an item has another type, a source name repeats, or the count is not between 1 and
        `MAX_OBSERVATIONS`.
    """
    observations: list[Observation] = []
    names: list[str] = []
    for item in iter_flattened(data):
        if isinstance(item, Stars):
            observations += _convert_stars(item)
            names += item.name or ()
        elif isinstance(item, Observation):
            observations.append(item)
            if (item.population or item.reading) and not DEFAULT_NAME.fullmatch(item.name):
                names.append(item.name)
        else:
            raise InputError(
                f"infer takes Stars or a list of observations, not a {type(item).__name__}. "
                "Read a file with nsray.read_observations."
            )
    if not 1 <= len(observations) <= MAX_OBSERVATIONS:
        raise InputError(f"infer takes 1 to {MAX_OBSERVATIONS} observations.")
    require_distinct(names)
    return observations


def _convert_stars(stars: Stars) -> Iterator[Observation]:
    if stars.mass.ndim > 1:
        raise InputError(f"infer takes one set of stars, not {len(stars.mass)}.")
    for index, values in enumerate(stars.to_rows()[: MAX_OBSERVATIONS + 1]):
        yield build_observation((stars.name and stars.name[index]) or f"Star {index + 1}", values)
