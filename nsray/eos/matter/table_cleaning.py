"""Remove table rows that affect no star, and detect defects that would affect one."""

import bisect
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from nsray.compilation.decorators import FloatArray, IntArray
from nsray.eos.matter.crust import compute_crust_pressure
from nsray.errors import InputError

# Energy densities, in MeV/fm³
MIN_SURFACE_DENSITY = 50.0  # Of self-bound matter
_CRUST_END = 150.0
_MAX_STELLAR_DENSITY = 1e5

_PRESSURE_TOLERANCE = 1e-3  # A smaller relative decrease of the pressure is rounding.
_MAX_DENSITY_DIP = 0.05  # A larger decrease of ε is a defect, not a junction of two source tables.
# Allowed effect of a repair on the crust's log-enthalpy: 0.1 km in radius
_MAX_ENTHALPY_CHANGE = 2e-3


class Defect(NamedTuple):
    """A defect that would change any star whose centre reaches `energy_density` (MeV/fm³)."""

    energy_density: float
    message: str


@dataclass
class CleanedTable:
    """An EOS table and the subset of its rows that remains in use.

    Attributes
    ----------
    name : str
        Label for messages.
    table : ndarray, shape (2 or 3, row_count)
        The input: ε and p in MeV/fm³, and optionally n in fm⁻³.
    rows, values : ndarray
        Indices into `table` of the remaining rows, and their values in the same layout.
    notes : list of str
        The changes made, as sentences.
    defect : Defect or None
        The defect of lowest density. The caller handles it, because it is harmless if no star
        reaches it.
    """

    name: str
    table: FloatArray
    rows: IntArray
    values: FloatArray
    notes: list[str] = field(default_factory=list)
    defect: Defect | None = None

    def describe_row(self, row: int | np.integer) -> str:
        """Format an input row for a message.

        Parameters
        ----------
        row : int
            Zero-based index into `table`.

        Returns
        -------
        str
            Its one-based number, ε and p.
        """
        e, p = self.table[:2, row]
        return f"row {row + 1} (ε = {e:.7g}, p = {p:.7g} MeV/fm³)"

    def drop_rows(self, mask: np.ndarray, reason: str = "") -> None:
        """Remove rows in place.

        Parameters
        ----------
        mask : ndarray of bool
            True for each of the remaining rows to remove.
        reason : str, optional
            If not empty, a note with this reason is added.
        """
        if not mask.any():
            return
        if reason:
            numbers = np.sort(self.rows[mask]) + 1
            row_list = ", ".join(map(str, numbers[:5]))
            if len(numbers) > 5:
                row_list += ", …"
            if len(numbers) > 2 and np.ptp(numbers) == len(numbers) - 1:
                row_list = f"{numbers[0]} to row {numbers[-1]}"
            self.notes.append(f"Left out row {row_list}, {reason}.")
        self.rows, self.values = self.rows[~mask], self.values.compress(~mask, axis=1)

    def mask_first_rows(self, count: int | np.integer) -> np.ndarray:
        """Select the leading rows of those that remain.

        Parameters
        ----------
        count : int
            Number of rows to select.

        Returns
        -------
        ndarray of bool
            A mask for `drop_rows`.
        """
        return np.arange(len(self.rows)) < count

    def record_defect(self, energy_density: float, message: str) -> None:
        """Record a defect, unless one of lower density is already recorded.

        Parameters
        ----------
        energy_density : float
            ε up to which the table is valid, in MeV/fm³.
        message : str
            Description, without the name of the table.
        """
        defect = Defect(energy_density, f"{self.name}: {message}")
        self.defect = min(self.defect, defect) if self.defect else defect


def clean_table(name: str, table: FloatArray) -> CleanedTable:
    """Select the rows along which ε increases and p does not decrease beyond rounding.

    Parameters
    ----------
    name : str
        Label for messages.
    table : ndarray, shape (2 or 3, row_count)
        ε and p in MeV/fm³, and optionally n in fm⁻³, in either order of density.

    Returns
    -------
    CleanedTable
        The remaining rows, with notes and any defect.

    Raises
    ------
    InputError
        If a value is not finite, a density is negative, or fewer than two usable rows remain.
    """
    cleaned = CleanedTable(name, table, np.arange(table.shape[1]), table.copy())
    if (invalid := ~np.isfinite(table).all(axis=0)).any():
        row = cleaned.describe_row(invalid.argmax())
        raise InputError(f"{name}: {row} holds a value that is not a finite number.")
    if (invalid := (table[::2] < 0).any(axis=0)).any():
        raise InputError(
            f"{name}: {cleaned.describe_row(invalid.argmax())} holds a negative density."
        )
    if all(
        2 * np.count_nonzero(x[1:] < x[:-1]) > np.count_nonzero(x[1:] != x[:-1]) for x in table[:2]
    ):
        cleaned.rows, cleaned.values = cleaned.rows[::-1], cleaned.values[:, ::-1]
    cleaned.drop_rows((cleaned.values[0] == 0) & (cleaned.values[1] == 0))
    for step in (
        _trim_high_densities,
        _trim_nonpositive_rows,
        _remove_pressure_floor,
        _repair_pressure,
        _repair_energy_density,
    ):
        if len(cleaned.rows) > 1:
            step(cleaned)
    if len(cleaned.rows) < 2 or np.ptp(cleaned.values[1]) == 0:
        message = f"{name}: a table needs two rows between which both ε and p rise."
        raise InputError(cleaned.defect.message if cleaned.defect else message)
    return cleaned


def _trim_high_densities(cleaned: CleanedTable) -> None:
    e = cleaned.values[0]
    if e[-1] <= _MAX_STELLAR_DENSITY:
        return
    beyond = np.minimum.accumulate(e[::-1])[::-1] > _MAX_STELLAR_DENSITY
    if (~beyond).sum() > 1 and e[~beyond].max() > 1000:
        cleaned.drop_rows(beyond, "far denser than any star")


