"""Measured stars and mergers, with their errors."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nsray.errors import InputError
from nsray.observations.measured import universal_relations
from nsray.observations.measured.measured_fields import (
    MASS_RADIUS_FIELDS,
    TIDAL_FIELDS,
    TIDAL_QUANTITIES,
    UNITS,
    VALID_RANGES,
)
from nsray.observations.measured.row_errors import MissingValueError
from nsray.observations.measured.source_names import format_names
from nsray.observations.measured.table import ObservationTable, RowMapping, to_float_array

_SIDE_SUFFIXES = ("_low", "_high")
_ERROR_FIELDS = tuple(f"{field}_error" for field in ("mass", "radius", *TIDAL_QUANTITIES))
STAR_FIELDS = (
    *MASS_RADIUS_FIELDS,
    *TIDAL_FIELDS,
    *(error + side for error in _ERROR_FIELDS for side in _SIDE_SUFFIXES),
)
_STAR_FIELD_SET = frozenset(STAR_FIELDS)


class Stars(ObservationTable):
    """Gaussian measurements: one set, shape (stars,), or many sets, shape (sets, stars).

    Each row is a mass and a radius, a mass and a tidal deformability, or a merger. NaN marks a
    value that a row does not have. A scalar applies to every row, and errors are one standard
    deviation. Each parameter is a column of the table, and an array attribute of the same name,
    except `name`, which is a tuple.

    Parameters
    ----------
    mass, radius : array_like, optional
        In M☉ and km.
    mass_error, radius_error : array_like, optional
        In M☉ and km. A row with a tidal deformability may omit `mass_error`.
    correlation : array_like, default 0.0
        The correlation of each star's mass and radius.
    name : Sequence[str], optional
        One name for each row of a set.
    tidal_deformability, tidal_deformability_error : array_like, optional
        Λ at `mass`, instead of a radius.
    chirp_mass, chirp_mass_error : array_like, optional
        A merger's chirp mass in M☉. The error may be omitted.
    lambda_tilde, lambda_tilde_error : array_like, optional
        A merger's Λ̃.
    mass_ratio, mass_ratio_error : array_like, optional
        A merger's M₂/M₁, if measured.
    redshift : array_like, optional
        A merger's redshift. If given, `chirp_mass` is in the detector frame.
    **sides : array_like or None
        Asymmetric errors, such as `mass_error_low` and `mass_error_high`. `infer` uses both, and
        `mass_error` is set to their mean.

    Raises
    ------
    InputError
        If the shapes disagree, a row is incomplete or of mixed kind, or a value is out of range.
    """

    reading = ""  # A description of how the set was read from a file

    def __init__(
        self,
        mass: ArrayLike | None = None,
        radius: ArrayLike | None = None,
        mass_error: ArrayLike | None = None,
        radius_error: ArrayLike | None = None,
        correlation: ArrayLike = 0.0,
        name: Sequence[str] | None = None,
        *,
        tidal_deformability: ArrayLike | None = None,
        tidal_deformability_error: ArrayLike | None = None,
        chirp_mass: ArrayLike | None = None,
        chirp_mass_error: ArrayLike | None = None,
        lambda_tilde: ArrayLike | None = None,
        lambda_tilde_error: ArrayLike | None = None,
        mass_ratio: ArrayLike | None = None,
        mass_ratio_error: ArrayLike | None = None,
        redshift: ArrayLike | None = None,
        **sides: ArrayLike | None,
    ) -> None:
        arguments = locals() | sides
        if unknown := sorted(sides.keys() - STAR_FIELDS):
            raise InputError(
                f"Stars have no {unknown[0]}, only {', '.join(MASS_RADIUS_FIELDS + TIDAL_FIELDS)}.",
                column=unknown[0],
            )
        arrays = {
            key: to_float_array(key, arguments[key])
            for key in STAR_FIELDS
            if arguments.get(key) is not None
        }
        reference_field = "chirp_mass" if mass is None and chirp_mass is not None else "mass"
        shape = arrays[reference_field].shape if reference_field in arrays else ()
        if len(shape) not in (1, 2) or 0 in shape:
            raise InputError(
                f"{reference_field} must have the shape (stars,) or (sets, stars), not {shape}.",
                column=reference_field,
            )
        for field, column in arrays.items():
            if column.shape not in (shape, shape[-1:], ()):
                raise InputError(
                    f"{field} has the shape {column.shape}, but {reference_field} has {shape}.",
                    column=field,
                )
        for error in _ERROR_FIELDS:
            _complete_error_sides(arrays, error)
        super().__init__({}, shape, name)
        for key, column in arrays.items():  # Broadcasting every column is slower than scoring.
            self.columns[key] = column if column.shape == shape else np.broadcast_to(column, shape)
            self.columns[key].flags.writeable = False
        if not self._has_only_complete_radii():  # The common case skips the slower checks.
            self._clear_errors_without_values()
            require_complete_rows(self)
            self._reject_mixed_rows()
        has_correlation = self.has_cell("correlation") & ~self.tidal
        self.columns["correlation"] = np.where(has_correlation, self.correlation, 0.0)
        ranges = {
            key: VALID_RANGES[key.removesuffix("_low").removesuffix("_high")] for key in arrays
        }
        self.require_within(ranges, "it must be")

    @staticmethod
    def from_rows(rows: Sequence[RowMapping] | Sequence[Sequence[RowMapping]]) -> Stars:
        """Create stars from one mapping per row; see `ObservationTable.from_rows`."""
        return Stars.from_table(ObservationTable.from_rows(rows))

    @staticmethod
    def from_table(table: ObservationTable) -> Stars:
        """Create stars from all rows of `table`; raise `InputError` as the constructor does."""
        columns: dict[str, Any] = {"mass": table.get_column("mass")} | table.columns
        return Stars(**columns, name=table.name)

    def __getattr__(self, key: str) -> np.ndarray:
        if key not in _STAR_FIELD_SET:
            raise AttributeError(f"Stars have no attribute {key!r}.", name=key, obj=self)
        return self.get_column(key)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *STAR_FIELDS]

    @cached_property
    def tidal(self) -> np.ndarray:
        """True for each row that has no radius: a tidal deformability or a merger."""
        return self.has_cell("tidal_deformability", "chirp_mass", "lambda_tilde")

    def _has_only_complete_radii(self) -> bool:
        return self.columns.keys().isdisjoint(TIDAL_FIELDS) and all(
            self.has_cell(key).all() for key in MASS_RADIUS_FIELDS[:4]
        )

    def _clear_errors_without_values(self) -> None:
        """Set errors to NaN in rows without their value, since a scalar applies to every row."""
        for error in self.columns.keys() & _ERROR_FIELDS:
            if not (has_value := self.has_cell(error.removesuffix("_error"))).all():
                for key in (error, *(error + side for side in _SIDE_SUFFIXES)):
                    self.columns[key] = np.where(has_value, self.columns[key], np.nan)

    def _reject_mixed_rows(self) -> None:
        is_merger = self.has_cell("chirp_mass")
        forbidden = dict.fromkeys(("mass", "tidal_deformability"), is_merger)
        forbidden |= {"radius": self.tidal} | dict.fromkeys(("mass_ratio", "redshift"), ~is_merger)
        for key, rows in forbidden.items():
            if key in self.columns and (is_conflicting := rows & self.has_cell(key)).any():
                raise self.build_row_error(
                    is_conflicting,
                    key,
                    f"cannot also have a {key}: a row is a mass and a radius, a mass and a "
                    "tidal_deformability, or a merger.",
                )

    @property
    def count_description(self) -> str:
        """The row counts of one set as text, such as "4 stars and 1 merger"."""
        merger_count = int(np.isfinite(self.chirp_mass).sum())
        counts = {"star": self.count - merger_count, "merger": merger_count}
        return " and ".join(f"{n} {kind}{'s' if n > 1 else ''}" for kind, n in counts.items() if n)

    def describe_averaged_errors(self) -> list[str]:
        """Describe the asymmetric errors of one set, which a model replaces by their means.

        Returns
        -------
        list[str]
            One sentence for each row that has an asymmetric error.
        """
        notes = []
        for i in np.flatnonzero(
            np.any([*map(self._is_asymmetric, _ERROR_FIELDS)], axis=0)
        ).tolist():
            errors = {error: getattr(self, error)[i] for error in _ERROR_FIELDS}
            means = [
                f"{value:g}{UNITS.get(key[:-6], '')}" for key, value in errors.items() if value >= 0
            ]
            notes.append(
                f"{self.format_label([i])}: the model takes one error, so it used the mean of the "
                "two "
                f"sides, {' and '.join(means)}."
            )
        return notes

    @property
    def has_asymmetric_errors(self) -> bool:
        """Whether any row has different lower and upper errors."""
        return any(self._is_asymmetric(error).any() for error in _ERROR_FIELDS)

    def _is_asymmetric(self, error: str) -> np.ndarray:
        return abs(getattr(self, f"{error}_low") - getattr(self, f"{error}_high")) > 0

    def to_columns(self) -> dict[str, np.ndarray]:
        """Collect the fields that at least one row has.

        Returns
        -------
        dict[str, ndarray]
            Arrays by field name. An error is split into _low and _high only if these differ in a
            row.
        """
        keys: list[str] = []
        for key in MASS_RADIUS_FIELDS + TIDAL_FIELDS:
            is_asymmetric = key in _ERROR_FIELDS and self._is_asymmetric(key).any()
            keys += [key + side for side in _SIDE_SUFFIXES] if is_asymmetric else [key]
        return {key: values for key in keys if not np.isnan(values := getattr(self, key)).all()}

    def with_radii(self) -> Stars:
        """Remove the mergers and the tidal deformabilities from one set.

        Returns
        -------
        Stars
            The rows that have a radius. Its `reading` names the removed ones.

        Raises
        ------
        InputError
            If no row has a radius.
        """
        if not self.tidal.any():
            return self
        if self.tidal.all():
            raise InputError("No row has a mass and a radius.")
        selected = self[~self.tidal]
        omitted = [self.format_label([i]) for i in np.flatnonzero(self.tidal)]
        selected.reading = (
            f"{self.reading}; left out, having no radius: {format_names(omitted)}".lstrip("; ")
        )
        return selected

    @cached_property
    def equivalent_radii(self) -> np.ndarray:
        """The rows, shape (..., 5), or (..., 8) if any Λ is converted to an equivalent radius.

        The columns are `MASS_RADIUS_FIELDS` or `EQUIVALENT_RADIUS_COLUMNS`, in M☉ and km.
        """
        rows = np.stack([getattr(self, field) for field in MASS_RADIUS_FIELDS], axis=-1)
        if not self.tidal.any():
            return rows
        rows, is_merger = universal_relations.pad_tidal_columns(rows), ~np.isnan(self.chirp_mass)
        redshift_factor = 1 + np.nan_to_num(self.redshift)
        star_fields = [self.mass, self.tidal_deformability, np.nan_to_num(self.mass_error)]
        star_fields += [self.tidal_deformability_error]
        merger_fields = [self.chirp_mass / redshift_factor, self.lambda_tilde, self.mass_ratio]
        merger_fields += [np.nan_to_num(self.chirp_mass_error) / redshift_factor]
        merger_fields += [self.lambda_tilde_error, self.mass_ratio_error]
        rows[self.tidal & ~is_merger] = universal_relations.convert_tidal_rows(
            *np.array(star_fields)[:, self.tidal & ~is_merger]
        )
        rows[is_merger] = universal_relations.convert_merger_rows(
            *np.array(merger_fields)[:, is_merger]
        )
        return rows

    def to_sorted_array(self) -> np.ndarray:
        """Sort each set of `equivalent_radii`, so that the order of the input has no effect.

        Returns
        -------
        ndarray, shape (sets, stars, 5 or 8)
            The rows in lexicographic order.
        """
        rows = self.equivalent_radii.reshape(-1, self.count, self.equivalent_radii.shape[-1])
        order = np.lexsort(np.moveaxis(rows, -1, 0)[::-1])
        return np.take_along_axis(rows, order[..., None], axis=1)


def require_complete_rows(table: ObservationTable) -> None:
    """Require each row to have all cells of a radius, of a Λ or of a merger.

    Parameters
    ----------
    table : ObservationTable
        The rows. A chirp mass, or a mass beside a Λ, is exact if it has no error.

    Raises
    ------
    MissingValueError
        For the first column that a row lacks.
    """
    has = {field: table.has_quantity(field) for field in ("radius", *TIDAL_QUANTITIES)}
    is_merger = has["chirp_mass"] | has["lambda_tilde"]
    is_radius = ~(is_merger | has["tidal_deformability"])
    required = {"mass": ~is_merger, "radius": is_radius, "chirp_mass": is_merger}
    required |= {"lambda_tilde": is_merger, "mass_error": is_radius}
    for field, rows in has.items():
        if field != "chirp_mass" and rows.any():
            required |= {field: required.get(field, rows), f"{field}_error": rows}
    for key, rows in required.items():
        if (is_missing := rows & ~table.has_cell(key, f"{key}_low")).any():
            description = f"a {key} of nan" if key in table.columns else f"no {key}"
            reason = f"has {description}, but needs one."
            raise table.build_row_error(is_missing, key, reason, MissingValueError)


def split_unsupported(table: ObservationTable) -> tuple[ObservationTable, dict[str, np.ndarray]]:
    """Remove the measurements that `Stars` cannot represent.

    Parameters
    ----------
    table : ObservationTable
        Rows of any kind.

    Returns
    -------
    supported : ObservationTable
        All rows, without a Λ beside a radius or a quantity that `Stars` does not have.
    unsupported : dict[str, ndarray of bool]
        For each removed quantity, the rows that had it.
    """
    has_both = table.has_quantity("tidal_deformability") & table.has_quantity("radius")
    unsupported, columns = {"tidal_deformability": has_both}, {}
    for key, column in table.columns.items():
        if (field := key.partition("_error")[0]) not in _STAR_FIELD_SET:
            unsupported[field] = table.has_quantity(field)
        elif field == "tidal_deformability":
            columns[key] = np.where(has_both, np.nan, column)
        else:
            columns[key] = column
    supported = ObservationTable(columns, table.shape, table.name)
    return supported, {field: rows for field, rows in unsupported.items() if rows.any()}


def iter_flattened(items: object) -> Iterator[object]:
    """Flatten nested iterables, treating strings and `Stars` as single items.

    Parameters
    ----------
    items : object
        An item, or nested iterables of items.

    Returns
    -------
    Iterator[object]
        The items, depth first.
    """
    if isinstance(items, str | Stars) or not isinstance(items, Iterable):
        yield items
    else:
        for item in items:
            yield from iter_flattened(item)


def _complete_error_sides(arrays: dict[str, np.ndarray], error: str) -> None:
    """Set the field `error` and its two sides in `arrays` from those that are present."""
    low, high = (arrays.get(error + side) for side in _SIDE_SUFFIXES)
    if low is None and high is None:
        arrays |= {error + side: arrays[error] for side in _SIDE_SUFFIXES if error in arrays}
        return
    symmetric = arrays.get(error, np.array(np.nan))
    low, high = (
        symmetric if side is None else np.where(np.isnan(side), symmetric, side)
        for side in (low, high)
    )
    if (np.isnan(low) != np.isnan(high)).any():
        raise InputError(
            f"Stars need a {error}, or both {error}_low and {error}_high.", column=error
        )
    arrays |= {error: (low + high) / 2, f"{error}_low": low, f"{error}_high": high}
