"""The true curves of a simulation, one for each set of stars."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nsray.observations.measured.universal_relations import (
    estimate_radius,
    estimate_tidal_deformability,
)
from nsray.stellar.branches import Branches

_MIN_RADIUS = 3.0  # km; keeps Λ defined under the largest shifts


@dataclass(frozen=True)
class InjectedCurves:
    """One true curve per set.

    Parameters
    ----------
    min_mass, max_mass : ndarray, shape (set_count, 1)
        Mass range of each curve in M☉.
    interpolate : callable
        ``interpolate(column, mass, branch_selector)`` returns a column of `Branches` at masses of
        shape (set_count, star_count), with NaN where there is no such star. `branch_selector`, from
        0 to 1, selects among the branches that contain a mass.
    """

    min_mass: np.ndarray
    max_mass: np.ndarray
    interpolate: Callable[[str, np.ndarray, np.ndarray], np.ndarray]

    @classmethod
    def from_indices(cls, curves: Branches, curve_indices: np.ndarray) -> Self:
        """Select curves by index.

        Parameters
        ----------
        curves : Branches
            The available curves.
        curve_indices : ndarray of int, shape (set_count,)
            The curve of each set. Indices may repeat.

        Returns
        -------
        InjectedCurves
            The selected curves.
        """
        return cls(
            curves.min_mass[curve_indices, None],
            curves.max_mass[curve_indices, None],
            lambda column, mass, branch_selector: curves.interpolate_column(
                column, curve_indices, mass, branch_selector
            ),
        )

    @classmethod
    def from_cycle(cls, curves: Branches, set_count: int) -> Self:
        """Select curves in order, repeating them cyclically.

        Parameters
        ----------
        curves : Branches
            The available curves.
        set_count : int
            Number of sets.

        Returns
        -------
        InjectedCurves
            The selected curves.
        """
        return cls.from_indices(curves, np.arange(set_count) % len(curves))

    def __len__(self) -> int:
        return len(self.max_mass)

    def shift_radii(self, shift: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Shift the radii, and adjust Λ by the universal relation.

        The result need not correspond to any equation of state.

        Parameters
        ----------
        shift : callable
            Maps masses (M☉) to radius offsets (km).

        Returns
        -------
        InjectedCurves
            Curves that define only the radius and Λ.
        """

        def interpolate(column: str, mass: np.ndarray, branch_selector: np.ndarray) -> np.ndarray:
            values = self.interpolate(column, mass, branch_selector)
            if column == "tidal_deformability":
                return estimate_tidal_deformability(
                    mass, (estimate_radius(mass, values) + shift(mass)).clip(_MIN_RADIUS)
                )
            if column != "radius":
                raise ValueError(
                    f"The column {column} is undefined for a curve with shifted radii."
                )
            return values + shift(mass)

        return replace(self, interpolate=interpolate)

    def insert_gap(self, critical_mass: float, gap: float) -> Self:
        """Emulate a second branch by a step in radius (Carvalho et al.).

        Parameters
        ----------
        critical_mass : float
            Mass of the step in M☉.
        gap : float
            Reduction of the radii above `critical_mass`, in km.

        Returns
        -------
        InjectedCurves
            The shifted curves.
        """
        return self.shift_radii(lambda mass: -gap * (mass > critical_mass))
