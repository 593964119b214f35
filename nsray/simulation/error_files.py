"""Error bars for mock sources, read from a stars file."""

import os
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from nsray.config import Settings
from nsray.io.observation_files import convert_records_to_stars
from nsray.io.star_columns import MEASURED_COLUMNS
from nsray.io.star_files import StarRows, open_stars
from nsray.observations.measured.stars import MASS_RADIUS_FIELDS


class ErrorFile(Settings):
    """The error bars of a stars file, stored in the settings so that no worker needs the file.

    Parameters
    ----------
    file : str
        Base name of the file.
    rows : tuple of dict of str to float
        The errors and the correlation of each row, by column.
    """

    file: str
    rows: tuple[dict[str, Annotated[float, Field(ge=-1)]], ...]


def _read_error_file(value: Any) -> Any:
    if not isinstance(value, str | os.PathLike):
        return value
    with open_stars(value) as content:
        if isinstance(content, StarRows):
            columns = _extract_errors(content)
        else:
            stars = convert_records_to_stars(content, partial=True).with_radii()
            columns = {field: stars.get_column(field) for field in MASS_RADIUS_FIELDS[2:]}
    rows = [
        {name: float(cell) for name, cell in zip(columns, row, strict=True) if np.isfinite(cell)}
        for row in zip(*columns.values(), strict=True)
    ]
    return {"file": os.path.basename(value), "rows": rows}


def _extract_errors(rows: StarRows) -> dict[str, np.ndarray]:
    """Extract the error columns; an asymmetric error becomes the mean of its two sides."""
    if (has_samples := np.array(rows.text["samples"], bool)).any():
        raise rows.table.build_row_error(
            int(has_samples.argmax()), "a mock takes error bars, and this row has a file of samples"
        )
    columns = rows.values.columns
    errors = {
        f"{field}_error": (columns[f"{field}_error_low"] + columns[f"{field}_error_high"]) / 2
        for field in MEASURED_COLUMNS
        if field in columns
    }
    return errors | {key: columns[key] for key in columns.keys() & {"correlation"}}


AnyErrorFile = Annotated[ErrorFile, BeforeValidator(_read_error_file)]
