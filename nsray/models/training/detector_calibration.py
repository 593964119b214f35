"""Calibration and serialization of a trained detector."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from nsray.models.calibration import compute_set_features
from nsray.models.detector import REFERENCE_GAP, REFERENCE_MASS, TAIL_PROBABILITIES
from nsray.models.serialization import ModelCard, OnnxGraph, write_model
from nsray.models.training.quantile_regression import fit_quantiles
from nsray.simulation.training_populations import TrainingPopulation


def write_detector(
    output_directory: str,
    card: dict[str, Any],
    graph: OnnxGraph,
    population: TrainingPopulation,
    set_count: int,
    seed: int,
) -> None:
    """Calibrate a detector on simulated sets and write the model.

    Quantiles of the score are fitted for each class of one-branch curves and for sets with the
    reference gap. A second output of the graph is the break score, whose null hypothesis is the
    smooth curves.

    Parameters
    ----------
    output_directory : str
        Path or URI of the model.
    card : dict[str, Any]
        Fields of the `ModelCard`.
    graph : Graph
        The exported network.
    population : Population
        Source of the simulated sets.
    set_count : int
        Number of one-branch sets. Half as many smooth sets and a third as many gapped sets are
        drawn.
    seed : int
        Random seed.
    """
    rng = np.random.default_rng(seed)
    features, scores, classes = _score_tables(
        graph, replace(population, shares=None).generate_tables(set_count, rng)
    )
    regressors = {
        "null": fit_quantiles(features, scores[:, 0], 1 - TAIL_PROBABILITIES, rng, classes)
    }
    if scores.shape[1] > 1:
        features, scores, _ = _score_tables(
            graph, population.exclude_kinked().generate_tables(set_count // 2, rng)
        )
        regressors["smooth"] = fit_quantiles(features, scores[:, 1], 1 - TAIL_PROBABILITIES, rng)
    gapped = population.generate_tables(set_count // 3, rng, REFERENCE_MASS, REFERENCE_GAP)
    features, scores, _ = _score_tables(graph, gapped)
    regressors["gapped"] = fit_quantiles(features, scores[:, 0], 1 - TAIL_PROBABILITIES, rng)
    if scores.shape[1] > 1:
        regressors["broken"] = fit_quantiles(features, scores[:, 1], 1 - TAIL_PROBABILITIES, rng)
    arrays = {
        key: array
        for name, regressor in regressors.items()
        for key, array in regressor.to_arrays(name).items()
    }
    write_model(output_directory, ModelCard(**card), graph, arrays)


def _score_tables(
    graph: OnnxGraph, tables: Iterable[tuple[np.ndarray, np.ndarray]]
) -> list[np.ndarray]:
    parts = [
        (
            compute_set_features(graph.add_missing_columns(table)),
            graph(table).reshape(len(table), -1),
            classes,
        )
        for table, classes in tables
    ]
    return [*map(np.concatenate, zip(*parts, strict=True))]
