"""A classical baseline for detectors: the χ² of an ensemble's best-fitting curve."""

import numpy as np

from nsray.compilation.decorators import compiled
from nsray.stellar.branches import Branches

MAX_CURVE_COUNT = 2000
MASS_STEP = 0.002  # M☉
SECANT_HALF_WIDTH = 25  # In grid steps. A secant stays finite where the curve turns over.
# M☉, km: the spacing of the ensemble, which matters for exact measurements
ERROR_FLOORS = (0.005, 0.02)


class ChiSquaredBaseline:
    """The minimum χ² over an ensemble of mass-radius curves.

        χ² = Σ (R − R(M))² / (σ_R² + R'(M)² σ_M²) + (M − M_max)₊² / σ_M²

    Parameters
    ----------
    curves : Branches
        The ensemble, of which the first 2,000 curves are used.
    """

    def __init__(self, curves: Branches) -> None:
        curve_indices = np.arange(min(len(curves), MAX_CURVE_COUNT))
        grid = np.arange(0, curves.max_mass.max() + 1, MASS_STEP)
        mass = grid.clip(curves.min_mass[curve_indices, None], curves.max_mass[curve_indices, None])
        radius = curves.interpolate_column("radius", curve_indices, mass)
        slope = (np.roll(radius, -SECANT_HALF_WIDTH, 1) - np.roll(radius, SECANT_HALF_WIDTH, 1)) / (
            2 * SECANT_HALF_WIDTH * MASS_STEP
        )
        mass_excess = (grid - mass).clip(0)
        self._rows = np.stack([radius.T, slope.T**2, mass_excess.T**2], axis=1).astype(
            np.float32, order="C"
        )

    def __call__(self, table: np.ndarray) -> np.ndarray:
        """Compute the minimum χ² of each set.

        Parameters
        ----------
        table : ndarray, shape (set_count, star_count, 5)
            Sets in the format of `Stars.table`. Correlations are ignored.

        Returns
        -------
        ndarray, shape (set_count,)
            The minima.
        """
        return _minimize_chi_squared(self._rows, table)


@compiled
def _minimize_chi_squared(rows: np.ndarray, table: np.ndarray) -> np.ndarray:
    minima = np.empty(len(table))
    for index, stars in enumerate(table):
        total = np.zeros(rows.shape[-1], np.float32)
        for mass, radius, mass_error, radius_error, _ in stars:
            row = rows[
                min(
                    max(round(mass / MASS_STEP), SECANT_HALF_WIDTH),
                    len(rows) - SECANT_HALF_WIDTH - 1,
                )
            ]
            mass_variance = np.float32(mass_error**2 + ERROR_FLOORS[0] ** 2)
            radius_variance = np.float32(radius_error**2 + ERROR_FLOORS[1] ** 2)
            for k in range(len(total)):
                misfit = (radius - row[0, k]) ** 2 / (radius_variance + row[1, k] * mass_variance)
                total[k] += misfit + row[2, k] / mass_variance
        minima[index] = total.min()
    return minima
