"""Read mass-radius curves: one per file, or many in one table as in Malik et al. (2023)."""

import os
import re
from dataclasses import replace
from itertools import permutations

import numpy as np

from nsray.errors import FileFormatError, InputError
from nsray.io.star_columns import MEASURED_COLUMNS, STAR_COLUMNS
from nsray.io.text.cells import parse_measurement
from nsray.io.text.headers import Column, ColumnSpec
from nsray.io.text.parsed_table import Table
from nsray.io.text.table_reader import attribute_errors_to, parse_table, read_text
from nsray.quantities import QUANTITIES
from nsray.stellar.branches import Branches
from nsray.units import SOLAR_MASS_KM

# Mass, radius and Λ are first.
_CURVE_KEYS = tuple(name for name in MEASURED_COLUMNS if name in QUANTITIES["star"])
CURVE_COLUMNS = {
    "model": ColumnSpec("model id model_id model_number eos eos_id"),
    "radius": MEASURED_COLUMNS["radius"],
    "mass": MEASURED_COLUMNS["mass"],
    "cs2": ColumnSpec("cs2"),
} | {name: MEASURED_COLUMNS[name] for name in _CURVE_KEYS}
DEFAULT_COLUMNS = "model radius mass cs2 tidal_deformability"
_MAX_SEARCH_WIDTH = 8
_COLUMNS_HINT = "check the order and the units of the columns"
_MAX_MASS = 6.0  # M☉; every curve has radii above 6 km, so this detects swapped columns.


def read_curve_table(path: str | os.PathLike[str], columns: str | None = None) -> list[np.ndarray]:
    """Read a table with the curves of many models.

    Parameters
    ----------
    path : str or path-like
        A text table in which the rows of each model are contiguous.
    columns : str, optional
        Overrides the header. Without either, the columns are model, radius, mass, c_s² and Λ.

    Returns
    -------
    list of ndarray, shape (star_count, 3)
        Mass in M☉, radius in km and Λ of each model, in file order.

    Raises
    ------
    InputError
        If the file is unreadable, a column is missing, or a value is unphysical.
    """
    with attribute_errors_to(path):
        table = parse_table(read_text(path), CURVE_COLUMNS, columns)
        if not table.columns:
            table = table.assign_columns(DEFAULT_COLUMNS, CURVE_COLUMNS)
        _require_columns(table, ("model", *_CURVE_KEYS[:3]))
        stars = _convert_curve_columns(table, _CURVE_KEYS[:3])
        table.reject_rows(
            stars[:, 2] < 0,
            f"the tidal deformability is negative; {_COLUMNS_HINT}",
            "tidal_deformability",
        )
        return np.split(stars, _find_model_starts(table)[1:])


def extract_branches(table: Table) -> Branches:
    """Extract the stable branches of a table's curve, or of each model's curve.

    Parameters
    ----------
    table : Table
        Parsed with `CURVE_COLUMNS`, and ordered by central density. Rows of zero mass are ignored.

    Returns
    -------
    Branches
        The stable branches.

    Raises
    ------
    InputError
        If mass or radius is missing, both have errors, or the rows are not a stable curve.
    """
    _require_columns(table, _CURVE_KEYS[:2])
    if all(_has_errors(table, key) for key in _CURVE_KEYS[:2]):
        raise InputError(
            "these stars have errors, so they are observations, not a curve. "
            "To compare a model with them, give them after --add"
        )
    names = tuple(key for key in _CURVE_KEYS if key in table.columns)
    table = table.select_rows(
        table.values[:, table.columns["mass"].index] != 0
    )  # Some pad with zeros.
    starts = [0]
    # A column of row numbers may also be headed id.
    if "model" in table.columns and len(
        set(table.get_text_column(table.columns["model"].index))
    ) < len(table):
        starts = _find_model_starts(table).tolist()
    sequences = np.split(_convert_curve_columns(table, names), starts[1:])
    for start, stars in zip(starts, sequences, strict=True):
        log_points = np.log(stars[stars[:, 0] > 0.5, :2])
        if (
            len(log_points) > 2
            and np.abs(np.diff(log_points, axis=0)).sum() > 3 + 4 * np.ptp(log_points, axis=0).sum()
        ):
            raise table.build_row_error(
                start, "these stars do not form a curve; list them by central density"
            )
    branches = Branches.from_sequences(sequences, names=names)
    if not len(branches.curve):
        raise InputError("no segment of this curve is stable; list its stars by central density")
    for name in names[2:]:  # Only stable stars are checked: unstable ones may have any value.
        if (branches.get_column(name) < 0).any():
            raise InputError(f"a stable star has a negative {name}; {_COLUMNS_HINT}", column=name)
    return branches


def _require_columns(table: Table, keys: tuple[str, ...]) -> None:
    if missing := [key for key in keys if key not in table.columns]:
        raise FileFormatError(
            f"no column is headed {' or '.join(missing)}",
            line=table.layout.header_line,
            column=missing[0],
        )


