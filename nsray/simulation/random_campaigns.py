"""Random campaigns that cover users' data, observed as `infer`'s flat mass prior assumes.

Masses come from populations that are independent of the curve, and a curve is weighted by the
probability that it supports them. A set of light stars therefore carries no information on the
maximum mass.
"""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from numpy.random import Generator
from pydantic import BeforeValidator

from nsray.observations.measured.mass_distributions import UniformMassDistribution
from nsray.observations.measured.summaries import (
    MERGER,
    PULSAR,
    RADIUS,
    UNMEASURED_RATIO_MOMENTS,
    GaussianSummary,
)
from nsray.simulation.campaign import Campaign, read_campaign
from nsray.simulation.injected_curves import InjectedCurves
from nsray.simulation.mass_models import GaussianMassModel, UniformMassModel
from nsray.simulation.sources import MassSource, MergerSource, RadiusSource, Source

MAX_NETWORK_OBSERVATIONS = 100
MAX_MASS_ERROR, MAX_RADIUS_ERROR, MAX_CHIRP_MASS_ERROR = 0.6, 3.5, 0.03  # In M☉ and km
LAMBDA_ERROR_RANGE = (5.0, 2000.0)
_ROW_KINDS = {"radius": RADIUS, "mass": PULSAR, "merger": MERGER}


class TruncatedUniformMassModel(UniformMassModel):
    """Uniform masses, conditional on the curve supporting them.

    Parameters
    ----------
    low, high : float
        Limits in M☉. The range is truncated to that of each curve.
    """

    high: float

    def draw(self, truths: InjectedCurves, star_count: int, rng: Generator) -> np.ndarray:
        """Sample true masses; see `MassModel.draw`."""
        truncated = replace(truths, max_mass=np.minimum(truths.max_mass, self.high))
        return UniformMassModel(low=self.low).draw(truncated, star_count, rng)

    def compute_cdf(self, max_mass: np.ndarray) -> np.ndarray:
        """Compute the probability that a mass of the untruncated population is below `max_mass`.

        Parameters
        ----------
        max_mass : ndarray
            Maximum masses in M☉.

        Returns
        -------
        ndarray
            Probabilities, in the shape of `max_mass`.
        """
        return UniformMassDistribution(self.low, self.high).compute_cdf(max_mass)


def compute_support_probability(campaign: Campaign, max_mass: np.ndarray) -> np.ndarray:
    """Compute the weights that compensate for sampling masses only below each maximum mass.

    Parameters
    ----------
    campaign : Campaign
        Only sources with a `TruncatedUniformMassModel` contribute.
    max_mass : ndarray, shape (curve_count,)
        In M☉.

    Returns
    -------
    ndarray, shape (curve_count,)
        Probability that a curve supports all untruncated masses of those sources.
    """
    probabilities = [
        source.masses.compute_cdf(max_mass) ** source.count
        for source in campaign.sources
        if isinstance(source.masses, TruncatedUniformMassModel)
    ]
    return np.prod([np.ones(len(max_mass)), *probabilities], axis=0)


def _parse_training_campaign(value: Any) -> Campaign:
    """Parse a campaign and validate its mock sources; random campaigns cover its real data."""
    campaign = read_campaign(value) if isinstance(value, str) else Campaign.model_validate(value)
    if campaign.count > MAX_NETWORK_OBSERVATIONS:
        raise ValueError(
            f"a neural posterior takes {MAX_NETWORK_OBSERVATIONS} observations at most"
        )
    for source in campaign.sources:
        if source.kind not in _ROW_KINDS:
            raise ValueError(f"a neural posterior takes no {source.kind}")
        if not (
            isinstance(source.masses, GaussianMassModel) or getattr(source.masses, "high", None)
        ):
            raise ValueError(
                "masses that run up to each curve's maximum would teach the network that no star "
                "is heavier than those it sees; give {low, high} or {mean, width}"
            )
    return campaign


PosteriorTrainingCampaign = Annotated[Campaign, BeforeValidator(_parse_training_campaign)]


def draw_observation_count(rng: Generator) -> int:
    """Sample a campaign size, log-uniformly but with extra weight on the maximum.

    Parameters
    ----------
    rng : numpy.random.Generator
        Source of randomness.

    Returns
    -------
    int
        From 1 to `MAX_NETWORK_OBSERVATIONS`.
    """
    return min(
        int(np.exp(rng.uniform(0, np.log(1.15 * MAX_NETWORK_OBSERVATIONS)))),
        MAX_NETWORK_OBSERVATIONS,
    )


