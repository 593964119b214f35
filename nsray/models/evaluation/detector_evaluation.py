"""Mock sets for evaluating detectors, and ROC curves of their scores."""

import numpy as np
from numpy.random import Generator

from nsray.simulation.injected_curves import InjectedCurves
from nsray.simulation.mass_models import MIN_MASS, MassModel, UniformMassModel
from nsray.simulation.noise_models import Noise, UniformNoise
from nsray.stellar.branches import Branches

PAPER_ERROR_BOUNDS = {"Set 0": (0.0, 0.0), "Set 1": (0.1, 0.2), "Set 2": (0.136, 0.626)}
CAMPAIGN_LABEL_PREFIX = (
    "Campaign, up to "  # Precedes the error bounds in the label of a campaign's noise
)
CRITICAL_MASSES = (1.2, 1.5, 1.8)
RADIUS_GAPS = tuple(round(0.2 * step, 1) for step in range(14))


class StraddlingMasses(MassModel):
    """Uniform masses, conditional on at least one star on each side of a critical mass.

    Attributes
    ----------
    critical_mass : float
        In M☉. Curves whose mass range excludes it are not conditioned.
    """

    critical_mass: float

    def draw(self, truths: InjectedCurves, stars: int, rng: Generator) -> np.ndarray:
        """Draw masses by rejection sampling.

        Parameters
        ----------
        truths : Truths
            The true curve of each set.
        stars : int
            Number of stars per set, at least 2.
        rng : Generator
            Random number generator.

        Returns
        -------
        ndarray, shape (set_count, stars)
            Masses in M☉.
        """
        mass = UniformMassModel().draw(truths, stars, rng)
        low, high = truths.min_mass.clip(MIN_MASS), truths.max_mass
        pending = np.flatnonzero((low < self.critical_mass) & (self.critical_mass < high))
        while (pending := pending[(mass[pending] > self.critical_mass).sum(1) % stars == 0]).size:
            mass[pending] = rng.uniform(low[pending], high[pending], (len(pending), stars))
        return mass


def compute_roc(null: np.ndarray, alternative: np.ndarray) -> dict[str, list[float] | float]:
    """Compute the receiver operating characteristic (ROC) curve.

    Parameters
    ----------
    null, alternative : ndarray
        One-dimensional samples of the score under each hypothesis.

    Returns
    -------
    dict[str, list[float] or float]
        False positive rates ("false"), true positive rates ("true"), and the probability that an
        alternative score exceeds a null score ("area").
    """
    false_positive_rate = np.unique([0, *np.geomspace(1e-3, 1, 60), *np.linspace(0, 1, 41)])
    true_positive_rate = 1 - np.searchsorted(
        np.sort(alternative), np.quantile(null, 1 - false_positive_rate)
    ) / len(alternative)
    area = np.searchsorted(np.sort(null), alternative).mean() / len(null)
    return {
        "false": false_positive_rate.tolist(),
        "true": true_positive_rate.tolist(),
        "area": float(area),
    }


def draw_paper_sets(
    curves: Branches,
    set_count: int,
    star_count: int,
    bounds: tuple[float, float],
    rng: Generator,
    critical_mass: float = 0.0,
    gap: float = 0.0,
    straddle: bool = True,
    noise: Noise | None = None,
) -> np.ndarray:
    """Simulate sets with uniform masses and errors, as in Carvalho et al.

    Parameters
    ----------
    curves : Branches
        True curves, used cyclically.
    set_count, star_count : int
        Number of sets, and of stars per set.
    bounds : tuple[float, float]
        Maximum mass error (M☉) and radius error (km).
    rng : Generator
        Random number generator.
    critical_mass, gap : float, default 0.0
        Radii above `critical_mass` (M☉) are reduced by `gap` (km).
    straddle : bool, default True
        Whether to require a star on each side of `critical_mass`.
    noise : Noise, optional
        Replaces the uniform errors. A campaign also replaces the masses.

    Returns
    -------
    ndarray, shape (set_count, star_count, column_count)
        Sets in the format of `Stars.table`.
    """
    truths = InjectedCurves.from_cycle(curves, set_count).insert_gap(critical_mass, gap)
    masses = StraddlingMasses(critical_mass=critical_mass) if straddle else UniformMassModel()
    noise = noise or UniformNoise(mass_error=bounds[0], radius_error=bounds[1])
    return noise.observe(truths, star_count, masses, rng)
