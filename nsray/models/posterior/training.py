"""Train the neural posterior on fresh curves and fresh campaigns, and save it."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from scipy.special import ndtr

from nsray.eos.priors.registry import get_prior_name
from nsray.io.stored.datasets import Dataset
from nsray.models.posterior import layout
from nsray.models.posterior.model import split_outputs
from nsray.models.posterior.network import PosteriorNetwork
from nsray.models.posterior.recipe import PosteriorRecipe
from nsray.models.posterior.training_data import CurvePool, LabeledSets
from nsray.models.posterior.training_domain import OOD_TAIL_PROBABILITY
from nsray.models.serialization import InputDomain, ModelCard, OnnxGraph, write_model
from nsray.models.training.session import VALIDATION_SET_COUNT, Session
from nsray.models.training.torch_loop import (
    Batch,
    TorchLearner,
    configure_torch,
    export_onnx,
    has_bfloat16,
)
from nsray.observations.measured.summaries import GaussianSummary
from nsray.simulation.random_campaigns import (
    MAX_MASS_ERROR,
    MAX_NETWORK_OBSERVATIONS,
    MAX_RADIUS_ERROR,
    draw_campaign,
    draw_observation_count,
)

SETS_PER_CURVE = 10
MICROBATCH_COUNT, CAMPAIGNS_PER_MICROBATCH = 3, 3
FULL_MICROBATCH_OBSERVATIONS = 30  # Larger sets are fewer, or they would take most of the time.
SET_COUNT_MULTIPLE = 32
# The seeds of curves that are never trained on
VALIDATION_SEED, CALIBRATION_SEED = (2**32, 1), (2**32, 2)


def draw_microbatch(
    recipe: PosteriorRecipe, pool: CurvePool, sets: int, rng: Generator
) -> LabeledSets:
    """Simulate sets with equal numbers of observations, from a few campaigns.

    Parameters
    ----------
    recipe : PosteriorRecipe
        Its campaign, if any, is used with probability 1/2.
    pool : Pool
        The true curves.
    sets : int
        The approximate number of sets, if each has few observations.
    rng : Generator

    Returns
    -------
    Examples
    """
    campaign = recipe.campaign if rng.random() < 0.5 else None
    count = campaign.count if campaign else draw_observation_count(rng)
    sets = max(
        int(sets * min((FULL_MICROBATCH_OBSERVATIONS / count) ** 0.5, 1))
        // CAMPAIGNS_PER_MICROBATCH,
        2,
    )
    parts: list[LabeledSets] = []
    for _ in range(10 * CAMPAIGNS_PER_MICROBATCH):
        parts.append(pool.observe(campaign or draw_campaign(count, rng), sets, rng))
        if sum(len(part.rows) for part in parts) > (CAMPAIGNS_PER_MICROBATCH - 0.5) * sets:
            break
    examples = LabeledSets.concatenate(parts)
    # oneDNN builds a kernel, and CUDA a graph, for each shape, so sizes are rounded.
    rounded_count = len(examples.rows) // SET_COUNT_MULTIPLE * SET_COUNT_MULTIPLE or len(
        examples.rows
    )
    return LabeledSets(*(column[:rounded_count] for column in examples))


def train_network(
    recipe: PosteriorRecipe, datasets: dict[str, Dataset], session: Session
) -> PosteriorNetwork:
    """Train a neural posterior on curves and campaigns that are drawn anew for each epoch.

    Parameters
    ----------
    recipe : PosteriorRecipe
    datasets : dict of str to Dataset
        Unused.
    session : Session
        Receives the history and the checkpoints.

    Returns
    -------
    PosteriorNetwork
        The trained network, on its training device.
    """
    schedule = recipe.training
    device = configure_torch(session, schedule)
    steps, size = session.split_epoch(schedule, recipe.sets_per_epoch)

    def generate_batches(
        pool: CurvePool, steps: int, size: int, rng: Generator
    ) -> Iterator[list[Batch]]:
        for _ in range(steps):
            microbatches = [
                draw_microbatch(recipe, pool, size // MICROBATCH_COUNT, rng)
                for _ in range(MICROBATCH_COUNT)
            ]
            yield [
                tuple(torch.as_tensor(column, device=device) for column in examples)
                for examples in microbatches
                if len(examples.rows)
            ]

    def generate_epoch(rng: Generator) -> Iterator[list[Batch]]:
        curves = max(steps * size // SETS_PER_CURVE, 1000)
        return generate_batches(CurvePool.draw(recipe.inference, curves, rng), steps, size, rng)

    rng, sets = (
        np.random.default_rng(VALIDATION_SEED),
        min(2 * VALIDATION_SET_COUNT, recipe.sets_per_epoch),
    )
    validation_pool = CurvePool.draw(recipe.inference, max(sets // 2, 1000), rng)
    prior_moments = (
        np.nanmean(validation_pool.values[0], axis=0),
        np.nanstd(validation_pool.values[0], axis=0) + 1e-3,
    )
    network = PosteriorNetwork(recipe.network, *map(torch.tensor, prior_moments)).to(device)
    network.use_bfloat16 = has_bfloat16()
    learner = TorchLearner(
        network=network,
        loss=network.compute_loss,
        batches=generate_epoch,
        steps=steps,
        validation=list(
            chain.from_iterable(generate_batches(validation_pool, max(sets // 512, 1), 512, rng))
        ),
        schedule=schedule,
        session=session,
    )
    session.run(learner, schedule)
    return network


def save_model(
    network: PosteriorNetwork,
    recipe: PosteriorRecipe,
    datasets: dict[str, Dataset],
    model_directory: str,
    card: dict[str, Any],
    seed: int,
) -> None:
    """Export a neural posterior, with its prior's quantiles and the limits of its diagnostics.

    Parameters
    ----------
    network : PosteriorNetwork
        The trained network.
    recipe : PosteriorRecipe
    datasets : dict of str to Dataset
        As for `fit`.
    model_directory : str
        Where the model is written.
    card : dict
        The fields of its card that do not depend on the model kind.
    seed : int
        Unused: the calibration has a fixed seed.
    """
    graph = OnnxGraph(
        export_onnx(
            network, np.ones((2, 7, len(GaussianSummary._fields)), np.float32), free_axes=[0, 1]
        )
    )
    rng, settings = np.random.default_rng(CALIBRATION_SEED), recipe.inference
    pool = CurvePool.draw(settings, recipe.calibration_sets // 4, rng)
    microbatches = (
        draw_microbatch(recipe, pool, 256, rng).rows for _ in range(recipe.calibration_sets // 256)
    )
    diagnostics = np.vstack([split_outputs(graph(rows))[-1] for rows in microbatches if len(rows)])
    truths = pool.draw_true_values(np.arange(len(pool.hypothesis)), rng)
    arrays = {
        "prior": np.nanquantile(truths, ndtr(layout.DEVIATES), axis=0).T,
        "odds": np.array([settings.hypotheses[name] for name in layout.HYPOTHESES]),
        "prior_name": np.array(get_prior_name(settings.prior)),
        "limits": np.quantile(diagnostics, 1 - OOD_TAIL_PROBABILITY, axis=0),
    }
    valid_for = InputDomain(
        stars=(1, MAX_NETWORK_OBSERVATIONS),
        mass_error=MAX_MASS_ERROR,
        radius_error=MAX_RADIUS_ERROR,
    )
    write_model(model_directory, ModelCard(**card, valid_for=valid_for), graph, arrays)
