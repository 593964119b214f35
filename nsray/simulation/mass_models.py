"""Mass models, which select the stars of a curve that are observed."""

from abc import abstractmethod
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.random import Generator
from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from nsray.config import Settings
from nsray.io.star_files import read_stars
from nsray.observations.measured.mass_distributions import (
    GaussianMassDistribution,
    UniformMassDistribution,
)
from nsray.simulation.injected_curves import InjectedCurves

MIN_MASS = 1.0  # M☉; stellar evolution produces no lighter neutron star.
MIN_RANDOMIZED_MASS = 0.8  # M☉
MAX_OBSERVED_MASS, CATALOGUE_SCATTER = 2.15, 0.15  # M☉

Mass = Annotated[float, Field(gt=0, le=5)]


class MassModel(Settings):
    """Base class of the mass populations of mock sources."""

    @abstractmethod
    def draw(self, truths: InjectedCurves, star_count: int, rng: Generator) -> np.ndarray:
        """Sample true masses.

        Parameters
        ----------
        truths : InjectedCurves
            The true curve of each set.
        star_count : int
            Stars per set.
        rng : numpy.random.Generator
            Source of randomness.

        Returns
        -------
        ndarray, shape (set_count, star_count)
            True masses in M☉.
        """


class UniformMassModel(MassModel):
    """Uniformly distributed masses.

    Parameters
    ----------
    low : float, default 1.0
        Lower limit in M☉.
    high : float, optional
        Upper limit in M☉, independent of the curve. By default the range ends at each curve's
        maximum mass, and starts no lower than its minimum mass.
    """

    kind: Literal["uniform"] = "uniform"
    low: Mass = MIN_MASS
    high: Mass | None = None

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.high is not None and self.high < self.low:
            raise ValueError(f"high cannot be below low, which is {self.low:g}")
        return self

    def draw(self, truths: InjectedCurves, star_count: int, rng: Generator) -> np.ndarray:
        """Sample true masses; see `MassModel.draw`."""
        low = self.low if self.high else np.maximum(truths.min_mass, self.low)
        high = self.high or np.maximum(truths.max_mass, low)
        return UniformMassDistribution(low, high).sample((len(truths), star_count), rng)


class GaussianMassModel(MassModel):
    """Normally distributed masses, independent of the curve.

    Parameters
    ----------
    mean, width : float
        Mean and standard deviation in M☉.
    """

    kind: Literal["gaussian"] = "gaussian"
    mean: Mass
    width: float = Field(ge=0, le=1)

    def draw(self, truths: InjectedCurves, star_count: int, rng: Generator) -> np.ndarray:
        """Sample true masses; see `MassModel.draw`."""
        distribution = GaussianMassDistribution(self.mean, self.width)
        return distribution.sample((len(truths), star_count), rng)


class CatalogueMassModel(MassModel):
    """The smoothed masses of Chatterjee et al., Table 1, truncated to each curve and to 2.15 M☉.

    Parameters
    ----------
    low : float, default 1.0
        Lower limit in M☉.
    """

    kind: Literal["table1"] = "table1"
    low: Mass = MIN_MASS

    def draw(self, truths: InjectedCurves, star_count: int, rng: Generator) -> np.ndarray:
        """Sample true masses; see `MassModel.draw`."""
        low = np.maximum(truths.min_mass, self.low)
        high = truths.max_mass.clip(low, np.maximum(low, MAX_OBSERVED_MASS))
        grid = np.linspace(0, 3, 601)
        offsets = (grid[:, None] - read_stars("table1").mass) / CATALOGUE_SCATTER
        cdf = np.exp(-(offsets**2) / 2).sum(axis=1).cumsum()
        cdf_low, cdf_high = np.interp([low, high], grid, cdf)
        mass = np.interp(rng.uniform(cdf_low, cdf_high, (len(truths), star_count)), cdf, grid)
        return mass.clip(low, high)


class RandomizedMassModel(MassModel):
    """A random population for each set.

    Half of the sets are uniform, as in both papers. The others lie mostly in two clusters, the
    first near 1.4 M☉ as in the observed population.
    """

    kind: Literal["varied"] = "varied"

    def draw(self, truths: InjectedCurves, star_count: int, rng: Generator) -> np.ndarray:
        """Sample true masses; see `MassModel.draw`."""
        set_count = len(truths)
        per_set, shape = (set_count, 1), (set_count, star_count)
        clustered = rng.random(per_set) < 0.5
        low = np.where(clustered, rng.uniform(MIN_RANDOMIZED_MASS, 1.2, per_set), MIN_MASS)
        high = np.where(clustered, rng.uniform(1.6, 3.6, per_set), np.inf)
        low, high = np.maximum(truths.min_mass, low), np.minimum(truths.max_mass, high)
        span = np.maximum(high - low, 1e-6)
        centres = rng.normal((1.4, 1.7), (0.1, 0.3), (set_count, 2))
        widths = np.exp(rng.uniform(np.log(0.02), np.log(0.3), (set_count, 2)))
        cluster = (rng.random(shape) < 0.6 * rng.random(per_set)).astype(int)
        mean, width = (np.take_along_axis(values, cluster, 1) for values in (centres, widths))
        cluster_mass = GaussianMassDistribution(mean, width).sample(shape, rng)
        fraction = abs(((cluster_mass - low) / span + 1) % 2 - 1)  # Reflected into [0, 1]
        is_uniform = ~clustered | (rng.random(shape) < rng.uniform(-0.3, 0.5, per_set))
        return low + span * np.where(is_uniform, rng.random(shape), fraction)


class ClusteredMassModel(MassModel):
    """Masses nearly all in one cluster near 1.4 M☉, as in Galactic binaries."""

    def draw(self, truths: InjectedCurves, star_count: int, rng: Generator) -> np.ndarray:
        """Sample true masses; see `MassModel.draw`."""
        per_set, shape = (len(truths), 1), (len(truths), star_count)
        width = np.exp(rng.uniform(np.log(0.04), np.log(0.2), per_set))
        mean = rng.normal(1.38, 0.07, per_set)
        cluster_mass = GaussianMassDistribution(mean, width).sample(shape, rng)
        is_uniform = rng.random(shape) < rng.uniform(-0.3, 0.35, per_set)
        mass = np.where(is_uniform, UniformMassModel().draw(truths, star_count, rng), cluster_mass)
        return mass.clip(truths.min_mass, truths.max_mass)


MASS_MODELS: dict[str, type[MassModel]] = {
    "uniform": UniformMassModel,
    "gaussian": GaussianMassModel,
    "table1": CatalogueMassModel,
    "varied": RandomizedMassModel,
}


def _parse_mass_model(value: Any) -> MassModel:
    if isinstance(value, MassModel):
        return value
    if isinstance(value, dict):
        default_kind = "gaussian" if value.keys() & {"mean", "width"} else "uniform"
        if (kind := str(value.get("kind", default_kind))) in MASS_MODELS:
            return MASS_MODELS[kind].model_validate(value)
    raise ValueError(f"give {{low, high}}, {{mean, width}}, or a kind ({', '.join(MASS_MODELS)})")


AnyMassModel = Annotated[SerializeAsAny[MassModel], BeforeValidator(_parse_mass_model)]
