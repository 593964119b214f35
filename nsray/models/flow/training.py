"""Train the flow on a dataset of one-branch sets, and save it as a detector."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from nsray.io.stored.datasets import Dataset
from nsray.models.detector import FALSE_ALARM_RATE
from nsray.models.flow.network import StarFlow
from nsray.models.flow.recipe import FlowRecipe
from nsray.models.serialization import InputDomain, OnnxGraph
from nsray.models.training.detector_calibration import write_detector
from nsray.models.training.session import Session, thin_sets
from nsray.models.training.torch_loop import Batch, TorchLearner, configure_torch, export_onnx
from nsray.simulation.mock_sets import MockSettings, read_masses_and_radii, read_sets
from nsray.simulation.training_populations import TrainingPopulation

MIN_BLOCK_STEPS_TO_COMPILE = 15_000  # steps times couplings; compiling costs about half a minute


def train_network(recipe: FlowRecipe, datasets: dict[str, Dataset], session: Session) -> StarFlow:
    """Train a flow by maximum likelihood.

    Parameters
    ----------
    recipe : FlowRecipe
    datasets : dict of str to Dataset
        Holds the mock dataset `recipe.data`.
    session : Session
        Receives the history and the checkpoints.

    Returns
    -------
    StarFlow
        The trained network, on its training device.
    """
    data, schedule = datasets[recipe.data], recipe.training
    device = configure_torch(session, schedule)
    stars = read_masses_and_radii(data, "train")
    sample = torch.tensor(thin_sets(stars)).flatten(1)
    flow = StarFlow(recipe.network, sample.mean(0), sample.std(0)).to(device)
    steps, batch_size = session.split_epoch(schedule, len(stars))
    worker_sets = torch.from_numpy(stars[session.rank :: session.workers]).to(device)
    validation = torch.tensor(thin_sets(read_masses_and_radii(data, "validation")), device=device)
    if steps * schedule.epochs * recipe.network.couplings > MIN_BLOCK_STEPS_TO_COMPILE:
        flow.compile_density()

    def generate_batches(rng: np.random.Generator) -> Iterator[list[Batch]]:
        order = torch.from_numpy(rng.permutation(len(worker_sets))[: steps * batch_size]).to(device)
        return ([(worker_sets.index_select(0, rows),)] for rows in order.split(batch_size))

    learner = TorchLearner(
        network=flow,
        loss=lambda sets: flow(sets).mean(),
        batches=generate_batches,
        steps=steps,
        validation=[(sets,) for sets in validation.split(1024)],
        schedule=schedule,
        session=session,
    )
    session.run(learner, schedule)
    return flow


def save_model(
    flow: StarFlow,
    recipe: FlowRecipe,
    datasets: dict[str, Dataset],
    model_directory: str,
    card: dict[str, Any],
    seed: int,
) -> None:
    """Export a flow, set its threshold on the calibration split, and calibrate its p-values.

    Parameters
    ----------
    flow : StarFlow
        The trained network.
    recipe : FlowRecipe
    datasets : dict of str to Dataset
        As for `fit`.
    model_directory : str
        Where the model is written.
    card : dict
        The fields of its card that do not depend on the model kind.
    seed : int
        The seed of the calibration sets.
    """
    data = datasets[recipe.data]
    sets = read_sets(data, "calibration")
    graph = OnnxGraph(export_onnx(flow, sets[:2], free_axes=[0]))
    settings = MockSettings(**data.config)
    stars, bounds = (settings.stars,) * 2, settings.noise.bounds
    card = card | {
        "valid_for": InputDomain(stars=stars, mass_error=bounds[0], radius_error=bounds[1]),
        "threshold": np.quantile(graph(sets), 1 - FALSE_ALARM_RATE),
    }
    population = TrainingPopulation(
        [data.ensemble.read_branches("calibration")], stars, bounds, distort=False
    )
    write_detector(model_directory, card, graph, population, recipe.calibration_sets, seed)
