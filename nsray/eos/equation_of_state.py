"""Equations of state (EOS) and their ensembles. ε and p are in MeV/fm³, n in fm⁻³, μ in MeV."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nsray.compilation.decorators import FloatArray
from nsray.eos.matter.baryons import DENSITY, POTENTIAL, compute_states
from nsray.eos.matter.crust import IRON_MASS
from nsray.eos.matter.segments import ENERGY, PRESSURE, SLOPE, evaluate_ensemble
from nsray.errors import InputError
from nsray.units import ATOMIC_MASS_UNIT

Selection = slice | Sequence[int] | NDArray[Any]
NUCLEAR_PARAMETERS = ("incompressibility", "symmetry_energy", "symmetry_slope")


@dataclass(frozen=True, eq=False, repr=False)
class _EosBase:
    """Thermodynamic quantities as functions of energy density or baryon density."""

    knots: FloatArray  # See `nsray.eos.matter.segments`. An ensemble has a leading member axis.
    name: str = "equation of state"

    def _evaluate(self, energy_density: ArrayLike, column: int) -> FloatArray:
        e = np.array(energy_density, dtype=float, order="C")
        values = evaluate_ensemble(
            self.knots.reshape(-1, *self.knots.shape[-2:]), e.reshape(1, -1), column
        )
        return values.reshape(self.knots.shape[:-2] + e.shape)[()]

    def pressure_at(self, energy_density: ArrayLike) -> FloatArray:
        """Evaluate the pressure at an energy density.

        Parameters
        ----------
        energy_density : array_like
            ε in MeV/fm³.

        Returns
        -------
        ndarray
            p in MeV/fm³, shaped as the input after any member axis; NaN beyond the last knot.
        """
        return self._evaluate(energy_density, PRESSURE)

    def sound_speed_squared_at(self, energy_density: ArrayLike) -> FloatArray:
        """Evaluate the squared sound speed c_s² = dp/dε at an energy density.

        Parameters
        ----------
        energy_density : array_like
            ε in MeV/fm³.

        Returns
        -------
        ndarray
            c_s² in units of c², with the shape and NaN convention of `pressure_at`.
        """
        return self._evaluate(energy_density, SLOPE)

    def trace_anomaly_at(self, energy_density: ArrayLike) -> FloatArray:
        """Evaluate the trace anomaly Δ = 1/3 − p/ε, which vanishes for conformal matter.

        Parameters
        ----------
        energy_density : array_like
            ε in MeV/fm³.

        Returns
        -------
        ndarray
            Δ, with the shape and NaN convention of `pressure_at`.
        """
        return 1 / 3 - self.pressure_at(energy_density) / np.maximum(energy_density, 1e-300)

    @property
    def surface_potential(self) -> FloatArray:
        """The baryon chemical potential at zero pressure, in MeV."""
        ratio = self.rest_mass_ratio  # type: ignore[attr-defined]
        return ATOMIC_MASS_UNIT / np.broadcast_to(ratio, self.knots.shape[:-2])

    def _compute_state(self, values: ArrayLike, input_row: int, output_row: int) -> FloatArray:
        targets = np.asarray(values, dtype=float)
        sorted_targets, inverse = np.unique(targets, return_inverse=True)
        ensemble = self.knots.reshape(-1, *self.knots.shape[-2:])
        states_by_member = compute_states(
            ensemble, np.ravel(self.surface_potential), sorted_targets, input_row
        )[output_row]
        return states_by_member[:, inverse].reshape(self.knots.shape[:-2] + targets.shape)[()]

    def density_at(self, energy_density: ArrayLike) -> FloatArray:
        """Evaluate the baryon density n = (ε + p)/μ at an energy density.

        Parameters
        ----------
        energy_density : array_like
            ε in MeV/fm³.

        Returns
        -------
        ndarray
            n in fm⁻³, with the shape and NaN convention of `pressure_at`.
        """
        return self._compute_state(energy_density, ENERGY, DENSITY)

    def chemical_potential_at(self, energy_density: ArrayLike) -> FloatArray:
        """Evaluate the baryon chemical potential at an energy density.

        Parameters
        ----------
        energy_density : array_like
            ε in MeV/fm³.

        Returns
        -------
        ndarray
            μ in MeV, with the shape and NaN convention of `pressure_at`.
        """
        return self._compute_state(energy_density, ENERGY, POTENTIAL)

    def energy_density_at_density(self, density: ArrayLike) -> FloatArray:
        """Evaluate the energy density at a baryon density.

        Parameters
        ----------
        density : array_like
            Baryon density in fm⁻³.

        Returns
        -------
        ndarray
            ε in MeV/fm³, with the shape and NaN convention of `pressure_at`.
        """
        return self._compute_state(density, DENSITY, ENERGY)

    def pressure_at_density(self, density: ArrayLike) -> FloatArray:
        """Evaluate the pressure at a baryon density.

        Parameters
        ----------
        density : array_like
            Baryon density in fm⁻³.

        Returns
        -------
        ndarray
            p in MeV/fm³, with the shape and NaN convention of `pressure_at`.
        """
        return self._compute_state(density, DENSITY, PRESSURE)

    def sound_speed_squared_at_density(self, density: ArrayLike) -> FloatArray:
        """Evaluate the squared sound speed at a baryon density.

        Parameters
        ----------
        density : array_like
            Baryon density in fm⁻³.

        Returns
        -------
        ndarray
            c_s² in units of c², with the shape and NaN convention of `pressure_at`.
        """
        return self._compute_state(density, DENSITY, SLOPE)

    def chemical_potential_at_density(self, density: ArrayLike) -> FloatArray:
        """Evaluate the baryon chemical potential at a baryon density.

        Parameters
        ----------
        density : array_like
            Baryon density in fm⁻³.

        Returns
        -------
        ndarray
            μ in MeV, with the shape and NaN convention of `pressure_at`.
        """
        return self._compute_state(density, DENSITY, POTENTIAL)


@dataclass(frozen=True, eq=False, repr=False)
class EquationOfState(_EosBase):
    """A barotropic equation of state p(ε) of cold matter in equilibrium.

    Parameters
    ----------
    knots : ndarray, shape (knot_count, 3)
        Rows (ε, p, c_s²), with ε and p in MeV/fm³.
    name : str
        Label for messages and reports.
    notes : tuple of str
        The changes that were made to the input, as sentences.
    rest_mass_ratio : float, default 1
        The rest-mass density divided by (ε + p) exp(−h); 1 if no baryon density is known.
    """

    notes: tuple[str, ...] = ()
    rest_mass_ratio: float = 1.0

    @property
    def max_energy_density(self) -> float:
        """The energy density of the last knot, in MeV/fm³."""
        return float(np.nanmax(self.knots[:, ENERGY]))

    def __repr__(self) -> str:
        return f"EquationOfState({self.name!r}, up to {self.max_energy_density:.0f} MeV/fm³)"


@dataclass(frozen=True, eq=False, repr=False)
class Ensemble(_EosBase):
    """A sequence of equations of state, with the parameters that generated them.

    An integer index gives an `EquationOfState`; a slice, mask or index array gives an `Ensemble`.

    Parameters
    ----------
    knots : ndarray, shape (member_count, knot_count, 3)
        The knots of each member, padded with NaN.
    name : str
        Label for messages and reports.
    parameters : dict of str to ndarray
        Values of shape (member_count,) for each parameter.
    members : tuple of EquationOfState
        The original objects, stored only if they have individual names.
    rest_mass_ratio : float or ndarray, shape (member_count,)
        As in `EquationOfState`. The default is that of the built-in crust.
    nuclear : mapping of str to ndarray
        K, J and L in MeV under the keys `NUCLEAR_PARAMETERS`, if the family defines them.
    log_weights : ndarray, shape (member_count,), optional
        Prior log-weights, if the prior computes them while it builds the members.
    """

    parameters: dict[str, NDArray[Any]] = field(default_factory=dict)
    members: tuple[EquationOfState, ...] = ()
    rest_mass_ratio: float | FloatArray = ATOMIC_MASS_UNIT / IRON_MASS
    nuclear: Mapping[str, FloatArray] = field(default_factory=dict)
    log_weights: FloatArray | None = None

    @classmethod
    def of(cls, members: Sequence[EquationOfState]) -> Self:
        """Combine equations of state of any origin into an ensemble.

        Parameters
        ----------
        members : sequence of EquationOfState
            The members, in order.

        Returns
        -------
        Ensemble
            An ensemble that retains their names and notes.

        Raises
        ------
        InputError
            If `members` is empty.
        """
        if not members:
            raise InputError("An ensemble needs at least one equation of state.")
        knots = np.full((len(members), max(len(eos.knots) for eos in members), 3), np.nan)
        for padded, eos in zip(knots, members, strict=True):
            padded[: len(eos.knots)] = eos.knots
        ratios = np.array([eos.rest_mass_ratio for eos in members])
        return cls(knots, "ensemble", members=tuple(members), rest_mass_ratio=ratios)

    @property
    def cs2(self) -> FloatArray:
        """The parameters cs2_1, cs2_2, … of a sound-speed prior, shape (member_count, count)."""
        names = [f"cs2_{i}" for i in range(1, len(self.parameters) + 1)]
        columns = [self.parameters[name] for name in names if name in self.parameters]
        if not columns:
            raise AttributeError(f"A {self.name} ensemble has no sound-speed parameters.")
        return np.column_stack(columns)

    def __len__(self) -> int:
        return len(self.knots)

    def __iter__(self) -> Iterator[EquationOfState]:
        return (self[i] for i in range(len(self)))

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> EquationOfState: ...
    @overload
    def __getitem__(self, index: Selection) -> Self: ...
    def __getitem__(self, index: int | np.integer[Any] | Selection) -> EquationOfState | Self:
        ratios = np.broadcast_to(self.rest_mass_ratio, len(self))
        if isinstance(index, int | np.integer):
            if self.members:
                return self.members[index]
            knots = self.knots[index][~np.isnan(self.knots[index, :, ENERGY])]
            return EquationOfState(knots, f"{self.name} {index}", (), float(ratios[index]))
        rows = np.arange(len(self))[index]
        return replace(
            self,
            knots=self.knots[rows],
            parameters={name: values[rows] for name, values in self.parameters.items()},
            members=tuple(self.members[row] for row in rows) if self.members else (),
            rest_mass_ratio=ratios[rows],
            nuclear={name: values[rows] for name, values in self.nuclear.items()},
            log_weights=None if self.log_weights is None else self.log_weights[rows],
        )

    def __repr__(self) -> str:
        return f"Ensemble({self.name!r}, {len(self)} members)"
