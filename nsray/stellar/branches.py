"""The interface of a set of curves, and its form as a table with a row for each stable branch."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nsray.compilation.decorators import FloatArray, IntArray, compiled
from nsray.eos.equation_of_state import Ensemble, Selection
from nsray.errors import InputError
from nsray.quantities import QUANTITIES
from nsray.stellar.kernels.imported_sequences import find_stable_branches

MIN_TWIN_MASS = 1.0  # M☉; stellar evolution makes no lighter neutron star.
_TABLE_POINT_COUNT = 200
_NO_EOS_MESSAGE = "These are curves of stars, which have no equation of state."


def _get_mass_power(name: str) -> int:
    return quantity.mass_power if (quantity := QUANTITIES["star"].get(name)) else 0


class _HasTable(Protocol):
    @property
    def table(self) -> Branches: ...


class CentralStates(NamedTuple):
    """The central n (fm⁻³), ε and p (MeV/fm³) and μ (MeV) of one star of each curve."""

    density: FloatArray
    energy_density: FloatArray
    pressure: FloatArray
    chemical_potential: FloatArray


class Transitions(NamedTuple):
    """The first density discontinuity of each member; NaN where no stable star reaches one.

    Attributes
    ----------
    energy_density, jump : ndarray, shape (member_count,)
        ε at the onset, and Δε, in MeV/fm³.
    mass : ndarray, shape (member_count,)
        Mass in M☉ of the star whose centre is at the onset; 0 if that star is not compact.
    """

    energy_density: FloatArray
    jump: FloatArray
    mass: FloatArray


class CurveSet(ABC):
    """Interface of a set of curves, whether solved (`Curves`) or imported (`Branches`).

    Code that takes a curve set tests its capabilities, `has_eos` and `has_column`, never its type.
    `nsray.io.curve_sets.load_curve_set` converts a user's input to one.

    Attributes
    ----------
    has_eos : bool
        Whether `ensemble` and `densest_centres` are available.
    """

    has_eos: ClassVar[bool] = False

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, index: Selection) -> CurveSet:
        """Select curves by a slice, mask or index array."""

    @property
    @abstractmethod
    def max_mass(self) -> FloatArray:
        """The maximum mass of each curve, in M☉; NaN if it has none."""

    @property
    @abstractmethod
    def transitions(self) -> Transitions:
        """The first phase transition of each curve."""

    @property
    def failure(self) -> NDArray[np.str_]:
        """The reason that the solver found no maximum mass for each curve, or ""."""
        return np.full(len(self), "")

    @property
    def table(self) -> Branches:
        """The stable branches as a table; solved curves have 200 stars per branch."""
        return self.sample_branches(_TABLE_POINT_COUNT)

    @property
    def ensemble(self) -> Ensemble:
        """The equations of state. Raises `InputError` unless `has_eos`."""
        raise InputError(_NO_EOS_MESSAGE)

    @property
    def densest_centres(self) -> CentralStates:
        """The central state of each densest stable star. Raises `InputError` unless `has_eos`."""
        raise InputError(_NO_EOS_MESSAGE)

    @abstractmethod
    def has_column(self, name: str) -> bool:
        """Test whether the stars have a quantity.

        Parameters
        ----------
        name : str
            Column name, such as "tidal_deformability".

        Returns
        -------
        bool
            True if `value_at` accepts `name`.
        """

    @abstractmethod
    def sample_branches(self, points: int = 64, min_mass: float = 0.0) -> Branches:
        """Tabulate each stable branch by increasing mass.

        Curves that are already a table are returned unchanged, whatever the arguments.

        Parameters
        ----------
        points : int, default 64
            Stars per branch, spaced to equalize the interpolation error of R(M).
        min_mass : float, default 0
            Lower cut in M☉. Branches entirely below it are omitted.

        Returns
        -------
        Branches
            One row for each branch.

        Raises
        ------
        InputError
            If solved curves are sampled with fewer than 3 `points`.
        """

    @abstractmethod
    def stars_at(self, mass: float) -> StarColumns:
        """Find every star of a mass, including twins.

        Parameters
        ----------
        mass : float
            Mass in M☉.

        Returns
        -------
        StarColumns
            One row for each branch that contains the mass.
        """

    def get_notes(self, index: int) -> tuple[str, ...]:
        """Return the solver's notes on one curve.

        Parameters
        ----------
        index : int
            The index of the curve.

        Returns
        -------
        tuple of str
            See `Curve.notes`; empty for imported curves.
        """
        return ()

    @property
    @abstractmethod
    def _branch_ends(self) -> tuple[IntArray, FloatArray]:
        """The curve index and maximum mass of each branch, by increasing central density."""

    @abstractmethod
    def value_at(self, name: str, mass: ArrayLike) -> FloatArray:
        """Evaluate a column of each curve at a mass.

        Parameters
        ----------
        name : str
            Column name, such as "tidal_deformability".
        mass : float or array_like of shape (curve_count,)
            Mass in M☉.

        Returns
        -------
        ndarray, shape (curve_count,)
            The value, for the least dense of twin stars; NaN if the curve has no such star.

        Raises
        ------
        InputError
            If there is no such column.
        """

    def radius_at(self, mass: ArrayLike) -> FloatArray:
        """Evaluate the radius of each curve at a mass.

        Parameters
        ----------
        mass : float or array_like of shape (curve_count,)
            Mass in M☉.

        Returns
        -------
        ndarray, shape (curve_count,)
            Radius in km, with the conventions of `value_at`.
        """
        return self.value_at("radius", mass)

    @property
    def branch_count(self) -> IntArray:
        """The number of stable branches of each curve."""
        return np.bincount(self._branch_ends[0], minlength=len(self))

    def find_first_branch_end(self, above: float = 0.0) -> FloatArray:
        """Find the maximum mass of the first branch that is followed by another.

        Parameters
        ----------
        above : float, default 0
            Only branches that end above this mass in M☉ count.

        Returns
        -------
        ndarray, shape (curve_count,)
            Mass in M☉, or NaN if there is no such branch.
        """
        curve, end = self._branch_ends
        rows = np.flatnonzero((curve[:-1] == curve[1:]) & (end[:-1] > above))[::-1]
        mass = np.full(len(self), np.nan)
        mass[curve[rows]] = end[rows]  # The last assignment wins.
        return mass

    def has_twins(self, above: float = MIN_TWIN_MASS) -> NDArray[np.bool_]:
        """Test whether each curve has a disconnected branch (a third family).

        Parameters
        ----------
        above : float, default 1
            The preceding branch must end above this mass in M☉.

        Returns
        -------
        ndarray of bool, shape (curve_count,)
            True where it has one.
        """
        return np.isfinite(self.find_first_branch_end(above))


@dataclass(frozen=True, eq=False)
class StarColumns:
    """A columnar table of stars from many curves.

    Attributes
    ----------
    curve : ndarray of int, shape (row_count,)
        The curve index of each row.
    columns : mapping of str to ndarray
        The values of each quantity, with rows along the first axis.
    """

    curve: IntArray
    columns: Mapping[str, FloatArray]

    def get_column(self, name: str) -> FloatArray:
        """Return a column by name.

        Parameters
        ----------
        name : str
            A key of `columns`.

        Returns
        -------
        ndarray
            Its values.

        Raises
        ------
        InputError
            If there is no such column.
        """
        if name not in self.columns:
            raise InputError(f"These curves have no {name}, only {', '.join(self.columns)}.")
        return self.columns[name]

    @property
    def mass(self) -> FloatArray:
        """The gravitational mass, in M☉."""
        return self.get_column("mass")

    @property
    def radius(self) -> FloatArray:
        """The radius, in km."""
        return self.get_column("radius")

    @property
    def tidal_deformability(self) -> FloatArray:
        """The dimensionless tidal deformability Λ."""
        return self.get_column("tidal_deformability")

    @property
    def moment_of_inertia(self) -> FloatArray:
        """The moment of inertia, in 1e45 g cm²."""
        return self.get_column("moment_of_inertia")

    @property
    def central_enthalpy(self) -> FloatArray:
        """The central log-enthalpy."""
        return self.get_column("central_enthalpy")


@dataclass(frozen=True, eq=False, repr=False)
class Branches(StarColumns, CurveSet):
    """A table of curves, with one row for each stable branch.

    Curves are indexed by position, with a slice, mask or index array. A curve may have no branch.

    Parameters
    ----------
    curve : ndarray of int, shape (branch_count,)
        The nondecreasing curve index of each branch.
    columns : mapping of str to ndarray
        Values of shape (branch_count, point_count). The mass increases along each row.
    ids : ndarray of int, shape (curve_count,)
        The identifier of each curve: its `eos` in a dataset, otherwise its original position.
    """

    ids: IntArray

    @classmethod
    def from_curves(cls, curves: Sequence[_HasTable]) -> Self:
        """Combine single solved curves. For an ensemble, use `Curves.sample_branches`.

        Parameters
        ----------
        curves : sequence of Curve
            The curves, in order.

        Returns
        -------
        Branches
            Their branches.
        """
        return cls.concatenate([curve.table for curve in curves])

    @classmethod
    def concatenate(cls, tables: Sequence[Branches]) -> Self:
        """Concatenate the curves of several tables.

        Parameters
        ----------
        tables : sequence of Branches
            At least one table, all with the same number of points per branch.

        Returns
        -------
        Branches
            The columns common to all tables, with `ids` renumbered from 0.
        """
        starts = np.cumsum([0, *map(len, tables)])
        curve_indices = [table.curve + start for table, start in zip(tables, starts, strict=False)]
        names = [name for name in tables[0].columns if all(name in t.columns for t in tables)]
        columns = {name: np.vstack([table.columns[name] for table in tables]) for name in names}
        return cls(np.concatenate(curve_indices), columns, np.arange(starts[-1]))

    @classmethod
    def from_columns(cls, table: Mapping[str, ArrayLike]) -> Self:
        """Build a table from stored columns.

        Parameters
        ----------
        table : mapping of str to array_like
            A nondecreasing identifier "eos" for each branch, and the quantities. Columns that are
            not two-dimensional are ignored.

        Returns
        -------
        Branches
            One curve for each distinct identifier.
        """
        ids, curve = np.unique(table["eos"], return_inverse=True)
        lists = {name: np.asarray(v, float) for name, v in table.items() if np.ndim(v) == 2}
        return cls(curve, lists, ids)

    @classmethod
    def from_sequences(
        cls,
        sequences: Sequence[FloatArray],
        points: int = 64,
        min_mass: float = 0.0,
        names: Sequence[str] = ("mass", "radius", "tidal_deformability"),
    ) -> Self:
        """Extract the stable branches of sequences of stars from another solver.

        Parameters
        ----------
        sequences : sequence of ndarray
            Arrays of shape (star_count, len(names)), by increasing or decreasing central density.
            They may include unstable stars.
        points : int, default 64
            Stars per resampled branch.
        min_mass : float, default 0
            Lower cut in M☉.
        names : sequence of str, default ("mass", "radius", "tidal_deformability")
            Column names, which must include "mass" (M☉) and "radius" (km).

        Returns
        -------
        Branches
            One curve for each sequence.

        Raises
        ------
        InputError
            If a sequence with several branches is sorted by mass.
        """
        mass_column, radius_column = names.index("mass"), names.index("radius")
        powers = np.array([_get_mass_power(name) for name in names])
        # Sample densely at the extrema of the mass: the end, and the start of any later branch.
        sine = np.sin(np.linspace(0, np.pi / 2, points))
        curve, rows = list[int](), []
        for curve_index, stars in enumerate(sequences):
            for indices in find_stable_branches(stars[:, mass_column], stars[:, radius_column]):
                mass = stars[indices, mass_column]
                if mass[-1] > min_mass + 1e-9:
                    spacing = sine**2 if curve[-1:] == [curve_index] else sine
                    grid = np.interp(spacing, [0, 1], [max(mass[0], min_mass), mass[-1]])
                    scaled = stars[indices].T * mass ** powers[:, None]
                    interpolated = np.array([np.interp(grid, mass, y) for y in scaled])
                    rows.append(interpolated / grid ** powers[:, None])
                    curve.append(curve_index)
        columns = np.reshape(rows, (-1, len(names), points)).swapaxes(0, 1)
        columns_by_name = dict(zip(names, columns, strict=True))
        return cls(np.array(curve, np.int64), columns_by_name, np.arange(len(sequences)))

    @property
    def _branch_ends(self) -> tuple[IntArray, FloatArray]:
        return self.curve, self.mass[:, -1]

    @cached_property
    def offsets(self) -> IntArray:
        """Row offsets: curve i has the rows ``offsets[i]:offsets[i + 1]``."""
        return np.searchsorted(self.curve, np.arange(len(self) + 1))

    @cached_property
    def min_mass(self) -> FloatArray:
        """The minimum mass of each curve, in M☉; NaN for a curve without a branch."""
        mass = np.full(len(self), np.nan)
        np.fmin.at(mass, self.curve, self.mass[:, 0])
        return mass

    @cached_property
    def max_mass(self) -> FloatArray:
        """The maximum mass of each curve, in M☉; NaN for a curve without a branch."""
        mass = np.full(len(self), np.nan)
        np.fmax.at(mass, self.curve, self.mass[:, -1])
        return mass

    @property
    def transitions(self) -> Transitions:
        """The mass at which a branch of twins ends; a table does not determine the densities."""
        unknown = np.full(len(self), np.nan)
        return Transitions(unknown, unknown, self.find_first_branch_end(MIN_TWIN_MASS))

    def has_column(self, name: str) -> bool:
        """Test whether `name` is in `columns`; see `CurveSet.has_column`."""
        return name in self.columns

    def sample_branches(self, points: int = 64, min_mass: float = 0.0) -> Self:
        """Return this table unchanged; see `CurveSet.sample_branches`."""
        return self

    def interpolate_column(
        self, name: str, curve: IntArray, mass: FloatArray, branch_quantile: ArrayLike = 0.0
    ) -> FloatArray:
        """Interpolate a column for sets of stars, each set on one curve.

        Parameters
        ----------
        name : str
            Column name.
        curve : ndarray of int, shape (set_count,)
            The curve index of each set.
        mass : ndarray, shape (set_count, star_count)
            Masses in M☉.
        branch_quantile : array_like, default 0
            Selects among the branches that contain a mass, from the least (0) to the most (1)
            dense. It is broadcast to the shape of `mass`.

        Returns
        -------
        ndarray, shape (set_count, star_count)
            The values; NaN where there is no stable star.

        Raises
        ------
        InputError
            If there is no such column.
        """
        quantiles = np.broadcast_to(np.asarray(branch_quantile, float), mass.shape)
        rows = self.offsets[curve], self.offsets[curve + 1]
        power = _get_mass_power(name)
        return _interpolate_branches(
            *rows, self.mass, self.get_column(name), power, mass, quantiles
        )

    def value_at(self, name: str, mass: ArrayLike) -> FloatArray:
        """Evaluate a column at a mass; see `CurveSet.value_at`."""
        masses = np.full(len(self), mass, float)[:, None]
        return self.interpolate_column(name, np.arange(len(self)), masses)[:, 0]

    def stars_at(self, mass: float) -> StarColumns:
        """Find every star of a mass; see `CurveSet.stars_at`."""
        rows = np.flatnonzero((self.mass[:, 0] <= mass) & (mass <= self.mass[:, -1]))
        masses = np.full((len(rows), 1), float(mass))
        columns = {
            name: _interpolate_branches(
                rows, rows + 1, self.mass, values, _get_mass_power(name), masses, 0 * masses
            )[:, 0]
            for name, values in self.columns.items()
        }
        return StarColumns(self.curve[rows], columns)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: Selection) -> Self:
        selected = np.arange(len(self))[index]
        rows, curve = select_rows(self.curve, selected)
        columns = {name: values[rows] for name, values in self.columns.items()}
        return type(self)(curve, columns, self.ids[selected])

    def __repr__(self) -> str:
        return f"Branches({len(self.curve)} of {len(self)} curves: {', '.join(self.columns)})"


def select_rows(row_curves: IntArray, selected: IntArray) -> tuple[IntArray, IntArray]:
    """Find the table rows that belong to selected curves.

    Parameters
    ----------
    row_curves : ndarray of int
        The nondecreasing curve index of each row.
    selected : ndarray of int
        Curve indices, in any order and possibly repeated.

    Returns
    -------
    rows, positions : ndarray of int
        The rows of each selected curve in turn, and each row's index into `selected`.
    """
    first = np.searchsorted(row_curves, selected)
    counts = np.searchsorted(row_curves, selected, side="right") - first
    shift = np.repeat(first - (np.cumsum(counts) - counts), counts)
    return shift + np.arange(len(shift)), np.repeat(np.arange(len(selected)), counts)


@compiled
def _interpolate_branches(
    first: IntArray,
    stop: IntArray,
    masses: FloatArray,
    values: FloatArray,
    power: int,
    mass: FloatArray,
    branch_quantile: FloatArray,
) -> FloatArray:
    result = np.full(mass.shape, np.nan)
    candidates = np.empty(len(masses), np.int64)
    for row in range(mass.shape[0]):
        for star in range(mass.shape[1]):
            m, count = mass[row, star], 0
            for branch in range(first[row], stop[row]):
                if masses[branch, 0] <= m <= masses[branch, -1]:
                    candidates[count] = branch
                    count += 1
            if count:
                b = candidates[min(int(branch_quantile[row, star] * count), count - 1)]
                k = max(np.searchsorted(masses[b], m), 1)
                fraction = (masses[b, k] - m) / max(masses[b, k] - masses[b, k - 1], 1e-12)
                low, high = values[b, k - 1], values[b, k]
                if power:
                    low *= (masses[b, k - 1] / m) ** power
                    high *= (masses[b, k] / m) ** power
                result[row, star] = high + fraction * (low - high)
    return result
