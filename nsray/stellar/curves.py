"""Results of the TOV solver: stars, stable branches and curves."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nsray.compilation.decorators import FloatArray, IntArray
from nsray.eos.equation_of_state import Ensemble, EquationOfState, Selection
from nsray.eos.matter.baryons import compute_central_states
from nsray.eos.matter.segments import CAUSAL_LIMIT, ENERGY, compute_states_at_enthalpy
from nsray.errors import InputError
from nsray.stellar.branches import (
    Branches,
    CentralStates,
    CurveSet,
    StarColumns,
    Transitions,
    select_rows,
)
from nsray.stellar.kernels.interior import compute_baryon_mass
from nsray.stellar.kernels.resampling import COLUMNS, interpolate_stars, resample_branches
from nsray.stellar.kernels.sequence import (
    BRANCH,
    CURVE,
    HIGH_H,
    HIGH_MASS,
    LOW_MASS,
    TABLE_TRUNCATED,
)
from nsray.stellar.transitions import find_first_jumps
from nsray.units import SOLAR_MASS_KM

FAILURE_MESSAGES = (
    "",
    "the table ends before the maximum mass",
    "no stable stars",
    "the equation of state is too rough to resolve",
)


@dataclass(frozen=True, eq=False)
class _Stars[Value: (float, FloatArray)]:
    eos: EquationOfState = field(repr=False)
    central_enthalpy: Value = field(repr=False)  # From here on, in the order of `COLUMNS`
    mass: Value  # M☉
    radius: Value  # km
    tidal_deformability: Value  # Λ = (2/3) k₂ (R/M)⁵
    moment_of_inertia: Value  # 1e45 g cm²

    def _unwrap_scalar(self, values: FloatArray) -> Value:
        return values if np.ndim(self.mass) else values.item()  # type: ignore[return-value]

    @cached_property
    def _central_state(self) -> FloatArray:
        return compute_states_at_enthalpy(self.eos.knots, np.array(self.central_enthalpy, ndmin=1))

    @property
    def love_number(self) -> Value:
        """The quadrupole tidal Love number k₂."""
        return 1.5 * self.tidal_deformability * (self.mass * SOLAR_MASS_KM / self.radius) ** 5

    @property
    def central_energy_density(self) -> Value:
        """The central energy density, in MeV/fm³."""
        return self._unwrap_scalar(self._central_state[0])

    @property
    def central_pressure(self) -> Value:
        """The central pressure, in MeV/fm³."""
        return self._unwrap_scalar(self._central_state[1])

    @property
    def central_chemical_potential(self) -> Value:
        """The central baryon chemical potential, in MeV."""
        return self._unwrap_scalar(self.eos.surface_potential * np.exp(self.central_enthalpy))

    @property
    def central_density(self) -> Value:
        """The central baryon density, in fm⁻³."""
        return self._unwrap_scalar(
            self._central_state.sum(axis=0) / self.central_chemical_potential
        )

    @cached_property
    def baryon_mass(self) -> Value:
        """The baryon mass in M☉, at 931.494 MeV per baryon."""
        masses = [compute_baryon_mass(self.eos.knots, h) for h in np.ravel(self.central_enthalpy)]
        return self._unwrap_scalar(self.eos.rest_mass_ratio * np.array(masses))


class Star(_Stars[float]):
    """One stable star.

    Attributes
    ----------
    eos : EquationOfState
        Its equation of state.
    central_enthalpy : float
        Central log-enthalpy.
    mass, radius : float
        Gravitational mass in M☉, and radius in km.
    tidal_deformability : float
        Λ = (2/3) k₂ (R/M)⁵.
    moment_of_inertia : float
        In 1e45 g cm².
    """


class Branch(_Stars[FloatArray]):
    """A stable branch, sampled densely enough for linear interpolation.

    It has the attributes of `Star`, as arrays ordered by increasing mass.
    """

    @property
    def min_mass(self) -> float:
        """The mass of the first star, in M☉."""
        return float(self.mass[0])

    @property
    def max_mass(self) -> float:
        """The mass of the last star, in M☉."""
        return float(self.mass[-1])

    def __repr__(self) -> str:
        return f"Branch({self.min_mass:.4f} to {self.max_mass:.4f} M☉)"


def check_mass(mass: float) -> None:
    """Validate a stellar mass.

    Parameters
    ----------
    mass : float
        Mass in M☉.

    Raises
    ------
    InputError
        If it is not finite and positive.
    """
    if not (math.isfinite(mass) and mass > 0):
        raise InputError(f"A star's mass must be a positive number of M☉, not {mass}.")


def _find_branch_edges(spans: FloatArray) -> IntArray:
    """Return `edges` such that branch b consists of ``spans[edges[b]:edges[b + 1]]``."""
    starts = np.ones(len(spans) + 1, bool)
    starts[1:-1] = (spans[1:, CURVE] != spans[:-1, CURVE]) | (
        spans[1:, BRANCH] != spans[:-1, BRANCH]
    )
    return np.flatnonzero(starts)


@dataclass(frozen=True, eq=False, repr=False)
class Curves(CurveSet):
    """The solved curves of an ensemble, in its order.

    An integer index gives a `Curve`; a slice, mask or index array gives `Curves`.
    """

    has_eos = True

    _ensemble: Ensemble
    _stars: FloatArray  # Both tables are described in `nsray.stellar.kernels.sequence`.
    _spans: FloatArray
    _failures: IntArray

    @property
    def ensemble(self) -> Ensemble:
        """The equations of state."""
        return self._ensemble

    @cached_property
    def _span_curves(self) -> IntArray:
        return self._spans[:, CURVE].astype(np.int64)

    def _compute_span_maximum(self, column: int) -> FloatArray:
        values = np.full(len(self), np.nan)
        np.fmax.at(values, self._span_curves, self._spans[:, column])
        return values

    @cached_property
    def max_mass(self) -> FloatArray:
        """The maximum mass of each curve, in M☉; NaN where `failure` is not empty."""
        return np.where(self._failures, np.nan, self._compute_span_maximum(HIGH_MASS))

    @cached_property
    def _branch_ends(self) -> tuple[IntArray, FloatArray]:
        last = _find_branch_edges(self._spans)[1:] - 1
        return self._span_curves[last], self._spans[last, HIGH_MASS]

    @property
    def last_central_enthalpy(self) -> FloatArray:
        """The central log-enthalpy of each curve's densest stable star."""
        return self._compute_span_maximum(HIGH_H)

    @cached_property
    def densest_centres(self) -> CentralStates:
        """The central state of each curve's densest stable star."""
        h = self.last_central_enthalpy
        e, p = compute_central_states(self.ensemble.knots, h)
        potential = self.ensemble.surface_potential * np.exp(h)
        return CentralStates((e + p) / potential, e, p, potential)

    @property
    def transitions(self) -> Transitions:
        """The first density discontinuity above the crust that a stable star reaches."""
        return Transitions(*find_first_jumps(self.ensemble.knots, self._stars, self._spans))

    def has_column(self, name: str) -> bool:
        """Test whether the solver computes `name`; see `CurveSet.has_column`."""
        return name in COLUMNS

    def get_notes(self, index: int) -> tuple[str, ...]:
        """Return the notes on one curve; see `CurveSet.get_notes`."""
        return self[index].notes

    @property
    def failure(self) -> NDArray[np.str_]:
        """The reason that each curve has no maximum mass, or "" if it has one."""
        return np.array(FAILURE_MESSAGES)[self._failures]

    def accept_truncated_tables(self) -> Curves:
        """Return a copy in which the last star of a truncated table defines its maximum mass."""
        return replace(
            self, _failures=np.where(self._failures == TABLE_TRUNCATED, 0, self._failures)
        )

    def stars_at(self, mass: ArrayLike) -> StarColumns:
        """Find every stable star of a mass, including twins.

        Parameters
        ----------
        mass : float or array_like of shape (curve_count,)
            Mass in M☉.

        Returns
        -------
        StarColumns
            One row for each star, ordered by curve and then by central density.
        """
        masses = np.broadcast_to(np.asarray(mass, dtype=float), len(self))[self._span_curves]
        contains_mass = (self._spans[:, LOW_MASS] <= masses) & (masses <= self._spans[:, HIGH_MASS])
        values = interpolate_stars(self._stars, self._spans[contains_mass], masses[contains_mass])
        return StarColumns(
            self._span_curves[contains_mass], dict(zip(COLUMNS, values, strict=True))
        )

    def value_at(self, name: str, mass: ArrayLike) -> FloatArray:
        """Evaluate a column at a mass; see `CurveSet.value_at`."""
        stars = self.stars_at(mass)
        curves, first = np.unique(stars.curve, return_index=True)
        values = np.full(len(self), np.nan)
        values[curves] = stars.get_column(name)[first]
        return values

    def sample_branches(self, points: int = 64, min_mass: float = 0.0) -> Branches:
        """Sample each stable branch; see `CurveSet.sample_branches`."""
        if points < 3:
            raise InputError(f"A branch needs at least 3 points, not {points}.")
        spans = self._spans[self._spans[:, HIGH_MASS] > min_mass + 1e-9]
        edges = _find_branch_edges(spans)
        values = resample_branches(self._stars, spans, edges, points, float(min_mass))
        columns = dict(zip(COLUMNS, values.swapaxes(0, 1), strict=True))
        return Branches(spans[edges[:-1], CURVE].astype(np.int64), columns, np.arange(len(self)))

    def __len__(self) -> int:
        return len(self._failures)

    def __iter__(self) -> Iterator[Curve]:
        return (self[i] for i in range(len(self)))

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> Curve: ...
    @overload
    def __getitem__(self, index: Selection) -> Curves: ...
    def __getitem__(self, index: int | np.integer[Any] | Selection) -> Curve | Curves:
        if isinstance(index, int | np.integer):
            return Curve(self.ensemble[index], self if len(self) == 1 else self[[int(index)]])
        rows = np.arange(len(self))[index]
        span_rows, curve_indices = select_rows(self._span_curves, rows)
        spans = self._spans[span_rows]
        spans[:, CURVE] = curve_indices
        return Curves(self.ensemble[rows], self._stars, spans, self._failures[rows])

    def __repr__(self) -> str:
        return f"Curves({len(self)} of {self.ensemble.name!r})"


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """The stable stars of one equation of state.

    Attributes
    ----------
    eos : EquationOfState
        The equation of state.
    curve_set : Curves
        A set that contains only this curve.
    """

    eos: EquationOfState
    curve_set: Curves

    @property
    def max_mass(self) -> float:
        """The maximum mass in M☉; NaN if `failure` is not empty."""
        return float(self.curve_set.max_mass[0])

    @property
    def failure(self) -> str:
        """The reason that the curve has no maximum mass, or "" if it has one."""
        return str(self.curve_set.failure[0])

    @cached_property
    def table(self) -> Branches:
        """The stable branches as a table, with 200 stars each."""
        return self.curve_set.table

    @cached_property
    def branches(self) -> list[Branch]:
        """The stable branches, by rising central pressure."""
        rows = zip(*self.table.columns.values(), strict=True)
        return [Branch(self.eos, *row) for row in rows]

    def stars_at(self, mass: float) -> list[Star]:
        """Find every stable star of a mass.

        Parameters
        ----------
        mass : float
            Mass in M☉.

        Returns
        -------
        list of Star
            One star for each branch that contains the mass, by increasing central density.

        Raises
        ------
        InputError
            If `mass` is not finite and positive.
        """
        check_mass(mass)
        rows = zip(*self.curve_set.stars_at(mass).columns.values(), strict=True)
        return [Star(self.eos, *map(float, row)) for row in rows]

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """Sentences that report a failure, an end at the causal limit, or acausality in a star."""
        notes = [f"{self.failure.capitalize()}."] if self.failure else []
        if self.branches:
            max_central_e = self.branches[-1].central_energy_density[-1]
            stop = np.searchsorted(self.eos.knots[:, ENERGY], max_central_e) + 1
            e, p, _ = self.eos.knots[:stop].T
            last_e, _, marker = self.eos.knots[-1]
            if marker == CAUSAL_LIMIT and max_central_e > last_e * (1 - 1e-9):
                notes.append("The curve ends where sound reaches the speed of light.")
            cs2 = np.diff(p) / np.diff(e)
            if (acausal := cs2 > 1 + 1e-3).any():
                notes.append(
                    f"Sound is faster than light inside the heaviest stars: c_s² exceeds 1 from "
                    f"{e[:-1][acausal][0]:.0f} MeV/fm³, and reaches {cs2.max():.2f}."
                )
        return tuple(notes)

    def __repr__(self) -> str:
        return f"Curve({self.eos.name!r}, {self.branches})"