def _has_errors(table: Table, key: str) -> bool:
    error_specs = [STAR_COLUMNS[f"{key}_error{side}"] for side in ("", "_low")]
    names = [re.split(r"[(\[/]", heading)[0] for heading in table.layout.headings]  # Without units
    has_error_column = any(spec.has_alias(name) for spec in error_specs for name in names)
    return has_error_column or bool(
        len(table) and parse_measurement(table.get_cell(0, table.columns[key].index))
    )


def detect_curve_columns(table: Table) -> Table:
    """Detect the mass, radius and Λ columns by their values, unless the header names them.

    Parameters
    ----------
    table : Table
        The table.

    Returns
    -------
    Table
        The table with those columns assigned, or unchanged if no pair of columns is a curve.

    Raises
    ------
    FileFormatError
        If more than one pair could be the mass and the radius.
    """
    if {"mass", "radius"} <= table.columns.keys() or table.width > _MAX_SEARCH_WIDTH:
        return table
    values = table.values.T
    pairs = [
        (mass_index, radius_index)
        for mass_index, radius_index in permutations(range(table.width), 2)
        if _is_curve(*values[[mass_index, radius_index]])
    ]
    if len(pairs) > 1:
        raise FileFormatError(
            "this is a curve of stars, but its mass or its radius could be either of two columns; "
            'name them, in a header or with --columns, such as "radius mass - lambda"'
        )
    if not pairs:
        return table
    mass_index, radius_index = pairs[0]
    heavy = values[mass_index] > 0.6 * values[mass_index].max()
    # The Love number k₂ = (3/2) Λ C⁵ decreases with mass, but stays within these bounds.
    love = (
        1.5
        * values[:, heavy]
        * (SOLAR_MASS_KM * values[mass_index, heavy] / values[radius_index, heavy]) ** 5
    )
    decreases = values[:, heavy][:, values[mass_index, heavy].argmax()] < 0.5 * values[
        :, heavy
    ].max(axis=1)
    tidal = np.flatnonzero((((love > 1e-3) & (love < 0.5)).mean(axis=1) > 0.5) & decreases)[:1]
    indices = zip(_CURVE_KEYS, (mass_index, radius_index, *tidal), strict=False)
    return replace(table, columns={key: Column(int(i), table.get_heading(i)) for key, i in indices})


def _is_curve(mass: np.ndarray, radius: np.ndarray) -> bool:
    """Test for stellar magnitudes, and a radius that depends only weakly on the mass."""
    if not (mass.min() >= 0 and 1 < mass.max() < 4.5):
        return False
    upper_radii = radius[mass > mass.max() / 2]
    compactness = SOLAR_MASS_KM * mass.max() / max(radius[mass.argmax()], 1.0)
    has_stellar_radii = radius[mass > 0.3].min() > 5 and upper_radii.max() < min(
        30, 2 * upper_radii.min()
    )
    is_logarithmic = (np.diff(radius[np.argsort(mass)]) > 0).all() and radius.max() > 14
    return bool(
        len(upper_radii) > 2
        and has_stellar_radii
        and 0.1 < compactness < 0.4
        and not is_logarithmic
    )


def _convert_curve_columns(table: Table, names: tuple[str, ...]) -> np.ndarray:
    """Return the validated columns, shape (star_count, len(names)); mass and radius are first."""
    stars = np.column_stack([table.convert_column(key, CURVE_COLUMNS) for key in names])
    mass, radius = stars.T[:2]
    table.reject_rows(
        (mass <= 0) | (mass > _MAX_MASS),
        f"the mass must be 0 to {_MAX_MASS:g} M☉; {_COLUMNS_HINT}",
        "mass",
    )
    table.reject_rows(
        radius <= 2 * SOLAR_MASS_KM * mass,
        f"the radius is at or below the Schwarzschild radius; {_COLUMNS_HINT}",
        "radius",
    )
    if np.median(radius) > 100:
        raise InputError(
            "most radii are above 100 km; give their unit in the header", column="radius"
        )
    return stars


def _find_model_starts(table: Table) -> np.ndarray:
    """Return the index of each model's first row."""
    index = table.columns["model"].index
    has_text_ids = np.isnan(table.values[:, index]).any()
    models = (
        np.array(table.get_text_column(index), dtype=object)
        if has_text_ids
        else table.values[:, index]
    )
    starts = np.flatnonzero(np.r_[True, models[1:] != models[:-1]])
    previous_models = set()
    for row in starts:
        if models[row] == "":
            raise table.build_row_error(row, "the model is empty", "model")
        if models[row] in previous_models:
            raise table.build_row_error(
                row,
                "this model's rows are not contiguous; keep each model's rows together",
                "model",
            )
        previous_models.add(models[row])
    if len(starts) == len(models):
        raise InputError("no model has two rows; check the order of the columns", column="model")
    return starts
