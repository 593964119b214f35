"""The columnar table that holds measured values, from a file, from records or from Python."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nsray.errors import InputError
from nsray.observations.measured.measured_fields import MASS_RADIUS_FIELDS, UNITS
from nsray.observations.measured.row_errors import RowError

RowMapping = Mapping[str, Any]
_MASS_RADIUS_KEYS = frozenset([*MASS_RADIUS_FIELDS, "name"])


class ObservationTable:
    """Measured values by stars-file column: one set, shape (rows,), or many, (sets, rows).

    The table does not interpret its rows. `Stars` is a view of those that a detector takes, and
    `build_observation` converts any row to an `Observation`.

    Parameters
    ----------
    columns : dict[str, ndarray]
        Arrays of the shape `shape`, with NaN for an empty cell. An error has the suffix ``_error``,
        or ``_error_low`` and ``_error_high``.
    shape : tuple of int
        The shape of each column.
    name : Sequence[str], optional
        One name for each row of a set.

    Raises
    ------
    InputError
        If `name` has the wrong length.
    """

    def __init__(
        self,
        columns: dict[str, np.ndarray],
        shape: tuple[int, ...],
        name: Sequence[str] | None = None,
    ) -> None:
        self.columns, self.shape = columns, shape
        self.name = None if name is None else tuple(map(str, name))
        if self.name is not None and len(self.name) != self.count:
            raise InputError(
                f"There are {len(self.name)} names for {self.count} stars.", column="name"
            )

    @staticmethod
    def from_rows(rows: Sequence[RowMapping] | Sequence[Sequence[RowMapping]]) -> ObservationTable:
        """Create a table from one mapping per row.

        Parameters
        ----------
        rows : sequence of mappings, or sequence of such sequences
            Keyed by the columns of a stars file. Nested sequences give many sets, without names.

        Returns
        -------
        ObservationTable
            The table.

        Raises
        ------
        InputError
            If the sets differ in length, a cell is not a number, or an error has no value.
        """
        sets: Any = [rows] if not rows or isinstance(rows[0], Mapping) else rows
        for set_number, star_set in enumerate(sets, 1):
            if len(star_set) != len(sets[0]):
                raise InputError(
                    f"Set {set_number} has {len(star_set)} stars, but set 1 has {len(sets[0])}."
                )
        all_rows = [row for star_set in sets for row in star_set]
        for row in all_rows:
            if row.keys() - _MASS_RADIUS_KEYS:
                _require_values(row)
        shape = (len(sets), len(sets[0])) if sets is rows else (len(rows),)
        columns = {}
        for key in {key for row in all_rows for key in row} - {"name"}:
            column = to_float_array(key, [row.get(key, np.nan) for row in all_rows])
            if column.ndim > 1:
                raise InputError(f"{key} must be one number in each row.", column=key)
            columns[key] = column.reshape(shape)
        names = [] if sets is rows else [row.get("name", "") for row in all_rows]
        return ObservationTable(columns, shape, names if any(names) else None)

    @property
    def count(self) -> int:
        """The number of rows in a set."""
        return self.shape[-1] if self.shape else 1

    @cached_property
    def _empty_column(self) -> np.ndarray:
        return np.broadcast_to(np.nan, self.shape)

    def get_column(self, key: str) -> np.ndarray:
        """Return the column `key`, which is all NaN if the table lacks it."""
        return self.columns[key] if key in self.columns else self._empty_column

    def has_cell(self, *keys: str) -> np.ndarray:
        """Return whether each row has a number in any of the columns `keys`."""
        masks = [~np.isnan(self.columns[key]) for key in keys if key in self.columns]
        return reduce(np.logical_or, masks) if masks else np.zeros(self.shape, bool)

    def has_quantity(self, field: str) -> np.ndarray:
        """Return whether each row has a value or an error of the quantity `field`."""
        return self.has_cell(field, f"{field}_error", f"{field}_error_low")

    def to_columns(self) -> dict[str, np.ndarray]:
        """Return the columns that `to_rows` exports, by name."""
        return self.columns

    def to_rows(self) -> list[dict[str, float]]:
        """Convert one set to rows.

        Returns
        -------
        list[dict[str, float]]
            For each row, the cells of `to_columns` that are not NaN.
        """
        columns = self.to_columns()
        rows = np.reshape([*columns.values()], (len(columns), self.count)).T.tolist()
        return [
            {key: cell for key, cell in zip(columns, row, strict=True) if not math.isnan(cell)}
            for row in rows
        ]

    def __len__(self) -> int:
        """Return the length of the first axis: the number of rows in one set, or of sets."""
        return len(self._empty_column)

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        """Index every column as NumPy does. A single row has columns of shape ()."""
        row_indices = np.asarray(np.broadcast_to(np.arange(self.count), self.shape)[index])
        if not row_indices.size or row_indices.ndim > 2:
            raise InputError(f"That index leaves stars of the shape {row_indices.shape}.")
        name, first_set = None, np.atleast_2d(row_indices)[0]
        if self.name is not None and (row_indices == first_set).all():
            name = [self.name[row_index] for row_index in first_set]
        columns = {key: np.asarray(column[index]) for key, column in self.columns.items()}
        selected = object.__new__(type(self))  # A subclass need not validate the rows again.
        ObservationTable.__init__(selected, columns, row_indices.shape, name)
        return selected

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"

    def format_label(self, index: Any) -> str:
        """Format the label of a row for messages.

        Parameters
        ----------
        index : sequence of int
            (star,) or (set, star), counted from 0.

        Returns
        -------
        str
            Such as "Star 2 (J0740) of set 3".
        """
        *set_index, star_index = index
        label = f"Star {star_index + 1}"
        if self.name is not None and self.name[star_index]:
            label += f" ({self.name[star_index]})"
        return f"{label} of set {set_index[0] + 1}" if set_index else label

    def build_row_error(
        self, invalid: np.ndarray, field: str, reason: str, error_type: type[RowError] = RowError
    ) -> RowError:
        """Build the error for the first invalid row.

        Parameters
        ----------
        invalid : ndarray of bool
            True for each invalid row.
        field : str
            The invalid column.
        reason : str
            The text that follows the label of the row.
        error_type : type, default RowError
            The class of the error.

        Returns
        -------
        RowError
            The error, with its `row_index` and `column`.
        """
        index = np.argwhere(invalid)[0]
        return error_type(
            f"{self.format_label(index)} {reason}", row_index=int(index[-1]), column=field
        )

    def require_within(self, ranges: Mapping[str, tuple[float, float]], reason: str) -> None:
        """Require fields to lie within ranges. NaN is accepted.

        Parameters
        ----------
        ranges : Mapping[str, tuple[float, float]]
            The inclusive bounds by field name.
        reason : str
            The text that precedes the range in the message, such as "it must be".

        Raises
        ------
        RowError
            For the first value that is out of range.
        """
        for field, (low, high) in ranges.items():
            values = np.atleast_1d(self.get_column(field))
            if (outside := (values < low) | (values > high)).any():
                index = tuple(np.argwhere(outside)[0])
                unit = UNITS.get(field.partition("_error")[0], "")
                raise self.build_row_error(
                    outside,
                    field,
                    f"has a {field} of {values[index]:g}{unit}, "
                    f"but {reason} {low:g} to {high:g}{unit}.",
                )


def _require_values(row: RowMapping) -> None:
    """Reject an error, or a correlation, whose value the row lacks."""
    quantities = {key.partition("_error")[0] for key in row}
    if row.get("correlation"):
        quantities.add("radius")
    if missing := sorted(quantities - row.keys()):
        raise InputError(
            f"{row.get('name') or 'A row'} has no {missing[0]}, only its error.", column=missing[0]
        )


def to_float_array(field: str, values: ArrayLike | None) -> np.ndarray:
    """Copy `values` to an array; raise `InputError` for the column `field` if that fails."""
    try:
        return np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{field} must be a rectangular array of numbers.", column=field
        ) from error
