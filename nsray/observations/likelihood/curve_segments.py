"""Curves as short linear segments, each with its prior density in mass.

The prior on mass is 1 per M☉ until a population is applied. A mass that occurs on several branches
is divided equally among them.
"""

import math
from dataclasses import dataclass

import numpy as np

from nsray.compilation.decorators import FloatArray, IntArray, compiled
from nsray.errors import InputError
from nsray.stellar.branches import CurveSet

# The rows of `CurveSegments.pieces`: each quantity at the start of a segment, and its increment.
# TIDAL is Λ M⁶, which is nearly linear in M. DENSITY is the probability per unit mass.
MASS, MASS_RISE, RADIUS, RADIUS_RISE, TIDAL, TIDAL_RISE, MOMENT, MOMENT_RISE, DENSITY = range(9)
ROW_BY_QUANTITY = {
    "mass": MASS,
    "radius": RADIUS,
    "tidal_deformability": TIDAL,
    "moment_of_inertia": MOMENT,
}


@dataclass(frozen=True, eq=False)
class CurveSegments:
    """Piecewise linear curves, the input of every likelihood.

    Attributes
    ----------
    curves : CurveSet
        The original curves.
    pieces : ndarray, shape (9, capacity)
        One column per segment, with the rows `MASS` to `DENSITY`. Columns from ``edges[-1]`` on are
        uninitialised.
    edges : ndarray of int, shape (curve_count + 1,)
        Curve i has the columns ``edges[i]:edges[i + 1]``.
    """

    curves: CurveSet
    pieces: FloatArray
    edges: IntArray

    @classmethod
    def from_curves(
        cls, curves: CurveSet, min_mass: float, step: float = math.inf
    ) -> CurveSegments:
        """Divide the stable branches of curves into segments.

        Parameters
        ----------
        curves : CurveSet
            Solved or imported curves.
        min_mass : float
            Lowest mass to include, in M☉.
        step : float, default inf
            Segments are also split at each multiple of this mass, in M☉.

        Returns
        -------
        CurveSegments
            The segments, with the flat mass prior. A quantity that the curves lack is NaN.
        """
        point_count = 32 + int(40 * max(0.8 - min_mass, 0))
        rows = curves.sample_branches(point_count, min_mass)
        missing = np.broadcast_to(np.nan, rows.mass.shape)
        stars = np.array([rows.columns.get(name, missing) for name in ROW_BY_QUANTITY])
        squares = rows.mass * rows.mass
        stars[TIDAL // 2] *= squares * squares * squares
        return cls(curves, *_split_branches(stars, rows.offsets, float(min_mass), step))

    def require_column(self, column: str, observation_name: str) -> None:
        """Check that the curves have a quantity, which imported curves may lack.

        Parameters
        ----------
        column : str
            The quantity, such as "tidal_deformability".
        observation_name : str
            Label in the error message.

        Raises
        ------
        InputError
            If the curves lack `column`.
        """
        if not self.curves.has_column(column):
            raise InputError(
                f"{observation_name} needs the {column}, which these curves do not have."
            )


@compiled
def _split_branches(
    stars: FloatArray, branch_offsets: IntArray, min_mass: float, step: float
) -> tuple[FloatArray, IntArray]:
    """Join each branch's points, splitting where another branch of its curve starts or ends."""
    mass = stars[0]
    capacity = 0
    for curve in range(len(branch_offsets) - 1):
        count = branch_offsets[curve + 1] - branch_offsets[curve]
        capacity += count * (mass.shape[1] + 2 * count + 1)
    for branch in range(len(mass)):
        capacity += int((mass[branch, -1] - mass[branch, 0]) / step)
    pieces, edges = np.empty((DENSITY + 1, capacity)), np.zeros(len(branch_offsets), np.int64)
    piece = 0
    for curve in range(len(branch_offsets) - 1):
        branch_indices = range(branch_offsets[curve], branch_offsets[curve + 1])
        for branch in branch_indices:
            for i in range(mass.shape[1] - 1):
                low, end = max(mass[branch, i], min_mass), mass[branch, i + 1]
                per_mass = 1 / (end - mass[branch, i])
                while low < end:
                    high, overlap_count = min(end, step * (math.floor(low / step + 1e-9) + 1)), 0
                    for other in branch_indices:
                        first, last = mass[other, 0], mass[other, -1]
                        overlap_count += first <= low < last
                        if low < last:
                            high = min(high, first if low < first else last)
                    pieces[MASS, piece], pieces[MASS_RISE, piece] = low, high - low
                    for k in range(1, DENSITY // 2):
                        slope = (stars[k, branch, i + 1] - stars[k, branch, i]) * per_mass
                        pieces[2 * k, piece] = stars[k, branch, i] + (low - mass[branch, i]) * slope
                        pieces[2 * k + 1, piece] = (high - low) * slope
                    pieces[DENSITY, piece] = 1 / overlap_count
                    low, piece = high, piece + 1
        edges[curve + 1] = piece
    return pieces, edges