def draw_campaign(count: int, rng: Generator) -> Campaign:
    """Sample a campaign with up to two sources each of radii, mergers and pulsars.

    Parameters
    ----------
    count : int
        Total number of observations.
    rng : numpy.random.Generator
        Source of randomness.

    Returns
    -------
    Campaign
        The campaign.
    """
    source_factories = (
        _draw_radius_source,
        _draw_radius_source,
        _draw_merger_source,
        _draw_merger_source,
        _draw_pulsar_source,
        _draw_pulsar_source,
    )
    weights = rng.exponential(size=6) * (rng.random(6) < (0.8, 0.3, 0.4, 0.2, 0.1, 0))
    weights[0] += not weights.any()
    heavy_pulsar_count = min(int(rng.choice([0, 1, 2, 3], p=[0.4, 0.35, 0.17, 0.08])), count - 1)
    counts = rng.multinomial(count - heavy_pulsar_count, weights / weights.sum())
    counts[-1] = heavy_pulsar_count
    return Campaign(
        sources=[
            draw_source(n, rng)
            for draw_source, n in zip(source_factories, counts.tolist(), strict=True)
            if n
        ]
    )


def observe_rows(campaign: Campaign, truths: InjectedCurves, rng: Generator) -> np.ndarray:
    """Simulate a campaign in the input format of the neural posterior.

    Parameters
    ----------
    campaign : Campaign
        With sources of the kinds "radius", "mass" and "merger" only.
    truths : InjectedCurves
        The true curve of each set.
    rng : numpy.random.Generator
        Source of randomness.

    Returns
    -------
    ndarray of float32, shape (set_count, observation_count, 8)
        A row contains NaN if its curve has no star of the sampled mass.
    """
    parts = []
    for kind, table in campaign.observe(truths, rng).items():
        names = next(source.columns for source in campaign.sources if source.kind == kind)
        columns: dict[str, Any] = dict(zip(names, np.moveaxis(table, -1, 0), strict=True))
        if kind == "merger":
            measured = np.array([columns["mass_ratio"], columns["mass_ratio_error"]])
            ratio = np.where(
                np.isnan(measured[1]), np.reshape(UNMEASURED_RATIO_MOMENTS, (2, 1, 1)), measured
            )
            names = "chirp_mass", "chirp_mass_error", "lambda_tilde", "lambda_tilde_error"
            row = GaussianSummary._make([MERGER, *(columns[name] for name in names), 0.0, *ratio])
        else:
            names = "mass", "mass_error", "radius", "radius_error", "correlation"
            row = GaussianSummary(_ROW_KINDS[kind], *(columns.get(name, 0.0) for name in names))
        parts.append(np.stack(np.broadcast_arrays(*row), axis=-1, dtype=np.float32))
    return np.hstack(parts)


def _draw_log_uniform(low: float, high: float, rng: Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _draw_error_range(low: float, high: float, rng: Generator) -> dict[str, float]:
    """Sample an error range: a scale from `low` to `high`, and equal or smaller errors."""
    scale = min(_draw_log_uniform(low, 1.2 * high, rng), high)
    return {"low": max(scale * min(rng.uniform(0, 1.4), 1), low), "high": scale}


def _draw_radius_source(count: int, rng: Generator) -> Source:
    # Only imprecise masses are sensitive to the lower limit of `infer`'s flat prior.
    imprecise = rng.random() < 0.4
    if rng.random() < 0.85:
        light = rng.random() < (0.55 if imprecise else 0.15)
        low = rng.uniform(0.46, 0.95) if light else rng.uniform(0.95, 1.3)
        high = 1.4 + 1.4 * rng.beta(2, 2.4)
    else:
        low = rng.uniform(1.0, 2.0)
        high = low + rng.uniform(0.1, 0.6)
    errors = {"mass_error": MAX_MASS_ERROR if imprecise else 0.2, "radius_error": MAX_RADIUS_ERROR}
    return RadiusSource(
        count=count,
        masses=TruncatedUniformMassModel(low=low, high=high),
        instrument="mixed",
        **errors,
    )


def _draw_pulsar_source(count: int, rng: Generator) -> Source:
    low = rng.normal(1.85, 0.2) if count < 4 and rng.random() < 0.85 else rng.uniform(1.0, 1.5)
    masses = TruncatedUniformMassModel(
        low=low, high=low + rng.uniform(0.1, 0.5) + 0.5 * (low < 1.5) * rng.random()
    )
    return MassSource(count=count, masses=masses, mass_error=_draw_error_range(0.002, 0.3, rng))


def _draw_merger_source(count: int, rng: Generator) -> Source:
    width = _draw_log_uniform(0.04, 0.3 if count < 20 else 0.2, rng)
    masses = GaussianMassModel(mean=1.15 + 0.7 * rng.beta(2, 3.5), width=width)
    return MergerSource(
        count=count,
        masses=masses,
        lambda_tilde_error=_draw_error_range(*LAMBDA_ERROR_RANGE, rng),
        chirp_mass_error=_draw_error_range(0.001, MAX_CHIRP_MASS_ERROR, rng)
        if rng.random() < 0.3
        else None,
        mass_ratio_error=_draw_error_range(0.005, 0.2, rng) if rng.random() < 0.5 else None,
    )
