"""Mass distributions, which simulation samples and inference evaluates."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

_MIN_EXPONENT = -300  # Keeps the density positive, so that its logarithm is finite.


@dataclass(frozen=True, eq=False)
class GaussianMassDistribution:
    """Normally distributed masses, independent of the curve.

    Parameters
    ----------
    mean, width : float or ndarray
        Mean and standard deviation in M☉. Arrays broadcast against the masses.
    """

    mean: float | np.ndarray
    width: float | np.ndarray

    def sample(self, shape: tuple[int, ...], rng: Generator) -> np.ndarray:
        """Sample masses.

        Parameters
        ----------
        shape : tuple of int
            Shape of the result.
        rng : numpy.random.Generator
            Source of randomness.

        Returns
        -------
        ndarray
            Masses in M☉.
        """
        return rng.normal(self.mean, self.width, shape)

    def compute_density(self, mass: np.ndarray) -> np.ndarray:
        """Evaluate the probability density, which requires a positive `width`.

        Parameters
        ----------
        mass : ndarray
            Masses in M☉.

        Returns
        -------
        ndarray
            Density per M☉, at least exp(−300) times its peak.
        """
        exponent = np.maximum(-0.5 * ((mass - self.mean) / self.width) ** 2, _MIN_EXPONENT)
        return np.exp(exponent) / (math.sqrt(2 * math.pi) * self.width)


@dataclass(frozen=True, eq=False)
class UniformMassDistribution:
    """Uniformly distributed masses.

    Parameters
    ----------
    low, high : float or ndarray
        Limits in M☉. Arrays broadcast against the masses, so each curve may have its own.
    """

    low: float | np.ndarray
    high: float | np.ndarray

    @property
    def density(self) -> float | np.ndarray:
        """The probability density per M☉ between the limits."""
        return 1 / (self.high - self.low)

    def sample(self, shape: tuple[int, ...], rng: Generator) -> np.ndarray:
        """Sample masses.

        Parameters
        ----------
        shape : tuple of int
            Shape of the result.
        rng : numpy.random.Generator
            Source of randomness.

        Returns
        -------
        ndarray
            Masses in M☉.
        """
        return self.low + (self.high - self.low) * rng.random(shape)

    def compute_cdf(self, mass: np.ndarray) -> np.ndarray:
        """Evaluate the cumulative distribution function.

        Parameters
        ----------
        mass : ndarray
            Masses in M☉.

        Returns
        -------
        ndarray
            Probability of a lower mass.
        """
        return ((mass - self.low) / (self.high - self.low)).clip(0, 1)