def _trim_nonpositive_rows(cleaned: CleanedTable) -> None:
    """Drop leading rows without positive ε and p, except for a self-bound surface."""
    e, p = cleaned.values[:2]
    start = ((e > 0) & (p > 0)).argmax()
    if start and e[start - 1] > 0:
        fraction = p[start - 1] / (p[start - 1] - p[start])
        below, above = cleaned.values[:, start - 1], cleaned.values[:, start]
        surface = (1 - fraction) * below + fraction * above
        if surface[0] > MIN_SURFACE_DENSITY:
            cleaned.values[:, start - 1], cleaned.values[1, start - 1] = surface, 0.0
            start -= 1
    needs_note = (p[:start] < 0).any() or (e[:start] == 0).any()
    cleaned.drop_rows(
        cleaned.mask_first_rows(start), "where ε or p is not positive" if needs_note else ""
    )


def _remove_pressure_floor(cleaned: CleanedTable) -> None:
    """Remove a pressure floor (thermal photons, for example), which would inflate the envelope."""
    e, p = cleaned.values[:2]
    rises = p[1:] * e[:-1] > p[:-1] * e[1:]
    end = rises.argmax()
    if not (p[0] > 0 and e[0] < e[end] < _CRUST_END and p[end] >= 0.9 * p[0] and end + 2 < len(e)):
        return
    # At neutron drip, p/ε also decreases in a physical crust, but more slowly.
    middle = (end + 1) // 2
    if p[middle] / p[0] < (e[middle] / e[0]) ** 0.3 or p[0] > 10 * compute_crust_pressure(e[0]):
        # The row at which p/ε turns may still lie on the floor.
        cleaned.drop_rows(cleaned.mask_first_rows(end + 1), "where the pressure lies on a floor")
        if p[end - 1] > 1.01 * p[0] and p[end] > 1.4 * p[0]:  # The floor is additive.
            cleaned.values[1] -= p[0]
            cleaned.notes.append(f"That floor, {p[0]:.3g} MeV/fm³, was taken off the other rows.")


def _repair_pressure(cleaned: CleanedTable) -> None:
    """Drop the rows of a dip or a spike, so that the pressure is monotonic."""
    e, p = cleaned.values[:2]
    if (p[1:] >= p[:-1]).all():
        return
    running_max = np.maximum.accumulate(p)
    in_tolerance = p >= (1 - _PRESSURE_TOLERANCE) * running_max
    if (p[in_tolerance] < (1 - 1e-6) * running_max[in_tolerance]).any():
        cleaned.notes.append(
            f"A pressure that falls by under {_PRESSURE_TOLERANCE:.1%} was taken as level."
        )
    if in_tolerance.all():
        return
    outliers = ~_find_longest_nondecreasing(np.where(in_tolerance, running_max, p))
    if (~in_tolerance).sum() <= 3 * outliers.sum():  # Dips are far more common than spikes.
        outliers = ~in_tolerance
    with np.errstate(all="ignore"):
        repaired = np.exp(np.interp(np.log(e), np.log(e[~outliers]), np.log(p[~outliers])))
        # By parts, h = ∫ dp/(ε + p) changes by ∫ Δp/ε d ln ε.
        enthalpy_changes = np.nan_to_num(
            abs(outliers * (repaired - p) / e * np.gradient(np.log(e))), nan=np.inf
        )
    in_crust = e < _CRUST_END
    significant = outliers & ~(
        in_crust & (enthalpy_changes[outliers & in_crust].sum() < _MAX_ENTHALPY_CHANGE)
    )
    if significant.any():
        falls = np.flatnonzero(~in_tolerance)
        after = falls[min(np.searchsorted(falls, significant.argmax()), len(falls) - 1)]
        before, row = cleaned.rows[after - 1 : after + 1]
        cleaned.record_defect(
            e[max(significant.argmax() - 1, 0)],
            f"the pressure falls from {cleaned.describe_row(before)} "
            f"to {cleaned.describe_row(row)}. Such matter is unstable; if it is a phase "
            "transition, give both of its ends the same pressure.",
        )
    cleaned.drop_rows(outliers & ~significant, "where the pressure dips in the crust")
    cleaned.drop_rows(significant[~outliers | significant])


def _find_longest_nondecreasing(values: FloatArray) -> np.ndarray:
    """Return a mask of the longest nondecreasing subsequence, by patience sorting."""
    tails: list[float] = []
    lengths = []
    for value in values.tolist():
        lengths.append(index := bisect.bisect_right(tails, value))
        tails[index : index + 1] = [value]
    mask, next_length = np.zeros(len(values), bool), len(tails) - 1
    for i in reversed(range(len(values))):
        if lengths[i] == next_length:
            mask[i], next_length = True, next_length - 1
    return mask


def _repair_energy_density(cleaned: CleanedTable) -> None:
    e = cleaned.values[0]
    if (e[1:] > e[:-1] * (1 + 1e-12)).all():
        return
    running_max = np.append(-1.0, np.maximum.accumulate(e)[:-1])
    dips = e < running_max
    defects = dips & (np.roll(dips, 1) | (e < (1 - _MAX_DENSITY_DIP) * running_max))
    if defects.any():
        index = defects.argmax()
        message = f"the energy density falls at {cleaned.describe_row(cleaned.rows[index])}."
        cleaned.record_defect(e[max(index - 2, 0)], message)
    repeated = e <= running_max * (1 + 1e-12)
    cleaned.drop_rows(dips, "" if defects.any() else "where the energy density dips for one row")
    cleaned.drop_rows(repeated[~dips])
