"""Read a pressure band: lower and upper bounds as functions of baryon density."""

import os

import numpy as np

from nsray.errors import FileFormatError
from nsray.io.eos.formats import EOS_COLUMNS, MAX_BYTES
from nsray.io.text.headers import ColumnSpec
from nsray.io.text.table_reader import attribute_errors_to, parse_table, read_text


def _build_bound_spec(qualifiers: str) -> ColumnSpec:
    names = (
        f"p{qualifier} pressure{qualifier} {qualifier}p {qualifier}pressure {qualifier}"
        for qualifier in qualifiers.split()
    )
    return ColumnSpec(" ".join(names), EOS_COLUMNS["pressure"].units)


BAND_COLUMNS = {
    "density": ColumnSpec("density n nb number_density", EOS_COLUMNS["number_density"].units),
    "low": _build_bound_spec("low lower lowest min soft"),
    "high": _build_bound_spec("high upper highest up max stiff"),
}


def read_band(path: str | os.PathLike[str]) -> np.ndarray:
    """Read a pressure band.

    Parameters
    ----------
    path : str or path-like
        A text table of n, p_low and p_high, in that order if there is no header.

    Returns
    -------
    ndarray, shape (3, row_count)
        n in fm⁻³, increasing, and the lower and upper pressures in MeV/fm³.

    Raises
    ------
    InputError
        If a column is missing, there are fewer than two rows, a value is out of range, or a density
        is repeated.
    """
    with attribute_errors_to(path):
        table = parse_table(read_text(path, MAX_BYTES), BAND_COLUMNS)
        if not table.columns and table.width == 3:
            table = table.assign_columns(" ".join(BAND_COLUMNS), BAND_COLUMNS)
        if table.columns.keys() != BAND_COLUMNS.keys() or len(table) < 2:
            raise FileFormatError(
                "a band needs two rows or more, of the columns n, p_low and p_high"
            )
        density, low, high = band = np.array(
            [table.convert_column(key, BAND_COLUMNS) for key in BAND_COLUMNS]
        )
        table.reject_rows(
            (density <= 0) | (density > 0.8),
            "n must be 0 to 0.8 fm⁻³; for units of n0, use the heading n [n0]",
            "density",
        )
        table.reject_rows(
            (low <= 0) | (high <= low),
            "the pressures must be positive, with the lower first",
            "low",
        )
        table.reject_rows(
            low > 900 * density,
            "the pressures must be in MeV/fm³, or have their unit in the header",
            "low",
        )
        is_repeated = np.ones(len(density), bool)
        is_repeated[np.unique(density, return_index=True)[1]] = False
        table.reject_rows(is_repeated, "the density n repeats an earlier row", "density")
        return band[:, np.argsort(density)]
