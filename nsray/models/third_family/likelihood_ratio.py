"""The most powerful test of twins against smooth curves (Neyman and Pearson 1933).

Its statistic is the ratio of the marginal likelihoods. With masses uniform from 1 M☉ to M_max,

    L(curve) = Π_stars ∫ N(star | M, R(M)) dM / (M_max − 1 M☉).

A finite sample of curves approximates each prior. If it excludes a set's true curve, the power is a
lower bound on that of the exact ratio. If it includes that curve, it is an upper bound.

The exact ratio also uses the absence of heavy stars: a stiff curve whose stars end at 2 M☉ must
have its maximum mass there. Real masses are limited for other reasons, so each likelihood is also
computed without the last factor, as in `infer`.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.special import logsumexp

from nsray.models.detector import FALSE_ALARM_RATE
from nsray.observations.gaussians import MassRadius
from nsray.observations.likelihood.curve_segments import CurveSegments
from nsray.simulation.injected_curves import InjectedCurves
from nsray.simulation.mass_models import MIN_MASS, UniformMassModel
from nsray.simulation.noise_models import Noise
from nsray.stellar.branches import Branches

# Approximate number of curves evaluated per set, sampled by an approximate χ²
TARGET_SAMPLE_SIZE = 600
_MASS_GRID = np.arange(MIN_MASS - 0.04, 3.2, 0.04)  # M☉, for the approximate χ²
# Caps each star's term, which is inaccurate next to a gap or above M_max
_MAX_STAR_CHI_SQUARED = 9.0


class CurveMixture:
    """The prior of one hypothesis, as a weighted mixture of ensembles.

    Parameters
    ----------
    ensembles : Sequence[Branches]
        The components.
    weights : Sequence[float]
        Their relative weights.
    """

    def __init__(self, ensembles: Sequence[Branches], weights: Sequence[float]) -> None:
        self.curves = Branches.concatenate(ensembles)
        sizes = np.array([*map(len, ensembles)])
        self.weights = np.repeat(np.divide(weights, sum(weights) * sizes), sizes)
        self.ensemble_indices = np.repeat(np.arange(len(sizes)), sizes)

    def draw(self, set_count: int, rng: Generator) -> np.ndarray:
        """Draw curves with replacement.

        Parameters
        ----------
        set_count : int
            Number of draws.
        rng : Generator
            Random number generator.

        Returns
        -------
        ndarray, shape (set_count,)
            Indices into `curves`.
        """
        return rng.choice(len(self.weights), set_count, p=self.weights)


class MarginalLikelihood:
    """An unbiased estimator of the mean likelihood over a mixture's curves.

    Curves that fit poorly are subsampled and reweighted.

    Parameters
    ----------
    mixture : CurveMixture
        The prior.
    """

    def __init__(self, mixture: CurveMixture) -> None:
        self.mixture, curves = mixture, mixture.curves
        mass = np.tile(_MASS_GRID, (len(curves), 1))
        radii = [
            curves.interpolate_column("radius", np.arange(len(curves)), mass, branch_choice).T
            for branch_choice in (0, 1)
        ]
        neighbors = [
            np.roll(radius.astype(np.float32), k, 0) for radius in radii for k in (-1, 0, 1)
        ]
        self._low, self._high = np.fmin.reduce(neighbors).copy(), np.fmax.reduce(neighbors).copy()

    def __call__(self, rows: np.ndarray, rng: Generator) -> np.ndarray:
        """Estimate the log marginal likelihood of one set.

        Parameters
        ----------
        rows : ndarray, shape (star_count, 5)
            One set in the format of `Stars.table`.
        rng : Generator
            Random number generator.

        Returns
        -------
        ndarray, shape (2,)
            With and without the normalization of the mass prior.
        """
        chi_squared = np.zeros(len(self.mixture.curves), np.float32)
        for mass, radius, mass_error, radius_error, _ in rows.tolist():
            cell = abs(_MASS_GRID - mass).argmin()
            distance = np.maximum(self._low[cell] - radius, radius - self._high[cell]).clip(0)
            chi_squared += np.fmin(
                distance * distance / (radius_error**2 + mass_error**2 + 1e-3),
                _MAX_STAR_CHI_SQUARED,
            )
        probability = np.exp((chi_squared.min() - chi_squared) / 3) * self.mixture.weights
        for _ in range(5):  # Rescale to sum to the target sample size, with no probability above 1.
            probability = np.minimum(probability * TARGET_SAMPLE_SIZE / probability.sum(), 1)
        selected = np.flatnonzero(rng.random(len(probability)) < probability)
        weights = self.mixture.weights[selected] / probability[selected]
        return logsumexp(
            compute_log_likelihoods(self.mixture.curves[selected], rows), axis=1, b=weights
        )


def compute_log_likelihoods(curves: Branches, rows: np.ndarray) -> np.ndarray:
    """Compute the log likelihood of one set under each curve.

    Parameters
    ----------
    curves : Branches
        Mass-radius curves.
    rows : ndarray, shape (star_count, 5)
        One set in the format of `Stars.table`.

    Returns
    -------
    ndarray, shape (2, curve_count)
        With and without the factor 1 / (M_max − 1 M☉) per star.
    """
    tracks = CurveSegments.from_curves(curves, MIN_MASS)
    log_likelihood = sum(MassRadius(*row).compare(tracks)[0] for row in rows.tolist())
    mass_range = curves.max_mass - curves.min_mass.clip(MIN_MASS)
    return np.array([log_likelihood - len(rows) * np.log(mass_range), log_likelihood])


def compute_optimal_rates(
    reference_mixtures: Sequence[CurveMixture],
    test_mixtures: Sequence[CurveMixture],
    noise: Noise,
    star_count: int,
    set_count: int,
    rng: Generator,
) -> tuple[list[float], list[np.ndarray]]:
    """Estimate the power of the likelihood ratio test at a false alarm rate of 1%.

    Parameters
    ----------
    reference_mixtures : Sequence[CurveMixture]
        The null and the alternative, over which likelihoods are averaged.
    test_mixtures : Sequence[CurveMixture]
        Independent curves of the same ensembles, from which sets are simulated.
    noise : Noise
        Measurement errors.
    star_count, set_count : int
        Number of stars per set, and of sets per hypothesis.
    rng : Generator
        Random number generator.

    Returns
    -------
    rates : list of float
        Lower and upper bounds for the exact ratio, and the rate with a flat prior on mass.
    tables : list of ndarray
        The simulated sets of the null and of the alternative.
    """
    marginals = [*map(MarginalLikelihood, reference_mixtures)]
    tables, ratios = [], []
    for index, mixture in enumerate(test_mixtures):
        curve_indices = mixture.draw(set_count, rng)
        tables.append(
            noise.observe(
                InjectedCurves.from_indices(mixture.curves, curve_indices),
                star_count,
                UniformMassModel(),
                rng,
            )
        )
        without_truth, flat = np.array(
            [[marginal(rows, rng) for rows in tables[-1]] for marginal in marginals]
        ).T
        true_log_likelihoods = [
            compute_log_likelihoods(mixture.curves[[k]], rows)[0, 0]
            for k, rows in zip(curve_indices, tables[-1], strict=True)
        ]
        weight = reference_mixtures[index].weights[
            np.searchsorted(
                reference_mixtures[index].ensemble_indices, mixture.ensemble_indices[curve_indices]
            )
        ]
        with_truth = without_truth.copy()
        with_truth[:, index] = np.logaddexp(
            without_truth[:, index], true_log_likelihoods + np.log(weight)
        )
        ratios.append(np.diff([without_truth, with_truth, flat])[..., 0])
    thresholds = np.quantile(ratios[0], 1 - FALSE_ALARM_RATE, axis=1, keepdims=True)
    return (ratios[1] > thresholds).mean(axis=1).tolist(), tables
