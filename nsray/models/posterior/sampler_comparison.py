"""Comparison of the neural posterior with `infer` on individual simulated sets."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from nsray.errors import InputError
from nsray.inference.hypotheses import Inference
from nsray.inference.posterior_sampling import infer
from nsray.inference.results import Posterior
from nsray.models.posterior import layout
from nsray.models.posterior.approximation import Approximation
from nsray.models.posterior.model import NeuralPosterior
from nsray.models.posterior.training_data import CurvePool
from nsray.models.posterior.training_domain import is_in_domain
from nsray.observations.base import Observation
from nsray.observations.gaussians import MassRadius
from nsray.observations.measured.measured_fields import VALID_RANGES
from nsray.observations.measured.summaries import (
    MERGER,
    PULSAR,
    RADIUS,
    UNMEASURED_RATIO_MOMENTS,
    GaussianSummary,
)
from nsray.observations.measured_stars import PulsarMass
from nsray.observations.mergers.likelihood import MeasuredMerger
from nsray.simulation.campaign import Campaign
from nsray.simulation.random_campaigns import draw_campaign, draw_observation_count

EFFECTIVE_SAMPLES = 500  # Determines a median to within 0.02 of its interval's width


def draw_valid_set(
    pool: CurvePool, rng: Generator, campaign: Campaign | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Draw sets until one is physically possible and within the training domain.

    Parameters
    ----------
    pool : CurvePool
        Source of the true curves.
    rng : Generator
        Random number generator.
    campaign : Campaign, optional
        The observing campaign. By default each attempt uses a random one.

    Returns
    -------
    rows : ndarray, shape (observation_count, 8)
        Observations, with the fields of `GaussianSummary`.
    values : ndarray, shape (quantity_count,)
        True quantities, in layout order.
    """
    while True:
        current_campaign = campaign or draw_campaign(draw_observation_count(rng), rng)
        rows, values, _ = pool.observe(current_campaign, 1, rng)
        row = GaussianSummary(*np.moveaxis(rows, -1, 0))
        minima = VALID_RANGES["mass"][0], VALID_RANGES["radius"][0], 0.0
        exceeds_minimum = np.greater(
            [row.mass, row.value, row.value_error], np.reshape(minima, (3, 1, 1))
        )
        # Whether a stars file would accept the row
        is_readable = exceeds_minimum.all(axis=0) | np.not_equal(row.kind, RADIUS)
        if len(rows) and is_readable.all() and is_in_domain(rows).all():
            return rows[0], values[0]


def build_observations(rows: np.ndarray) -> list[Observation]:
    """Convert network input rows to observations for `infer`.

    Parameters
    ----------
    rows : ndarray, shape (observation_count, 8)
        Observations, with the fields of `GaussianSummary`.

    Returns
    -------
    list[Observation]
        One observation per row.
    """
    return [_build_observation(GaussianSummary(*row)) for row in rows.tolist()]


def _build_observation(row: GaussianSummary) -> Observation:
    if row.kind == PULSAR:
        return PulsarMass(row.mass, row.mass_error)
    if row.kind != MERGER:
        return MassRadius(row.mass, row.value, row.mass_error, row.value_error, row.correlation)
    ratio = () if np.allclose(row[-2:], UNMEASURED_RATIO_MOMENTS) else row[-2:]
    return MeasuredMerger(row.mass, row.value, row.value_error, row.mass_error, *ratio)


def compare_with_sampler(
    model: NeuralPosterior,
    observations: list[Observation],
    settings: Inference,
    seed: int,
    effective_samples: int = EFFECTIVE_SAMPLES,
) -> dict[str, dict[str, Any] | None]:
    """Compute the posterior of one set with both the network and the sampler.

    Parameters
    ----------
    model : NeuralPosterior
        The neural posterior.
    observations : list[Observation]
        The set.
    settings : Inference
        Settings of the sampler.
    seed : int
        Random seed.
    effective_samples : int, default 500
        Target effective sample size of the sampler.

    Returns
    -------
    dict[str, dict[str, Any] or None]
        Under "network" and "exact": four intervals and the probability of "twins", or None if that
        method rejects the set.
    """
    settings = settings.model_copy(update={"effective_samples": effective_samples})
    return {
        "network": _summarize_posterior(lambda: model.score(observations)),
        "exact": _summarize_posterior(lambda: infer(observations, seed, settings, threads=1)),
    }


def _summarize_posterior(
    compute_posterior: Callable[[], Approximation | Posterior],
) -> dict[str, Any] | None:
    try:
        summary = (posterior := compute_posterior()).summary()
    except InputError:
        return None
    return {name: summary[name] for name in layout.JOINT_ROWS} | {
        "twins": posterior.probability("twins")
    }
