"""Training and calibration of the network of Chatterjee et al., from stars to c_s²."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from nsray.io.stored.datasets import Dataset
from nsray.models.serialization import InputDomain, ModelCard, OnnxGraph, write_model
from nsray.models.sound_speed.model import LEVELS, compute_interval_features
from nsray.models.sound_speed.network import (
    INPUT_CENTRE,
    INPUT_SCALE,
    build_network,
    compute_squared_log_error,
    export_onnx,
)
from nsray.models.sound_speed.recipe import SoundSpeedRecipe
from nsray.models.training.keras_loop import Examples, KerasLearner
from nsray.models.training.quantile_regression import fit_quantiles
from nsray.models.training.session import Session, thin_sets
from nsray.simulation.injected_curves import InjectedCurves
from nsray.simulation.mock_sets import MockSettings, read_masses_and_radii, read_sound_speeds
from nsray.simulation.randomized_sets import simulate_radius_sets
from nsray.simulation.training_populations import compute_training_ranges

MAX_STAR_COUNT = 100


def train_network(
    recipe: SoundSpeedRecipe, datasets: dict[str, Dataset], session: Session
) -> keras.Model:
    """Train the network.

    Parameters
    ----------
    recipe : SoundSpeedRecipe
        Dataset name, architecture and schedule.
    datasets : dict[str, Dataset]
        The model's datasets, by name.
    session : Session
        This worker's rank, resources and checkpoint.

    Returns
    -------
    keras.Model
        The trained network.
    """
    data = datasets[recipe.data]
    inputs, targets = _read_examples(data, "train")
    validation_inputs, validation_targets = map(thin_sets, _read_examples(data, "validation"))
    learner = KerasLearner(
        lambda: build_network(recipe.network, inputs.shape[1], targets.shape[1]),
        compute_squared_log_error,
        (inputs, targets),
        (validation_inputs, validation_targets),
        recipe.training,
        session,
    )
    session.run(learner, recipe.training)
    return learner.network


def save_model(
    network: keras.Model,
    recipe: SoundSpeedRecipe,
    datasets: dict[str, Dataset],
    output_directory: str,
    card: dict[str, Any],
    seed: int,
) -> None:
    """Export a trained network, calibrate its intervals and write the model.

    Parameters
    ----------
    network : keras.Model
        The trained network.
    recipe : SoundSpeedRecipe
        The settings used in training.
    datasets : dict[str, Dataset]
        The model's datasets, by name.
    output_directory : str
        Path or URI of the model.
    card : dict[str, Any]
        Fields of the `ModelCard`, except `valid_for`.
    seed : int
        Random seed.
    """
    data, rng = datasets[recipe.data], np.random.default_rng(seed)
    settings = MockSettings(**data.config)
    graph = OnnxGraph(export_onnx(network, recipe.network, settings.stars))
    mass, radius = compute_training_ranges(
        [data.ensemble.read_branches("train")], settings.lightest
    )
    mass_error, radius_error = settings.noise.bounds
    valid_for = InputDomain(
        stars=(settings.stars, max(settings.stars, MAX_STAR_COUNT)),
        mass_error=mass_error,
        radius_error=radius_error,
        mass=mass,
        radius=radius,
    )
    batches = _draw_calibration_batches(data.ensemble, settings, recipe.calibration_sets, rng)
    write_model(
        output_directory,
        ModelCard(**card, valid_for=valid_for),
        graph,
        _fit_intervals(graph, batches, rng),
    )


def _read_examples(data: Dataset, split: str) -> Examples:
    stars = (read_masses_and_radii(data, split) - INPUT_CENTRE) / INPUT_SCALE
    truth = read_sound_speeds(data.ensemble, data.read("sets", split, ["eos"])["eos"])
    return stars.reshape(len(stars), -1), truth.astype(np.float32)


def _draw_calibration_batches(
    ensemble: Dataset, settings: MockSettings, set_count: int, rng: np.random.Generator
) -> Iterator[Examples]:
    """Yield (table, true c_s²): half as in training, half with varied masses and errors."""
    curves = ensemble.read_branches("calibration")
    truth = read_sound_speeds(ensemble, curves.ids)
    for _ in range(set_count // 10_000):
        curve_indices = rng.integers(len(curves), size=5000)
        yield settings.draw(curves, curve_indices, rng)[0], truth[curve_indices]
        truths = InjectedCurves.from_indices(curves, curve_indices)
        yield (
            simulate_radius_sets(truths, settings.stars, settings.noise.bounds, rng),
            truth[curve_indices],
        )


def _fit_intervals(
    graph: OnnxGraph, batches: Iterator[Examples], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Fit quantiles of the true c_s², conditional on the network's output."""
    parts = [(compute_interval_features(graph, table), truth) for table, truth in batches]
    features, truth = map(np.concatenate, zip(*parts, strict=True))
    arrays = {"prior": np.quantile(truth, LEVELS[[0, -1]], axis=0)}
    for k, values in enumerate(truth.T):
        arrays |= fit_quantiles(features, values, LEVELS, rng).to_arrays(f"segment{k}")
    return arrays
