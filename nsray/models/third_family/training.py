"""Train the set classifier on freshly drawn sets, and save it as a detector."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import cross_entropy

from nsray.errors import InputError
from nsray.io.stored.datasets import Dataset
from nsray.models.serialization import InputDomain, OnnxGraph
from nsray.models.third_family.network import LogOddsHead, SetClassifier
from nsray.models.third_family.recipe import ERROR_BOUNDS, ThirdFamilyRecipe
from nsray.models.training.detector_calibration import write_detector
from nsray.models.training.session import VALIDATION_SET_COUNT, Session
from nsray.models.training.torch_loop import (
    Batch,
    TorchLearner,
    configure_torch,
    export_onnx,
    has_bfloat16,
)
from nsray.observations.measured import universal_relations
from nsray.simulation.mass_models import MIN_RANDOMIZED_MASS
from nsray.simulation.randomized_sets import MERGER_RANGES
from nsray.simulation.training_populations import (
    CURVE_COLUMNS,
    RADIUS_OFFSET_RANGE,
    TrainingPopulation,
    compute_training_ranges,
)
from nsray.stellar.branches import Branches

STAR_COUNT_RANGE = (3, 100)
FULL_BATCH_STARS = 16  # Batches of larger sets hold fewer, or they would take most of the time.
# The one-branch classes weigh more, since their rare high scores set the detection threshold.
CLASS_WEIGHTS = (4.0, 4.0, 4.0, 1.0, 1.0)
BATCHES_PER_DRAW = 4  # Simulated in one call, with the same number of stars
SHUFFLE_BUFFER_SIZE = 64  # Batches


def train_network(
    recipe: ThirdFamilyRecipe, datasets: dict[str, Dataset], session: Session
) -> SetClassifier:
    """Train a set classifier on sets that are simulated anew for each step.

    Parameters
    ----------
    recipe : ThirdFamilyRecipe
    datasets : dict of str to Dataset
        Holds `recipe.ensembles`.
    session : Session
        Receives the history and the checkpoints.

    Returns
    -------
    SetClassifier
        The trained network, on its training device.
    """
    enlarge_onednn_cache()
    schedule = recipe.training
    device = configure_torch(session, schedule)
    network = SetClassifier(recipe.network).to(device)
    steps, size = session.split_epoch(schedule, recipe.sets_per_epoch)

    def create_batch_source(split: str) -> Callable[..., Iterator[list[Batch]]]:
        twins = datasets[recipe.twins].read_branches(split, CURVE_COLUMNS)
        return partial(generate_batches, _build_population(recipe, datasets, split), twins, device)

    validation = create_batch_source("validation")(
        VALIDATION_SET_COUNT // 128, 128, np.random.default_rng(0)
    )
    learner = TorchLearner(
        network=network,
        loss=create_loss(network, device),
        batches=partial(create_batch_source("train"), steps, size),
        steps=steps,
        validation=[microbatch for (microbatch,) in validation],
        schedule=schedule,
        session=session,
    )
    session.run(learner, schedule)
    return network


def enlarge_onednn_cache() -> None:
    """Let oneDNN cache a kernel for each batch shape, which its default capacity cannot."""
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "8192")


def create_loss(network: SetClassifier, device: str) -> Callable[[Tensor, Tensor], Tensor]:
    """Return the mean weighted cross entropy, as a function of a table and its class labels."""
    class_weights = torch.tensor(CLASS_WEIGHTS, device=device)
    use_bfloat16 = device == "cpu" and has_bfloat16()

    def compute_loss(table: Tensor, labels: Tensor) -> Tensor:
        logits = network(table, use_bfloat16)
        return cross_entropy(logits, labels, class_weights, reduction="none").mean()

    return compute_loss


def generate_batches(
    population: TrainingPopulation,
    twins: Branches,
    device: str,
    steps: int,
    size: int,
    rng: Generator,
) -> Iterator[list[Batch]]:
    """Simulate the labelled batches of one epoch.

    Parameters
    ----------
    population : Population
        The one-branch curves and the noise.
    twins : Branches
        Curves with twin stars.
    device : str
    steps, size : int
        The number of batches, and the sets in each that has up to `FULL_BATCH_STARS` stars a set.
    rng : Generator

    Yields
    ------
    list of (Tensor, Tensor)
        One microbatch: a table of shape (set_count, star_count, 8), and each set's class index.
    """
    for start in range(0, steps, SHUFFLE_BUFFER_SIZE):
        buffer: list[Batch] = []
        while len(buffer) < (buffer_size := min(SHUFFLE_BUFFER_SIZE, steps - start)):
            stars = population.draw_star_count(rng)
            sets = max(size * FULL_BATCH_STARS // max(stars, FULL_BATCH_STARS), 2)
            parts = population.draw_labelled_sets(twins, BATCHES_PER_DRAW * sets, stars, rng)
            table, shapes = (torch.from_numpy(part).to(device) for part in parts)
            buffer += [
                (table[k::BATCHES_PER_DRAW], shapes[k::BATCHES_PER_DRAW])
                for k in range(BATCHES_PER_DRAW)
            ]
        yield from ([buffer[k]] for k in rng.permutation(buffer_size))


def save_model(
    network: SetClassifier,
    recipe: ThirdFamilyRecipe,
    datasets: dict[str, Dataset],
    model_directory: str,
    card: dict[str, Any],
    seed: int,
) -> None:
    """Export a set classifier's two scores, and calibrate their p-values.

    Parameters
    ----------
    network : SetClassifier
        The trained network.
    recipe : ThirdFamilyRecipe
    datasets : dict of str to Dataset
        As for `fit`.
    model_directory : str
        Where the model is written.
    card : dict
        The fields of its card that do not depend on the model kind.
    seed : int
        The seed of the calibration sets.
    """
    example = np.ones((2, 7, len(universal_relations.EQUIVALENT_RADIUS_COLUMNS)), np.float32)
    graph = OnnxGraph(export_onnx(LogOddsHead(network), example, free_axes=[0, 1]))
    trained = _build_population(recipe, datasets, "train")
    mass, radius = compute_training_ranges(
        trained.ensembles, MIN_RANDOMIZED_MASS, RADIUS_OFFSET_RANGE
    )
    valid_for = InputDomain(
        stars=STAR_COUNT_RANGE,
        mass_error=ERROR_BOUNDS[0],
        radius_error=ERROR_BOUNDS[1],
        mass=mass,
        radius=radius,
        tidal=MERGER_RANGES if trained.tidal else {},
    )
    population = _build_population(recipe, datasets, "calibration")
    card = card | {"valid_for": valid_for}
    write_detector(model_directory, card, graph, population, recipe.calibration_sets, seed)


def _build_population(
    recipe: ThirdFamilyRecipe, datasets: dict[str, Dataset], split: str
) -> TrainingPopulation:
    curves = [datasets[name].read_branches(split, CURVE_COLUMNS) for name in recipe.one_branch]
    kinked = [recipe.one_branch.index(name) for name in recipe.kinked]
    tidal = all(map(_has_tidal_deformability, (datasets[name] for name in recipe.ensembles)))
    if recipe.noise and recipe.noise.tidal_kinds and not tidal:
        raise InputError("The campaign has mergers or Λ, so every ensemble's curves need a Λ.")
    return TrainingPopulation(
        curves, STAR_COUNT_RANGE, ERROR_BOUNDS, True, recipe.shares, recipe.noise, kinked, tidal
    )


def _has_tidal_deformability(ensemble: Dataset) -> bool:
    """Curves from a user's file may have no Λ. A detector of those takes radii alone."""
    if not ensemble.config["file"]:
        return True
    return bool((ensemble.read_branches(columns=CURVE_COLUMNS).tidal_deformability > 0).all())
